"""Delimited text with a time column, whole or row by row: the layout that both share."""

import io
import itertools
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from fullfield.io.cells import decimal_mark, keyword, number
from fullfield.io.dates import is_date, seconds
from fullfield.io.delimited import Header, split
from fullfield.io.tables import MOST_TITLE_ROWS, refuse_repeats, surplus_cells
from fullfield.messages import FullfieldError, note

# In order of preference.
TIME_NAMES = ("time", "timestamp", "time stamp", "datetime", "date time", "date/time", "date_time")
TIME_NAMES += ("time_s", "time/s", "elapsed time", "flow-time", "zeit", "temps", "tiempo", "date", "t")
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}


def time_columns(names: list[str]) -> list[int]:
    """The column of times, after that of dates if there are both; empty if there is none."""
    keys = [keyword(name) for name in names]
    if "t" in names:
        keys = [key if key != "t" or name == "t" else "" for key, name in zip(keys, names, strict=True)]
    found = next(([keys.index(name)] for name in TIME_NAMES if name in keys), [])
    return [keys.index("date"), *found] if "date" in keys and keys[found[0]] == "time" else found


def is_time(cell: str) -> bool:
    value = number(cell)
    return is_date(cell) or seconds(cell) is not None if value is None else not math.isnan(value)


def no_time_column(source: str) -> FullfieldError:
    return FullfieldError(f"{source} has no time column. Readings need a header such as time,a.u,a.v.")


@dataclass
class Layout:
    header: Header
    times: list[int]
    skipped: int  # lines before the first row of data
    first: str  # that row

    @classmethod
    def find(cls, lines: Iterable[str], source: str) -> "Layout":
        """Read up to the first row of data: the first with a time below a heading that says so."""
        header, times = None, []
        for at, line in enumerate(itertools.islice(lines, MOST_TITLE_ROWS)):
            if header:
                cells = split(line, header.separator)
                if times[-1] < len(cells) and is_time(cells[times[-1]]):
                    refuse_repeats(header.names, source)
                    return cls(header, times, at, line)
            candidate = Header.of(line, frozenset(TIME_NAMES))
            if candidate.known and len(candidate.names) > 1:
                header, times = candidate, time_columns(candidate.names)
        if header:
            raise FullfieldError(
                f"{source} has no row with a time under {header.names[times[-1]]!r}. "
                "Write times as numbers, or as 2024-01-31 12:00:00."
            )
        raise no_time_column(source)

    def is_cut(self, line: str, source: str) -> bool:
        """Whether a logger stopped in the middle of this line, so that its last number may be cut too."""
        separator = self.header.separator
        count = (lambda row: len(row.split())) if separator == " " else (lambda row: row.count(separator))
        cut = not line.endswith("\n") and bool(line.strip()) and count(line) < count(self.first)
        if cut := cut and len(split(line, separator)) < len(self.header.names):
            note(f"{source}: left out the last line, which is incomplete.")
        return cut


def lines_of(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def read_log(text: str, source: str) -> tuple[pd.DataFrame, str]:
    """The columns, as numbers where they plainly are and else as text, and the decimal mark."""
    layout = Layout.find(lines_of(text), source)
    names, separator = layout.header.names, layout.header.separator
    start, last = sum(map(len, itertools.islice(lines_of(text), layout.skipped))), text.rfind("\n") + 1
    body = text[start : last if layout.is_cut(text[last:], source) else None]
    sample = itertools.islice(lines_of(body), 1 + 20_000 // len(names))
    mark = (
        decimal_mark(cell for line in sample for cell in split(line, separator)) or layout.header.usual_mark
    )
    width = max(
        len(names), layout.first.count(separator) + 1 if separator != " " else len(layout.first.split())
    )
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            table = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                names=range(width + 1),
                decimal="," if mark == "," != separator else ".",
                skipinitialspace=True,
                low_memory=False,
                **_EXACT,
            )
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise surplus_cells(source, f"line {layout.skipped + int(line[1])}") from None
        raise FullfieldError(f"{source}: a quote is never closed. Close or remove it.") from None
    surplus = table.iloc[:, len(names) :].dropna(how="all")
    if len(surplus):
        raise surplus_cells(source, f"the row that starts with {table.iloc[surplus.index[0], 0]}")
    return table.iloc[:, : len(names)].set_axis(names, axis=1), mark
