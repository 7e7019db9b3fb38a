"""VTK files: a .pvd or .series index, or loose snapshots."""

import json
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.io.fields import vtkread
from fullfield.io.fields.layout import Layout
from fullfield.io.fields.lazy import Stored
from fullfield.io.fields.manifest import MANIFEST, unpack
from fullfield.io.fields.series import Snapshot, file_times, lazy_series
from fullfield.io.fields.vtkwrite import write
from fullfield.io.output import LABELS
from fullfield.messages import FullfieldError

__all__ = ["read", "write"]


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    if paths[0].suffix.lower() in (".pvd", ".series"):
        return _read_index(paths[0])
    first = read_file(paths[0])
    stated = _stated_time(first)
    if len(paths) == 1:
        times = None if stated is None else np.array([stated])
    else:
        times = file_times(paths, layout, None if stated is None else _peek)
        order = np.argsort(times)
        paths, times, first = [paths[n] for n in order], times[order], None if order[0] else first
    return _series([[path.absolute()] for path in paths], times, first)


def _series(steps: list[list[Path]], times: np.ndarray | None, first: Any = None) -> xr.Dataset:
    pieces = steps[0][0].suffix.lower() == ".pvtu"  # they repeat the points that they share
    return vtkread.series(partial(_fetch, steps), [step[0] for step in steps], times, first, merge=pieces)


def read_file(path: Path) -> Any:
    path.stat()  # an absent file gets the usual message
    with vtkread.guarded():
        reader = pv.get_reader(path).reader
        reader.Update()
    return reader.GetOutputDataObject(0)


def _fetch(steps: list[list[Path]], index: int, names: list[str] | None) -> list[Any]:
    return [read_file(path) for path in steps[index]]


def _stated_time(data: Any) -> float | None:
    found = vtkread.arrays_of(data.GetFieldData()) if data is not None else {}
    return next((float(found[name].flat[0]) for name in ("TimeValue", "TIME") if name in found), None)


def _peek(path: Path) -> float | None:
    with vtkread.guarded():
        steps = vtkread.time_steps(pv.get_reader(path).reader)
    # The XML readers find the time without reading the arrays.
    return steps[0] if len(steps) == 1 and path.suffix.lower() != ".vtk" else _stated_time(read_file(path))


def _read_index(path: Path) -> xr.Dataset:
    entries: list[tuple[Any, object, str]]
    if path.suffix.lower() == ".series":
        entries = [(item["time"], 0, item["name"]) for item in json.loads(path.read_bytes())["files"]]
    else:
        items = ElementTree.parse(path).iter("DataSet")
        entries = [
            (item.get("timestep", 0), item.get("part", n), item.attrib["file"])
            for n, item in enumerate(items)
        ]
    if not entries:
        raise FullfieldError(f"{path} lists no snapshots.")
    parts: dict[float, dict[object, Path]] = {}
    for time, part, name in entries:  # a restart lists a time again, and the later entry wins
        file = path.absolute().parent / name.replace("\\", "/")
        if not file.is_file():
            raise FullfieldError(f"{path} lists {name}, which is absent. Copy the series with all its files.")
        at = parts.setdefault(float(time), {})
        if file not in at.values():
            at[part] = file
    times = sorted(parts)
    steps = [list(parts[time].values()) for time in times]
    labels = [step[0] for step in steps]
    if (sidecar := labels[0].with_name(LABELS)).is_file():
        with np.load(sidecar) as file:
            if file["vtk_files"].tolist() == [label.name for label in labels]:
                return _read_own(dict(file), labels)
    return _series(steps, np.array(times))


def _read_own(arrays: dict[str, Any], paths: list[Path]) -> xr.Dataset:
    """A series that we wrote has the names, axes and dates that VTK cannot hold in a file beside it."""
    entries = json.loads(arrays[MANIFEST].item())["arrays"]
    fields = {key: entry for key, entry in entries.items() if entry["role"] == "field"}
    time, sizes = arrays["vtk_time"].item(), next(iter(fields.values()))["sizes"]
    space = {dim: size for dim, size in sizes.items() if dim != time}
    load = partial(_load_own, paths, np.argsort(arrays["vtk_order"]).reshape(*space.values()))
    first = load(0, [])
    first = Snapshot({entry["name"]: first.fields[entry["name"]] for entry in fields.values()}, ())
    bare = lazy_series(load, first, paths, np.arange(len(paths)) if time else None, tuple(space), {}, {})
    for key, entry in fields.items():
        variable, axis = bare.variables[entry["name"]], list(entry["sizes"]).index(time) if time else None
        chunks = tuple(1 if dim == time else size for dim, size in entry["sizes"].items())
        shape = tuple(entry["sizes"].values())
        arrays[key] = Stored(partial(_with_time_at, axis, variable), shape, variable.dtype, chunks)
    return unpack(arrays, Layout(), paths[0].parent)


def _with_time_at(axis: int | None, variable: xr.Variable, key: Key) -> np.ndarray:
    if not axis:
        return variable[key].values
    values = variable[(key[axis], *key[:axis], *key[axis + 1 :])].values
    kept = [not isinstance(part, int | np.integer) for part in key]
    return np.moveaxis(values, 0, sum(kept[:axis])) if kept[axis] else values


def _load_own(paths: list[Path], places: np.ndarray, index: int, names: list[str]) -> Snapshot:
    data = read_file(paths[index])
    arrays = vtkread.arrays_of(data.GetPointData()) | vtkread.arrays_of(data.GetCellData())
    fields = {
        part: v for name, array in arrays.items() for part, v in vtkread.components(name, array).items()
    }
    return Snapshot({name: values[places] for name, values in fields.items()}, ())
