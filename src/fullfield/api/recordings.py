"""What the real sensors recorded during the snapshots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fullfield.api.data import sample
from fullfield.basis import Survey, gains_of
from fullfield.field import Clock, Field
from fullfield.field.clock import STEP_TOLERANCE, nearest, usual_step
from fullfield.messages import FullfieldError, note
from fullfield.model import Model
from fullfield.model.readings import Readings, table_of, training_record
from fullfield.reduced.cases import Cases
from fullfield.reduced.clocks.maps import ClockMap, Synchronisation, duration
from fullfield.reduced.clocks.recording import Recording
from fullfield.reduced.clocks.synchronising import synchronise
from fullfield.sensors import Channels
from fullfield.sensors.codes import is_code
from fullfield.sensors.record import NEAR_ROW, Record
from fullfield.sensors.table import SensorSource
from fullfield.sensors.units import codes_in, in_field_units


def by_case(
    readings: Readings | Sequence[Readings], field: Field, time_scale: float
) -> Readings | Sequence[Readings]:
    """One table with a row for each steady run, as a table for each; unless times can match them."""
    if isinstance(readings, list | tuple) and len(readings) > 1:
        return readings
    clock = field.layout.clock
    table = table_of(
        readings[0] if isinstance(readings, list | tuple) else readings, clock, time_scale, timed=False
    )
    if not table.attrs.get("untimed") and (np.diff(field.times) > 0).all():
        return readings
    if len(table) != len(field):
        raise FullfieldError(
            f"{table.attrs['source']} has {len(table)} rows; give one for each of the {len(field)} runs."
        )
    table = table.set_axis(clock.coordinate(field.times).to_index().rename("time"))
    return [table.iloc[[row]] for row in range(len(table))]


def records_of(
    readings: Readings | Sequence[Readings], field: Field, used: slice, channels: Channels, time_scale: float
) -> list[Record]:
    """One record for all the runs, or one for each run that has `used` snapshots."""
    sources = readings if isinstance(readings, list | tuple) else [readings]
    clock, runs = field.layout.clock, len(field.times_by_run())
    if len(sources) not in (1, runs):
        raise FullfieldError(f"There are {runs} runs but {len(sources)} sets of readings; give one for each.")
    tables = [
        table_of(source, clock, time_scale) for source in sources[: len(field.select(used).times_by_run())]
    ]
    return [
        training_record(in_field_units(table, channels, field.layout), channels, clock) for table in tables
    ]


def synchronised(
    records: list[Record],
    field: Field,
    kept: Field,
    survey: Survey,
    channels: Channels,
    means: np.ndarray | None = None,
) -> tuple[list[Record], Synchronisation | None]:
    """The `records` of the field's runs on the snapshots' clock, and the correction if there was one.

    The `survey` is of the snapshots that were `kept`, and so are the `means` over the sensors' regions.
    """
    shared = len(records) == 1
    if np.isnan(kept.step) or (shared and (np.diff(kept.times) <= 0).any()):
        return records, None
    _, sampled = channels.observed(survey.corners(channels.variable, channels.probe.points), means)
    expected = np.where(channels.measured >= 0, sampled * gains_of(survey.scales)[channels.measured], np.nan)
    owned = [np.full(len(kept), True)] if shared else [kept.runs == run for run in np.unique(field.runs)]
    recordings = [
        Recording(record, kept.times[rows], kept.step, survey.scores[rows], expected[rows])
        for record, rows in zip(records, owned, strict=True)
    ]
    maps, delay = synchronise(recordings)
    if delay:
        _note_delay(delay, field.layout.clock, records[0].step)
    if all(own.is_identity for own in maps):
        return records, None
    clocks = Synchronisation.of(maps, records, field.layout.clock)
    sentences = [clocks.summary, "Reconstructions keep the times of their own readings."]
    if any(own.offset for own in maps):
        sentences.append("An offset cannot be told from a delay in the sensors or in the flow.")
    note(" ".join([*sentences, "If the clocks agree, give --keep-clocks."]))
    return [own.corrected(record) for own, record in zip(maps, records, strict=True)], clocks


def _note_delay(delay: float, clock: Clock, step: float) -> None:
    side, remedy = ("late", "subtract it from") if delay > 0 else ("early", "add it to")
    note(
        f"The readings seem to be {side} by {duration(delay, clock, step)}. That is left alone, as later "
        f"logs may be {side} too. If it is only this log's clock, {remedy} the log's times."
    )


def readings_during(
    run: Field,
    model: Model,
    sensors: SensorSource | None,
    readings: Readings | Sequence[Readings] | None = None,
    time_scale: float = 1.0,
    seed: int = 0,
    cases: Cases | None = None,
) -> pd.DataFrame:
    """The readings for some snapshots of one run: the real ones, else samples with the stated noise.

    They include the known parameters.
    """
    given = dict(zip(cases.units, cases.values[run.runs[0], : cases.known], strict=False)) if cases else {}
    if sensors is None:
        return pd.DataFrame(given, run.layout.clock.coordinate(run.times).to_index().rename("time"))
    if readings is None:
        table, own = sample(run, sensors), model.sensors.take(np.flatnonzero(~model.sensors.is_parameter))
        values = own.noisy(table.to_numpy(), [seed, 1 + run.runs[0]])
        return pd.DataFrame(values, table.index, table.columns).assign(**given)
    sources = readings if isinstance(readings, list | tuple) else [readings]
    index, clocks = run.runs[0] % len(sources), model.validation.clocks
    table = table_of(sources[index], run.layout.clock, time_scale)
    own_map = clocks.of_record(index) if clocks else ClockMap()
    missed = np.isfinite(model.step) and _miss(run.layout.clock.numbers(table.index), run.times)
    if missed or not own_map.is_identity:
        table = _resampled(table, own_map, run.times, run.layout.clock)
    times, slack = run.layout.clock.numbers(table.index), np.nan_to_num(model.step) / 2
    table = table[(times >= run.times[0] - slack) & (times <= run.times[-1] + slack)]
    if table.empty:
        raise FullfieldError(
            f"{table.attrs['source']} ends before the last snapshots; leave them out with --during."
        )
    return table.assign(**given)


def _miss(rows: np.ndarray, snapshots: np.ndarray) -> bool:
    """Whether a time of the slower series falls between two of the faster one, other than in a gap."""
    slower, faster = (rows, snapshots) if usual_step(rows) > usual_step(snapshots) else (snapshots, rows)
    distance = abs(faster[nearest(faster, slower)] - slower) / usual_step(faster)
    return bool(((distance > NEAR_ROW) & (distance <= (1 + STEP_TOLERANCE) / 2)).any())


def _resampled(table: pd.DataFrame, clocks: ClockMap, snapshots: np.ndarray, clock: Clock) -> pd.DataFrame:
    """On the snapshots' clock, at about the logger's rate. Each snapshot needs a row, to be scored."""
    values = table.to_numpy(float)
    values = np.where(is_code(values, codes_in(table)), np.nan, values)  # or they would be blended in
    record = clocks.corrected(Record(clock.numbers(table.index), values))
    rows_between = np.ceil(np.diff(snapshots) / record.step - STEP_TOLERANCE).clip(1)
    snapshot_rows = np.r_[0, np.cumsum(rows_between)]
    times = np.interp(np.arange(snapshot_rows[-1] + 1), snapshot_rows, snapshots)
    index = clock.coordinate(times).to_index().rename("time")
    result = pd.DataFrame(record.at(times), index, table.columns).dropna(how="all")
    result.attrs = table.attrs
    return result
