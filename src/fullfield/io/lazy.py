"""Arrays that are read when their values are asked for, and fail with a clear message."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from fullfield.messages import FullfieldError

Key = tuple[Any, ...]  # for each axis an integer, a slice or a rising array of integers


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name the file when a library fails on it: on damaged input they raise almost anything."""
    try:
        yield
    except (FullfieldError, ImportError):
        raise
    except MemoryError as error:
        raise FullfieldError(
            f"{path} does not fit in memory, or its header is damaged. Split it, or save it as NetCDF."
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FullfieldError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    except Exception as error:
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0][:160].rstrip(".")
        raise FullfieldError(
            f"Cannot read {path} ({cause or type(error).__name__}). "
            "It may be cut short, damaged or in another format: write or copy it again."
        ) from error


class _Deferred(BackendArray):
    def __init__(self, fetch: Callable[[Key], Any], shape: tuple[int, ...], dtype: Any, path: object) -> None:
        self.fetch, self.shape, self.dtype, self.path = fetch, shape, np.dtype(dtype), path

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Key) -> np.ndarray:
        with reading(self.path):
            return np.asarray(self.fetch(key), self.dtype)


def deferred(fetch: Callable[[Key], Any], shape: tuple[int, ...], dtype: Any, path: object) -> Any:
    """Data for an xarray Variable, read by `fetch`, which must be picklable."""
    return indexing.CopyOnWriteArray(indexing.LazilyIndexedArray(_Deferred(fetch, shape, dtype, path)))


def take(array: Any, key: Key) -> np.ndarray:
    """Index each axis on its own, as xarray does."""
    for axis in reversed(range(len(key))):
        if not (isinstance(key[axis], slice) and key[axis] == slice(None)):
            array = array[(slice(None),) * axis + (key[axis],)]
    return array


def as_float(dtype: Any) -> np.dtype:
    return np.result_type(dtype, np.float32).newbyteorder("=")
