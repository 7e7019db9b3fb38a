"""The window expert: a ridge regression on the readings around each time, and on nonlinear features of them.

It serves nonlinear flows, and probes that are sampled much faster than the snapshots. The features are
radial basis functions or, on a long record where that validates better, those of a neural network.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fullfield import gaussian
from fullfield.field.clock import usual_step
from fullfield.methods.auto import network
from fullfield.methods.auto.training import Fold, Training, descend
from fullfield.methods.protocol import Record

MOST_FEATURES = 640
MOST_ROWS = 12_000
NETWORK_FROM = 1500  # snapshots
NETWORK_MODES = 32
RIDGES = 10.0 ** np.arange(-12, 1.1, 0.5)


@dataclass(frozen=True)
class Features:
    lags: np.ndarray  # times relative to the estimate
    step: float
    centre: np.ndarray
    precision: np.ndarray  # of the windows, to fill their gaps
    damping: np.ndarray  # distant readings count less
    width: float
    anchors: np.ndarray
    layers: network.Layers  # on the undamped windows; empty for radial functions

    def windows(self, record: Record, times: np.ndarray) -> np.ndarray:
        return record.at(times[:, None] + self.lags, self.step).reshape(len(times), len(self.centre))

    def filled(self, windows: np.ndarray) -> np.ndarray:
        return self.centre + gaussian.complete(self.precision, windows - self.centre)

    def design(self, filled: np.ndarray) -> np.ndarray:
        linear = (filled - self.centre) * self.damping
        if self.layers:
            bent = network.hidden(self.layers[:-1], filled)
        else:
            square = (
                np.square(linear).sum(1)[:, None]
                + np.square(self.anchors).sum(1)
                - 2 * linear @ self.anchors.T
            )
            bent = np.exp(-square / (2 * self.width**2 or 1)) * (10 / np.sqrt(max(len(self.anchors), 1)))
        return np.hstack([np.ones((len(linear), 1)), linear, bent])


@dataclass(frozen=True)
class Window:
    features: Features
    weights: np.ndarray  # (feature, mode)
    sensitivity: np.ndarray  # the field's squared error for a unit variance on each reading of a window

    def predict(self, record: Record, times: np.ndarray, extra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the squared error added by gaps and by (time, channel) `extra` noise."""
        features, coefficients = self.features, []
        harm = extra @ self.sensitivity.reshape(len(features.lags), -1).sum(0)
        for start in range(0, len(times), 4096):
            windows = features.windows(record, times[start : start + 4096])
            for rows, absent in gaussian.patterns(np.isnan(windows)):
                if len(absent):
                    doubt = gaussian.inverse(features.precision[np.ix_(absent, absent)])
                    harm[start + rows] += doubt.diagonal() @ self.sensitivity[absent]
            coefficients.append(features.design(features.filled(windows)) @ self.weights)
        return np.concatenate(coefficients), harm


@dataclass(frozen=True)
class Shape:
    """The settings of a window."""

    causal: bool
    reach: int  # in reading steps
    width: float  # of the radial functions, relative to the spread of the windows; 0 for none
    ridge: float = 1e-3
    layers: network.Layers = ()

    def held_out(self, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """Estimates for the scored rows: of the sample, and of the whole data's coefficients."""
        problem, data = _Problem(fold, self), fold.data
        blend = problem.solve(problem.held_out.T).T @ problem.design.T
        return np.tensordot(blend, data.sample[problem.rows], 1), blend @ data.whole.coefficients[
            problem.rows
        ]

    def learn(self, fold: Fold) -> Window:
        problem = _Problem(fold, self.with_network(fold, 10_000) if self.layers else self)
        features, some = problem.features, problem.filled[:: -(-len(problem.rows) // 200)]
        weights = problem.solve(problem.design.T @ fold.coefficients[problem.rows])
        size = 1e-2 / np.sqrt(len(features.centre)) / features.damping
        nudge = size * np.random.default_rng(0).normal(size=some.shape)
        harm = (
            np.square((features.design(some + nudge) - features.design(some)) @ weights).mean(0) @ fold.shares
        )
        return Window(features, weights, harm / len(size) / size**2)

    def with_network(self, fold: Fold, steps: int) -> "Shape":
        """With a network trained, or trained further, on the fold's training rows."""
        problem, rng = _Problem(fold, replace(self, width=0, layers=()), most=10**5), np.random.default_rng(0)
        targets = fold.data.scores[problem.rows, : min(fold.data.rank, NETWORK_MODES)]
        # Training sees damped inputs of unit size; the first layer takes that scaling in afterwards.
        scale = np.r_[problem.features.damping * np.sqrt(len(problem.features.damping)) / 2, 1][:, None]
        start = (
            (self.layers[0] / scale, *self.layers[1:])
            if self.layers
            else network.initial(len(scale) - 1, targets.shape[1], rng)
        )
        targets = targets / np.sqrt(np.square(targets).sum(1).mean())
        layers = network.trained(start, problem.filled * scale[:-1, 0], targets, steps, rng)
        return replace(self, width=0, layers=(layers[0] * scale, *layers[1:]))


class _Problem:
    """The regression of one fold."""

    def __init__(self, fold: Fold, shape: Shape, anchors: int = 0, most: int = MOST_ROWS) -> None:
        data, channels = fold.data, len(fold.data.noise)
        step = float(np.nan_to_num(usual_step(data.record.times), nan=1))
        reach = shape.reach if np.isfinite(data.step) or len(data.record.times) > len(data.times) else 0
        offsets = np.round(
            np.linspace(0, reach, max(min(reach, (MOST_FEATURES // channels - 1) // 2, 40), 0) + 1)
        )
        offsets = -offsets[::-1] if shape.causal else np.r_[-offsets[:0:-1], offsets]
        rows = fold.train[:: -(-len(fold.train) // most)]
        windows = data.record.at(data.times[rows][:, None] + offsets * step, step).reshape(len(rows), -1)
        gaps = np.isnan(windows).mean(1)
        usable = gaps <= (0 if (gaps == 0).mean() > 0.4 else np.quantile(gaps, 0.7))
        self.rows, windows, self.fold, self.ridge = rows[usable], windows[usable], fold, shape.ridge

        centre = np.nansum(windows, 0) / np.isfinite(windows).sum(0).clip(1)
        swing = np.nan_to_num(windows - centre)
        precision = gaussian.inverse(swing.T @ swing / len(swing) + 1e-6 * np.eye(len(centre)))
        damping = np.repeat(np.exp(-1.5 * abs(offsets) / max(reach, 1)), channels)
        damping /= np.sqrt(np.square(swing * damping).sum(1).mean()).clip(1e-150)
        count = min(anchors or np.clip(len(fold.train) // 2, 400, 2000), len(swing)) if shape.width else 0
        chosen = swing[np.linspace(0, len(swing) - 1, count).astype(int)] * damping
        self.features = features = Features(
            offsets * step, step, centre, precision, damping, shape.width, chosen, shape.layers
        )
        self.filled = features.filled(windows)
        self.design = features.design(self.filled)
        self.held_out = features.design(
            features.filled(features.windows(data.record, data.times[fold.scored]))
        )

    def solve(self, values: np.ndarray) -> np.ndarray:
        penalty = np.r_[0, np.full(self.design.shape[1] - 1, self.ridge * len(self.rows))]
        return gaussian.solve(self.design.T @ self.design + np.diag(penalty), values)

    def errors(self) -> np.ndarray:
        """The held-out error for each of RIDGES, measured on the POD scores."""
        mean, scores = self.design.mean(0), self.fold.data.scores[:, : self.fold.data.rank]
        design, scores = self.design - mean, scores - scores[self.rows].mean(0)
        if len(design) < design.shape[1]:
            values, vectors = np.linalg.eigh(design @ design.T / len(design))
            given, cross = (self.held_out - mean) @ design.T @ vectors, vectors.T @ scores[self.rows]
        else:
            values, vectors = np.linalg.eigh(design.T @ design / len(design))
            given, cross = (self.held_out - mean) @ vectors, vectors.T @ (design.T @ scores[self.rows])
        estimates = (given / (values.clip(0) + ridge) @ cross / len(design) for ridge in RIDGES)
        return np.array([np.square(estimate - scores[self.fold.scored]).sum() for estimate in estimates])


def choose_shapes(data: Training, rival: float, neural: bool = True) -> list[Shape]:
    """The best two-sided and causal windows; none if first trials cannot approach the `rival` share of
    the energy left unexplained."""
    if len(data.noise) > MOST_FEATURES or len(data.times) < 8:
        return []
    folds = data.folds[: 1 if len(data.times) > 400 else None]
    energy = sum(np.square(data.scores[fold.scored, : data.rank]).sum() for fold in folds)
    anchors = int(np.clip(len(data.times) // 10, 150, 500))
    longest = max(len(data.record.times) // (data.runs.max() + 1) // 6, 1)

    def judged(shape: Shape) -> tuple[float, Shape]:
        errors = np.sum([_Problem(fold, shape, anchors, 4000).errors() for fold in folds], 0) / energy
        return float(errors.min()), replace(shape, ridge=float(RIDGES[errors.argmin()]))

    once = cache(judged)

    def tried(causal: bool, settings: np.ndarray) -> tuple[float, Shape]:
        return once(Shape(causal, min(round(2 ** settings[0]), longest), 2 ** float(settings[1])))

    faster = len(data.record.times) > 2 * len(data.times)
    starts = [np.array([reach, 0.0]) for reach in ((0, 3, 5, 7) if faster else (-2, 3))]
    settings = min(starts, key=lambda start: tried(False, start)[0])
    if tried(False, settings)[0] > 1.15 * rival + 0.03 * (1 - rival) * (rival > 1e-2):
        return []
    shapes = []
    for causal in (False, True):
        settings = descend(lambda s, c=causal: tried(c, s)[0], settings.tolist(), (1,))  # type: ignore[misc]
        error, shape = tried(causal, settings)
        linear_error, linear = judged(replace(shape, width=0))
        if linear_error < 1.02 * error:
            shape = linear
        elif neural and len(data.times) >= NETWORK_FROM and 1e-3 < error < 0.9 * linear_error:
            # One network serves every fold, so it sees nothing that they hold out of a tested run.
            allowed = np.ones(len(data.times), bool)
            for fold in data.folds:
                allowed &= np.isin(np.arange(len(allowed)), fold.train) | ~np.isin(
                    data.runs, data.runs[fold.test]
                )
            unseen = Fold(data, np.flatnonzero(allowed), folds[0].test)
            if len(unseen.train) >= NETWORK_FROM / 2:
                start = replace(shape, reach=min(max(shape.reach, 10), longest))
                shape = min(
                    (error, shape), judged(start.with_network(unseen, 15_000)), key=lambda pair: pair[0]
                )[1]
        shapes.append(shape)
    return shapes
