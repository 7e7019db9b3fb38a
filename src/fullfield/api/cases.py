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
from fullfield.io.tables.cases import read_cases
from fullfield.messages import FullfieldError, gathered, listing, note
from fullfield.model.readings import Times
from fullfield.reduced.cases import Cases

CaseSource: TypeAlias = str | PathLike[str] | pd.DataFrame | dict[str, Any]
FEWEST_RUNS = 3  # two to learn a trend from, and one to test it on
MOST_PARAMETERS = 12  # the work of estimating them grows fast, and so does the number of runs that they need


def as_family(
    data: Data,
    cases: CaseSource | None,
    known: Names,
    located: list[str] | None,
    vars: Names = None,
    periodic: Names = None,
    during: Times | None = None,
    named: Iterable[str] = (),
) -> tuple[Field, Cases | None]:
    """An axis is one of parameters if it is `named` or `known`, or if the sensors are not `located` along it.

    Those are the columns of their table, or None if the sensors are not chosen yet.
    """
    if not isinstance(data, Field):
        datasets = opened_runs(data, vars)
        axes = _parameter_axes(datasets[0], located, [*named, *words(known)])
        with gathered():
            data = Field.of([run for whole in datasets for run in runs.split(whole, axes)], periodic=periodic)
    table = None if cases is None else read_cases(pd.DataFrame(cases) if isinstance(cases, dict) else cases)
    if table is not None and len(data.about) == 1 and len(table) == len(data) > 1:
        data = data.as_cases()
    field = during_times(data, during)
    stated = field.about.drop(columns=["source", "case", "units"]).dropna(axis=1)
    found = (
        _varying(stated, None) if table is None else _varying(_matched(table, field), table.attrs["source"])
    )
    if table is not None and len(found) < FEWEST_RUNS:
        raise FullfieldError(f"{table.attrs['source']}: parameters need at least {FEWEST_RUNS} runs.")
    if not len(found.columns) or len(found) < FEWEST_RUNS:
        if words(known):
            raise FullfieldError("--known needs parameters; give a table of them with --cases.")
        return field, None
    if table is None:
        note(f"The runs of {field.source} differ in {listing(found)}: the model takes that as parameters.")
    units = field.about["units"][0] | ({} if table is None else table.attrs["units"])
    field = field.without_coordinates(
        [name for name in stated if name in found or stated[name].nunique() > 1]
    )
    _check_names(list(found), field)
    # With no sensors, the parameters are all that there is to go by.
    return field, _with_known_first(found, units, [*words(known), *(found if located == [] else ())])


def _parameter_axes(data: xr.Dataset, located: Iterable[str] | None, named: list[str]) -> list[str]:
    axes = [axis for axis in runs.field_axes(data) if runs.is_parameter(axis) and axis in data.coords]
    in_space = any(str(name).lower() in runs.DIRECTIONS for name in data.coords)
    if not in_space or located is None:
        return [axis for axis in axes if find_name(axis, named)]
    spare = [axis for axis in axes if axis.lower() not in runs.DIRECTIONS and not find_name(axis, located)]
    return [axis for axis in axes if axis in spare or find_name(axis, named)]


def _matched(table: pd.DataFrame, field: Field) -> pd.DataFrame:
    """The table's row for each run: by name if it has a `case` column, else in order."""
    source, about = table.attrs["source"], field.about
    if "case" not in table:
        if len(table) != len(about):
            raise FullfieldError(
                f"{source} has {len(table)} rows and the data has {len(about)} runs. Give a row for each, "
                "in order, or name them in a `case` column."
            )
        return table.reset_index(drop=True)
    rows = []
    for name, origin in zip(field.run_names, about["source"], strict=True):
        path = Path(origin)
        spellings = name, Path(name).stem, path.name, path.stem, path.parent.name
        listed = table["case"].map(lambda text: Path(text.replace("\\", "/")).name.casefold())
        found = [np.flatnonzero(table["case"] == text) for text in (name, origin)]
        found += [np.flatnonzero(listed == spelling.casefold()) for spelling in spellings if spelling]
        own = next(filter(len, found), found[0])
        if len(own) != 1 or own[0] in rows:
            cause = "several rows" if len(own) > 1 else "no row of its own"
            raise FullfieldError(
                f"{source} has {cause} for the run {name}. Its `case` column needs each of "
                f"{listing(field.run_names)} once; give each run's file or folder as DATA."
            )
        rows.append(own[0])
    return table.iloc[rows].drop(columns="case").reset_index(drop=True)


def _varying(table: pd.DataFrame, source: str | None) -> pd.DataFrame:
    """Only a table that the user gave has a `source`, and gets remarks."""
    varies = table.nunique() > 1
    if source is None:
        return table.loc[:, varies]
    for name in table:
        if not (valid := np.isfinite(table[name])).all():
            raise FullfieldError(f"{source}: run {valid.argmin() + 1} has no number for {name}. Give it one.")
    if not varies.any():
        raise FullfieldError(
            f"{source}: no parameter differs between the runs. Give a column of numbers for each."
        )
    if not varies.all():
        note(f"{source}: left out {listing(table.columns[~varies])}, the same in every run.")
    return table.loc[:, varies]


def _check_names(names: list[str], field: Field) -> None:
    layout = field.layout
    if len(names) > MOST_PARAMETERS:
        raise FullfieldError(f"There are {len(names)} parameters; give at most {MOST_PARAMETERS}.")
    taken = [*layout.variables, *layout.dims, *map(str, layout.coords.variables), "set_aside", "unfamiliar"]
    for name in names:
        if name in taken or name.endswith("_std") or is_time_heading(name):
            raise FullfieldError(
                f"The parameter {name} has the name of a field, an axis or a time. Rename it."
            )


def _with_known_first(table: pd.DataFrame, units: dict[str, str], known: list[str]) -> Cases:
    matches = [find_name(word, table.columns) for word in known]
    if not all(matches):
        raise FullfieldError(f"--known {listing(known)}: the parameters are {listing(table.columns)}.")
    order = sorted(table.columns, key=lambda name: name not in matches)
    return Cases({name: units.get(name, "") for name in order}, table[order].to_numpy(), len(set(matches)))
