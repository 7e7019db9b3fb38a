"""A table of readings as the arrays that a method takes."""

import re
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fullfield.basis import Basis
from fullfield.field import Clock, Layout
from fullfield.field.clock import nearest, usual_step
from fullfield.field.understand import find_name
from fullfield.io.tables.readings import match_columns, read_readings
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.protocol import Record, Sighting
from fullfield.model.sites import probe_in
from fullfield.sensors import Channels, Probe
from fullfield.sensors.table import positions_in

Readings: TypeAlias = str | PathLike[str] | pd.DataFrame
Times = str | slice | tuple[Any, ...]


def table_of(readings: Readings, clock: Clock, time_scale: float = 1.0) -> pd.DataFrame:
    if isinstance(readings, str | PathLike | pd.DataFrame):
        calendar, unit = clock.calendar if clock.dated else None, clock.attrs.get("units")
        return read_readings(readings, calendar=calendar, time_scale=time_scale, time_unit=unit)
    raise FullfieldError(
        "Give readings as a file or as a DataFrame with `time` and a column for each channel."
    )


def record_of(table: pd.DataFrame, channels: Channels, clock: Clock) -> Record:
    source = table.attrs["source"]
    columns = match_columns(table.columns, channels.names, channels.aliases, source)
    values = np.where(columns >= 0, table.to_numpy(float)[:, columns], np.nan)
    if (empty := np.isnan(values).all(0)).all():
        raise FullfieldError(f"{source} has no values for any channel.")
    if (empty := empty & (columns >= 0)).any():
        note(f"{source} has no values for {listing(np.array(channels.names)[empty])}; using the rest.")
    return Record(clock.numbers(table.index), values)


def regular(times: np.ndarray, step: float) -> np.ndarray:
    """`times` without a logger's rounding, if they are an even series that was printed with few digits."""
    if len(times) < 10:
        return times
    own = usual_step(times)
    digits = next((d for d in range(10) if abs(np.round(times, d) - times).max() < 1e-6 * own), None)
    rounding = max(0 if digits is None else 0.6 * 10.0**-digits, 2e-7 * abs(times).max())
    for count in (
        np.arange(len(times)),
        np.r_[0, np.cumsum(np.round(np.diff(times) / own).clip(1))],
    ):  # no gaps, or some
        rate, start = np.polyfit(count, times - times[0], 1)
        even = times[0] + start + count * (step if abs(rate / step - 1) * count[-1] < 0.1 else rate)
        if abs(even - times).max() <= min(rounding, 0.45 * rate) and (
            count[-1] >= len(times) or _ragged(times, own)
        ):
            return even
    return times


def _ragged(times: np.ndarray, step: float) -> bool:
    """Whether uneven steps recur, as with rounding; a skipped row or two is no such thing."""
    uneven = abs(np.diff(times) / step - 1) > 0.6
    return not uneven.any() or uneven.sum() > 5


def report_rate(times: np.ndarray, step: float, source: str) -> None:
    own = usual_step(times)
    if abs(own / step - 1) > 0.02:
        note(
            f"In {source} there is a row every {own:.6g}, in training every {step:.6g}; rows are placed by "
            "their time. If the units differ, set --time-scale."
        )


def sightings_of(table: pd.DataFrame, layout: Layout, basis: Basis) -> list[Sighting]:
    """Readings in long form, grouped by time."""
    source, times = table.attrs["source"], layout.clock.numbers(table.index)
    names = {name: find_name(name, layout.variables) for name in table["variable"].unique()}
    if unknown := [name for name, match in names.items() if match is None]:
        raise FullfieldError(
            f"{source}: the variable {listing(unknown)} is not one of {listing(layout.variables)}."
        )
    variable = table["variable"].map(lambda name: layout.variables.index(str(names[name]))).to_numpy(int)
    probe = probe_in(layout, basis, positions_in(table.drop(columns="value"), layout, source))
    if probe.blind.all():
        raise FullfieldError(
            f"{source}: no reading has a position inside the field; check {listing(layout.axes)}."
        )
    if probe.blind.any():
        note(f"{source}: {probe.blind.sum()} readings outside the field or inside its mask are left out.")
    values = table["value"].to_numpy(float)
    noise = table["noise"].to_numpy(float) if "noise" in table else np.full(len(table), np.nan)
    return [
        Sighting(times[i[0]], Probe(probe.points[i], probe.shares[i]), variable[i], values[i], noise[i])
        for i in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times)) + 1)
    ]


def chosen_rows(times: np.ndarray, wanted: Times | None, clock: Clock) -> np.ndarray:
    """The rows from START to STOP, both included, that are closest to every STEP; all three are times."""
    if wanted is None:
        return np.arange(len(times))
    parts = (
        wanted.split(":")
        if isinstance(wanted, str)
        else (wanted.start, wanted.stop, wanted.step)
        if isinstance(wanted, slice)
        else wanted
    )
    try:
        start, stop, step = (
            (*parts, None)[:3] if 2 <= len(parts) <= 3 and not isinstance(wanted, list) else ()
        )
        start, stop = instant(start, clock, times.min()), instant(stop, clock, times.max())
        step = _duration(step, clock)
    except (ValueError, TypeError):
        raise FullfieldError(
            f"Cannot read the times {wanted!r}. Write START:STOP or START:STOP:STEP, such as 10:20:0.5."
        ) from None
    slack = 1e-3 * np.nan_to_num(usual_step(times))
    rows = np.flatnonzero((times >= start - slack) & (times <= stop + slack))
    if not len(rows):
        first, last = clock.coordinate(np.array([times.min(), times.max()])).to_index()
        raise FullfieldError(f"No time lies in {wanted}; they run from {first} to {last}.")
    if step:
        marks = start + step * np.unique(np.round((times[rows] - start) / step))
        rows = rows[np.unique(nearest(times[rows], marks[marks <= times[rows[-1]] + slack]))]
    return rows


def instant(value: Any, clock: Clock, default: float) -> float:
    """A time that the user gave. On dated data, a bare year or 20240131 is a date too."""
    if value is None or value == "":
        return default
    compact = (
        re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d))?", value) if clock.dated and isinstance(value, str) else None
    )
    if compact:
        value = "-".join(compact.groups("01"))
    try:
        return float(value)
    except (ValueError, TypeError):
        return float(clock.numbers(table_of(pd.DataFrame({"time": [value], "value": [0]}), clock).index)[0])


def _duration(value: Any, clock: Clock) -> float:
    try:
        step = float(value or 0)
    except (ValueError, TypeError):
        step = pd.Timedelta(value) / pd.Timedelta(1, clock.units.split()[0].lower())
    if step < 0:
        raise ValueError
    return step
