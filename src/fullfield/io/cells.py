"""What one cell of a table means: a heading, a number or text."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fullfield.field.missing import MISSING_FROM
from fullfield.messages import FullfieldError, note

_MISSING = re.compile(r"|[-–—?.]+|[+-]?nan|n/?a|n\.a\.|null|none|nat|<na>|#n/a", re.IGNORECASE)
_UNIT = re.compile(r"(.*\S)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\))", re.DOTALL)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:[.,' ]\d{3})+)([.,])\d+(?:[eEdD][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_TYPESET = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
# In any language, as in #DIV/0!, #¿NOMBRE? or #N/A; and the ##### of a column that is too narrow.
SPREADSHEET_ERROR = r"#(?:[¡¿]?[A-ZÀ-ÞА-Я/]{3,}0?[!?]|N/[ABD]|NV|\u041d/Д|#{2,}(?=[,;\t] *[-+.\d]))"
COMMENT = re.compile(rf"(?<!#)(?!{SPREADSHEET_ERROR})#.*")
_FORMULA = re.compile(r"'*\s*[=+\-@#]")


def split_unit(heading: str) -> tuple[str, str]:
    """A heading such as "x [m]" or "x (m)" as its name and its unit."""
    match = _UNIT.fullmatch(heading) if heading.endswith(("]", ")")) else None
    return (match[1], (match[2] or match[3] or "").strip()) if match else (heading, "")


def with_unit(heading: str, unit: str) -> str:
    """A heading with the unit from the row below it, unless it has one."""
    unit = unit[1:-1] if unit[:1] + unit[-1:] in ("[]", "()") else unit
    if not heading or not unit.strip("-") or split_unit(heading)[1]:
        return heading
    return f"{heading} [{unit}]" if "(" in unit else f"{heading} ({unit})"  # such a row may hold remarks too


def keyword(heading: str) -> str:
    return split_unit(heading)[0].casefold()


def escape(text: str) -> str:
    """Text that would pass for a formula or a comment gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) else text


def clean(cell: str) -> str:
    """A cell less its padding and the apostrophe that `escape` adds."""
    cell = cell.strip()
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell) else cell


def as_text(column: pd.Series) -> list[str]:
    return [clean(str(cell)) for cell in column.astype(object).to_numpy(na_value="")]


def decimal_mark(cells: Iterable[str]) -> str:
    """The mark of the first cell that leaves no doubt ("0,5" but not "1,234"), or ""."""
    for cell in cells:
        if "." in cell or "," in cell:
            cell = cell.strip().translate(_TYPESET)
            match = _DECIMAL.fullmatch(cell)
            if match and cell.count(match[1]) == 1 and not _EITHER.fullmatch(cell):
                return match[1]
    return ""


def number(cell: str, mark: str = ".", where: str = "") -> float | None:
    """The cell's value: NaN if it is missing, None if it is text.

    `mark` settles "1,234": it is the table's decimal mark, "any" if both are decimal, or "" if unknown.
    """
    if "_" in cell:  # which Python's float would skip
        return None
    value = None if mark == "," else _float(cell)
    return _float(_respelled(cell, mark, where)) if value is None else value


def _float(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if abs(value) < MISSING_FROM else math.nan


def _respelled(cell: str, mark: str, where: str) -> str:
    cell = clean(cell).translate(_TYPESET)
    if _MISSING.fullmatch(cell):
        return "nan"
    if _EITHER.fullmatch(cell) and not _has_thousands(cell, mark):
        if not mark and "," in cell:
            raise FullfieldError(
                f"{where}: the comma in {cell!r} could mark decimals or thousands. "
                "Save the numbers with decimal points and no thousands separator."
            )
    elif grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    return cell.lower().replace(",", ".").replace("d", "e")  # Fortran writes 1D-3


def _has_thousands(cell: str, mark: str) -> bool:
    return mark in (".", ",") and mark not in cell and bool(_EITHER.fullmatch(cell))


def numbers(cells: Iterable[str], mark: str, where: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, and which of its cells hold text instead."""
    cells = list(cells)
    mark = decimal_mark(cells) or mark
    if doubtful := next((cell for cell in cells if _has_thousands(cell, mark)), None):
        note(f"{where}: read {doubtful!r} as {number(doubtful, mark):g}, since {mark!r} marks the decimals.")
    values = [number(cell, mark, where) for cell in cells]
    return np.array(values, dtype=float), np.array([value is None for value in values], dtype=bool)
