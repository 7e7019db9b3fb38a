"""The dynamics expert: the Kalman filter's own estimate, or the smoother's, and forecasts.

Every model runs the filter, to judge its readings; `state_space` has its settings. So this expert is also
the one that takes over whatever weight the others lose.

Dynamics learnt one step at a time from a short, noisy record damp its lasting cycles, such as the seasons.
Where it validates better, forecasts come from an outlook instead: a ridge regression of each horizon
directly on a window of the past.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Contest, Prediction, Track
from fullfield.methods.protocol import Tree
from fullfield.numerics import ridge
from fullfield.reduced.evolution import Evolution
from fullfield.reduced.training import Fold, Training
from fullfield.sensors.record import Record

SNAPSHOTS = range(40, 501)  # fewer cannot teach an outlook, and more give good enough dynamics
NOISY = 1e-4  # dynamics that needed a smaller penalty are nearly exact
HORIZONS = np.array([1, 2, 4, 8])  # steps, on which the two are compared
PENALTIES = np.logspace(-1.5, 0.5, 5)
WORTH_IT = 0.97  # the share of the dynamics' squared error that an outlook must come under
LAGS = np.arange(12)  # a year of months
DAMPING = 0.8**LAGS
LEAST_EXAMPLES = 1 / 3  # of the snapshots must have a successor at a horizon


@dataclass(frozen=True)
class Outlook:
    past: Record  # the training coefficients
    sizes: np.ndarray  # the RMS of each mode
    step: float
    penalty: float

    @classmethod
    def learn(cls, fold: Fold, penalty: float) -> Self:
        past = Record(fold.data.times[fold.train], fold.coefficients[fold.train])
        return cls(past, np.sqrt(fold.shares), fold.data.step, penalty)

    def forecast(self, record: Record, starts: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """(horizon, start, mode) from a record of coefficients; NaN where too few examples reach so far."""
        known = self._windows(self.past, self.past.times)
        gram, cross = known @ known.T, known @ self._windows(record, starts).T
        result = np.full((len(horizons), len(starts), len(self.sizes)), np.nan)
        for index in np.flatnonzero(horizons <= len(known) / 2):
            later = self.past.at(self.past.times + horizons[index] * self.step, self.step)
            rows = np.isfinite(later[:, 0])
            if rows.mean() >= LEAST_EXAMPLES:
                result[index] = (
                    ridge.solve(gram[np.ix_(rows, rows)], cross[rows], self.penalty).T @ later[rows]
                )
        return result

    def _windows(self, record: Record, times: np.ndarray) -> np.ndarray:
        windows = np.nan_to_num(record.at(times[:, None] - self.step * LAGS, self.step))
        return (windows * self.sizes * DAMPING[:, None]).reshape(len(times), -1) / np.linalg.norm(DAMPING)


@dataclass(frozen=True)
class Smoother:
    name: ClassVar[str] = "dynamics"
    span: ClassVar[float] = 0.0

    outlook: Outlook | None = None

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self]:
        left_out = {cls.name, "outlook"} & set(contest.without)
        penalty = None if left_out else _outlook_penalty(contest.data)
        return lambda fold: cls(Outlook.learn(fold, penalty) if penalty else None)

    def estimate(self, track: Track) -> Prediction:
        if not (self.outlook and track.ahead):
            return Prediction(track.coefficients)
        times, read = track.times, len(track.times) - track.ahead
        past, start = Record(times[:read], track.coefficients[:read]), times[read - 1 : read]
        direct = self.outlook.forecast(past, start, (times[read:] - start) / self.outlook.step)[:, 0]
        forecast = np.where(np.isnan(direct), track.coefficients[read:], direct)
        return Prediction(np.concatenate([past.values, forecast]))

    def to_tree(self) -> Tree:
        if not (outlook := self.outlook):
            return {"outlook": None}
        past = {"times": outlook.past.times, "coefficients": outlook.past.values}
        return {"outlook": past | {"sizes": outlook.sizes, "step": outlook.step, "penalty": outlook.penalty}}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        if not (own := tree["outlook"]):
            return cls()
        return cls(
            Outlook(Record(own["times"], own["coefficients"]), own["sizes"], own["step"], own["penalty"])
        )


def _outlook_penalty(data: Training) -> float | None:
    """The best penalty, if on held-out snapshots an outlook forecasts better than the dynamics do."""
    evolution = Evolution.tuned(data)
    if not NOISY < evolution.penalty < np.inf or len(data.times) not in SNAPSHOTS:
        return None
    errors = np.zeros(len(PENALTIES) + 1)
    for fold in data.folds:
        starts, coefficients = data.times[fold.test], fold.coefficients[fold.test]
        truth = Record(starts, coefficients).at(starts + data.step * HORIZONS[:, None], data.step)
        record = Record(data.times, fold.coefficients)
        direct = [Outlook.learn(fold, penalty).forecast(record, starts, HORIZONS) for penalty in PENALTIES]
        iterated = map(evolution.learn(fold).repeated, HORIZONS)
        forecasts = [*direct, np.array([coefficients @ d.transition.T + d.offset for d in iterated])]
        errors += [np.nansum(np.square(np.nan_to_num(f) - truth) @ fold.shares) for f in forecasts]
    *of_outlooks, of_dynamics = errors
    return float(PENALTIES[np.argmin(of_outlooks)]) if min(of_outlooks) < WORTH_IT * of_dynamics else None
