"""Forecasts by a separate regression for each horizon.

Dynamics learnt one step at a time from a short, noisy record damp its lasting cycles, such as the
seasons. Regressing the future directly on a window of the past keeps them.
"""

from dataclasses import dataclass

import numpy as np

from fullfield import gaussian
from fullfield.methods.auto.dynamics import Recipe
from fullfield.methods.auto.training import Fold, Training
from fullfield.methods.protocol import Record

MOST_SNAPSHOTS = 500  # longer records give good enough dynamics
HORIZONS = (1, 2, 4, 8)
RIDGES = (0.03, 0.1, 0.3, 1, 3)
LAGS = np.arange(12)
DAMPING = 0.8**LAGS


@dataclass(frozen=True)
class Outlook:
    past: Record  # the training coefficients
    sizes: np.ndarray  # the RMS of each mode
    step: float
    ridge: float

    def _windows(self, record: Record, times: np.ndarray) -> np.ndarray:
        windows = np.nan_to_num(record.at(times[:, None] - self.step * LAGS, self.step))
        return (windows * self.sizes * DAMPING[:, None]).reshape(len(times), -1) / np.linalg.norm(DAMPING)

    def forecast(self, record: Record, starts: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """(horizon, start, mode) from a record of coefficients; NaN where too few examples reach so far."""
        known = self._windows(self.past, self.past.times)
        gram, cross = known @ known.T, known @ self._windows(record, starts).T
        result = np.full((len(horizons), len(starts), len(self.sizes)), np.nan)
        for index in np.flatnonzero(horizons <= len(known) / 2):
            later = self.past.at(self.past.times + horizons[index] * self.step, self.step)
            if (rows := np.isfinite(later[:, 0])).sum() >= len(known) / 3:
                kernel = gram[np.ix_(rows, rows)] + self.ridge * np.eye(rows.sum())
                result[index] = gaussian.solve(kernel, cross[rows]).T @ later[rows]
        return result


def choose_outlook(data: Training, recipe: Recipe) -> Outlook | None:
    """An outlook, if on held-out snapshots it forecasts better than the dynamics do."""
    if not 1e-4 < recipe.ridge < np.inf or not 40 <= len(data.times) <= MOST_SNAPSHOTS:
        return None

    def outlook(fold: Fold, ridge: float) -> Outlook:
        past = Record(data.times[fold.train], fold.coefficients[fold.train])
        return Outlook(past, np.sqrt(fold.shares), data.step, ridge)

    errors = np.zeros(len(RIDGES) + 1)
    for fold in data.folds:
        record, horizons = Record(data.times, fold.coefficients), np.array(HORIZONS)
        starts, dynamics = data.times[fold.test], recipe.learn(fold)
        held_out = Record(starts, fold.coefficients[fold.test])
        truth = held_out.at(starts + data.step * horizons[:, None], data.step)
        iterated = np.array(
            [held_out.values @ d.transition.T + d.offset for d in map(dynamics.repeated, HORIZONS)]
        )
        forecasts = [outlook(fold, ridge).forecast(record, starts, horizons) for ridge in RIDGES] + [iterated]
        errors += [np.nansum(np.square(np.nan_to_num(f) - truth) @ fold.shares) for f in forecasts]
    best = int(np.argmin(errors[:-1]))
    return outlook(data.whole, RIDGES[best]) if errors[best] < 0.97 * errors[-1] else None
