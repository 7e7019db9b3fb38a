"""Opening and writing fields in any format of the table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import as_float
from fullfield.io.catalog import WRITERS, Format, PathLike, folder_times, identify
from fullfield.io.failures import reading
from fullfield.io.fields.arrays import label
from fullfield.io.fields.completing import completed
from fullfield.io.fields.hints import Hints, Spacing, Words
from fullfield.io.output import STEPS, check_output, whole
from fullfield.messages import FullfieldError, gathered, listing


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
    hints = Hints.parse(dims, names, dt, spacing)
    with gathered(), reading(path):
        kind, paths = identify(path)
        ds = completed(_read(kind, paths, hints), hints, path)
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
    hints = Hints.parse(dims, names, dt, spacing)
    return completed(label({"field": array}, hints, "The array"), hints, "The array")


def _read(kind: Format, paths: list[Path], hints: Hints) -> xr.Dataset:
    """Sampled surfaces have a folder for each time and, in it, often a file for each field."""
    read = kind.module().read
    if not folder_times(paths) or len({path.parent for path in paths}) == len(paths):
        return read(paths, hints)
    names = sorted({path.name for path in paths})
    first, *others = (read([path for path in paths if path.name == name], hints) for name in names)
    for other in others:
        if set(first.data_vars) & set(other.data_vars) or not first.coords.equals(other.coords):
            folder = paths[0].parents[1]
            raise FullfieldError(
                f"{folder} holds {listing(names)}, which differ in their points or times. "
                f"Give the files of one surface, as in '{folder / '*' / names[0]}'."
            )
        first.update(other.data_vars.variables)
    return first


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
