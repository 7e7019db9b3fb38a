"""Times written as dates or as clock readings."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.messages import FullfieldError

STANDARD_CALENDARS = (None, "standard", "gregorian", "proleptic_gregorian")
_CLOCK = re.compile(r"(\d{1,4}):(\d\d)(?::(\d\d))?([.,]\d+)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(.*)|(\d{4})-(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d.])(.*)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED = re.compile(rf"(?:[a-z]+,? )?(?:\d\w*\W*{_MONTH}|{_MONTH}\W+\d\w*)\W*\d\d.*", re.IGNORECASE)
_SEAM = re.compile(r"(?<=\d)(?:_|, ?)(?=\d\d?:)")  # between a date and its time
_DECIMAL_COMMA = re.compile(r"(?<=:\d\d),(?=\d)")
_COMPACT = re.compile(r"\d{8}T\d{4}.*")


def is_date(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED, _COMPACT))


def seconds(cell: str) -> float | None:
    """A clock reading (h:mm, h:mm:ss.f or mm:ss.f) in seconds, or None."""
    match = _CLOCK.fullmatch(cell)
    if not match:
        return None
    first, second, third, fraction, half = match.groups()
    hours, minutes, whole = (0, first, second) if fraction and not third else (first, second, third or 0)
    if half:
        hours = int(hours) % 12 + 12 * (half.lower() == "p")
    return float(f"{int(hours) * 3600 + int(minutes) * 60 + int(whole)}.{(fraction or '.0')[1:]}")


def _parsed(texts: pd.Series, day_first: bool) -> pd.Series:
    """NaT for what is no date. The format of the first is tried on all, which is many times quicker."""
    with warnings.catch_warnings(action="ignore"):  # that no one format fits
        dates = pd.to_datetime(texts, dayfirst=day_first, utc=True, errors="coerce")
        if dates.hasnans:
            dates = pd.to_datetime(texts, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    return dates


class DateReader:
    """Reads dates, and remembers the order of day and month once some date has shown it."""

    def __init__(self, source: str, calendar: str | None) -> None:
        self.source, self.calendar = source, calendar
        self.orders: set[str] = set()

    def __call__(self, cells: Sequence[str]) -> pd.Index:
        year_last = [_YEAR_LAST.fullmatch(cell) for cell in cells]
        day_first = self._is_day_first([match for match in year_last if match])
        written = pd.Series([_DECIMAL_COMMA.sub(".", _SEAM.sub(" ", cell)) for cell in cells])
        # Only where the year is last: pandas would turn 2024-01-02 round too.
        turned = np.array([day_first and bool(match) for match in year_last])
        parts = [_parsed(part, bool(turn)) for turn, part in written.groupby(turned)]
        dates = pd.DatetimeIndex(pd.concat(parts).sort_index())
        if self.calendar not in STANDARD_CALENDARS:
            known = np.where(dates.isna(), written, dates.strftime("%Y-%m-%d %H:%M:%S"))
            return xr.CFTimeIndex([self._in_calendar(text) for text in known])
        if dates.hasnans:
            raise self._invalid(cells[int(np.argmax(dates.isna()))])
        return dates.tz_localize(None)

    def _is_day_first(self, dates: list[re.Match[str]]) -> bool:
        for match in dates:
            if int(match[3]) > 12:
                self.orders.add("month")
            elif int(match[1]) > 12 or match[2] == ".":
                self.orders.add("day")
        unclear = next((match[0] for match in dates if int(match[1]) != int(match[3])), None)
        if unclear and len(self.orders) != 1:
            raise FullfieldError(
                f"{self.source}: cannot tell the order of day and month in {unclear!r}. "
                "Write the dates as year-month-day, such as 2024-01-31."
            )
        return "day" in self.orders

    def _in_calendar(self, text: str) -> object:
        try:
            return xr.date_range(
                text.removesuffix("Z"), periods=1, calendar=str(self.calendar), use_cftime=True
            )[0]
        except ValueError:
            raise self._invalid(text) from None

    def _invalid(self, cell: str) -> FullfieldError:
        return FullfieldError(
            f"{self.source}: {cell!r} is no date in the {self.calendar or 'standard'} calendar. "
            "Write times as numbers, or as 2024-01-31 12:00:00."
        )
