"""NetCDF, classic and version 4."""

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from fullfield.io.fields import cf
from fullfield.io.fields.blocks import field_names, fill
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.joined import join_files
from fullfield.io.fields.names import storable
from fullfield.io.output import uninterrupted
from fullfield.messages import FullfieldError, listing, remark


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    return join_files(read_file, paths, hints)


def read_file(path: Path, hints: Hints) -> xr.Dataset:
    def opener(**options: Any) -> xr.Dataset:
        store = xr.backends.NetCDF4DataStore.open(str(path.absolute()))
        # The library reads zeros past the end of a classic file.
        if store.format.startswith("NETCDF3") and path.stat().st_size < _classic_size(store.ds):
            store.close()
            raise FullfieldError(f"{path} is cut short. Write or copy it again.")
        if store.ds.groups:
            remark(path, f"read the top level, and not the groups {listing(store.ds.groups)}")
        return xr.open_dataset(store, engine="store", **options)

    return cf.decode(opener, path)


def _classic_size(file: netCDF4.Dataset) -> int:
    """The fewest bytes that a classic file with this header can have."""

    def padded(value: Any) -> int:
        size = len(value) if isinstance(value, str) else np.asarray(value).nbytes
        return size + -size % 4

    def attributes(owner: Any) -> int:
        return 8 + sum(12 + padded(name) + padded(owner.getncattr(name)) for name in owner.ncattrs())

    size = 24 + attributes(file) + sum(8 + padded(name) for name in file.dimensions)
    for name, variable in file.variables.items():
        size += 20 + padded(name) + 4 * variable.ndim + attributes(variable)
        size += int(variable.size) * variable.dtype.itemsize
    return size


def write(ds: xr.Dataset, path: Path) -> None:
    ds = cf.describe(storable(ds))
    names = field_names(ds)
    labels = ds.drop_vars(names).compute()
    with uninterrupted():
        labels.to_netcdf(path, engine="netcdf4")
    with netCDF4.Dataset(path, "a") as file:
        file.set_fill_off()
        for dim, size in ds.sizes.items():
            if dim not in file.dimensions:
                file.createDimension(str(dim), size)
        for name in names:
            dims = [str(dim) for dim in ds[name].dims]
            target = file.createVariable(name, ds[name].dtype, dims, fill_value=np.nan)
            target.setncatts(cf.field_attrs(ds, name))
            target.set_auto_maskandscale(False)
        fill({name: file[name] for name in names}, ds)
