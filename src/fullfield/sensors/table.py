"""The user's list of sensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field import Field, Layout
from fullfield.field.understand import find_name, words
from fullfield.io.tables.sensors import read_sensors, write_table
from fullfield.messages import FullfieldError, listing

Strides = int | str | Mapping[str, int]


@dataclass(frozen=True)
class Sensors:
    """A table with `name`, a column for each coordinate, and optionally `variable` and `noise`."""

    table: pd.DataFrame

    @classmethod
    def read(cls, source: "str | PathLike[str] | pd.DataFrame | Sensors") -> "Sensors":
        """From a table file, an OpenFOAM probes folder or a DataFrame."""
        if not isinstance(source, str | PathLike | pd.DataFrame | Sensors):
            raise FullfieldError(
                "Give sensors as a file, a DataFrame, or the result of ff.place or ff.Sensors.every."
            )
        return source if isinstance(source, Sensors) else cls(read_sensors(source))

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
        return positions_in(self.table, layout, self.source)


def positions_in(table: pd.DataFrame, layout: Layout, source: str) -> np.ndarray:
    positions = np.full((len(table), len(layout.axes)), np.nan)
    extent = np.array([np.ptp(layout.coords[axis].values) for axis in layout.axes])
    flat = extent <= 1e-6 * extent.max()
    for i, axis in enumerate(layout.axes):
        kinds = [kind for kind in ("longitude", "latitude") if layout.geographic(kind) == axis]
        spellings = [axis, *kinds, *(kind[:3] for kind in kinds)]
        column = next(filter(None, (find_name(s, map(str, table.columns)) for s in spellings)), None)
        if column is None:
            continue
        if not pd.api.types.is_numeric_dtype(table[column]):
            raise FullfieldError(
                f"{source}: column {column!r} must hold numbers, or be empty for no position."
            )
        positions[:, i] = table[column] * _conversion(table, column, layout.coords[axis])
    given = np.isfinite(positions)
    others = [
        c for c in table.select_dtypes("number") if c not in ("noise", "name") and table[c].notna().any()
    ]
    if (given.any(1) & ~(given | flat).all(1)).any() or (others and not given.any()):
        raise FullfieldError(
            f"{source}: a position needs all of {listing(np.array(layout.axes)[~flat])}, as in the data; "
            f"the table has {listing(table.columns)}. Rename or fill in the columns."
        )
    positions[np.ix_(given.any(1), flat)] = layout.positions(slice(1))[0, flat]
    return positions


def _conversion(table: pd.DataFrame, column: str, axis: xr.DataArray) -> float:
    """The factor from a header's unit of length, as in "x [mm]", to the data's, if both are stated."""
    metres = {"m": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "in": 0.0254, "ft": 0.3048}
    given, wanted = table.attrs.get("units", {}).get(column), axis.attrs.get("units")
    return metres[given] / metres[wanted] if given in metres and wanted in metres else 1.0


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
