"""Opening data, and sampling it."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.basis import survey
from fullfield.field import Field
from fullfield.field.passes import by_points
from fullfield.field.runs import split
from fullfield.field.understand import Ranges, cropped, fields_only
from fullfield.io.fields.formats import from_array, open_field, write_field
from fullfield.messages import FullfieldError, gathered
from fullfield.model.readings import Times, chosen_rows
from fullfield.sensors import Channels, Sensors, noise_levels
from fullfield.sensors.channels import Noise
from fullfield.sensors.table import SensorSource

Source = str | PathLike[str] | xr.Dataset | xr.DataArray
Data = Source | Sequence[Source] | Field
Names = str | Iterable[str] | None


def open(
    source: Source | np.ndarray,
    *,
    dims: Any = None,
    names: Any = None,
    dt: float | None = None,
    spacing: Any = None,
    vars: Names = None,
    crop: Ranges | None = None,
) -> xr.Dataset:
    """A file, folder, glob or array as a lazy Dataset of fields.

    Bare arrays need `dims`, such as "var,y,x,time", and take `names`, `dt` and `spacing`.
    `vars` picks variables, and `crop` a region such as "x=0:4,y=-1:1".
    """
    with gathered():
        if isinstance(source, xr.DataArray):
            data = source.to_dataset(name=source.name or "field")
        elif isinstance(source, xr.Dataset):
            data = source
        elif isinstance(source, str | PathLike):
            data = open_field(source, dims=dims, names=names, dt=dt, spacing=spacing)
        else:
            data = from_array(source, dims, names, dt, spacing)
        data = fields_only(data, vars)
        return cropped(data, crop) if crop else data


def as_field(data: Data, vars: Names = None, periodic: Names = None, during: Times | None = None) -> Field:
    """Several sources are separate runs."""
    if not isinstance(data, Field):
        with gathered():
            data = Field.of(
                [run for whole in opened_runs(data, vars) for run in split(whole)], periodic=periodic
            )
    return during_times(data, during)


def opened_runs(data: Source | Sequence[Source], vars: Names) -> list[xr.Dataset]:
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not sources:
        raise FullfieldError("No data was given.")
    with gathered():
        return [open(source, vars=vars) for source in sources]


def during_times(field: Field, during: Times | None) -> Field:
    """The word "last" keeps the last snapshot of each run."""
    if during is None:
        return field
    if isinstance(during, str) and during.strip().lower() == "last":
        return field.select(np.flatnonzero(np.diff(field.runs, append=-1)))
    return field.select(chosen_rows(field.times, during, field.layout.clock))


def sample(
    data: Data,
    sensors: SensorSource,
    *,
    noise: Noise | None = None,
    seed: int = 0,
    during: Times | None = None,
) -> pd.DataFrame:
    """What the sensors would read: a row for each time and a column for each channel. Steady runs that
    share a time give a table with none.

    Gaussian noise is added at the level `noise`, such as "5%" or "u=0.02", or at the table's own.
    """
    field = as_field(data, during=during)
    channels = Channels.of(Sensors.read(sensors), field.layout)
    scales = np.zeros(len(field.layout.variables))
    if "%" in str(noise):
        with by_points(field) as blocks:
            seen = survey(blocks, channels.probe.points, most=1)
            means = channels.means_in(blocks)
        scales = seen.scales
        channels, values = channels.observed(seen.corners(channels.variable, channels.probe.points), means)
    else:
        channels, values = channels.sample(field)
    channels = channels.with_noise(noise_levels(noise, field.layout.variables, scales))
    if np.nan_to_num(channels.noise).any():
        values = channels.noisy(values, seed)
    if len(field) > 1 and np.isnan(field.step) and not pd.Index(field.times).is_unique:
        return pd.DataFrame(values, columns=list(channels.names))  # independent cases
    index = field.layout.clock.coordinate(field.times).to_index().rename("time")
    return pd.DataFrame(values, index, list(channels.names))


def write(field: xr.Dataset, path: str | PathLike[str]) -> None:
    """Write a field block by block, whole or not at all, in the format that the extension names."""
    write_field(field, path, [source] if (source := field.encoding.get("source")) else [])
