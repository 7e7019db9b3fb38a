"""What NetCDF and Zarr share: the CF conventions, through xarray."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.field.times import time_dimension, with_stated_times
from fullfield.io.fields.lazy import deferred
from fullfield.io.fields.names import restored
from fullfield.io.fields.validity import mask_invalid
from fullfield.io.fields.weather import with_fixed_positions, without_expver
from fullfield.messages import FullfieldError

_AXES = {"x": "X", "y": "Y", "z": "Z"}


def decode(opener: Callable[..., xr.Dataset], path: Path) -> xr.Dataset:
    raw = opener(chunks=None, cache=False, decode_cf=False)
    mask_invalid(raw)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        try:
            ds = xr.decode_cf(raw, decode_timedelta=False)
        except (ValueError, OverflowError):  # units such as "months since" name no exact date
            ds = xr.decode_cf(raw, decode_timedelta=False, decode_times=False)
    if not ds.data_vars:
        raise FullfieldError(f"{path} holds no variables at its top level.")
    for variable in ds.data_vars.variables.values():
        if variable.ndim and variable.dtype.kind in "fiu":
            fetch = partial(_fetch, variable.copy(deep=False))
            variable.data = deferred(fetch, variable.shape, variable.dtype, path)
    ds = with_stated_times(restored(ds))
    ds = with_fixed_positions(without_expver(ds, path), path)
    ds.set_close(raw.close)
    return ds


def _fetch(variable: xr.Variable, key: Key) -> np.ndarray:
    return variable[key].values


def describe(ds: xr.Dataset) -> xr.Dataset:
    """A copy with CF attributes, and without the packing and chunking of the file that it came from."""
    ds = ds.copy()
    ds.encoding = {}
    ds.attrs = storable({"Conventions": "CF-1.11", **ds.attrs})
    time = time_dimension(ds)
    for name, variable in ds.variables.items():
        dated = variable.dtype.kind in "MO"
        variable.encoding = {
            k: v for k, v in variable.encoding.items() if dated and k in ("units", "calendar")
        }
        if dated and "units" in variable.encoding:
            variable.encoding["dtype"] = np.dtype(float)  # new times need not be whole numbers of the unit
        variable.attrs = storable(variable.attrs)
        attrs = variable.attrs
        for link in ("bounds", "grid_mapping"):
            if link in attrs and attrs[link] not in ds.variables:
                del attrs[link]
        if name in ds.coords:
            variable.encoding["_FillValue"] = None
            if name == time or (name in _AXES and name in ds.dims):
                attrs.setdefault("axis", _AXES.get(str(name), "T"))
            continue
        # Limits that were stated for packed integers would hide good values from other readers.
        for stale in ("valid_range", "valid_min", "valid_max", "actual_range", "_FillValue", "missing_value"):
            attrs.pop(stale, None)
        if "standard_name" not in attrs:
            attrs.setdefault("long_name", str(name))
        if f"{name}_std" in ds.variables:
            attrs.setdefault("ancillary_variables", f"{name}_std")
    return ds


def storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(key): int(value) if isinstance(value, bool | np.bool_) else value
        for key, value in attrs.items()
        if value is not None
    }


def field_attrs(ds: xr.Dataset, name: str) -> dict[str, Any]:
    """The attributes of a field, with the list of its auxiliary coordinates."""
    field = ds[name]
    extra = " ".join(
        str(coord) for coord in field.coords if coord not in field.dims and " " not in str(coord)
    )
    return {**field.attrs, **({"coordinates": extra} if extra else {})}
