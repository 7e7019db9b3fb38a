"""HDF5: bare datasets, datasets with dimension scales, or NetCDF's dialect, which is what we write."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.io.catalog import VTKHDF
from fullfield.io.fields.arrays import label
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.joined import join_files
from fullfield.io.fields.lazy import Stored, is_whole, slabs, take
from fullfield.io.fields.scales import by_scales, units_of_dataset
from fullfield.messages import listing, remark


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    if paths[0].suffix.lower() == ".hdf":  # VTKHDF's first extension
        with h5py.File(paths[0]) as file:
            is_vtk = "VTKHDF" in file
        if is_vtk:
            return VTKHDF.module().read(paths, hints)
    small = len(paths) == 1 and paths[0].stat().st_size < 2**22  # quicker to read now than to open again
    return join_files(partial(_read_file, now=small), paths, hints)


def _read_file(path: Path, hints: Hints, now: bool) -> xr.Dataset:
    with h5py.File(path) as file:
        found = datasets(file)
        if not _is_netcdf(file, found):
            scaled = {name: item for name, item in found.items() if "DIMENSION_LIST" in item.attrs}
            if not scaled:
                return _bare(found, hints, path, now)
            rest = [name for name, item in found.items() if name not in scaled and item.ndim > 1]
            if rest and not hints.names:
                remark(path, f"left out {listing(rest)}, with no dimension scales attached")
            return by_scales(scaled, stored, hints, path)
    from fullfield.io.fields import netcdf

    return netcdf.read_file(path, hints)


def _is_netcdf(file: h5py.File, found: dict[str, h5py.Dataset]) -> bool:
    """Older libraries leave no mark on the file, but do on its dimensions."""
    return "_NCProperties" in file.attrs or any("_Netcdf4Dimid" in item.attrs for item in found.values())


def _bare(found: dict[str, h5py.Dataset], hints: Hints, path: Path, now: bool) -> xr.Dataset:
    arrays = {
        name: item[...] if now and item.nbytes < 2**22 else stored(item, path) for name, item in found.items()
    }
    ds = label(arrays, hints, path)
    for name, item in found.items():
        if (leaf := name.rpartition("/")[2]) in ds.variables:
            ds.variables[leaf].attrs |= units_of_dataset(item)
    return ds


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    file.visit(names.append)
    items = {name: file[name] for name in names if not name.startswith("#")}  # MATLAB's bookkeeping
    return {name: item for name, item in items.items() if isinstance(item, h5py.Dataset) and item.size}


def stored(item: h5py.Dataset, path: Path) -> Stored:
    fetch = partial(_fetch, path.absolute(), item.name)
    return Stored(fetch, item.shape, item.dtype, item.chunks or slabs(item.shape))


def _fetch(path: Path, name: str, key: Key) -> np.ndarray:
    with h5py.File(path) as file:
        item = file[name]
        return item[...] if is_whole(key, item.shape) else np.asarray(take(item, key))


def write(ds: xr.Dataset, path: Path) -> None:
    from fullfield.io.fields import netcdf

    netcdf.write(ds, path)
