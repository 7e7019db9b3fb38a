"""Reconstructions of a few snapshots that a fit never saw, for a model's report."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from fullfield.api.data import Data, SensorSource, as_field, sample
from fullfield.api.fitting import _split, fit
from fullfield.api.scoring import Score, compare
from fullfield.field import Field
from fullfield.field.clock import nearest
from fullfield.messages import FullfieldError, log
from fullfield.model import Model
from fullfield.model.readings import table_of

LONGEST_RECORD = 64  # snapshots whose readings go into the pictures


def held_out(model: Model, data: Data, sensors: SensorSource, options: dict[str, Any]) -> tuple[Score, str]:
    """A score of two snapshots, and in what sense they are held out. The arguments are those of `fit`."""
    options, checked = {"vars": model.layout.variables} | options, model.validation
    field = as_field(data, options.pop("vars"), options.get("periodic"), options.pop("during", None))
    _, used, tested = _split(field, options.pop("split", None), model.method.name)
    rows = np.arange(len(field))
    if checked.test is not None and checked.snapshots.max() < tested.start < tested.stop:
        rows, how = rows[tested], "These are test snapshots, which the fit never saw."
    elif model.method.name == "svdnet":
        rows = rows[np.isin(rows, checked.snapshots)]
        how = "These are validation snapshots: the network was not trained on them, but they chose when it stopped."
        how = (
            how if len(field) > 1 else "In-sample: this is the very snapshot that the network was trained on."
        )
    else:
        rows = _of_last_run(field, rows[used][-max(used.stop * 15 // 100, 1) :])
        if not rows[0]:
            raise FullfieldError(f"{field.source} has no snapshot to spare.")
        model = _refit(field.select(slice(rows[0])), sensors, options)
        how = (
            f"The model was fitted to every snapshot, so these pictures come from a second fit, with the same "
            f"options, that left out the last {len(rows)} of {used.stop}."
        )
    record = field.select(_of_last_run(field, rows))
    truth = record.select(np.unique([len(record) // 2, len(record) - 1])).loaded()
    with _quiet():
        table = _readings(model, record, sensors, options)
        times = record.layout.clock.numbers(table.index)
        first, last = times[nearest(times, truth.times[[0, -1]])]
        found = model.reconstruct(table, std=True, times=(first, last, last - first))
        return compare(truth, found, model), how


def _of_last_run(field: Field, rows: np.ndarray) -> np.ndarray:
    return rows[field.runs[rows] == field.runs[rows[-1]]][-LONGEST_RECORD:]


def _refit(field: Field, sensors: SensorSource, options: dict[str, Any]) -> Model:
    log.info(
        "Fitting again without the last snapshots, for the report; test snapshots in --split avoid this."
    )
    readings = options.get("readings")
    readings = readings[: field.runs[-1] + 1] if isinstance(readings, list | tuple) else readings
    with _quiet():
        return fit(field, sensors, **options | {"readings": readings, "store": None})


def _readings(model: Model, record: Field, sensors: SensorSource, options: dict[str, Any]) -> pd.DataFrame:
    if (given := options.get("readings")) is None:
        table = sample(record, sensors)
        noise = np.random.default_rng([options.get("seed", 0), 1]).normal(size=table.shape)
        return table + np.nan_to_num(model.sensors.noise) * noise
    source = given[record.runs[0] % len(given)] if isinstance(given, list | tuple) else given
    table = table_of(source, record.layout.clock, options.get("time_scale", 1.0))
    times, slack = record.layout.clock.numbers(table.index), np.nan_to_num(model.step) / 2
    table = table[(times >= record.times[0] - slack) & (times <= record.times[-1] + slack)]
    if table.empty:
        raise FullfieldError("The readings end before the last snapshots.")
    return table


@contextmanager
def _quiet() -> Iterator[None]:
    """The notes would repeat those of the first fit."""
    disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = disabled
