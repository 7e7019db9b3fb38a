"""The table of a family's runs: a column for each parameter, and perhaps one of their names."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fullfield.field.runs import COUNTERS
from fullfield.field.units import is_stated
from fullfield.io.cells import as_text, clean, numbers, split_unit
from fullfield.io.delimited import refuse_repeats
from fullfield.io.tables.sensors import Table, read_cells
from fullfield.messages import FullfieldError

_ROW_NUMBERS = re.compile(rf"|#|no\.?|nr\.?|unnamed: 0|{'|'.join(COUNTERS)}", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ +\S.*")


@dataclass(frozen=True)
class CaseTable:
    source: str
    numbers: pd.DataFrame
    units: dict[str, str]
    labels: dict[str, list[str]]  # the columns that may name the runs, with any headed `case` first


def read_cases(source: Table) -> CaseTable:
    raw, mark, label = read_cells(source, "the table of cases", "case,fan,Q")
    if raw.empty:
        raise FullfieldError(
            f"{label} lists no cases. It needs a header such as case,fan,Q and a row for each run."
        )
    headings = [split_unit(clean(str(heading))) for heading in raw.columns]
    refuse_repeats([name for name, _ in headings], label)
    table, labels = pd.DataFrame(index=pd.RangeIndex(len(raw))), dict[str, list[str]]()
    for at, (name, _) in enumerate(headings):
        cells = as_text(raw.iloc[:, at])
        values = _numbers(raw.iloc[:, at], mark, f"{label}, column {name}")
        if name.lower() == "case":
            labels = {"case": cells} | labels
        elif all(map(_WITH_UNIT.fullmatch, cells)) and np.isnan(values).all():
            raise FullfieldError(
                f"{label}: {name} has cells such as {cells[0]!r}. Put the unit in its heading, in []."
            )
        elif np.isnan(values).all():
            labels[f"column {at}"] = cells
        elif not _ROW_NUMBERS.fullmatch(name):
            table[name] = values
    return CaseTable(label, table, {name: unit for name, unit in headings if is_stated(unit)}, labels)


def _numbers(column: pd.Series, mark: str, source: str) -> np.ndarray:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    return numbers(as_text(column), mark, source)[0]
