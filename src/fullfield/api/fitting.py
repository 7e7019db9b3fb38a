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
from fullfield.api.assessment import assess_auto, assess_network
from fullfield.api.cases import CaseSource, as_family
from fullfield.api.data import Data, Names, as_field
from fullfield.api.ranking import Refits, ranked
from fullfield.api.recordings import by_case, readings_during, records_of
from fullfield.api.scoring import compare
from fullfield.api.surveys import as_truth, surveyed
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.field.passes import cluster
from fullfield.field.understand import find_name, words
from fullfield.io import store as stores
from fullfield.io.output import whole
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods import svdnet
from fullfield.methods.auto import OPTIONAL_PARTS
from fullfield.methods.auto import fitting as auto
from fullfield.methods.auto.correlating import correlation_of
from fullfield.methods.auto.networks.choosing import EFFORTS, Budget
from fullfield.methods.correlation import Correlation, Stretch, rows_to_keep
from fullfield.model import Model, load
from fullfield.model.readings import Readings, Times, regular
from fullfield.model.schema import to_tree
from fullfield.model.tabulating import tables_for
from fullfield.model.validation import NO_SKILL
from fullfield.reduced.cases import Cases
from fullfield.reduced.preparing import Plan, prepare
from fullfield.sensors import Channels, Sensors
from fullfield.sensors.channels import Noise
from fullfield.sensors.record import Record
from fullfield.sensors.table import SensorSource
from fullfield.threads import small_matrices

Split = str | Sequence[int]
DEFAULT_EFFORT = "normal"


def fit(
    data: Data,
    sensors: SensorSource | None = None,
    *,
    cases: CaseSource | None = None,
    known: Names = None,
    readings: Readings | Sequence[Readings] | None = None,
    noise: Noise | None = None,
    method: str = "auto",
    split: Split | None = None,
    periodic: Names = None,
    vars: Names = None,
    during: Times | None = None,
    time_scale: float = 1.0,
    keep_outliers: bool = False,
    store: str | PathLike[str] | None = None,
    scratch: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Model:
    """Learn to turn the sensors' readings into the fields of `data`; a list of data is several runs.

    `cases` is a table with a row for each run and a column for each parameter; `known` names those that the
    readings will usually have. With parameters, sensors are optional.

    `readings` are what the real sensors recorded meanwhile; without them the field is sampled, with
    `noise`. `split` counts training, validation and test snapshots in time order. `store` is a Zarr
    store that takes the model, basis first, for a basis too large for memory. `scratch` is a
    folder for a working copy of large data that is stored by snapshots. `effort` is "quick" for no
    network, "normal" or "thorough". `modes` caps the basis, and `without` names experts to leave out.
    `ranking=True` also finds which sensors matter, as `model.validation.ranking`. The other `options` are
    the settings of `svdnet`. Spurious values count as gaps, unless `keep_outliers`.
    """
    start = time.perf_counter()
    _check_options(method, options)
    sensors = None if sensors is None else Sensors.read(sensors)
    if method == "auto":
        field, family = as_family(data, cases, known, sensors, vars, periodic, during)
    elif cases is not None or known:
        raise FullfieldError("svdnet takes no parameters; leave out --cases and --known, or --method.")
    else:
        field, family = as_field(data, vars, periodic, during), None
    n_train, used, tested = split_rows(field, split, method)
    family = family and family.varying_in(field.runs[used])
    channels = None if sensors is None else Channels.of(sensors, field.layout, recorded=readings is not None)
    if family:
        channels = Channels.of_parameters(family.units, field.layout, channels)
    if channels is None:
        raise FullfieldError(
            "Give --sensors FILE or --every K; or, for runs that have parameters, --cases FILE."
        )
    channels.stating(
        noise, field.layout.variables, np.ones(len(field.layout.variables))
    )  # refuse before long work
    if readings is not None:
        readings = tables_for(readings, field, channels)
    if readings is not None and np.isnan(field.step):
        readings = by_case(readings, field, time_scale)
    recorded = None if readings is None else records_of(readings, field, used, channels, time_scale)
    folder = Path(scratch) if scratch else Path(store).absolute().parent if store else None
    with cluster(scheduler), _destination(store) as draft:
        job = _Job(field.select(used), channels, recorded, noise, seed, folder, draft, family, keep_outliers)
        if method == "svdnet":
            model = job.svdnet(n_train, svdnet.Options(seed=seed, **options))
        else:
            axis = next((find_name(word, field.layout.axes) for word in words(periodic)), None)
            model = job.auto(axis, **options)
        validation = replace(model.validation, seconds=time.perf_counter() - start)
        if tested.start < tested.stop:
            test = field.select(tested) if keep_outliers else as_truth(field.select(tested), seed)
            runs = [test.select(np.flatnonzero(test.runs == label)) for label in np.unique(test.runs)]
            found = (
                model.reconstruct(readings_during(run, model, sensors, readings, time_scale, seed, family))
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
            stores.write(to_tree(model), draft)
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
    known = {
        "auto": ["effort", "modes", "without", "ranking"],
        "svdnet": [field.name for field in fields(svdnet.Options)],
    }
    if method not in known:
        raise FullfieldError(f"There is no method {method!r}; choose auto or svdnet.")
    if unknown := [name for name in options if name not in known[method]]:
        remedy = (
            "add --method svdnet" if set(unknown) <= set(known["svdnet"]) else "see `fullfield fit --help`"
        )
        raise FullfieldError(f"{method} has no option {listing(unknown)}; {remedy}.")
    if unknown := [name for name in words(options.get("without")) if name not in OPTIONAL_PARTS]:
        raise FullfieldError(f"There is no expert {listing(unknown)}; choose from {listing(OPTIONAL_PARTS)}.")
    if options.get("effort", DEFAULT_EFFORT) not in EFFORTS:
        raise FullfieldError(f"There is no effort {options['effort']!r}; choose from {listing(EFFORTS)}.")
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
    store: Path | None  # which takes the arrays that are as large as the field
    cases: Cases | None
    keep_outliers: bool

    def _allocate(self, name: str) -> basis.Allocate | None:
        return partial(stores.allocate, self.store, name=name) if self.store else None

    def _observed(self, survey: basis.Survey) -> tuple[Channels, np.ndarray]:
        channels, clean = self.channels.observed(
            survey.corners(self.channels.variable, self.channels.probe.points)
        )
        return channels.stating(self.noise, self.field.layout.variables, survey.scales), clean

    @property
    def _step(self) -> float:
        return (
            usual_step(self.recorded[0].times) if self.recorded and self.field.step > 0 else self.field.step
        )

    def auto(
        self,
        periodic: str | None,
        effort: str | None = None,
        modes: int | None = None,
        without: Names = None,
        ranking: bool = False,
    ) -> Model:
        field = self.field
        plan = Plan.of(field, self.channels.probe.points[self.channels.placed], periodic, self.seed)
        plan = plan.with_points(self.channels.in_regions, field.layout)
        wanted = np.union1d(plan.wanted, self.channels.probe.points)
        most = modes or basis.MOST_MODES
        surveying = surveyed(
            field, wanted, most, self.seed, self.scratch, distinct=True, keep_outliers=self.keep_outliers
        )
        with surveying as (blocks, survey):
            channels, _ = self._observed(survey)
            recorded = self._recorded_during(blocks.field)
            cases = self.cases and self.cases.of_runs(blocks.field.runs)
            means = channels.means_in(blocks)
            data, scaling = prepare(blocks.field, survey, plan, channels, recorded, self.seed, cases, means)
            budget = Budget(blocks, EFFORTS[effort or DEFAULT_EFFORT], self.seed)
            with small_matrices(len(channels)):
                method, held_out = auto.fit(data, budget, tuple(words(without)), cases)
                validation = assess_auto(field, _places(blocks.field, field), method, held_out, cases)
            for_basis = self._allocate(stores.BASIS)
            correlation = correlation_of(held_out, blocks, for_basis, self._allocate(stores.PATTERNS))
            spatial = basis.project(blocks, survey.coefficients, survey.varying, for_basis)
            method = method.for_service(scaling, spatial)
            if ranking:
                refits = Refits(data, scaling, budget, tuple(words(without)), cases)
                validation = replace(validation, ranking=ranked(method, validation, refits))
        return Model(field.layout, channels, spatial, method, self._step, validation, correlation)

    def _recorded_during(self, kept: Field) -> list[Record] | None:
        """The real readings of the runs that were kept, with even times."""
        if not self.recorded:
            return None
        records = [Record(r.times[0] + regular(r.times, kept.step), r.values) for r in self.recorded]
        if len(records) == 1:
            return records
        return [records[run] for run in np.searchsorted(np.unique(self.field.runs), np.unique(kept.runs))]

    def svdnet(self, n_train: int, options: svdnet.Options) -> Model:
        svdnet.lattice_of(self.channels, self.field.layout)
        points = basis.fair_sample(self.field, self.seed)
        wanted = np.union1d(points, self.channels.probe.points)
        surveying = surveyed(self.field, wanted, 1, self.seed, self.scratch, keep_outliers=self.keep_outliers)
        with surveying as (blocks, survey):
            mean = basis.project(blocks, survey.scores[:, :0], survey.varying)
            channels, readings = self._observed(survey)
            if self.recorded:
                runs = self.field.times_by_run()
                records = self.recorded * len(runs) if len(self.recorded) == 1 else self.recorded
                readings = np.concatenate([r.at(t) for r, t in zip(records, runs, strict=True)])
            else:
                readings = channels.noisy(readings, self.seed)
            method = svdnet.fit(blocks.field, channels, readings, n_train, options)
            validation = assess_network(self.field, survey, points, channels, readings, method, n_train)
            rows = validation.snapshots[: rows_to_keep(self.field.layout)]
            estimate, own = method.infer(Record(self.field.times[rows], readings[rows])), np.arange(len(rows))
            correlation = Correlation.learn(
                blocks,
                [Stretch(rows, lambda: partial(estimate.mean, own))],
                estimate.mean(own, points),
                (survey.unfilled or survey).at(points)[rows],
                estimate.std(own, points),
                survey.scores[:, :0],
                self._allocate(stores.PATTERNS),
            )
        return Model(self.field.layout, channels, mean, method, self._step, validation, correlation)


def _places(part: Field, whole: Field) -> np.ndarray:
    """Where each snapshot of a selection stands in the field that it was taken from."""
    labels = [pd.MultiIndex.from_arrays([field.runs, field.times]) for field in (whole, part)]
    return labels[0].get_indexer(labels[1])
