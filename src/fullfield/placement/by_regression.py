"""A judge of sensors: a ridge regression of the POD scores on a window of readings, on held-out rows.

It needs no position, finds delays, and loses a sensor by a low-rank step.
"""

from dataclasses import dataclass

import numpy as np

from fullfield.methods.auto.experts.window import FADING
from fullfield.numerics import gaussian, holdout, ridge
from fullfield.reduced.training import Fold, Training
from fullfield.sensors.record import Record

PENALTIES = np.logspace(-5, 2, 15)  # as a scaled variance of noise; under the least, the steps lose digits
REACHES, FAST_REACHES = (0, 2, 8, 24), (0, 8, 32, 128)  # in rows; the second for fast probes
# Budgets, which hold the work to seconds.
MOST_FEATURES, MOST_LAGS = 1500, 12  # readings in a window, and rows on each side
MOST_SIDE = 500  # the fewer of a regression's rows and features: a step costs its square
MOST_ROWS, MOST_SCORED = 4000, 200


@dataclass(frozen=True)
class Examples:
    """Of one fold, about its training means. A missing reading counts as its mean."""

    inputs: np.ndarray  # (row, feature)
    targets: np.ndarray  # (row, mode)
    queries: np.ndarray  # the same of the held-out rows
    wanted: np.ndarray

    @classmethod
    def of(cls, fold: Fold, channels: np.ndarray, offsets: np.ndarray) -> "Examples":
        """The features are the `channels` at each of the `offsets` in rows, offset by offset."""
        data, whole = fold.data, fold.data.whole.record
        record = Record(whole.times, whole.values[:, channels])
        many = len(channels) * len(offsets) > MOST_SIDE
        train = holdout.thinned(fold.train, MOST_SIDE if many else MOST_ROWS)
        scored = holdout.thinned(fold.scored, MOST_SCORED)
        windows = (record.at(data.times[rows][:, None] + offsets * record.step) for rows in (train, scored))
        inputs, queries = (window.reshape(len(window), -1) for window in windows)
        centre = np.nansum(inputs, 0) / np.isfinite(inputs).sum(0).clip(1)
        damping = np.repeat(np.exp(-FADING * abs(offsets) / max(offsets.max(), 1)), len(channels))
        inputs, queries = (np.nan_to_num(part - centre) * damping for part in (inputs, queries))
        scores = data.scores - data.scores[train].mean(0)
        return cls(inputs, scores[train], queries, scores[scored])

    def squares(self) -> list[float]:
        """The held-out error with each of PENALTIES."""
        estimates = ridge.path(self.inputs, self.targets, self.queries, PENALTIES)
        return [np.square(estimate - self.wanted).sum() for estimate in estimates]


class Regression:
    """In its dual form. With M = (X Xᵀ + λ I)⁻¹, it predicts Q Xᵀ M Y at the queries Q.

    Without the features g, by Woodbury's identity, that falls by (Q_g − Q Xᵀ M X_g) H⁻¹ X_gᵀ M Y,
    where H = I − X_gᵀ M X_g.
    """

    def __init__(self, examples: Examples, penalty: float, channels: int) -> None:
        inputs, targets = examples.inputs, examples.targets
        self.features = np.arange(inputs.shape[1]).reshape(-1, channels)  # (offset, channel)
        shift = penalty * len(inputs)
        if len(inputs) > inputs.shape[1]:  # the same regression, on fewer rows
            rotation, inputs = np.linalg.qr(inputs)
            targets = rotation.T @ targets
        self.inputs, self.queries = inputs, examples.queries
        self.inverse = gaussian.inverse(inputs @ inputs.T + shift * np.eye(len(inputs)))
        self.duals, self.kernel = self.inverse @ targets, self.queries @ inputs.T
        self.misses = examples.wanted - self.kernel @ self.duals

    @property
    def squares(self) -> float:
        return float(np.vdot(self.misses, self.misses))

    def cost(self, channels: np.ndarray) -> float:
        _, _, weights, unshared = self._step(self.features[:, channels].ravel())
        change = unshared @ weights
        return float(np.vdot(change, change + 2 * self.misses))

    def remove(self, channels: np.ndarray) -> None:
        features = self.features[:, channels].ravel()
        pulled, core, weights, unshared = self._step(features)
        self.misses += unshared @ weights
        self.duals += pulled @ weights
        self.inverse += pulled @ np.linalg.solve(core, pulled.T)
        self.kernel -= self.queries[:, features] @ self.inputs[:, features].T

    def _step(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """M X_g; H; the features' weights; and what the other features cannot foretell of Q_g."""
        own = self.inputs[:, features]
        pulled = self.inverse @ own
        core = np.eye(len(features)) - own.T @ pulled
        weights = np.linalg.solve(core, own.T @ self.duals)
        return pulled, core, weights, self.queries[:, features] - self.kernel @ pulled


def regressions(data: Training, always: np.ndarray, channels: np.ndarray) -> list[Regression]:
    """One for each fold, with the window and the penalty that serve those `channels` best.

    `always` lists the parameters that the readings have.
    """
    read, best = np.r_[channels, always], None
    for offsets in _windows(data, len(read)):
        examples = [Examples.of(fold, read, offsets) for fold in data.folds]
        squares = np.sum([own.squares() for own in examples], 0)
        if best is None or squares.min() < best[0].min():
            best = squares, examples
    assert best
    return [Regression(own, PENALTIES[best[0].argmin()], len(read)) for own in best[1]]


def _windows(data: Training, channels: int) -> list[np.ndarray]:
    """The offsets, in rows, of each window that is worth a trial."""
    fast = len(data.record.times) > 2 * len(data.times)
    lags = min((MOST_FEATURES // channels - 1) // 2, MOST_LAGS)
    if lags < 1 or not (fast or np.isfinite(data.step)):
        return [np.zeros(1)]
    reaches = FAST_REACHES if fast else REACHES
    return [np.linspace(-reach, reach, 2 * min(reach, lags) + 1).round() for reach in reaches]
