"""Fitting a model."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fullfield.api.cases import CaseSource, as_family
from fullfield.api.data import Data, Names, as_field
from fullfield.api.job import Job
from fullfield.api.recordings import by_case, readings_during, records_of
from fullfield.api.scoring import compare
from fullfield.api.surveys import as_truth
from fullfield.field import Field
from fullfield.field.passes import cluster
from fullfield.field.understand import find_name, words
from fullfield.io import store as stores
from fullfield.io.output import whole
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods import svdnet
from fullfield.methods.auto import OPTIONAL_PARTS
from fullfield.methods.auto.networks.choosing import EFFORTS
from fullfield.model import Model, load
from fullfield.model.readings import Readings, Times
from fullfield.model.schema import to_tree
from fullfield.model.tabulating import tables_for
from fullfield.model.validation import NO_SKILL
from fullfield.sensors import Channels, Sensors
from fullfield.sensors.channels import Noise
from fullfield.sensors.table import SensorSource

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
    keep_clocks: bool = False,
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
    the settings of `svdnet`. Spurious values count as gaps, unless `keep_outliers`. A drift or a large
    offset of the readings' clock is corrected, unless `keep_clocks`.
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
        job = Job(
            field.select(used),
            channels,
            recorded,
            noise,
            seed,
            folder,
            draft,
            family,
            keep_outliers,
            keep_clocks,
        )
        if method == "svdnet":
            model = job.svdnet(n_train, svdnet.Options(seed=seed, **options))
        else:
            axis = next((find_name(word, field.layout.axes) for word in words(periodic)), None)
            model = job.auto(axis, options.pop("effort", DEFAULT_EFFORT), **options)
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
