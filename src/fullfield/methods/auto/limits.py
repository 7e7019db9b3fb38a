"""Where healthy readings in familiar conditions end. Every alarm compares a statistic with a limit from here.

A limit is the level that its statistic passes at FALSE_ALARMS, going by the tail of its held-out values. So
intermittent flows get wide limits. It is never tighter than a Gaussian flow would need.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fullfield.methods.auto.intensity import Intensity
from fullfield.methods.protocol import Tree
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.holdout import tail_limit

FALSE_ALARMS = 1e-5  # for each reading
MISFIT_ALARMS = 1e-3  # for each row: such an alarm only starts a search, which may find nothing
NEGLIGIBLE = 0.05  # of the fluctuation RMS: no user would call a smaller disagreement a fault or an event
GROSS = 1.0  # a steady simulation may miss its plant by nearly as much as its runs differ
# The least limits. They are wider than a Gaussian's at that rate, as the filter's variances are estimates.
LEAST_SCORE = 6  # standard deviations, in one reading
LEAST_ENERGY = 9  # a running mean squared score, as from a lasting bias of 3 standard deviations
LEAST_MISFIT = 2.5  # the same over a group of channels, whose residuals are far from independent
GAUSSIAN_KURTOSIS = 3
OUTSIZE = 2  # times the largest reading to expect: a bounded flow shows little of a tail to go by
LEAST_HOLD = 5  # steps for which a channel repeats its value


class Statistics(NamedTuple):
    """What the alarms looked at in one row or, stacked, in many. The first three are by channel."""

    residuals: np.ndarray  # each reading less its prediction from the past and the other channels
    scores: np.ndarray  # the same in standard deviations
    energy: np.ndarray  # the running mean of their squares
    misfit: np.ndarray  # that mean over each group of channels, and last over all of them


@dataclass(frozen=True)
class Limits:
    """By channel. Few channels have seen the rarest events, so those of a variable share their evidence."""

    score: np.ndarray
    reading: np.ndarray  # its scaled size
    energy: np.ndarray
    hold: np.ndarray
    movement: np.ndarray  # the RMS change over a step
    misfit: np.ndarray  # by group of channels, and last for all of them together
    intensities: tuple[Intensity, ...] = ()
    negligible: float = NEGLIGIBLE  # a smaller disagreement is no fault

    @classmethod
    def none(cls, groups: int, channels: int) -> Self:
        """No alarm ever sounds."""
        never = np.full(channels, np.inf)
        return cls(never, never, never, never, np.zeros(channels), np.full(groups + 1, np.inf))

    @classmethod
    def learn(
        cls, held_out: Statistics, readings: np.ndarray, group: np.ndarray, intensities: tuple[Intensity, ...]
    ) -> Self:
        """`readings` are the (snapshot, channel) training values."""

        def shared(values: np.ndarray, least: float | np.ndarray) -> np.ndarray:
            limits = {g: tail_limit(abs(values[:, group == g]), FALSE_ALARMS) for g in np.unique(group)}
            return np.maximum([limits[g] for g in group], least)

        changes = np.diff(readings, axis=0)
        movement = np.sqrt(np.nansum(changes**2, 0) / np.isfinite(changes).sum(0).clip(1))
        # A few held-out events say little of the next. In a channel that is quiet but for a share 1 / tails
        # of the time, an event has `tails` times the mean square, so squared limits widen by that.
        tails = intermittency(readings)
        score = shared(held_out.scores * (abs(held_out.residuals) > NEGLIGIBLE), LEAST_SCORE) * np.sqrt(tails)
        misfit = [max(tail_limit(column, MISFIT_ALARMS), LEAST_MISFIT) for column in held_out.misfit.T]
        counts = np.bincount(group, minlength=len(misfit) - 1)
        mean_tails = np.r_[np.bincount(group, tails, len(counts)) / counts.clip(1), tails.mean()]
        # On a short record the filter is too sure of itself, and its folds end before the misfit shows that.
        usual = _mean_squares(held_out.scores, group, len(counts))
        return cls(
            score=score,
            reading=OUTSIZE * shared(readings, NEGLIGIBLE),
            energy=shared(held_out.energy, LEAST_ENERGY * (score / LEAST_SCORE) ** 2),
            hold=shared(_holds(changes) * (movement > 0), LEAST_HOLD),
            movement=movement,
            misfit=np.maximum(misfit * mean_tails.clip(1), LEAST_MISFIT * usual),
            intensities=intensities,
        )

    def for_family(self) -> Self:
        """The family expert judges the misfit itself, and takes all but a gross one for the model's error."""
        return replace(self, misfit=self.misfit + np.inf, intensities=(), negligible=GROSS)

    def to_tree(self) -> Tree:
        return {
            "score": self.score,
            "reading": self.reading,
            "energy": self.energy,
            "misfit": self.misfit,
            "intensities": [intensity.to_tree() for intensity in self.intensities],
            "hold": self.hold,
            "movement": self.movement,
            "negligible": self.negligible,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        arrays = {key: tree[key] for key in ("score", "reading", "energy", "hold", "movement", "misfit")}
        intensities = tuple(map(Intensity.from_tree, tree["intensities"]))
        return cls(**arrays, intensities=intensities, negligible=tree.get("negligible", NEGLIGIBLE))


def intermittency(values: np.ndarray) -> np.ndarray:
    """The kurtosis of each column of anomalies over a Gaussian's, from 1.

    A channel with a high one owes its variance to a few events, so the next may well be far larger.
    """
    squares, count = np.square(np.nan_to_num(values)), np.isfinite(values).sum(0)
    shares = squares / (squares.sum(0) + TINY)
    return np.maximum(count * np.square(shares).sum(0) / GAUSSIAN_KURTOSIS, 1)


def _mean_squares(scores: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """Of (row, channel) scores, which are zero where there was no reading: by group, and last of all."""
    sums = np.bincount(group, np.square(scores).sum(0), groups)
    counts = np.bincount(group, np.count_nonzero(scores, 0), groups)
    return np.r_[sums, sums.sum()] / np.r_[counts, counts.sum()].clip(1)


def _holds(changes: np.ndarray) -> np.ndarray:
    """At the last row of each stretch in which a channel held its value, its length; NaN elsewhere."""
    still = changes == 0
    rows = np.arange(len(changes))[:, None]
    length = rows - np.maximum.accumulate(np.where(still, -1, rows))
    last = still & ~np.r_[still[1:], np.zeros_like(still[:1])]
    return np.where(last, length, np.nan)
