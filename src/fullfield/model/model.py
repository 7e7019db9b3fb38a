"""The fitted model that users hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield import messages
from fullfield.basis import Basis
from fullfield.field import Clock, Layout
from fullfield.field.clock import is_dated
from fullfield.field.understand import find_name, words
from fullfield.io import store
from fullfield.io.tables.pieces import Pieces, Untidy
from fullfield.io.tables.readings import is_long
from fullfield.messages import FullfieldError, listing, note, track
from fullfield.methods.auto import Auto
from fullfield.methods.correlation import Correlation
from fullfield.methods.svdnet import SvdNet
from fullfield.model import surveying
from fullfield.model.labels import RECORDS, pod_of
from fullfield.model.live import Live
from fullfield.model.logs import Logged, Tables, each_note_once, logged_record, logged_tables
from fullfield.model.long_form import record_from_long
from fullfield.model.measuring import Gauge
from fullfield.model.notes import Oddities, report
from fullfield.model.outputs import Draws, Outputs
from fullfield.model.quantities import Expressions, Limits, quantities_of
from fullfield.model.readings import (
    Readings,
    Times,
    chosen_rows,
    refuse_hidden_times,
    regular,
    report_rate,
    table_of,
)
from fullfield.model.samples import MOST_SAMPLES
from fullfield.model.sites import At, Sites
from fullfield.model.stretches import estimates, joined, stretch_length, stretches
from fullfield.model.tabulating import tabulated
from fullfield.model.validation import HEADINGS, Validation
from fullfield.reduced.pairing import RUN_GAP
from fullfield.sensors import Channels
from fullfield.sensors.record import Log
from fullfield.sensors.units import in_field_units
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
    correlation: Correlation | None  # of the errors; format 1 has none

    @property
    def channels(self) -> list[str]:
        """The names of the readings' columns, sensor by sensor, and then any parameters."""
        return list(self.sensors.names)

    @property
    def modes(self) -> xr.Dataset:
        """The POD of the training data: each variable along `mode`, its mean, and each mode's `energy` share.

        A snapshot is the mean plus the modes times coefficients of unit variance. It is lazy if it is large.
        """
        if not isinstance(self.method, Auto):
            raise FullfieldError("svdnet has no POD; fit a model of the default method.")
        return pod_of(self.layout, self.basis, self.method.model.domain.shares)

    def reconstruct(
        self,
        readings: Readings,
        *,
        std: bool = False,
        causal: bool = False,
        ahead: int = 0,
        times: Times | None = None,
        at: At | None = None,
        samples: int | None = None,
        quantities: Expressions = None,
        limits: Limits = None,
        seed: int = 0,
        trust: Trust = None,
        time_scale: float = 1.0,
    ) -> xr.Dataset:
        """The field at each time of `readings`: a table, an array or a coarse database. It is lazy if large.

        `std` adds error bars, `causal` uses no later reading, and `ahead` appends so many steps.
        `times` ("START:STOP:STEP") and `at` (a table of positions) limit the output. `trust` names
        channels or sensors, or "all", that are never set aside.

        `samples` draws so many fields that have the flow's own statistics, along a leading `sample` axis.
        `quantities`, such as {"peak": "max(T, x=0:2)"}, take the place of the field, each with its std and,
        if it is among the `limits`, the chance that it `_exceeds` that.
        """
        fields = self.reconstruct_in_stretches(
            readings,
            std=std,
            causal=causal,
            ahead=ahead,
            times=times,
            at=at,
            samples=samples,
            quantities=quantities,
            limits=limits,
            seed=seed,
            trust=trust,
            time_scale=time_scale,
        )
        return joined(list(fields), self.layout.clock.dim)

    def reconstruct_in_stretches(
        self,
        readings: Readings,
        *,
        std: bool = False,
        causal: bool = False,
        ahead: int = 0,
        times: Times | None = None,
        at: At | None = None,
        samples: int | None = None,
        quantities: Expressions = None,
        limits: Limits = None,
        seed: int = 0,
        trust: Trust = None,
        time_scale: float = 1.0,
    ) -> Iterator[xr.Dataset]:
        """The result of `reconstruct`, some thousands of times at once, so that it need not all be kept."""
        sites = Sites.of(self.layout, self.basis, at)
        gauge = self._gauge(quantities, limits, sites, seed)
        self._check_samples(samples, gauge)
        draws = Draws(samples, self._correlation, seed) if samples else None
        outputs = Outputs(self.basis, self.sensors, sites, std, gauge, draws)
        return self._stretches(self._logged(readings, time_scale), outputs, causal, ahead, times, trust)

    def _stretches(
        self, logged: Logged, outputs: Outputs, causal: bool, ahead: int, times: Times | None, trust: Trust
    ) -> Iterator[xr.Dataset]:
        log, clock, dated = logged.log, self.layout.clock, is_dated(logged.last_labels)
        stamps = _extended(log.times, self._times_ahead(logged.last_labels[0], log.times[-1], ahead))
        elapsed = self._elapsed(log, causal, logged.source)
        log = replace(log, times=_extended(elapsed, elapsed[-1] + self._steps_ahead(ahead)), ahead=ahead)
        rows, length = chosen_rows(stamps, times, clock), stretch_length(self.method, log, self.step)
        parts = stretches(self.method, log, rows, length, outputs.row_bytes)
        found = estimates(self.method, log, causal, self._trusted(trust), parts, length)
        clock = Clock(clock.dim) if log.independent else clock
        oddities = []
        for part in track(parts, "Reconstructing", len(parts)):
            with small_matrices(len(self.sensors)):
                covered, estimate = next(found)
            own, time = part - covered.start, clock.coordinate(stamps[part], dated)
            oddities.append(Oddities.of(estimate, own, time.values))
            if part is parts[-1]:
                report(oddities, self.sensors, self.method)
            yield outputs.dataset(estimate, log, covered, own, time, long=len(parts) > 1)

    def stream(
        self,
        *,
        std: bool = False,
        at: At | None = None,
        quantities: Expressions = None,
        limits: Limits = None,
        seed: int = 0,
        trust: Trust = None,
    ) -> Live:
        """Reconstruct row by row as readings arrive; the results equal those of `causal=True`."""
        sites = Sites.of(self.layout, self.basis, at)
        gauge = self._gauge(quantities, limits, sites, seed, live=True)
        new_stream, clock = partial(self.method.stream, self._trusted(trust)), self.layout.clock
        return Live(new_stream, self.sensors, self.method.usual_range, clock, self.step, sites, std, gauge)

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
        logged, surveyed = self._logged(readings, time_scale), table_of(survey, self.layout.clock, time_scale)
        surveyed = in_field_units(surveyed, self.sensors, self.layout)
        with small_matrices(0):
            correction = surveying.corrected(self.method, logged.log.whole(), logged.source, surveyed)
        validation = replace(self.validation, calibrated=surveying.summary(correction, self.sensors))
        return replace(
            self, basis=correction.method.model.domain.basis, method=correction.method, validation=validation
        )

    def save(self, path: str | PathLike[str], inputs: Iterable[str | PathLike[str]] = ()) -> None:
        """Write one NetCDF file or, if the name ends in .zarr, a Zarr store. It never replaces `inputs`."""
        from fullfield.model.schema import to_tree

        store.save(to_tree(self), path, inputs)

    @property
    def _correlation(self) -> Correlation:
        if not self.correlation:
            raise FullfieldError("This model is from release 0.1.0. Fit it again for samples and quantities.")
        return self.correlation

    def _gauge(
        self, expressions: Expressions, limits: Limits, sites: Sites, seed: int, live: bool = False
    ) -> Gauge | None:
        if not (isinstance(seed, Integral) and seed >= 0):
            raise FullfieldError(f"--seed {seed}: give a whole number from 0.")
        if not (expressions or limits):
            return None
        taken = [*RECORDS, self.layout.clock.dim, *self.sensors.parameter_columns(std=True)]
        taken += [*sites.names(std=True), *map(str, sites.layout.coords), "point"] if sites.probe else []
        quantities = quantities_of(expressions, limits, self.layout, self.basis, taken)
        return Gauge(quantities, self.layout, self.basis, self._correlation, seed, live)

    def _check_samples(self, samples: int | None, gauge: Gauge | None) -> None:
        if samples is None:
            return
        if not (isinstance(samples, Integral) and 1 <= samples <= MOST_SAMPLES):
            raise FullfieldError(f"--samples {samples}: give a whole number from 1 to {MOST_SAMPLES:,}.")
        if gauge:
            raise FullfieldError("Give --samples or --quantity, not both; a quantity has its own error bar.")
        if "sample" in (
            *self.layout.dims,
            *self.layout.variables,
            *self.layout.coords,
            self.layout.clock.dim,
        ):
            raise FullfieldError("The data has a `sample` of its own. Rename that, and fit again.")

    def _table(self, readings: Readings, time_scale: float) -> pd.DataFrame:
        table = tabulated(readings, self.sensors, self.layout, self.step)
        table = table_of(table, self.layout.clock, time_scale, timed=False)
        if table.attrs.get("untimed") and self.step > 0:
            refuse_hidden_times(table, self.sensors)
        return in_field_units(table, self.sensors, self.layout)

    def _elapsed(self, log: Log, causal: bool, source: str) -> np.ndarray:
        """Counted from the first row, so that a distant origin of time costs no digits."""
        if log.independent:
            return log.times * RUN_GAP * np.nan_to_num(self.step, nan=1)
        even = regular(log.times, self.step)
        report_rate(even, self.step, source)
        return log.times - log.times[0] if causal else even

    def _logged(self, readings: Readings, time_scale: float) -> Logged:
        """The readings in either form as rows of the model's channels, with moving sensors beside them."""
        with each_note_once():
            logged = self._in_pieces(readings, time_scale) or self._at_once(self._table(readings, time_scale))
        if cases := self.validation.cases:
            absent = logged.empty[self.sensors.is_parameter][: cases.known]
            if names := [name for name, lacks in zip(cases.parameters, absent, strict=False) if lacks]:
                note(f"{logged.source} lacks {listing(names)}, so expect more error than `fit` said.")
        return logged

    def _in_pieces(self, readings: Readings, time_scale: float) -> Logged | None:
        if not (pieces := Pieces.of(readings)):
            return None
        try:
            return self._of_tables(lambda: (self._table(piece, time_scale) for piece in pieces))
        except Untidy as reason:
            messages.log.info(f"{reason} So it is read at once, which takes more memory.")
            return None

    def _at_once(self, table: pd.DataFrame) -> Logged:
        if not is_long(table):
            return self._of_tables(lambda: [table])
        usual = self.method.usual_range
        return logged_record(
            record_from_long(table, self.sensors, usual[1], self.layout, self.basis), table, usual
        )

    def _of_tables(self, tables: Tables) -> Logged:
        return logged_tables(tables, self.sensors, self.layout.clock, self.method.usual_range)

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


def _extended(times: np.ndarray, later: np.ndarray) -> np.ndarray:
    """With no copy of a long log's times, unless there are some to add."""
    return np.r_[times, later] if len(later) else times
