"""A tree of plain arrays and numbers in one NetCDF file or Zarr store. Nothing in it is ever executed.

docs/model-format.md describes the container, and `model/schema.py` what a model puts in it.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from fullfield.io.catalog import PathLike
from fullfield.io.output import check_output, uninterrupted, whole
from fullfield.messages import FullfieldError

VERSION = 2
MARK = "fullfield_model_version"
BASIS, PATTERNS = "basis", "correlation.patterns"  # the arrays that may be larger than memory
LAZY_BYTES = 2**29  # above which they stay on disk, in a Zarr store
BLOCK_BYTES = 2**26


def check_model_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    if Path(path).suffix.lower() in (".csv", ".mat", ".npy", ".npz", ".pkl", ".pvd", ".html", ".xlsx"):
        raise FullfieldError(f"Cannot write a model as {path}. End its name in .nc or .zarr.")
    check_output(path, inputs)


def is_store(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".zarr" or Path(path).is_dir()


def allocate(store: Path, shape: tuple[int, ...], dtype: np.dtype, length: int, name: str = BASIS) -> Any:
    """An array in a Zarr store, chunked along its last axis, that `write` will leave in place."""
    import zarr

    group = zarr.open_group(store, mode="a")
    chunks = *shape[:-1], length
    return group.create_array(name, shape=shape, dtype=dtype, chunks=chunks, compressors=None, overwrite=True)


def save(tree: dict[str, Any], path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a new file, whole or not at all."""
    check_model_path(path, inputs)
    with whole(path, inputs, _size(tree)) as draft:
        write(tree, draft)


def _size(tree: Any) -> int:
    if isinstance(tree, dict | list):
        return sum(map(_size, tree.values() if isinstance(tree, dict) else tree))
    return getattr(tree, "nbytes", 0)


def write(tree: dict[str, Any], path: Path) -> None:
    arrays: dict[str, Any] = {}
    text = json.dumps({key: _pack(value, key, arrays) for key, value in tree.items()})
    attrs: dict[str, Any] = {MARK: VERSION, "tree": text, "tree_crc32": zlib.crc32(text.encode())}
    if is_store(path):
        import zarr

        for name, array in arrays.items():
            if getattr(getattr(array, "store", None), "root", None) != path:
                _copy(array, allocate(path, array.shape, array.dtype, _block_length(array), name))
        zarr.open_group(path, mode="a").attrs.update(attrs)
        return
    with netCDF4.Dataset(path, "w") as file:
        file.set_fill_off()
        file.setncatts(attrs)
        for size in {size for array in arrays.values() for size in array.shape}:
            file.createDimension(f"n{size}", size)
        targets = [
            file.createVariable(n, a.dtype.str[1:], [f"n{size}" for size in a.shape])
            for n, a in arrays.items()
        ]
        file.set_auto_maskandscale(False)
        for array, target in zip(arrays.values(), targets, strict=True):
            _copy(array, target)


def _pack(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """`value` as JSON. Its numeric arrays go into `arrays`, and leave a reference."""
    if isinstance(value, dict):
        return {key: _pack(item, f"{name}.{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, np.generic):
        return value.item()
    if not hasattr(value, "shape"):
        return value
    if value.dtype.kind in "bU" or not value.size or not value.shape:
        return {"$values": value.tolist(), "dtype": value.dtype.str, "shape": value.shape}
    arrays[name], length = value, _block_length(value)
    return {"$array": name, "block": length, "crc32": _checksums(value, length)}


def _block_length(array: Any) -> int:
    """Along the last axis. That of a Zarr array is its chunks', so that each is read once."""
    if hasattr(array, "chunks"):
        return int(array.chunks[-1])
    return int(np.clip(BLOCK_BYTES * array.shape[-1] // array.nbytes, 1, array.shape[-1]))


def _blocks(array: Any, length: int) -> list[slice]:
    return [slice(start, min(start + length, array.shape[-1])) for start in range(0, array.shape[-1], length)]


def _checksums(array: Any, length: int) -> list[int]:
    little_endian = array.dtype.newbyteorder("<")
    return [
        zlib.crc32(np.ascontiguousarray(array[..., b], little_endian).data) for b in _blocks(array, length)
    ]


def _copy(array: Any, target: Any) -> None:
    for block in _blocks(array, array.shape[-1] if isinstance(array, np.ndarray) else _block_length(array)):
        with uninterrupted():
            target[..., block] = array[..., block]


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[dict[str, Any], Any]]:
    """The attributes, and a mapping of the arrays."""
    if is_store(path):
        import zarr

        group = zarr.open_group(Path(path).absolute(), mode="r")
        yield dict(group.attrs), group
        return
    with netCDF4.Dataset(Path(path).absolute()) as file:
        file.set_auto_maskandscale(False)
        yield file.__dict__, file.variables


def is_model(path: PathLike) -> bool:
    try:
        with opened(path) as (attrs, _):
            return MARK in attrs
    except (OSError, ValueError, AttributeError):  # netCDF4 trips over some HDF5 dimension scales
        return False


def loaded(array: Any, may_be_large: bool) -> Any:
    """An array of an open file, in memory unless it is one of the large ones of a Zarr store."""
    return array if may_be_large and getattr(array, "nbytes", 0) > LAZY_BYTES else array[...]


def read(attrs: dict[str, Any], arrays: Any) -> dict[str, Any]:
    """The tree of an open file. Raises ValueError if any part of it is not as it was written."""
    if zlib.crc32(attrs["tree"].encode()) != attrs["tree_crc32"]:
        raise ValueError("the tree fails its checksum")

    def unpack(node: dict[str, Any]) -> Any:
        if "$values" in node:
            return np.array(node["$values"], node["dtype"]).reshape(node["shape"])
        if "$array" not in node:
            return node
        array = loaded(arrays[node["$array"]], node["$array"] in (BASIS, PATTERNS))
        if _checksums(array, node["block"]) != node["crc32"]:
            raise ValueError(f"{node['$array']} fails its checksum")
        return array

    return json.loads(attrs["tree"], object_hook=unpack)
