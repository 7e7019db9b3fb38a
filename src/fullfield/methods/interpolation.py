"""The baseline that needs no model: interpolation between the sensors."""

import numpy as np

from fullfield.numerics import gaussian, kernels

MOST_SENSORS = 1500
ORIGIN = 100  # times the size of the domain: far enough for the constant to be free
NUGGET = 1e-10  # so that two sensors may share a place


class Interpolant:
    """A linear radial basis plus a constant: kriging of Brownian motion about a distant origin."""

    def __init__(self, sensors: np.ndarray, size: float) -> None:
        self.sensors, self.reach = sensors, ORIGIN * (size or 1)
        self.precision = gaussian.inverse(self.covariance(sensors) + NUGGET * np.eye(len(sensors)))

    def covariance(self, targets: np.ndarray) -> np.ndarray:
        """(sensor, target); each variance is 1."""
        return 1 - kernels.distances(self.sensors, targets) / self.reach

    def duals(self, values: np.ndarray) -> np.ndarray:
        """Of (time, sensor) values, which may have gaps. The interpolant is `duals @ covariance`."""
        return gaussian.complete(self.precision, values) @ self.precision


def interpolate(sensors: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(time, sensor) values at (target, axis) positions."""
    every = -(-len(sensors) // MOST_SENSORS)
    size = np.linalg.norm(np.ptp(np.vstack([sensors, targets]), axis=0))
    interpolant = Interpolant(sensors[::every], float(size))
    return interpolant.duals(values[:, ::every]) @ interpolant.covariance(targets)
