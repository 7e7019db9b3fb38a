"""What a Dataset says of its runs: their names, and the numbers that tell them apart."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field.times import time_dimension
from fullfield.field.understand import source_of

CASE_AXES = "case", "cases", "run", "runs"
COUNTERS = (
    *CASE_AXES,
    "member",
    "realization",
    "number",
    "ensemble",
    "seed",
    "index",
    "id",
    "source",
    "units",
)
POSITIONS = "x", "y", "z", "lon", "lat", "longitude", "latitude"
# As an axis, these are directions too. As one number for a run, a height may well be a parameter.
DIRECTIONS = (
    *POSITIONS,
    "point",
    "r",
    "theta",
    "phi",
    "depth",
    "height",
    "altitude",
    "level",
    "lev",
    "plev",
    "layer",
)
TIMES = "time", "t", "step", "iteration", "frame", "snapshot"


def is_parameter(name: object) -> bool:
    """Whether a coordinate of that name may be one."""
    return str(name).lower() not in (*COUNTERS, *POSITIONS, *TIMES)


def field_axes(data: xr.Dataset) -> list[str]:
    """Those of a Dataset of fields, but for time and any along which a mesh lists its points."""
    listed = {
        dim
        for name, c in data.coords.items()
        if name not in c.dims and str(name).lower() in POSITIONS
        for dim in c.dims
    }
    dims = next(iter(data.data_vars.values())).dims
    return [str(dim) for dim in dims if dim != time_dimension(data) and dim not in listed]


def split(data: xr.Dataset, parameter_axes: Iterable[str] = ()) -> list[xr.Dataset]:
    """A run for each place along those axes, and along any that counts cases."""
    axes = [dim for dim in field_axes(data) if dim.lower() in CASE_AXES or dim in parameter_axes]
    if not axes or len(axes) == len(next(iter(data.data_vars.values())).dims):
        return [data]
    places = product(*(range(data.sizes[axis]) for axis in axes))
    return [data.isel(dict(zip(axes, place, strict=True))) for place in places]


def numbered(data: xr.Dataset) -> xr.Dataset:
    """Steady cases along an axis as times from 0, as a reconstruction of their readings has them."""
    axes = [dim for dim in field_axes(data) if dim.lower() in CASE_AXES]
    if len(axes) != 1 or time_dimension(data):
        return data
    renamed = data.rename({axes[0]: "time"}).assign_coords(time=np.arange(float(data.sizes[axes[0]])))
    renamed.encoding = data.encoding
    return renamed


def described(data: xr.Dataset, runs: np.ndarray) -> list[dict[str, Any]]:
    """For each run: its `source`, its name as a `case`, the numbers that are constant within every run, and
    their `units`. `runs` labels the snapshots of the data."""
    first, time = np.unique(runs, return_index=True)[1], time_dimension(data)
    columns: dict[str, Any] = {"source": [source_of(data)] * len(first), "case": [""] * len(first)}
    units = {}
    for name, coordinate in data.coords.variables.items():
        if name == time or coordinate.dims not in ((), (time,)):
            continue
        values = np.broadcast_to(coordinate.values, runs.shape)
        if str(name).lower() in CASE_AXES:
            if values.dtype.kind not in "fiu" or not any(columns["case"]):  # a name says more than a number
                columns["case"] = values[first].astype(str).tolist()
        elif is_parameter(name) and values.dtype.kind in "fiu" and (values == values[first][runs]).all():
            columns[str(name)], units[name] = values[first].astype(float), coordinate.attrs.get("units", "")
    return [dict(zip(columns, row, strict=True), units=units) for row in zip(*columns.values(), strict=True)]


def names_of(table: pd.DataFrame) -> list[str]:
    """For each of the `described` runs, the shortest of its possible names that tell them all apart."""
    paths = [Path(source) for source in table["source"]]
    options = [path.name for path in paths], [path.parent.name for path in paths], list(table["source"])
    stated = table["case"].tolist()
    named = (names for names in (stated, *options) if all(names) and len(set(names)) == len(names))
    return next(named, [str(number) for number in range(len(table))])
