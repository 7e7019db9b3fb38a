"""A covariance of the field that reaches outside the span of the snapshots, and its tuning.

It is the leading modes as they are, plus the rest of the sample covariance tapered with distance, plus a
stationary Matérn kernel for each variable. On a grid, the tapered part may be averaged over small shifts,
which lowers its sampling error.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fullfield.basis import Patch
from fullfield.numerics import gaussian, holdout, kernels
from fullfield.numerics.search import coordinate_search
from fullfield.reduced.domain import Domain, Region, sensor_pitch
from fullfield.reduced.training import Training
from fullfield.threads import each

LEAST_NUGGET = 1e-5  # relative; the covariances are in single precision
LEAST_VARIANCE = 1e-6  # scaled
TAPER = kernels.Matern(smoothness=np.inf)
FIRST_TAPER = 2  # sensor pitches
SEARCH_STEPS = 0.9, 0.45  # in the logarithms of the settings
SEARCH_CHANNELS = 300
SEARCH_PAIRS = 200_000  # channels × sample values in one trial
SEARCH_ROWS = 60
INSIDE = 0.9  # of the reach of a trial's channels: points further out lack sensors on one side
FEWEST_TARGETS = 25
THREADED_FROM = 100  # channels
WORTH_SHIFTING = 0.99  # the share of the squared error that averaging must come under


@dataclass(frozen=True)
class Sites:
    """Values of a field, each with its position, its variable and the scaled basis there."""

    modes: np.ndarray  # (shift, mode, site): at the sites themselves, then at shifted positions if any
    remainder: np.ndarray
    positions: np.ndarray
    variable: np.ndarray

    @classmethod
    def on_points(cls, region: Region, shift: int, tile: slice | np.ndarray = slice(None)) -> "Sites":
        """Every variable at some points, variable by variable."""
        domain, points = region.domain, region.indices[tile]
        patch = region.patch.take(tile).scaled(domain.gains)
        rank, variables, _ = patch.modes.shape
        modes = np.concatenate([patch.modes[None], _beside(domain, points, shift)], dtype=np.float32)
        return cls(
            modes.reshape(len(modes), rank, -1),
            patch.remainder.ravel(),
            np.tile(region.positions[tile], (variables, 1)),
            np.repeat(np.arange(variables), len(points)),
        )

    @classmethod
    def on_channels(cls, domain: Domain, shift: int) -> "Sites":
        """The channels that have a position."""
        channels = domain.channels.take(domain.placed)
        beside = _beside(domain, channels.probe.points[:, 0], shift)
        beside = beside[:, :, channels.variable, np.arange(len(channels))]
        return cls(
            np.concatenate([domain.operator[domain.placed].T[None], beside], dtype=np.float32),
            domain.at_channels.remainder * domain.gains[channels.variable],
            channels.positions,
            channels.variable,
        )

    def take(self, index: np.ndarray) -> "Sites":
        return Sites(
            self.modes[:, :, index], self.remainder[index], self.positions[index], self.variable[index]
        )


def _beside(domain: Domain, points: np.ndarray, shift: int) -> np.ndarray:
    """(direction, mode, variable, point): the scaled modes `shift` grid points away."""
    shifted = domain.layout.beside(points, shift)
    shape = domain.basis.rank, len(domain.units), *shifted.shape
    patch = domain.basis.at(shifted.ravel()) if shift else Patch(domain.basis.packed[:, :, :0])
    return np.moveaxis(patch.scaled(domain.gains).modes.reshape(shape), 2, 0)


@dataclass(frozen=True)
class Factors:
    """What a kernel makes of some sites. Arrays are in single precision, as products are most of the cost."""

    whole: np.ndarray  # (mode, site): the part that counts at any distance
    rest: np.ndarray  # the part that is tapered
    amplitude: np.ndarray  # (variable, site): of the stationary part
    coordinates: np.ndarray  # (site, axis) in taper lengths
    variance: np.ndarray  # with the part that no sensor can see: what the modes leave out, and a nugget
    stationary: kernels.Matern

    def covariance(self, other: "Factors") -> np.ndarray:
        distance = kernels.distances(self.coordinates, other.coordinates)
        covariance = kernels.tapered(
            (self.rest, other.rest),
            (self.amplitude, other.amplitude),
            TAPER(distance),
            self.stationary(distance),
        )
        covariance += np.matmul(self.whole.T, other.whole, out=distance)
        return covariance

    def among(self, noise: np.ndarray) -> np.ndarray:
        """The covariance of noisy readings at these sites."""
        covariance = self.covariance(self).astype(float)
        np.fill_diagonal(covariance, self.variance + noise + LEAST_VARIANCE)
        return covariance


@dataclass(frozen=True, eq=False)
class Kernel:
    """The defaults are where the search starts."""

    lengths: np.ndarray  # of the taper, along each axis
    leading: float = 0.03  # a mode with this share of the energy is half tapered; larger ones less
    stationary: float = 0.2  # the stationary part's variance, over that of the tapered part
    stationary_length: float = 0.3  # in taper lengths
    nugget: float = 0.005  # a share of each site's variance
    power: float = 0.2  # from 0, an even stationary part, to 1, one that follows the local variance
    shift: int = 0  # in grid points; 0 for no averaging

    @classmethod
    def first(cls, data: Training) -> "Kernel":
        sensors = data.channels.positions[data.channels.placed]
        return cls(FIRST_TAPER * sensor_pitch(data.positions, sensors))

    @property
    def logarithms(self) -> np.ndarray:
        numbers = self.leading, self.stationary, self.stationary_length, self.nugget, self.power
        return np.log([*numbers, *self.lengths])

    def with_logarithms(self, logarithms: np.ndarray) -> "Kernel":
        leading, stationary, length, nugget, power, *lengths = np.exp(logarithms).tolist()
        return Kernel(np.array(lengths), leading, stationary, length, nugget, power, self.shift)

    def factors(self, sites: Sites, domain: Domain) -> Factors:
        untapered = (domain.shares / (domain.shares + self.leading))[:, None].astype(np.float32)
        shifts, rank, count = sites.modes.shape
        whole = sites.modes[0] * np.sqrt(untapered)
        rest = (sites.modes * np.sqrt((1 - untapered) / shifts)).reshape(shifts * rank, count)
        local = np.einsum("kp,kp->p", rest, rest) + np.square(sites.remainder)
        typical = float(1 - domain.shares @ untapered[:, 0]) + LEAST_VARIANCE
        steady = self.stationary * typical * (local / typical) ** min(self.power, 1)
        amplitude = np.sqrt(steady) * (sites.variable == np.arange(len(domain.units))[:, None])
        # The stationary part counts once more at any distance, for a uniform change.
        whole = np.concatenate([whole, amplitude], dtype=np.float32)
        variance = local + steady + np.einsum("kp,kp->p", whole, whole)
        return Factors(
            whole,
            rest,
            amplitude.astype(np.float32),
            domain.embedded(sites.positions, self.lengths).astype(np.float32),
            variance * (1 + max(self.nugget, LEAST_NUGGET)),
            kernels.Matern(self.stationary_length),
        )


@dataclass(frozen=True)
class Trial:
    """Kriging on part of one fold, small enough to be repeated for many kernels."""

    domain: Domain
    sensors: Sites
    targets: Sites
    noise: np.ndarray
    given: np.ndarray  # (row, sensor)
    wanted: np.ndarray  # (row, target); NaN where the truth is unknown

    @classmethod
    def of(cls, data: Training, index: int, kernel: Kernel) -> "Trial":
        fold = data.folds[index]
        domain, rows = fold.domain, holdout.thinned(fold.scored, SEARCH_ROWS)
        sensors = Sites.on_channels(domain, kernel.shift)
        channels, points = _neighbourhood(sensors.positions, data.positions, Kernel.first(data), index)
        points = holdout.thinned(points, max(SEARCH_PAIRS // (len(channels) * len(domain.units)), 1))
        return cls(
            domain,
            sensors.take(channels),
            Sites.on_points(fold.region, kernel.shift, points),
            channel_noise(domain)[channels],
            fold.readings[np.ix_(rows, domain.placed[channels])],
            fold.anomalies(rows)[:, :, points].reshape(len(rows), -1).astype(np.float32),
        )

    def miss(self, kernel: Kernel) -> float:
        sensors, targets = (kernel.factors(sites, self.domain) for sites in (self.sensors, self.targets))
        duals = gaussian.solve_present(sensors.among(self.noise), self.given)
        misses = duals.astype(np.float32) @ sensors.covariance(targets) - self.wanted
        return float(np.nansum(np.square(misses)))

    def unexplained(self, kernel: Kernel) -> float:
        """That error as a share of the mean's."""
        return self.miss(kernel) / max(float(np.nansum(np.square(self.wanted))), gaussian.TINY)


def channel_noise(domain: Domain) -> np.ndarray:
    """The noise variance of the placed channels. Those of constant variables read zero, exactly."""
    return (domain.noise * domain.informative)[domain.placed]


def _neighbourhood(
    sensors: np.ndarray, targets: np.ndarray, kernel: Kernel, index: int
) -> tuple[np.ndarray, np.ndarray]:
    """The channels and the sample points of one fold's trial. With many, each fold has a quadrant."""
    channels, values = np.arange(len(sensors)), np.arange(len(targets))
    if len(channels) > SEARCH_CHANNELS:
        upper = np.resize([index % 2, index // 2 % 2], sensors.shape[1])
        centre = np.quantile(sensors, np.where(upper, 0.75, 0.25), axis=0).diagonal()
        sensor_reach, target_reach = (abs((p - centre) / kernel.lengths).max(1) for p in (sensors, targets))
        channels = np.argsort(sensor_reach, kind="stable")[:SEARCH_CHANNELS]
        inside = (target_reach < INSIDE * sensor_reach[channels].max()).sum()
        values = np.sort(np.argsort(target_reach)[: max(inside, FEWEST_TARGETS)])
    return channels, values


def tuned_kernel(data: Training, shifts: bool = True) -> Kernel:
    """The kernel with the least held-out error."""

    def trials(kernel: Kernel) -> list[Trial]:
        return [Trial.of(data, index, kernel) for index in range(len(data.folds))]

    def cost(kernel: Kernel, trials: list[Trial]) -> float:
        return sum(each(partial(Trial.miss, kernel=kernel), trials, len(trials[0].noise) > THREADED_FROM))

    first = Kernel.first(data)
    plain = trials(first)
    found = coordinate_search(lambda x: cost(first.with_logarithms(x), plain), first.logarithms, SEARCH_STEPS)
    kernel = first.with_logarithms(found)
    if not (shifts and data.shift):
        return kernel
    # Averaging does about half of the stationary kernel's work.
    averaged = replace(kernel, stationary=kernel.stationary / 2, shift=data.shift)
    return averaged if cost(averaged, trials(averaged)) < WORTH_SHIFTING * cost(kernel, plain) else kernel
