"""Dataclasses of plain arrays in one NetCDF file or Zarr store. Nothing in it is ever executed.

The attribute `tree` is JSON that mirrors the object, and names a variable wherever it has an array.
Loading follows the classes' own type hints, so a file cannot choose what is built.
"""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import netCDF4
import numpy as np
import xarray as xr

from fullfield.io.catalog import PathLike
from fullfield.io.output import check_output, uninterrupted, whole
from fullfield.messages import FullfieldError

T = TypeVar("T")
VERSION = 1
MARK = "fullfield_model_version"
LAZY_BYTES = 2**29  # larger arrays of a Zarr store stay on disk


def check_model_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    if Path(path).suffix.lower() in (".csv", ".mat", ".npy", ".npz", ".pkl", ".pvd", ".html", ".xlsx"):
        raise FullfieldError(f"Cannot write a model as {path}. End its name in .nc or .zarr.")
    check_output(path, inputs)


def is_store(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".zarr" or Path(path).is_dir()


def allocate(store: Path, shape: tuple[int, ...], dtype: np.dtype, length: int, name: str = "basis") -> Any:
    """An array in a Zarr store, chunked along its last axis, that `write` will leave in place."""
    import zarr

    group = zarr.open_group(store, mode="a")
    return group.create_array(name, shape=shape, dtype=dtype, chunks=(*shape[:-1], length), compressors=None)


def save(value: Any, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    arrays: dict[str, Any] = {}
    _pack(value, "model", arrays, {})
    check_model_path(path, inputs)
    with whole(path, inputs, sum(array.nbytes for array in arrays.values())) as draft:
        write(value, draft)


def write(value: Any, path: Path) -> None:
    arrays: dict[str, Any] = {}
    tree = _pack(value, "model", arrays, {}, path)
    attrs: dict[str, Any] = {
        MARK: VERSION,
        "tree": json.dumps(tree, default=lambda item: np.asarray(item).tolist()),
    }
    if is_store(path):
        import zarr

        for name, array in arrays.items():
            _copy(array, allocate(path, array.shape, array.dtype, _block_length(array), name))
        zarr.open_group(path, mode="a").attrs.update(attrs)
        return
    with netCDF4.Dataset(path, "w") as file:
        file.set_fill_off()
        file.setncatts(attrs)
        for size in {size for array in arrays.values() for size in array.shape}:
            file.createDimension(f"n{size}", size)
        targets = [
            file.createVariable(n, a.dtype, [f"n{size}" for size in a.shape]) for n, a in arrays.items()
        ]
        file.set_auto_maskandscale(False)
        for array, target in zip(arrays.values(), targets, strict=True):
            _copy(array, target)


def _block_length(array: Any) -> int:
    return int(np.clip(2**26 * array.shape[-1] // array.nbytes, 1, array.shape[-1]))


def _copy(array: Any, target: Any) -> None:
    length = array.shape[-1] if isinstance(array, np.ndarray) else _block_length(array)
    for start in range(0, array.shape[-1], length):
        block = slice(start, min(start + length, array.shape[-1]))
        with uninterrupted():
            target[..., block] = array[..., block]


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[Any, Any]]:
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
        with _opened(path) as (attrs, _):
            return MARK in attrs
    except (OSError, ValueError, AttributeError):  # netCDF4 trips over some HDF5 dimension scales
        return False


def load(kind: type[T], path: PathLike) -> T:
    if not Path(path).exists():
        raise FullfieldError(f"{path} does not exist. Give the model that `fullfield fit` wrote.")
    try:
        with _opened(path) as (attrs, arrays):
            if (version := int(attrs[MARK])) > VERSION:
                raise FullfieldError(f"{path} has model format {version}; upgrade fullfield to open it.")
            return _unpack(json.loads(attrs["tree"]), kind, "model", arrays, {})
    except FullfieldError:
        raise
    except (OSError, RuntimeError, KeyError, TypeError, ValueError, StopIteration) as error:
        raise FullfieldError(
            f"{path} is not a fullfield model, or is damaged. Give the file that `fullfield fit` wrote."
        ) from error


def _pack(
    value: Any, name: str, arrays: dict[str, Any], seen: dict[int, str], store: Path | None = None
) -> Any:
    def pack(item: Any, key: object) -> Any:
        return _pack(item, f"{name}.{key}", arrays, seen, store)

    if dataclasses.is_dataclass(value) and not hasattr(value, "dtype"):  # a Zarr array is a dataclass too
        if id(value) in seen:
            return {"same_as": seen[id(value)]}
        seen[id(value)] = name
        fields = {f.name: pack(getattr(value, f.name), f.name) for f in dataclasses.fields(value)}
        return {"kind": type(value).__name__, "fields": fields}
    if isinstance(value, xr.Dataset):
        variables = [(key, v) for key, v in value.variables.items() if v.dtype.kind in "fiubU"]
        return [[key, v.dims, pack(v.values, i), v.attrs] for i, (key, v) in enumerate(variables)]
    if isinstance(value, tuple):
        return [pack(item, i) for i, item in enumerate(value)]
    if not hasattr(value, "shape") or isinstance(value, np.generic):
        return value
    if value.dtype.kind in "bU" or not value.size or not value.shape:
        return {"values": value.tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if store and getattr(getattr(value, "store", None), "root", None) == store:
        return {"array": value.path}
    arrays[name] = value
    return {"array": name}


def _unpack(tree: Any, hint: Any, name: str, arrays: Any, seen: dict[str, Any]) -> Any:
    def unpack(item: Any, kind: Any, key: object) -> Any:
        return _unpack(item, kind, f"{name}.{key}", arrays, seen)

    if tree is None:
        return None
    options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    if dataclasses.is_dataclass(hint := options[0]):
        if "same_as" in tree:
            return seen[tree["same_as"]]
        kind = next(option for option in options if option.__name__ == tree["kind"])
        hints = get_type_hints(kind)
        seen[name] = kind(**{key: unpack(item, hints[key], key) for key, item in tree["fields"].items()})
        return seen[name]
    if hint is xr.Dataset:
        return xr.Dataset(
            coords={key: (dims, unpack(v, np.ndarray, key), attrs) for key, dims, v, attrs in tree}
        )
    if get_origin(hint) is tuple:
        return tuple(unpack(item, get_args(hint)[0], i) for i, item in enumerate(tree))
    if hint not in (np.ndarray, Any):
        return tree
    if "values" in tree:
        return np.array(tree["values"], tree["dtype"]).reshape(tree["shape"])
    array = arrays[tree["array"]]
    return array if name.endswith("basis.rows") and getattr(array, "nbytes", 0) > LAZY_BYTES else array[...]
