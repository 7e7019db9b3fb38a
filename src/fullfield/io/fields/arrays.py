"""Bare arrays, alone or several to a file, labelled as a Dataset."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import Key, as_float
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.lazy import Stored, Together, deferred
from fullfield.messages import FullfieldError, listing, remark

_TIMES = ("time", "t", "times")
_MESH_COORDINATES = ("x", "y", "z", "volume")


def label(arrays: Mapping[str, Any], hints: Hints, source: object) -> xr.Dataset:
    """The fields among `arrays` (in memory or lazy), with coordinates from the arrays named like an axis."""
    variables = {name: a for name, a in arrays.items() if a.dtype.kind in "fiub" and 0 not in a.shape}
    if not variables:
        found = listing(f"{name} ({array.dtype}, {array.shape})" for name, array in arrays.items())
        raise FullfieldError(f"{source} holds no array of real numbers. Found: {found or 'nothing'}.")
    chosen, names = _choose(variables, hints, source)
    dims = hints.dims
    sizes = dict(zip(dims, variables[chosen[0]].shape, strict=True))
    space = [dim for dim in dims if dim not in ("time", "var")]
    if not space:
        raise FullfieldError(f"--dims {','.join(dims)} names no space axis. Add one, such as x or point.")
    count = sizes.get("var", len(chosen))
    if names and len(names) != count:
        raise FullfieldError(f"{source} holds {count} variables, but --names gives {len(names)}.")
    if not names:
        stem = _leaf(chosen[0])
        if "var" in dims:
            names = [stem] if count == 1 else [f"var{n}" for n in range(count)]
        else:
            leaves = [_leaf(name) for name in chosen]
            names = leaves if len(set(leaves)) == count else [name.replace("/", "_") for name in chosen]
    if clash := set(names) & set(dims):
        raise FullfieldError(f"{listing(clash)} names both an axis and a variable. Change --names or --dims.")

    order = ["time"] * ("time" in dims) + space
    groups = [names] if "var" in dims else [[name] for name in names]
    fields: dict[str, xr.Variable] = {}
    for stored, group in zip(chosen, groups, strict=True):
        fields |= _split(variables[stored], dims, order, group, source)
    others = {_leaf(name).lower(): v for name, v in variables.items() if name not in chosen}
    axes = {*_TIMES, *_MESH_COORDINATES, *(dim.lower() for dim in dims)}
    unused = [
        name for name, v in others.items() if name not in axes and prod(v.shape) > max(v.shape, default=1)
    ]
    if unused and not hints.names:
        remark(source, f"left out {listing(unused)}, which --dims does not fit")
    return xr.Dataset(fields, _coordinates(others, sizes, space, hints, source))


def _split(
    array: Any, dims: tuple[str, ...], order: list[str], names: list[str], source: object
) -> dict[str, xr.Variable]:
    """The variables in one array, with their axes in `order`."""
    dtype = as_float(array.dtype)
    if not isinstance(array, Stored):
        if "var" not in dims:
            array, dims = array[None], ("var", *dims)
        array = array.astype(dtype, copy=False).transpose([dims.index(dim) for dim in ("var", *order)])
        return {name: xr.Variable(order, array[position]) for position, name in enumerate(names)}
    shape = tuple(array.shape[dims.index(dim)] for dim in order)
    chunks = {dim: size for dim, size in zip(dims, array.chunks or (), strict=False) if dim != "var"}
    together = Together(partial(_read, array, dims, order, names), names)
    return {
        name: xr.Variable(
            order,
            deferred(partial(together.fetch, name), shape, dtype, source),
            {},
            {"preferred_chunks": chunks},
        )
        for name in names
    }


def _read(
    array: Stored, dims: tuple[str, ...], order: list[str], names: list[str], key: Key, wanted: list[str]
) -> dict[str, np.ndarray]:
    # xarray's own lazy transpose would spell out the index of every element.
    positions = [names.index(name) for name in wanted]
    parts = {"var": slice(min(positions), max(positions) + 1), **dict(zip(order, key, strict=True))}
    values = array[tuple(parts[dim] for dim in dims)]
    kept = [dim for dim in dims if not isinstance(parts[dim], int | np.integer)]
    if "var" not in dims:
        values, kept = values[None], ["var", *kept]
    values = values.transpose([kept.index(dim) for dim in ("var", *order) if dim in kept])
    return {name: values[position - min(positions)] for name, position in zip(wanted, positions, strict=True)}


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def _choose(variables: dict[str, Any], hints: Hints, source: object) -> tuple[list[str], list[str]]:
    """Which arrays are the fields, and the names left over to call them by."""
    found = listing((f"{name} {variable.shape}" for name, variable in variables.items()), most=20)
    if not hints.dims:
        raise FullfieldError(
            f"{source} does not name its axes. It holds {found}. "
            "Give their order with --dims, from time, var, x, y, z and point: for example --dims time,y,x."
        )
    reserved = {*(dim.lower() for dim in hints.dims), *_TIMES} - {"t"}
    reserved |= set(_MESH_COORDINATES) if hints.dims == ("point",) else set()
    fitting = [name for name, variable in variables.items() if len(variable.shape) == len(hints.dims)]
    picked = [name for word in hints.names for name in fitting if word in (name, _leaf(name))]
    if len(fitting) > 1 and picked and ("var" in hints.dims or len(picked) == len(hints.names)):
        chosen = picked
        names = [word for word in hints.names if not any(word in (name, _leaf(name)) for name in picked)]
    else:
        # T may be a temperature, so a coordinate is told by its shape too. MATLAB stores vectors as matrices.
        chosen = [name for name in fitting if _leaf(name).lower() not in reserved] or fitting
        chosen = [
            name for name in chosen if prod(variables[name].shape) > max(variables[name].shape)
        ] or chosen
        names = list(hints.names)
    if not chosen:
        raise FullfieldError(f"--dims names {len(hints.dims)} axes, but {source} holds {found}.")
    if len({variables[name].shape for name in chosen}) > 1 or ("var" in hints.dims and len(chosen) > 1):
        example = chosen[0] + (",u,v (the array, then its variables)" if "var" in hints.dims else "")
        raise FullfieldError(f"{source} holds {found}. Pick the fields, as in --names {example}.")
    return chosen, names


def _coordinates(
    others: dict[str, Any], sizes: dict[str, int], space: list[str], hints: Hints, source: object
) -> dict[str, Any]:
    coords: dict[str, Any] = {}
    steps = hints.steps(space)
    if "time" in sizes:
        stored = [others[name] for name in _TIMES if name in others]
        stored = [v for v in stored if prod(v.shape) == sizes["time"]]
        if stored and not hints.dt:
            coords["time"] = np.asarray(stored[0]).ravel()
    elif not hints.dt and (stored := [a for n, a in others.items() if n in _TIMES and prod(a.shape) == 1]):
        coords["time"] = np.asarray(stored[0]).item()
    if space == ["point"]:
        for name in _MESH_COORDINATES:
            if name in others and prod(others[name].shape) == sizes["point"]:
                coords[name] = ("point", np.asarray(others[name]).ravel())
        if "x" not in coords:
            coords["x"] = ("point", np.arange(sizes["point"]) * steps.get("point", 1.0))
            if not steps:
                remark(source, "no positions are stated, so x counts the points from 0")
        return coords
    for axis in space:
        if axis in steps or axis.lower() not in others:
            continue
        values = np.asarray(others[axis.lower()])
        if values.shape == tuple(sizes[dim] for dim in space):  # from meshgrid
            lines = np.moveaxis(values, space.index(axis), -1).reshape(-1, sizes[axis])
            values = (
                lines[0] if np.allclose(lines, lines[0], 0, 1e-6 * np.ptp(values.astype(float))) else values
            )
        if values.size != sizes[axis]:
            raise FullfieldError(
                f"{source}: its array {axis} {values.shape} is no coordinate for the axis {axis} of length "
                f"{sizes[axis]}. Check the order in --dims, or give --spacing."
            )
        coords[axis] = values.ravel()
    return coords
