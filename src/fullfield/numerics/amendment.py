"""Amending a Gaussian update for a few lost values and a slightly wider prior, at a cost that is not cubic.

This is the separate-bias filter (Friedland, 1969). The update was made for y = H x + noise and x ~ N(0, P),
so that y ~ N(0, S), with the gain K and the posterior covariance C. Now x has U z besides, z ~ N(0, I), and
each lost value has a bias b of which nothing is known. With E the lost columns of the identity,

    G = [H U, E]        L Lᵀ = diag(I, 0) + Gᵀ S⁻¹ G, the precision of (z, b) given y
    F = S⁻¹ G L⁻ᵀ       V = ([U, 0] − K G) L⁻ᵀ

Then S⁻¹ becomes S⁻¹ − F Fᵀ, the gain K + V Fᵀ, and the covariance C + V Vᵀ. V is called the excess.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fullfield.numerics import gaussian

# An excess that adds less than this share to the prior's variance, in its own direction, is forgotten.
FADED = 0.05


@dataclass(frozen=True)
class Carried:
    """What is left of one step's excess in the prior of the next. Each array is (state, column)."""

    earlier: np.ndarray  # those columns of the excess that have not faded
    root: np.ndarray  # U: the same, a step on
    whitened: np.ndarray  # W U, where W P Wᵀ = I

    @classmethod
    def of(cls, excess: np.ndarray, transition: np.ndarray, whitening: np.ndarray) -> Self | None:
        """None if it has all faded."""
        root = transition @ excess
        whitened = whitening @ root
        lasting = np.einsum("sc,sc->c", whitened, whitened) > FADED
        return cls(excess[:, lasting], root[:, lasting], whitened[:, lasting]) if lasting.any() else None

    def weights(self, whitened_state: np.ndarray) -> np.ndarray:
        """The mean of z, given W x."""
        precision = np.eye(self.root.shape[1]) + self.whitened.T @ self.whitened
        return np.linalg.solve(precision, whitened_state @ self.whitened)


@dataclass(frozen=True)
class Amendment:
    """Its methods, like those of `gaussian.Update`, take and give only the values that are present."""

    update: gaussian.Update
    present: np.ndarray  # among the values of that update
    factor: np.ndarray  # F
    excess: np.ndarray  # V

    @classmethod
    def of(cls, update: gaussian.Update, operator: np.ndarray, present: np.ndarray, root: np.ndarray) -> Self:
        """`root` is U, which may have no columns."""
        lost, rank = np.flatnonzero(~present), root.shape[1]
        effects = np.zeros((len(present), rank + len(lost)))
        effects[:, :rank] = operator @ root
        effects[lost, rank + np.arange(len(lost))] = 1
        duals = update.solve(effects)
        precision = effects.T @ duals
        precision[:rank, :rank] += np.eye(rank)
        unseen = update.gain @ -effects
        unseen[:, :rank] += root
        whitening = gaussian.whitening(precision).T
        return cls(update, present, duals @ whitening, unseen @ whitening)

    @property
    def precision(self) -> np.ndarray:
        whole = self.update.precision
        return np.maximum(whole - np.vecdot(self.factor, self.factor), gaussian.JITTER * whole)[self.present]

    def mean(self, values: np.ndarray) -> np.ndarray:
        padded = self._padded(values)
        return self.update.mean(padded) + self.excess @ (padded @ self.factor)

    def solve(self, values: np.ndarray) -> np.ndarray:
        padded = self._padded(values)
        return (self.update.solve(padded) - self.factor @ (padded @ self.factor))[self.present]

    def _padded(self, values: np.ndarray) -> np.ndarray:
        """Any number would do for a lost value."""
        padded = np.zeros(len(self.present))
        padded[self.present] = values
        return padded
