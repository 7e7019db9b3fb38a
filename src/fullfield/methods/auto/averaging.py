"""Averaging the noise of a plant that holds still, for a model of independent cases.

Each row is replaced by the mean of the longest stretch of the last 1, 2, 4, ... rows that agrees with every
shorter one (Lepski, 1990). So a move is followed as soon as it stands out from the noise. Rows are counted,
not timed, and so the logging rate makes no difference.
"""

from collections import deque

import numpy as np

LONGEST = 64  # rows: real sensors have errors that no longer average removes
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
        """The averaged readings, and at least how many rows each rests on: a power of two."""
        self.rows.appendleft(values)
        present = np.isfinite(values)
        history = np.array(self.rows)[:, present]
        ends = 2 ** np.arange(len(history).bit_length()) - 1
        counts = np.isfinite(history).cumsum(0)[ends]
        means = np.nancumsum(history, 0)[ends] / counts
        # A shorter stretch is part of the longer one, so their variances subtract.
        variance = self.variance[present] * abs(1 / counts[:, None] - 1 / counts)
        squares = np.square(means[:, None] - means) / np.where(variance > 0, variance, np.inf)
        disagrees = np.tril(squares.sum(2) > self.limits[present.sum()]).any(1)
        longest = int(np.r_[disagrees, True].argmax()) - 1
        averaged, noisy = values.copy(), self.noisy[present]
        averaged[present & self.noisy] = means[longest, noisy]
        return averaged, 2 ** int(np.log2(counts[longest, noisy].min(initial=LONGEST))) if noisy.any() else 1
