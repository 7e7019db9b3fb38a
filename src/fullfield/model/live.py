"""Reconstruction one row at a time, from the past alone."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fullfield.field import Clock
from fullfield.field.missing import MISSING_FROM
from fullfield.field.units import Conversion
from fullfield.io.tables.logs import is_reading
from fullfield.io.tables.readings import match_columns
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.protocol import Estimate, Stream
from fullfield.model.measuring import Gauge
from fullfield.model.sites import Sites
from fullfield.model.timekeeping import Admission, Entry, Timekeeper
from fullfield.sensors import Channels
from fullfield.sensors.codes import CODES, codes_after, without_codes
from fullfield.sensors.units import column_conversions

ONLY_ROW = np.zeros(1, int)
OTHER_RATE = 0.25  # of the training step: months differ by a tenth, and loggers round
KEPT_MATCHES = 64  # sets of keys, for sensors that report in turns


class Match(NamedTuple):
    """How a logger's columns become the model's channels."""

    columns: np.ndarray  # of each channel, or -1
    factors: np.ndarray
    offsets: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.append(values * self.factors + self.offsets, np.nan)[self.columns]


class Live:
    """The state of one record as it arrives. `Model.stream` makes it."""

    def __init__(
        self,
        new_stream: Callable[[], Stream],
        channels: Channels,
        usual_range: tuple[np.ndarray, np.ndarray],
        clock: Clock,
        step: float,
        sites: Sites,
        std: bool,
        gauge: Gauge | None,
    ) -> None:
        self.new_stream, self.channels, self.usual_range = new_stream, channels, usual_range
        self.clock, self.step, self.sites, self.std = clock, step, sites, std
        self.gauge, self.quantities = gauge, list(gauge.columns) if gauge else []
        self.names = [] if gauge and not sites.probe else sites.names(std)
        self.parameters = channels.parameter_columns(std)
        self.points = sites.layout.coords["name"].values.tolist() if sites.probe else []
        self.stream, self.start, self.timekeeper = new_stream(), np.nan, Timekeeper(step)
        self.independent = False  # whether the rows are separate cases
        self.dated = False  # whether the last time was given as a date
        self.codes = CODES
        # What became of the last row.
        self.admission: Admission | None = None
        self.estimate: Estimate | None = None
        self.match = lru_cache(KEPT_MATCHES)(self._match)
        self._conversions: set[Conversion] = set()
        self._told: set[str] = set()

    def update(self, row: Any, time: Any = None) -> dict[str, Any]:
        """Take a mapping of channels, or an array ordered as `model.channels`. No time means one step on.

        Returns an array for each variable (and `u_std` for `u`), with `time`, `set_aside` and `unfamiliar`,
        and a number for each parameter and quantity. An array may leave out the parameters at its end.
        A row that is refused raises FullfieldError, and the stream can go on.
        """
        if any(map(np.ndim, getattr(row, "data_vars", {}).values())):
            raise FullfieldError("A stream takes one number for each channel. Give a field to `reconstruct`.")
        if hasattr(row, "keys"):
            time = row["time"] if time is None and "time" in row else time
            row = self._ordered(row)
        return self.answer(self.admit(row, time))

    def admit(self, row: Any, time: Any, afresh: bool = False) -> Admission:
        """The first half of `update`: check an array and its time, and leave the estimate as it is.

        `afresh` withdraws the rows so far.
        """
        values = np.array(row, float)
        lacking = len(self.channels) - values.size
        if 0 < lacking <= len(self.channels.parameters):
            values = np.append(values, np.full(lacking, np.nan))
        if values.shape != (len(self.channels),):
            raise FullfieldError(
                f"A row needs {len(self.channels)} values, ordered as model.channels; got {values.size}."
            )
        stamp, keeper = self._stamp(time), self.timekeeper
        if afresh:
            admission = Admission(Entry(stamp, stamp, values), withdrawn=len(keeper.entries))
        else:
            admission = keeper.admit(stamp, values)
        if time is not None:
            self.dated = not isinstance(time, Real)
        return admission

    def answer(self, admission: Admission) -> dict[str, Any]:
        """The second half of `update`."""
        entry = admission.entry
        self._report_time(admission)
        self.timekeeper.accept(admission)
        if admission.withdrawn or self.independent:
            self._start_again()
        estimate = self._read(entry)
        self.admission, self.estimate = admission, estimate
        aside = [self.channels.names[i] for i in estimate.set_aside[0].nonzero()[0]]
        if fresh := [name for name in aside if name not in self._told]:
            when = self._when(entry.stamp)
            self._tell(f"Set aside at {when}, as the other readings dispute them: {listing(fresh)}.", *fresh)
        unfamiliar = bool(estimate.unfamiliar[0])
        if unfamiliar and " unfamiliar" not in self._told:
            when = self._when(entry.stamp)
            self._tell(f"Conditions are unlike the training data at {when}.", " unfamiliar")
        return self._outputs(estimate) | {"time": entry.stamp, "set_aside": aside, "unfamiliar": unfamiliar}

    @property
    def columns(self) -> list[str]:
        """The headings of `numbers`."""
        at_points = [f"{point}.{name}" for point in self.points for name in self.names]
        return [*at_points, *self.quantities, *self.parameters]

    def numbers(self, latest: dict[str, Any]) -> list[Any]:
        """A result of `update` as a row of a table: the named points, the quantities and the parameters."""
        fields = [latest[name] for name in self.names] if self.points else []
        return [*np.transpose(fields).ravel(), *(latest[name] for name in self.quantities + self.parameters)]

    def _match(self, names: Sequence[Any], source: str) -> Match:
        channels = self.channels
        columns = match_columns(names, channels.names, channels.aliases, source, channels.parameters)
        factors, offsets = column_conversions(names, channels, self.sites.layout, source)
        self._conversions.update(map(Conversion, factors, offsets))
        self.codes = codes_after(self._conversions)
        return Match(columns, factors, offsets)

    def _ordered(self, row: Any) -> np.ndarray:
        keys = tuple(key for key in row.keys() if key != "time" and is_reading(key))  # noqa: SIM118 (a Series)
        if not keys:
            return np.full(len(self.channels), np.nan)
        values = pd.to_numeric(np.array([row[key] for key in keys], object), errors="coerce")
        return self.match(keys, "the row")(values.astype(float))

    def _stamp(self, time: Any) -> float:
        if time is None:
            return self.timekeeper.next_stamp()
        try:
            stamp = float(time if isinstance(time, Real) else self.clock.numbers([time])[0])
        except FullfieldError:
            raise
        except (ValueError, TypeError, OverflowError):
            stamp = np.nan
        if not abs(stamp) < MISSING_FROM:
            raise FullfieldError(f"{str(time)[:40]!r} is no time. Give a number or a date.")
        return stamp

    def _start_again(self) -> None:
        """A filter cannot unread a row, so a new one reads the rows that still stand."""
        self.stream, self.start = self.new_stream(), np.nan
        if not self.independent:
            for entry in list(self.timekeeper.entries)[:-1]:
                self._read(entry)

    def _read(self, entry: Entry) -> Estimate:
        kept = without_codes(entry.values, *self.usual_range, self.codes)
        untold = kept is not entry.values and " codes" not in self._told
        if untold and (np.isnan(kept) != np.isnan(entry.values)).any():
            self._tell(f"Codes such as -999 count as missing, first at {self._when(entry.stamp)}.", " codes")
        if np.isnan(self.start):
            self.start = entry.time
        return self.stream.update(entry.time - self.start, kept)

    def _outputs(self, estimate: Estimate) -> dict[str, Any]:
        latest: dict[str, Any] = {}
        if self.names:
            fields = self.sites.of_estimate(estimate, self.std, ONLY_ROW)
            latest |= zip(
                self.names, (field.reshape(self.sites.layout.shape) for field in fields), strict=True
            )
        if self.gauge:
            latest |= {name: float(values[0]) for name, values in self.gauge(estimate, ONLY_ROW).items()}
        if found := estimate.parameters:
            latest |= zip(self.parameters, np.r_[found.mean[0], found.std[0]].tolist(), strict=False)
        return latest

    def _report_time(self, admission: Admission) -> None:
        if self.independent or not self.timekeeper.entries:
            return
        entry, last = admission.entry, self.timekeeper.entries[-1]
        elapsed = entry.time - last.time
        if admission.withdrawn:
            when = self._when(entry.stamp)
            note(f"Withdrew {admission.withdrawn} row(s) with a wild time, as the row at {when} shows.")
        elif admission.reset:
            before, after = self._when(last.stamp), self._when(entry.stamp)
            note(f"The clock went back from {before} to {after}; going on as if it had not.")
        elif abs(elapsed / self.step - 1) > OTHER_RATE:
            unit = f" {self.clock.units.split()[0]}" if self.dated or self.clock.dated else ""
            self._tell(
                f"A row came {elapsed:.6g}{unit} after the last, and training rows {self.step:.6g} apart.",
                " rate",
            )

    def _when(self, stamp: float) -> str:
        """A stamp as the logger would write it."""
        if self.dated or self.clock.dated:
            # A wild one may lie beyond the calendar.
            with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
                return str(self.clock.coordinate(np.array([stamp]), dated=True).to_index()[0])
        return f"{stamp:.12g}"

    def _tell(self, message: str, *topics: str) -> None:
        if not self._told.issuperset(topics):
            self._told.update(topics)
            note(message)
