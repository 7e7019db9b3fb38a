"""What CF calls missing and xarray does not: values outside the valid range, and the default fill."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import Key, on_demand


def mask_invalid(raw: xr.Dataset) -> None:
    """Make such values fill values, in a Dataset that is not yet decoded: the limits apply as stored."""
    every = [raw.attrs, *(variable.attrs for variable in raw.variables.values())]
    coordinates = {name for attrs in every for name in str(attrs.get("coordinates", "")).split()}
    for name, variable in raw.data_vars.variables.items():
        if variable.ndim and variable.dtype.kind in "fiu" and name not in coordinates:
            _mask(variable)


def _mask(variable: xr.Variable) -> None:
    attrs, dtype = variable.attrs, variable.dtype
    unsigned = str(attrs.get("_Unsigned")).lower() == "true" and dtype.kind == "i"
    meant = np.dtype(f"u{dtype.itemsize}") if unsigned else dtype
    limits = _limits(attrs, dtype, meant)
    # Bytes have no default fill, and that of floats is so large that it is missing anyway.
    has_default = dtype.kind != "f" and dtype.itemsize > 1 and variable.ndim > 1 and not unsigned
    if has_default or limits:
        attrs.setdefault("_FillValue", np.nan if dtype.kind == "f" else _default_fill(dtype))
    if limits:
        fetch = partial(_valid, variable.copy(deep=False), meant, limits, attrs["_FillValue"])
        variable.data = on_demand(fetch, variable.shape, dtype)


def _limits(attrs: dict[str, Any], dtype: np.dtype, meant: np.dtype) -> tuple[float, float] | None:
    low, high = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    if low is None and high is None:
        return None
    limits = np.array([-np.inf if low is None else low, np.inf if high is None else high], float)
    if dtype.kind == "f":
        limits = limits.astype(dtype)
    elif np.asarray(high if low is None else low).dtype.kind == "f":
        # Real limits on packed integers are, against the convention, in unpacked units.
        limits = np.sort((limits - attrs.get("add_offset", 0)) / attrs.get("scale_factor", 1)).round()
    elif meant != dtype:
        limits[np.isfinite(limits) & (limits < 0)] += 256.0**dtype.itemsize
    return limits[0], limits[1]


def _default_fill(dtype: np.dtype) -> Any:
    from netCDF4 import default_fillvals

    return dtype.type(default_fillvals[dtype.str[1:]])


def _valid(variable: xr.Variable, meant: np.dtype, limits: tuple[float, float], fill: Any, key: Key) -> Any:
    values = variable[key].values
    compared = values.astype(meant, copy=False)
    return np.where((compared < limits[0]) | (compared > limits[1]), fill, values)
