"""Arrays that are read when their values are asked for, and fail with a clear message."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from fullfield.field.lazy import Key, on_demand
from fullfield.io.failures import reading
from fullfield.messages import FullfieldError


def deferred(fetch: Callable[[Key], Any], shape: tuple[int, ...], dtype: Any, path: object) -> Any:
    """Data for an xarray Variable, read from `path` by `fetch`, which must be picklable."""
    return on_demand(partial(_guarded, fetch, path), shape, dtype)


def _guarded(fetch: Callable[[Key], Any], path: object, key: Key) -> np.ndarray:
    with reading(path):
        return np.asarray(fetch(key))


class Together:
    """Variables that are cheapest read at once, though xarray asks for them one after another.

    The first request reads them all and keeps the others for this thread. Those that are not
    then claimed, having been dropped from the Dataset, are not read again until asked for.
    """

    def __init__(self, read: Callable[[Key, list[str]], dict[str, np.ndarray]], names: list[str]) -> None:
        self.read, self.names, self.kept = read, names, threading.local()

    def __reduce__(self) -> tuple:
        return Together, (self.read, self.names)

    def fetch(self, name: str, key: Key) -> np.ndarray:
        kept = self.kept.__dict__
        values, idle = kept.setdefault("values", {}), kept.setdefault("idle", set())
        label = [part.tobytes() if isinstance(part, np.ndarray) else part for part in key]
        if label != kept.get("label"):
            idle.update(values)
            values.clear()
        elif name not in values and name in idle:  # the idle ones are wanted after all
            values.update(self._read(key, name, [other for other in self.names if other in idle]))
            idle.clear()
        if name not in values:
            idle.discard(name)
            values.update(self._read(key, name, [other for other in self.names if other not in idle]))
        kept["label"] = label
        return values.pop(name)

    def _read(self, key: Key, name: str, names: list[str]) -> dict[str, np.ndarray]:
        try:
            return self.read(key, names)
        except FullfieldError:
            if names == [name]:
                raise
        return self.read(key, [name])  # the fault may lie in a variable that nobody wants


@dataclass(frozen=True)
class Stored:
    """An array in a file. `chunks` is the shape that is cheapest to read."""

    fetch: Callable[[Key], Any]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None

    def __getitem__(self, key: Key) -> np.ndarray:
        return self.fetch(key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.fetch((slice(None),) * len(self.shape)), dtype)

    def transposed(self) -> "Stored":
        chunks = self.chunks and self.chunks[::-1]
        return Stored(partial(_backwards, self.fetch), self.shape[::-1], self.dtype, chunks)


def _backwards(fetch: Callable[[Key], Any], key: Key) -> np.ndarray:
    return fetch(key[::-1]).T


def slabs(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The runs of about a million values into which a plain C-ordered array is best cut."""
    return tuple(min(n, max(1, 2**20 // max(prod(shape[axis + 1 :]), 1))) for axis, n in enumerate(shape))


def is_whole(key: Key, shape: tuple[int, ...]) -> bool:
    pairs = zip(key, shape, strict=True)
    return all(isinstance(part, slice) and part.indices(n) == (0, n, 1) for part, n in pairs)


def take(array: Any, key: Key) -> np.ndarray:
    """Index each axis on its own, as xarray does. `array` need only accept one list at a time."""
    lists = [axis for axis, part in enumerate(key) if isinstance(part, np.ndarray)]
    if not lists:
        return array[key]
    box: list[Any] = [slice(part, part + 1) if isinstance(part, int | np.integer) else part for part in key]
    for axis in lists[1:]:
        box[axis] = slice(key[axis].min(), key[axis].max() + 1) if len(key[axis]) else slice(0)
    box[lists[0]], repeats = np.unique(key[lists[0]], return_inverse=True)
    values = array[tuple(box)]
    if len(repeats) > len(box[lists[0]]):
        values = values.take(repeats, lists[0])
    for axis in lists[1:]:
        values = values.take(key[axis] - (box[axis].start or 0), axis)
    return values[tuple(0 if isinstance(part, int | np.integer) else slice(None) for part in key)]
