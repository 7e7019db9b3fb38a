"""HDF5 datasets whose axes have dimension scales attached, as Dedalus writes them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from fullfield.field.lazy import as_float
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.lazy import Stored, deferred
from fullfield.messages import FullfieldError, listing

MOST_COMPONENTS = 3


def by_scales(
    scaled: dict[str, h5py.Dataset], stored: Callable[[h5py.Dataset, Path], Stored], hints: Hints, path: Path
) -> xr.Dataset:
    """`--dims` renames the axes, and `--names` picks or renames the fields."""
    fields: dict[str, xr.Variable] = {}
    scales: dict[str, dict[str, xr.Variable]] = {}  # of each field
    leaves = [name.rpartition("/")[2] for name in scaled]
    for leaf, (name, item) in zip(leaves, scaled.items(), strict=True):
        if item.dtype.kind not in "fiu":
            continue
        dims = list(hints.dims) if len(hints.dims) == item.ndim else _axis_names(item)
        data = deferred(stored(item, path).fetch, item.shape, as_float(item.dtype), path)
        variable = xr.Variable(dims, data, units_of_dataset(item))
        variable = variable.isel(
            {dim: 0 for dim, size in variable.sizes.items() if size == 1 and dim != "time"}
        )
        unique = leaf if leaves.count(leaf) == 1 else name.replace("/", "_")
        parts = _components(unique, variable, dict(zip(dims, item.dims, strict=True)))
        fields |= parts
        scales |= dict.fromkeys(parts, _scales_of(item, dims))
    picked = {name: field for name, field in fields.items() if name in hints.names}
    coords = _shared({name: scales[name] for name in picked or fields}, path)
    if not picked and len(hints.names) == len(fields):
        fields = dict(zip(hints.names, fields.values(), strict=True))
    return xr.Dataset(picked or fields, coords)


def _scales_of(item: h5py.Dataset, dims: list[str]) -> dict[str, xr.Variable]:
    coords = {}
    for dim, axis, size in zip(dims, item.dims, item.shape, strict=True):
        if len(axis) and (scale := _best_scale(axis)).shape == (size,) and (size > 1 or dim == "time"):
            coords[dim] = xr.Variable(dim, scale[()], units_of_dataset(scale))
    return coords


def _shared(scales: dict[str, dict[str, xr.Variable]], path: Path) -> dict[str, xr.Variable]:
    """The fields' coordinates. Scales of one name may differ, as on a staggered grid."""
    coords: dict[str, xr.Variable] = {}
    for name, own in scales.items():
        for dim, scale in own.items():
            if not coords.setdefault(dim, scale).equals(scale):
                raise FullfieldError(
                    f"{path}: {name} has another {dim} than the fields before it. "
                    f"Pick some of {listing(scales)} with --names."
                )
    return coords


def units_of_dataset(item: h5py.Dataset) -> dict[str, str]:
    units = item.attrs.get("units")
    units = units.decode() if isinstance(units, bytes) else units
    return {"units": units} if isinstance(units, str) else {}


def _best_scale(axis: Any) -> h5py.Dataset:
    """Beside the simulation's time, Dedalus attaches the wall clock and counts of steps."""
    return dict(axis.items()).get("sim_time", axis[0])


def _axis_names(item: h5py.Dataset) -> list[str]:
    names = []
    for position, axis in enumerate(item.dims):
        scale = (axis.keys()[0] or axis[0].name.rpartition("/")[2]) if len(axis) else ""
        name = axis.label or scale or f"axis{position}"
        name = "time" if name.lower() in ("t", "time", "sim_time") else name
        names.append(f"{name}{position}" if name in names else name)
    return names


def _components(name: str, variable: xr.Variable, axes: dict[str, Any]) -> dict[str, xr.Variable]:
    """A short axis with no scale holds the components of a vector, in the order of the space axes."""
    space = [dim for dim, axis in axes.items() if len(axis) and dim != "time"]
    parts = {name: variable}
    for dim, size in variable.sizes.items():
        if dim == "var" or (not len(axes[str(dim)]) and dim != "time" and size <= MOST_COMPONENTS):
            ends = space if len(space) == size else [f"_{n}" for n in range(size)]
            parts = {
                key + end: part.isel({dim: n}) for key, part in parts.items() for n, end in enumerate(ends)
            }
    for part in parts.values() if len(parts) > 1 else ():
        part.attrs = variable.attrs | {"vector": name}
    return parts
