"""Fitting a model."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fullfield import basis
from fullfield.api.assessment import assess_network, assess_study
from fullfield.api.data import Data, Names, SensorSource, as_field, sample
from fullfield.api.scoring import compare
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.field.passes import Blocks, by_points, cluster
from fullfield.field.understand import find_name, words
from fullfield.io import store as stores
from fullfield.io.output import whole
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods import svdnet
from fullfield.methods.auto import EXPERTS
from fullfield.methods.auto.fitting import Plan, prepare
from fullfield.methods.protocol import Record
from fullfield.model import Model, load
from fullfield.model.readings import Readings, Times, record_of, regular, table_of
from fullfield.model.validation import NO_SKILL
from fullfield.sensors import Channels, Sensors, noise_levels
from fullfield.sensors.channels import Noise
from fullfield.sensors.units import in_field_units
from fullfield.threads import small_matrices

Split = str | Sequence[int]


def fit(
    data: Data,
    sensors: SensorSource,
    *,
    readings: Readings | Sequence[Readings] | None = None,
    noise: Noise | None = None,
    method: str = "auto",
    split: Split | None = None,
    periodic: Names = None,
    vars: Names = None,
    during: Times | None = None,
    time_scale: float = 1.0,
    store: str | PathLike[str] | None = None,
    scratch: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Model:
    """Learn to turn the sensors' readings into the fields of `data`; a list of data is several runs.

    `readings` are what the real sensors recorded meanwhile; without them the field is sampled, with
    `noise`. `split` counts training, validation and test snapshots in time order. `store` is a Zarr
    store that takes the model, basis first, for a basis too large for memory. `scratch` is a
    folder for a working copy of large data that is stored by snapshots. `modes` caps the basis; the other
    `options` are the settings of `svdnet`.
    """
    start = time.perf_counter()
    _check_options(method, options)
    field, sensors = as_field(data, vars, periodic, during), Sensors.read(sensors)
    n_train, used, tested = split_rows(field, split, method)
    channels = Channels.of(sensors, field.layout, recorded=readings is not None)
    noise_levels(
        noise, field.layout.variables, np.ones(len(field.layout.variables))
    )  # refuse before long work
    recorded = None
    if readings is not None:
        sources = readings if isinstance(readings, list | tuple) else [readings]
        tables = [table_of(source, field.layout.clock, time_scale) for source in sources]
        tables = [in_field_units(table, channels, field.layout) for table in tables]
        recorded = [record_of(table, channels, field.layout.clock) for table in tables]
    folder = Path(scratch) if scratch else Path(store).absolute().parent if store else None
    job = _Job(field.select(used), channels, recorded, noise, seed, folder)
    with cluster(scheduler), _destination(store) as draft:
        if method == "svdnet":
            model = job.svdnet(n_train, svdnet.Options(seed=seed, **options))
        else:
            axis = next((find_name(word, field.layout.axes) for word in words(periodic)), None)
            model = job.auto(axis, partial(stores.allocate, draft) if draft else None, **options)
        validation = replace(model.validation, seconds=time.perf_counter() - start)
        if tested.start < tested.stop:
            test = field.select(tested)
            runs = [test.select(np.flatnonzero(test.runs == label)) for label in np.unique(test.runs)]
            found = (
                model.reconstruct(readings_during(run, model, sensors, readings, time_scale, seed))
                for run in runs
            )
            sums = [
                compare(run, estimate, model).sums.sum(0) for run, estimate in zip(runs, found, strict=True)
            ]
            validation = replace(validation, test=np.sum(sums, 0))
        if readings is not None and validation.error > NO_SKILL:
            note("The readings say nothing about the snapshots. Are both on the same clock?")
        model = replace(model, validation=validation)
        if draft:
            stores.write(model, draft)
    return load(store) if store else model


@contextmanager
def _destination(store: str | PathLike[str] | None) -> Iterator[Path | None]:
    if store is None:
        yield None
        return
    if not stores.is_store(store):
        raise FullfieldError(f"store={store} must end in .zarr; model.save writes NetCDF.")
    with whole(store) as draft:
        yield draft


def _check_options(method: str, options: dict[str, Any]) -> None:
    known = {"auto": ["modes", "without"], "svdnet": [field.name for field in fields(svdnet.Options)]}
    if method not in known:
        raise FullfieldError(f"There is no method {method!r}; choose auto or svdnet.")
    if unknown := [name for name in options if name not in known[method]]:
        remedy = (
            "add --method svdnet" if set(unknown) <= set(known["svdnet"]) else "see `fullfield fit --help`"
        )
        raise FullfieldError(f"{method} has no option {listing(unknown)}; {remedy}.")
    if unknown := [name for name in words(options.get("without")) if name not in (*EXPERTS[:-1], "network")]:
        raise FullfieldError(
            f"There is no expert {listing(unknown)}; choose from {listing(EXPERTS[:-1])}, network."
        )
    if options.get("modes") is not None and options["modes"] < 1:
        raise FullfieldError("--modes must be at least 1.")


def split_rows(field: Field, split: Split | None, method: str) -> tuple[int, slice, slice]:
    """The number of training snapshots, the range of those and the validation ones, and the test range."""
    total = len(field)
    if split is None or (total == 1 and method == "svdnet"):
        return max(total - -(-15 * total // 100), 1), slice(total), slice(total, total)
    try:
        train, valid, *test = (int(n) for n in (words(split) if isinstance(split, str) else split))
        if train < 1 or min(valid, *test, 0) < 0 or len(test) > 1 or train + valid + sum(test) > total:
            raise ValueError
    except (ValueError, TypeError):
        raise FullfieldError(
            f"--split {split}: give TRAIN,VALID[,TEST] as counts of snapshots; {field.source} has {total}."
        ) from None
    return train, slice(train + valid), slice(train + valid, train + valid + test[0] if test else total)


@dataclass(frozen=True)
class _Job:
    field: Field
    channels: Channels
    recorded: list[Record] | None
    noise: Noise | None
    seed: int
    scratch: Path | None

    def _observed(self, survey: basis.Survey) -> tuple[Channels, np.ndarray]:
        channels, clean = self.channels.observed(
            survey.corners(self.channels.variable, self.channels.probe.points)
        )
        return channels.with_noise(
            noise_levels(self.noise, self.field.layout.variables, survey.scales)
        ), clean

    @property
    def _step(self) -> float:
        return (
            usual_step(self.recorded[0].times) if self.recorded and self.field.step > 0 else self.field.step
        )

    def auto(
        self,
        periodic: str | None,
        allocate: basis.Allocate | None,
        modes: int | None = None,
        without: Names = None,
    ) -> Model:
        field = self.field
        plan = Plan.of(field, self.channels.probe.points[self.channels.placed], periodic, self.seed)
        wanted = np.union1d(plan.wanted, self.channels.probe.points)
        with surveyed(field, wanted, modes or basis.MOST_MODES, self.seed, self.scratch) as (blocks, survey):
            channels, clean = self._observed(survey)
            recorded = self.recorded and [
                Record(regular(r.times, field.step), r.values) for r in self.recorded
            ]
            prepared = prepare(
                field, survey, plan, channels, clean, recorded, self.seed, tuple(words(without))
            )
            spatial = basis.project(blocks, survey.coefficients, allocate)
        with small_matrices(len(channels)):
            method = prepared.method(field, survey, spatial)
            validation = assess_study(field, survey, prepared.study, prepared.sample)
        return Model(field.layout, channels, spatial, method, self._step, validation)

    def svdnet(self, n_train: int, options: svdnet.Options) -> Model:
        svdnet.lattice_of(self.channels, self.field.layout)
        points = basis.fair_sample(self.field, self.seed)
        wanted = np.union1d(points, self.channels.probe.points)
        with surveyed(self.field, wanted, 1, self.seed, self.scratch) as (blocks, survey):
            mean = basis.project(blocks, survey.scores[:, :0])
            channels, readings = self._observed(survey)
            if self.recorded:
                runs = self.field.times_by_run()
                records = self.recorded * len(runs) if len(self.recorded) == 1 else self.recorded
                readings = np.concatenate([r.at(t) for r, t in zip(records, runs, strict=True)])
            else:
                readings = channels.noisy(readings, self.seed)
            method = svdnet.fit(blocks.field, channels, readings, n_train, options)
        validation = assess_network(self.field, survey, points, channels, readings, method, n_train)
        return Model(self.field.layout, channels, mean, method, self._step, validation)


@contextmanager
def surveyed(
    field: Field, wanted: np.ndarray, modes: int, seed: int, scratch: Path | None = None
) -> Iterator[tuple[Blocks, basis.Survey]]:
    """The field ready for passes, and its survey. Gaps are repaired first."""
    with by_points(field, scratch) as blocks:
        survey = basis.survey(blocks, wanted, modes, seed)
        if survey.gaps:
            from fullfield.methods.repair import fill

            filled = fill(blocks.field, seed=seed)
            note(
                f"{field.source} has gaps ({filled.share:.1%} of its values), which are filled from the rest."
            )
            blocks = Blocks(filled.field)
            survey = basis.survey(blocks, wanted, modes, seed)
        yield blocks, survey


def readings_during(
    run: Field,
    model: Model,
    sensors: SensorSource,
    readings: Readings | Sequence[Readings] | None = None,
    time_scale: float = 1.0,
    seed: int = 0,
) -> pd.DataFrame:
    """The readings for some snapshots of one run: the real ones, else samples with the stated noise."""
    if readings is None:
        table = sample(run, sensors)
        values = model.sensors.noisy(table.to_numpy(), [seed, 1 + run.runs[0]])
        return pd.DataFrame(values, table.index, table.columns)
    source = readings[run.runs[0] % len(readings)] if isinstance(readings, list | tuple) else readings
    table = table_of(source, run.layout.clock, time_scale)
    times, slack = run.layout.clock.numbers(table.index), np.nan_to_num(model.step) / 2
    table = table[(times >= run.times[0] - slack) & (times <= run.times[-1] + slack)]
    if table.empty:
        raise FullfieldError(
            f"{table.attrs['source']} ends before the last snapshots; leave them out with --during."
        )
    return table
