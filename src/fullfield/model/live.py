"""Reconstruction one row at a time, from the past alone."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fullfield.field import Clock
from fullfield.io.tables.readings import match_columns
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.protocol import Stream
from fullfield.model.measuring import Gauge
from fullfield.model.sites import Sites
from fullfield.sensors import Channels
from fullfield.sensors.codes import CODES, without_codes

ONLY_ROW = np.zeros(1, int)


class Live:
    """The state of one record as it arrives. `Model.stream` makes it."""

    def __init__(
        self,
        stream: Stream,
        channels: Channels,
        usual_range: tuple[np.ndarray, np.ndarray],
        clock: Clock,
        step: float,
        sites: Sites,
        std: bool,
        gauge: Gauge | None,
    ) -> None:
        self.stream, self.channels, self.usual_range = stream, channels, usual_range
        self.clock, self.step, self.sites, self.std = clock, step, sites, std
        self.gauge, self.quantities = gauge, list(gauge.columns) if gauge else []
        self.names = [] if gauge and not sites.probe else sites.names(std)
        self.start, self.time = np.nan, np.nan
        self.parameters = channels.parameter_columns(std)
        self.codes = CODES  # `feed` adds what its conversions of units make of them
        self._keys: list[Any] = []
        self._told: set[str] = set()

    def update(self, row: Any, time: Any = None) -> dict[str, Any]:
        """Take a mapping of channels, or an array ordered as `model.channels`. No time means one step on.

        Returns an array for each variable (and `u_std` for `u`), with `time`, `set_aside` and `unfamiliar`,
        and a number for each parameter and quantity. An array may leave out the parameters at its end.
        """
        if hasattr(row, "keys"):
            time = row["time"] if time is None and "time" in row else time
            row = self._ordered(row)
        values = np.asarray(row, float)
        lacking = len(self.channels) - values.size
        if 0 < lacking <= len(self.channels.parameters):
            values = np.append(values, np.full(lacking, np.nan))
        if values.shape != (len(self.channels),):
            raise FullfieldError(
                f"A row needs {len(self.channels)} values, ordered as model.channels; got {values.size}."
            )
        self._advance(time)
        kept = without_codes(values, *self.usual_range, self.codes)
        if kept is not values and (np.isnan(kept) != np.isnan(values)).any():
            self._tell(f"Codes such as -999 count as missing, first at {self.time:g}.", " codes")
        estimate = self.stream.update(self.time - self.start, kept)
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
        aside = [self.channels.names[i] for i in estimate.set_aside[0].nonzero()[0]]
        if fresh := [name for name in aside if name not in self._told]:
            self._tell(
                f"Set aside at {self.time:g}, as the other readings dispute them: {listing(fresh)}.", *fresh
            )
        if unfamiliar := bool(estimate.unfamiliar[0]):
            self._tell(f"Conditions are unlike the training data at {self.time:g}.", " unfamiliar")
        return latest | {"time": self.time, "set_aside": aside, "unfamiliar": unfamiliar}

    def _ordered(self, row: Mapping[Any, Any]) -> np.ndarray:
        keys = [key for key in row.keys() if key != "time"]  # noqa: SIM118 (a Series iterates over values)
        if keys != self._keys or not keys:
            self._keys = keys
            names, aliases = self.channels.names, self.channels.aliases
            self._columns = (
                match_columns(keys, names, aliases, "the row", self.channels.parameters)
                if keys
                else np.full(len(names), -1)
            )
        values = [*(row[key] for key in keys), np.nan]
        return pd.to_numeric(np.array(values, object), errors="coerce").astype(float)[self._columns]

    def _advance(self, time: Any) -> None:
        step = self.step if self.step > 0 else 1.0
        if time is None:
            time = self.time + step if self.time == self.time else 0.0
        time = float(time) if isinstance(time, Real) else float(self.clock.numbers([time])[0])
        if time <= self.time or time != time:
            raise FullfieldError(
                f"A row at time {time:g} came after one at {self.time:g}; times must increase."
            )
        if abs((time - self.time) / self.step - 1) > 0.25:
            self._tell(
                f"A row came {time - self.time:.6g} after the last, and training rows {step:.6g} apart.",
                " rate",
            )
        self.start, self.time = time if np.isnan(self.start) else self.start, time

    def _tell(self, message: str, *topics: str) -> None:
        if not self._told.issuperset(topics):
            self._told.update(topics)
            note(message)
