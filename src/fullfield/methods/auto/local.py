"""The local expert: kriging with a covariance that reaches outside the span of the snapshots.

That covariance is the leading modes as they are, plus the rest of the sample covariance tapered with
distance, plus a stationary Matérn kernel for each variable.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield import gaussian
from fullfield.methods.auto.training import Fold, Training, descend

SEARCH_CHANNELS = 600
SEARCH_POINTS = 600


@dataclass(frozen=True)
class Sites:
    """Values of a field, each with its position, its variable and the scaled basis there."""

    rows: np.ndarray  # as in a `Patch`, with variables and points on one axis
    positions: np.ndarray
    variable: np.ndarray

    @classmethod
    def on_points(cls, rows: np.ndarray, positions: np.ndarray) -> "Sites":
        _, variables, points = rows.shape
        return cls(
            rows.reshape(len(rows), -1),
            np.tile(positions, (variables, 1)),
            np.repeat(np.arange(variables), points),
        )

    def take(self, index: np.ndarray) -> "Sites":
        return Sites(self.rows[:, index], self.positions[index], self.variable[index])


@dataclass(frozen=True)
class Kernel:
    settings: np.ndarray  # logarithms of the five numbers below, then of each axis's taper length
    periods: np.ndarray
    origin: np.ndarray

    def _unpack(self) -> tuple[float, float, float, float, float]:
        leading, stationary, length, nugget, power = np.exp(self.settings[:5]).tolist()
        return leading, stationary, length, max(nugget, 1e-5), min(power, 1)

    def _factors(self, sites: Sites, shares: np.ndarray) -> tuple[np.ndarray, ...]:
        """The global modes, the tapered ones, the stationary amplitude and the scaled positions."""
        leading, stationary, _, _, power = self._unpack()
        whole = (shares / (shares + leading))[:, None].astype(np.float32)
        modes = sites.rows[:-3].astype(np.float32)
        rest = modes * np.sqrt(1 - whole)
        typical = float(1 - shares @ whole[:, 0]) + 1e-6
        variance = np.einsum("kp,kp->p", rest, rest) + np.square(sites.rows[-1])
        amplitude = np.sqrt(stationary * typical * (variance / typical) ** power).astype(np.float32)
        offsets, wraps = sites.positions - self.origin, self.periods > 0
        radius = self.periods[wraps] / (2 * np.pi)
        circles = [radius * f(offsets[:, wraps] / radius) for f in (np.cos, np.sin)]
        lengths = np.exp(self.settings[5:])
        scaled = np.hstack([(offsets / lengths)[:, ~wraps], *(circle / lengths[wraps] for circle in circles)])
        return modes * np.sqrt(whole), rest, amplitude, scaled.astype(np.float32)

    def between(self, one: Sites, other: Sites, shares: np.ndarray) -> np.ndarray:
        (global_a, rest_a, size_a, at_a), (global_b, rest_b, size_b, at_b) = (
            self._factors(sites, shares) for sites in (one, other)
        )
        square = np.zeros((len(at_a), len(at_b)), np.float32)
        for a, b in zip(at_a.T, at_b.T.copy(), strict=True):
            difference = a[:, None] - b
            square += np.square(difference, out=difference)
        distance = np.sqrt(square)
        distance *= np.float32(-1 / self._unpack()[2])
        np.maximum(distance, -30, out=distance)  # denormal numbers are slow
        square *= np.float32(-0.5)
        covariance = np.exp(np.maximum(square, -30, out=square), out=square)
        covariance *= rest_a.T @ rest_b
        covariance += global_a.T @ global_b
        kinds = np.arange(max(one.variable.max(initial=0), other.variable.max(initial=0)) + 1)[:, None]
        matern = np.exp(distance)
        matern *= np.subtract(1, distance, out=distance)
        matern *= (size_a * (one.variable == kinds)).T @ (size_b * (other.variable == kinds))
        covariance += matern
        return covariance

    def variance(self, sites: Sites, shares: np.ndarray) -> np.ndarray:
        """With the part that no sensor can see: what the modes leave out, and the nugget."""
        size = self._factors(sites, shares)[2]
        return (np.square(sites.rows[-2]) + np.square(size)) * (1 + self._unpack()[3])

    def among(self, sites: Sites, shares: np.ndarray, noise: np.ndarray) -> np.ndarray:
        covariance = self.between(sites, sites, shares).astype(float)
        np.fill_diagonal(covariance, self.variance(sites, shares) + noise + 1e-6)
        return covariance


@dataclass(frozen=True)
class Local:
    kernel: Kernel
    shares: np.ndarray
    channels: np.ndarray  # those that have a position
    sensors: Sites
    precision: np.ndarray

    @classmethod
    def learn(cls, fold: Fold, kernel: Kernel) -> "Local":
        channels = np.flatnonzero(fold.data.variable >= 0)
        sensors = _sensor_sites(fold).take(channels)
        covariance = kernel.among(sensors, fold.shares, fold.data.noise[channels])
        return cls(kernel, fold.shares, channels, sensors, gaussian.inverse(covariance))

    def completed(self, readings: np.ndarray) -> np.ndarray:
        """The fluctuations of this expert's channels, with missing ones filled from the rest."""
        return gaussian.complete(self.precision, readings[:, self.channels] - self.sensors.rows[-3])

    def left_out(self, completed: np.ndarray) -> np.ndarray:
        """Each channel less its prediction from the others."""
        return completed @ self.precision / self.precision.diagonal()


@dataclass(frozen=True)
class View:
    """The local expert on some sites."""

    local: Local
    sites: Sites

    @cached_property
    def cross(self) -> np.ndarray:
        return self.local.kernel.between(self.local.sensors, self.sites, self.local.shares)

    @cached_property
    def _gain(self) -> tuple[np.ndarray, np.ndarray]:
        gain = self.local.precision @ self.cross
        prior = self.local.kernel.variance(self.sites, self.local.shares)
        return gain, (prior - np.einsum("cp,cp->p", gain, self.cross)).clip(1e-5 * prior)

    def fluctuation(self, completed: np.ndarray) -> np.ndarray:
        return (completed @ self.local.precision).astype(np.float32) @ self.cross

    def variance(self, missing: np.ndarray) -> np.ndarray:
        """(row, site), given the (row, channel) pattern of missing readings."""
        gain, base = self._gain
        variance = np.tile(base, (len(missing), 1))
        for rows, absent in gaussian.patterns(missing[:, self.local.channels]):
            if len(absent):
                doubt = gaussian.inverse(self.local.precision[np.ix_(absent, absent)])
                variance[rows] += np.einsum("cp,cp->p", doubt @ gain[absent], gain[absent])
        return variance


def _sensor_sites(fold: Fold) -> Sites:
    return Sites(fold.sensors, fold.data.positions, fold.data.variable)


def sample_sites(fold: Fold) -> Sites:
    return Sites.on_points(fold.sample, fold.data.sample_positions)


def first_kernel(data: Training) -> Kernel:
    """A taper of two sensor spacings, stretched half as much as the domain is."""
    extent = np.ptp(data.sample_positions, axis=0)
    spanned = extent > 1e-6 * extent.max()
    stretch = np.sqrt(np.where(spanned, extent, max(extent.max(), 1)))
    sensors = np.unique(data.positions[data.variable >= 0], axis=0) / stretch
    points = data.sample_positions[:: -(-len(data.sample_positions) // 200)] / stretch
    spacing = 2.5 * np.sqrt(np.square(points[:, None] - sensors).sum(-1).min(1)).mean() if len(sensors) else 1
    lengths = 2 * max(spacing, 0.01 * stretch.max()) * stretch
    return Kernel(np.log([0.03, 0.3, 0.5, 0.005, 0.3, *lengths]), data.periods, data.sample_positions.mean(0))


def tuned_kernel(data: Training, kernel: Kernel) -> Kernel:
    """Minimise the held-out error; with many channels, on the middle of the domain only."""
    lengths, channels = np.exp(kernel.settings[5:]), np.flatnonzero(data.variable >= 0)
    sites = sample_sites(data.folds[0])
    points = np.arange(len(sites.variable))
    if len(channels) > SEARCH_CHANNELS:
        middle = np.median(data.positions[channels], 0)
        ours, theirs = (
            np.square((p - middle) / lengths).sum(1) for p in (data.positions[channels], sites.positions)
        )
        channels = channels[np.argsort(ours)[:SEARCH_CHANNELS]]
        points = np.argsort(theirs)[: max((theirs < 0.8 * np.sort(ours)[SEARCH_CHANNELS]).sum(), 50)]
    points = points[:: max(len(points) * len(channels) // (SEARCH_POINTS * SEARCH_CHANNELS), 1)]
    problems = []
    for fold in data.folds[: 2 if len(channels) > 200 else None]:
        rows = fold.scored[:: -(-len(fold.scored) // 60)]
        sensors, targets = _sensor_sites(fold).take(channels), sample_sites(fold).take(points)
        readings = data.readings[np.ix_(rows, channels)]
        given = np.where(np.isnan(readings), data.clean[np.ix_(rows, channels)], readings) - sensors.rows[-3]
        wanted = data.sample[rows].reshape(len(rows), -1)[:, points] - targets.rows[-3]
        problems.append((fold.shares, sensors, targets, given, wanted))

    def cost(settings: np.ndarray) -> float:
        trial, total = replace(kernel, settings=settings), 0.0
        for shares, sensors, targets, given, wanted in problems:
            pulls = np.linalg.solve(trial.among(sensors, shares, data.noise[channels]), given.T).T
            total += np.square(
                pulls.astype(np.float32) @ trial.between(sensors, targets, shares) - wanted
            ).sum()
        return total

    return replace(kernel, settings=descend(cost, kernel.settings.tolist(), (0.9, 0.45)))
