"""The window expert: a linear and a radial-basis regression on the readings around each time.

It serves nonlinear flows, and probes that are sampled much faster than the snapshots.
"""

from dataclasses import dataclass

import numpy as np

from fullfield import gaussian
from fullfield.field.clock import usual_step
from fullfield.methods.auto.training import Fold, Training, descend
from fullfield.methods.protocol import Record

MOST_FEATURES = 640
MOST_ROWS = 12_000
RIDGES = 10.0 ** np.arange(-12, 1.1, 0.5)


@dataclass(frozen=True)
class Window:
    lags: np.ndarray  # times relative to the estimate
    step: float
    centre: np.ndarray
    precision: np.ndarray  # of the features, to fill missing ones
    damping: np.ndarray  # of each feature: distant readings count less
    width: float
    anchors: np.ndarray
    weights: np.ndarray  # (1 + feature + anchor, mode)
    sensitivity: np.ndarray  # the field's squared error for a unit variance on each feature

    def features(self, record: Record, times: np.ndarray) -> np.ndarray:
        return record.at(times[:, None] + self.lags, self.step).reshape(len(times), -1) - self.centre

    def predict(self, record: Record, times: np.ndarray, extra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the squared error added by gaps and by (time, channel) `extra` noise."""
        features = self.features(record, times)
        harm = extra @ self.sensitivity.reshape(len(self.lags), -1).sum(0)
        for rows, absent in gaussian.patterns(np.isnan(features)):
            if len(absent):
                doubt = gaussian.inverse(self.precision[np.ix_(absent, absent)])
                harm[rows] += doubt.diagonal() @ self.sensitivity[absent]
        filled = gaussian.complete(self.precision, features) * self.damping
        return _design(filled, self.anchors, self.width) @ self.weights, harm


@dataclass(frozen=True)
class Shape:
    """The settings of a window."""

    reach: float  # in reading steps
    width: float  # of the radial functions, relative to the spread of the windows; 0 for none
    ridge: float = 1e-3

    def _solved(self, fold: Fold, causal: bool) -> tuple["_Problem", np.ndarray]:
        """With its normal matrix."""
        problem = _Problem(fold, self, causal, anchors=int(np.clip(len(fold.train) // 2, 400, 2000)))
        normal = problem.design.T @ problem.design
        normal += len(problem.rows) * np.diag(np.r_[0, np.full(len(normal) - 1, self.ridge)])
        return problem, normal

    def held_out(self, fold: Fold, causal: bool) -> tuple[np.ndarray, np.ndarray]:
        """Estimates for the scored rows: of the sample, and of the whole data's coefficients."""
        problem, normal = self._solved(fold, causal)
        blend, data = gaussian.solve(normal, problem.held_out.T).T @ problem.design.T, fold.data
        return np.tensordot(blend, data.sample[problem.rows], 1), blend @ data.whole.coefficients[
            problem.rows
        ]

    def learn(self, fold: Fold, causal: bool) -> Window:
        problem, normal = self._solved(fold, causal)
        weights = gaussian.solve(normal, problem.design.T @ fold.coefficients[problem.rows])
        nudge = 1e-2 * np.random.default_rng(0).normal(size=problem.features[:200].shape)
        moved = _design(problem.features[:200] + nudge, problem.anchors, problem.width) - problem.design[:200]
        harm = np.square(moved @ weights).mean(0) @ fold.shares / 1e-4
        return Window(
            problem.lags, problem.step, problem.centre, problem.precision, problem.damping,
            problem.width, problem.anchors, weights, harm * problem.damping**2 / len(problem.damping),
        )  # fmt: skip


class _Problem:
    """The design matrices of one fold."""

    def __init__(self, fold: Fold, shape: Shape, causal: bool, anchors: int, most: int = MOST_ROWS) -> None:
        data, channels = fold.data, len(fold.data.noise)
        self.step = _reading_step(data)
        reach = (
            round(shape.reach) if np.isfinite(data.step) or len(data.record.times) > len(data.times) else 0
        )
        side = min(reach, (MOST_FEATURES // channels - 1) // 2, 40)
        offsets = np.round(np.linspace(0, reach, side + 1)) if side > 0 else np.zeros(1)
        offsets = -offsets[::-1] if causal else np.r_[-offsets[:0:-1], offsets]
        self.lags = offsets * self.step
        raw = [
            data.record.at(data.times[rows][:, None] + self.lags, self.step).reshape(
                len(rows), len(offsets) * channels
            )
            for rows in (fold.train[:: -(-len(fold.train) // most)], fold.scored)
        ]
        gaps = np.isnan(raw[0]).mean(1)
        usable = gaps <= (0 if (gaps == 0).mean() > 0.4 else np.quantile(gaps, 0.7))
        self.rows, known = fold.train[:: -(-len(fold.train) // most)][usable], raw[0][usable]
        self.centre = np.nansum(known, 0) / np.isfinite(known).sum(0).clip(1)
        swing = np.nan_to_num(known - self.centre)
        self.precision = gaussian.inverse(swing.T @ swing / len(swing) + 1e-6 * np.eye(swing.shape[1]))
        damping = np.repeat(np.exp(-1.5 * abs(offsets) / max(reach, 1)), channels)
        self.damping = damping / np.sqrt(np.square(swing * damping).sum(1).mean()).clip(1e-150)
        self.features, tested = (
            gaussian.complete(self.precision, values - self.centre) * self.damping
            for values in (known, raw[1])
        )
        count = min(anchors, len(known)) if shape.width else 0
        self.anchors, self.width = (
            self.features[np.linspace(0, len(known) - 1, count).astype(int)],
            shape.width,
        )
        self.design, self.held_out = (_design(f, self.anchors, self.width) for f in (self.features, tested))

    def errors(self, fold: Fold) -> np.ndarray:
        """The held-out error for each of RIDGES, measured on the POD scores."""
        mean, scores = self.design.mean(0), fold.data.scores[:, : fold.data.rank]
        design, targets = self.design - mean, scores[self.rows] - scores[self.rows].mean(0)
        wanted = scores[fold.scored] - scores[self.rows].mean(0)
        if len(design) < design.shape[1]:
            values, vectors = np.linalg.eigh(design @ design.T / len(design))
            given, cross = (self.held_out - mean) @ design.T @ vectors, vectors.T @ targets
        else:
            values, vectors = np.linalg.eigh(design.T @ design / len(design))
            given, cross = (self.held_out - mean) @ vectors, vectors.T @ (design.T @ targets)
        cross /= len(design)
        return np.array([np.square(given / (values.clip(0) + r) @ cross - wanted).sum() for r in RIDGES])


def _reading_step(data: Training) -> float:
    step = usual_step(data.record.times)
    return step if np.isfinite(step) else 1.0


def _design(features: np.ndarray, anchors: np.ndarray, width: float) -> np.ndarray:
    square = np.square(features).sum(1)[:, None] + np.square(anchors).sum(1) - 2 * features @ anchors.T
    bumps = np.exp(-square / (2 * width**2 or 1)) * (10 / np.sqrt(max(len(anchors), 1)))
    return np.hstack([np.ones((len(features), 1)), features, bumps])


def choose_shapes(data: Training, rival: float) -> dict[bool, Shape]:
    """The best window for causal and for two-sided use; none if first trials cannot approach the
    `rival` share of the energy left unexplained."""
    if len(data.noise) > MOST_FEATURES or len(data.times) < 8:
        return {}
    folds = data.folds[: 1 if len(data.times) > 400 else None]
    energy = sum(np.square(data.scores[fold.scored, : data.rank]).sum() for fold in folds)
    anchors = int(np.clip(len(data.times) // 10, 150, 500))
    longest = max(len(data.record.times) // (data.runs.max() + 1) // 6, 1)
    tried: dict[tuple[float, float, bool], np.ndarray] = {}

    def errors(reach: float, width: float, causal: bool) -> np.ndarray:
        if (key := (min(round(reach), longest), width, causal)) not in tried:
            problems = [_Problem(fold, Shape(*key[:2]), causal, anchors, 4000) for fold in folds]
            tried[key] = np.sum([p.errors(fold) for p, fold in zip(problems, folds, strict=True)], 0) / energy
        return tried[key]

    faster = len(data.record.times) > 2 * len(data.times)
    starts = [(reach, 1.0) for reach in ((1, 8, 32, 128) if faster else (0.25, 8))]
    start: tuple[float, ...] = min(starts, key=lambda s: errors(s[0], s[1], False).min())
    if errors(start[0], start[1], False).min() > 1.15 * rival + 0.03 * (1 - rival) * (rival > 1e-2):
        return {}
    shapes = {}
    for causal in (False, True):

        def cost(settings: np.ndarray, causal: bool = causal) -> float:
            return float(errors(2 ** settings[0], 2 ** settings[1], causal).min())

        start = tuple(2 ** descend(cost, np.log2(start).tolist(), (1,)))
        reach = min(round(start[0]), longest)
        width = min(
            (0.0, start[1]), key=lambda width: errors(reach, width, causal).min() * (1.02 if width else 1)
        )
        shapes[causal] = Shape(reach, width, float(RIDGES[errors(reach, width, causal).argmin()]))
    return shapes
