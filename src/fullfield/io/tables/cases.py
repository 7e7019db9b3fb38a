"""The table of a family's runs: a column for each parameter, and perhaps one of their names."""

import numpy as np
import pandas as pd

from fullfield.field.runs import COUNTERS
from fullfield.field.units import is_stated
from fullfield.io.cells import as_text, clean, numbers, split_unit
from fullfield.io.delimited import refuse_repeats
from fullfield.io.tables.sensors import Table, read_cells
from fullfield.messages import FullfieldError, listing, note

NAMES = "case", "name", "run", "folder", "file"  # headings of the runs' names, likeliest first


def read_cases(source: Table) -> pd.DataFrame:
    """Float columns and, if the runs are named, `case`. `attrs` has the `units` and the `source`."""
    raw, mark, label = read_cells(source, "the table of cases", "case,fan,Q")
    if raw.empty:
        raise FullfieldError(
            f"{label} lists no cases. It needs a header such as case,fan,Q and a row for each run."
        )
    headings = [split_unit(clean(str(heading))) for heading in raw.columns]
    refuse_repeats([name for name, _ in headings], label)
    lowered = [name.lower() for name, _ in headings]
    named = next((lowered.index(word) for word in NAMES if word in lowered), None)
    table, left_out = pd.DataFrame(index=pd.RangeIndex(len(raw))), []
    for at, (name, _) in enumerate(headings):
        column = raw.iloc[:, at]
        if at == named:
            table["case"] = as_text(column)
        elif name and name.lower() not in COUNTERS and name != "Unnamed: 0":
            values = _numbers(column, mark, f"{label}, column {name}")
            if np.isnan(values).all():
                left_out.append(name)
            else:
                table[name] = values
    if left_out:
        note(f"{label}: left out {listing(left_out)}, holding no numbers.")
    table.attrs = {"source": label, "units": {name: unit for name, unit in headings if is_stated(unit)}}
    return table


def _numbers(column: pd.Series, mark: str, source: str) -> np.ndarray:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    return numbers(as_text(column), mark, source)[0]
