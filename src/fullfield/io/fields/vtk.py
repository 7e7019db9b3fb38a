"""VTK files: a .pvd or .series index, or loose snapshots."""

import json
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyvista as pv
import xarray as xr
from vtkmodules.vtkIOXML import vtkXMLPPolyDataReader, vtkXMLPStructuredGridReader

from fullfield.field.lazy import Key
from fullfield.io.fields import vtkread
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.lazy import Stored
from fullfield.io.fields.manifest import MANIFEST, unpack
from fullfield.io.fields.series import Snapshot, file_times, lazy_series
from fullfield.io.fields.vtkblocks import arrays_of
from fullfield.io.fields.vtkwrite import write
from fullfield.io.output import LABELS
from fullfield.messages import FullfieldError

__all__ = ["read", "write"]
_PARALLEL = {".pvts": vtkXMLPStructuredGridReader, ".pvtp": vtkXMLPPolyDataReader}  # which PyVista lacks
# OpenFOAM's older writer of surfaces has this title, and keeps its own order in symmetric tensors.
_FOAM_TITLE, _FOAM_ORDER = "sampleSurface", ("xx", "xy", "xz", "yy", "yz", "zz")
_TIME_ARRAYS = ("TimeValue", "TIME", "Time", "time")  # in the field data


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    if paths[0].suffix.lower() in (".pvd", ".series"):
        return _read_index(paths[0])
    first = read_file(paths[0])
    stated = _stated_time(first)
    peek = _peek if len(paths) > 1 else lambda _: stated
    ordered, times = file_times(paths, hints, None if stated is None else peek)
    return _series([[path.absolute()] for path in ordered], times, first if ordered[0] == paths[0] else None)


def _series(steps: list[list[Path]], times: np.ndarray | None, first: Any = None) -> xr.Dataset:
    pieces = steps[0][0].suffix.lower().startswith(".pvt")  # they repeat the points that they share
    return vtkread.series(partial(_fetch, steps), [step[0] for step in steps], times, first, merge=pieces)


def read_file(path: Path) -> Any:
    path.stat()  # an absent file gets the usual message
    with vtkread.guarded():
        reader = _reader(path)
        reader.Update()
    data = reader.GetOutputDataObject(0)
    if reader.IsA("vtkDataReader") and reader.GetHeader() == _FOAM_TITLE:
        _name_foam_components(data)
    return data


def _reader(path: Path) -> Any:
    if parallel := _PARALLEL.get(path.suffix.lower()):
        reader = parallel()
        reader.SetFileName(str(path))
        return reader
    return pv.get_reader(path).reader


def _name_foam_components(data: Any) -> None:
    for side in (data.GetPointData(), data.GetCellData()):
        for array in map(side.GetArray, arrays_of(side)):
            if array.GetNumberOfComponents() == len(_FOAM_ORDER):
                for n, name in enumerate(_FOAM_ORDER):
                    array.SetComponentName(n, name)


def _fetch(steps: list[list[Path]], index: int, names: list[str] | None) -> list[Any]:
    return [read_file(path) for path in steps[index]]


def _stated_time(data: Any) -> float | None:
    found = arrays_of(data.GetFieldData()) if data is not None else {}
    times = [found[name] for name in _TIME_ARRAYS if name in found and found[name].dtype.kind in "fiu"]
    return float(times[0].flat[0]) if times else None


def _peek(path: Path) -> float | None:
    with vtkread.guarded():
        steps = vtkread.time_steps(_reader(path))
    # The XML readers find the time without reading the arrays.
    return steps[0] if len(steps) == 1 and path.suffix.lower() != ".vtk" else _stated_time(read_file(path))


def _read_index(path: Path) -> xr.Dataset:
    entries: list[tuple[Any, object, str]]
    if path.suffix.lower() == ".series":
        entries = [(item["time"], 0, item["name"]) for item in json.loads(path.read_bytes())["files"]]
    else:
        items = ElementTree.parse(path).iter("DataSet")
        entries = [
            (
                item.get("timestep", 0),
                (item.get("group"), item.get("name"), item.get("part", n)),
                item.attrib["file"],
            )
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
    originals = json.loads(arrays["vtk_names"].item()) if "vtk_names" in arrays else {}
    load = partial(_load_own, paths, originals, np.argsort(arrays["vtk_order"]).reshape(*space.values()))
    first = load(0, [])
    first = Snapshot({entry["name"]: first.fields[entry["name"]] for entry in fields.values()}, ())
    bare = lazy_series(load, first, paths, np.arange(len(paths)) if time else None, tuple(space), {}, {})
    for key, entry in fields.items():
        variable, axis = bare.variables[entry["name"]], list(entry["sizes"]).index(time) if time else None
        chunks = tuple(1 if dim == time else size for dim, size in entry["sizes"].items())
        shape = tuple(entry["sizes"].values())
        arrays[key] = Stored(partial(_with_time_at, axis, variable), shape, variable.dtype, chunks)
    return unpack(arrays, Hints(), paths[0].parent)


def _with_time_at(axis: int | None, variable: xr.Variable, key: Key) -> np.ndarray:
    if not axis:
        return variable[key].values
    values = variable[(key[axis], *key[:axis], *key[axis + 1 :])].values
    kept = [not isinstance(part, int | np.integer) for part in key]
    return np.moveaxis(values, 0, sum(kept[:axis])) if kept[axis] else values


def _load_own(
    paths: list[Path], originals: dict[str, str], places: np.ndarray, index: int, names: list[str]
) -> Snapshot:
    data = read_file(paths[index])
    arrays = arrays_of(data.GetPointData()) | arrays_of(data.GetCellData())
    arrays = {originals.get(name, name): array for name, array in arrays.items()}
    fields = {
        part: v for name, array in arrays.items() for part, v in vtkread.components(name, array).items()
    }
    return Snapshot({name: values[places] for name, values in fields.items()}, ())
