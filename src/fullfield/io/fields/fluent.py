"""Fluent's case and data files, .cas.h5 and .dat.h5: the values on cells.

VTK gives the mesh. It would read that again for each data file, and it misplaces fields that are
stored in several sections, so the data is read here.
"""

import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.field.lazy import as_float
from fullfield.io.catalog import in_numeric_order
from fullfield.io.failures import reading
from fullfield.io.fields import vtkblocks, vtkread
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.series import Snapshot, file_times, lazy_series
from fullfield.messages import FullfieldError, remark

CASE, DATA = ".cas.h5", ".dat.h5"
_EXPORT = "or export EnSight Gold from Fluent"
_UNITS = {"SV_P": "Pa", "SV_T": "K", "SV_DENSITY": "kg m-3"} | {f"SV_{part}": "m s-1" for part in "UVW"}
_HISTORY = re.compile(r".+_M[12](?:_phase.*)?")  # the solver's copies from the two steps before


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    data = [file.absolute() for path in paths for file in _data_files(path)]
    data, times = file_times(data, hints, _flow_time if _flow_time(data[0]) is not None else None)
    cases = [_case_file(file) for file in data]
    with reading(cases[0]):
        grid = _mesh(cases[0])
    coords, _ = vtkread.mesh_coordinates(grid, on_cells=True)
    coords |= {axis: (*coords[axis], {"units": "m"}) for axis in "xyz"}
    load = partial(_load, data, cases, grid.GetNumberOfCells())
    attrs = {name: {"units": unit} for name, unit in _UNITS.items()}
    return lazy_series(load, load(0, None), data, times, ("point",), coords, attrs)


def _data_files(path: Path) -> list[Path]:
    if path.name.lower().endswith(DATA):
        return [path]
    stem = path.name[: -len(CASE)]
    if (own := path.with_name(stem + DATA)).is_file():
        return [own]
    saved = [file for file in path.parent.glob(f"*{DATA}") if file.name.startswith(f"{stem}-")]
    if not saved:
        raise FullfieldError(f"{path} is a Fluent case with no data. Put {own.name} beside it, {_EXPORT}.")
    return in_numeric_order(saved)


def _case_file(data: Path) -> Path:
    """The case of the same name or, since autosave writes one for many data files, the last before it."""
    own = data.with_name(data.name[: -len(DATA)] + CASE)
    cases = in_numeric_order([own, *data.parent.glob(f"*{CASE}")])
    named = [case for case in cases if case.is_file() and data.name.startswith(case.name[: -len(CASE)])]
    case = max(named, key=lambda case: len(case.name), default=cases[max(cases.index(own) - 1, 0)])
    if not case.is_file():
        raise FullfieldError(
            f"{data} is Fluent data (CFF), whose mesh is in its case. Put {own.name} beside it, {_EXPORT}."
        )
    if case != own:
        remark(data.parent, f"took the mesh from {case.name}")
    return case


def _flow_time(data: Path) -> float | None:
    with h5py.File(data) as file:
        settings = file.get("settings/Data Variables")
        found = re.search(rb"\(flow-time ([-+.\deE]+)\)", settings[0]) if settings is not None else None
    return float(found[1]) if found else None


def _mesh(case: Path) -> Any:
    """The cells in Fluent's order: each zone is a range of them."""
    with h5py.File(case) as file:
        count = np.max(file["meshes/1"].attrs["cellCount"])
    with TemporaryDirectory() as folder, vtkread.guarded():
        (link := Path(folder, f"mesh{CASE}")).symlink_to(case)  # away from its data
        reader = pv.FLUENTCFFReader(link).reader
        reader.Update()
    grid = vtkblocks.appended(list(vtkblocks.leaves(reader.GetOutput())))
    if grid.GetNumberOfCells() != count:
        raise FullfieldError(f"{case} has an adapted or overset mesh. Export EnSight Gold from Fluent.")
    return grid


def _nodes(case: Path) -> np.ndarray:
    with h5py.File(case) as file:
        return np.concatenate([section[()] for section in file["meshes/1/nodes/coords"].values()])


def _load(data: list[Path], cases: list[Path], count: int, index: int, names: list[str] | None) -> Snapshot:
    if cases[index] != cases[0] and not np.array_equal(_nodes(cases[index]), _nodes(cases[0])):
        raise FullfieldError(f"{cases[index]} has another mesh than {cases[0].name}: it must not move.")
    fields: dict[str, np.ndarray] = {}
    with h5py.File(data[index]) as file:
        phases = [name for name in file["results/1"] if name.startswith("phase-")]
        for phase in phases:
            for name, item in file[f"results/1/{phase}/cells"].items():
                name += "" if phase == "phase-1" else f"_{phase}"  # the first is the mixture
                wanted = names is None or any(part.startswith(name) for part in names)
                if wanted and isinstance(item, h5py.Group) and len(item) and not _HISTORY.fullmatch(name):
                    fields |= vtkread.components(name, _values(item, count))
    return Snapshot(fields, ())


def _values(sections: h5py.Group, count: int) -> np.ndarray:
    """Each section covers a range of cells. A solid zone has none for the velocity."""
    first = next(iter(sections.values()))
    values = np.full((count, *first.shape[1:]), np.nan, as_float(first.dtype))
    for section in sections.values():
        start, stop = (int(np.max(section.attrs[end])) for end in ("minId", "maxId"))
        if stop > count:
            raise ValueError("it has more cells than its case")
        values[start - 1 : stop] = section[()]
    return values
