"""Finding the fields, the time axis and the geometry of any Dataset."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from fullfield.field.clock import Clock, is_dated
from fullfield.field.layout import Layout
from fullfield.messages import FullfieldError, listing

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


def time_dimension(data: xr.Dataset) -> str | None:
    def is_time(dim: str) -> bool:
        attrs = data[dim].attrs
        dates = is_dated(data[dim]) and not isinstance(data[dim].values.flat[0], str)
        stated = attrs.get("axis") == "T" or attrs.get("standard_name") == "time"
        return (
            dim.lower() in ("time", "t", "times", "snapshot", "frame", "step")
            or dates
            or stated
            or " since " in str(attrs.get("units"))
        )

    return next((str(dim) for dim in data.dims if data.sizes[dim] and is_time(str(dim))), None)


def fields_only(data: xr.Dataset, variables: str | Iterable[str] | None = None) -> xr.Dataset:
    """Keep the chosen variables, or all on the fullest set of dimensions; masks become coordinates."""
    time = time_dimension(data)
    bounds = {v.attrs.get("bounds", v.encoding.get("bounds")) for v in data.variables.values()}
    data = data.set_coords(
        [n for n in data.data_vars if n in ("x", "y", "z", "volume") and time not in data[n].dims]
    )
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
    kept = data.set_coords(static).drop_vars([name for name in rest if name not in static])
    result = xr.Dataset({name: kept[name].variable for name in chosen}, kept.coords, data.attrs)
    result.encoding = data.encoding
    return result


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
    axes = dims
    if not all(dim in coords and coords[dim].dtype.kind in "fiu" for dim in dims) or dims == ("point",):
        spatial = [str(n) for n, c in coords.coords.items() if c.dims and set(c.dims) <= set(dims)]
        names = ("x", "y", "z", "lon", "lat", "longitude", "latitude")
        axes = tuple(name for key in names for name in spatial if name.lower() == key)
        if not any(axis not in dims for axis in axes):
            unlabelled = [d for d in dims if d not in coords or coords[d].dtype.kind not in "fiu"]
            axes, coords = dims, coords.assign_coords({d: np.arange(data.sizes[d]) for d in unlabelled})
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
    longitude = layout.geographic("longitude")
    if layout.is_grid and longitude and data.sizes[longitude] > 2:
        values = coords[longitude].values
        if np.ptp(values) + 1.5 * abs(np.diff(values)).max() > 360:
            layout = replace(layout, periods={longitude: 360.0})
    return layout


def parse_ranges(text: Ranges, layout: Layout) -> dict[str, tuple[float, float]]:
    """Read "x=0:4,y=:1" as limits on the layout's axes."""
    try:
        if isinstance(text, str):
            spans = {key.strip(): span.split(":") for key, span in (w.split("=") for w in words(text))}
            text = {key: (float(low or "-inf"), float(high or "inf")) for key, (low, high) in spans.items()}
        return {find_name(key, layout.axes) or layout.axes[layout.axes.index(key)]: text[key] for key in text}
    except ValueError:
        raise FullfieldError(
            f"Cannot read the region {text!r}. Write AXIS=LOW:HIGH,... with axes of {listing(layout.axes)}."
        ) from None


def cropped(data: xr.Dataset, region: Ranges) -> xr.Dataset:
    layout = layout_of(data)
    inside, ranges = xr.Variable((), True), parse_ranges(region, layout)
    longitude = layout.geographic("longitude")
    if layout.is_grid and longitude in ranges and np.isfinite(ranges[longitude]).all():
        low, turns = ranges[longitude][0], data[longitude]
        data = data.assign_coords({longitude: turns.copy(data=low + (turns.values - low) % 360)}).sortby(
            longitude
        )
        layout = layout_of(data := data.drop_duplicates(longitude))
    for axis, (low, high) in ranges.items():
        values = layout.coords[axis].variable
        inside = inside & (values >= low) & (values <= high)
    if not inside.any():
        raise FullfieldError(
            f"No point of {source_of(data)} lies in {region}; see `fullfield info` for its extent."
        )
    index = {d: np.flatnonzero(inside.any([o for o in inside.dims if o != d])) for d in inside.dims}
    return data.isel({d: slice(i[0], i[-1] + 1) if np.ptp(i) < len(i) else i for d, i in index.items()})


def on_layout(data: xr.Dataset, layout: Layout, other: str, subset: bool = False) -> xr.Dataset:
    """`data` with its points in the order of `layout`, which has them all or, if `subset`, some."""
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
        tolerance = 1e-5 * np.ptp(ours) + 2e-7 * abs(ours).max()
        if ours.shape != theirs.shape or abs(ours - theirs).max() > tolerance:
            from scipy.spatial import KDTree

            distance, index = KDTree(theirs).query(ours)
            if distance.max() > 2 * tolerance or layout.coords[axes[0]].ndim > 1:
                raise refusal
            data = data.isel({layout.coords[axes[0]].dims[0]: index})
    return data
