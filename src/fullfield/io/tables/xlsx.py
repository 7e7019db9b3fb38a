"""Excel workbooks, read as tab-separated text so that they share every rule with other tables."""

import datetime
import math
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from fullfield.io.cells import escape
from fullfield.messages import FullfieldError

MOST_UNPACKED_BYTES = 2 * 10**9
MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384


def read_sheets(path: Path) -> dict[str, str]:
    """The text of each visible sheet that holds anything, by its title."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 2 GB")
        sheets = {}
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which hold no values
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state them wrongly
                    sheets[sheet.title] = "".join("\t".join(map(_text, row)) + "\n" for row in sheet.values)
    except Exception as error:  # a damaged workbook fails in the zip, XML or spreadsheet layer
        raise FullfieldError(f"Cannot read {path}: {error}. Save it again as .xlsx or CSV.") from None
    return {title: text for title, text in sheets.items() if text.strip()}


def _text(value: object) -> str:
    if isinstance(value, str):
        text = escape(" ".join(value.splitlines()))
        return '"' + text.replace('"', '""') + '"' if '"' in text or "\t" in text else text
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return "" if value is None else str(value)


def write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if isinstance(value, float) and not math.isfinite(value):
            return None
        if isinstance(value, int | None):
            return value
        # Left to itself, openpyxl rounds floats to 16 digits and takes "=..." for a formula.
        typed = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        typed.data_type = "n" if isinstance(value, float) else "s"
        return typed

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(path)
