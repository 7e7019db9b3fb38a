"""Regions as users write them, and the weights of a mean or an integral over one."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field import Layout
from fullfield.field.patches import face_areas
from fullfield.field.understand import find_name, parse_ranges, words
from fullfield.messages import FullfieldError, listing
from fullfield.sensors.probe import Probe
from fullfield.sensors.table import Sensors

ROUNDING = 1e-12  # of an axis' largest value: the point at 6 × 0.1 lies within x=:0.6

Region: TypeAlias = (
    str
    | PathLike[str]
    | Mapping[str, tuple[float, float]]
    | np.ndarray
    | xr.DataArray
    | pd.DataFrame
    | Sensors
)
Regions: TypeAlias = Region | list[Region] | tuple[Region, ...] | None


def several(regions: Regions) -> list[Region]:
    return [] if regions is None else list(regions) if isinstance(regions, list | tuple) else [regions]


@dataclass(frozen=True)
class Space:
    """Sites in a field: at its points, or between them."""

    layout: Layout
    positions: np.ndarray
    points: np.ndarray  # the closest to each site

    @classmethod
    def of_points(cls, layout: Layout) -> "Space":
        """Every point of the field, in order."""
        return cls(layout, layout.positions(), np.arange(layout.size))

    @property
    def periods(self) -> np.ndarray:
        return np.array([self.layout.periods.get(axis, 0.0) for axis in self.layout.axes])

    def inside(self, region: Region) -> np.ndarray:
        """Which sites lie in a box, a sphere, a mask, a patch or a list of positions."""
        if isinstance(region, np.ndarray | xr.DataArray) or (
            isinstance(region, str) and named(self.layout, region)
        ):
            return np.nan_to_num(self.values(region)) != 0
        if isinstance(region, pd.DataFrame | Sensors | PathLike) or (
            isinstance(region, str) and is_file(region)
        ):
            probe = Probe.at(self.layout, Sensors.read(region).positions(self.layout))
            return np.isin(self.points, closest(probe)[~probe.blind])
        if isinstance(region, str) and "radius" in region.lower():
            return self._in_sphere(region)
        if isinstance(region, str) and "=" not in region:
            raise self._unknown(region, "a box (x=0:4,y=:1), a sphere (x=1,y=0,radius=2), a table's file")
        inside = np.ones(len(self.points), bool)
        ranges = parse_ranges(region, self.layout, self.layout.curvilinear or ())  # type: ignore[arg-type]
        for axis, (low, high) in ranges.items():
            # In the coordinate's own precision, so that a limit typed as printed includes its point.
            kind = np.result_type(self.layout.coords[axis].dtype, np.float32)
            values = self._coordinate(axis).astype(kind)
            slack = ROUNDING * float(abs(self.layout.coords[axis]).max())
            low, high = low - slack, high + slack
            if axis in self.layout.periods and np.isfinite(high - low):
                inside &= (values - float(low)) % self.layout.periods[axis] <= float(high - low) * (1 + 1e-6)
            else:
                inside &= (values >= float(low)) & (values <= float(high))
        return inside

    def cells(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        """The points of the sites in a region, and the size of each: on a patch, the area of its faces."""
        name = named(self.layout, region) if isinstance(region, str) else None
        areas = face_areas(self.layout, name) if name else None
        sizes = (self.layout.sizes if areas is None else areas)[self.points]
        inside = self.inside(region) & (sizes > 0)
        return self.points[inside], sizes[inside]

    def _coordinate(self, name: str) -> np.ndarray:
        if name in self.layout.axes:
            return self.positions[:, self.layout.axes.index(name)]
        return self.layout.along_points(self.layout.coords[name])[self.points]

    def values(self, quantity: str | np.ndarray | xr.DataArray) -> np.ndarray:
        """A steady variable of the data, or an array shaped like the field, at each site."""
        if isinstance(quantity, str):
            if not (name := named(self.layout, quantity)):
                raise self._unknown(quantity, "a number")
            quantity = self.layout.coords[name]
        try:
            if isinstance(quantity, xr.DataArray):
                return self.layout.along_points(quantity).astype(float)[self.points]
            if quantity.shape not in (self.layout.shape, (self.layout.size,)):
                raise ValueError
        except ValueError:
            raise FullfieldError(
                f"A mask or cost has the shape {quantity.shape}; the field's is {self.layout.shape}."
            ) from None
        return quantity.astype(float).ravel()[self.points]

    def _in_sphere(self, text: str) -> np.ndarray:
        """An axis that is left out is ignored, which makes a cylinder."""
        try:
            numbers = {key.strip(): float(value) for key, value in (word.split("=") for word in words(text))}
            radius = numbers.pop(find_name("radius", numbers) or "radius")
            axes = [self.layout.axes.index(find_name(key, self.layout.axes) or key) for key in numbers]
            if not axes:
                raise ValueError
        except (ValueError, KeyError):
            raise FullfieldError(
                f"Cannot read the sphere {text!r}. "
                f"Write AXIS=CENTRE,...,radius=R with axes among {listing(self.layout.axes)}."
            ) from None
        return distances(self.positions[:, axes], np.array([*numbers.values()]), self.periods[axes]) <= radius

    def _unknown(self, text: str, others: str) -> FullfieldError:
        names = listing(name.removeprefix("patch_") for name in _steady(self.layout)) or "it has none"
        return FullfieldError(
            f"Cannot find {text!r}. Give {others} or a steady variable or patch of the data ({names})."
        )


def _steady(layout: Layout) -> list[str]:
    dims = set(layout.dims)
    steady = [str(name) for name, c in layout.coords.variables.items() if c.dims and set(c.dims) <= dims]
    return [name for name in steady if name not in (*layout.axes, *layout.dims, "mesh_index")]


def named(layout: Layout, text: str) -> str | None:
    """The steady variable or patch that a word stands for."""
    names = _steady(layout)
    return find_name(text, names) or find_name(f"patch_{text}", names)


def is_file(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:  # too long for a name
        return False


def closest(probe: Probe) -> np.ndarray:
    return probe.points[np.arange(len(probe.points)), probe.shares.argmax(1)]


def distances(positions: np.ndarray, centre: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Straight, in the coordinates' units, and the short way round an axis that wraps."""
    offsets, wraps = positions - centre, periods > 0
    offsets[:, wraps] -= periods[wraps] * np.round(offsets[:, wraps] / periods[wraps])
    return np.sqrt(np.einsum("sa,sa->s", offsets, offsets))


def cells_in(layout: Layout, region: Region | None) -> tuple[np.ndarray, np.ndarray]:
    """The ascending points of a region, or of the whole field, and the size that each stands for."""
    if region is not None:
        return Space.of_points(layout).cells(region)
    points = np.flatnonzero(layout.sizes > 0)
    return points, layout.sizes[points]
