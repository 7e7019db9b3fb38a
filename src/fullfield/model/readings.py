"""A table of readings as the arrays that a method takes."""

import re
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field import Clock
from fullfield.field.clock import nearest, usual_step
from fullfield.io.tables.matching import find_columns
from fullfield.io.tables.readings import match_columns, read_cases_or_readings, read_readings
from fullfield.messages import FullfieldError, listing, note
from fullfield.sensors import Channels
from fullfield.sensors.codes import is_code, report_codes, without_codes
from fullfield.sensors.record import Record
from fullfield.sensors.units import codes_in

FEWEST_TO_EVEN = 10  # rows
MOST_DECIMALS = 10
EXACT = 1e-6  # of a step: a time this close to a decimal is that decimal
ROUNDING_REACH = 0.6  # of the last decimal: a half, and the error of the fitted series
MOST_ROUNDING = 0.45  # of a step, or rows could change places
SAME_RATE = 0.1  # steps that the training's rate may drift by over the whole record

Table: TypeAlias = str | PathLike[str] | pd.DataFrame
Readings: TypeAlias = Table | np.ndarray | xr.Dataset | xr.DataArray
Times = str | slice | tuple[Any, ...]


def table_of(readings: Readings, clock: Clock, time_scale: float = 1.0, timed: bool = True) -> pd.DataFrame:
    """Unless they must be `timed`, rows with no time are numbered."""
    if isinstance(readings, str | PathLike | pd.DataFrame):
        calendar, unit = clock.calendar if clock.dated else None, clock.attrs.get("units")
        read = read_readings if timed else read_cases_or_readings
        return read(readings, calendar=calendar, time_scale=time_scale, time_unit=unit)
    raise FullfieldError(
        "Give readings as a file, a DataFrame with `time` and a column for each channel, a NumPy array "
        "or a coarse Dataset."
    )


def channel_columns(table: pd.DataFrame, channels: Channels) -> np.ndarray:
    """Each channel's column, or -1."""
    source = table.attrs["source"]
    return match_columns(table.columns, channels.names, channels.aliases, source, channels.parameters)


def values_of(cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.where(columns >= 0, cells[:, columns], np.nan)


def report_empty(empty: np.ndarray, columns: np.ndarray, channels: Channels, source: str) -> None:
    if empty.all():
        raise FullfieldError(f"{source} has no values for any channel.")
    if (empty := empty & (columns >= 0) & ~channels.is_parameter).any():
        note(f"{source} has no values for {listing(np.array(channels.names)[empty])}; using the rest.")


def record_of(table: pd.DataFrame, channels: Channels, clock: Clock) -> Record:
    """Readings with a column for each channel."""
    columns = channel_columns(table, channels)
    values = values_of(table.to_numpy(float), columns)
    report_empty(np.isnan(values).all(0), columns, channels, table.attrs["source"])
    return Record(clock.numbers(table.index), values, independent=table.attrs.get("untimed", False))


def refuse_hidden_times(table: pd.DataFrame, channels: Channels) -> None:
    """For a flow in time, taking rows for separate cases because of an odd heading would lose much."""
    source = table.attrs["source"]
    headings = table.attrs["headings"]
    used = find_columns(headings, channels.names, channels.aliases, source)
    if others := [heading for index, heading in enumerate(headings) if index not in used]:
        raise FullfieldError(
            f"{source} has no time column. If {listing(others)} is one, head it `time`; "
            "for independent cases, remove it."
        )
    note(f"{source} has no time column, so its rows are taken as independent cases.")


def training_record(table: pd.DataFrame, channels: Channels, clock: Clock) -> Record:
    """Readings to learn from. With no model yet, their own other values give the usual range."""
    record = record_of(table, channels, clock)
    codes = codes_in(table)
    others = pd.DataFrame(record.values).mask(is_code(record.values, codes))
    centre, spread = others.mean().fillna(0).to_numpy(), others.std().fillna(0).to_numpy()
    values = without_codes(record.values, centre, spread, codes)
    report_codes(record.values, values, table.attrs["source"])
    return Record(record.times, values)


def regular(times: np.ndarray, step: float) -> np.ndarray:
    """The time since the first row; less a logger's rounding, if they are an even series."""
    elapsed = times - times[0]
    if len(times) < FEWEST_TO_EVEN:
        return elapsed
    own, rounding = usual_step(elapsed), _rounding(times)
    for with_gaps in (False, True):
        count = _steps_taken(elapsed, own) if with_gaps else np.arange(len(times), dtype=float)
        rate, start = _line(count, elapsed)
        last = count[-1]
        as_in_training = abs(rate / step - 1) * last < SAME_RATE
        even = np.multiply(count, step if as_in_training else rate, out=count)
        even += start
        fits = abs(even - elapsed).max() <= min(rounding, MOST_ROUNDING * rate)
        if fits and (last >= len(times) or _ragged(elapsed, own)):
            return even
    return elapsed


def _steps_taken(times: np.ndarray, step: float) -> np.ndarray:
    return np.r_[0, np.cumsum(np.round(np.diff(times) / step).clip(1))]


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope and the intercept by least squares. `np.polyfit` would hold eight copies of a long log."""
    centred = x - x.mean()
    slope = np.sum(centred * y) / np.sum(np.square(centred))
    return slope, y.mean() - slope * x.mean()


def _rounding(times: np.ndarray) -> float:
    """How far times may be off for having been printed with few decimals, or kept in single precision."""
    single = times.astype(np.float32)
    double = 2 * np.spacing(abs(times).max())
    stored = 2 * float(np.spacing(abs(single).max())) if (single == times).all() else double
    exact = max(double, EXACT * usual_step(times))
    decimals = next(
        (d for d in range(MOST_DECIMALS) if abs(np.round(times, d) - times).max() <= exact), np.inf
    )
    return max(stored, ROUNDING_REACH * 10.0**-decimals)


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
