"""Times written as dates or as clock readings."""

import datetime
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fullfield.messages import FullfieldError

STANDARD_CALENDARS = (None, "standard", "gregorian", "proleptic_gregorian")
_CLOCK = re.compile(r"(\d{1,4}):(\d\d)(?::(\d\d))?([.,]\d+)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(.*)|(\d{4})-(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d.])(.*)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED = re.compile(rf"(?:[a-z]+,? )?(?:\d\w*\W*{_MONTH}|{_MONTH}\W+\d\w*)\W*\d\d.*", re.IGNORECASE)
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


class DateReader:
    """Reads dates, and remembers the order of day and month once some date has shown it."""

    def __init__(self, source: str, calendar: str | None) -> None:
        self.source, self.calendar = source, calendar
        self.orders: set[str] = set()

    def __call__(self, cells: Sequence[str]) -> pd.Index:
        for match in filter(None, map(_YEAR_LAST.fullmatch, cells)):
            if int(match[3]) > 12:
                self.orders.add("month")
            elif int(match[1]) > 12 or match[2] == ".":
                self.orders.add("day")
        written = [self._year_first(cell) for cell in cells]
        if self.calendar not in STANDARD_CALENDARS:
            from xarray import CFTimeIndex

            return CFTimeIndex([self._in_calendar(cell) for cell in written])
        dates = pd.to_datetime(written, format="mixed", utc=True, errors="coerce")
        if dates.hasnans:
            raise self._invalid(cells[int(np.argmax(dates.isna()))])
        return dates.tz_localize(None)

    def _year_first(self, cell: str) -> str:
        if match := _YEAR_LAST.fullmatch(cell):
            day, _, month, year, rest = match.groups()
            if len(self.orders) != 1 and int(day) != int(month):
                raise FullfieldError(
                    f"{self.source}: cannot tell the order of day and month in {cell!r}. "
                    "Write the dates as year-month-day, such as 2024-01-31."
                )
            if "month" in self.orders:
                day, month = month, day
            if len(year) == 2:
                year = ("19" if int(year) > 68 else "20") + year
        elif (match := _YEAR_FIRST.fullmatch(cell)) and match[1]:
            year, month, day, rest = match.groups()[:4]
        else:
            return cell
        clock = re.sub(r"(?<=:\d\d),(?=\d)", ".", rest.lstrip("T_, "))
        return f"{year}-{month:0>2}-{day:0>2} {clock}".strip()

    def _in_calendar(self, cell: str) -> object:
        import cftime

        date, _, clock = cell.removesuffix("Z").partition(" ")
        try:
            year, month, day = map(int, [*date.split("-"), "1"][:3])
            midnight = cftime.datetime(year, month, day, calendar=str(self.calendar))
            return midnight + datetime.timedelta(seconds=seconds(clock or "0:00"))  # type: ignore[arg-type]
        except (ValueError, TypeError):
            raise self._invalid(cell) from None

    def _invalid(self, cell: str) -> FullfieldError:
        return FullfieldError(
            f"{self.source}: {cell!r} is no date in the {self.calendar or 'standard'} calendar. "
            "Write times as numbers, or as 2024-01-31 12:00:00."
        )
