"""Sensor tables and lists of points in; any table out."""

import csv
import re
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import pandas as pd

from fullfield.field.units import is_stated
from fullfield.io.cells import (
    COMMENT,
    as_text,
    clean,
    decimal_mark,
    escape,
    keyword,
    number,
    numbers,
    split_unit,
    with_unit,
)
from fullfield.io.delimited import MOST_TITLE_ROWS, Header, refuse_repeats, split_all, wrong_width
from fullfield.io.output import whole
from fullfield.io.tables import probes, rigs, xlsx
from fullfield.io.text import read_text
from fullfield.messages import FullfieldError, listing, note

Table: TypeAlias = str | Path | pd.DataFrame
MOST_BYTES = 4 * 10**9
_OWN_COLUMNS = ("name", "variable", "noise")
_NUMERIC = ("x", "y", "z", "lat", "lon", "latitude", "longitude", "noise", "cost")
_NO_NAME = re.compile(r"|-|[\[(].*|units?:?|text|string", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|mean|average|avg|mittelwert|min|max|count)\s*(?:[:(].*)?",
    re.IGNORECASE,
)
_AXIS_LIMITS = re.compile(r"[^\s=]+\s*=")
_ROUNDING = 0.01  # relative: a sheet shows its statistics with few digits
_KEYWORDS = frozenset([*_OWN_COLUMNS, *_NUMERIC, "case", "region"])


def table_text(path: Path, wanted: Callable[[str], bool]) -> str:
    """The text of a table file; of a workbook, the first sheet that is `wanted`."""
    if path.is_dir():
        raise FullfieldError(f"{path} is a folder with no probe files. Give a table, or postProcessing/NAME.")
    if path.suffix.lower() in (".xls", ".ods"):
        raise FullfieldError(f"{path}: {path.suffix} files cannot be read. Save it as .xlsx or CSV.")
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise FullfieldError(f"{path} is larger than 4 GB. Split it, or stream its rows from standard input.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = xlsx.read_sheets(path)
        titles = [title for title in sheets if wanted(sheets[title])] or list(sheets)
        if len(titles) > 1:
            note(f"{path.name}: read the sheet {titles[0]!r}, and not {listing(map(repr, titles[1:]))}.")
        text = sheets[titles[0]] if titles else ""
    else:
        text = read_text(path).rstrip("\0\x1a")  # left by a power cut, or by DOS
    if not text or text.isspace():
        raise FullfieldError(f"{path} is empty.")
    if "\0" in text:
        raise FullfieldError(f"{path} is not a text table. Save it as CSV (UTF-8) or .xlsx.")
    return text


def read_sensors(source: Table) -> pd.DataFrame:
    """A sensor table or a list of points: `name`, optionally `variable` and `noise`, and its other columns.

    `attrs["units"]` holds the units that the headings gave, and `attrs["source"]` the file's name.
    """
    if not isinstance(source, pd.DataFrame) and probes.is_probes(path := Path(source)):
        raw, mark, label = probes.read_probes(path)[0], ".", path.name
    else:
        raw, mark, label = read_cells(source, "the sensor table", "name,x,y")
    units = dict(raw.attrs.get("units", {}))
    if raw.empty:
        raise FullfieldError(
            f"{label} lists no sensors. It needs a header such as name,x,y and a row for each."
        )
    headings = [split_unit(clean(str(heading))) for heading in raw.columns]
    names = [name.lower() if name.lower() in _OWN_COLUMNS else name for name, _ in headings]
    refuse_repeats(names, label)
    units |= {name: unit for name, (_, unit) in zip(names, headings, strict=True) if is_stated(unit)}
    table = pd.DataFrame(
        {name: _typed(name, raw.iloc[:, at], mark, label) for at, name in enumerate(names) if name},
        pd.RangeIndex(len(raw)),
    )
    given = table.pop("name").tolist() if "name" in table else [""] * len(table)
    if summaries := _summary_rows(table, given):
        rows = listing(given[at] or "the last row" for at in summaries)
        note(f"{label}: left out {rows}, which sums up the rows above.")
        table, given = table[: summaries[0]], given[: summaries[0]]
    taken = set(given)
    spare = (name for count in range(1, 2 * len(table) + 1) if (name := f"s{count}") not in taken)
    table.insert(0, "name", [name or next(spare) for name in given])
    table.attrs = {"source": label, "units": units}
    return table


def read_cells(source: Table, what: str, example: str) -> tuple[pd.DataFrame, str, str]:
    """Any table with a header and no times: its cells, its decimal mark, and its name for messages."""
    if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() in rigs.PARQUET:
        source = rigs.read_parquet(Path(source))
    if isinstance(source, pd.DataFrame):
        raw = source.reset_index() if any(set(source.index.names) - set(source.columns)) else source
        return raw, ".", source.attrs.get("source", what)
    path = Path(source)
    text = table_text(path, lambda text: _find_header(text)[0].known > 0)
    return *_read_cells(text, path.name, example), path.name


def region_column(table: pd.DataFrame) -> str | None:
    """One of numbers is a label, or a coordinate."""
    return next((name for name in table.select_dtypes(exclude="number") if name.lower() == "region"), None)


def region_texts(table: pd.DataFrame) -> list[str]:
    """What each row of a sensor table has for a region, or ""."""
    if (column := region_column(table)) is None:
        return [""] * len(table)
    return ["" if _is_missing(cell) else cell for cell in as_text(table[column])]


def has_coordinates(table: pd.DataFrame) -> np.ndarray:
    """Whether each row has a number that may be one, as far as can be told without the data."""
    values = table.select_dtypes("number")
    others = [name for name in values if name.lower() not in ("noise", "cost")]
    return values[others].notna().to_numpy().any(1)


def _is_missing(cell: str) -> bool:
    value = number(cell, "any")
    return value is not None and bool(np.isnan(value))


def _summary_rows(table: pd.DataFrame, names: list[str]) -> list[int]:
    """The last rows, if they are named like "Total" and hold nothing but statistics of their columns."""
    values = table.select_dtypes("number")
    if region_texts(table[-1:])[0] and not has_coordinates(table[-1:])[0]:
        return []  # a sensor that averages over a region may well be called "mean"
    if len(names) > 2 and all(names[:-1]) and not names[-1]:  # a row of sums with no label
        return [len(names) - 1] if values.size and np.allclose(values.iloc[-1], values[:-1].sum()) else []
    first = len(names)
    while first > 1 and _SUMMARY.fullmatch(names[first - 1]):
        first -= 1
    for start in range(first, len(names)):
        above, below = values[:start], values[start:].to_numpy(float)
        statistics = np.array([above.sum(), above.mean(), above.min(), above.max(), above.count()], float)
        explained = np.isclose(below, statistics[:, None], rtol=_ROUNDING, atol=1e-9).any(0)
        if (explained | np.isnan(below)).all():
            return list(range(start, len(names)))
    return []


def _typed(name: str, column: pd.Series, mark: str, source: str) -> np.ndarray | list[str]:
    if name in ("name", "variable"):
        return as_text(column)
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    cells = as_text(column)
    values, is_text = numbers(cells, mark, f"{source}, column {name}")
    if not is_text.any():
        return values
    if name.lower() in _NUMERIC:
        row = int(np.argmax(is_text))
        raise FullfieldError(
            f"{source}: {name} is {cells[row]!r} for sensor {row + 1}. Give a number, or leave it empty."
        )
    return cells


def _is_keyword(heading: str) -> bool:
    return keyword(heading) in _KEYWORDS


def _find_header(text: str) -> tuple[Header, int]:
    """The line that looks most like a header, and its index."""
    headers = [Header.of(line, _is_keyword) for line in text.split("\n", MOST_TITLE_ROWS)[:MOST_TITLE_ROWS]]

    def likeness(at: int) -> tuple[bool, int, int]:
        header = headers[at]
        words = sum(number(name) is None for name in header.names)
        prose = header.separator == " " and 2 * header.known < words
        return not prose and header.known > 0, header.known * (not prose), words * (not prose)

    at = max((at for at, header in enumerate(headers) if header.names), key=likeness, default=0)
    return headers[at], at


def _read_cells(text: str, source: str, example: str) -> tuple[pd.DataFrame, str]:
    """The cells under the header as text, and the decimal mark."""
    header, at = _find_header(text)
    names, body = header.names, "".join(text.split("\n", at + 1)[at + 1 :])
    if all(number(name) is not None for name in names) or (not header.known and decimal_mark(names)):
        raise FullfieldError(f"{source} has no header. Add a first row such as {example}.")
    rows = []
    for cells in split_all(body, header.separator, source):
        is_comment = COMMENT.match(cells[0]) and not cells[0][1:].isdigit()  # "#3" is a name
        cells = _with_whole_region(cells, names)
        cells += [""] * (len(names) - len(cells))
        if is_comment or cells[: len(names)] == names or not "".join(cells).strip("-=`"):
            continue
        if any(cells[len(names) :]) or (header.separator == " " and not cells[len(names) - 1] and cells[1]):
            raise wrong_width(source, f"the row of {cells[0]!r}")
        rows.append(cells[: len(names)])
    if rows and _is_unit_row(rows[0], names):
        names = list(map(with_unit, names, rows.pop(0)))
    numeric = [at for at, name in enumerate(names) if keyword(name) != "name"]
    mark = decimal_mark(row[at] for row in rows for at in numeric) or header.usual_mark
    return pd.DataFrame(rows, columns=names, dtype=object), mark


def _with_whole_region(cells: list[str], names: list[str]) -> list[str]:
    """Without quotes, x=0:2,y=:1 is split into cells."""
    first = next((at for at, name in enumerate(names[: len(cells)]) if keyword(name) == "region"), None)
    if first is None:
        return cells
    after = first
    while after < len(cells) and _AXIS_LIMITS.match(cells[after]):
        after += 1
    return [*cells[:first], ",".join(cells[first:after]), *cells[after:]] if after > first else cells


def _is_unit_row(cells: list[str], names: list[str]) -> bool:
    """Whether the row has neither a number nor a sensor's name, and a word where a number belongs."""
    row = {keyword(name): cell for name, cell in zip(names, cells, strict=True)}
    if any(re.match(r"[-+.]*\d", cell) for cell in cells) or not _NO_NAME.fullmatch(row.get("name", "")):
        return False
    texts = ("name", "variable", "region")
    return any(number(cell) is None for key, cell in row.items() if key not in texts)


def write_table(
    table: pd.DataFrame,
    path: str | Path,
    inputs: Iterable[str | Path] = (),
    more: Iterable[pd.DataFrame] = (),
) -> None:
    """Write .csv, .tsv or .xlsx, whole or not at all. A named index becomes the first column.

    The rows of any `more` tables follow, and in a text file need not all be in memory.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx"):
        raise FullfieldError(f"Cannot write a table as {path.name}. End the name in .csv, .tsv or .xlsx.")
    table = _with_index(pd.concat([table, *more]) if suffix == ".xlsx" else table)
    if suffix == ".xlsx" and (len(table) >= xlsx.MOST_ROWS or table.shape[1] > xlsx.MOST_COLUMNS):
        raise FullfieldError(
            f"{path.name}: {len(table)} × {table.shape[1]} cells do not fit a sheet. Use .csv."
        )
    with whole(path, inputs=tuple(inputs), size=4 * table.size) as temporary:
        if suffix == ".xlsx":
            xlsx.write_sheet(temporary, _rows(table, str))
        else:
            with temporary.open("w", encoding="utf-8", newline="") as file:
                print_table(table, file, "," if suffix == ".csv" else "\t", more)


def print_table(
    table: pd.DataFrame, file: IO[str], separator: str = ",", more: Iterable[pd.DataFrame] = ()
) -> None:
    """Write delimited text in which no name passes for a formula."""
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerows(_rows(_with_index(table), escape))
    for later in more:
        writer.writerows(islice(_rows(_with_index(later), escape), 1, None))


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.name is None or table.index.name in table.columns:
        return table
    return pd.concat([table.index.to_frame(index=False), table.reset_index(drop=True)], axis=1)


def _rows(table: pd.DataFrame, guard: Callable[[str], str]) -> Iterable[list[object]]:
    yield [guard(str(name)) for name in table.columns]
    texts = [at for at, dtype in enumerate(table.dtypes) if dtype.kind == "O"]
    step = 1 + 10**6 // max(1, table.shape[1])
    for start in range(0, len(table), step):
        for row in table.iloc[start : start + step].to_numpy(object, na_value=None).tolist():
            for at in texts:
                row[at] = guard(row[at]) if isinstance(row[at], str) else row[at]
            yield row
