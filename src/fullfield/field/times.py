"""Finding the time axis of any Dataset, and the times that it states."""

import numpy as np
import pandas as pd
import xarray as xr

_DIMENSIONS = ("time", "t", "times", "snapshot", "frame", "step")
_VARIABLES = ("time", "times", "t", "valid_time", "sim_time", "ocean_time", "xtime")  # likeliest first


def time_dimension(data: xr.Dataset) -> str | None:
    def is_time(dim: str) -> bool:
        return dim.lower() in _DIMENSIONS or (dim in data.variables and _states_time(data.variables[dim]))

    return next((str(dim) for dim in data.dims if data.sizes[dim] and is_time(str(dim))), None)


def _states_time(variable: xr.Variable) -> bool:
    attrs = variable.attrs
    if variable.dtype.kind in "MO" and not isinstance(variable.values.flat[0], str | bytes):
        return True
    return (
        attrs.get("axis") == "T"
        or attrs.get("standard_name") == "time"
        or " since " in str(attrs.get("units"))
    )


def with_stated_times(data: xr.Dataset) -> xr.Dataset:
    """`data` with times along its time axis, if it keeps them in another variable than the axis' own."""
    dim = time_dimension(data)
    if dim and dim in data.coords and not _only_counts(data.variables[dim]):
        dates = _dates_in_text(data.variables[dim])
        return data if dates is None else data.assign_coords({dim: dates})
    for name in _candidates(data, dim):
        variable = data.variables[name].to_base_variable()
        times = (
            variable if variable.dtype.kind in "fiumM" or _states_time(variable) else _dates_in_text(variable)
        )
        if times is None or not pd.Index(times.values).is_unique:
            continue
        if name == "t" and not pd.Index(times.values).is_monotonic_increasing:  # it may be a temperature
            continue
        own = str(variable.dims[0])
        data = data.drop_vars([name, own], errors="ignore").assign_coords({own: times.load()})
        return data if dim or "time" in data.variables else data.rename({own: "time"})
    return data


def _only_counts(variable: xr.Variable) -> bool:
    """Frame or step numbers, as opposed to times."""
    return variable.dtype.kind in "iu" and "units" not in variable.attrs and variable.dims != ("time",)


def _candidates(data: xr.Dataset, dim: str | None) -> list[str]:
    """The variables that may hold the times of snapshots, likeliest first."""
    on_one_axis = {str(name): v for name, v in data.variables.items() if v.ndim == 1 and v.size}
    if dim:
        axes = {dim}
    else:  # of the axes of fields, those that lead and along which nothing but times and counts are listed
        leading = {field.dims[0] for field in data.data_vars.variables.values() if field.ndim > 1}
        axes = {
            str(axis) for axis in leading if axis not in data.coords or _only_counts(data.variables[axis])
        }
    found = {name: v for name, v in on_one_axis.items() if v.dims[0] in axes and name != v.dims[0]}
    named = [name for key in _VARIABLES for name in found if name.lower() == key and name != "T"]
    return named + [name for name, variable in found.items() if _states_time(variable)]


def _dates_in_text(variable: xr.Variable) -> xr.Variable | None:
    """Dates written out, year first, as in WRF's 2024-01-31_12:00:00."""
    if variable.dtype.kind not in "SUO" or not isinstance(variable.values.flat[0], str | bytes):
        return None
    text = np.char.replace(np.char.strip(variable.values.astype(str)), "_", " ")
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return None if dates.hasnans else xr.Variable(variable.dims, dates.tz_localize(None))
