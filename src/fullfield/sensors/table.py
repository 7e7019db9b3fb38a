"""The user's list of sensors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field import Field, Layout
from fullfield.field.geography import around, find_geographic
from fullfield.field.runs import split
from fullfield.field.understand import find_name, words
from fullfield.field.units import conversion, is_stated
from fullfield.io.tables.sensors import read_sensors, write_table
from fullfield.messages import FullfieldError, gathered, listing, remark
from fullfield.sensors.coarse import coarse_database, refuse_counted_axes, refuse_other_axes
from fullfield.sensors.curvilinear import grid_positions

Strides = int | str | Mapping[str, int]


@dataclass(frozen=True)
class Sensors:
    """A table with `name`, a column for each coordinate, and optionally `variable` and `noise`."""

    table: pd.DataFrame

    @classmethod
    def read(cls, source: "SensorSource") -> "Sensors":
        """From a table file, an OpenFOAM probes folder or a DataFrame; from the points of a coarse database;
        or from an array of positions, with a column for each axis of the data in its order."""
        if isinstance(source, Sensors):
            return source
        if (data := coarse_database(source)) is not None:
            return cls._of_database(Field.of(split(data)))
        if isinstance(source, str | PathLike | pd.DataFrame):
            return cls(read_sensors(source))
        try:
            table = pd.DataFrame(np.atleast_1d(np.asarray(source, float))).rename(columns=str)
        except (TypeError, ValueError):
            raise FullfieldError(
                "Give sensors as a file, a DataFrame, a (sensor, axis) array, a coarse Dataset, or the "
                "result of ff.place or ff.Sensors.every."
            ) from None
        table.insert(0, "name", [f"s{i}" for i in range(len(table))])
        table.attrs = {"source": "the array of positions", "form": "array"}
        return cls(table)

    @classmethod
    def _of_database(cls, field: Field) -> "Sensors":
        table = cls.every(field, 1).table
        if "variable" not in table:
            table["variable"] = ",".join(field.layout.variables)
        return cls(table.pipe(_as_points_of, field))

    @classmethod
    def points_of(cls, field: Field) -> "Sensors":
        """Every point of a coarse database, masked or not."""
        return cls(cls.at(field.layout, np.arange(field.layout.size)).table.pipe(_as_points_of, field))

    @property
    def is_array(self) -> bool:
        """Whether their columns are still to be named; see `on`."""
        return self.table.attrs.get("form") == "array"

    def on(self, layout: Layout) -> "Sensors":
        """As a plain table for that field, whatever form they were given in."""
        if "form" not in self.table.attrs:
            return self
        table = (_with_axes if self.is_array else _with_variables)(self.table, layout, self.source)
        table.attrs = {key: value for key, value in self.table.attrs.items() if key != "form"}
        return Sensors(table)

    @classmethod
    def every(cls, data: xr.Dataset | Field, strides: Strides) -> "Sensors":
        """A lattice on a grid: one stride, or one for each axis ("x=20,y=20,z=1"), less masked points."""
        field = data if isinstance(data, Field) else Field.of(data)
        layout = field.layout
        steps = zip(layout.shape, _strides(strides, layout), strict=True)
        points = np.ravel_multi_index(np.ix_(*(range(0, n, k) for n, k in steps)), layout.shape).ravel()
        masked, valid = layout.weights[points] == 0, np.ones((1, 1), bool)
        for _, columns in field.select(slice(1)).snapshots():
            masked |= np.isnan([values[0, points] for values in columns]).any(0)
        if masked.any():  # a drop-out in the first snapshot is no mask
            seen = [[np.isfinite(v[:, points]).any(0) for v in columns] for _, columns in field.snapshots()]
            valid = np.any(seen, 0) & (layout.weights[points] > 0)
            points, valid = points[valid.any(0)], valid[:, valid.any(0)]
        if not len(points):
            raise FullfieldError(
                f"Every point of that lattice is masked in {field.source}; use a smaller stride."
            )
        sensors = cls.at(layout, points)
        if not valid.all():  # the variables have different masks
            sensors.table["variable"] = [",".join(np.array(layout.variables)[own]) for own in valid.T]
        return sensors

    @classmethod
    def at(cls, layout: Layout, points: np.ndarray) -> "Sensors":
        table = pd.DataFrame(layout.positions(points), columns=list(layout.axes))
        for name in layout.curvilinear or ():
            table[name] = layout.along_points(layout.coords[name])[points]
        table.insert(0, "name", [f"s{i}" for i in range(len(points))])
        return cls(table)

    @property
    def source(self) -> str:
        return str(self.table.attrs.get("source", "the sensor table"))

    def __len__(self) -> int:
        return int(self.table["name"].nunique())

    def write(self, path: str | PathLike[str]) -> None:
        write_table(self.table, Path(path))

    def positions(self, layout: Layout) -> np.ndarray:
        """A (row, axis) array, NaN for sensors with no position. A flat axis may be left out."""
        return positions_in(self.on(layout).table, layout, self.source)

    def noise(self, layout: Layout, rows: list[int], variables: Iterable[int]) -> np.ndarray:
        """The noise stated in some rows, in the unit of the variable (or -1) that each measures; or NaN."""
        if "noise" not in self.table:
            return np.full(len(rows), np.nan)
        given = self.table.attrs.get("units", {}).get("noise")
        units = [*(layout.attrs[name].get("units") for name in layout.variables), None]
        factors = [conversion(given, units[v], f"{self.source}: the noise").factor for v in variables]
        return self.table["noise"].to_numpy(float)[rows] * factors


SensorSource: TypeAlias = (
    str | PathLike[str] | pd.DataFrame | Sensors | np.ndarray | xr.Dataset | xr.DataArray
)


def _with_axes(table: pd.DataFrame, layout: Layout, source: str) -> pd.DataFrame:
    positions, axes = table.drop(columns="name").to_numpy(), layout.axes
    if positions.shape == (len(axes), 1):  # one position, as a flat list
        positions = positions.T
    lively = [axis for axis in axes if np.ptp(layout.coords[axis].values)]
    if positions.shape[1] not in (len(axes), len(lively)):
        raise FullfieldError(
            f"{source} has the shape {positions.shape}. Give a row for each, and the columns {listing(axes)}."
        )
    columns = axes if positions.shape[1] == len(axes) else lively
    return pd.DataFrame(
        {"name": table["name"][: len(positions)], **dict(zip(columns, positions.T, strict=True))}
    )


def _as_points_of(table: pd.DataFrame, field: Field) -> pd.DataFrame:
    units = {
        str(name): c.attrs["units"] for name, c in field.layout.coords.coords.items() if "units" in c.attrs
    }
    table.attrs = {"source": field.source, "units": units, "form": "database", "axes": field.layout.axes}
    return table


def _with_variables(table: pd.DataFrame, layout: Layout, source: str) -> pd.DataFrame:
    """The points of a coarse database, for those of its variables that the field has too."""
    refuse_other_axes(table, layout, source)
    refuse_counted_axes(table, layout, source)
    if "variable" not in table:
        return table.copy()
    shared = [",".join(v for v in words(own) if find_name(v, layout.variables)) for own in table["variable"]]
    if not any(shared):
        raise FullfieldError(
            f"{source} has none of the variables {listing(layout.variables)}. Rename its own."
        )
    return table.assign(variable=shared).query("variable != ''").reset_index(drop=True)


def positions_in(table: pd.DataFrame, layout: Layout, source: str) -> np.ndarray:
    with gathered():
        columns = _coordinates(table, layout, layout.axes, source)
        if (pair := layout.curvilinear) and not set(layout.coords[pair[0]].dims) <= set(columns):
            stated = _coordinates(table, layout, pair, source)
            if len(stated) == len(pair):
                columns |= grid_positions(layout, pair, np.column_stack([*stated.values()]))
    positions = np.column_stack([columns.get(axis, np.full(len(table), np.nan)) for axis in layout.axes])
    extent = np.array([np.ptp(layout.coords[axis].values) for axis in layout.axes])
    flat = extent <= 1e-6 * extent.max()
    given = np.isfinite(positions)
    others = [
        c for c in table.select_dtypes("number") if c not in ("noise", "name") and table[c].notna().any()
    ]
    if (given.any(1) & ~(given | flat).all(1)).any() or (others and not given.any()):
        needed = [axis for axis, is_flat in zip(layout.axes, flat, strict=True) if not is_flat]
        raise FullfieldError(
            f"{source}: a position needs all of {listing(needed)}, as in the data; "
            f"the table has {listing(table.columns)}. {_remedy(layout, needed, set(columns))}"
        )
    positions[np.ix_(given.any(1), flat)] = layout.positions(slice(1))[0, flat]
    return positions


def _remedy(layout: Layout, needed: list[str], found: set[str]) -> str:
    remedy = "Rename or fill in the columns."
    absent = [axis for axis in needed if axis not in found]
    if pair := layout.curvilinear:
        indices = " and ".join(map(str, layout.coords[pair[0]].dims))
        return f"{remedy} {' and '.join(pair)} may stand for {indices}."
    if found and len(absent) == 1 and absent[0] in layout.dims and absent[0] not in ("x", "y", "z"):
        name = absent[0]
        return (
            f"{remedy} If {name} tells runs apart, give a file for each; "
            f"in Python, [data.sel({name}=value) for value in data.{name}]."
        )
    return remedy


def _coordinates(
    table: pd.DataFrame, layout: Layout, names: Iterable[str], source: str
) -> dict[str, np.ndarray]:
    """The table's values of those coordinates that it has, in the data's units."""
    columns = {}
    for name in names:
        kinds = [kind for kind in ("longitude", "latitude") if find_geographic(layout.coords, [name], kind)]
        spellings = [name, *kinds, *(kind[:3] for kind in kinds)]
        column = next(filter(None, (find_name(s, map(str, table.columns)) for s in spellings)), None)
        if column is None:
            continue
        if not pd.api.types.is_numeric_dtype(table[column]):
            raise FullfieldError(
                f"{source}: column {column!r} must hold numbers, or be empty for no position."
            )
        axis, values = layout.coords[name], table[column].to_numpy(float)
        given = table.attrs.get("units", {}).get(column)
        wanted = "degree" if kinds else axis.attrs.get("units")
        if is_stated(given) and not is_stated(wanted):
            remark(source, f"the data's axes have no unit, so positions in {given} are used as they are")
        values = conversion(given, wanted, f"{source}: {column}")(values)
        columns[name] = around(values, float(axis.min() + axis.max()) / 2) if "longitude" in kinds else values
    return columns


def _strides(strides: Strides, layout: Layout) -> list[int]:
    try:
        if isinstance(strides, str) and "=" in strides:
            strides = {key.strip(): int(k) for key, k in (word.split("=") for word in words(strides))}
        if isinstance(strides, Mapping):
            named = {find_name(key, layout.dims): k for key, k in strides.items()}
            steps = [0] if None in named else [named.get(dim, 1) for dim in layout.dims]
        else:
            steps = [int(strides)] * len(layout.dims)
    except ValueError:
        steps = [0]
    if min(steps) < 1:
        raise FullfieldError(
            f"--every {strides}: give a whole number from 1, or AXIS=NUMBER,... for {listing(layout.dims)}."
        )
    return steps
