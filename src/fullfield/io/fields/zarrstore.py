"""Zarr stores: labelled by xarray, or bare arrays."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
import zarr

from fullfield.field.lazy import Key
from fullfield.io.fields import cf
from fullfield.io.fields.arrays import label
from fullfield.io.fields.blocks import chunk_shape, field_names, fill
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.joined import join_files
from fullfield.io.fields.lazy import Stored
from fullfield.io.fields.names import storable
from fullfield.io.output import uninterrupted


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    return join_files(_read_store, paths, hints)


def _read_store(path: Path, hints: Hints) -> xr.Dataset:
    try:
        opener = partial(xr.open_dataset, path.absolute(), engine="zarr")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated")
            return cf.decode(opener, path)
    except (KeyError, ValueError):  # xarray opens only groups whose arrays name their axes
        root = zarr.open(str(path.absolute()), mode="r")
        items = [("field", root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
        arrays = {name: item for name, item in sorted(items) if isinstance(item, zarr.Array)}
    lazy = {name: Stored(partial(_fetch, a), a.shape, a.dtype, a.chunks) for name, a in arrays.items()}
    return label(lazy, hints, path)


def _fetch(array: zarr.Array, key: Key) -> np.ndarray:
    return np.asarray(array.oindex[key] if key else array[...])


def write(ds: xr.Dataset, path: Path) -> None:
    ds = cf.describe(storable(ds))
    names = field_names(ds)
    labels = ds.drop_vars(names).compute()
    with uninterrupted():
        # Version 2 is the one that every Zarr reader opens, and the one that specifies fixed-width text.
        labels.to_zarr(path, zarr_format=2, consolidated=False)
        group = zarr.open_group(path, mode="r+")
        targets = {name: _create(group, ds, name, chunk_shape(ds[names], name)) for name in names}
        zarr.consolidate_metadata(str(path))
    fill(targets, ds)


def _create(group: zarr.Group, ds: xr.Dataset, name: str, chunks: tuple[int, ...]) -> zarr.Array:
    attrs = {**cf.field_attrs(ds, name), "_ARRAY_DIMENSIONS": list(ds[name].dims)}
    plain = {key: np.asarray(value).tolist() for key, value in attrs.items()}
    return group.create_array(
        name, shape=ds[name].shape, dtype=ds[name].dtype, chunks=chunks, fill_value=np.nan, attributes=plain
    )
