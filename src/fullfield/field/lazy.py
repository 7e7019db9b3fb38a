"""Data for an xarray Variable that is read, or transformed, only when its values are asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[Any, ...]  # for each axis an integer, a slice or a rising array of integers


class _Fetched(BackendArray):
    def __init__(self, fetch: Callable[[Key], Any], shape: tuple[int, ...], dtype: Any) -> None:
        self.fetch, self.shape, self.dtype = fetch, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Key) -> np.ndarray:
        return np.asarray(self.fetch(key), self.dtype)


def on_demand(fetch: Callable[[Key], Any], shape: tuple[int, ...], dtype: Any) -> Any:
    """An array whose parts come from `fetch`, which must be picklable."""
    lazy: Any = indexing.LazilyIndexedArray(_Fetched(fetch, shape, dtype))
    return indexing.CopyOnWriteArray(lazy)


def mapped(variable: xr.Variable, function: Callable[[np.ndarray], np.ndarray]) -> xr.Variable:
    """`variable` as floats, with a picklable `function` applied to each element when it is read."""
    dtype = as_float(variable.dtype)
    if variable.chunks:
        return variable.copy(data=variable.data.astype(dtype).map_blocks(function, dtype=dtype))
    return variable.copy(data=on_demand(partial(_apply, function, variable), variable.shape, dtype))


def _apply(function: Callable[[np.ndarray], np.ndarray], variable: xr.Variable, key: Key) -> np.ndarray:
    return function(variable[key].values.astype(as_float(variable.dtype), copy=False))


def as_float(dtype: Any) -> np.dtype:
    return np.result_type(dtype, np.float32).newbyteorder("=")
