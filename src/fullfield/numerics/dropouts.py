"""Telling channels that drop out for a row or two from those that are out of order."""

import numpy as np

LONGEST = 4  # rows without a channel. Chance seldom loses more in a row.
MEMORY = 16  # rows, of the running share that is lost
# With more lost than this, long dropouts are common, and much is lost in what an amendment takes for faded.
MOST_LOST = 0.15


class Dropouts:
    def __init__(self) -> None:
        self._absence = np.zeros(0, int)  # the rows for which each channel has been out of use
        self._lost_share = 0.0

    def brief(self, used: np.ndarray) -> np.ndarray | None:
        """Which of a new row's unused channels should soon be back. None if none, or if losses are heavy."""
        if self._lost_share > MOST_LOST or len(used) != len(self._absence):
            return None
        lost = (self._absence < LONGEST) & ~used
        return lost if 0 < np.count_nonzero(lost) <= np.count_nonzero(used) else None

    def update(self, used: np.ndarray) -> None:
        if len(used) != len(self._absence):
            self._absence = np.full(len(used), LONGEST)
        if in_use := np.count_nonzero(used):
            lost = np.count_nonzero((self._absence < LONGEST) & ~used)
            self._lost_share += (lost / (lost + in_use) - self._lost_share) / MEMORY
        self._absence = np.where(used, 0, self._absence + 1)
