"""A reconstruction as a table."""

import pandas as pd
import xarray as xr

from fullfield.field import Clock
from fullfield.io.tables.logs import FLAGS, LOGGED_TIME
from fullfield.model.sites import MARK


def as_table(field: xr.Dataset, clock: Clock) -> pd.DataFrame:
    """A reconstruction at named points, or of quantities, laid out like readings; sample after sample."""
    if "sample" in field.dims:
        tables = [as_table(field.sel(sample=n), clock).assign(sample=n) for n in field["sample"].values]
        return pd.concat(tables).pipe(lambda table: table[["sample", *table.columns[:-1]]])
    at_points = [v for v in field if "point" in field[v].dims]
    names = field["name"].values.tolist() if at_points else []
    columns = {f"{name}.{v}": field[v].values[:, i] for i, name in enumerate(names) for v in at_points}
    columns |= {str(v): field[v].values for v in field if v not in at_points}
    columns |= {str(name): own.values for name, own in field.coords.items() if MARK in own.attrs}
    columns |= {name: field[name].values for name in (LOGGED_TIME, *FLAGS) if name in field.coords}
    return pd.DataFrame(columns, field[clock.dim].to_index().rename("time"))
