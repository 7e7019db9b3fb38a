"""Calibrating a model: from the user's two tables to `correcting`, and what to say of the result."""

import numpy as np
import pandas as pd

from fullfield.basis import MOST_BYTES
from fullfield.field.clock import nearest, usual_step
from fullfield.io.tables.readings import is_long
from fullfield.messages import FullfieldError, listing
from fullfield.methods.auto import Auto
from fullfield.methods.auto.correcting import MOST_READINGS, Correction, correct
from fullfield.model.long_form import survey_from_long
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

SAME_TIME = 0.5  # of the readings' step


def corrected(method: Auto, record: Record, source: str, table: pd.DataFrame) -> Correction:
    """`record` is from `source`, and `table` is the survey."""
    domain, name = method.model.domain, table.attrs["source"]
    if not is_long(table):
        axes = ",".join(domain.layout.axes)
        raise FullfieldError(
            f"{name} is no survey. Give a row for each value, under time,{axes},variable,value."
        )
    if np.prod(domain.basis.packed.shape) * domain.basis.dtype.itemsize > MOST_BYTES:
        raise FullfieldError(
            f"calibrate needs the basis in memory, at most {MOST_BYTES >> 30} GiB. Keep fewer --modes."
        )
    times = domain.layout.clock.numbers(table.index)
    rows = nearest(record.times, times)
    if (apart := abs(record.times[rows] - times) > SAME_TIME * np.nan_to_num(usual_step(record.times))).any():
        raise FullfieldError(
            f"{source} has no row at {listing(table.index[apart].unique())}, when {name} was taken. "
            "Put both on one clock; rows with no time count from 0."
        )
    survey = survey_from_long(table, rows, domain.layout, domain.basis)
    count = sum(len(part.values) for part in survey.values()) + np.isfinite(record.values[list(survey)]).sum()
    if count > MOST_READINGS:
        raise FullfieldError(
            f"{name} and the sensors at its times have {count:,} values; give at most {MOST_READINGS:,}."
        )
    return correct(method, record, survey)


def summary(correction: Correction, channels: Channels) -> str:
    layout = correction.method.model.domain.layout

    def amount(value: float, variable: int) -> str:
        unit = layout.attrs[layout.variables[variable]].get("units", "") if variable >= 0 else ""
        return f"{value:.2g} {unit}".strip()

    parts = []
    for v, name in enumerate(layout.variables):
        found, left = correction.found[v], amount(correction.left[v], v)
        parts.append(
            f"{name} not surveyed, {left} assumed"
            if np.isnan(found)
            else f"{name} {amount(found, v)} found, {left} left"
        )
    sensors = np.flatnonzero(~channels.is_parameter)
    largest = sensors[np.argsort(-abs(correction.offsets[sensors]))]
    offsets = listing(
        f"{channels.names[c]} {amount(correction.offsets[c], channels.variable[c])}" for c in largest
    )
    told = f"Calibrated. The plant's RMS difference from the simulations: {'; '.join(parts)}."
    return told + (f" The sensors read too much by: {offsets}." if offsets else "")
