"""Filling the gaps of a database, and replacing its spurious values."""

import numpy as np
import xarray as xr

from fullfield.api.data import Source, open
from fullfield.field import Field
from fullfield.messages import note
from fullfield.methods.repair import Filled, fill
from fullfield.methods.repair.filling import check_size
from fullfield.methods.repair.outliers import counted, find_outliers, without
from fullfield.methods.repair.spot_check import suspected_in


def repair(data: Source, *, std: bool = False, outliers: bool = False, seed: int = 0) -> xr.Dataset:
    """`data` with its gaps filled. Valid values stay as they are, and points that never have one stay masked.

    Nothing is learnt from spurious vectors. `outliers` replaces them too, and the spurious values of scalars.
    `std` adds error bars.
    The attributes `outlier_share`, `filled_share` and, on each variable, `fill_error_percent` say how much
    was spurious, how much was filled, and its expected error relative to the fluctuations.
    """
    source = open(data)
    field = Field.of(source)
    names = field.layout.with_error_bars() if std else field.layout.variables
    check_size(field)
    field, layout = field.loaded(), field.layout
    filled, spurious = _filled(field, std, outliers, seed)
    arrays = dict(zip(names, [*filled.field.read(), *(filled.std or [])], strict=True))
    result = layout.dataset(arrays, layout.clock.coordinate(field.times))
    for name, error in filled.error.items():
        result[name].attrs["fill_error_percent"] = 100 * error
    if field.runs.any():
        result.coords["run"] = layout.clock.dim, field.runs
    if layout.clock.dim not in source[layout.variables[0]].dims:
        result = result.squeeze(layout.clock.dim, drop=layout.clock.dim not in source.coords)
    return result.assign_attrs(source.attrs | {"filled_share": filled.share, "outlier_share": spurious})


def _filled(field: Field, std: bool, replacing: bool, seed: int) -> tuple[Filled, float]:
    """Also the share of the values that are spurious."""
    searching = replacing or suspected_in(field, seed)
    outliers = find_outliers(field, thorough=replacing) if searching else np.zeros(1, bool)
    if not outliers.any():
        return fill(field, std=std, seed=seed), 0.0
    if replacing:
        note(f"{counted(field, outliers)}, which are replaced.")
        return fill(without(field, outliers), std=std, seed=seed), float(outliers.mean())
    note(f"{counted(field, outliers)}, which are kept but not learnt from; --outliers replaces them.")
    return fill(field, std=std, seed=seed, ignored=outliers), float(outliers.mean())
