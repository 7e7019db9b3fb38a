"""Finding the fields and the geometry of any Dataset."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.clock import Clock
from fullfield.field.converting import in_one_length, in_units, units_of
from fullfield.field.geography import TURN, around, find_geographic, unbroken
from fullfield.field.layout import STATED, Layout
from fullfield.field.times import time_dimension, with_stated_times
from fullfield.messages import FullfieldError, listing, remark

Ranges = str | Mapping[str, tuple[float, float]]
PACKING = {"valid_range", "valid_min", "valid_max", "actual_range", "missing_value", "_FillValue"}


def source_of(data: xr.Dataset) -> str:
    return str(data.encoding.get("source", "the data"))


def words(value: str | Iterable[str] | None) -> list[str]:
    parts = value.split(",") if isinstance(value, str) else value or ()
    return [part.strip() for part in parts if part.strip()]


def find_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that matches exactly or else, uniquely, in another letter case."""
    matches = [k for k in known if k.lower() == name.lower()]
    return name if name in matches else matches[0] if len(matches) == 1 else None


def find_variables(name: str, known: Iterable[str]) -> list[str]:
    """The variables that a name stands for: one, or the components of a vector."""
    known = list(known)
    if match := find_name(name, known):
        return [match]
    return [match for axis in "xyz" if (match := find_name(name + axis, known))]


def fields_only(data: xr.Dataset, variables: str | Iterable[str] | None = None) -> xr.Dataset:
    """Keep the chosen variables, or all on the fullest set of dimensions; masks become coordinates."""
    data = with_stated_times(data)
    time = time_dimension(data)
    bounds = {v.attrs.get("bounds", v.encoding.get("bounds")) for v in data.variables.values()}
    data = data.set_coords(position_variables(data, time))
    usable = [
        str(name)
        for name, v in data.data_vars.items()
        if v.dtype.kind in "fiu" and set(v.dims) - {time} and name not in bounds and name != "set_aside"
    ]
    if not usable or not all(data[name].size for name in usable):
        raise FullfieldError(f"{source_of(data)} holds no field: give numbers on a grid or mesh.")
    chosen: list[str] = []
    for word in words(variables):
        if not (found := find_variables(word, usable)):
            raise FullfieldError(
                f"{source_of(data)} has no variable {word!r}; choose from {listing(usable)}."
            )
        chosen += [name for name in found if name not in chosen]
    if not chosen:
        rank = {name: (time in data[name].dims, data[name].ndim) for name in usable}
        chosen = [name for name in usable if rank[name] == max(rank.values())]
    if len({frozenset(data[name].dims) for name in chosen}) > 1:
        shapes = listing(f"{name}({listing(data[name].dims)})" for name in chosen)
        raise FullfieldError(
            f"{source_of(data)} has fields on different grids: {shapes}. Pick some with --vars."
        )
    rest = [name for name in data.data_vars if name not in chosen]
    static = [name for name in rest if time not in data[name].dims and data[name].ndim < data[chosen[0]].ndim]
    if not words(variables) and (others := [name for name in usable if name in rest and name not in static]):
        remark(
            source_of(data),
            f"left out {listing(others)}, with fewer axes than {chosen[0]}; --vars picks them",
        )
    kept = data.set_coords(static).drop_vars([name for name in rest if name not in static])
    result = xr.Dataset({name: kept[name].variable for name in chosen}, kept.coords, data.attrs)
    result.encoding = data.encoding
    return in_one_length(result, source_of(data))


def position_variables(data: xr.Dataset, time: str | None) -> list[str]:
    """The variables that describe the points. Where the axes already do, z is a field like any other."""
    steady = [str(name) for name, v in data.data_vars.variables.items() if v.ndim and time not in v.dims]
    unlabelled = [name for name in steady if not set(data[name].dims) <= set(data.coords) - {"point"}]
    placed_by_x = "x" in data.variables and (data["x"].ndim > 1 or "x" not in data.dims)
    found = [name for name in unlabelled if name in ("x", "y") or (name == "z" and placed_by_x)]
    geographic = [find_geographic(data, steady, kind) for kind in ("longitude", "latitude")]
    return found + [name for name in steady if name == "volume" or name in geographic]


def layout_of(data: xr.Dataset) -> Layout:
    """The layout of a Dataset that holds only fields."""
    time, first = time_dimension(data), next(iter(data.data_vars.values()))
    time = time if time in first.dims else None
    dims = tuple(str(dim) for dim in first.dims if dim != time)
    coords = xr.Dataset(
        coords={n: c.variable for n, c in data.coords.items() if time not in c.dims}
    ).compute()
    steady = coords.coords.get("time") if time is None else None
    coords = coords.drop_vars("time", errors="ignore") if time is None else coords
    axes = _axes(coords, dims)
    unlabelled = [dim for dim in dims if dim in axes and not _is_numeric(coords, dim)]
    coords = coords.assign_coords({dim: np.arange(data.sizes[dim]) for dim in unlabelled})
    attrs = {
        str(n): {k: a for k, a in v.attrs.items() if k not in PACKING} for n, v in data.data_vars.items()
    }
    clock = (
        Clock.of(data[time])
        if time
        else Clock()
        if steady is None
        else Clock.of(steady.expand_dims("time").time)
    )
    shape = tuple(data.sizes[dim] for dim in dims)
    layout = Layout(
        coords, dims, shape, axes, tuple(attrs), attrs, clock, first.dims.index(time) if time else 0
    )
    for axis in axes:
        values = coords[axis].values.astype(float)
        if not np.isfinite(values).all() or (layout.is_grid and len(np.unique(values)) < len(values)):
            raise FullfieldError(f"{source_of(data)}: {axis} has missing or repeated values; correct them.")
    return _with_longitude_as_circle(layout)


def _is_numeric(coords: xr.Dataset, name: str) -> bool:
    return name in coords.variables and coords.variables[name].dtype.kind in "fiu"


def _axes(coords: xr.Dataset, dims: tuple[str, ...]) -> tuple[str, ...]:
    """The coordinates that give a position: the dimensions of a grid, or those listed for each point."""
    if all(_is_numeric(coords, dim) for dim in dims) and dims != ("point",):
        return dims
    spatial = [str(name) for name, c in coords.coords.items() if c.dims and set(c.dims) <= set(dims)]
    keys = ("x", "y", "z", "lon", "lat", "longitude", "latitude")
    named = [name for key in keys for name in spatial if name.lower() == key]
    if not set(named) - set(dims):
        lists = [name for name in spatial if coords[name].ndim == 1 and name not in dims]
        named += filter(None, (find_geographic(coords, lists, kind) for kind in ("longitude", "latitude")))
    if not set(named) - set(dims):
        return dims
    spanned = {dim for name in named for dim in coords[name].dims}
    further = [dim for dim in dims if dim not in spanned]
    if further and any(coords[name].ndim > 1 for name in named):
        return dims  # layers of a curvilinear grid, where distances would mix degrees with depth
    return (*named, *further)


def _with_longitude_as_circle(layout: Layout) -> Layout:
    name = layout.geographic("longitude")
    if name is None:
        return layout
    stated = layout.coords[name].variable.to_base_variable()
    values = unbroken(stated.values)
    if not np.array_equal(values, stated.values):
        axis = xr.Variable(stated.dims, values, stated.attrs)
        layout = replace(layout, coords=layout.coords.assign_coords({name: axis, name + STATED: stated}))
    if layout.is_grid and len(values) > 2 and np.ptp(values) + 1.5 * np.diff(np.sort(values)).max() > TURN:
        layout = replace(layout, periods={name: TURN})
    return layout


def parse_ranges(text: Ranges, layout: Layout, further: Iterable[str] = ()) -> dict[str, tuple[float, float]]:
    """Read "x=0:4,y=:1" as limits on the layout's axes, or on `further` coordinates."""
    names = [*layout.axes, *further]
    try:
        if isinstance(text, str):
            spans = {key.strip(): span.split(":") for key, span in (w.split("=") for w in words(text))}
            if len(spans) < len(words(text)):  # an axis is repeated
                raise ValueError
            text = {key: (float(low or "-inf"), float(high or "inf")) for key, (low, high) in spans.items()}
        return {find_name(key, names) or names[names.index(key)]: text[key] for key in text}
    except ValueError:
        raise FullfieldError(
            f"Cannot read the region {text!r}. Write AXIS=LOW:HIGH,... with {listing(names)}, once each."
        ) from None


def cropped(data: xr.Dataset, region: Ranges) -> xr.Dataset:
    layout = layout_of(data)
    ranges = parse_ranges(region, layout, layout.curvilinear or ())
    longitude = find_geographic(layout.coords, ranges, "longitude")
    inside = xr.Variable((), True)
    for axis, (low, high) in ranges.items():
        values = (data if axis in data.coords else layout.coords)[axis].variable.to_base_variable()
        if axis == longitude and np.isfinite([low, high]).all():
            high += TURN * (high < low)
            values = values.copy(data=around(values.values, (low + high) / 2))
            if axis in layout.dims:
                data = data.assign_coords({axis: values}).sortby(axis).drop_duplicates(axis)
                values = data[axis].variable.to_base_variable()
        inside = inside & (values >= low) & (values <= high)
    if not inside.any():
        raise FullfieldError(
            f"No point of {source_of(data)} lies in {region}; see `fullfield info` for its extent."
        )
    index = {d: np.flatnonzero(inside.any([o for o in inside.dims if o != d])) for d in inside.dims}
    return data.isel({d: slice(i[0], i[-1] + 1) if np.ptp(i) < len(i) else i for d, i in index.items()})


def on_layout(data: xr.Dataset, layout: Layout, other: str, subset: bool = False) -> xr.Dataset:
    """`data` in the units of `layout` and with its order of points: all of them or, if `subset`, some."""
    data = in_units(data, _units(layout, data), source_of(data))
    own = layout_of(data)
    refusal = FullfieldError(
        f"{source_of(data)} and {other} have different points; resample one onto the other."
    )
    if set(own.dims) != set(layout.dims) or own.size < layout.size or (own.size > layout.size and not subset):
        raise refusal
    groups = [(axis,) for axis in layout.axes] if layout.is_grid else [layout.axes]
    for axes in groups:
        if not set(axes) <= set(own.axes):
            raise refusal
        ours, theirs = (
            np.stack([c[a].values.ravel() for a in axes], -1) for c in (layout.coords, own.coords)
        )
        if (longitude := layout.geographic("longitude")) in axes:
            column = axes.index(str(longitude))
            centre = (ours[:, column].min() + ours[:, column].max()) / 2
            theirs = theirs.astype(float)
            theirs[:, column] = around(theirs[:, column], centre)
        tolerance = 1e-5 * np.ptp(ours) + 2e-7 * abs(ours).max()
        if ours.shape != theirs.shape or abs(ours - theirs).max() > tolerance:
            from scipy.spatial import KDTree

            distance, index = KDTree(theirs).query(ours)
            if distance.max() > 2 * tolerance or layout.coords[axes[0]].ndim > 1:
                raise refusal
            data = data.isel({layout.coords[axes[0]].dims[0]: index})
    return data


def _units(layout: Layout, data: xr.Dataset) -> dict[str, Any]:
    """The units of a layout's variables, axes and time, by their names in `data`."""
    units = {name: attrs.get("units") for name, attrs in layout.attrs.items()}
    units |= units_of({axis: layout.coords[axis] for axis in layout.axes})
    if (time := time_dimension(data)) and not layout.clock.dated:
        units[time] = layout.clock.attrs.get("units")
    return units
