"""Rows of delimited text: finding the separator and the header among titles and units."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from fullfield.io.cells import clean
from fullfield.messages import FullfieldError, listing

MOST_TITLE_ROWS = 1000
_WORD = re.compile(r'"([^"]*)"|(\S+(?:\s+[\[(][^\s\])]*[\])])?)')
_QUOTED = re.compile(r'"[^"]*"')
_OPEN_CELL = re.compile(r'(?:^|[,;\t|]) ?"(?:[^"]|"")*\Z')
_MOST_LINES_IN_A_CELL = 5


def records(lines: Iterable[str]) -> Iterator[str]:
    """Lines, joined where a quoted cell goes on in the next one, as a wrapped heading does."""
    held: list[str] = []
    waiting = 0
    for line in lines:
        held.append(line)
        waiting = waiting + 1 if '"' not in line else 0
        text = "".join(held)
        if not (text.count('"') % 2 and _OPEN_CELL.search(text)):
            yield text
        elif waiting == _MOST_LINES_IN_A_CELL:  # a stray quote after all
            yield from held
        else:
            continue
        held = []
    yield from held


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


def split_to_fit(line: str, separator: str, count: int) -> list[str]:
    """A header's cells. Between spaces a heading may have several words, if that makes `count` of them."""
    cells = split(line, separator)
    if separator == " " and len(cells) != count:
        for gap in (r"\s{2,}", r"(?<=[\])])\s+"):  # wider gaps, or a unit at the end of each
            if len(headings := re.split(gap, line.strip())) == count:
                return headings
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


def bare_header(line: str) -> str:
    """NumPy, MATLAB and COMSOL write the header as a comment, and Fluent in brackets."""
    line = line.lstrip("#%\ufeff")
    return line.strip().removeprefix("(").removesuffix(")") if line.startswith('("') else line


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    known: int  # how many of the names are keywords

    @classmethod
    def of(cls, line: str, is_keyword: Callable[[str], bool]) -> "Header":
        """`line` as a header, split by the separator that shows the most keywords, then the most cells."""
        line = bare_header(line)
        options = []
        for separator in [mark for mark in "\t;,|" if mark in _QUOTED.sub("", line).strip()] or [" "]:
            names = split(line, separator)
            known = sum(map(is_keyword, names))
            options.append(cls(separator if len(names) > 1 or separator != " " else ",", names, known))
        padded = re.split(r" {2,}", line.strip())  # headings between spaces may hold a comma
        if len(padded) > 1 and any(map(is_keyword, padded)) and not any(option.known for option in options):
            return cls(" ", padded, sum(map(is_keyword, padded)))
        return max(options, key=lambda header: (header.known, len(header.names)))

    @property
    def usual_mark(self) -> str:
        """The decimal mark to assume where no number shows it: after semicolons, a comma is decimal too."""
        return "any" if self.separator == ";" else ""
