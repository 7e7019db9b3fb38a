"""Opening and writing fields in any format of the table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import as_float
from fullfield.field.times import time_dimension
from fullfield.io.catalog import WRITERS, PathLike, identify
from fullfield.io.fields.arrays import label
from fullfield.io.fields.layout import Layout, Spacing, Words
from fullfield.io.fields.lazy import reading
from fullfield.io.output import STEPS, check_output, whole
from fullfield.messages import FullfieldError, note


def open_field(
    path: PathLike,
    *,
    dims: Words = None,
    names: Words = None,
    dt: float | None = None,
    spacing: Spacing = None,
) -> xr.Dataset:
    """Open a file, a folder or a glob as a lazy Dataset.

    Bare arrays need `dims`, their axes in order, such as "var,y,x,time". `names` calls their variables,
    or picks among several arrays. `dt` and `spacing` give steps to axes that have no coordinates.
    """
    layout = Layout.parse(dims, names, dt, spacing)
    with reading(path):
        kind, paths = identify(path)
        ds = _finished(kind.module().read(paths, layout))
    if layout.dt and (time := time_dimension(ds)) and not _counts_in(ds[time].values, layout.dt):
        note(f"{path} keeps its own times: --dt is for data that has none.")
    ds.encoding["source"] = str(path)
    ds.encoding.setdefault("format", kind.name)
    return ds


def from_array(
    array: Any, dims: Words = None, names: Words = None, dt: float | None = None, spacing: Spacing = None
) -> xr.Dataset:
    """Label an array in memory (or a Dask array) without copying it."""
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(as_float(array.dtype)), np.nan)
    if not hasattr(array, "dask") or isinstance(array, xr.DataArray):
        array = np.asarray(array)
    return _finished(label({"field": array}, Layout.parse(dims, names, dt, spacing), "The array"))


def _counts_in(times: np.ndarray, dt: float) -> bool:
    return times.dtype.kind in "fiu" and np.allclose(np.diff(times), dt, 1e-3, 0)


def _finished(ds: xr.Dataset) -> xr.Dataset:
    if "time" in ds.variables:
        ds.variables["time"].attrs.pop("counted", None)  # only the joining of files needs to know
    return ds


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a field that could not be written."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise FullfieldError(f"Cannot write a field as {path}. End its name in one of: {' '.join(WRITERS)}.")
    WRITERS[suffix].module()
    check_output(path, inputs)


def write_field(ds: xr.Dataset, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write `ds` block by block, whole or not at all, in the format that the extension names."""
    inputs, target = list(inputs), Path(path)
    check_writable(target, inputs)
    suffix = target.suffix.lower()
    write = WRITERS[suffix].module().write
    with whole(target, inputs, ds.nbytes) as draft:
        if suffix != ".pvd":
            write(ds, draft)
            return
        folder = target.expanduser().resolve().with_suffix(STEPS)
        with whole(folder, inputs) as steps:
            write(ds, draft, steps, folder.name)
