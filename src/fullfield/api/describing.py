"""What was understood of a database, a table or a model."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fullfield.api.data import Source, open
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.field.layout import Layout
from fullfield.io import store
from fullfield.io.tables import functions, probes, rigs
from fullfield.io.tables.readings import is_long, read_readings
from fullfield.io.tables.sensors import has_coordinates, read_sensors, region_texts
from fullfield.messages import FullfieldError, gathered
from fullfield.model import load

TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".lvm", ".out", rigs.TDMS, *rigs.PARQUET)
INSPECTED_BYTES = 2**28  # of a larger field, evenly spread snapshots are read


def info(source: Source, **options: Any) -> dict[str, Any]:
    """Describe a model, readings, a sensor table or a database; `options` are those of `open`."""
    if not isinstance(source, str | PathLike):
        return _database(source, options)
    path = Path(source)
    if store.is_model(path):
        model = load(path)
        regions = {name: mean.region for name, mean in model.sensors.means.items()}
        return {"type": "model"} | model.to_dict() | ({"regions": regions} if regions else {})
    if not (path.is_file() and path.suffix.lower() in TABLES) and not probes.is_probes(path):
        return _database(source, options)
    failures = []
    for describe in _likeliest_first(path):
        try:
            with gathered():
                return describe(source, options)
        except FullfieldError as error:
            failures.append(error)
    raise failures[0]


def _likeliest_first(path: Path) -> tuple[Callable[[Any, dict[str, Any]], dict[str, Any]], ...]:
    if functions.has_vectors(path) or path.suffix.lower() in (".out", rigs.TDMS):
        return (_readings,)
    if path.suffix.lower() in (".txt", ".dat") or _is_solver_export(path):
        return _database, _readings, _sensors
    return _readings, _sensors, _database


def _is_solver_export(path: Path) -> bool:
    """Whether a CSV file is headed as only a field is: by COMSOL, Fluent, ParaView or STAR-CCM+."""
    if path.suffix.lower() != ".csv":
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"^% (Model|Version)|x-coordinate|Points[:_]0|\w\[i\]", file.readline(2**16)))


def _readings(source: Any, _: object) -> dict[str, Any]:
    table = read_readings(source)
    dated = isinstance(table.index, pd.DatetimeIndex)
    times = (table.index - table.index[0]).total_seconds() if dated else table.index
    values = table[["value"]] if is_long(table) else table
    return {
        "type": "readings of moving sensors" if is_long(table) else "readings",
        "rows": len(table),
        "time": _span(table.index, usual_step(np.asarray(times, float))),
        "columns": list(table.columns),
        "missing": float(values.isna().to_numpy().mean()),
    }


def _sensors(source: Any, _: object) -> dict[str, Any]:
    table = read_sensors(source)
    numbers = table.select_dtypes("number")
    if (
        len({column.lower().split()[0] for column in numbers} - {"x", "y", "z", "noise", "cost"}) > 1
        and len(table) > 500
    ):
        raise FullfieldError(f"{source} looks like a field.")
    ranges = {
        column: {"from": float(numbers[column].min()), "to": float(numbers[column].max())}
        for column in numbers.dropna(axis=1, how="all")
    }
    rows = zip(table["name"], region_texts(table), has_coordinates(table), strict=True)
    regions = {name: region for name, region, placed in rows if region and not placed}
    facts = {"type": "sensor table", "sensors": list(dict.fromkeys(table["name"])), "columns": ranges}
    return facts | ({"regions": regions} if regions else {})


def _span(labels: Any, step: float) -> dict[str, Any]:
    first, last = (
        value.item() if isinstance(value, np.number) else value for value in (labels[0], labels[-1])
    )
    return {"from": first, "to": last, "step": step}


def _database(source: Source, options: dict[str, Any]) -> dict[str, Any]:
    data = open(source, **options)
    samples = {"samples": data.sizes["sample"]} if "sample" in data.dims else {}
    field = Field.of(data.isel(sample=0, drop=True) if samples else data)
    layout = field.layout
    some = field.select(slice(None, None, -(-field.nbytes // INSPECTED_BYTES)))
    variables = {}
    for name, values in zip(layout.variables, some.read(), strict=True):
        missing = np.isnan(values)
        masked = missing.all(0).mean()
        variables[name] = _units(layout.attrs[name]) | {
            "from": float(np.fmin.reduce(values, None)),
            "to": float(np.fmax.reduce(values, None)),
            "masked": float(masked),
            "missing": float(missing.mean() - masked),
        }
    return {
        "type": "database",
        "format": data.encoding.get("format", "Dataset"),
        **samples,
        "snapshots": len(field),
        "inspected": len(some),
        "runs": len(np.unique(field.runs)),
        "time": _span(layout.clock.coordinate(field.times).to_index(), field.step)
        | _units({"units": layout.clock.units.split()[0]} if layout.clock.dated else layout.clock.attrs),
        "geometry": _geometry(layout),
        "axes": {axis: _axis(layout, axis) for axis in (*layout.axes, *(layout.curvilinear or ()))},
        "variables": variables,
        "bytes": field.nbytes,
    }


def _units(attrs: dict[str, Any]) -> dict[str, Any]:
    return {"units": attrs["units"]} if "units" in attrs else {}


def _axis(layout: Layout, axis: str) -> dict[str, Any]:
    values = layout.coords[axis]
    span = {"from": float(values.min()), "to": float(values.max())} | _units(values.attrs)
    return (
        ({"points": values.size} if layout.is_grid and axis in layout.axes else {})
        | span
        | ({"wraps": True} if axis in layout.periods else {})
    )


def _geometry(layout: Layout) -> str:
    if layout.is_grid:
        return f"grid of {layout.size:,} points"
    weights = "weighted by cell volume" if "volume" in layout.coords else "weighted equally"
    text = f"mesh of {layout.size:,} points, {weights}"
    for plural, prefix in (("regions", "region_"), ("patches", "patch_")):
        names = [
            str(name).removeprefix(prefix) for name in layout.coords.coords if str(name).startswith(prefix)
        ]
        text += f"; {plural} {', '.join(names)}" if names else ""
    return text
