"""How far Gaussian draws can be trusted with the maximum of a field.

Draws raise the maximum above the estimate's own. Real errors are skewed or intermittent, so the true rise is
another. Held-out snapshots give a gain and an allowance:

    true rise = gain × mean rise of the draws ± √(their variance + allowance² × their mean square)
"""

from typing import NamedTuple, Self

import numpy as np

from fullfield.numerics import holdout
from fullfield.numerics.gaussian import TINY

ROWS = 100  # of the held-out ones; more would not be independent
DRAWS_A_ROW = 32  # enough, as the rows are pooled
INDEPENDENT_ROWS = 20  # that they count as, at most, against the prior
GAIN_STD = 0.5  # of that prior, about a gain of 1
LEAST_ALLOWANCE = 0.15  # since a user's region is not the whole field that was checked


class Rises(NamedTuple):
    """Each is (2, variable): for maxima, then for minima."""

    gain: np.ndarray
    allowance: np.ndarray

    @classmethod
    def learn(cls, estimate: np.ndarray, truth: np.ndarray, std: np.ndarray, like_errors: np.ndarray) -> Self:
        """From (row, variable, point) arrays, and (pattern, variable, point) ones of unit variance."""
        estimate, truth, std = (holdout.thinned(part, ROWS) for part in (estimate, truth, std))
        normal = np.random.default_rng(0).standard_normal((DRAWS_A_ROW, len(like_errors)), np.float32)
        found = np.empty((2, 2, truth.shape[1]))
        for v in range(truth.shape[1]):
            draws, known = normal @ like_errors[:, v], np.isfinite(truth[:, v] + estimate[:, v])
            for side, sign in enumerate((1, -1)):
                own, true = (np.where(known, sign * part[:, v], -np.inf) for part in (estimate, truth))
                found[:, side, v] = _fitted(own, true, np.nan_to_num(std[:, v]), draws)
        return cls(*found)


def _fitted(
    estimate: np.ndarray, truth: np.ndarray, std: np.ndarray, draws: np.ndarray
) -> tuple[float, float]:
    top = estimate.max(1)
    if not len(rows := np.flatnonzero(np.isfinite(top))):
        return 1.0, LEAST_ALLOWANCE
    drawn = np.array([(estimate[row] - top[row] + std[row] * draws).max(1) for row in rows], float)
    rise, variance, true_rise = drawn.mean(1), drawn.var(1) + TINY, truth[rows].max(1) - top[rows]
    weights = min(INDEPENDENT_ROWS / len(rows), 1) / variance
    gain = (weights @ (rise * true_rise) + GAIN_STD**-2) / (weights @ np.square(rise) + GAIN_STD**-2)
    excess = np.square((true_rise - gain * rise) / holdout.BAND) - variance
    needed = np.quantile(excess / (np.square(rise) + variance), holdout.COVERAGE)
    return gain, max(np.sqrt(needed.clip(0)), abs(gain - 1) / 2, LEAST_ALLOWANCE)
