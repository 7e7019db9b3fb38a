"""What new snapshots have outside the basis, as the channels see it: how large it is, and how far it reaches.

Among dense sensors that part is much alike from one to the next. A filter that took it for white noise would
trust their sum too much, and would overlook the faults and the noise that their differences show plainly.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fullfield.numerics import holdout
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.search import coordinate_search
from fullfield.numerics.vecchia import Correlated, Neighbours
from fullfield.reduced.domain import Domain
from fullfield.reduced.training import Fold

# No variance is zero. A point or channel that was still in training gets this share of its variable's
# unresolved variance, and a constant variable counts as having this share of its unit unresolved.
STILL = 1e-2
FIRST_LENGTH, FIRST_WHITE_SHARE = 0.3, 0.05  # where the search starts; the length is in sensor pitches
SEARCH_STEPS = np.log([2.5, 1.5])
LEAST_WHITE_SHARE = 1e-3  # keeps the covariance of very close sensors well conditioned
SEARCH_ROWS, SEARCH_CHANNELS = 40, 150  # of the held-out errors, enough for a few settings
WORTH_CORRELATING = 0.2  # in deviance per reading: neighbours must explain a fifth of the variance
TOLERANCE = 0.01  # in the same units, for each step of the search
NEGLIGIBLE_SHARE, RESOLUTION = 1e-2, 1e-7  # beside the noise, or as a scaled variance: too small to matter


@dataclass(frozen=True)
class Unresolved:
    variance: np.ndarray  # by channel
    white_share: float  # of that, the part that is not correlated; 1 for all of it
    lengths: np.ndarray  # of the correlation, along each axis

    @classmethod
    def learn(cls, folds: list[Fold]) -> "Unresolved":
        """From the folds' held-out snapshots, by maximum likelihood."""
        domain, errors = folds[0].domain, held_out_errors(folds)
        variance = variance_of(errors, domain)
        independent = cls(variance, 1.0, domain.pitch)
        sites = holdout.thinned(domain.placed[domain.informative[domain.placed]], SEARCH_CHANNELS)
        if (
            not len(sites)
            or variance[sites].mean() < NEGLIGIBLE_SHARE * domain.noise[sites].mean() + RESOLUTION
        ):
            return independent
        errors, given = holdout.thinned(errors, SEARCH_ROWS), _neighbours(domain).earlier[sites]

        def trial(logarithms: np.ndarray) -> Unresolved:
            share, *lengths = np.exp(logarithms)
            return cls(
                variance, float(np.clip(share, LEAST_WHITE_SHARE, 1)), np.array(lengths) * domain.pitch
            )

        def deviance(unresolved: Unresolved) -> float:
            weights, left = unresolved._correlated(domain).conditionals(sites, given, unresolved.white)
            misses = errors[:, sites] - np.vecdot(errors[:, given], weights)
            return float(np.mean(np.square(misses).mean(0) / left + np.log(left / variance[sites])))

        start = np.log([FIRST_WHITE_SHARE, *[FIRST_LENGTH] * len(domain.pitch)])
        best = trial(coordinate_search(lambda x: deviance(trial(x)), start, SEARCH_STEPS, TOLERANCE))
        return best if deviance(best) < deviance(independent) - WORTH_CORRELATING else independent

    @property
    def white(self) -> np.ndarray:
        return self.white_share * self.variance

    def correlated(self, domain: Domain) -> Correlated | None:
        return self._correlated(domain) if self.white_share < 1 else None

    def _correlated(self, domain: Domain) -> Correlated:
        coordinates = np.nan_to_num(domain.embedded(domain.channels.positions, self.lengths))
        return Correlated(coordinates, np.sqrt(self.variance - self.white), _neighbours(domain))


def _neighbours(domain: Domain) -> Neighbours:
    channels = domain.channels
    return domain.kept(
        Neighbours, lambda: Neighbours.of(domain.embedded(channels.positions), channels.variable)
    )


def held_out_errors(folds: list[Fold]) -> np.ndarray:
    """(snapshot, channel): what perfect sensors would read, less the best that the fold's basis can do."""
    return np.concatenate(
        [f.data.clean[f.test] - f.sensors.mean - f.coefficients[f.test] @ f.sensors.modes for f in folds]
    )


def truncation(folds: list[Fold]) -> np.ndarray:
    """By variable, the share of the field's variance that lies outside the basis only in new snapshots."""

    def excess(fold: Fold) -> np.ndarray:
        errors = fold.errors(fold.region.patch.expand(fold.coefficients[fold.scored]))
        held_out = np.einsum("tvp,tvp->v", errors, errors, dtype=float) / len(errors)
        trained, total = (np.square(rms).sum(1, float) for rms in (fold.sample.remainder, fold.sample.spread))
        return (held_out - trained) / (total + TINY)

    return np.mean([fold.kept("truncation", partial(excess, fold)) for fold in folds], 0).clip(0)


def variance_of(errors: np.ndarray, domain: Domain) -> np.ndarray:
    return floored(np.square(errors).mean(0), domain)


def floored(variance: np.ndarray, domain: Domain) -> np.ndarray:
    """The channels' unresolved variances, none far under that of its variable; see STILL."""
    typical = np.bincount(domain.group, variance) / np.bincount(domain.group).clip(1)
    return np.maximum(variance, STILL * np.where(domain.informative, typical[domain.group], STILL)) + TINY
