"""The fitted model that users hold."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.basis import Basis
from fullfield.field import Clock, Layout
from fullfield.field.clock import is_dated
from fullfield.field.understand import find_name, words
from fullfield.io import store
from fullfield.io.tables.readings import is_long
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.auto import Auto
from fullfield.methods.protocol import Estimate
from fullfield.methods.svdnet import SvdNet
from fullfield.model import surveying
from fullfield.model.live import Live
from fullfield.model.long_form import record_from_long
from fullfield.model.readings import (
    Readings,
    Times,
    chosen_rows,
    record_of,
    refuse_hidden_times,
    regular,
    report_rate,
    table_of,
)
from fullfield.model.sites import MARK, At, Sites
from fullfield.model.validation import HEADINGS, Validation
from fullfield.reduced.pairing import RUN_GAP
from fullfield.sensors import Channels
from fullfield.sensors.codes import report_codes, without_codes
from fullfield.sensors.record import Record
from fullfield.sensors.units import codes_in, in_field_units
from fullfield.threads import small_matrices

MOST_AHEAD = 10**6
MOST_SUGGESTIONS = 100
Trust = str | Iterable[str] | None


@dataclass(frozen=True, repr=False)
class Model:
    """Turns readings into fields. `fit` makes one and `load` opens one; it needs no training data."""

    layout: Layout
    sensors: Channels
    basis: Basis  # for `svdnet`, only the training mean and spread
    method: Auto | SvdNet
    step: float  # between training readings
    validation: Validation

    @property
    def channels(self) -> list[str]:
        """The names of the readings' columns, sensor by sensor, and then any parameters."""
        return list(self.sensors.names)

    def reconstruct(
        self,
        readings: Readings,
        *,
        std: bool = False,
        causal: bool = False,
        ahead: int = 0,
        times: Times | None = None,
        at: At | None = None,
        trust: Trust = None,
        time_scale: float = 1.0,
    ) -> xr.Dataset:
        """The field at each time of `readings`, a file or a DataFrame; lazy if it is large.

        `std` adds error bars, `causal` uses no later reading, and `ahead` appends so many steps.
        `times` ("START:STOP:STEP") and `at` (a table of positions) limit the output. `trust` names
        channels or sensors, or "all", that are never set aside.
        """
        clock, sites = self.layout.clock, Sites.of(self.layout, self.basis, at)
        table = self._table(readings, time_scale)
        record = self._record(table)
        stamps = np.r_[record.times, self._times_ahead(table.index[-1], record.times[-1], ahead)]
        rows = chosen_rows(stamps, times, clock)
        elapsed = self._elapsed(record, causal, table.attrs["source"])
        record = replace(
            record,
            times=np.r_[elapsed, elapsed[-1] + self._steps_ahead(ahead)],
            values=np.pad(record.values, ((0, ahead), (0, 0)), constant_values=np.nan),
            ahead=ahead,
        )
        with small_matrices(len(self.sensors)):
            estimate = self.method.infer(record, causal, self._trusted(trust))
        self._report(estimate, rows)
        time = (Clock(clock.dim) if record.independent else clock).coordinate(
            stamps[rows], is_dated(table.index)
        )
        field = sites.dataset(
            lambda r, points: sites.values(estimate, std, rows[r], points), std, time, self.basis
        )
        names, found = np.array(self.sensors.names), estimate.parameters
        aside = [names[np.flatnonzero(row)] for row in estimate.set_aside[rows]]
        field = recorded(field, clock.dim, aside, estimate.unfamiliar[rows])
        if found:
            field = with_parameters(
                field, clock.dim, self.sensors, np.hstack([found.mean, found.std])[rows], std
            )
        return field

    def stream(self, *, std: bool = False, at: At | None = None, trust: Trust = None) -> Live:
        """Reconstruct row by row as readings arrive; the results equal those of `causal=True`."""
        sites = Sites.of(self.layout, self.basis, at)
        stream = self.method.stream(self._trusted(trust))
        return Live(stream, self.sensors, self.method.usual_range, self.layout.clock, self.step, sites, std)

    def suggest(self, n: int = 1) -> pd.DataFrame:
        """The parameters of the `n` runs that would most improve the model, the most telling first."""
        if not (isinstance(self.method, Auto) and self.method.dependence):
            raise FullfieldError("This model has no parameters to suggest. Fit it with --cases.")
        if n not in range(1, MOST_SUGGESTIONS + 1):
            raise FullfieldError(f"-n {n}: give from 1 to {MOST_SUGGESTIONS}.")
        return pd.DataFrame(self.method.dependence.next_runs(int(n)), columns=list(self.sensors.parameters))

    def calibrate(self, readings: Readings, survey: Readings, *, time_scale: float = 1.0) -> "Model":
        """A new model, which knows how the plant differs from the simulations, and each sensor's offset.

        `survey` has values in long form, measured on the plant at some of the times of the `readings`.
        """
        if not isinstance(self.method, Auto):
            raise FullfieldError("svdnet cannot be calibrated; fit a model of the default method.")
        if self.validation.calibrated:
            raise FullfieldError(
                "This model is calibrated already. Calibrate the first one, with every survey in one table."
            )
        if isinstance(survey, pd.DataFrame):
            survey = survey.copy(deep=False)
            survey.attrs = {"source": "the survey"} | survey.attrs
        table, surveyed = self._table(readings, time_scale), table_of(survey, self.layout.clock, time_scale)
        surveyed = in_field_units(surveyed, self.sensors, self.layout)
        with small_matrices(0):
            correction = surveying.corrected(
                self.method, self._record(table), table.attrs["source"], surveyed
            )
        validation = replace(self.validation, calibrated=surveying.summary(correction, self.sensors))
        return replace(
            self, basis=correction.method.model.domain.basis, method=correction.method, validation=validation
        )

    def save(self, path: str | PathLike[str], inputs: Iterable[str | PathLike[str]] = ()) -> None:
        """Write one NetCDF file or, if the name ends in .zarr, a Zarr store. It never replaces `inputs`."""
        from fullfield.model.schema import to_tree

        store.save(to_tree(self), path, inputs)

    def _table(self, readings: Readings, time_scale: float) -> pd.DataFrame:
        table = table_of(readings, self.layout.clock, time_scale, timed=False)
        if table.attrs.get("untimed") and self.step > 0:
            refuse_hidden_times(table, self.sensors)
        return in_field_units(table, self.sensors, self.layout)

    def _elapsed(self, record: Record, causal: bool, source: str) -> np.ndarray:
        """Counted from the first row, so that a distant origin of time costs no digits."""
        if record.independent:
            return record.times * RUN_GAP * np.nan_to_num(self.step, nan=1)
        even = regular(record.times, self.step)
        report_rate(even, self.step, source)
        return record.times - record.times[0] if causal else even

    def _record(self, table: pd.DataFrame) -> Record:
        """The readings in either form as rows of the model's channels, with moving sensors beside them."""
        centres, spreads = self.method.usual_range
        if is_long(table):
            record = record_from_long(table, self.sensors, spreads, self.layout, self.basis)
        else:
            record = record_of(table, self.sensors, self.layout.clock)
        values = without_codes(record.values, centres, spreads, codes_in(table))
        report_codes(record.values, values, table.attrs["source"])
        if cases := self.validation.cases:
            absent = np.isnan(values[:, self.sensors.is_parameter]).all(0)[: cases.known]
            if names := [name for name, lacks in zip(cases.parameters, absent, strict=False) if lacks]:
                note(f"{table.attrs['source']} lacks {listing(names)}, so expect more error than `fit` said.")
        return replace(record, values=values)

    def _steps_ahead(self, ahead: int) -> np.ndarray:
        if not 0 <= ahead <= MOST_AHEAD:
            raise FullfieldError(f"--ahead must be from 0 to {MOST_AHEAD:,}, not {ahead}.")
        if ahead and not isinstance(self.method, Auto):
            raise FullfieldError("svdnet does not forecast; --ahead needs a model of the default method.")
        if ahead and not self.step > 0:
            raise FullfieldError("This model was fitted to independent cases, so it has no step for --ahead.")
        return self.step * np.arange(1, ahead + 1)

    def _times_ahead(self, label: Any, last: float, ahead: int) -> np.ndarray:
        """Monthly and yearly records go on by the calendar."""
        clock, steps = self.layout.clock, self._steps_ahead(ahead)
        if ahead and isinstance(label, pd.Timestamp):
            months = self.step / (clock.numbers([label + pd.Timedelta(days=30.44)])[0] - last)
            if abs(months - max(round(months), 1)) < 0.03:
                month = pd.offsets.MonthEnd() if label.is_month_end else pd.DateOffset(months=1)
                return clock.numbers([label + k * round(months) * month for k in range(1, ahead + 1)])
        return last + steps

    def _trusted(self, trust: Trust) -> np.ndarray:
        names, owners = np.array(self.sensors.names), np.array(self.sensors.sensors)
        trusted = np.zeros(len(names), bool)
        for word in words(trust):
            match = find_name(word, {*self.sensors.names, *self.sensors.sensors})
            if match is None and word.lower() != "all":
                raise FullfieldError(f"--trust {word}: no such sensor. Give all, or one of {listing(names)}.")
            trusted |= (names == match) | (owners == match) | (match is None)
        return trusted

    def _report(self, estimate: Estimate, rows: np.ndarray) -> None:
        total, counts, unfamiliar = len(rows), estimate.set_aside[rows].sum(0), estimate.unfamiliar[rows]
        if estimate.parameters and (outside := estimate.parameters.excess[rows] > 0).any():
            names = np.array(list(self.sensors.parameters))[outside.any(0)]
            note(
                f"{listing(names)}: outside the range of the training runs in {outside.any(1).sum()} of "
                f"{total} rows. The model extrapolates there, with wider error bars."
            )
            unfamiliar = unfamiliar & ~outside.any(1)
        if counts.any():
            faulty = (
                f"{name} ({n} of {total} rows)"
                for name, n in zip(self.sensors.names, counts, strict=False)
                if n
            )
            note(
                f"Set aside, as the other readings dispute them: {listing(faulty, 12)}. "
                "The error bars allow for their being true; --trust keeps a channel."
            )
        if unfamiliar.any() and isinstance(self.method, Auto) and self.method.family:
            note(
                f"No simulated case fits the readings in {unfamiliar.sum()} of {total} rows, so the error "
                "bars are wider there. If the sensors are noisy, give `fit` their --noise; if the plant "
                "differs from its simulations, `calibrate` learns that from a survey."
            )
        elif unfamiliar.any():
            note(
                f"Conditions are unlike the training data at {unfamiliar.sum()} of {total} times; "
                "the estimate follows the sensors there, with wider error bars."
            )

    def to_dict(self) -> dict[str, Any]:
        layout = self.layout
        return {
            "method": self.method.name,
            "variables": list(layout.variables),
            "shape": dict(zip(layout.dims, layout.shape, strict=True)),
            "channels": self.channels,
            "step": self.step,
            "modes": self.basis.rank,
        } | self.validation.to_dict()

    def _repr_html_(self) -> str:
        checked = self.validation
        table = checked.table().rename(columns=HEADINGS)
        for name in checked.estimators[1:]:
            table[f"{name} %"] = checked.table(name)["relative"]
        heading, errors = repr(self).splitlines()[0], table.to_html(float_format="{:.3g}".format, na_rep="-")
        return f"<p>{escape(heading)}</p><p><b>{escape(checked.verdict)}</b></p>{errors}"

    def __repr__(self) -> str:
        layout = self.layout
        shape = " × ".join(map(str, layout.shape)) + " points"
        channels = f"{len(self.sensors)} channels ({listing(self.channels, 4)})"
        title = f"{self.method.name} model of {listing(layout.variables)} on {shape}"
        return f"{title}, from {channels}\n{self.validation}"


def with_parameters(
    field: xr.Dataset, dim: str, channels: Channels, values: np.ndarray, std: bool
) -> xr.Dataset:
    """`values` has a column for each parameter, and then one for the std of each."""
    units = 2 * [{"units": unit} if unit else {} for unit in channels.parameters.values()]
    columns = zip(channels.parameter_columns(std), values.T, units, strict=False)
    return field.assign_coords({name: (dim, column, attrs | {MARK: 1}) for name, column, attrs in columns})


def recorded(
    field: xr.Dataset, dim: str, set_aside: Iterable[Iterable[str]], unfamiliar: np.ndarray
) -> xr.Dataset:
    """Note for each time which channels were set aside, and whether conditions were unfamiliar."""
    names = np.array([", ".join(row) for row in set_aside])
    return field.assign_coords(
        set_aside=(dim, names, {"long_name": "channels that the others dispute"}),
        unfamiliar=(dim, np.asarray(unfamiliar, np.int8), {"long_name": "1 if unlike the training data"}),
    )
