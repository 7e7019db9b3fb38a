"""How unsteady a logger's clock is, from the times of its rows."""

import math

MEMORY = 64  # rows, over which the running root mean square scatters by about a tenth
DRIFT = 1.4  # the factor by which that may leave the level in use: chance seldom takes it so far
FREQUENT = 0.25  # of the intervals must be uneven; fewer are mishaps, each to be met by itself
MOST = 0.2  # of a step. With a wider jitter, it pays to seek the earlier row that fits each one best.
DEVIATIONS = 3  # times the level: a larger slip is not jitter
ON_TIME = 1e-3  # of a step: a smaller slip is rounding, as of a millisecond step in Unix time


class Jitter:
    """The scatter of intervals about a whole number of steps. Rows at any other rate have none.

    It is told by the change from one interval to the next, so an even series has none either.
    """

    def __init__(self) -> None:
        self.level = 0.0  # the standard deviation of an interval, in steps. It changes seldom.
        self._interval, self._count = math.nan, 0
        self._mean_square = self._mean_square_slip = self._uneven_share = 0.0

    @property
    def slip(self) -> float:
        """To allow for in every row: the most that the standard deviation can now be."""
        return DRIFT * self.level

    @property
    def uneven(self) -> bool:
        return self._uneven_share > FREQUENT

    def explains(self, slip: float) -> bool:
        return slip < DEVIATIONS * self.level

    def update(self, interval: float) -> None:
        """Take in the steps between the last two rows."""
        earlier, self._interval = self._interval, interval
        if not (earlier > 0 and interval > 0):
            return
        change = math.remainder(interval - earlier, min(interval, earlier))  # skipped rows are no jitter
        slip = interval - max(round(interval), 1)
        self._count = min(self._count + 1, MEMORY)
        self._mean_square += (change**2 - self._mean_square) / self._count
        self._mean_square_slip += (slip**2 - self._mean_square_slip) / self._count
        self._uneven_share += ((abs(change) > ON_TIME) - self._uneven_share) / self._count
        level = math.sqrt(self._mean_square / 2)
        other_rate = math.sqrt(self._mean_square_slip) > DRIFT * level
        if not self.uneven or other_rate or level > MOST:
            level = 0.0
        if not self.level / DRIFT <= level <= self.level * DRIFT:
            self.level = level
