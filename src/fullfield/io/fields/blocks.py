"""Walking through a Dataset in blocks of bounded size, for the writers."""

import itertools
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.times import time_dimension
from fullfield.io.output import uninterrupted
from fullfield.messages import track

BLOCK_BYTES = 64 * 2**20


def field_names(ds: xr.Dataset) -> list[str]:
    """The variables that vary in space, as opposed to records such as `unfamiliar(time)`."""
    floats = {str(name): v for name, v in ds.data_vars.variables.items() if v.dtype.kind == "f" and v.ndim}
    largest = max(floats.values(), key=lambda v: (v.size, v.ndim), default=None)
    space = set(largest.dims) - {time_dimension(ds)} if largest is not None else set()
    return [name for name, variable in floats.items() if space <= set(variable.dims)]


def cuts(ds: xr.Dataset) -> dict[str, list[slice]]:
    """Where to cut each axis: on the edges of Dask chunks, or else in time."""
    edges: dict[str, set[int]] = {}
    for variable in ds.data_vars.variables.values():
        for dim, sizes in variable.chunksizes.items():
            own = set(itertools.accumulate(sizes, initial=0))
            # Edges that all variables share, so that no chunk is computed twice.
            edges[str(dim)] = edges.get(str(dim), own) & own
    time = time_dimension(ds)
    if time is not None:
        count = ds.sizes[time]
        pieces = np.prod([len(at) - 1 for dim, at in edges.items() if dim != time])
        size = sum(variable.nbytes for variable in ds.data_vars.variables.values())
        step = max(1, int(BLOCK_BYTES * count * pieces / max(size, 1)))
        allowed = sorted(edges.pop(time, range(count + 1)))
        kept = [0]
        for here, following in itertools.pairwise(allowed[1:]):
            if following - kept[-1] > step:
                kept.append(here)
        edges = {time: {*kept, count}, **edges}
    return {dim: [slice(*pair) for pair in itertools.pairwise(sorted(at))] for dim, at in edges.items()}


def chunk_shape(ds: xr.Dataset, name: str) -> tuple[int, ...]:
    """Chunks on disk for a variable: the blocks in which it is written, cut down to a few megabytes."""
    slices = cuts(ds)
    shape = [slices[str(dim)][0].stop if dim in slices else size for dim, size in ds[name].sizes.items()]
    for axis in range(len(shape)):
        shape[axis] = min(shape[axis], max(1, 2**20 // prod(shape[axis + 1 :])))
    return tuple(shape)


def blocks(ds: xr.Dataset) -> Iterator[tuple[dict[str, slice], xr.Dataset]]:
    """Each region with its values. All variables of a block are computed together."""
    slices = cuts(ds)
    ds = ds.drop_vars(list(ds.coords))
    regions = [dict(zip(slices, parts, strict=True)) for parts in itertools.product(*slices.values())]
    for region in track(regions, "Writing", len(regions)):
        yield region, ds.isel(region).compute()


def fill(targets: Mapping[str, Any], ds: xr.Dataset) -> None:
    """Copy variables of `ds` to the on-disk arrays in `targets`, block by block."""
    for region, block in blocks(ds[list(targets)]):
        for name, target in targets.items():
            variable = block.variables[name]
            where = tuple(region.get(str(dim), slice(0, n)) for dim, n in variable.sizes.items())
            with uninterrupted():
                target[where] = variable.values
