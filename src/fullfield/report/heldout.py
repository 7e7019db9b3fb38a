"""Reconstructions of a few snapshots that a fit never saw, for a report."""

from typing import Any

import numpy as np

from fullfield.api.cases import as_family
from fullfield.api.data import Data, as_field
from fullfield.api.fitting import fit, split_rows
from fullfield.api.recordings import readings_during
from fullfield.api.scoring import Score, compare
from fullfield.api.surveys import as_truth
from fullfield.field import Field
from fullfield.field.clock import nearest
from fullfield.messages import FullfieldError, log, quiet
from fullfield.model import Model, Validation
from fullfield.model.tabulating import tables_for
from fullfield.placement import Placement
from fullfield.sensors import Sensors
from fullfield.sensors.table import SensorSource

READING_OPTIONS = ("readings", "time_scale", "seed")
LONGEST_RECORD = 64  # snapshots whose readings go into the pictures
REFITTED = {
    Model: "The fit had no test snapshots, so these pictures come from a second fit, with the same options,",
    Placement: "Positions were chosen on every snapshot. The pictures come from a fit with those sensors",
}


def held_out(
    result: Model | Placement, data: Data, sensors: SensorSource | None, options: dict[str, Any]
) -> tuple[Score, Model, str]:
    """A score of two snapshots, the model behind it, and in what sense they are held out.

    The arguments are those of `fit`.
    """
    method = result.method.name if isinstance(result, Model) else "auto"
    options = options | {"method": method, "vars": result.layout.variables}
    selection = options["vars"], options.get("periodic"), options.pop("during", None)
    if method == "auto":
        located = None if sensors is None else Sensors.read(sensors)
        field, cases = as_family(data, options.get("cases"), options.get("known"), located, *selection)
    else:
        field, cases = as_field(data, *selection), None
    if isinstance(result, Model) and options.get("readings") is not None:
        with quiet():
            options["readings"] = tables_for(options["readings"], field, result.sensors)
    _, used, tested = split_rows(field, options.pop("split", None), method)
    rows = np.arange(len(field))
    if isinstance(result, Model) and not _fitted_to(field, result.validation):
        raise FullfieldError(f"The model was not fitted to {field.source}, or with other options.")
    if isinstance(result, Model) and _was_tested(result.validation, tested):
        model, rows, how = result, rows[tested], "These are test snapshots, which the fit never saw."
    elif isinstance(result, Model) and method == "svdnet":
        model, rows = result, rows[result.validation.snapshots]
        how = "These are validation snapshots: they steered the training, but were not trained on."
        how = how if len(field) > 1 else "In-sample: the network was trained on this very snapshot."
    else:
        rows = _of_last_run(field, rows[used][-max(used.stop * 15 // 100, 1) :])
        model = _refit(field.select(slice(rows[0])), sensors, options)
        how = f"{REFITTED[type(result)]} that left out the last {len(rows)} of {used.stop}."
    record = field.select(_of_last_run(field, rows))
    with quiet():
        if not options.get("keep_outliers"):
            record = as_truth(record, options.get("seed", 0))
        truth = record.select(np.unique([len(record) // 2, len(record) - 1])).loaded()
        table = readings_during(
            record, model, sensors, cases=cases, **{k: options[k] for k in READING_OPTIONS if k in options}
        )
        times = record.layout.clock.numbers(table.index)
        first, last = times[nearest(times, truth.times[[0, -1]])]
        found = model.reconstruct(table, std=True, times=(first, last, last - first))
        return compare(truth, found, model), model, how


def _fitted_to(field: Field, checked: Validation) -> bool:
    return checked.snapshots.max() < len(field) and np.array_equal(
        field.times[checked.snapshots], checked.times
    )


def _was_tested(checked: Validation, tested: slice) -> bool:
    return checked.test is not None and checked.snapshots.max() < tested.start < tested.stop


def _of_last_run(field: Field, rows: np.ndarray) -> np.ndarray:
    return rows[field.runs[rows] == field.runs[rows[-1]]][-LONGEST_RECORD:]


def _refit(field: Field, sensors: SensorSource | None, options: dict[str, Any]) -> Model:
    log.info("Fitting without the last snapshots, for the report's pictures...")
    if isinstance(options.get("readings"), list | tuple):
        options = options | {"readings": options["readings"][: field.runs[-1] + 1]}
    try:
        with quiet():
            return fit(field, sensors, **{key: value for key, value in options.items() if key != "store"})
    except FullfieldError as error:
        raise FullfieldError(f"A fit without the last ones failed: {error}") from error
