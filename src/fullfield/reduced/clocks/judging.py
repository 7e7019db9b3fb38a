"""Comparing maps on snapshots that the search did not see."""

from dataclasses import dataclass

import numpy as np

from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import INSTANT, ClockMatch, LaggedPairs, LagWindow

GROUPS = 8, 24  # the fewest and the most, of consecutive snapshots; their errors count as independent
GROUP_ROWS = 8
FEWEST_ROWS = 6
SURE, LIKELY = 1e-3, 0.04  # false-alarm rates: for correcting at all, and for one more term
OVERWHELMING = 10  # a factor between errors that needs no test; rare events leave most groups equal
MANY_SENSORS = 4  # with a position; slow noises do not all take the shape of their own part of the flow
EXACT = 1e-5  # of the variance: a smaller error may come from interpolating alone
LEAST_SKILL = 0.03  # of the variance, that readings must explain to be worth correcting
BOTH_BLOCKS = 0.6  # of the held-out rows must have readings, since noise often resembles one block,
ONE_BLOCK_ROWS = 80  # unless that has so many
CHANGES_PER_BLOCK = 20  # so that a held-out block is nearly a straight line only if nothing happens in it


@dataclass(frozen=True)
class Errors:
    """(regression, row, k) at the held-out snapshots; NaN where there is no reading."""

    residuals: np.ndarray
    anomalies: np.ndarray  # what they would be with no readings at all

    @classmethod
    def of(cls, train: LaggedPairs, test: LaggedPairs) -> "Errors":
        anomalies = np.where(test.present[..., None], test.targets - train.mean(train.targets), np.nan)
        return cls(train.residuals(test), anomalies)

    @property
    def left(self) -> float:
        """The share of the variance that is not explained."""
        total = np.nansum(np.square(self.anomalies))
        return float(np.nansum(np.square(self.residuals)) / total) if total else 1.0

    @property
    def has_skill(self) -> bool:
        """Among many offsets, some let a slow noise pass for a slow flow. It would not follow its changes."""
        if len(self.residuals) >= MANY_SENSORS and self.left < 1 / OVERWHELMING:
            return True
        covered = np.isfinite(_by_row(self.residuals))
        if covered.mean() < BOTH_BLOCKS and covered.sum() < ONE_BLOCK_ROWS:
            return False
        lag = max(self.residuals.shape[1] // (2 * CHANGES_PER_BLOCK), 1)
        changes = Errors(*(part[:, lag:] - part[:, :-lag] for part in (self.residuals, self.anomalies)))
        return self._explains() and changes._explains()

    def _explains(self) -> bool:
        squares = _by_row(self.residuals), _by_row(self.anomalies)
        return self.left < 1 - LEAST_SKILL and _is_less(*squares, SURE)

    def beats(self, other: "Errors", factor: float, rate: float = SURE) -> bool:
        """Whether the unexplained variance, over the explained, is less by a `factor`.

        That is at the snapshots where both have a reading; if those are too few, any skill wins.
        """
        own, others = _by_row(self.residuals), _by_row(other.residuals)
        shared = np.isfinite(own + others)
        if shared.sum() < FEWEST_ROWS:
            return self.has_skill
        total = _by_row(self.anomalies)[shared].mean()
        own_left, others_left = (errors[shared].mean() + EXACT for errors in (own, others))
        pays = factor * own_left * (total - others_left) < others_left * (total - own_left)
        return bool(pays) and _is_less(own, others, rate)


def _by_row(errors: np.ndarray) -> np.ndarray:
    """Each row's mean square; NaN if it has no value."""
    count = np.isfinite(errors).sum((0, 2))
    return np.nansum(np.square(errors), (0, 2)) / np.where(count, count, np.nan)


def _is_less(errors: np.ndarray, others: np.ndarray, rate: float) -> bool:
    """A paired t-test on the logarithms of the groups' errors."""
    from scipy.special import stdtrit

    pairs = np.column_stack([errors, others])[np.isfinite(errors + others)]
    if len(pairs) < FEWEST_ROWS:
        return False
    own, other = pairs.mean(0) + EXACT
    if OVERWHELMING * own < other:
        return True
    count = min(int(np.clip(len(pairs) // GROUP_ROWS, *GROUPS)), len(pairs))
    means = np.array([group.mean(0) for group in np.array_split(pairs, count)])
    gains = np.diff(np.log(means + EXACT)).ravel()
    least = stdtrit(count - 1, 1 - rate)
    return bool(gains.mean() * np.sqrt(count) > least * gains.std(ddof=1))


def parts_of(count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows to search (the start, the middle third and the end), and those between them to test on."""
    start, early, left, right, late, end = np.array_split(np.arange(count), 6)
    return [start, np.r_[left, right], end], np.r_[early, late]


def held_out(match: ClockMatch, clocks: ClockMap, window: LagWindow) -> tuple[LaggedPairs, LaggedPairs]:
    searched, tested = parts_of(len(match.times))
    return match.pairs(clocks, np.concatenate(searched), window), match.pairs(clocks, tested, window)


def judged(match: ClockMatch, clocks: ClockMap, *wider: LagWindow) -> Errors:
    """With the best of some windows: none at all, the match's own, and any `wider` ones."""
    trials = (Errors.of(*held_out(match, clocks, window)) for window in (INSTANT, match.window, *wider))
    return min(trials, key=lambda errors: errors.left)
