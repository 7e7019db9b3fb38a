"""Delimited text with a row for each point: CSV exports of solvers, and OpenPIV."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.io import cells
from fullfield.io.delimited import split, split_to_fit
from fullfield.io.fields import piv
from fullfield.io.fields.zones import Zone, axis_of, lattice, rows
from fullfield.io.headings import is_time_heading
from fullfield.messages import FullfieldError, listing

_SEPARATORS = "\t;, "  # in order of precedence: a comma beside a tab or a semicolon marks decimals
_NUMBER = re.compile(
    r"[-+]?(?:[\d.,]*\d[.,]?(?:e[-+]?\d+)?|nan|inf)|" + cells.SPREADSHEET_ERROR, re.IGNORECASE
)
_NO_VALUE = ("", "na", "n/a", "null", "none")
_RAW_SURFACE = re.compile(r"#\s*\S+\s+(?:FACE|POINT)_DATA")  # OpenFOAM, which heads a component U_x


def parse(text: str, source: Path, names: tuple[str, ...]) -> Zone:
    """`names` replace the headings, or stand in for them."""
    above, separator, start = _first_row(text, source)
    body = text[start:]
    comma = (
        separator != "," and "," in body and cells.decimal_mark(re.split(r"[\s;|]+", body[: 2**16])) != "."
    )
    table = rows(body, separator, "," if comma else ".", source)
    headings = list(names) or _headings(above, separator, len(table), source)
    while len(table) > len(headings) and pd.isna(table[-1]).all():  # a separator ends each row
        table.pop()
    columns = [_numeric(column, "," if comma else ".", source) for column in table]
    kind = "OpenPIV" if headings[:4] == ["x", "y", "u", "v"] and above[-1:] and "#" in above[-1] else "CSV"
    if guessed := not headings:
        numeric = [column for column in columns if column is not None]
        if not (4 <= len(numeric) == len(columns) <= 6 and lattice({"x": numeric[0], "y": numeric[1]})):
            raise FullfieldError(
                f"{source} has no heading with x, y or z, and is no complete PIV grid. "
                f"Name its {len(columns)} columns, as in --names x,y,z,p."
            )
        kind, headings = piv.guessed_headings(numeric, source.name)
    if len(headings) != len(columns):
        raise FullfieldError(f"{source} has {len(columns)} columns but {len(headings)} names for them.")
    for heading, column, given in zip(headings, columns, table, strict=True):
        if column is None and axis_of(heading):
            raise FullfieldError(
                f"{source}: {heading} holds text such as {str(given[0])[:40]!r}. Give numbers."
            )
        if column is None and is_time_heading(heading):
            _refuse_dates(heading, given, source)
    kept = [
        (heading, column) for heading, column in zip(headings, columns, strict=True) if column is not None
    ]
    remarks = [f"it has no headings, so its columns are taken as {listing(headings)}"] if guessed else []
    if texts := [heading for heading, column in zip(headings, columns, strict=True) if column is None]:
        remarks.append(f"left out {listing(texts)}, holding text")
    if "#" in body and re.search(cells.SPREADSHEET_ERROR, body):
        remarks.append("spreadsheet errors such as #DIV/0! count as missing")
    if above and above[0].startswith("PIVlab"):
        kind = "PIVlab"
    if above and _RAW_SURFACE.match(above[0]):
        kept = [(re.sub(r"_([xyz]{1,2})$", r"\1", heading), column) for heading, column in kept]
    headings, values = [heading for heading, _ in kept], [column for _, column in kept]
    return Zone(kind, headings, values, guessed=guessed, remarks=tuple(remarks))


def _first_row(text: str, source: object) -> tuple[list[str], str, int]:
    """The lines above the first row of numbers, its separator and where it starts."""
    above: list[str] = []
    for line in re.finditer(r".+", text[: 2**18]):
        marks = "" if cells.COMMENT.match(line[0]) else _SEPARATORS
        for separator in [mark for mark in marks if mark in line[0].strip()][:1]:
            words = [word for word in split(line[0], separator) if word.lower() not in _NO_VALUE]
            numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
            if numbers >= max(2, len(words) / 2):
                return above, separator, line.start()
        above += [line[0]] if line[0].strip() else []
    raise FullfieldError(f"{source} has no rows of numbers: a field needs positions and values in each row.")


def _headings(above: list[str], separator: str, count: int, source: Path) -> list[str]:
    for at in reversed(range(len(above))):
        for mark in (separator, ",", " "):
            line = above[at].lstrip("#%").lstrip(" ")
            headings = split_to_fit(line, mark, count)
            if len(headings) > 1 and (any(map(axis_of, headings)) or (at == 0 and len(headings) == count)):
                units = split(above[at + 1], mark) if at + 1 < len(above) else []
                return _with_units(headings, units, source) if len(units) == len(headings) else headings
    return []


def _with_units(headings: list[str], row: list[str], source: Path) -> list[str]:
    """A row that is mostly text gives the units, unless it has a position. A unit may be 1."""
    pairs = list(zip(headings, row, strict=True))
    if any(axis_of(heading) and cell != "1" and _NUMBER.fullmatch(cell) for heading, cell in pairs):
        raise FullfieldError(
            f"{source}: data row 1 holds text ({listing(row)}). Give numbers, or leave those cells empty."
        )
    return [cells.with_unit(heading, unit) for heading, unit in pairs]


def _refuse_dates(heading: str, column: np.ndarray, source: Path) -> None:
    """Were such a column left out, its snapshots would merge into one."""
    counts = pd.Series(column).value_counts()
    if len(counts) > 1 and counts.min() == counts.max() > 1:
        raise FullfieldError(
            f"{source}: {heading} holds text such as {str(column[0])[:40]!r}. Give the times as numbers."
        )


def _numeric(column: np.ndarray, mark: str, source: object) -> np.ndarray | None:
    """None for a column of labels."""
    if column.dtype.kind == "f":
        return column
    values, is_text = cells.numbers(map(str, column), mark, str(source))
    if is_text.mean() > 0.5:
        return None
    if is_text.any():
        row = int(is_text.argmax())
        raise FullfieldError(f"{source}: {str(column[row])[:40]!r} in data row {row + 1} is not a number.")
    return values
