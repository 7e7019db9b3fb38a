"""Several files that can each be read in part, joined along time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.field.times import time_dimension
from fullfield.io.fields.layout import Layout
from fullfield.io.fields.lazy import deferred, reading
from fullfield.messages import FullfieldError, listing, track


def join_files(read: Callable[[Path, Layout], xr.Dataset], paths: list[Path], layout: Layout) -> xr.Dataset:
    if len(paths) == 1:
        return read(paths[0], layout)
    parts = []
    for path in track(paths, "Opening", len(paths)):
        with reading(path):
            parts.append(_with_time_label(read(path, layout)))
        parts[-1].close()  # opened again on demand: a series can outnumber the open files allowed
    first = parts[0]
    time = time_dimension(first) or "time"
    names = [
        name for name, v in first.data_vars.variables.items() if time in v.dims or time not in first.dims
    ]
    for path, part in zip(paths[1:], parts[1:], strict=True):
        _check_alike(first, part, names, time, f"{path} does not match {paths[0].name}")

    if time in first.variables and not first.variables[time].attrs.get("counted"):
        parts = sorted(parts, key=lambda part: part.variables[time].values.min())
        times = np.concatenate([np.atleast_1d(part.variables[time].values) for part in parts])
        if len(np.unique(times)) < len(times):
            if not layout.dt:
                raise FullfieldError(
                    f"Times repeat among {listing(path.name for path in paths)}. "
                    "Give separate runs as separate arguments, or number the snapshots with --dt."
                )
            axis = xr.Variable(time, layout.times(len(times)))
        else:
            axis = xr.Variable(time, times, first.variables[time].attrs, first.variables[time].encoding)
    else:
        axis = xr.Variable(time, layout.times(sum(part.sizes.get(time, 1) for part in parts)))

    ds = first.drop_vars([name for name, v in first.variables.items() if time in v.dims or name == time])
    ds = ds.assign_coords({time: axis})
    for name in names:
        pieces = [part.variables[name] for part in parts]
        dims = pieces[0].dims if time in first.dims else (time, *pieces[0].dims)
        sizes = {**pieces[0].sizes, time: axis.size}
        starts = np.cumsum([0] + [piece.sizes.get(time, 1) for piece in pieces])
        dtype = np.result_type(*{piece.dtype for piece in pieces})
        fetch = partial(_fetch, pieces, starts, dims.index(time), dtype)
        data = deferred(fetch, tuple(sizes[dim] for dim in dims), dtype, paths[0].parent)
        chunks = {**sizes, time: int(starts[1]), **pieces[0].encoding.get("preferred_chunks", {})}
        ds[name] = xr.Variable(dims, data, pieces[0].attrs, {"preferred_chunks": chunks})
    return ds


def _with_time_label(ds: xr.Dataset) -> xr.Dataset:
    """A snapshot may hold its time as a plain scalar."""
    scalars = [name for name, v in ds.variables.items() if str(name).lower() in ("t", "time") and not v.ndim]
    return (
        ds.set_coords(scalars[0]).rename({scalars[0]: "time"}) if scalars and not time_dimension(ds) else ds
    )


def _check_alike(first: xr.Dataset, other: xr.Dataset, names: list, time: str, problem: str) -> None:
    if absent := [name for name in [*names, *first.coords] if name not in other.variables]:
        raise FullfieldError(f"{problem}: it lacks {listing(absent)}.")
    for name in names:
        ours, theirs = first.variables[name], other.variables[name]
        if ours.dims != theirs.dims or {**ours.sizes, time: 0} != {**theirs.sizes, time: 0}:
            raise FullfieldError(f"{problem}: {name} has shape {theirs.shape}, not {ours.shape}.")
    for name, ours in first.coords.variables.items():
        if ours.ndim and time not in ours.dims and not ours.equals(other.variables[name]):
            raise FullfieldError(f"{problem}: its {name} differs. A series must keep one grid or mesh.")


def _fetch(pieces: list[xr.Variable], starts: np.ndarray, axis: int, dtype: np.dtype, key: Key) -> np.ndarray:
    wanted = np.arange(starts[-1])[key[axis]]
    rows = np.atleast_1d(wanted)
    owners = np.searchsorted(starts, rows, side="right") - 1
    stacked = len(key) > pieces[0].ndim  # each file is one snapshot, with no time axis
    before, after = key[:axis], key[axis + 1 :]
    place = sum(not isinstance(part, int | np.integer) for part in before)
    shape = pieces[0][after if stacked else (*before, 0, *after)].shape
    values = np.empty((len(rows), *shape), dtype)
    for owner in np.unique(owners):
        at = np.flatnonzero(owners == owner)
        local = rows[at] - starts[owner]
        within = slice(local[0], local[-1] + 1) if (np.diff(local) == 1).all() else local
        piece = pieces[owner][after if stacked else (*before, within, *after)].values
        values[at] = piece if stacked else np.moveaxis(piece, place, 0)
    return np.moveaxis(values, 0, place) if wanted.ndim else values[0]
