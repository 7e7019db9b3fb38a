"""Delimited text with a time column, whole or row by row: the layout that both share."""

import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.field.runs import CASE_AXES
from fullfield.io.cells import COMMENT, decimal_mark, keyword, number, with_unit
from fullfield.io.dates import is_date, seconds
from fullfield.io.delimited import (
    MOST_TITLE_ROWS,
    Header,
    bare_header,
    records,
    refuse_repeats,
    split,
    split_to_fit,
    unclosed_quote,
    wrong_width,
)
from fullfield.io.headings import is_counter, is_time_heading, time_columns
from fullfield.io.tables.labview import SIGNATURE
from fullfield.io.tables.sensors import MOST_BYTES
from fullfield.io.text import decode
from fullfield.messages import FullfieldError, note

FLAGS = "set_aside", "unfamiliar"  # the last columns of every table of results
LOGGED_TIME = "logged_time"  # the logger's own stamps, where a table's times run on through a reset
_WORDS = re.compile(r"[^\W\d_eE]")
_HEAD_BYTES = 2**20
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}


def is_time(cell: str) -> bool:
    value = number(cell)
    return is_date(cell) or seconds(cell) is not None if value is None else not math.isnan(value)


def is_reading(heading: str) -> bool:
    """Whether a column may be a channel. Counts of steps, and our own marks on a table, are not."""
    return heading not in ("", *FLAGS, LOGGED_TIME) and not is_counter(heading)


def is_case(heading: str) -> bool:
    """Whether it heads the names of cases, in a table with no times."""
    return heading.lower() in CASE_AXES


class NoTimeColumn(FullfieldError):
    pass


def no_time_column(source: str) -> NoTimeColumn:
    return NoTimeColumn(f"{source} has no time column. Readings need a header such as time,a.u,a.v.")


@dataclass
class LogFormat:
    header: Header
    times: list[int]
    skipped: int  # lines before the first row of data
    first: str  # that row
    untimed: int  # rows between the header and that one that hold numbers

    @classmethod
    def find(
        cls, lines: Iterable[str], source: str, has_channels: Callable[[list[str]], bool] | None = None
    ) -> "LogFormat":
        """Read up to the first row of data: the first with a time below a heading that says so.

        A header with no time will do if it `has_channels`, and a row of numbers comes below it.
        """
        header, heading, times, skipped = None, "", [], 0
        untimed: Header | None = None
        below: list[list[str]] = []  # the rows between the header and the data
        for line in itertools.islice(records(lines), MOST_TITLE_ROWS):
            if header:
                cells = split(line, header.separator)
                fitted = _fitted(header, heading, len(cells))
                own = time_columns(fitted.names)
                needed = len(fitted.names) if header.separator == " " else own[-1] + 1
                if len(cells) >= needed and is_time(cells[own[-1]]):
                    refuse_repeats(fitted.names, source)
                    headed = _with_units(fitted, below[0]) if below else fitted
                    return cls(headed, own, skipped, line, sum(map(_has_values, below)))
                below += [cells] if cells else []
            elif untimed and _is_case_row(untimed, line):
                refuse_repeats(untimed.names, source)
                return cls(untimed, [], skipped, line, 0)
            skipped += line.count("\n")
            if not _WORDS.search(line):  # wide rows of numbers are slow to split
                continue
            candidate = Header.of(line, is_time_heading)
            if candidate.known and len(candidate.names) > 1 and (found := time_columns(candidate.names)):
                header, heading, times, below = candidate, bare_header(line), found, []
            elif has_channels and has_channels(candidate.names):
                untimed = candidate
        if header:
            raise FullfieldError(
                f"{source} has no row with a time under {header.names[times[-1]]!r}. "
                "Write times as numbers, or as 2024-01-31 12:00:00."
            )
        raise no_time_column(source)

    def report_untimed(self, source: str) -> None:
        if self.untimed:
            note(f"{source}: left out {self.untimed} row(s) with no time, above the first that has one.")

    def is_cut(self, line: str, source: str) -> bool:
        """Whether a logger stopped in the middle of this line, so that its last number may be cut too."""
        if line.endswith("\n") or not line.strip():
            return False
        if cut := self.width(line) < min(self.width(self.first), len(self.header.names)):
            note(f"{source}: left out the last line, which is incomplete.")
        return cut

    def width(self, line: str) -> int:
        return len(line.split()) if self.header.separator == " " else line.count(self.header.separator) + 1

    def refuse_gaps(self, line: str, source: str) -> None:
        """Between spaces an empty cell leaves no trace, and later values would slip into its column."""
        cells = line.split() if self.header.separator == " " else []
        if 0 < len(cells) < len(self.header.names) and is_time(cells[0]):
            raise wrong_width(source, f"the row that starts with {cells[0]}")


def _fitted(header: Header, line: str, count: int) -> Header:
    """Between spaces, headings of several words show only against the `count` of cells in a row."""
    if header.separator != " " or count < 2:
        return header
    names = split_to_fit(line, " ", count)
    return replace(header, names=names) if time_columns(names) else header


def _is_case_row(header: Header, line: str) -> bool:
    cells = zip(header.names, split(line, header.separator), strict=False)
    values = [number(cell, "any") for name, cell in cells if is_reading(name) and not is_case(name)]
    return bool(values) and None not in values


def _has_values(row: list[str]) -> bool:
    """A 1 alone may be a unit."""
    return not COMMENT.match(row[0]) and any(cell != "1" and is_time(cell) for cell in row)


def _with_units(header: Header, row: list[str]) -> Header:
    """The header with the units of the row below it, if that has neither numbers nor a comment."""
    fits = len(row) == len(header.names) or (len(row) < len(header.names) and header.separator != " ")
    if not fits or COMMENT.match(row[0]) or _has_values(row):
        return header
    pairs = itertools.zip_longest(header.names, row, fillvalue="")
    return replace(header, names=[with_unit(name, unit) for name, unit in pairs])


def lines_of(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def read_log(text: str, source: str) -> tuple[pd.DataFrame, str]:
    """The columns, as numbers where they plainly are and else as text, and the decimal mark."""
    layout = LogFormat.find(lines_of(text), source)
    start, last = sum(map(len, itertools.islice(lines_of(text), layout.skipped))), text.rfind("\n") + 1
    body = text[start : last if layout.is_cut(text[last:], source) else None]
    try:
        table, mark = _parse(io.BytesIO(body.encode()), layout, lines_of(body), source, low_memory=False)
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise wrong_width(source, f"line {layout.skipped + int(found[1])}") from None
        raise unclosed_quote(source) from None
    if _may_have_gaps(table, layout):
        for line in lines_of(body):
            layout.refuse_gaps(line, source)
    layout.report_untimed(source)
    return table, mark


def _may_have_gaps(table: pd.DataFrame, layout: LogFormat) -> bool:
    """Between spaces, a row that lacks a cell leaves the last column empty."""
    return layout.header.separator == " " and table.iloc[:, len(layout.header.names) - 1].hasnans


def read_tidy_log(path: Path) -> tuple[pd.DataFrame, str] | None:
    """As `read_log`, for a large and tidy file that pandas can take straight from the disk; else None."""
    with suppress(OSError, ValueError), warnings.catch_warnings(action="ignore"):
        if not _HEAD_BYTES < path.stat().st_size <= MOST_BYTES:
            return None
        with path.open("rb") as file:
            head = decode(b"".join(file.readlines(_HEAD_BYTES // 8) + file.readlines(1)))
            file.seek(-1, io.SEEK_END)
            ended = file.read() == b"\n"
        layout = LogFormat.find(lines_of(head), path.name)
        *titles, _ = head.split("\n", layout.skipped)
        plain = not any(line.count('"') % 2 or "\r" in line[:-1] for line in titles)
        if ended and plain and not head.startswith(SIGNATURE):
            rows = itertools.islice(lines_of(head), layout.skipped, None)
            options: dict[str, object] = {"skiprows": layout.skipped, "compression": None}
            if re.match(r"\d{4}-\d\d-\d\d", layout.first) and layout.times == [0]:
                options |= {"parse_dates": [0], "date_format": "ISO8601"}
            table, mark = _parse(path, layout, rows, path.name, **options)
            mixed = np.dtype(object) in set(table.dtypes)  # read as numbers in one chunk, as text in another
            if not mixed and not _may_have_gaps(table, layout):
                layout.report_untimed(path.name)
                return table, mark
    return None


def _parse(
    file: Path | io.BytesIO, layout: LogFormat, rows: Iterable[str], source: str, **options: object
) -> tuple[pd.DataFrame, str]:
    names, separator = layout.header.names, layout.header.separator
    sample = list(itertools.islice(rows, 1 + 20_000 // len(names)))
    single_spaces = separator == " " and all(
        row.split() == row.rstrip("\r\n").split(" ") for row in sample
    )  # quicker to parse
    mark = decimal_mark(cell for row in sample for cell in split(row, separator)) or layout.header.usual_mark
    width = max(len(names), layout.width(layout.first)) + 1  # one to spare, for a separator that ends a row
    if labels := {at: str for at, name in enumerate(names) if keyword(name) in ("name", "variable")}:
        options |= {
            "dtype": labels,
            "keep_default_na": False,
            "na_values": ["", "NaN"],
        }  # keep "007" and "NA"
    table = pd.read_csv(
        file,
        sep=r"\s+" if separator == " " and not single_spaces else separator,
        header=None,
        names=range(width),
        decimal="," if mark == "," != separator else ".",
        skipinitialspace=True,
        **_EXACT,
        **options,
    )
    for at in range(len(names), width):
        if (row := table[at].first_valid_index()) is not None:
            raise wrong_width(source, f"the row that starts with {table.iloc[row, 0]}")
    table.columns = names + [""] * (width - len(names))
    return table, mark
