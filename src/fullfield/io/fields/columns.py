"""Fields in text files, told apart by their content: Tecplot, COMSOL, PIV exports and point clouds."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field.runs import is_parameter
from fullfield.field.units import conversion
from fullfield.io.catalog import needs_extra
from fullfield.io.failures import reading
from fullfield.io.fields import cloud, comsol, piv, tecplot
from fullfield.io.fields.flags import Frame, Good, meaning_of
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.series import Snapshot, file_times, lazy_series
from fullfield.io.fields.zones import (
    Meaning,
    Zone,
    axis_of,
    lattice,
    rank_of,
    time_unit,
    times_of,
    understand,
)
from fullfield.io.text import decode, read_text
from fullfield.messages import FullfieldError, remark

MAX_BYTES = 4 * 2**30  # of one file, which is parsed whole
_SETTING = re.compile(r"(\w+)=([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([^,;]*)")
_CELL_TYPES = {
    "LINESEG": 3,
    "TRIANGLE": 5,
    "QUADRILATERAL": 9,
    "TETRAHEDRON": 10,
    "BRICK": 12,
}  # VTK's numbers


Fetch = Callable[[int], list[Zone]]  # picklable: the zones of a snapshot


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    names = hints.names if any(map(axis_of, hints.names)) else ()
    with reading(paths[0]):
        steps = _steps(paths[0], names)
    first, kind = steps[0], steps[0][0].kind
    stated, unit = first[0].time is not None, time_unit(first[0])
    times = np.array([step[0].time for step in steps]) if stated and not (hints.dt and steps[1:]) else None
    fetch: Fetch = steps.__getitem__
    labels = [f"{paths[0]}, snapshot {n + 1}" for n in range(len(steps))] if steps[1:] else [str(paths[0])]
    cases = [step[0].case for step in steps]
    if len(paths) > 1:
        names = tuple(first[0].headings) if first[0].guessed else names  # one guess serves the series
        ordered, times = file_times(paths, hints, partial(_peek, kind, names, unit) if stated else None)
        fetch, labels = (
            partial(_only_step, [path.absolute() for path in ordered], names),
            list(map(str, ordered)),
        )
        first = fetch(0) if ordered[0] != paths[0] or len(steps) > 1 else first
        cases = labels if kind in ("CSV", "COMSOL") and times is None and not hints.dt else []

    ds = _dataset(_Series.of(fetch, labels, first), first, times)
    if len(set(cases)) > 1:
        advice = "; if they are a series in time, give --dt" * (len(paths) > 1)
        remark(
            paths[0].parent if paths[1:] else paths[0],
            f"taking these as {len(set(cases))} independent cases{advice}",
        )
        ds.coords["run"] = ("time", pd.factorize(np.array(cases))[0])
        ds.coords["case"] = ("time", [Path(case).name for case in cases] if paths[1:] else cases)
        stated_parameters = {} if paths[1:] else _parameters(cases)
        ds.coords.update({name: own for name, own in stated_parameters.items() if name not in ds.variables})
    if times is not None and unit:
        ds.variables["time"].attrs["units"] = unit
    ds.encoding["format"] = kind
    return ds


def _parameters(cases: list[str]) -> dict[str, xr.Variable]:
    """From names such as "U0=2 m/s, Q=50 W": each that has a number, and one unit, in every case."""
    settings = [
        {name: (value, unit.strip()) for name, value, unit in _SETTING.findall(case)} for case in cases
    ]
    found = {}
    for name in [name for name in settings[0] if all(name in own for own in settings) and is_parameter(name)]:
        values, units = zip(*(own[name] for own in settings), strict=True)
        if len(set(units)) == 1:
            found[name] = xr.Variable(
                "time", np.array(values, float), {"units": units[0]} if units[0] else {}
            )
    return found


@dataclass(frozen=True)
class _Series:
    """Understands every snapshot as it did the first."""

    fetch: Fetch
    labels: list[str]
    good: dict[str, Good | None]  # what each column of flags means
    units: dict[str, str | None]  # of the first snapshot's positions

    @classmethod
    def of(cls, fetch: Fetch, labels: list[str], first: list[Zone]) -> "_Series":
        meaning = understand(first[0], labels[0])

        def frames(name: str) -> Iterator[Frame]:
            yield _frame(meaning, name)
            with reading(labels[-1]):
                last = understand(fetch(len(labels) - 1)[0], labels[-1])
            yield from [_frame(last, name)] if name in last.flags else []

        good = {name: meaning_of(name, frames(name)) for name in meaning.flags}
        for text in meaning.remarks:
            remark(labels[0], text)
        for name, is_good in good.items():
            if is_good is None:
                remark(labels[0], f"the codes in {name} are not known, so no vector is hidden by them")
            elif lost := int((~is_good(meaning.flags[name])).sum()):
                remark(labels[0], f"# vector(s) of the first snapshot are missing, going by {name}", lost)
        return cls(
            fetch, labels, good, {axis: meaning.attrs[axis].get("units") for axis in meaning.positions}
        )

    def meaning(self, zone: Zone, index: int) -> Meaning:
        meaning = understand(zone, self.labels[index])
        for name, codes in meaning.flags.items():
            is_good = self.good[name] if name in self.good else meaning_of(name, [_frame(meaning, name)])
            if is_good and not (good := is_good(codes)).all():
                for key in [key for key, values in meaning.fields.items() if len(values) == len(codes)]:
                    meaning.fields[key] = np.where(good, meaning.fields[key], np.nan)
        for axis, values in meaning.positions.items():
            given, subject = meaning.attrs[axis].get("units"), f"{self.labels[index]}: {axis}"
            meaning.positions[axis] = conversion(given, self.units.get(axis), subject)(values)
        return meaning

    def snapshot(self, index: int, names: object) -> Snapshot:
        zones = self.fetch(index)
        if len(zones) > 1:
            raise FullfieldError(f"{self.labels[index]} has more zones than the first snapshot.")
        return _snapshot(self.meaning(zones[0], index))

    def blocks(self, index: int, names: object) -> list[Any]:
        return [_block(zone, self.meaning(zone, index)) for zone in self.fetch(index)]


def _frame(meaning: Meaning, name: str) -> Frame:
    codes = meaning.flags[name]
    return codes, [values for values in meaning.fields.values() if len(values) == len(codes)]


def _dataset(series: _Series, first: list[Zone], times: np.ndarray | None) -> xr.Dataset:
    zone, meaning = first[0], series.meaning(first[0], 0)
    grid = lattice(meaning.positions)
    if len(first) > 1 or zone.elements or zone.centred or (rank_of(zone) > 1 and not grid):
        return _on_cells(series, first, meaning, times)
    if not grid and zone.kind in ("DaVis", "OpenPIV", "PIVlab"):
        raise FullfieldError(
            f"{series.labels[0]}: its vectors do not fill a grid. It may be cut short: export it again."
        )
    return _on_points(series, meaning, grid, times)


def _steps(path: Path, names: tuple[str, ...]) -> list[list[Zone]]:
    """The zones of each snapshot in a file, in order of time."""
    if path.stat().st_size > MAX_BYTES:
        raise FullfieldError(
            f"{path} is over {MAX_BYTES >> 30} GiB of text. Export one file a snapshot, or VTK."
        )
    if not names and (header := comsol.header_of(path)):
        return [[zone] for zone in comsol.parse(header, path)]
    text = read_text(path)
    if "\0" in text[:4096]:
        raise FullfieldError(f"{path} is not text. Export it as ASCII, or as VTK.")
    if text.startswith("#DaVis"):
        return [[piv.davis(text, path)]]
    if not tecplot.recognises(text):
        return [[zone] for zone in _by_time(cloud.parse(text, path, names), path)]
    zones = tecplot.parse(text, path)
    if names and len(names) == len(zones[0].headings):
        zones = [replace(zone, headings=list(names)) for zone in zones]
    if len(zones) == 1 and zones[0].time is None and rank_of(zones[0]) < 2 and not zones[0].elements:
        return [[replace(zone, shape=())] for zone in _by_time(zones[0], path)]
    return tecplot.snapshots(zones)


def _by_time(zone: Zone, path: Path) -> list[Zone]:
    times = times_of(zone)
    if times is None:
        return [zone]
    distinct, counts = np.unique(times, return_counts=True)
    if not np.isfinite(distinct).all() or counts.min() < counts.max():
        raise FullfieldError(f"{path} does not have a row for every point at every time.")
    groups = np.argsort(times, kind="stable").reshape(len(distinct), -1)
    return [
        replace(zone, columns=[column[group] for column in zone.columns], time=float(time))
        for time, group in zip(distinct, groups, strict=True)
    ]


def _only_step(paths: list[Path], names: tuple[str, ...], index: int) -> list[Zone]:
    steps = _steps(paths[index], names)
    if len(steps) > 1:
        raise FullfieldError(f"{paths[index]} holds several times. Give each such file as its own argument.")
    return steps[0]


def _peek(kind: str, names: tuple[str, ...], unit: str, path: Path) -> float | None:
    """A file's time in `unit`, from its first lines if they tell."""
    with path.open("rb") as file:
        head = decode(file.read(2**14)).replace("\r", "\n")
    if kind == "CSV":
        zone = cloud.parse(head.rpartition("\n")[0], path, names)
        times = times_of(zone)
        time = None if times is None else float(times[0])
    elif tecplot.recognises(head) and (stated := tecplot.first_time(head)) is not None:
        return stated
    else:
        zone = _steps(path, names)[0][0]
        time = zone.time
    given = time_unit(zone)
    if convert := conversion(given, unit, f"{path}: the time"):
        remark(path, f"converted the time from {given} to {unit}")
    return None if time is None else convert(time)


def _snapshot(meaning: Meaning) -> Snapshot:
    positions = tuple(meaning.positions.values())
    units = {name: attrs["units"] for name, attrs in meaning.attrs.items() if "units" in attrs}
    return Snapshot(meaning.fields, positions, partial(np.stack, positions, -1), units)


def _on_points(
    series: _Series,
    meaning: Meaning,
    grid: tuple[dict[str, np.ndarray], np.ndarray] | None,
    times: np.ndarray | None,
) -> xr.Dataset:
    lines, keep = grid or ({}, None)
    dims, coords = tuple(lines) or ("point",), {}
    for axis, values in meaning.positions.items():
        place = (axis, lines[axis]) if axis in lines else ((), values[0]) if grid else ("point", values)
        coords[axis] = (*place, meaning.attrs[axis])
    if meaning.volume is not None and (meaning.volume > 0).all():
        coords["volume"] = (dims, meaning.volume[keep] if grid else meaning.volume, {})
    first = _snapshot(meaning)
    return lazy_series(series.snapshot, first, series.labels, times, dims, coords, meaning.attrs, keep)


def _on_cells(series: _Series, first: list[Zone], meaning: Meaning, times: np.ndarray | None) -> xr.Dataset:
    with needs_extra("Tecplot meshes", "cfd"):
        from fullfield.io.fields import vtkread
    blocks = [_block(zone, series.meaning(zone, 0)) for zone in first]
    ds = vtkread.series(series.blocks, series.labels, times, blocks)
    for name in set(meaning.attrs) & set(ds.variables):
        ds.variables[name].attrs.update(meaning.attrs[name])
    return ds.drop_vars([axis for axis in "xyz" if axis not in meaning.positions])


def _block(zone: Zone, meaning: Meaning) -> Any:
    import pyvista as pv

    zeros = np.zeros_like(next(iter(meaning.positions.values())))
    points = np.stack([meaning.positions.get(axis, zeros) for axis in "xyz"], -1)
    block: Any
    if zone.elements:
        block = pv.UnstructuredGrid({np.uint8(_CELL_TYPES[zone.elements[0]]): zone.elements[1]}, points)
    else:
        block = pv.StructuredGrid()
        block.points, block.dimensions = points, zone.shape or (len(points), 1, 1)
    for name, values in meaning.fields.items():
        (block.cell_data if name in meaning.centred else block.point_data).set_array(values, name)
    return block
