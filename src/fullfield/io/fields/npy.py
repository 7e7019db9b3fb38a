"""NumPy's .npy and .npz files."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import xarray as xr
from numpy.lib import format as npy

from fullfield.field.lazy import Key
from fullfield.field.times import time_dimension
from fullfield.io.catalog import refuse_pickle
from fullfield.io.fields.blocks import field_names, fill
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.joined import join_files
from fullfield.io.fields.lazy import Stored, is_whole, slabs, take
from fullfield.io.fields.manifest import pack, unpack
from fullfield.messages import FullfieldError, note


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    return join_files(_read_file, paths, hints)


def _read_file(path: Path, hints: Hints) -> xr.Dataset:
    arrays = {}
    with path.open("rb") as file:
        if file.peek(1)[:1] == b"\x80":
            code = f"import numpy; numpy.save('converted.npy', numpy.load({str(path)!r}, allow_pickle=True))"
            raise refuse_pickle(path, code)
        if file.peek(2)[:2] != b"PK":
            array = _describe(file, path, path.stat().st_size, 0)
            if array.dtype.hasobject:
                code = f"import numpy; a = numpy.load({str(path)!r}, allow_pickle=True).tolist(); "
                code += "numpy.savez('converted.npz', **(a if isinstance(a, dict) else dict(field=a)))"
                raise refuse_pickle(path, code)
            return unpack({"field": array}, hints, path)
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if entry.filename.endswith(".npy"):
                    arrays[entry.filename.removesuffix(".npy")] = _member(archive, entry, file, path)
    return unpack(arrays, hints, path)


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, file: IO[bytes], path: Path) -> Stored:
    file.seek(entry.header_offset + 26)  # the lengths of the name and the extra field, then those two
    start = entry.header_offset + 30 + int(np.frombuffer(file.read(4), "<u2").sum())
    with archive.open(entry) as member:
        array = _describe(member, path, entry.file_size, start)
    if entry.compress_type == zipfile.ZIP_STORED:
        return array
    return Stored(_Inflated(path.absolute(), entry.filename), array.shape, array.dtype)


def _describe(file: IO[bytes], path: Path, size: int, start: int) -> Stored:
    header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = header(file)
    if not dtype.hasobject and file.tell() + prod(shape) * dtype.itemsize > size:
        raise FullfieldError(f"{path} is cut short: too small for an array of shape {shape}. Write it again.")
    shape = shape[::-1] if fortran else shape
    array = Stored(
        partial(_mapped, path.absolute(), start + file.tell(), shape, dtype), shape, dtype, slabs(shape)
    )
    return array.transposed() if fortran else array


def _mapped(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, key: Key) -> np.ndarray:
    if is_whole(key, shape):
        return np.fromfile(path, dtype, prod(shape), offset=offset).reshape(shape)
    # Mapped anew each time, so that pages already read do not stay charged to this process.
    return np.array(take(np.memmap(path, dtype, "r", offset, shape), key))


class _Inflated:
    """A compressed member can only be read whole, so it is kept once a part of it has been asked for."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.values: np.ndarray | None = None

    def __reduce__(self) -> tuple:
        return _Inflated, (self.path, self.name)

    def __call__(self, key: Key) -> np.ndarray:
        values = self.values
        if values is None:
            with np.load(self.path) as archive:
                values = archive[self.name]
        part = take(values, key)
        if self.values is None and part.size == values.size:
            return part
        self.values = values
        return part.copy()


class _Target:
    """Writes blocks into an array on disk. Unlike a memory map, it gets an error from a full disk."""

    def __init__(self, file: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.file, self.offset, self.shape, self.dtype = file, offset, shape, dtype

    def __setitem__(self, region: tuple[slice, ...], values: np.ndarray) -> None:
        values = np.ascontiguousarray(values, self.dtype)
        last_cut = max((axis for axis, n in enumerate(self.shape) if values.shape[axis] < n), default=0)
        corner = np.ravel_multi_index([part.start for part in region], self.shape)
        strides = [prod(self.shape[axis + 1 :]) for axis in range(last_cut)]
        for index in np.ndindex(values.shape[:last_cut]):
            position = corner + sum(i * stride for i, stride in zip(index, strides, strict=True))
            self.file.seek(self.offset + int(position) * self.dtype.itemsize)
            self.file.write(values[index].data)


def _begin(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> int:
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return file.tell()


@contextmanager
def staged(fields: xr.Dataset, beside: Path) -> Iterator[dict[str, Path]]:
    """Each field in a temporary .npy file, for containers that take one whole array after another."""
    with TemporaryDirectory(prefix=beside.name, dir=beside.parent) as folder:
        paths = {str(name): Path(folder, f"{name}.npy") for name in fields.data_vars}
        with ExitStack() as stack:
            targets = {}
            for name, path in paths.items():
                file, shape, dtype = (
                    stack.enter_context(path.open("wb")),
                    fields[name].shape,
                    fields[name].dtype,
                )
                targets[name] = _Target(file, _begin(file, shape, dtype), shape, dtype)
            fill(targets, fields)
        yield paths


def write(ds: xr.Dataset, path: Path) -> None:
    if path.suffix.lower() == ".npy":
        return _write_stacked(ds, path)
    small, fields = pack(ds)
    with staged(fields, path) as parts, zipfile.ZipFile(path, "w") as archive:
        for part in parts.values():
            archive.write(part, part.name)
            part.unlink()
        for name, values in small.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, values, allow_pickle=False)


def _write_stacked(ds: xr.Dataset, path: Path) -> None:
    names = field_names(ds)
    if len({ds[name].dims for name in names}) != 1:
        raise FullfieldError("A .npy file holds one array, and these fields differ in their axes. Use .npz.")
    first = ds[names[0]]
    dtype = np.result_type(*(ds[name].dtype for name in names))
    with path.open("wb") as file:
        start, size = _begin(file, (len(names), *first.shape), dtype), first.size * dtype.itemsize
        fill({name: _Target(file, start + n * size, first.shape, dtype) for n, name in enumerate(names)}, ds)
    dims = ",".join("time" if dim == time_dimension(ds) else str(dim) for dim in first.dims)
    note(
        f"A .npy file keeps no coordinates or times (.npz does). "
        f"Open it with --dims var,{dims} --names {','.join(names)}."
    )
