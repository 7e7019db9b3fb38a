"""Reading the parameters of unsteady runs off the estimated coefficients, by a ridge regression.

The mean flow of a run follows its parameters, and a linear map can tell that from what oscillates about it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fullfield.methods.protocol import Tree
from fullfield.numerics import holdout, ridge
from fullfield.reduced.cases import PRIOR_VARIANCE, Dependence
from fullfield.reduced.training import Fold

PENALTIES = np.logspace(-9, 1, 21)
MOST_ROWS = 10_000  # of the training snapshots


@dataclass(frozen=True, eq=False)
class Reader:
    dependence: Dependence
    weights: np.ndarray  # (mode + 1, parameter), to the coordinates; the last row is a constant
    variance: np.ndarray  # by parameter, on runs that were held out

    @classmethod
    def learn(
        cls, dependence: Dependence, whole: Fold, folds: Sequence[Fold], estimates: Sequence[np.ndarray]
    ) -> tuple[Self, np.ndarray]:
        """From the coefficients that each fold estimated for its scored rows. Also returns what it read off
        those, as (row, parameter) coordinates."""
        truth = dependence.space.runs[whole.data.runs]
        paths = [_path(fold, truth, estimate) for fold, estimate in zip(folds, estimates, strict=True)]
        read = np.concatenate(paths, 1)
        variances = np.square(read - truth[np.concatenate([fold.scored for fold in folds])]).mean(1)
        best, each = variances.argmin(0), np.arange(truth.shape[1])
        rank = len(whole.shares)
        at_units = _path(whole, truth, np.eye(rank + 1, rank))[best, :, each].T
        weights = np.vstack([at_units[:-1] - at_units[-1], at_units[-1]])
        return cls(dependence, weights, variances[best, each]), read[best, :, each].T

    def coordinates(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self.weights[:-1] + self.weights[-1]

    def parameters(self, coordinates: np.ndarray, strain: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """(2, row, parameter): their values and std. Harder rows are less sure, up to the prior."""
        strained = np.minimum(self.variance * strain.clip(1)[:, None], self.variance.clip(PRIOR_VARIANCE))
        values, slopes = self.dependence.space.values_at(coordinates)
        return np.array([values, slopes * np.sqrt(strained + novelty[:, None])])

    def to_tree(self) -> Tree:
        return {"dependence": self.dependence.to_tree(), "weights": self.weights, "variance": self.variance}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(Dependence.from_tree(tree["dependence"]), tree["weights"], tree["variance"])


def _path(fold: Fold, truth: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(penalty, query, parameter). The penalty is on the field, so it is heavier on the fainter modes."""
    rows, sizes = holdout.thinned(fold.train, MOST_ROWS), np.sqrt(fold.shares)
    return np.array(
        list(ridge.path(fold.coefficients[rows] * sizes, truth[rows], queries * sizes, PENALTIES))
    )
