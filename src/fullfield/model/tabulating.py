"""Readings that come as a coarse database, or as a bare array."""

from collections.abc import Sequence
from itertools import cycle
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field import Clock, Field, Layout
from fullfield.field.runs import split
from fullfield.field.understand import find_name
from fullfield.field.units import is_stated
from fullfield.messages import FullfieldError, listing, note
from fullfield.model.readings import Readings, Table
from fullfield.numerics import kernels
from fullfield.sensors import Channels, Sensors
from fullfield.sensors.coarse import coarse_database

SAME_PLACE = (
    0.1  # of the gap to the next point or sensor: rounded coordinates are far closer, another grid is not
)


def tabulated(readings: Readings, channels: Channels, layout: Layout, times: np.ndarray | float) -> Table:
    """Tables pass as they are. The rows of an array are at those `times`, or that step apart."""
    if isinstance(readings, np.ndarray):
        return _of_array(readings, channels, layout.clock, times)
    if (data := coarse_database(readings)) is not None:
        return _of_database(data, channels, layout)
    return cast(Table, readings)


def tables_for(
    readings: Readings | Sequence[Readings], field: Field, channels: Channels
) -> Table | list[Table]:
    """Readings to learn from, for all the runs or for each. An array has a row for each snapshot."""
    if isinstance(readings, list | tuple):
        runs = field.times_by_run() if len(readings) > 1 else [field.times]
        return [tabulated(own, channels, field.layout, times) for own, times in zip(readings, cycle(runs))]
    if isinstance(readings, np.ndarray) and field.runs.max() and len(readings) == len(field):
        return tables_for(np.split(readings, np.flatnonzero(np.diff(field.runs)) + 1), field, channels)
    return tabulated(cast(Readings, readings), channels, field.layout, field.times)


def _of_database(data: xr.Dataset, channels: Channels, layout: Layout) -> pd.DataFrame:
    """A column for each channel that has a point of the `data` at its position. Steady runs are cases."""
    field = Field.of(split(data))
    steady = field.runs.max() > 0 and np.isnan(field.step)
    if field.runs.max() and not steady:
        raise FullfieldError(f"{field.source} holds several runs. Give the readings of one at a time.")
    point = _points_at(channels, Sensors.points_of(field).positions(layout))
    own = [find_name(name, field.layout.variables) for name in layout.variables]
    found = [c for c in np.flatnonzero(point >= 0) if own[channels.variable[c]]]
    if not found:
        raise FullfieldError(
            f"{field.source} has none of {listing(layout.variables)} at the model's sensors. "
            "Fit a model with it as --sensors, or give a database on the points that were used."
        )
    if spare := field.layout.size - len(np.unique(point[found])):
        note(f"{spare:,} of the {field.layout.size:,} points of {field.source} are no sensors of the model.")
    names = [str(own[channels.variable[c]]) for c in found]
    variable = np.array([field.layout.variables.index(name) for name in names])
    values = [np.stack(columns, 1)[:, variable, point[found]] for _, columns in field.snapshots()]
    headings = [_heading(channels.names[c], field.layout.attrs[n]) for c, n in zip(found, names, strict=True)]
    table = pd.DataFrame(np.concatenate(values), columns=headings)
    if not steady:
        time = field.layout.clock.coordinate(field.times)
        table.index = time.to_index().rename(_heading("time", time.attrs))
    table.attrs["source"] = field.source
    return table


def _points_at(channels: Channels, positions: np.ndarray) -> np.ndarray:
    """For each channel, the index of its place among the `positions`, or -1."""
    point, placed = np.full(len(channels), -1), channels.placed
    if placed.any():
        sensors = channels.positions[placed]
        distance, index = kernels.nearest(positions, sensors, 1)
        gap = np.minimum(_gaps(positions, positions[index[:, 0]]), _gaps(sensors, sensors))
        gap[np.isinf(gap)] = 0  # one point, and one sensor
        point[placed] = np.where(distance[:, 0] <= SAME_PLACE * gap, index[:, 0], -1)
    return point


def _gaps(sites: np.ndarray, among: np.ndarray) -> np.ndarray:
    """From each of some of the sites to the next one that is elsewhere."""
    distinct = np.unique(sites, axis=0)
    return kernels.nearest(distinct, among, 2)[0][:, 1] if len(distinct) > 1 else np.full(len(among), np.inf)


def _heading(name: str, attrs: dict[str, str]) -> str:
    return f"{name} [{attrs['units']}]" if is_stated(attrs.get("units")) else name


def _of_array(
    values: np.ndarray, channels: Channels, clock: Clock, times: np.ndarray | float
) -> pd.DataFrame:
    """Its columns are the channels in order; the parameters at the end may be left out."""
    if values.ndim == 1:
        values = values[:, None] if len(channels) == 1 else values[None]
    lacking = len(channels) - values.shape[-1] if values.ndim == 2 and values.size else -1
    if values.dtype.kind not in "fiu" or not 0 <= lacking <= len(channels.parameters):
        raise FullfieldError(
            f"The readings are an array of {values.dtype} with the shape {values.shape}. Give numbers, with "
            f"a row for each time and a column for each of {len(channels)} channels: "
            f"{listing(channels.names, 6)}."
        )
    table = pd.DataFrame(
        np.ma.filled(values.astype(float), np.nan), columns=channels.names[: values.shape[1]]
    )
    times = times if isinstance(times, np.ndarray) else times * np.arange(len(table))
    if len(times) != len(table):
        raise FullfieldError(
            f"The array of readings has {len(table)} rows, for {len(times)} snapshots. Give one for each, "
            "or a DataFrame with their times."
        )
    return (
        table if np.isnan(times).any() else table.set_axis(clock.coordinate(times).to_index().rename("time"))
    )
