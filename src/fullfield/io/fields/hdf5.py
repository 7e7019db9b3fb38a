"""HDF5: bare datasets, or NetCDF's dialect with named axes, which is what we write."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.io.fields.arrays import label
from fullfield.io.fields.joined import join_files
from fullfield.io.fields.layout import Layout
from fullfield.io.fields.lazy import Stored, is_whole, slabs, take


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    small = len(paths) == 1 and paths[0].stat().st_size < 2**22  # quicker to read now than to open again
    return join_files(partial(_read_file, now=small), paths, layout)


def _read_file(path: Path, layout: Layout, now: bool) -> xr.Dataset:
    with h5py.File(path) as file:
        found = datasets(file)
        scaled = any("DIMENSION_LIST" in item.attrs for name, item in found.items() if "/" not in name)
        if "_NCProperties" not in file.attrs and (layout.dims or not scaled):
            arrays = {
                name: item[...] if now and item.nbytes < 2**22 else stored(item, path)
                for name, item in found.items()
            }
            ds = label(arrays, layout, path)
            for name, item in found.items():
                units = item.attrs.get("units")
                if isinstance(units, str | bytes) and (leaf := name.rpartition("/")[2]) in ds.variables:
                    ds.variables[leaf].attrs["units"] = units if isinstance(units, str) else units.decode()
            return ds
    from fullfield.io.fields import netcdf

    return netcdf.read_file(path, layout)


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
