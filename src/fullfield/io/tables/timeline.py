"""Placing rows of readings in time."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fullfield.field.clock import Clock
from fullfield.field.missing import MISSING_FROM
from fullfield.field.units import conversion, is_like, is_stated
from fullfield.io.cells import as_text, number, numbers
from fullfield.io.dates import STANDARD_CALENDARS, DateReader, is_date, seconds
from fullfield.io.headings import time_unit_of
from fullfield.messages import FullfieldError, note

_DAY = 86_400.0


class TimeReader:
    """Reads a column of times, or one of dates and one of times, as numbers, clock readings or dates."""

    def __init__(
        self, source: str, heading: str, calendar: str | None, time_scale: float, time_unit: str | None
    ) -> None:
        if not 0 < time_scale < math.inf:
            raise FullfieldError(f"The time scale must be a positive number, not {time_scale}.")
        self.source, self.dates = source, DateReader(source, calendar)
        self.heading, self.calendar, self.scale, self.training_unit = heading, calendar, time_scale, time_unit
        self.kind = ""
        self.last_clock: float | None = None
        self.clock_before: float | None = None  # of the row before the last

    def fresh(self) -> "TimeReader":
        """A reader of the same column that has seen no time yet."""
        return TimeReader(self.source, self.heading, self.calendar, self.scale, self.training_unit)

    def on_training_clock(self, times: Any) -> Any:
        """Plain times (an Index, or one number) as dates if the heading gives their origin; else scaled."""
        if " since " in self._unit:
            return self._dates(times * self.scale)
        if self.calendar:
            raise FullfieldError(
                f"{self.source} has plain numbers for times, and the training data has dates. Write dates, "
                "or give the origin in the heading, as in 'time [seconds since 1970-01-01]'."
            )
        return times * self._factor

    @cached_property
    def _unit(self) -> str:
        return "s" if self.kind == "clock times" else time_unit_of(self.heading)

    @cached_property
    def _factor(self) -> float:
        """`--time-scale` overrules the heading."""
        given, wanted = self._unit, self.training_unit
        if self.scale != 1 or not is_stated(given) or given == (wanted or "s"):
            return self.scale
        if not is_stated(wanted) and not is_like(given, "s"):
            note(f"{self.source}: {given!r} is no unit of time, so the times are used as they are.")
            return 1.0
        factor = conversion(given, wanted if is_stated(wanted) else "s", f"{self.source}: the time").factor
        if factor != 1:
            target = wanted or "s, which is assumed for the training data"
            note(f"{self.source}: converted the times from {given} to {target}.")
        return factor

    def _dates(self, times: Any) -> Any:
        attrs = {"units": self._unit, "calendar": self.calendar or "standard"}
        try:
            dates = Clock(dated=True, **attrs).coordinate(np.atleast_1d(times)).to_index()  # type: ignore[arg-type]
        except (ValueError, OverflowError):
            raise FullfieldError(
                f"{self.source}: cannot count these times in {self._unit!r}. "
                "Write the heading as in 'time [seconds since 1970-01-01]'."
            ) from None
        return dates if np.ndim(times) else dates[0]

    def read(self, columns: Sequence[pd.Series], mark: str) -> tuple[np.ndarray, pd.Index]:
        """Which rows have a time, and those times."""
        column = columns[-1]
        if column.dtype.kind == "m":
            column, self.kind = column.dt.total_seconds(), "clock times"
        if column.dtype.kind in "fiu":
            values = column.to_numpy(float, na_value=np.nan)
            timed = np.abs(values) < MISSING_FROM
            return timed, pd.Index(values[timed])
        first = column.iloc[0] if len(column) else None
        self.dates.calendar = self.dates.calendar or getattr(first, "calendar", None)
        iso = len(columns) == 1 and isinstance(first, str) and first[4:5] == first[7:8] == "-"
        if self.dates.calendar in STANDARD_CALENDARS and (iso or column.dtype.kind == "M"):
            with suppress(ValueError):  # other spellings are read cell by cell
                dates = pd.to_datetime(pd.Index(column), format="ISO8601", utc=True, cache=False)
                return dates.notna(), dates.dropna().tz_localize(None)
        return self._parse([as_text(column) for column in columns], mark)

    def read_one(self, cells: Sequence[str], mark: str) -> Any:
        """One row's time, or None. A wild one does not change how later rows are read."""
        if self.kind == "numbers" and (time := number(cells[-1], mark, self.source)) is not None:
            return None if math.isnan(time) else time
        if self.kind == "clock times" and (clock := seconds(cells[-1])) is not None and len(cells) == 1:
            return self._next_clock(clock)
        standard = self.dates.calendar in STANDARD_CALENDARS
        if self.kind == "dates" and standard and len(cells) == 1 and (date := _iso_date(cells[0])):
            return date
        orders = set(self.dates.orders)
        try:
            timed, times = self._parse([[cell] for cell in cells], mark)
        finally:
            self.dates.orders = orders or self.dates.orders  # the first order that shows is kept
        return times[0] if timed[0] else None

    def _next_clock(self, clock: float) -> float:
        """If it fits between the last two, the last was wild, and has not passed midnight."""
        before, last = self.clock_before, self.last_clock
        if before is not None and last is not None:
            self.last_clock = before
            time = float(self._past_midnight(np.array([clock]))[0])
            if before < time < last:
                return time
        self.clock_before = self.last_clock = last
        return float(self._past_midnight(np.array([clock]))[0])

    def _parse(self, columns: list[list[str]], mark: str) -> tuple[np.ndarray, pd.Index]:
        cells = columns[-1]
        if len(columns) == 2:
            cells = [
                f"{date.removesuffix(' 00:00:00')} {time}"
                if is_date(date) and seconds(time) is not None
                else time
                for date, time in zip(*columns, strict=True)
            ]
        dated = np.array([is_date(cell) for cell in cells], dtype=bool)
        rest = [cell for cell, date in zip(cells, dated, strict=True) if not date]
        values = numbers(rest, mark, f"{self.source}, time column")[0]
        clocks = np.array([seconds(cell) for cell in rest], dtype=float)
        for kind, present in [
            ("dates", dated),
            ("numbers", ~np.isnan(values)),
            ("clock times", ~np.isnan(clocks)),
        ]:
            if present.any():
                if self.kind not in ("", kind):
                    raise FullfieldError(
                        f"{self.source}: the times mix {self.kind} and {kind}. Use one form."
                    )
                self.kind = kind
        if dated.any():
            return dated, self.dates([cell for cell, date in zip(cells, dated, strict=True) if date])
        if self.kind == "clock times" and (timed := ~np.isnan(clocks)).any():
            return timed, pd.Index(self._past_midnight(clocks[timed]))
        return ~np.isnan(values), pd.Index(values[~np.isnan(values)])

    def _past_midnight(self, clocks: np.ndarray) -> np.ndarray:
        """A clock that falls back by more than half a day has passed midnight."""
        before = clocks[0] if self.last_clock is None else self.last_clock
        clocks = clocks + _DAY * (before // _DAY) * (clocks[0] < _DAY)
        clocks += _DAY * np.cumsum(np.diff(clocks, prepend=before) < -_DAY / 2)
        self.last_clock = clocks[-1]
        return clocks


def form_of(cells: Sequence[str], mark: str) -> str:
    """The `kind` of one row's time, or "" if it has none."""
    if is_date(cells[-1]):
        return "dates"
    if seconds(cells[-1]) is not None:
        return "dates" if len(cells) == 2 and is_date(cells[0]) else "clock times"
    time = number(cells[-1], mark)
    return "" if time is None or math.isnan(time) else "numbers"


def _iso_date(cell: str) -> pd.Timestamp | None:
    """The usual spelling, in UTC. For a single date, this is a hundred times quicker than pandas."""
    try:
        date = datetime.fromisoformat(cell)
        date = date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date
    except (ValueError, OverflowError):
        return None
    return pd.Timestamp(date) if is_date(cell) else None


def one_row_per_time(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Sort by time and merge rows that share one; refuse those that disagree, unless rounding is why."""
    if table.index.is_unique:
        return table if table.index.is_monotonic_increasing else table.sort_index()
    codes, times = pd.factorize(table.index, sort=True)
    groups = table.groupby(codes)
    merged = groups.min()
    clashes = (groups.max() > merged).to_numpy()
    if not clashes.any():
        return merged.set_axis(table.index.unique().sort_values())  # `times` is no CFTimeIndex
    if clashes.any(axis=1).sum() >= 3 and (even := _unrounded(table.index)) is not None:
        note(f"{source}: the times are rounded so far that they repeat; the rows are taken as evenly spaced.")
        return table.set_axis(even)
    row, column = np.argwhere(clashes)[0]
    raise FullfieldError(
        f"{source}: rows at time {times[row]} give different values for {table.columns[column]}. "
        "Remove the wrong row, or log the time with more digits."
    )


def _unrounded(index: pd.Index) -> pd.Index | None:
    """Evenly spaced times that round to `index`, if there are any."""
    if index.dtype.kind not in "fM" or not index.is_monotonic_increasing:
        return None
    dated = index.dtype.kind == "M"
    elapsed = np.asarray((index - index[0]).total_seconds() if dated else index - index[0])
    steps, rows = np.diff(elapsed), np.arange(len(index))
    resolution = steps.max()
    if (
        not resolution
        or not np.isclose(resolution, [10 ** np.round(np.log10(resolution)), 60], rtol=1e-3, atol=0).any()
    ):
        return None
    step = elapsed[-1] / rows[-1]
    if np.abs(step * rows - elapsed).max() > 0.501 * resolution:  # cut off rather than rounded, or jittering
        step, start = np.polyfit(rows, elapsed, 1)
        if np.abs(start + step * rows - elapsed).max() > 0.6 * resolution:
            return None
    return index[0] + pd.to_timedelta(step * rows, unit="s") if dated else pd.Index(index[0] + step * rows)
