"""Rows of delimited text: finding the separator and the header among titles and units."""

import csv
import re
from dataclasses import dataclass

from fullfield.io.cells import clean, keyword

SEPARATORS = ("\t", ";", ",", "|", " ")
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


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    known: int  # how many of the names are keywords

    @classmethod
    def of(cls, line: str, keywords: frozenset[str]) -> "Header":
        """`line` as a header, split by the separator that shows the most keywords, then the most cells."""
        line = line.lstrip("#%\ufeff")  # NumPy and MATLAB write the header as a comment
        options = []
        for separator in [mark for mark in SEPARATORS[:-1] if mark in line.strip()] or [" "]:
            names = split(line, separator)
            known = sum(keyword(name) in keywords for name in names)
            options.append(cls(separator if len(names) > 1 or separator != " " else ",", names, known))
        return max(options, key=lambda header: (header.known, len(header.names)))

    @property
    def usual_mark(self) -> str:
        """The decimal mark to assume where no number shows it: after semicolons, a comma is decimal too."""
        return "any" if self.separator == ";" else ""
