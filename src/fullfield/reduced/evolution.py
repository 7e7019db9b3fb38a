"""Learning how the POD coefficients evolve, by regressing each snapshot on the one before."""

from dataclasses import dataclass

import numpy as np

from fullfield.numerics import gaussian, kernels, ridge
from fullfield.numerics.dynamics import Dynamics
from fullfield.reduced.training import Fold, Training
from fullfield.threads import each

PENALTIES = np.logspace(-16, 0, 33)
FEWEST_PAIRS = 6  # of consecutive snapshots, to learn from
WORTH_IT = 0.98  # the share of the mean's squared error that dynamics must come under
NEARLY_EXACT = 1e-6  # a penalty this small shows that the global regression has all the data it needs
FEWEST_LOCAL_MODES = 30  # with fewer, every mode spans the domain
PATCHES = 32
PATCH_REACH = 0.7  # of a patch's squared radius, over which its surroundings fade
PATCH_JITTER = 1e-5  # on a single-precision Gram matrix
MOST_LEVERAGE = 0.95  # when every pair is fitted exactly, residuals are enlarged by no more than 20
SHRINKAGE = 0.2  # of the process noise towards its diagonal


@dataclass(frozen=True)
class Evolution:
    """The settings of the regression. An infinite penalty means that time does not help."""

    penalty: float = np.inf
    local: bool = False

    def learn(self, fold: Fold) -> Dynamics:
        return fold.kept((self, "stable"), lambda: self._regression(fold).stable())

    def _regression(self, fold: Fold) -> Dynamics:
        return fold.kept(self, lambda: self._regress(fold))

    def _regress(self, fold: Fold) -> Dynamics:
        """Each patch p of the domain has its own ridge regression A_p, whose penalty is lighter on what
        its surroundings see: A_p = C₁ (W_p C₀ + penalty)⁻¹ W_p. They are joined by the modes' Gram matrices
        on the patches: A = (Σ G_p)⁻¹ Σ G_p A_p. A flow acts locally, so this needs far fewer snapshots than
        the global regression, which is the case of one patch.
        """
        before, after = _pairs(fold, fold.train)
        count, rank = before.shape
        if self.penalty == np.inf or count < FEWEST_PAIRS // 2:
            return Dynamics.autoregressive(rank)
        start, end = before.mean(0), after.mean(0)
        before, after = before - start, after - end
        covariance, lagged = before.T @ before / count, after.T @ before / count
        grams, surroundings = (
            _patches(fold) if self.local else (np.eye(rank)[None], np.diag(fold.shares)[None])
        )
        inverses = ridge.solve(surroundings @ covariance.astype(grams.dtype), surroundings, self.penalty)
        joined = (grams @ (lagged.astype(grams.dtype) @ inverses)).sum(0, dtype=float)
        transition = gaussian.solve(grams.sum(0, dtype=float), joined)

        # In-sample residuals, enlarged as in generalised cross-validation.
        leverage = (1 + np.sum(inverses.mean(0) * covariance)) / count
        residual = (after - before @ transition.T) / (1 - min(leverage, MOST_LEVERAGE))
        noise = residual.T @ residual / count
        noise += SHRINKAGE * (np.diag(noise.diagonal()) - noise) + gaussian.JITTER * np.eye(rank)
        excess = np.sqrt(noise.diagonal().clip(1))  # no mode is renewed by more than its own variance
        return Dynamics(transition, end - transition @ start, noise / np.outer(excess, excess))

    @classmethod
    def tuned(cls, data: Training) -> "Evolution":
        """The settings that best predict held-out snapshots one step ahead, if any beat the mean."""
        return data.kept(cls, lambda: cls._search(data))

    @classmethod
    def _search(cls, data: Training) -> "Evolution":
        folds = [
            fold
            for fold in data.folds
            if len(_pairs(fold, fold.train)[0]) >= FEWEST_PAIRS and len(_pairs(fold, fold.test)[0])
        ]
        if not folds:
            return cls()
        *errors, of_the_mean = np.sum(each(_errors_by_penalty, folds, data.is_large), 0)
        if min(errors) > WORTH_IT * of_the_mean:
            return cls()
        penalty = float(PENALTIES[np.argmin(errors)])
        if penalty < NEARLY_EXACT or data.survey.rank < FEWEST_LOCAL_MODES:
            return cls(penalty)
        before, after = _pairs(folds[0], folds[0].test)

        def error(settings: Evolution) -> float:
            dynamics = settings._regression(folds[0])
            misses = before @ dynamics.transition.T + dynamics.offset - after
            return float(np.square(misses).sum(0) @ folds[0].shares)

        return min(cls(penalty), cls(penalty, local=True), key=error)


def _pairs(fold: Fold, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    later = rows[fold.data.follows[rows] & np.isin(rows - 1, rows)]
    return fold.coefficients[later - 1], fold.coefficients[later]


def _errors_by_penalty(fold: Fold) -> list[float]:
    """The held-out error of the global regression for each of PENALTIES, and last that of the mean."""
    sizes = np.sqrt(fold.shares)
    before, after, given, wanted = (
        part * sizes for rows in (fold.train, fold.test) for part in _pairs(fold, rows)
    )
    estimates = ridge.path(before, after, given, np.r_[PENALTIES, np.inf])
    return [np.square(estimate - wanted).sum() for estimate in estimates]


def _patches(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix of the modes on each patch, and on its surroundings with unit trace."""
    alike = np.full_like(fold.domain.pitch, fold.domain.pitch.max())  # distances keep their proportions
    positions, modes = fold.domain.embedded(fold.data.positions, alike), fold.sample.modes
    squares = kernels.distances(positions[kernels.farthest_points(positions, PATCHES)], positions) ** 2
    members = squares.argmin(0) == np.arange(len(squares))[:, None]
    pieces = [modes[:, :, own].reshape(len(modes), -1) for own in members]
    grams = np.array([piece @ piece.T for piece in pieces])
    grams *= 1 + PATCH_JITTER * np.eye(len(modes), dtype=grams.dtype)
    closeness = np.exp(-squares / (PATCH_REACH * squares.min(0).max() + gaussian.TINY))
    mixing = closeness @ members.T / members.sum(1)
    mixing /= (mixing @ np.trace(grams, axis1=1, axis2=2)).clip(1e-30)[:, None]
    return grams, np.tensordot(mixing.astype(grams.dtype), grams, 1)
