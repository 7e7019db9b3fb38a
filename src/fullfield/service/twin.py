"""A stream that takes posted readings, logs them, and remembers what the page shows."""

import math
import os
import statistics
import time
from collections import deque
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from fullfield.field.missing import MISSING_FROM
from fullfield.io.dates import is_date, seconds
from fullfield.io.headings import time_columns, time_unit_of
from fullfield.io.tables.timeline import TimeReader
from fullfield.messages import FullfieldError, log
from fullfield.model import Live
from fullfield.model.timekeeping import Admission, Entry
from fullfield.sensors.codes import without_codes
from fullfield.service.journal import Journal

SOURCE = "the body"
CHARTED = 600  # rows: about one for each pixel of a chart
ARRIVALS = 21  # from which the usual wait for a row is taken
STOPPED_AFTER = 5  # usual waits
LEAST_PATIENCE = 3.0  # seconds, so that a fast logger's hiccup is no alarm
FIRST_PATIENCE = 60.0  # seconds, until two rows have shown the usual wait
KEPT_READERS = 8  # spellings of the time's key; a logger has one
SHOWN = 40  # characters of a bad value


class Twin:
    """Only the server's event loop calls it, so concurrent posts take turns."""

    def __init__(self, live: Live, path: Path | None = None) -> None:
        if not live.points:
            live.names = []  # only the page needs the field, and it asks by itself
        self.live, self.columns, clock = live, live.columns, live.clock
        self.dates = TimeReader(SOURCE, "time", clock.calendar if clock.dated else None, 1.0, None)
        self.reader = lru_cache(KEPT_READERS)(self._reader)
        self.channels = {*live.channels.names, *live.channels.aliases}
        self.dated: bool | None = clock.dated or None  # or else the first row shows it
        self.run = os.urandom(8).hex()  # tells a page that the service was started again
        self.count = 0
        self.latest: dict[str, Any] | None = None
        self.history: deque[list[float | None]] = deque(maxlen=CHARTED)
        self.arrivals: deque[float] = deque(maxlen=ARRIVALS)
        self.journal = Journal(path, live.channels.names) if path else None

    def __enter__(self) -> Self:
        """Resume from the log."""
        try:
            for entry, stamp in self.journal.resume(self._logged) if self.journal else ():
                entries = self.live.timekeeper.entries
                if not entries or entry.time > entries[-1].time:
                    self.dated = self.live.dated = not isinstance(stamp, float)
                    self._answer(Admission(entry), stamp)
        except BaseException:
            self.__exit__()
            raise
        if self.latest:
            log.info(f"Resumed from the last {self.count} rows of the log, up to {self.latest['time']}.")
        return self

    def __exit__(self, *_: object) -> None:
        if self.journal:
            self.journal.close()

    def post(self, body: Any) -> dict[str, Any]:
        """The answer to one row, from JSON in which every number is a float."""
        if not isinstance(body, dict):
            raise FullfieldError(f'Send one JSON object, such as {{"{self.live.channels.names[0]}": 1.5}}.')
        times = self._time_keys(body)
        values = self._values({key: value for key, value in body.items() if key not in times})
        stamp = self._stamp(self._time(body, times))
        admission = self.live.admit(values, stamp)
        entry = admission.entry
        if stamp is None:
            stamp = self._label(entry.stamp)
        if self.journal:
            own = stamp if entry.time == entry.stamp else self._label(entry.time)
            self.journal.append(str(own), entry.values, str(stamp), admission.withdrawn)
        self.dated = not isinstance(stamp, float)
        self.arrivals.append(time.monotonic())
        return self._answer(admission, stamp)

    def state(self, after: int) -> dict[str, Any]:
        """The last answer, its readings, and the quantities of the rows that came `after` so many."""
        live, readings = self.live, {}
        if live.admission:
            values = without_codes(live.admission.entry.values, *live.usual_range, live.codes)
            readings = dict(zip(live.channels.names, map(_plain, values.tolist()), strict=True))
        age = time.monotonic() - self.arrivals[-1] if self.arrivals else None
        fresh = self.count - after
        return {
            "run": self.run,
            "rows": self.count,
            "age": age,
            "stopped": age is None or age > self._patience(),
            "latest": self.latest,
            "readings": readings,
            "history": list(self.history)[-fresh:] if fresh > 0 else [],
        }

    def _patience(self) -> float:
        if len(self.arrivals) < 2:
            return FIRST_PATIENCE
        return max(STOPPED_AFTER * statistics.median(np.diff(self.arrivals).tolist()), LEAST_PATIENCE)

    def _answer(self, admission: Admission, stamp: Any) -> dict[str, Any]:
        latest = self.live.answer(admission)
        answer = {
            "time": stamp if isinstance(stamp, float) else stamp.isoformat(),
            "set_aside": latest["set_aside"],
            "unfamiliar": latest["unfamiliar"],
        }
        answer |= zip(self.columns, map(_plain, self.live.numbers(latest)), strict=True)
        self.history.append([admission.entry.time, *(answer[name] for name in self.live.quantities)])
        self.latest = answer
        self.count += 1
        return answer

    def _values(self, body: dict[str, Any]) -> np.ndarray:
        keys = tuple(body)
        match, values = self.live.match(keys, SOURCE), np.full(len(keys), np.nan)
        for at in match.columns[match.columns >= 0].tolist():
            value = body[keys[at]]
            if not isinstance(value, float | None):
                raise FullfieldError(f"{keys[at]} is {repr(value)[:SHOWN]}. Send a number, or null for none.")
            values[at] = np.nan if value is None else value
        return match(values)

    def _time_keys(self, body: dict[str, Any]) -> list[str]:
        """As in a table. Keys have no order, so none counts as the first column, where T is a time."""
        keys = ["", *(key for key in body if key not in self.channels)]
        return [keys[at] for at in time_columns(keys)]

    def _time(self, body: dict[str, Any], keys: list[str]) -> Any:
        """What `time` would hold: a date joined to its time of day, or a number in the training unit."""
        if not keys:
            return None
        given = body[keys[-1]]
        if len(keys) == 2 and isinstance(given, str) and seconds(given) is not None:
            return f"{body[keys[0]]} {given}"
        if isinstance(given, float) and abs(given) < MISSING_FROM and time_unit_of(keys[-1]):
            given = self.reader(keys[-1]).on_training_clock(given)
            return float(given) if isinstance(given, float) else given.isoformat()
        return given

    def _reader(self, key: str) -> TimeReader:
        return TimeReader(SOURCE, key, self.dates.calendar, 1.0, self.live.clock.attrs.get("units"))

    def _stamp(self, given: Any) -> Any:
        """A float, a date, or None. The log can hold only one of the two forms."""
        if given is None:
            return None
        if isinstance(given, float) and not self.dated and abs(given) < MISSING_FROM:
            return given
        if isinstance(given, str) and self.dated is not False and is_date(given):
            return self.dates.read_one([given], ".")
        date = "a date such as 2024-01-31T12:00:00Z"
        wanted = {True: date, False: "a number, as before", None: f"a number, or {date}"}[self.dated]
        raise FullfieldError(f"time is {repr(given)[:SHOWN]}. Send {wanted}.")

    def _label(self, number: float) -> Any:
        if not self.dated:
            return number
        return self.live.clock.coordinate(np.array([number]), dated=True).to_index()[0]

    def _logged(self, own: str, values: np.ndarray, stamp: str) -> tuple[Entry, Any]:
        labels = [self._stamp(cell if is_date(cell) else float(cell)) for cell in (stamp, own)]
        numbers = self.live.clock.numbers(labels).tolist()
        return Entry(numbers[0], numbers[1], values), labels[0]


def _plain(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None
