"""The baseline that needs no model: interpolation between the sensors."""

import numpy as np

from fullfield.numerics import gaussian, kernels

MOST_SENSORS = 1500


def interpolate(sensors: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(time, sensor) values at (target, axis) positions, by a linear radial basis plus a constant."""
    every = -(-len(sensors) // MOST_SENSORS)
    sensors, values = sensors[::every], values[:, ::every]
    inner, outer = kernels.distances(sensors, sensors), kernels.distances(sensors, targets)
    # Brownian motion about a distant origin has this interpolant as its conditional mean.
    reach = 100 * max(inner.max(), outer.max(), 1e-300)
    precision = gaussian.inverse(1 - inner / reach + 1e-10 * np.eye(len(sensors)))
    return gaussian.complete(precision, values) @ precision @ (1 - outer / reach)
