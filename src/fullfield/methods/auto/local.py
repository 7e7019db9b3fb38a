"""The local expert: kriging with a covariance that reaches outside the span of the snapshots.

That covariance is the leading modes as they are, plus the rest of the sample covariance tapered with
distance, plus a stationary Matérn kernel for each variable. On a grid, the tapered part may be
averaged over small shifts, which lowers its sampling error.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fullfield import gaussian
from fullfield.methods.auto.training import Fold, Training, descend
from fullfield.threads import each

SEARCH_CHANNELS = 300
SEARCH_PAIRS = 200_000  # channels × sample values in one trial


@dataclass(frozen=True)
class Sites:
    """Values of a field, each with its position, its variable and the scaled basis there."""

    rows: np.ndarray  # as in a `Patch`, with variables and points on one axis
    beside: np.ndarray  # (shift, mode, site): the modes at shifted positions, if the kernel uses them
    positions: np.ndarray
    variable: np.ndarray

    @classmethod
    def on_points(cls, rows: np.ndarray, beside: np.ndarray, positions: np.ndarray) -> "Sites":
        """From (row, variable, point) and (mode, variable, shift, point) arrays."""
        _, variables, points = rows.shape
        return cls(
            rows.reshape(len(rows), -1),
            np.moveaxis(beside, 2, 0).reshape(beside.shape[2], len(beside), variables * points),
            np.tile(positions, (variables, 1)),
            np.repeat(np.arange(variables), points),
        )

    def take(self, index: np.ndarray) -> "Sites":
        return Sites(
            self.rows[:, index], self.beside[:, :, index], self.positions[index], self.variable[index]
        )


@dataclass(frozen=True)
class Factors:
    """What a kernel makes of some sites."""

    whole: np.ndarray  # (mode, site): the part that counts at any distance
    rest: np.ndarray  # the part that is tapered
    amplitude: np.ndarray  # (variable, site): of the stationary part
    scaled: np.ndarray  # (axis, site): positions in taper lengths
    variance: np.ndarray  # with the part that no sensor can see: what the modes leave out, and a nugget
    sharpness: float  # the taper's length over the stationary kernel's

    def covariance(self, other: "Factors") -> np.ndarray:
        """In place and in single precision, as this is most of the expert's cost."""
        square = np.zeros((len(self.variance), len(other.variance)), np.float32)
        work = np.empty_like(square)
        for a, b in zip(self.scaled, other.scaled, strict=True):
            square += np.square(np.subtract(a[:, None], b, out=work), out=work)
        distance = np.sqrt(square)
        distance *= np.float32(-self.sharpness)
        square *= np.float32(-0.5)
        # The limits keep denormal numbers, which are slow, out of the products.
        covariance = np.exp(np.maximum(square, -25, out=square), out=square)
        covariance *= np.matmul(self.rest.T, other.rest, out=work)
        covariance += np.matmul(self.whole.T, other.whole, out=work)
        np.exp(np.maximum(distance, -25, out=distance), out=work)
        work *= np.subtract(1, distance, out=distance)
        work *= np.dot(self.amplitude.T, other.amplitude, out=distance)
        covariance += work
        return covariance

    def among(self, noise: np.ndarray) -> np.ndarray:
        covariance = self.covariance(self).astype(float)
        np.fill_diagonal(covariance, self.variance + noise + 1e-6)
        return covariance


@dataclass(frozen=True)
class Kernel:
    settings: np.ndarray  # logarithms of the five numbers in `factors`, then of each axis's taper length
    periods: np.ndarray
    origin: np.ndarray
    variables: int
    shift: int = 0  # in grid points; 0 for no averaging
    uniform: bool = False  # allow for a uniform change, as of the free stream, that training never showed

    def factors(self, sites: Sites, shares: np.ndarray) -> Factors:
        leading, stationary, length, nugget, power = np.exp(self.settings[:5]).tolist()
        share = (shares / (shares + leading))[:, None].astype(np.float32)
        modes = sites.rows[:-3].astype(np.float32, copy=False)
        whole, around = modes * np.sqrt(share), np.concatenate([modes[None], sites.beside], dtype=np.float32)
        around *= np.sqrt((1 - share) / len(around))
        rest = around.reshape(len(around) * len(modes), -1)
        typical = float(1 - shares @ share[:, 0]) + 1e-6
        variance = np.einsum("kp,kp->p", rest, rest) + np.square(sites.rows[-1])
        steady = stationary * typical * (variance / typical) ** min(power, 1)
        amplitude = np.sqrt(steady) * (sites.variable == np.arange(self.variables)[:, None])
        if self.uniform:
            whole = np.concatenate([whole, amplitude], dtype=np.float32)
        variance = (variance + steady + np.einsum("kp,kp->p", whole, whole)) * (1 + max(nugget, 1e-5))
        offsets, wraps = sites.positions - self.origin, self.periods > 0
        radius, lengths = self.periods[wraps] / (2 * np.pi), np.exp(self.settings[5:])
        circles = [radius * f(offsets[:, wraps] / radius) / lengths[wraps] for f in (np.cos, np.sin)]
        scaled = np.hstack([(offsets / lengths)[:, ~wraps], *circles]).T.astype(np.float32, order="C")
        return Factors(whole, rest, amplitude.astype(np.float32), scaled, variance, 1 / length)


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
        sensors = sensor_sites(fold, kernel).take(channels)
        covariance = kernel.factors(sensors, fold.shares).among(fold.data.noise[channels])
        return cls(kernel, fold.shares, channels, sensors, gaussian.inverse(covariance))

    @cached_property
    def factors(self) -> Factors:
        return self.kernel.factors(self.sensors, self.shares)

    def completed(self, readings: np.ndarray) -> np.ndarray:
        """The fluctuations of this expert's channels, with missing ones filled from the rest."""
        return gaussian.complete(self.precision, readings[:, self.channels] - self.sensors.rows[-3])

    def left_out(self, completed: np.ndarray) -> np.ndarray:
        """Each channel less its prediction from the others."""
        return completed @ self.precision / self.precision.diagonal()

    def view(self, sites: Sites) -> "View":
        factors = self.kernel.factors(sites, self.shares)
        return View(self, self.factors.covariance(factors), factors.variance)


@dataclass(frozen=True)
class View:
    """The local expert on some sites."""

    local: Local
    cross: np.ndarray  # (channel, site)
    prior: np.ndarray

    @cached_property
    def _gain(self) -> tuple[np.ndarray, np.ndarray]:
        gain = self.local.precision @ self.cross
        return gain, (self.prior - np.einsum("cp,cp->p", gain, self.cross)).clip(1e-5 * self.prior)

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


def sensor_sites(fold: Fold, kernel: Kernel) -> Sites:
    shifts = (
        fold.data.beside.channels if kernel.shift and fold.data.beside else fold.data.clean[:, None][:, :0]
    )
    return Sites(fold.sensors, fold.modes_of(shifts).swapaxes(0, 1), fold.data.positions, fold.data.variable)


def sample_sites(fold: Fold, kernel: Kernel) -> Sites:
    shifts = (
        fold.data.beside.sample
        if kernel.shift and fold.data.beside
        else fold.data.sample[:, :, None][:, :, :0]
    )
    return Sites.on_points(fold.sample, fold.modes_of(shifts), fold.data.sample_positions)


def first_kernel(data: Training) -> Kernel:
    """A taper of two sensor spacings, stretched half as much as the domain is."""
    extent = np.ptp(data.sample_positions, axis=0)
    spanned = extent > 1e-6 * extent.max()
    stretch = np.sqrt(np.where(spanned, extent, max(extent.max(), 1)))
    sensors = np.unique(data.positions[data.variable >= 0], axis=0) / stretch
    points = data.sample_positions[:: -(-len(data.sample_positions) // 200)] / stretch
    spacing = 2.5 * np.sqrt(np.square(points[:, None] - sensors).sum(-1).min(1)).mean() if len(sensors) else 1
    lengths = 2 * max(spacing, 0.01 * stretch.max()) * stretch
    settings = np.log([0.03, 0.2, 0.3, 0.005, 0.2, *lengths])
    return Kernel(settings, data.periods, data.sample_positions.mean(0), data.sample.shape[1])


_Problem = tuple[Fold, Sites, Sites, np.ndarray, np.ndarray, np.ndarray]


def tuned_kernel(data: Training, kernel: Kernel) -> Kernel:
    """Minimise the held-out error. With many channels, each fold looks at its own part of the domain."""
    parts = [_part(data, kernel, index) for index in range(len(data.folds))]

    def problems(kernel: Kernel) -> list[_Problem]:
        result = []
        for fold, (channels, points) in zip(data.folds, parts, strict=True):
            rows = fold.scored[:: -(-len(fold.scored) // 60)]
            sensors, targets = (
                sensor_sites(fold, kernel).take(channels),
                sample_sites(fold, kernel).take(points),
            )
            readings = np.where(np.isnan(data.readings[rows]), data.clean[rows], data.readings[rows])
            wanted = data.sample[rows].reshape(len(rows), -1)[:, points] - targets.rows[-3]
            result.append(
                (
                    fold,
                    sensors,
                    targets,
                    data.noise[channels],
                    readings[:, channels] - sensors.rows[-3],
                    wanted,
                )
            )
        return result

    def miss(trial: Kernel, problem: _Problem) -> float:
        fold, sensors, targets, noise, given, wanted = problem
        seen, unseen = trial.factors(sensors, fold.shares), trial.factors(targets, fold.shares)
        pulls = np.linalg.solve(seen.among(noise), given.T).T.astype(np.float32)
        return float(np.square(pulls @ seen.covariance(unseen) - wanted).sum())

    plain = problems(kernel)

    def cost(settings: np.ndarray, trials: list[_Problem] = plain) -> float:
        return sum(each(partial(miss, replace(kernel, settings=settings)), trials, len(parts[0][0]) > 100))

    kernel = replace(kernel, settings=descend(cost, kernel.settings.tolist(), (0.9, 0.45)))
    if not data.beside:
        return kernel
    # Averaging does part of the stationary kernel's work.
    averaged = replace(
        kernel, settings=kernel.settings - 0.7 * np.eye(len(kernel.settings))[1], shift=data.beside.shift
    )
    return averaged if cost(averaged.settings, problems(averaged)) < 0.99 * cost(kernel.settings) else kernel


def _part(data: Training, kernel: Kernel, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The channels, and the sample values, that one fold's trials use."""
    channels = np.flatnonzero(data.variable >= 0)
    positions = np.tile(data.sample_positions, (data.sample.shape[1], 1))
    points = np.arange(len(positions))
    if len(channels) > SEARCH_CHANNELS:
        lengths, (across, along) = np.exp(kernel.settings[5:]), divmod(index, 2)
        levels = np.where(np.arange(len(lengths)) % 2, across % 2, along) * 0.5 + 0.25
        middle = np.quantile(data.positions[channels], levels, axis=0).diagonal()
        ours, theirs = (abs((p - middle) / lengths).max(1) for p in (data.positions[channels], positions))
        channels = channels[np.argsort(ours, kind="stable")[:SEARCH_CHANNELS]]
        points = np.sort(np.argsort(theirs)[: max((theirs < 0.9 * np.sort(ours)[SEARCH_CHANNELS]).sum(), 50)])
    return channels, points[:: -(-len(points) * len(channels) // SEARCH_PAIRS)]
