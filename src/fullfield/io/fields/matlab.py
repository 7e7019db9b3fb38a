"""MATLAB files: v5 (which `save -v7` writes too) and v7.3, with axes in the order that MATLAB shows."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.io.fields import pivlab
from fullfield.io.fields.blocks import chunk_shape, fill
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.joined import join_files
from fullfield.io.fields.lazy import Stored, take
from fullfield.io.fields.manifest import pack, unpack

V5_LIMIT = 2**31 - 2**10  # bytes in one array
_HEADER = b"MATLAB 7.3 MAT-file, written by fullfield. HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM"
_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    return join_files(partial(_read_file, keep=len(paths) == 1), paths, hints)


def _read_file(path: Path, hints: Hints, keep: bool) -> xr.Dataset:
    with path.open("rb") as file:
        is_hdf5 = file.read(128)[124:] in (b"\0\2IM", b"\2\0MI")
    arrays = _read_v73(path) if is_hdf5 else _read_v5(path)
    if pivlab.recognises(arrays):
        ds = pivlab.dataset(arrays, path)
        ds.encoding["format"] = "PIVlab"
        return ds
    if not (is_hdf5 or keep):  # a series need not fit in memory
        for name, array in arrays.items():
            if array.size > max(array.shape, default=1):
                arrays[name] = Stored(partial(_fetch_v5, path.absolute(), name), array.shape, array.dtype)
    ds = unpack(arrays, hints, path)
    ds.encoding["format"] = "MATLAB v7.3" if is_hdf5 else "MATLAB v5"
    return ds


def _read_v5(path: Path, only: list[str] | None = None) -> dict[str, Any]:
    from scipy.io import loadmat

    return dict(_flattened(loadmat(path, appendmat=False, variable_names=only)))


def _flattened(items: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in items.items():
        if isinstance(value, np.ndarray) and not name.startswith("__"):
            if value.dtype.names and value.size == 1:  # a struct
                yield from _flattened(
                    {key: value[key].item() for key in value.dtype.names}, f"{prefix}{name}/"
                )
            else:
                yield prefix + name, _stacked(value) if value.dtype.kind == "O" else value


def _stacked(cells: np.ndarray) -> np.ndarray:
    """A list of cells that hold equally large matrices, as one array with the cells along its first axis."""
    items = list(cells.flat)
    numeric = all(isinstance(item, np.ndarray) and item.dtype.kind in "fiub" for item in items)
    if numeric and len(items) == max(cells.shape) and len({item.shape for item in items}) == 1:
        return np.stack(items)
    return cells


def _fetch_v5(path: Path, name: str, key: Key) -> np.ndarray:
    return take(_read_v5(path, [name.partition("/")[0]])[name], key)


def _read_v73(path: Path) -> dict[str, Any]:
    import h5py

    from fullfield.io.fields.hdf5 import datasets, stored

    arrays: dict[str, Any] = {}
    with h5py.File(path) as file:
        for name, item in datasets(file).items():
            if item.attrs.get("MATLAB_class") == b"char" and item.ndim == 2:
                arrays[name] = np.array(
                    [row.astype("<u2").tobytes().decode("utf-16-le") for row in item[()].T]
                )
            elif item.attrs.get("MATLAB_class") == b"cell" and not item.attrs.get("MATLAB_empty"):
                cells = np.empty(item.shape, object)
                for index in np.ndindex(item.shape):
                    cells[index] = _cell(file[item[index]])
                arrays[name] = _stacked(cells)
            elif not item.attrs.get("MATLAB_empty") and "MATLAB_sparse" not in item.parent.attrs:
                arrays[name] = stored(item, path).transposed()
    return arrays


def _cell(item: Any) -> np.ndarray | None:
    """None for a struct, or for an empty cell, which holds its shape in place of values."""
    return item[()].T if hasattr(item, "shape") and not item.attrs.get("MATLAB_empty") else None


def write(ds: xr.Dataset, path: Path) -> None:
    small, fields = pack(ds)
    largest = max([array.nbytes for array in small.values()] + [field.nbytes for field in fields.values()])
    (_write_v5 if largest < V5_LIMIT else _write_v73)(small, fields, path)


def _write_v5(small: dict[str, np.ndarray], fields: xr.Dataset, path: Path) -> None:
    from scipy.io import savemat

    from fullfield.io.fields.npy import staged

    with staged(fields, path) as parts, path.open("wb") as file:
        savemat(file, small)
        for name, part in parts.items():
            savemat(file, {name: np.load(part, mmap_mode="r")})
            part.unlink()


class _Reversed:
    """MATLAB's arrays lie in HDF5 with their axes reversed."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __setitem__(self, region: tuple[slice, ...], values: np.ndarray) -> None:
        self.dataset[region[::-1]] = values.T


def _write_v73(small: dict[str, np.ndarray], fields: xr.Dataset, path: Path) -> None:
    import h5py

    def create(name: str, kind: str, **options: Any) -> h5py.Dataset:
        dataset = file.create_dataset(name, **options)
        dataset.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(kind, kind))
        if kind in ("char", "bool"):
            dataset.attrs["MATLAB_int_decode"] = np.int32(2 if kind == "char" else 1)
        return dataset

    # With a chunk cache, a full disk would show only on closing, which crashes the HDF5 library.
    with h5py.File(path, "w", userblock_size=512, rdcc_nbytes=0) as file:
        for name, values in small.items():
            kind = "char" if values.dtype.kind == "U" else values.dtype.name
            if kind == "char":
                codes = np.ascontiguousarray(values.reshape(-1, 1)).view(np.uint32)
                values = np.where(codes, codes, ord(" ")).astype(np.uint16)
            create(name, kind, data=np.atleast_2d(values.astype(np.uint8) if kind == "bool" else values).T)
        targets = {}
        for key, field in fields.data_vars.items():
            chunks = chunk_shape(fields, str(key))
            options = {"shape": field.shape[::-1], "dtype": field.dtype, "chunks": chunks[::-1]}
            targets[str(key)] = _Reversed(create(str(key), field.dtype.name, **options))
        fill(targets, fields)
    with path.open("r+b") as start:
        start.write(_HEADER)
