"""Rows of delimited text: finding the separator and the header among titles and units."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fullfield.io.cells import clean
from fullfield.messages import FullfieldError, listing

MOST_TITLE_ROWS = 1000
_WORD = re.compile(r'"([^"]*)"|(\S+(?:\s+[\[(][^\s\])]*[\])])?)')


def split(line: str, separator: str) -> list[str]:
    """A line's cells, less the empty ones at its end."""
    if separator == " ":
        return [clean(quoted or word) for quoted, word in _WORD.findall(line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    except csv.Error:
        cells = None
    cells = [clean(cell) for cell in cells or line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def split_all(text: str, separator: str, source: str) -> list[list[str]]:
    """The cells of each row that has any. A quoted cell may span lines."""
    if separator == " ":
        return [cells for line in text.split("\n") if (cells := split(line, separator))]
    try:
        # A quote that is never closed swallows the extra last row.
        *rows, last = csv.reader(io.StringIO(text + "\nend"), delimiter=separator, skipinitialspace=True)
    except csv.Error:
        last = []
    if last != ["end"]:
        raise unclosed_quote(source)
    return [[cell.strip() for cell in row] for row in rows if row]


def unclosed_quote(source: str) -> FullfieldError:
    return FullfieldError(f"{source}: a quote is never closed. Close or remove it.")


def wrong_width(source: str, row: str) -> FullfieldError:
    return FullfieldError(
        f"{source}: {row} does not have one cell for each heading. "
        "With decimal commas, separate cells by semicolons; between spaces, write NaN for an empty cell."
    )


def refuse_repeats(names: Iterable[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise FullfieldError(f"{source}: more than one column is headed {listing(repeated)}. Keep one.")


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    known: int  # how many of the names are keywords

    @classmethod
    def of(cls, line: str, is_keyword: Callable[[str], bool]) -> "Header":
        """`line` as a header, split by the separator that shows the most keywords, then the most cells."""
        line = line.lstrip("#%\ufeff")  # NumPy and MATLAB write the header as a comment
        options = []
        for separator in [mark for mark in "\t;,|" if mark in line.strip()] or [" "]:
            names = split(line, separator)
            known = sum(map(is_keyword, names))
            options.append(cls(separator if len(names) > 1 or separator != " " else ",", names, known))
        return max(options, key=lambda header: (header.known, len(header.names)))

    @property
    def usual_mark(self) -> str:
        """The decimal mark to assume where no number shows it: after semicolons, a comma is decimal too."""
        return "any" if self.separator == ";" else ""
