"""Fields in text files, told apart by their content: Tecplot, PIV exports and point clouds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.io.catalog import needs_pyvista
from fullfield.io.fields import cloud, piv, tecplot
from fullfield.io.fields.layout import Layout
from fullfield.io.fields.lazy import reading
from fullfield.io.fields.series import Snapshot, file_times, lazy_series
from fullfield.io.fields.zones import Meaning, Zone, axis_of, lattice, times_of, understand
from fullfield.io.text import decode, read_text
from fullfield.messages import FullfieldError, note

MAX_BYTES = 4 * 2**30  # of one file, which is parsed whole
_CELL_TYPES = {
    "LINESEG": 3,
    "TRIANGLE": 5,
    "QUADRILATERAL": 9,
    "TETRAHEDRON": 10,
    "BRICK": 12,
}  # VTK's numbers


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    names = layout.names if any(map(axis_of, layout.names)) else ()
    with reading(paths[0]):
        steps = _steps(paths[0], names)
    first, kind, labels = steps[0], steps[0][0].kind, [str(path) for path in paths]
    stated = first[0].time is not None
    times: np.ndarray | None = np.array([first[0].time]) if stated else None
    fetch: Callable[[int], list[Zone]] = partial(_only_step, [path.absolute() for path in paths], names)
    if len(paths) > 1:
        times = file_times(paths, layout, partial(_peek, kind, names) if stated else None)
        order = np.argsort(times)
        fetch = partial(_only_step, [paths[n].absolute() for n in order], names)
        times, labels = times[order], [labels[n] for n in order]
        first = fetch(0) if order[0] or len(steps) > 1 else first
    elif len(steps) > 1:
        times = (
            np.array([step[0].time for step in steps])
            if stated and not layout.dt
            else layout.times(len(steps))
        )
        fetch, labels = steps.__getitem__, [f"{paths[0]} at time {time:g}" for time in times]

    meaning = understand(first[0], labels[0])
    for remark in meaning.remarks:
        note(f"{labels[0]}: {remark}.")
    grid = lattice(meaning.positions)
    curved = sum(n > 1 for n in first[0].shape) > 1 and not grid
    if len(first) > 1 or first[0].elements or first[0].centred or curved:
        ds = _on_cells(fetch, first, meaning, labels, times)
    elif not grid and kind in ("DaVis", "OpenPIV"):
        raise FullfieldError(
            f"{labels[0]}: its vectors do not fill a grid. It may be cut short: export it again."
        )
    else:
        ds = _on_points(fetch, meaning, grid, labels, times)
    if kind == "CSV" and len(paths) > 1 and not stated and not layout.dt:
        note(f"Taking the {len(paths)} files as independent cases. If they are a series in time, give --dt.")
        ds.coords["run"] = ("time", np.arange(len(paths)))
    ds.encoding["format"] = kind
    return ds


def _steps(path: Path, names: tuple[str, ...]) -> list[list[Zone]]:
    """The zones of each snapshot in a file, in order of time."""
    if path.stat().st_size > MAX_BYTES:
        raise FullfieldError(
            f"{path} is over {MAX_BYTES >> 30} GiB of text. Export one file a snapshot, or VTK."
        )
    text = read_text(path)
    if "\0" in text[:4096] or text.startswith("#!TDV"):
        raise FullfieldError(f"{path} is not text. Export it as ASCII, or as VTK.")
    if text.startswith("#DaVis"):
        return [[piv.davis(text, path)]]
    if not tecplot.recognises(text):
        return [[zone] for zone in _by_time(cloud.parse(text, path, names), path)]
    zones = tecplot.parse(text, path)
    if names and len(names) == len(zones[0].headings):
        zones = [replace(zone, headings=list(names)) for zone in zones]
    if len({zone.time for zone in zones}) > 1 and all(zone.time is not None for zone in zones):
        groups: dict[float, list[Zone]] = {}
        for zone in zones:
            groups.setdefault(zone.time or 0.0, []).append(zone)
        return [groups[time] for time in sorted(groups)]
    axes = [n for n, heading in enumerate(zones[0].headings) if axis_of(heading)]
    if len(zones) > 1 and all(np.array_equal(z.columns[n], zones[0].columns[n]) for z in zones for n in axes):
        return [[replace(zone, time=None)] for zone in zones]  # the same points again: snapshots, not blocks
    return [zones]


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


def _peek(kind: str, names: tuple[str, ...], path: Path) -> float | None:
    with path.open("rb") as file:
        head = decode(file.read(2**14)).replace("\r", "\n")
    if kind != "CSV":
        return tecplot.first_time(head)
    times = times_of(cloud.parse(head.rpartition("\n")[0], path, names))
    return None if times is None else float(times[0])


def _snapshot(meaning: Meaning) -> Snapshot:
    positions = tuple(meaning.positions.values())
    return Snapshot(meaning.fields, positions, partial(np.stack, positions, -1))


def _load(fetch: Callable[[int], list[Zone]], labels: list[str], index: int, names: list[str]) -> Snapshot:
    zones = fetch(index)
    if len(zones) > 1:
        raise FullfieldError(f"{labels[index]} has more zones than the first snapshot.")
    return _snapshot(understand(zones[0], labels[index]))


def _on_points(
    fetch: Callable[[int], list[Zone]],
    meaning: Meaning,
    grid: tuple[dict[str, np.ndarray], np.ndarray] | None,
    labels: list[str],
    times: np.ndarray | None,
) -> xr.Dataset:
    lines, keep = grid or ({}, None)
    dims, coords = tuple(lines) or ("point",), {}
    for axis, values in meaning.positions.items():
        place = (axis, lines[axis]) if axis in lines else ((), values[0]) if grid else ("point", values)
        coords[axis] = (*place, meaning.attrs[axis])
    if meaning.volume is not None and (meaning.volume > 0).all():
        coords["volume"] = (dims, meaning.volume[keep] if grid else meaning.volume, {})
    load = partial(_load, fetch, labels)
    return lazy_series(load, _snapshot(meaning), labels, times, dims, coords, meaning.attrs, keep)


def _on_cells(
    fetch: Callable[[int], list[Zone]],
    first: list[Zone],
    meaning: Meaning,
    labels: list[str],
    times: np.ndarray | None,
) -> xr.Dataset:
    with needs_pyvista("Tecplot meshes"):
        from fullfield.io.fields import vtkread
    blocks = [_block(zone, labels[0]) for zone in first]
    ds = vtkread.series(partial(_blocks, fetch, labels), labels, times, blocks)
    for name in set(meaning.attrs) & set(ds.variables):
        ds.variables[name].attrs.update(meaning.attrs[name])
    return ds.drop_vars([axis for axis in "xyz" if axis not in meaning.positions])


def _blocks(fetch: Callable[[int], list[Zone]], labels: list[str], index: int, names: object) -> list[Any]:
    return [_block(zone, labels[index]) for zone in fetch(index)]


def _block(zone: Zone, label: str) -> Any:
    import pyvista as pv

    meaning = understand(zone, label)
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
