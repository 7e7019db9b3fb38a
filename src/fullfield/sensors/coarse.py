"""Telling a coarse database from a table."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field import Layout
from fullfield.field.understand import fields_only, find_name
from fullfield.io import catalog
from fullfield.io.tables import probes
from fullfield.messages import FullfieldError, gathered, listing

TABLES = (
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".raw",
)  # one such file is a table, though fields are kept in them too
COVERS = 0.6  # of each axis of the field: every second point, if merely counted, would cover half


def coarse_database(source: Any, **hints: Any) -> xr.Dataset | None:
    """None unless the source is one. The `hints` describe a bare array in a file."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "field")
    if isinstance(source, xr.Dataset):
        return fields_only(source)
    if not isinstance(source, str | PathLike) or not _names_fields(Path(source)):
        return None
    from fullfield.io.fields.formats import open_field

    with gathered():
        return fields_only(open_field(source, **hints))


def _names_fields(path: Path) -> bool:
    if probes.is_probes(path):
        return False
    if path.is_file():
        return catalog.suffix_of(path) in set(catalog.READERS) - set(TABLES)
    return bool(catalog.members(path))


def refuse_counted_axes(table: pd.DataFrame, layout: Layout, source: str) -> None:
    """A database with no coordinates has its points at 0, 1, 2..., which match a corner of the field."""

    def is_counted(values: np.ndarray) -> bool:
        return np.array_equal(np.unique(values), np.arange(np.floor(values.max()).clip(max=len(values)) + 1))

    columns = {axis: find_name(axis, table.columns) for axis in layout.axes}
    pairs = [(table[name].to_numpy(), layout.coords[axis].values) for axis, name in columns.items() if name]
    counted = all(is_counted(coarse) for coarse, _ in pairs)
    covered = [
        min(coarse.max(), fine.max()) - max(fine.min(), 0) >= COVERS * np.ptp(fine) for coarse, fine in pairs
    ]
    if counted and not all(covered):
        raise FullfieldError(
            f"{source} has no coordinates but 0, 1, 2..., so its points cannot be placed in the field. "
            "Give it coordinates, or its grid step with --spacing."
        )


def refuse_other_axes(table: pd.DataFrame, layout: Layout, source: str) -> None:
    """Points that differ only along an axis that the field lacks would be taken for one another."""
    names = [*layout.axes, *(layout.curvilinear or ()), *layout.dims]
    others = [
        name for name in table.attrs["axes"] if not find_name(name, names) and table[name].nunique() > 1
    ]
    if (
        others
        and table.duplicated([name for name in table.attrs["axes"] if name not in others] or None).any()
    ):
        raise FullfieldError(
            f"{source} has the axis {listing(others)}, which the field lacks. Select one part."
        )
