"""Scaling the error variance so that it matches the held-out errors: by variable, and from place to place."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fullfield.methods.protocol import Tree
from fullfield.numerics import holdout, kernels
from fullfield.numerics.gaussian import TINY
from fullfield.reduced.domain import Region

NEIGHBOURS = 6  # sample points that a ratio is averaged over
LEAST_RATIO = 0.1  # a point with small held-out errors may only have been spared the rare events.
# Its inverse is the most, or a point with next to no predicted variance would swamp its neighbours.
REPEATABLE = 0.2  # the correlation between two halves of the data under which a pattern is taken for chance
MOST_ROWS = 200  # of the held-out ones; more would not be independent


@dataclass(frozen=True, eq=False)
class Calibration:
    factors: np.ndarray  # by variable
    points: np.ndarray  # a sample of the field's points; none if the factors hold everywhere
    pattern: np.ndarray  # (variable, sample point): a further factor, to be averaged over the nearest points
    strain: float = 1.0  # the typical `Blend.strain` of the held-out rows: over 1 if they had gaps
    floor: np.ndarray | None = (
        None  # by variable: the scaled variance that a survey left of a plant's own error
    )

    @classmethod
    def uniform(cls, factors: np.ndarray) -> Self:
        return cls(factors, np.zeros(0, int), np.zeros((len(factors), 0)))

    @classmethod
    def learn(
        cls, squares: np.ndarray, variance: np.ndarray, strain: np.ndarray, sample: Region, by_place: bool
    ) -> Self:
        """From held-out squared errors, NaN where unknown, and their predicted variances.

        Both are (row, variable, sample point).
        """
        factors, pattern = np.ones(squares.shape[1]), np.ones(squares.shape[1:])
        smoothing = sample.kept(_Smoothing, lambda: _Smoothing(sample.coordinates, sample.coordinates))
        for v in np.flatnonzero(sample.domain.varying):
            some_squares, some_variance = (
                holdout.thinned(array[:, v], MOST_ROWS) for array in (squares, variance)
            )
            factors[v], pattern[v] = _calibrated(some_squares, some_variance, smoothing, by_place)
        kept = slice(0) if (pattern == 1).all() else slice(None)
        return cls(factors, sample.indices[kept], pattern[:, kept], max(float(np.median(strain)), 1))

    def at(self, region: Region) -> np.ndarray:
        """The factors, broadcastable to (variable, point)."""

        def make() -> np.ndarray:
            factors, domain = self.factors[:, None], region.domain
            if len(self.points):
                sites = domain.embedded(domain.layout.positions(self.points))
                factors = factors * _Smoothing(sites, region.coordinates)(self.pattern)
            return factors.astype(domain.basis.dtype)

        return region.kept(self, make)

    def apply(self, variance: np.ndarray, held: np.ndarray, region: Region) -> None:
        """Scale a (row, variable, point) variance in place, in each row as far as the factors are `held`."""
        factors, held = self.at(region), held.astype(variance.dtype)[:, None, None]
        variance *= factors if (held == 1).all() else held * factors + (1 - held)

    def to_tree(self) -> Tree:
        return {
            "factors": self.factors,
            "points": self.points,
            "pattern": self.pattern,
            "strain": self.strain,
            "floor": self.floor,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tree["factors"], tree["points"], tree["pattern"], tree["strain"], tree.get("floor"))


class _Smoothing:
    """A mean over the nearest sites. Its weights fall to zero at the next site, so it is continuous."""

    def __init__(self, sites: np.ndarray, points: np.ndarray) -> None:
        distance, self.index = kernels.nearest(sites, points, NEIGHBOURS + 1)
        weights = distance[:, -1:] - distance
        weights[:, 0] += TINY  # in case they are all equally far
        self.weights = weights / weights.sum(1, keepdims=True)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.vecdot(values[..., self.index], self.weights)


def _calibrated(
    squares: np.ndarray, variance: np.ndarray, smoothing: _Smoothing, by_place: bool
) -> tuple[float, np.ndarray]:
    """One variable's factor and pattern.

    Each half of the rows gives a pattern, which is trusted as far as the other half repeats it. The factor
    that makes the band hold 95% is then measured with each half under the other's pattern.
    """
    known = np.isfinite(squares)
    if not squares.any(where=known):
        return 1.0, np.ones(squares.shape[1])
    first, second = np.array_split(np.arange(len(squares)), 2)
    one, other = (np.log(smoothing(_ratios(squares[rows], variance[rows]))) for rows in (first, second))
    correlation = 2 * (one @ other) / (one @ one + other @ other + TINY)
    trust = correlation if by_place and correlation > REPEATABLE else 0
    predicted = np.concatenate(
        [variance[first] * np.exp(trust * other), variance[second] * np.exp(trust * one)]
    )
    # Quiet points would let the band fail where the flow is lively, so each counts by its own error.
    size = np.broadcast_to(np.sqrt(np.mean(predicted, 0)), squares.shape)
    factor = holdout.band_factor((squares / predicted)[known], size[known])
    # With twice the rows, the pattern deserves more trust (Spearman and Brown).
    return factor or 1.0, _ratios(squares, variance) ** (2 * trust / (1 + trust))


def _ratios(squares: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """At each point, the errors' mean square over that predicted, relative to the whole field's."""
    known = np.isfinite(squares)
    found, predicted = squares.sum(0, float, where=known), variance.sum(0, float, where=known)
    predicted *= found.sum() / (predicted.sum() + TINY)
    return np.divide(found, predicted, out=np.ones_like(found), where=predicted > 0).clip(
        LEAST_RATIO, 1 / LEAST_RATIO
    )
