"""Several files that can each be read in part, joined along time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from fullfield.field.converting import in_units, units_of
from fullfield.field.lazy import Key
from fullfield.field.times import time_dimension
from fullfield.io.failures import reading
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.lazy import deferred
from fullfield.messages import FullfieldError, listing, track


def join_files(read: Callable[[Path, Hints], xr.Dataset], paths: list[Path], hints: Hints) -> xr.Dataset:
    if len(paths) == 1:
        return read(paths[0], hints)
    parts = []
    for path in track(paths, "Opening", len(paths)):
        with reading(path):
            parts.append(_with_time_label(read(path, hints)))
        parts[-1].close()  # opened again on demand: a series can outnumber the open files allowed
    first = parts[0]
    time = time_dimension(first) or "time"
    names = [
        name for name, v in first.data_vars.variables.items() if time in v.dims or time not in first.dims
    ]
    units = units_of(first.variables)
    parts = [in_units(part, units, path) for path, part in zip(paths, parts, strict=True)]
    for path, part in zip(paths[1:], parts[1:], strict=True):
        _check_alike(first, part, names, time, f"{path} does not match {paths[0].name}")

    ds = first.drop_vars([name for name, v in first.variables.items() if time in v.dims or name == time])
    if time in first.variables:
        parts = sorted(parts, key=lambda part: part.variables[time].values.min())
        times = np.concatenate([np.atleast_1d(part.variables[time].values) for part in parts])
        if len(np.unique(times)) == len(times):
            stated = first.variables[time]
            ds.coords[time] = xr.Variable(time, times, stated.attrs, stated.encoding)
        elif not hints.dt:
            raise FullfieldError(
                f"Times repeat among {listing(path.name for path in paths)}. "
                "Give separate runs as separate arguments, or number the snapshots with --dt."
            )
    for name in names:
        pieces = [part.variables[name] for part in parts]
        dims = pieces[0].dims if time in first.dims else (time, *pieces[0].dims)
        starts = np.cumsum([0] + [piece.sizes.get(time, 1) for piece in pieces])
        sizes = {**pieces[0].sizes, time: int(starts[-1])}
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
        if ours.ndim and time not in ours.dims and not _same(ours, other.variables[name]):
            raise FullfieldError(f"{problem}: its {name} differs. A series must keep one grid or mesh.")


def _same(ours: xr.Variable, theirs: xr.Variable) -> bool:
    """Equal but for the rounding of a conversion."""
    if ours.equals(theirs):
        return True
    return ours.dtype.kind == "f" and ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-12, 0)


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
