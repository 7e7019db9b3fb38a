"""Habits of weather models' NetCDF files that would otherwise be misread."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from fullfield.field.geography import find_geographic
from fullfield.field.lazy import Key, on_demand
from fullfield.field.times import time_dimension
from fullfield.messages import remark


def without_expver(ds: xr.Dataset, path: Path) -> xr.Dataset:
    """ERA5 lays its final and its provisional data side by side along `expver`; each time is in one."""
    if "expver" not in ds.dims:
        return ds
    remark(path, "merged the versions along expver, taking the first that has a value")
    merged = ds.isel(expver=0, drop=True)
    for name, variable in ds.data_vars.variables.items():
        if "expver" in variable.dims and variable.dtype.kind == "f":
            versions = [variable.isel(expver=n) for n in range(ds.sizes["expver"])]
            fetch = partial(_first_value, versions)
            merged.variables[name].data = on_demand(fetch, versions[0].shape, variable.dtype)
    return merged


def _first_value(versions: list[xr.Variable], key: Key) -> np.ndarray:
    values = versions[0][key].values
    for version in versions[1:]:
        values = np.where(np.isnan(values), version[key].values, values)
    return values


def with_fixed_positions(ds: xr.Dataset, path: Path) -> xr.Dataset:
    """WRF repeats its longitudes and latitudes at every time."""
    time = time_dimension(ds)
    repeated = [str(name) for name, v in ds.variables.items() if time in v.dims and v.ndim > 1]
    for name in repeated:
        if any(find_geographic(ds, [name], kind) for kind in ("longitude", "latitude")):
            first, last = (ds.variables[name].isel({time: n}).load() for n in (0, -1))
            if first.equals(last):
                ds = ds.drop_vars(name).assign_coords({name: first})
            else:
                remark(path, f"{name} changes in time, so it gives no positions")
    return ds
