"""The window expert: a ridge regression on the readings around each time, and on nonlinear features of them.

It serves nonlinear flows, and probes that are sampled much faster than the snapshots. The features are
radial basis functions. In a model of release 0.1.0 they can be the hidden layers of a small network.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import ClassVar, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Contest, Prediction, Track
from fullfield.methods.protocol import Tree
from fullfield.numerics import gaussian, holdout, kernels, ridge
from fullfield.numerics.search import coordinate_search
from fullfield.reduced.training import Fold, Training
from fullfield.sensors.record import Record
from fullfield.threads import each

# Budgets, which hold a fit to seconds.
MOST_FEATURES = 640  # readings in a window
MOST_LAGS = 40  # on each side; a longer window skips rows
MOST_ROWS, SEARCH_ROWS = 12_000, 4000
ANCHORS, SEARCH_ANCHORS = (400, 2000), (150, 500)  # the fewest and the most radial functions
ONE_FOLD_FROM = 400  # snapshots, from which one fold is enough to compare settings
PROBED_ROWS = 200  # on which the sensitivity to noise is measured
ROWS_AT_ONCE = 4096

FEWEST_SNAPSHOTS = 8
WINDOWS_PER_RUN = 6  # a longer reach leaves too few whole windows
ENOUGH_WHOLE = 0.4  # with this share of windows whole, those with gaps are not trained on;
KEPT_GAPPY = 0.7  # else this share is, those with the fewest gaps
FADING = 1.5  # the log of how much less the ends of a window count than its centre
RADIAL_SIZE = 10  # of the radial features together, beside linear ones of unit size, under one penalty
JITTER = 1e-6  # scaled variance, on the windows' covariance
NUDGE = 1e-2  # the size of a finite difference
PENALTIES = np.logspace(-12, 1, 27)
FIRST_REACHES, FIRST_FAST_REACHES = (0.25, 8), (1, 8, 32, 128)  # in rows; the second for fast probes

# A first trial goes on to a search if it is this close to the rival's squared error, plus a share of what
# the rival explains. A nearly exact rival gets no such allowance.
CLOSE, ALLOWANCE, NEARLY_EXACT = 1.15, 0.03, 1e-2
EXACT = 1e-10  # a rival that leaves less is at the rounding of single-precision data
WORTH_BENDING = 1.02  # how much worse the linear regression must be


@dataclass(frozen=True)
class Features:
    lags: np.ndarray  # times relative to the estimate
    step: float  # between rows
    centre: np.ndarray
    covariance: np.ndarray  # of the windows, to fill their gaps
    damping: np.ndarray  # distant readings count less
    width: float
    anchors: np.ndarray
    layers: tuple[np.ndarray, ...] = ()  # on the undamped windows; each (input + 1, output), the bias last

    @cached_property
    def precision(self) -> np.ndarray:
        return gaussian.inverse(self.covariance)

    def windows(self, record: Record, times: np.ndarray) -> np.ndarray:
        return record.at(times[:, None] + self.lags, self.step).reshape(len(times), len(self.centre))

    def filled(self, windows: np.ndarray) -> np.ndarray:
        if not np.isnan(windows).any():
            return windows
        return self.centre + gaussian.complete(self.precision, windows - self.centre)

    def design(self, filled: np.ndarray) -> np.ndarray:
        """(row, feature): a constant, the damped readings, and the nonlinear features."""
        linear = (filled - self.centre) * self.damping
        columns = [np.ones((len(linear), 1)), linear]
        if self.layers:
            columns.append(_hidden(self.layers[:-1], filled))
        elif len(self.anchors):
            radial = np.exp(kernels.squared_distances(linear, self.anchors) / (-2 * self.width**2))
            columns.append(radial * (RADIAL_SIZE / np.sqrt(len(self.anchors))))
        return np.hstack(columns)


def _hidden(layers: tuple[np.ndarray, ...], values: np.ndarray) -> np.ndarray:
    for layer in layers:
        summed = values @ layer[:-1] + layer[-1]
        values = summed * (1 + np.tanh(summed / 2)) / 2  # SiLU
    return values


@dataclass(frozen=True)
class Regression:
    features: Features
    weights: np.ndarray  # (feature, mode)
    sensitivity: np.ndarray  # the field's squared error for a unit variance on each reading of a window

    def predict(self, record: Record, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the squared error that gaps in each window add."""
        features, coefficients, risks = self.features, [], []
        for start in range(0, len(times), ROWS_AT_ONCE):
            windows = features.windows(record, times[start : start + ROWS_AT_ONCE])
            gaps = np.isnan(windows)
            variance = gaussian.completion_variance(features.precision, gaps) if gaps.any() else gaps
            risks.append(variance @ self.sensitivity)
            coefficients.append(features.design(features.filled(windows)) @ self.weights)
        return np.concatenate(coefficients), np.concatenate(risks)

    def to_tree(self) -> Tree:
        features = self.features
        return {
            "lags": features.lags,
            "step": features.step,
            "centre": features.centre,
            "covariance": features.covariance,
            "damping": features.damping,
            "width": features.width,
            "anchors": features.anchors,
            "layers": list(features.layers),
            "weights": self.weights,
            "sensitivity": self.sensitivity,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        keys = "lags", "step", "centre", "covariance", "damping", "width", "anchors"
        features = Features(**{key: tree[key] for key in keys}, layers=tuple(tree["layers"]))
        return cls(features, tree["weights"], tree["sensitivity"])


@dataclass(frozen=True)
class Window:
    name: ClassVar[str] = "window"

    two_sided: Regression
    causal: Regression

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self] | None:
        found = tuned_settings(contest.data, contest.two_sided_rival)
        return found and (lambda fold: cls(found[0].learn(fold), found[1].learn(fold)))

    @property
    def span(self) -> float:
        features = self.causal.features
        return float(2 * features.step - features.lags.min())

    def estimate(self, track: Track) -> Prediction:
        regression = self.causal if track.causal else self.two_sided
        coefficients, risk = regression.predict(track.record, track.times)
        by_channel = regression.sensitivity.reshape(len(regression.features.lags), -1).sum(0)
        return Prediction(coefficients, risk=risk + track.noise @ by_channel + track.process_noise)

    def to_tree(self) -> Tree:
        return {"two_sided": self.two_sided.to_tree(), "causal": self.causal.to_tree()}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(Regression.from_tree(tree["two_sided"]), Regression.from_tree(tree["causal"]))


@dataclass(frozen=True)
class Settings:
    causal: bool
    reach: int  # in rows of readings
    width: float  # of the radial functions, relative to the spread of the windows; 0 for none
    penalty: float = 0

    def learn(self, fold: Fold) -> Regression:
        anchors = int(np.clip(len(fold.train) // 2, *ANCHORS))
        features, rows, filled = self.examples(fold, anchors, MOST_ROWS)
        design = features.design(filled)
        penalty = np.full(design.shape[1], self.penalty * len(rows))
        penalty[0] = 0  # on the constant
        gram = design.T @ design
        weights = ridge.solve(
            gram, design.T @ fold.coefficients[rows], penalty + gaussian.JITTER * gram.diagonal()
        )

        some = holdout.thinned(filled, PROBED_ROWS)
        size = NUDGE / np.sqrt(len(features.centre)) / features.damping
        nudged = some + size * np.random.default_rng(0).normal(size=some.shape)
        response = (features.design(nudged) - features.design(some)) @ weights
        return Regression(features, weights, np.square(response).mean(0) @ fold.shares / len(size) / size**2)

    def examples(self, fold: Fold, anchors: int, most: int) -> tuple[Features, np.ndarray, np.ndarray]:
        """The features, the training rows that have a usable window, and those windows with no gaps."""
        data, record = fold.data, fold.record
        channels = record.values.shape[1]
        in_sequence = np.isfinite(data.step) or len(record.times) > len(data.times)
        reach = self.reach if in_sequence else 0
        lags = max(min(reach, (MOST_FEATURES // channels - 1) // 2, MOST_LAGS), 0)
        later = np.round(np.linspace(0, reach, lags + 1))
        offsets = -later[::-1] if self.causal else np.r_[-later[:0:-1], later]

        rows = holdout.thinned(fold.train, most)
        windows = record.at(data.times[rows][:, None] + offsets * record.step).reshape(len(rows), -1)
        gaps = np.isnan(windows).mean(1)
        usable = gaps <= (0 if (gaps == 0).mean() > ENOUGH_WHOLE else np.quantile(gaps, KEPT_GAPPY))
        rows, windows = rows[usable], windows[usable]

        centre = np.nansum(windows, 0) / np.isfinite(windows).sum(0).clip(1)
        anomalies = np.nan_to_num(windows - centre)
        covariance = anomalies.T @ anomalies / len(rows) + JITTER * np.eye(len(centre))
        damping = np.repeat(np.exp(-FADING * abs(offsets) / max(reach, 1)), channels)
        damping /= np.sqrt(np.square(anomalies * damping).sum(1).mean() + gaussian.TINY)
        count = min(anchors, len(rows)) if self.width else 0
        chosen = anomalies[np.linspace(0, len(rows) - 1, count).astype(int)] * damping
        features = Features(
            offsets * record.step, record.step, centre, covariance, damping, self.width, chosen
        )
        return features, rows, features.filled(windows)


def tuned_settings(data: Training, rival: float) -> tuple[Settings, Settings] | None:
    """The best two-sided and causal settings; none if first trials cannot approach the `rival` share of
    the energy left unexplained."""
    if len(data.channels) > MOST_FEATURES or len(data.times) < FEWEST_SNAPSHOTS or rival < EXACT:
        return None
    judged = cache(partial(_judged, data))
    longest = max(len(data.record.times) // (data.runs.max() + 1) // WINDOWS_PER_RUN, 1)

    def settings_at(causal: bool, point: np.ndarray) -> Settings:
        reach, width = np.exp2(point).tolist()
        return Settings(causal, min(round(reach), longest), width)

    def error_at(causal: bool, point: np.ndarray) -> float:
        return judged(settings_at(causal, point))[0]

    fast = len(data.record.times) > 2 * len(data.times)
    starts = [np.log2([reach, 1]) for reach in (FIRST_FAST_REACHES if fast else FIRST_REACHES)]
    point = starts[np.argmin(each(partial(error_at, False), starts, data.is_large))]
    allowance = ALLOWANCE * (1 - rival) if rival > NEARLY_EXACT else 0
    if error_at(False, point) > CLOSE * rival + allowance:
        return None
    chosen = []
    for causal in (False, True):
        point = coordinate_search(partial(error_at, causal), point, steps=(1,))
        error, best = judged(settings_at(causal, point))
        linear_error, linear = judged(replace(best, width=0))
        chosen.append(linear if linear_error < WORTH_BENDING * error else best)
    return chosen[0], chosen[1]


def _judged(data: Training, settings: Settings) -> tuple[float, Settings]:
    """The held-out share of the scores' energy that is left at the best penalty, and the settings with it."""
    anchors = int(np.clip(len(data.times) // 10, *SEARCH_ANCHORS))
    errors, energy = np.zeros(len(PENALTIES)), gaussian.TINY
    for fold in data.folds[:1] if len(data.times) > ONE_FOLD_FROM else data.folds:
        features, rows, filled = settings.examples(fold, anchors, SEARCH_ROWS)
        queries = features.filled(features.windows(fold.record, data.times[fold.scored]))
        wanted = data.scores[fold.scored]
        estimates = ridge.path(
            features.design(filled), data.scores[rows], features.design(queries), PENALTIES
        )
        errors += [np.square(estimate - wanted).sum() for estimate in estimates]
        energy += np.square(wanted - data.scores[fold.train].mean(0)).sum()
    return float(errors.min() / energy), replace(settings, penalty=float(PENALTIES[errors.argmin()]))
