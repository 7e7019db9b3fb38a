"""Putting one Dataset into the units of another."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import mapped
from fullfield.field.missing import Markers
from fullfield.field.units import Conversion, conversion, is_like
from fullfield.messages import remark


def in_units(data: xr.Dataset, units: Mapping[str, Any], source: object) -> xr.Dataset:
    """`data` with the named variables and coordinates in those `units`, still unread. `u_std` follows `u`."""
    for name, unit in units.items():
        if name not in data.variables:
            continue
        given = data.variables[name].attrs.get("units")
        convert = conversion(given, unit, f"{source}: {name}")
        if not convert:
            continue
        remark(source, f"converted {name} from {given} to {unit}")
        data = _converted(data, name, convert, unit, source)
        if f"{name}_std" in data.variables and f"{name}_std" not in units:
            data = _converted(data, f"{name}_std", Conversion(convert.factor), unit, source)
    return data


def _converted(data: xr.Dataset, name: str, convert: Conversion, unit: str, source: object) -> xr.Dataset:
    variable = data.variables[name].to_base_variable()
    attrs = variable.attrs | {"units": unit}
    if name in data.coords:
        return data.assign_coords({name: (variable.dims, convert(variable.values.astype(float)), attrs)})
    markers = Markers([variable], f"{source}, {name}")
    result = mapped(variable, partial(_clean_and_convert, markers, convert))
    result.attrs = attrs
    return data.assign({name: result})


def _clean_and_convert(markers: Markers, convert: Conversion, values: np.ndarray) -> np.ndarray:
    return convert(markers.clean(values))  # once scaled, a −999 would pass for a true value


def units_of(variables: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(name): item.attrs["units"] for name, item in variables.items() if "units" in item.attrs}


def in_one_length(data: xr.Dataset, source: object) -> xr.Dataset:
    """x, y and z in one unit, so that distances mean something. A grid's height keeps its own."""
    axes = [axis for axis in "xyz" if axis in data.coords and not (axis == "z" and axis in data.dims)]
    units = units_of({axis: data.variables[axis] for axis in axes})
    if len(set(map(str, units.values()))) < 2:
        return data
    lengths = [axis for axis, unit in units.items() if is_like(unit, "m")]
    return in_units(data, dict.fromkeys(lengths, units[lengths[0]]), source)
