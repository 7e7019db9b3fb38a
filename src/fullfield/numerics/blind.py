"""Where a design of points leaves a regression blind, though each point foretells its neighbours well.

Inputs span −1 to 1. A sweep has few levels of an input, and says nothing between them. Inputs that move
together say nothing of what one does alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_LEVELS = 5  # of an input, each run twice or more; with more, the kernel itself learns what lies between
SAME_LEVEL = 0.01
DECAY = 0.3  # the first term of a series that the levels cannot show, over the last that they can
THIN = 0.15  # a direction with a smaller std is not explored; a uniform input has 0.58
WITHIN = 2.5  # of those std, a point is among the others
UNIFORM_VARIANCE = 1 / 3


@dataclass(frozen=True, eq=False)
class BlindSpots:
    inputs: np.ndarray

    def variance(self, outputs: np.ndarray) -> "BlindVariance":
        sizes = [self._unseen_term(outputs, axis, labels) for axis, labels in self.levels.items()]
        return BlindVariance(self, np.reshape(sizes, (len(sizes), outputs.shape[1])), outputs.var(0))

    @cached_property
    def levels(self) -> dict[int, np.ndarray]:
        """For each input with few, the level of each point."""
        found = {}
        for axis, values in enumerate(self.inputs.T):
            ordered = np.sort(values)
            starts = ordered[np.r_[True, np.diff(ordered) > SAME_LEVEL]]
            if 1 < len(starts) <= min(MOST_LEVELS, len(values) / 2):
                found[axis] = starts[np.searchsorted(starts, values, "right") - 1]
        return found

    def between(self, points: np.ndarray) -> np.ndarray:
        """(point, input with few levels): the square of a polynomial that is zero on them; 1 on average."""
        columns = np.empty((len(points), len(self.levels)))
        for column, (axis, polynomial) in zip(columns.T, self._polynomials.items(), strict=True):
            column[:] = np.square(polynomial(points[:, axis]))
        return columns

    def astray(self, points: np.ndarray) -> np.ndarray:
        """(point, unexplored direction): how far each is from the others."""
        axes, std = self.unexplored
        return (abs((points - self.inputs.mean(0)) @ axes) - WITHIN * std).clip(0)

    @cached_property
    def unexplored(self) -> tuple[np.ndarray, np.ndarray]:
        """The (input, direction) axes, and the std along each."""
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self.inputs.T, bias=True)))
        thin = variances < THIN**2
        return axes[:, thin], np.sqrt(variances[thin].clip(0))

    @cached_property
    def _polynomials(self) -> dict[int, np.polynomial.Polynomial]:
        found = {
            axis: np.polynomial.Polynomial.fromroots(np.unique(own)) for axis, own in self.levels.items()
        }
        return {axis: own / np.sqrt((own**2).integ(lbnd=-1)(1) / 2) for axis, own in found.items()}

    def _unseen_term(self, outputs: np.ndarray, axis: int, levels: np.ndarray) -> np.ndarray:
        """By output, its mean square. The last term that shows is what the highest power adds to a fit."""
        powers, others = np.vander(levels, len(np.unique(levels))), np.delete(self.inputs, axis, 1)
        whole, lower = np.hstack([powers, others]), np.hstack([powers[:, 1:], others])
        with_it, without = (terms @ np.linalg.lstsq(terms, outputs)[0] for terms in (whole, lower))
        return DECAY**2 * np.square(with_it - without).mean(0)


@dataclass(frozen=True, eq=False)
class BlindVariance:
    spots: BlindSpots
    between_levels: np.ndarray  # (input with few levels, output): its mean over the range
    whole: np.ndarray  # of each output, which an unexplored direction may be all of

    def __call__(self, points: np.ndarray) -> np.ndarray:
        astray = np.square(self.spots.astray(points)).sum(1, keepdims=True) / UNIFORM_VARIANCE
        return self.spots.between(points) @ self.between_levels + astray * self.whole
