"""Placing live rows in time, when the logger's clock cannot be trusted.

A jump forward is believed, since it may be an outage. If the next row falls into the gap, the jump was a
wild stamp, and its row is withdrawn. Once more rows have borne out a modest gap, those that fall into it
are late, and refused. So is any other step back. If the next row goes on from there, the clock was reset,
and the stream's own time runs on.
"""

from collections import deque
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from fullfield.messages import FullfieldError

REMEMBERED = 256  # rows from which a stream starts again: twice its longest average
JUMP = 2.5  # usual intervals; two rows that change places leave a gap of two
HOLE = 1.5  # usual intervals: a gap with room for a row, which jitter does not explain
MODEST = 100  # usual intervals in a gap. It bounds the rows refused as late when the clock was at fault.
MOST_WILD = 10  # rows in a run of wild stamps. A longer one is withdrawn only if the clock ticked on.
DRIFT = 0.25  # of a wild run's length: how far from its expected place the right clock may resume


class OutOfOrder(FullfieldError):
    """A row that is not later than the one before. The stream goes on without it."""


class Entry(NamedTuple):
    stamp: float  # by the logger's clock
    time: float  # by the stream's own, which never goes back
    values: np.ndarray


class Admission(NamedTuple):
    entry: Entry
    withdrawn: int = 0  # how many of the last entries it shows to have been out of place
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
            return self._in_place_of(self._since_false_reset(stamp), stamp, values)
        last = self.entries[-1]
        if stamp == last.stamp or self._is_repeat(stamp, values):
            raise OutOfOrder("Its time has been answered already; times must increase.")
        confirmed, interval = stamp > self.refused, self._interval()
        if len(self.entries) == 1:  # nothing speaks for the first stamp, but 0 is the commonest wild one
            if confirmed or (stamp != 0 and last.stamp - stamp > MODEST * interval):
                return self._in_place_of(1, stamp, values)
        elif count := self._since_gap_around(stamp, HOLE * interval):
            gap = (self.entries[-count].stamp - self.entries[-count - 1].stamp) / interval
            if count == 1 and gap > JUMP:
                return self._in_place_of(1, stamp, values)
            if gap <= MODEST:
                raise OutOfOrder("It comes late, after later rows were answered; times must increase.")
            if confirmed and (count <= MOST_WILD or self._has_ticked_on(count, stamp)):
                return self._in_place_of(count, stamp, values)
        if confirmed:
            time = last.time + 2 * interval  # the refused row lies between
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

    def _in_place_of(self, count: int, stamp: float, values: np.ndarray) -> Admission:
        """A row for which the last `count` entries are withdrawn."""
        time = self._time_after(len(self.entries) - count, stamp)
        return Admission(Entry(stamp, time, values), withdrawn=count)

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

    def _since_gap_around(self, stamp: float, least: float) -> int:
        """How many entries came since the clock skipped `stamp` in a gap wider than `least`; or 0."""
        for count, (after, before) in enumerate(pairwise(reversed(self.entries)), 1):
            if before.stamp < stamp < after.stamp and after.stamp - before.stamp > least:
                return count
        return 0

    def _has_ticked_on(self, count: int, stamp: float) -> bool:
        """Whether `stamp` is where the clock would be, had it not jumped `count` entries ago.

        Rows that fill in an outage start earlier, at the edge of the gap.
        """
        run = self.entries[-1].time - self.entries[-count].time + 3 * self._interval()  # one row was refused
        return abs(stamp - self.entries[-count - 1].stamp - run) <= DRIFT * run

    def _since_false_reset(self, stamp: float) -> int:
        """How many entries came since a reset, if `stamp` shows that they were old rows; or 0.

        The clock then jumps to where it left off, and those rows hold the times that it needs.
        """
        if not self.entries or (last := self.entries[-1]).time == last.stamp:
            return 0
        for count, (after, before) in enumerate(islice(pairwise(reversed(self.entries)), MOST_WILD), 1):
            if after.stamp < before.stamp:
                elapsed, jump = stamp - before.stamp, JUMP * self._interval()
                resumes = 0 < elapsed <= jump < stamp - last.stamp
                return count if resumes else 0
        return 0

    def _interval(self) -> float:
        """The logger's usual one. The last is left out, as it may be in doubt."""
        intervals = np.diff([entry.time for entry in self.entries])[:-1]
        return float(np.quantile(intervals, 0.5, method="lower")) if len(intervals) else self.step
