"""The one place where times and axes that a file does not state are made up, and the user is told so.

A reader gives a coordinate only for what its file states. It reports what it guesses or leaves out
with `messages.remark`, and `formats.open_field` gathers those, so that each is said once.
"""

import numpy as np
import xarray as xr

from fullfield.field.runs import CASE_AXES
from fullfield.field.times import time_dimension, with_stated_times
from fullfield.field.understand import position_variables
from fullfield.io.fields.hints import Hints
from fullfield.messages import listing, remark

STEP_AGREES = 1e-3  # relative: stated times are rounded


def completed(ds: xr.Dataset, hints: Hints, source: object) -> xr.Dataset:
    """`ds` with a coordinate for its time, and for each axis that nothing else describes."""
    encoding, ds = ds.encoding, with_stated_times(ds)
    time = time_dimension(ds)
    coords = _times(ds, time, hints, source) if time else {}
    coords |= _axes(ds, time, hints, source)
    ds = ds.assign_coords(coords) if coords else ds
    ds.encoding = encoding
    return ds


def _times(ds: xr.Dataset, time: str, hints: Hints, source: object) -> dict[str, np.ndarray]:
    if time in ds.coords:
        if hints.dt and not _counts_in(ds.variables[time].values, hints.dt):
            remark(source, "keeps its own times: --dt is for data that has none")
        return {}
    if not hints.dt and ds.sizes[time] > 1 and "run" not in ds.coords:
        remark(source, "no times are stated, so the snapshots are counted from 0; --dt gives the step")
    return {time: np.arange(ds.sizes[time]) * (hints.dt or 1.0)}


def _counts_in(times: np.ndarray, dt: float) -> bool:
    return times.dtype.kind in "fiu" and np.allclose(np.diff(times), dt, STEP_AGREES, 0)


def _axes(ds: xr.Dataset, time: str | None, hints: Hints, source: object) -> dict[str, np.ndarray]:
    fullest = max(ds.data_vars.variables.values(), key=lambda variable: (variable.ndim, variable.size))
    space = [str(dim) for dim in fullest.dims if dim not in (time, "point", *CASE_AXES)]
    if named := [dim for dim in space if dim in ds.coords and ds.variables[dim].dtype.kind in "OSUT"]:
        remark(
            source, f"{listing(named)} has labels and no positions, so it is taken as an axis counted from 0"
        )
    bare = [dim for dim in space if dim not in ds.coords]
    if not bare:
        return {}
    steps = {dim: step for dim, step in hints.steps(space).items() if dim in bare}
    positions = [*ds.coords, *position_variables(ds, time)]
    described = {dim for name in positions for dim in ds.variables[name].dims}
    if counted := [dim for dim in bare if dim not in described and dim not in steps]:
        remark(source, f"no positions are stated along {listing(counted)}, so they are counted from 0")
    return {dim: np.arange(ds.sizes[dim]) * steps.get(dim, 1.0) for dim in [*steps, *counted]}
