"""The dynamics and local experts of `auto`, as priors to search on and as judges of a layout."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield.methods.auto.dynamics import Dynamics, Recipe
from fullfield.methods.auto.local import Factors, Kernel, Sites, sample_sites, sensor_sites
from fullfield.methods.auto.training import Fold
from fullfield.placement.prior import Prior, adjoint

BANDS = 8
LOCAL_RANK = 300
LANDMARKS = 1500
SCORED_ROWS = 100
SCORED_POINTS = 700
WINDOW_READINGS = 900
LONGEST_REACH = 20  # steps each way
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

    def prior(self, sight: np.ndarray, noise: np.ndarray, spectrum: np.ndarray, targets: np.ndarray) -> Prior:
        """From factors at the channels and at the sample values."""
        weighted = targets * np.sqrt(self.weights.ravel() / self.weights.sum())
        return Prior(
            sight[:, self.slots] * (self.slots >= 0), noise[self.slots], spectrum, weighted @ weighted.T
        )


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
        from scipy.linalg import lapack

        unmix = lapack.dtrtri(np.linalg.cholesky(self.covariance), lower=True)[0]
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
    recipe: Recipe

    @cached_property
    def dynamics(self) -> Dynamics:
        return self.recipe.learn(self.task.fold)

    @cached_property
    def noise(self) -> np.ndarray:
        """With what the modes miss, which is more on new snapshots than on those that they came from."""
        fold = self.task.fold
        return fold.data.noise + np.square(fold.sensors[-1]) + self.truncation * np.square(fold.sensors[-2])

    @cached_property
    def truncation(self) -> float:
        """The share of a training snapshot's energy that lies outside the span of the first nine tenths."""
        fold = self.task.fold
        scores = fold.data.scores[fold.train]
        earlier, later = np.split(scores - scores.mean(0), [min(9 * len(scores) // 10, len(scores) - 1)])
        energy, axes = np.linalg.eigh(earlier.T @ earlier)
        kept = axes[:, energy > 1e-12 * energy[-1]][:, -fold.data.rank :]
        return max(1 - np.square(later @ kept).sum() / max(np.square(later).sum(), 1e-300), 0)

    def snapshot_prior(self) -> Prior:
        fold = self.task.fold
        modes = fold.sample[:-3].reshape(len(fold.shares), -1).astype(float)
        return self.task.prior(fold.sensors[:-3], self.noise, np.eye(len(modes))[None], modes)

    def prior(self) -> Prior:
        """A smoother treats each frequency alone, so the prior is the spectrum that the dynamics imply."""
        prior = self.snapshot_prior()
        if not self.dynamics.transition.any():
            return prior
        dynamics = self.dynamics.stable()
        settled = dynamics.repeated(64)
        lagged = [settled.transition @ settled.transition.T + settled.noise]
        lags = np.arange(2 * BANDS)
        for _ in lags[1:]:
            lagged.append(dynamics.transition @ lagged[-1])
        # Bartlett's taper: the expected periodogram of a window of that length.
        waves = (1 - lags / len(lags)) * np.exp(-1j * np.pi * np.outer(np.arange(BANDS) + 0.5, lags) / BANDS)
        half = np.tensordot(waves, lagged, 1)
        energy, axes = np.linalg.eigh(half + adjoint(half) - lagged[0])
        return Prior(prior.sight, prior.noise, axes * energy.clip(0)[:, None] @ adjoint(axes), prior.weight)

    def trial(self, sites: list[int], rows: np.ndarray, reach: int) -> Trial:
        """The Kalman smoother over `reach` steps each way, written as one regression."""
        fold, (channels, owner) = self.task.fold, self.task.channels(sites)
        move, sight, length = self.dynamics.transition, fold.sensors[:-3, channels], 2 * reach + 1
        mean, spread, ahead = np.zeros(len(move)), np.eye(len(move)), [sight.T]
        for _ in range(length):
            ahead.append(ahead[-1] @ move)
        covariance = np.zeros((len(channels), length, len(channels), length))
        cross, given = (
            np.zeros((len(channels), length, len(move))),
            np.zeros((len(rows), len(channels), length)),
        )
        for i in range(length):
            later = np.array(ahead[: length - i])
            block = later @ (spread @ sight)
            covariance[:, i:, :, i], covariance[:, i, :, i:] = (
                block.transpose(1, 0, 2),
                block.transpose(2, 1, 0),
            )
            cross[:, :i] = cross[:, :i] @ move.T if i <= reach else cross[:, :i]
            if i < reach:
                cross[:, i] = sight.T @ spread
            if i == reach:
                cross[:, i:], centre = (later @ spread).swapaxes(0, 1), mean
            given[:, :, i] = fold.data.readings[np.ix_(rows + i - reach, channels)] - mean @ sight
            mean, spread = move @ mean + self.dynamics.offset, move @ spread @ move.T + self.dynamics.noise
        modes, size = fold.sample[:-3, self.task.scored], len(channels) * length
        return Trial(
            covariance.reshape(size, size) + np.diag(np.repeat(self.noise[channels] + EXACT, length)),
            cross.reshape(size, -1) @ modes,
            (given - fold.sensors[-3, channels, None]).reshape(len(rows), size),
            np.repeat(owner, length),
            centre @ modes,
        )


@dataclass(frozen=True)
class Kriging:
    """The local expert."""

    task: Task
    kernel: Kernel

    def _factors(self, sites: Sites) -> Factors:
        return self.kernel.factors(sites, self.task.fold.shares)

    def prior(self) -> Prior:
        """The kernel's leading eigenfunctions (Nyström); the rest of its variance counts as noise."""
        fold, rng = self.task.fold, np.random.default_rng(0)
        # Averaged over shifts where it can be, or the search would seek out chance correlations.
        kernel = replace(self.kernel, shift=fold.data.beside.shift if fold.data.beside else 0)
        sample, sensors = sample_sites(fold, kernel), self._factors(sensor_sites(fold, kernel))
        marks = self._factors(sample.take(rng.permutation(len(sample.variable))[:LANDMARKS]))
        among = marks.covariance(marks)
        probes = rng.normal(size=(len(among), min(LOCAL_RANK, len(among)))).astype(np.float32)
        span = np.linalg.qr(among @ probes)[0]
        energy, axes = np.linalg.eigh((span.T @ among @ span).astype(float))
        kept = energy > 1e-5 * energy[-1]
        unmix = (span @ (axes[:, kept] / np.sqrt(energy[kept]))).T.astype(np.float32)
        sight, targets = (unmix @ marks.covariance(other) for other in (sensors, self._factors(sample)))
        noise = fold.data.noise + (sensors.variance - np.square(sight).sum(0)).clip(0)
        return self.task.prior(sight, noise, np.eye(len(sight))[None], targets)

    def trial(self, sites: list[int], rows: np.ndarray, reach: int) -> Trial:
        fold, (channels, owner) = self.task.fold, self.task.channels(sites)
        seen = self._factors(sensor_sites(fold, self.kernel).take(channels))
        unseen = self._factors(sample_sites(fold, self.kernel).take(np.flatnonzero(self.task.scored)))
        given = fold.data.readings[np.ix_(rows, channels)] - fold.sensors[-3, channels]
        return Trial(seen.among(fold.data.noise[channels]), seen.covariance(unseen), given, owner)


def windowed(fold: Fold, channels: int, dynamic: bool) -> tuple[np.ndarray, int]:
    """Held-out rows with a whole window of readings, and its reach: the longest that half of them have."""
    stretch = np.cumsum(~fold.data.follows)
    first, last = (np.searchsorted(stretch, stretch[fold.scored], side) for side in ("left", "right"))
    room = np.minimum(fold.scored - first, last - 1 - fold.scored)
    reach = int(min(np.median(room), LONGEST_REACH, max(WINDOW_READINGS // channels - 1, 0) // 2)) * dynamic
    rows = fold.scored[room >= reach]
    return rows[:: -(-len(rows) // SCORED_ROWS)], reach
