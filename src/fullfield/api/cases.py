"""The parameters of each run, from the user's table or from the data itself."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.api.data import Data, Names, during_times, opened_runs
from fullfield.field import Field, runs
from fullfield.field.understand import find_name, words
from fullfield.io.headings import is_time_heading
from fullfield.io.tables.cases import CaseTable, read_cases
from fullfield.messages import FullfieldError, gathered, listing, note
from fullfield.model.readings import Times
from fullfield.reduced.cases import Cases
from fullfield.sensors import Sensors

CaseSource: TypeAlias = str | PathLike[str] | pd.DataFrame | dict[str, Any]
FEWEST_RUNS = 3  # two to learn a trend from, and one to test it on
MOST_PARAMETERS = 12  # the work of estimating them grows fast, and so does the number of runs that they need


def as_family(
    data: Data,
    cases: CaseSource | None,
    known: Names,
    sensors: Sensors | None,
    vars: Names = None,
    periodic: Names = None,
    during: Times | None = None,
    focus: Iterable[str] | None = None,
) -> tuple[Field, Cases | None]:
    """A `focus` says that the sensors are yet to be placed, and may name parameters."""
    if not isinstance(data, Field):
        datasets = opened_runs(data, vars)
        spare = _spare_axes(datasets[0], sensors) if focus is None else []
        named = [*spare, *words(known), *(focus or ())]
        axes = [
            axis
            for axis in runs.field_axes(datasets[0])
            if runs.is_parameter(axis) and find_name(axis, named)
        ]
        with gathered():
            data = Field.of([run for whole in datasets for run in runs.split(whole, axes)], periodic=periodic)
    table = None if cases is None else read_cases(pd.DataFrame(cases) if isinstance(cases, dict) else cases)
    if table and len(data.about) == 1 and len(table.numbers) == len(data) > 1:
        data = data.as_cases()
    stated = data.about.drop(columns=["source", "case", "units"]).dropna(axis=1)
    stated = stated.loc[:, stated.nunique() > 1]
    field, units = during_times(data, during).without_coordinates(list(stated)), data.about["units"][0]
    if table:
        found, units = _listed(table, field, sensors), units | table.units
    else:
        found = _inferred(stated, field, sensors)
    if found.empty:
        if words(known):
            raise FullfieldError("--known needs parameters; give a table of them with --cases.")
        return during_times(data, during), None
    alone = sensors is None and focus is None  # the parameters are then all that there is to go by
    return field, _with_known_first(found, units, [*words(known), *(found if alone else ())])


def _spare_axes(data: xr.Dataset, sensors: Sensors | None) -> list[str]:
    """Those that are not named like a direction, and that the sensors have no place along."""
    if sensors is not None and sensors.is_array:
        return []
    columns = [] if sensors is None else list(sensors.table.select_dtypes("number").dropna(axis=1, how="all"))
    coordinates = [str(name) for name in data.coords]
    # A column that matches no coordinate may be meant for an axis that is spelt otherwise.
    if any(not find_name(column, [*coordinates, "noise", "cost"]) for column in columns):
        return []
    axes = [axis for axis in runs.field_axes(data) if axis in coordinates and not find_name(axis, columns)]
    in_space = any(name.lower() in runs.DIRECTIONS for name in coordinates)
    return [axis for axis in axes if in_space and axis.lower() not in runs.DIRECTIONS]


def _inferred(stated: pd.DataFrame, field: Field, sensors: Sensors | None) -> pd.DataFrame:
    """Nobody asked for these, so any that cannot serve are no reason to refuse."""
    found = stated[[name for name in stated if not _is_taken(name, field, sensors)]]
    if found.empty or len(found) < FEWEST_RUNS:
        return pd.DataFrame()
    if len(found.columns) > MOST_PARAMETERS:
        note(f"The runs differ in {listing(found)}: too many to be parameters. --cases names those that are.")
        return pd.DataFrame()
    note(f"The runs of {field.source} differ in {listing(found)}: the model takes that as parameters.")
    return found


def _listed(table: CaseTable, field: Field, sensors: Sensors | None) -> pd.DataFrame:
    source, found = table.source, table.numbers.iloc[_rows(table, field)].reset_index(drop=True)
    if len(found) < FEWEST_RUNS:
        raise FullfieldError(f"{source}: parameters need at least {FEWEST_RUNS} runs.")
    for name in found:
        if not (valid := np.isfinite(found[name])).all():
            raise FullfieldError(
                f"{source}: run {field.run_names[valid.argmin()]} has no number for {name}. Give it one."
            )
    varies = found.nunique() > 1
    if not 0 < varies.sum() <= MOST_PARAMETERS:
        raise FullfieldError(
            f"{source}: {varies.sum()} columns of numbers differ between the runs; give from 1 to "
            f"{MOST_PARAMETERS}."
        )
    if not varies.all():
        note(f"{source}: left out {listing(found.columns[~varies])}, the same in every run.")
    if taken := [name for name in found.columns[varies] if _is_taken(name, field, sensors)]:
        raise FullfieldError(
            f"{source}: {listing(taken)} also names a field, an axis, a sensor or a time. Rename it."
        )
    return found.loc[:, varies]


def _rows(table: CaseTable, field: Field) -> list[int]:
    """The table's row for each run: by the first column that names any of them, else in order."""
    runs_named = list(zip(field.run_names, field.about["source"], strict=True))
    for heading, column in table.labels.items():
        found = [_rows_naming(column, *run) for run in runs_named]
        if heading != "case" and not any(map(len, found)):
            continue
        rows: list[int] = []
        for (name, _), own in zip(runs_named, found, strict=True):
            if len(own) != 1 or own[0] in rows:
                cause = "several rows" if len(own) > 1 else "no row of its own"
                raise FullfieldError(
                    f"{table.source} has {cause} for the run {name}. It must name each of "
                    f"{listing(field.run_names)} once; give each run's file or folder as DATA."
                )
            rows.append(int(own[0]))
        return rows
    if len(table.numbers) != len(runs_named):
        raise FullfieldError(
            f"{table.source} has {len(table.numbers)} rows and the data has {len(runs_named)} runs. Give a "
            "row for each, in order, or name them in a `case` column."
        )
    if field.about["source"].is_unique:
        note(
            f"{table.source} names no runs, so its rows are taken in this order: {listing(field.run_names)}."
        )
    return list(range(len(runs_named)))


def _rows_naming(column: list[str], name: str, source: str) -> np.ndarray:
    """Those that spell a run most fully: as it is, or less its folder and extension, in any letter case."""
    path, texts = Path(source), np.array(column)
    ends = np.array([Path(text.replace("\\", "/")).name.casefold() for text in column])
    spellings = name, Path(name).stem, path.name, path.stem, path.parent.name
    found = [np.flatnonzero(texts == text) for text in (name, source)]
    found += [np.flatnonzero(ends == spelling.casefold()) for spelling in spellings if spelling]
    return next(filter(len, found), found[0])


def _is_taken(name: str, field: Field, sensors: Sensors | None) -> bool:
    layout = field.layout
    taken = [*layout.variables, *layout.dims, *map(str, layout.coords.variables), "set_aside", "unfamiliar"]
    of_a_sensor = sensors is not None and find_name(name, set(sensors.table["name"]))
    return name in taken or name.endswith("_std") or is_time_heading(name) or bool(of_a_sensor)


def _with_known_first(table: pd.DataFrame, units: dict[str, str], known: list[str]) -> Cases:
    matches = [find_name(word, table.columns) for word in known]
    if not all(matches):
        raise FullfieldError(f"--known {listing(known)}: the parameters are {listing(table.columns)}.")
    order = sorted(table.columns, key=lambda name: name not in matches)
    return Cases({name: units.get(name, "") for name in order}, table[order].to_numpy(), len(set(matches)))
