"""The dynamics and the spatial covariance of a field, as priors to search on and as judges of a layout."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield.numerics import gaussian, holdout
from fullfield.numerics.dynamics import Dynamics
from fullfield.placement.prior import Prior
from fullfield.reduced.covariance import Factors, Kernel, Sites, channel_noise
from fullfield.reduced.evolution import Evolution
from fullfield.reduced.training import RESOLVED, Fold

BANDS = 8
LOCAL_RANK = 300
LANDMARKS = 1500
SCORED_ROWS = 100
SCORED_POINTS = 700
WINDOW_READINGS = 900
LONGEST_REACH = 20  # steps each way
INNER_FOLDS = 10  # the last of so many blocks of a fold's training rows shows its truncation error
RESOLVED_SINGLE = 1e-5  # of the first eigenvalue, in a single-precision covariance
EXACT = 1e-9  # the noise variance of a perfect sensor, when judging


@dataclass(frozen=True)
class Task:
    """One fold of data whose channels are those of all the sites on offer."""

    fold: Fold
    slots: np.ndarray  # (slot, site): the site's channels, padded with -1
    weights: np.ndarray  # (variable, sample point): how much the error there counts

    @cached_property
    def scored(self) -> np.ndarray:
        """The sample values on which trials are judged."""
        counted = self.weights.any(0)
        return (self.weights > 0) & (np.cumsum(counted) % -(-counted.sum() // SCORED_POINTS) == 0)

    def channels(self, sites: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The channels of these sites, in order, and the place in `sites` of each."""
        owner, slot = np.nonzero(self.slots[:, sites].T >= 0)
        return self.slots[slot, np.array(sites, int)[owner]], owner

    def prior(self, seen: np.ndarray, noise: np.ndarray, targets: np.ndarray) -> Prior:
        """A state of unit covariance, from its (mode, channel) and (mode, sample value) factors."""
        weighted = targets * np.sqrt(self.weights.ravel() / self.weights.sum())
        operator = seen[:, self.slots] * (self.slots >= 0)
        return Prior(operator, noise[self.slots], np.eye(len(seen))[None], weighted @ weighted.T)


@dataclass(frozen=True)
class Trial:
    """A layout on held-out rows, as a regression of the sample on the readings that serve each row."""

    covariance: np.ndarray  # (reading, reading)
    cross: np.ndarray  # (reading, sample value)
    given: np.ndarray  # (row, reading)
    owner: np.ndarray  # the sensor of each reading, ascending
    base: np.ndarray | float = 0  # the estimate with no readings

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        unmix = gaussian.whitening(self.covariance)
        return unmix, self.given @ unmix.T, unmix @ self.cross

    def growing(self, sensor: int) -> np.ndarray:
        """What a sensor adds to the estimate from those before it."""
        _, given, cross = self._whitened
        own = self.owner == sensor
        return given[:, own] @ cross[own]

    def without(self, sensor: int) -> np.ndarray:
        """What a sensor adds to the estimate from all the others."""
        unmix, given, cross = self._whitened
        span = np.linalg.qr(unmix[:, self.owner == sensor])[0]
        return given @ span @ (span.T @ cross)


@dataclass(frozen=True)
class Smoother:
    """The dynamics expert."""

    task: Task
    evolution: Evolution

    @cached_property
    def dynamics(self) -> Dynamics:
        return self.evolution.learn(self.task.fold)

    @cached_property
    def noise(self) -> np.ndarray:
        """With what the modes miss, which is more on new snapshots than on those that they came from."""
        fold, sensors = self.task.fold, self.task.fold.sensors
        noise = fold.domain.noise * fold.domain.informative
        return noise + sensors.remainder**2 + self.truncation * sensors.spread**2

    @cached_property
    def truncation(self) -> float:
        """The share of the last training snapshots' energy that lies outside the span of the others."""
        fold = self.task.fold
        scores = fold.data.survey.scores[fold.train]
        scores = scores - scores.mean(0)
        earlier, later = (
            scores[rows] for rows in holdout.blocks(len(scores), min(INNER_FOLDS, len(scores)))[0]
        )
        energy, axes = np.linalg.eigh(earlier.T @ earlier)
        kept = axes[:, energy > RESOLVED * energy[-1]][:, -fold.data.survey.rank :]
        return max(1 - np.square(later @ kept).sum() / (np.square(later).sum() + gaussian.TINY), 0)

    def snapshot_prior(self) -> Prior:
        fold = self.task.fold
        modes = fold.sample.modes.reshape(len(fold.shares), -1).astype(float)
        return self.task.prior(fold.sensors.modes, self.noise, modes)

    def prior(self) -> Prior:
        """A smoother treats each frequency alone, so the prior is the spectrum that the dynamics imply."""
        prior = self.snapshot_prior()
        return prior if self.dynamics.static else replace(prior, spectrum=self.dynamics.spectrum(BANDS))

    def trial(self, sites: list[int], rows: np.ndarray, reach: int) -> Trial:
        """The Kalman smoother over `reach` steps each way, as one regression that sensors can leave."""
        fold, (channels, owner) = self.task.fold, self.task.channels(sites)
        lags = np.arange(-reach, reach + 1)
        window = self.dynamics.window(fold.domain.operator[channels], len(lags), reach)
        given = fold.readings[:, channels][rows[:, None] + lags].mT.reshape(len(rows), -1)
        modes = fold.sample.modes[:, self.task.scored]
        return Trial(
            window.covariance + np.diag(np.repeat(self.noise[channels] + EXACT, len(lags))),
            window.cross @ modes,
            given - window.mean,
            np.repeat(owner, len(lags)),
            window.state_mean @ modes,
        )


@dataclass(frozen=True)
class Kriging:
    """The local expert. It sees only the channels that have a position."""

    task: Task
    kernel: Kernel

    def _factors(self, sites: Sites) -> Factors:
        return self.kernel.factors(sites, self.task.fold.domain)

    def _sites(self, shift: int) -> tuple[Sites, Sites]:
        """The channels, and the sample."""
        fold = self.task.fold
        return fold.kept(
            (Sites, shift),
            lambda: (Sites.on_channels(fold.domain, shift), Sites.on_points(fold.region, shift)),
        )

    def prior(self) -> Prior:
        """The kernel's leading eigenfunctions (Nyström); the rest of its variance counts as noise."""
        fold, rng = self.task.fold, np.random.default_rng(0)
        # Averaged over shifts where it can be, or the search would seek out chance correlations.
        channels, sample = self._sites(fold.data.shift)
        sensors = self._factors(channels)
        marks = self._factors(sample.take(rng.permutation(len(sample.variable))[:LANDMARKS]))
        among = marks.covariance(marks)
        probes = rng.normal(size=(len(among), min(LOCAL_RANK, len(among)))).astype(np.float32)
        span = np.linalg.qr(among @ probes)[0]
        energy, axes = np.linalg.eigh((span.T @ among @ span).astype(float))
        kept = energy > RESOLVED_SINGLE * energy[-1]
        unmix = (span @ (axes[:, kept] / np.sqrt(energy[kept]))).T.astype(np.float32)
        seen, targets = (unmix @ marks.covariance(other) for other in (sensors, self._factors(sample)))
        noise = channel_noise(fold.domain) + (sensors.variance - np.square(seen).sum(0)).clip(0)
        count, placed = len(fold.domain.channels), fold.domain.placed
        all_seen, all_noise = np.zeros((len(seen), count), seen.dtype), np.ones(count)
        all_seen[:, placed], all_noise[placed] = seen, noise
        return self.task.prior(all_seen, all_noise, targets)

    def trial(self, sites: list[int], rows: np.ndarray, reach: int) -> Trial:
        fold, (channels, owner) = self.task.fold, self.task.channels(sites)
        sensors, sample = self._sites(self.kernel.shift)
        placed = fold.domain.channels.placed[channels]
        channels, owner = channels[placed], owner[placed]
        among_placed = np.searchsorted(fold.domain.placed, channels)
        seen = self._factors(sensors.take(among_placed))
        unseen = self._factors(sample.take(np.flatnonzero(self.task.scored)))
        covariance = seen.among(channel_noise(fold.domain)[among_placed])
        return Trial(covariance, seen.covariance(unseen), fold.readings[np.ix_(rows, channels)], owner)


def windowed(fold: Fold, channels: int, dynamic: bool) -> tuple[np.ndarray, int]:
    """Held-out rows with a whole window of readings, and its reach: the longest that half of them have."""
    stretch = np.cumsum(~fold.data.follows)
    first, last = (np.searchsorted(stretch, stretch[fold.scored], side) for side in ("left", "right"))
    room = np.minimum(fold.scored - first, last - 1 - fold.scored)
    affordable = max(WINDOW_READINGS // channels - 1, 0) // 2
    reach = int(min(np.median(room), LONGEST_REACH, affordable)) if dynamic else 0
    return holdout.thinned(fold.scored[room >= reach], SCORED_ROWS), reach
