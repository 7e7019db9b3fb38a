"""Placing live rows in time, when the logger's clock cannot be trusted.

A jump forward is believed, since it may be an outage. If the next row falls into the gap, the jump was a
wild stamp, and its row is withdrawn. A step back is refused, since it may be a late row. If the next row
goes on from there, the clock was reset, and the stream's own time runs on.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from fullfield.messages import FullfieldError

REMEMBERED = 256  # rows from which a stream starts again: twice its longest average
JUMP = 2.5  # usual intervals; two rows that change places leave a gap of two
MOST_WILD = 10  # rows in a run of wild stamps. A clock that was ahead for longer counts as reset.


class OutOfOrder(FullfieldError):
    """A row that is not later than the one before. The stream goes on without it."""


class Entry(NamedTuple):
    stamp: float  # by the logger's clock
    time: float  # by the stream's own, which never goes back
    values: np.ndarray


class Admission(NamedTuple):
    entry: Entry
    withdrawn: int = 0  # how many of the last entries it shows to have had wild stamps
    reset: bool = False


class Timekeeper:
    def __init__(self, step: float) -> None:
        self.step = step if step > 0 else 1.0
        self.entries: deque[Entry] = deque(maxlen=REMEMBERED)
        self.refused = np.inf  # the last row's stamp, if that went back

    def next_stamp(self) -> float:
        """For a row that has none."""
        return self.entries[-1].stamp + self.step if self.entries else 0.0

    def admit(self, stamp: float, values: np.ndarray) -> Admission:
        """Where a row belongs. The entries are unchanged until `accept`."""
        if not self.entries or stamp > self.entries[-1].stamp:
            return Admission(Entry(stamp, self._time_after(len(self.entries), stamp), values))
        last = self.entries[-1]
        if stamp == last.stamp or self._is_repeat(stamp, values):
            raise OutOfOrder("Its time has been answered already; times must increase.")
        confirmed = stamp > self.refused
        wild = self._since_jump_over(stamp)
        if wild == 1 or (wild and confirmed):
            time = self._time_after(len(self.entries) - wild, stamp)
            return Admission(Entry(stamp, time, values), withdrawn=wild)
        if confirmed:
            time = last.time + 2 * self._interval()  # the refused row lies between
            return Admission(Entry(stamp, time, values), reset=True)
        self.refused = stamp
        raise OutOfOrder(
            "Its time is earlier than the last; times must increase. "
            "If the next row goes on from it, the clock is taken as reset."
        )

    def accept(self, admission: Admission) -> None:
        for _ in range(admission.withdrawn):
            self.entries.pop()
        self.entries.append(admission.entry)
        self.refused = np.inf

    def _time_after(self, count: int, stamp: float) -> float:
        """The own time of a row that follows the first `count` entries."""
        if not count:
            return stamp
        last = self.entries[count - 1]
        behind, elapsed = last.time - last.stamp, stamp - last.stamp
        if not behind:
            return stamp
        if elapsed > behind / 2 and elapsed > JUMP * self._interval():  # a reset clock has been put right
            return max(stamp, last.time + self._interval())
        return stamp + behind

    def _is_repeat(self, stamp: float, values: np.ndarray) -> bool:
        """After a lost connection, a logger may send its last rows again."""
        earlier = (entry.values for entry in self.entries if entry.stamp == stamp)
        return any(np.array_equal(values, own, equal_nan=True) for own in earlier)

    def _since_jump_over(self, stamp: float) -> int:
        """How many entries came since the clock jumped over `stamp`; 0 if it has not lately."""
        if len(self.entries) == 1:  # nothing speaks for the first stamp
            return 1
        for count in range(1, min(MOST_WILD + 1, len(self.entries))):
            before, after = self.entries[-count - 1].stamp, self.entries[-count].stamp
            if before < stamp < after and after - before > JUMP * self._interval():
                return count
        return 0

    def _interval(self) -> float:
        """The logger's usual one. The last is left out, as it may be in doubt."""
        intervals = np.diff([entry.time for entry in self.entries])[:-1]
        return float(np.quantile(intervals, 0.5, method="lower")) if len(intervals) else self.step
