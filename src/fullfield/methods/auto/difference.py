"""How a plant differs from its simulations, as a Gaussian process (after Kennedy and O'Hagan, 2001).

    miss = difference(place, x) + its sensor's offset + what is not known of x + noise

In space, the difference is a mix of the modes themselves and of a field that is smooth among places that are
close and behave alike. In x, it is a constant plus a linear part. All values are scaled.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fullfield.methods.auto.faults import MEDIAN_SCORE
from fullfield.numerics import gaussian, holdout, kernels
from fullfield.numerics.search import likeliest

SEARCH_READINGS = 300  # are enough to choose the settings
PRIOR_STD = 3  # of each setting's logarithm: a survey of a few points says little of most
OUTLYING, MOST_OUTLIERS = 6, 0.05  # robust standard deviations, and the share of the readings that may be so
LEAST_SPREAD = 0.5  # of the scores, which one outlier shrinks by inflating the settings
SLIGHT = 0.25  # a smaller miss is no slip, and does little harm


class Settings(NamedTuple):
    """Variances, but for the last two. The defaults are the centres of their priors: a plant that is off by a
    tenth to a third of its fluctuations, and instruments that are off by a few per cent."""

    modal: float = 1e-2
    smooth: float = 1e-1
    uniform: float = 1e-2
    white: float = 1e-3
    offset: float = 1e-3
    scatter: float = 1e-4  # of the survey, beyond its stated noise
    length: float = 0.3  # of the smooth part
    dependence: float = 0.5  # the linear part's variance over the constant's


class Places(NamedTuple):
    modes: np.ndarray  # (place, mode), each of unit size over the field
    variable: np.ndarray  # -1 for a sensor that is no part of the field
    coordinates: np.ndarray

    def take(self, some: np.ndarray) -> "Places":
        return Places(*(column[some] for column in self))


@dataclass(frozen=True)
class Evidence:
    """A survey's readings, and those of the sensors at the same times."""

    places: Places
    misses: np.ndarray  # each reading, less what the model expects
    row: np.ndarray
    channel: np.ndarray  # -1 for the survey's own
    state: np.ndarray  # (reading, leading mode): the x of its row
    unknown: np.ndarray  # the covariance of the misses without a difference

    def covariance(self, settings: Settings, some: np.ndarray) -> np.ndarray:
        places, channel, state = self.places.take(some), self.channel[some], self.state[some]
        site = self.sites[some]
        covariance = _in_space(settings, places, places)
        covariance += settings.white * (site[:, None] == site) * (places.variable >= 0)
        covariance *= 1 + settings.dependence * state @ state.T
        covariance += settings.offset * (channel[:, None] == channel) * (channel >= 0)
        covariance += np.diag(settings.scatter * (channel < 0))
        return covariance + self.unknown[np.ix_(some, some)]

    def take(self, some: np.ndarray) -> "Evidence":
        misses, row, channel, state = (own[some] for own in (self.misses, self.row, self.channel, self.state))
        return Evidence(self.places.take(some), misses, row, channel, state, self.unknown[np.ix_(some, some)])

    @cached_property
    def sites(self) -> np.ndarray:
        """A label that the readings of one variable at one place share."""
        keys = np.column_stack([self.places.variable, self.places.coordinates])
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class Difference:
    evidence: Evidence
    settings: Settings
    precision: np.ndarray

    @classmethod
    def learn(cls, evidence: Evidence) -> Self:
        count, rows = len(evidence.row), np.unique(evidence.row)
        rows = holdout.thinned(rows, max(SEARCH_READINGS * len(rows) // count, 2))
        some = holdout.thinned(np.flatnonzero(np.isin(evidence.row, rows)), SEARCH_READINGS)

        def settings(logarithms: np.ndarray) -> Settings:
            return Settings(*(np.array(Settings()) * np.exp(logarithms)))

        def deviance(logarithms: np.ndarray) -> float:
            whitening = gaussian.whitening(evidence.covariance(settings(logarithms), some))
            of_data = (
                np.square(whitening @ evidence.misses[some]).sum() - 2 * np.log(whitening.diagonal()).sum()
            )
            return float(of_data + np.square(logarithms / PRIOR_STD).sum())

        start = np.zeros(len(Settings._fields))
        best = settings(likeliest(deviance, [start], [(-4 * PRIOR_STD, 4 * PRIOR_STD)] * len(start))[0])
        return cls(evidence, best, gaussian.inverse(evidence.covariance(best, np.arange(count))))

    @classmethod
    def without_outliers(cls, evidence: Evidence) -> tuple[Self, np.ndarray]:
        """Also returns which readings it kept. A slip of the pen would pass for a large, rough difference."""
        kept = np.arange(len(evidence.row))
        while True:
            found = cls.learn(evidence.take(kept))
            scores = abs(found._duals) / np.sqrt(found.precision.diagonal())
            worst, usual = scores.argmax(), max(np.median(scores) / MEDIAN_SCORE, LEAST_SPREAD)
            miss = found._duals[worst] / found.precision[worst, worst]
            outlying = scores[worst] > OUTLYING * usual and abs(miss) > SLIGHT
            if not outlying or len(kept) - 1 < (1 - MOST_OUTLIERS) * len(evidence.row):
                return found, kept
            kept = np.delete(kept, worst)

    def variance(self, places: Places) -> np.ndarray:
        """Of the constant part there."""
        settings, cross = self.settings, _in_space(self.settings, places, self.evidence.places)
        prior = settings.modal * np.square(places.modes).mean(1) + settings.smooth + settings.uniform
        return prior - np.vecdot(cross @ self.precision, cross)

    def at(self, places: Places) -> np.ndarray:
        """(place, 1 + leading mode): the constant part, then the change for a unit of each part of x."""
        factors = np.column_stack([np.ones(len(self._duals)), self.settings.dependence * self.evidence.state])
        return _in_space(self.settings, places, self.evidence.places) @ (self._duals[:, None] * factors)

    def offsets(self, channels: int) -> np.ndarray:
        """(2, channel): their values and std."""
        cross = self.settings.offset * (self.evidence.channel == np.arange(channels)[:, None])
        variance = self.settings.offset - np.vecdot(cross @ self.precision, cross)
        return np.array([cross @ self._duals, np.sqrt(abs(variance))])

    def left_out(self, labels: np.ndarray) -> np.ndarray:
        """Each reading's squared miss after the correction, had none with its label been taken; less the
        variance that it would have with no difference at all."""
        squares, plain = np.empty(len(labels)), gaussian.inverse(self.evidence.unknown)
        for own in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            block = np.ix_(own, own)
            misses = gaussian.solve(self.precision[block], self._duals[own])
            squares[own] = np.square(misses) - gaussian.inverse(plain[block]).diagonal()
        return squares

    @cached_property
    def _duals(self) -> np.ndarray:
        return self.precision @ self.evidence.misses


def _in_space(settings: Settings, left: Places, right: Places) -> np.ndarray:
    smooth = kernels.Matern(settings.length)(kernels.distances(left.coordinates, right.coordinates))
    modal = left.modes @ right.modes.T / left.modes.shape[1]
    covariance = settings.modal * modal + settings.smooth * smooth + settings.uniform
    return covariance * (left.variable[:, None] == right.variable) * (right.variable >= 0)
