"""What one cell of a table means: a heading, a number or text."""

import math
import re
from collections.abc import Iterable

import numpy as np

from fullfield.messages import FullfieldError

MISSING_FROM = 1e30
_MISSING = re.compile(r"|[-–—?.]+|[+-]?nan|n/?a|n\.a\.|null|none|nat|<na>|#n/a", re.IGNORECASE)
_UNIT = re.compile(r"(.*\S)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\))", re.DOTALL)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:[.,' ]\d{3})+)([.,])\d+(?:[eEdD][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)")
_TYPESET = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def split_unit(heading: str) -> tuple[str, str]:
    """ "x [m]" or "x (m)" as ("x", "m")."""
    match = _UNIT.fullmatch(heading) if heading.endswith(("]", ")")) else None
    return (match[1], (match[2] or match[3] or "").strip()) if match else (heading, "")


def keyword(heading: str) -> str:
    return split_unit(heading)[0].casefold()


def escape(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) else text


def clean(cell: str) -> str:
    """A cell less its padding and the apostrophe that `escape` adds."""
    cell = cell.strip()
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell) else cell


def decimal_mark(cells: Iterable[str]) -> str:
    """The mark of the first cell that leaves no doubt ("0,5" but not "1,234"), or ""."""
    for cell in cells:
        cell = cell.strip().translate(_TYPESET)
        match = _DECIMAL.fullmatch(cell)
        if match and cell.count(match[1]) == 1 and not _EITHER.fullmatch(cell):
            return match[1]
    return ""


def number(cell: str, mark: str = ".") -> float | None:
    """The cell's value: NaN if it is missing, None if it is text.

    `mark` settles "1,234": it is the table's decimal mark, "any" if both are decimal, or "" if unknown.
    """
    cell = clean(cell).translate(_TYPESET)
    if _MISSING.fullmatch(cell):
        return math.nan
    grouped = _GROUPED.fullmatch(cell)
    if _EITHER.fullmatch(cell):
        if not mark and "," in cell:
            raise FullfieldError(
                f"the comma in {cell!r} could mark decimals or thousands. "
                "Save the numbers with decimal points and no thousands separator."
            )
        if mark not in (".", ",") or mark in cell:
            grouped = None
    if grouped:
        cell = cell.replace(grouped[1], "")
    cell = cell.lower().replace(",", ".").replace("d", "e")
    if not _PLAIN.fullmatch(cell):
        return None
    value = float(cell)
    return value if abs(value) < MISSING_FROM else math.nan


def numbers(cells: Iterable[str], mark: str, where: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, and which of its cells hold text instead."""
    cells = list(cells)
    mark = decimal_mark(cells) or mark
    try:
        values = [number(cell, mark) for cell in cells]
    except FullfieldError as error:
        raise FullfieldError(f"{where}: {error}") from None
    return np.array(values, dtype=float), np.array([value is None for value in values], dtype=bool)
