"""What the real sensors recorded during the snapshots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fullfield.api.data import SensorSource, sample
from fullfield.field import Field
from fullfield.messages import FullfieldError
from fullfield.model import Model
from fullfield.model.readings import Readings, table_of, training_record
from fullfield.reduced.cases import Cases
from fullfield.sensors import Channels
from fullfield.sensors.record import Record
from fullfield.sensors.units import in_field_units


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
    source = readings[run.runs[0] % len(readings)] if isinstance(readings, list | tuple) else readings
    table = table_of(source, run.layout.clock, time_scale)
    times, slack = run.layout.clock.numbers(table.index), np.nan_to_num(model.step) / 2
    table = table[(times >= run.times[0] - slack) & (times <= run.times[-1] + slack)]
    if table.empty:
        raise FullfieldError(
            f"{table.attrs['source']} ends before the last snapshots; leave them out with --during."
        )
    return table.assign(**given)
