"""Filling the gaps of a database."""

import xarray as xr

from fullfield.api.data import Source, open
from fullfield.field import Field
from fullfield.methods.repair import fill


def repair(data: Source, *, std: bool = False, seed: int = 0) -> xr.Dataset:
    """`data` with its gaps filled. Valid values stay as they are, and points that never have one stay masked.

    `std` adds error bars. The attributes `filled_share` and, on each variable, `fill_error_percent` say how
    much was filled, and its expected error relative to the fluctuations.
    """
    source = open(data)
    field = Field.of(source)
    names = field.layout.with_error_bars() if std else field.layout.variables
    filled, layout = fill(field, std=std, seed=seed), field.layout
    arrays = dict(zip(names, [*filled.field.read(), *(filled.std or [])], strict=True))
    result = layout.dataset(arrays, layout.clock.coordinate(field.times))
    for name, error in filled.error.items():
        result[name].attrs["fill_error_percent"] = 100 * error
    if field.runs.any():
        result.coords["run"] = layout.clock.dim, field.runs
    if layout.clock.dim not in source[layout.variables[0]].dims:
        result = result.squeeze(layout.clock.dim, drop=layout.clock.dim not in source.coords)
    return result.assign_attrs(source.attrs | {"filled_share": filled.share})
