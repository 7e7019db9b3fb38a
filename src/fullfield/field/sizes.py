"""The sizes of a structured grid's cells. Each point is the centre of one, also at the grid's edge."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import numpy as np
import xarray as xr

from fullfield.field.geography import find_geographic, on_sphere

EARTH_RADIUS = 6_371_000.0  # the mean, in metres


def cell_sizes(coords: xr.Dataset, widths: dict[str, np.ndarray], curved: Sequence[str]) -> xr.Variable:
    """From the `widths` along each straight axis, and the coordinates that give a position on the others.

    A flat axis counts as 1, unless its edges are known. Longitude and latitude give square metres.
    """
    factors = {axis: xr.Variable(axis, own) for axis, own in widths.items()}
    for axis in widths:
        if len(widths[axis]) == 1 and f"{axis}_edges" in coords:
            edges = np.sort(coords[f"{axis}_edges"].values)
            cell = np.searchsorted(edges, coords[axis].values).clip(1, len(edges) - 1)
            factors[axis] = xr.Variable(axis, np.diff(edges)[cell - 1])
    east, north = (find_geographic(coords, widths, kind) for kind in ("longitude", "latitude"))
    if east and north and min(len(widths[east]), len(widths[north])) > 1:
        factors[east] = xr.Variable(east, EARTH_RADIUS * np.radians(widths[east]))
        factors[north] = xr.Variable(north, EARTH_RADIUS * _bands(coords[north].values.astype(float)))
    if not curved:
        return reduce(mul, factors.values())
    sheet = _curved(coords, curved)
    return reduce(mul, (factor for axis, factor in factors.items() if axis not in sheet.dims), sheet)


def _bands(latitudes: np.ndarray) -> np.ndarray:
    """The sine of each band's upper edge less that of its lower one. None reaches past a pole."""
    padded = np.pad(latitudes, 1, "reflect", reflect_type="odd")
    edges = ((padded[1:] + padded[:-1]) / 2).clip(-90, 90)
    return abs(np.diff(np.sin(np.radians(edges))))


def _curved(coords: xr.Dataset, names: Sequence[str]) -> xr.Variable:
    """√det(JᵀJ), where J is the derivative of the position by the indices: a length, area or volume."""
    shape = {dim: size for name in names for dim, size in coords[name].sizes.items()}
    columns = {name: coords[name].variable.set_dims(shape).values.astype(float) for name in names}
    east, north = (find_geographic(coords, names, kind) for kind in ("longitude", "latitude"))
    on_earth = []
    if east and north:
        on_earth = list(np.moveaxis(EARTH_RADIUS * on_sphere(columns.pop(east), columns.pop(north)), -1, 0))
    positions = np.stack([*on_earth, *columns.values()], -1)
    slopes = [_slope(positions, axis) for axis, size in enumerate(shape.values()) if size > 1]
    if not slopes:
        return xr.Variable(tuple(shape), np.ones(positions.shape[:-1]))
    jacobian = np.stack(slopes, -1)
    return xr.Variable(tuple(shape), np.sqrt(np.linalg.det(jacobian.mT @ jacobian).clip(0)))


def _slope(positions: np.ndarray, axis: int) -> np.ndarray:
    """The mean of the steps to both neighbours. One that has no position, as on land, is left out."""
    steps = np.stack(
        [np.diff(positions, axis=axis, prepend=np.nan), np.diff(positions, axis=axis, append=np.nan)]
    )
    return np.nansum(steps, 0) / np.isfinite(steps).sum(0).clip(1)
