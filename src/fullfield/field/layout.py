"""Everything about a field but its values: names, coordinates, cell sizes."""

from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.clock import Clock
from fullfield.field.geography import find_geographic
from fullfield.field.sizes import cell_sizes
from fullfield.messages import FullfieldError

STATED = "_as_stated"  # ends the name of a longitude as the file has it, where the axis was unbroken


@dataclass(frozen=True)
class Layout:
    """Points are numbered in C order over `dims`. A grid is a mesh that also has a shape."""

    coords: xr.Dataset  # a coordinate for each of `axes`, and whatever else the output should carry
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    axes: tuple[str, ...]  # the coordinates that give a position; on a grid they are `dims`
    variables: tuple[str, ...]
    attrs: dict[str, dict[str, Any]]  # of each variable
    clock: Clock
    time_axis: int = 0  # where time stands among a variable's dimensions
    periods: dict[str, float] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_grid(self) -> bool:
        return self.axes == self.dims

    def along_points(self, values: xr.DataArray | xr.Variable) -> np.ndarray:
        """A quantity on some or all of the space dimensions, with one value for each point."""
        variable = getattr(values, "variable", values)
        return variable.set_dims(dict(zip(self.dims, self.shape, strict=True))).values.reshape(-1)

    def positions(self, points: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Coordinates as a (point, axis) array."""
        if not self.is_grid:
            return np.stack([self.along_points(self.coords[a])[points] for a in self.axes], -1, dtype=float)
        flat = np.arange(*points.indices(self.size)) if isinstance(points, slice) else points
        index = np.unravel_index(flat, self.shape)
        columns = [self.coords[a].values[i] for a, i in zip(self.axes, index, strict=True)]
        return np.stack(columns, -1, dtype=float)

    def geographic(self, kind: str) -> str | None:
        """The name of the "longitude" or "latitude" axis, if there is one."""
        return find_geographic(self.coords, self.axes, kind)

    @property
    def curvilinear(self) -> tuple[str, str] | None:
        """The longitude and latitude, or x and y, of a grid that has them as 2D coordinates."""
        if not self.is_grid:
            return None
        sheets = [str(name) for name, c in self.coords.coords.items() if c.ndim == 2 and min(c.shape) > 1]
        sheets = [name for name in sheets if set(self.coords[name].dims) <= set(self.dims)]
        east, north = (find_geographic(self.coords, sheets, kind) for kind in ("longitude", "latitude"))
        if east and north:
            return east, north
        return ("x", "y") if {"x", "y"} <= set(sheets) else None

    def repeats_end(self, axis: str) -> bool:
        """Whether the last point of a periodic axis is the first one again."""
        values = self.coords[axis].values
        return axis in self.periods and bool(np.isclose(abs(values[-1] - values[0]), self.periods[axis]))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Of each point's cell, for means and integrals; 1 unless the layout `has_sizes`."""
        if "volume" in self.coords or not self.has_sizes:
            return self._along_axes
        widths = {axis: self._widths(axis) for axis in self.axes if axis in self.dims}
        curved = self.curvilinear or tuple(axis for axis in self.axes if axis not in self.dims)
        return self.along_points(cell_sizes(self.coords, widths, curved))

    @property
    def has_sizes(self) -> bool:
        """Whether they are stated or follow from a structure. A bare cloud of points has neither."""
        if "volume" in self.coords or self.is_grid:
            return True
        listed = [self.coords[axis].dims for axis in self.axes if self.coords[axis].ndim == 1]
        return len(self.dims) > 1 and len(set(listed)) == len(listed)

    @property
    def _along_axes(self) -> np.ndarray:
        """Sizes as far as the axes alone tell them. A saved model's distances rest on exactly these."""
        if "volume" in self.coords:
            return abs(self.along_points(self.coords["volume"])).astype(float)
        if self.is_grid:
            return reduce(np.multiply.outer, map(self._widths, self.axes)).reshape(-1)
        return np.ones(self.size)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each point's share of the domain in a fit and in its errors, with a mean of 1."""
        sizes = self._along_axes
        return sizes / sizes.mean()

    def _widths(self, axis: str) -> np.ndarray:
        values = self.coords[axis].values.astype(float)
        widths = abs(np.gradient(values)) if len(values) > 1 else np.ones(1)
        if self.repeats_end(axis):
            widths[-1] = 0
        if axis == self.geographic("latitude"):
            widths *= np.cos(np.radians(values)).clip(1e-3)
        return widths

    def beside(self, points: np.ndarray, shift: int) -> np.ndarray:
        """(direction, point): the points `shift` places away each way along each axis, or at the edge."""
        index, steps = (
            np.array(np.unravel_index(points, self.shape)),
            shift * np.eye(len(self.shape), dtype=int),
        )
        moves = [
            sign * step for step, size in zip(steps, self.shape, strict=True) if size > 1 for sign in (1, -1)
        ]
        shifted = [np.ravel_multi_index(tuple(index + move[:, None]), self.shape, "clip") for move in moves]
        return np.array(shifted if shift else [], int).reshape(-1, len(points))

    def blocks(self, count: int) -> list[slice]:
        """About so many equally long ranges of points, in whole planes or lines of a grid where they fit."""
        wanted = -(-self.size // count)
        length = next(-(-wanted // stride) * stride for stride in self._strides if stride <= wanted)
        return [slice(start, min(start + length, self.size)) for start in range(0, self.size, length)]

    def boxes(self, points: slice) -> list[dict[str, slice]]:
        """A range of points as consecutive boxes of indices."""
        start, stop, _ = points.indices(self.size)
        first, last = np.array(np.unravel_index([start, stop - 1], self.shape)).T
        if (first <= last).all() and prod(last - first + 1) == stop - start:
            return [{d: slice(int(a), int(b) + 1) for d, a, b in zip(self.dims, first, last, strict=True)}]
        cuts = (cut for s in self._strides for cut in (-(-start // s) * s, stop // s * s))
        cut = next(cut for cut in cuts if start < cut < stop)
        return self.boxes(slice(start, cut)) + self.boxes(slice(cut, stop))

    @property
    def _strides(self) -> list[int]:
        return [prod(self.shape[i + 1 :]) for i in range(len(self.shape))]

    def dataset(self, arrays: dict[str, Any], time: xr.Variable) -> xr.Dataset:
        """Label arrays shaped (time, point) or (time, *shape). `u_std` takes the units of `u`."""
        order = [*self.dims[: self.time_axis], self.clock.dim, *self.dims[self.time_axis :]]
        fields = {}
        for name, values in arrays.items():
            shaped = values.reshape(len(time), *self.shape)
            fields[name] = xr.Variable((self.clock.dim, *self.dims), shaped, self.attrs_of(name))
            fields[name] = fields[name].transpose(*order)
        coords = {str(name): coordinate for name, coordinate in self.coords.variables.items()}
        for name in [name for name in coords if name.endswith(STATED)]:
            coords[name.removesuffix(STATED)] = coords.pop(name)
        return xr.Dataset(fields, {self.clock.dim: time, **coords})

    def with_error_bars(self) -> list[str]:
        """The variables, then the names of their error bars."""
        bars = [f"{name}_std" for name in self.variables]
        if taken := [name for name in bars if name in self.variables]:
            raise FullfieldError(
                f"The error bars would replace the variable {taken[0]}. Leave it out with --vars."
            )
        return [*self.variables, *bars]

    def attrs_of(self, name: str) -> dict[str, Any]:
        if name in self.attrs:
            return self.attrs[name]
        base = name.removesuffix("_std")
        kept = {key: value for key, value in self.attrs[base].items() if key in ("units", "grid_mapping")}
        return kept | {"long_name": f"standard deviation of the error in {base}"}


def evenly_drawn(weights: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """One index from each of `count` equal shares of the total weight (stratified sampling)."""
    totals = np.cumsum(weights)
    marks = (np.arange(count) + np.random.default_rng(seed).random(count)) * totals[-1] / count
    return np.searchsorted(totals, marks)
