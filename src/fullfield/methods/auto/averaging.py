"""Averaging the noise of a plant that holds still, for a model of independent cases.

The stretch is the longest of the last 1, 2, 4, ... rows whose mean agrees with that of every shorter one
(Lepski, 1990), so a move is followed as soon as it stands out from the noise. A straight line through that
stretch is read at its end, so a slower drift does not lag. Rows are counted, not timed, and so the logging
rate makes no difference.
"""

from collections import deque

import numpy as np

LONGEST = 128  # rows: real sensors have errors that more averaging does not remove
END_OF_LINE = 4  # its variance there is at most so many times that of the mean
STEADY = 0.01  # of the fluctuations: a channel with less noise, or none stated, may move by so much
FALSE_ALARMS = 0.01  # for each comparison; such an alarm only shortens one row's stretch


class Averager:
    def __init__(self, noise: np.ndarray) -> None:
        """`noise` is each channel's scaled variance."""
        from scipy.special import chdtri

        self.noisy, self.variance = noise > 0, np.maximum(noise, STEADY**2)
        self.limits = chdtri(np.arange(len(noise) + 1).clip(1), FALSE_ALARMS)
        self.rows: deque[np.ndarray] = deque(maxlen=LONGEST)

    def update(self, values: np.ndarray) -> tuple[np.ndarray, int]:
        """The averaged readings, and the factor by which their noise's variance fell: a power of two."""
        self.rows.appendleft(values)
        present, history = np.isfinite(values), np.array(self.rows)
        noisy = present & self.noisy
        stretch = history[: self._length(history, present), noisy]
        fewest = np.isfinite(stretch).sum(0).min(initial=len(stretch))
        if fewest < END_OF_LINE or not noisy.any():
            return values, 1
        averaged = values.copy()
        averaged[noisy] = _line_at_start(stretch)
        return averaged, 2 ** int(np.log2(fewest / END_OF_LINE))

    def _length(self, history: np.ndarray, present: np.ndarray) -> int:
        lengths = 2 ** np.arange(len(history).bit_length())
        counts = np.isfinite(history[:, present]).cumsum(0)[lengths - 1]
        means = np.nancumsum(history[:, present], 0)[lengths - 1] / counts
        # A shorter stretch is part of the longer one, so their variances subtract.
        variance = self.variance[present] * abs(1 / counts[:, None] - 1 / counts)
        squares = np.square(means[:, None] - means) / np.where(variance > 0, variance, np.inf)
        disagrees = np.tril(squares.sum(2) > self.limits[present.sum()]).any(1)
        agreeing = disagrees.argmax() if disagrees.any() else len(lengths)
        return int(lengths[agreeing - 1])


def _line_at_start(values: np.ndarray) -> np.ndarray:
    """For each column, the least-squares line through its known values, at the first row."""
    ages = np.where(np.isfinite(values), np.arange(len(values))[:, None], np.nan)
    age, mean = np.nanmean(ages, 0), np.nanmean(values, 0)
    slope = np.nanmean((ages - age) * (values - mean), 0) / np.nanvar(ages, 0)
    return mean - slope * age
