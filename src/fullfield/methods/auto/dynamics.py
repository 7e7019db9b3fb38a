"""Linear dynamics of the POD coefficients: x(t + step) = transition @ x(t) + offset + noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield import gaussian
from fullfield.methods.auto.training import Fold, Training

RIDGES = 10.0 ** np.arange(-16, 0.1, 0.5)
PATCHES = 32
SHRINKAGE = 0.2  # of the process noise towards its diagonal


@dataclass(frozen=True)
class Dynamics:
    transition: np.ndarray
    offset: np.ndarray
    noise: np.ndarray

    @classmethod
    def none(cls, rank: int) -> "Dynamics":
        """Independent snapshots."""
        return cls(np.zeros((rank, rank)), np.zeros(rank), np.eye(rank))

    def then(self, later: "Dynamics") -> "Dynamics":
        move = later.transition
        return Dynamics(
            move @ self.transition,
            move @ self.offset + later.offset,
            move @ self.noise @ move.T + later.noise,
        )

    def repeated(self, count: int) -> "Dynamics":
        if count == 1:
            return self
        double = self.then(self).repeated(count // 2)
        return double.then(self) if count % 2 else double

    @cached_property
    def change(self) -> np.ndarray:
        """The covariance of the change over one step."""
        slope = self.transition - np.eye(len(self.offset))
        return slope @ slope.T + self.noise

    def stable(self) -> "Dynamics":
        """Damp each eigenmode until its variance cannot outgrow the data's: forecasts fade to the mean."""
        values, right = np.linalg.eig(self.transition)
        left = np.linalg.pinv(right)
        fed = np.sum((left @ self.noise) * left.conj(), 1).real / np.square(abs(left)).sum(1).clip(1e-300)
        shrink = (np.sqrt((1 - fed / 2).clip(0.5)) / abs(values).clip(1e-300)).clip(max=1)
        return replace(self, transition=self.transition + ((right * values * (shrink - 1)) @ left).real)


@dataclass(frozen=True)
class Recipe:
    """How to regress each snapshot on the one before. An infinite ridge means that time does not help."""

    ridge: float = np.inf
    local: bool = False

    def learn(self, fold: Fold) -> Dynamics:
        if self not in fold.learnt:
            fold.learnt[self] = self._regress(fold)
        return fold.learnt[self]

    def _regress(self, fold: Fold) -> Dynamics:
        """Ridge regression. If `local`, each patch of the domain leans on its own surroundings,
        which is what a flow does and needs far fewer snapshots to learn."""
        before, after = _pairs(fold, fold.train)
        count, rank = before.shape
        if self.ridge == np.inf or count < 3:
            return Dynamics.none(rank)
        start, end = before.mean(0), after.mean(0)
        before, after = before - start, after - end
        own, cross = before.T @ before / count, after.T @ before / count
        outputs, inputs = _patches(fold) if self.local else (np.eye(rank)[None], np.diag(fold.shares)[None])
        inverses = np.linalg.solve(
            inputs @ own.astype(inputs.dtype) + np.eye(rank, dtype=inputs.dtype) * self.ridge, inputs
        )
        blended = (outputs @ (cross.astype(outputs.dtype) @ inverses)).sum(0, dtype=float)
        transition = gaussian.solve(outputs.sum(0, dtype=float), blended)
        freedom = 1 + np.sum(inverses.mean(0) * own)
        residual = (after - before @ transition.T) / max(1 - freedom / count, 0.05)
        noise = residual.T @ residual / count
        noise += SHRINKAGE * (np.diag(noise.diagonal()) - noise) + 1e-14 * np.eye(rank)
        excess = np.sqrt(noise.diagonal().clip(1))
        return Dynamics(transition, end - transition @ start, noise / np.outer(excess, excess))


def choose_recipe(data: Training) -> Recipe:
    """The recipe that best predicts held-out snapshots one step ahead, if any beats the mean."""
    folds = [f for f in data.folds if data.follows[f.train].sum() >= 6 and len(_pairs(f, f.test)[0])]
    if not folds:
        return Recipe()
    errors = np.sum([_errors_by_ridge(fold) for fold in folds], 0)
    ridge = float(RIDGES[np.argmin(errors[:-1])])
    if errors[:-1].min() > 0.98 * errors[-1]:
        return Recipe()
    if ridge < 1e-6 or data.rank < 30:
        return Recipe(ridge)
    before, after = _pairs(folds[0], folds[0].test)

    def error(recipe: Recipe) -> float:
        dynamics = recipe.learn(folds[0])
        return float(
            np.square(before @ dynamics.transition.T + dynamics.offset - after).sum(0) @ folds[0].shares
        )

    return min(Recipe(ridge), Recipe(ridge, local=True), key=error)


def _pairs(fold: Fold, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    later = rows[fold.data.follows[rows] & np.isin(rows - 1, rows)]
    return fold.coefficients[later - 1], fold.coefficients[later]


def _errors_by_ridge(fold: Fold) -> np.ndarray:
    """The held-out error of the global regression for each of RIDGES, and last that of the mean."""
    (before, after), (given, wanted) = _pairs(fold, fold.train), _pairs(fold, fold.test)
    if not len(before):
        return np.zeros(len(RIDGES) + 1)
    size = np.sqrt(fold.shares)
    inputs = (before - before.mean(0)) * size
    values, vectors = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    cross = vectors.T @ inputs.T @ after / len(inputs) * size
    given, wanted = (given - before.mean(0)) * size @ vectors, (wanted - after.mean(0)) * size
    return np.array(
        [np.square(given / (values.clip(0) + r) @ cross - wanted).sum() for r in [*RIDGES, np.inf]]
    )


def _patches(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix of the modes on each patch, and on its surroundings with unit trace."""
    positions, modes = fold.data.sample_positions, fold.sample[:-3]
    distances = [np.square(positions - positions[0]).sum(1)]
    nearest = distances[0]
    while len(distances) < PATCHES and nearest.max() > 0:
        distances.append(np.square(positions - positions[nearest.argmax()]).sum(1))
        nearest = np.minimum(nearest, distances[-1])
    owner = np.argmin(distances, 0)
    pieces = [modes[:, :, owner == patch].reshape(len(modes), -1) for patch in range(len(distances))]
    grams = np.array([piece @ piece.T for piece in pieces])
    grams[:, np.arange(len(modes)), np.arange(len(modes))] *= 1 + 1e-5
    closeness = np.exp(-np.array(distances) / (0.7 * nearest.max() + 1e-300))
    blend = np.stack([closeness[:, owner == patch].mean(1) for patch in range(len(grams))], 1)
    blend /= (blend @ np.trace(grams, axis1=1, axis2=2)).clip(1e-30)[:, None]
    return grams, np.tensordot(blend.astype(grams.dtype), grams, 1)
