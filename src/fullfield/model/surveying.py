"""Calibrating a model: from the user's two tables to `correcting`, and what to say of the result."""

import numpy as np
import pandas as pd

from fullfield.basis import MOST_BYTES
from fullfield.field.clock import nearest, usual_step
from fullfield.io.tables.readings import is_long
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.auto import Auto
from fullfield.methods.auto.correcting import MOST_READINGS, Correction, correct
from fullfield.model.long_form import survey_from_long
from fullfield.numerics.holdout import BAND
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

LARGEST = 20  # times the fluctuations: a larger difference is a mistake, and no model of that plant
SAME_TIME = 0.5  # of the readings' step


def corrected(method: Auto, record: Record, source: str, table: pd.DataFrame) -> Correction:
    """`record` is from `source`, and `table` is the survey."""
    domain, name = method.model.domain, table.attrs["source"]
    if not is_long(table):
        axes = ",".join(domain.layout.axes)
        raise FullfieldError(
            f"{name} is no survey. Give a row for each value, under time,{axes},variable,value,noise."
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
            "Put both on one clock; readings with no time count from 0."
        )
    survey = survey_from_long(table, rows, domain.layout, domain.basis)
    if not any(np.isfinite(part.values).any() for part in survey.values()):
        raise FullfieldError(f"{name} has no values. Give numbers under `value`.")
    count = sum(len(part.values) for part in survey.values()) + np.isfinite(record.values[list(survey)]).sum()
    if count > MOST_READINGS:
        raise FullfieldError(
            f"{name} and the sensors at its times have {count:,} values; give at most {MOST_READINGS:,}."
        )
    correction = correct(method, record, survey)
    if (huge := correction.found > LARGEST * domain.units).any():
        variable = domain.layout.variables[huge.argmax()]
        raise FullfieldError(
            f"{name}: {variable} differs from the simulations far more than they do from each other. "
            "If it is in another unit, state that, as in `value [degC]`."
        )
    if len(aside := np.flatnonzero(correction.set_aside)):
        names = listing(np.array(domain.channels.names)[aside])
        note(f"{source}: left out readings of {names}, which the others dispute.")
    if len(correction.outliers):
        places = (f"({', '.join(f'{value:g}' for value in position)})" for position in correction.outliers)
        note(f"{name}: left out {len(correction.outliers)} value(s) far from the rest, at {listing(places)}.")
    return correction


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
            else f"{name} {amount(found, v)} found, up to {left} left"
        )
    offsets, std = correction.offsets
    clear = (
        f"{channels.names[c]} {offsets[c]:.2g} ± {amount(std[c], channels.variable[c])}"
        for c in np.flatnonzero(abs(offsets) > BAND * std)
    )
    told = f"Calibrated. The plant's RMS difference from the simulations: {'; '.join(parts)}."
    return f"{told} Sensors with a clear offset: {listing(clear) or 'none'}."
