"""Nek5000 series, from their .nek5000 index. Points that elements share are counted once.

A field file has a header of 132 bytes, a number that shows the byte order, the number of each element,
and then each field as an (element, component, z, y, x) array. VTK's reader scrambles some of them.
"""

import re
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.io.failures import reading
from fullfield.io.fields import vtkread
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.series import Snapshot, lazy_series
from fullfield.messages import FullfieldError

HEADER_BYTES = 132
BYTE_ORDER_MARK = 6.54321
MESH = "X"
_NAMES = {"X": MESH, "U": "Velocity", "P": "Pressure", "T": "Temperature"}


@dataclass(frozen=True)
class _File:
    path: Path
    time: float
    shape: tuple[int, int, int]  # of an element: z, y, x
    elements: int  # in this file
    total: int  # in all files of this time
    siblings: int  # how many files this time has
    dtype: np.dtype
    widths: dict[str, int]  # the components of each field, in the order of the file

    @classmethod
    def of(cls, path: Path) -> "_File":
        with reading(path), path.open("rb") as file:
            words = file.read(HEADER_BYTES).decode().split()
            size, nx, ny, nz, elements, total = map(int, words[1:7])
            time, siblings, tags = float(words[7]), int(words[10]), words[11]
            order = "<" if np.isclose(np.frombuffer(file.read(4), "<f4")[0], BYTE_ORDER_MARK) else ">"
        rank = 3 if nz > 1 else 2
        widths = {_NAMES[tag]: rank if tag in "XU" else 1 for tag in tags if tag in _NAMES}
        scalars = int(found[1]) if (found := re.search(r"S(\d+)", tags)) else 0
        widths |= {f"S{n + 1:02}": 1 for n in range(scalars)}
        own = cls(path, time, (nz, ny, nx), elements, total, siblings, np.dtype(f"{order}f{size}"), widths)
        if path.stat().st_size < own._offset(sum(widths.values())):
            raise FullfieldError(f"{path} is cut short. Write or copy it again.")
        return own

    def _offset(self, components: int) -> int:
        values = components * self.elements * prod(self.shape)
        return HEADER_BYTES + 4 + 4 * self.elements + values * self.dtype.itemsize

    def numbering(self) -> np.ndarray:
        """The number of each element, in the order of this file."""
        return np.fromfile(self.path, f"{self.dtype.str[0]}i4", self.elements, offset=HEADER_BYTES + 4)

    def field(self, name: str) -> np.ndarray:
        """An (element, component, point) array."""
        before = sum(list(self.widths.values())[: list(self.widths).index(name)])
        shape = self.elements, self.widths[name], prod(self.shape)
        values = np.fromfile(self.path, self.dtype, prod(shape), offset=self._offset(before))
        return values.reshape(shape).astype(self.dtype.newbyteorder("="), copy=False)


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    steps = _steps(paths[0].absolute())
    numbering = np.concatenate([file.numbering() for file in steps[0]])
    grid = _grid(_gathered(steps[0], MESH, numbering), steps[0][0].shape)
    coords, keep = vtkread.mesh_coordinates(grid, on_cells=False, merge=True)
    load = partial(_load, steps, numbering)
    attrs = {f"Velocity{axis}": {"vector": "Velocity"} for axis in "xyz"}
    times, labels = np.array([step[0].time for step in steps]), [step[0].path for step in steps]
    return lazy_series(load, load(0, None), labels, times, ("point",), coords, attrs, keep)


def _steps(path: Path) -> list[list[_File]]:
    """The files of each time."""
    index = {key.lower(): value for key, value in re.findall(r"(\w+):\s*(\S+)", path.read_text())}
    template, start, count = index["filetemplate"], int(index["firsttimestep"]), int(index["numtimesteps"])

    def part(step: int, rank: int) -> _File:
        return _File.of(path.parent / (template % (*[rank] * (template.count("%") - 1), step)))

    leads = {step: part(step, 0) for step in range(start, start + count)}
    steps = [[lead, *(part(step, rank) for rank in range(1, lead.siblings))] for step, lead in leads.items()]
    if not steps or MESH not in steps[0][0].widths:
        raise FullfieldError(f"{path}: the first file holds no mesh. Start the series at one that does.")
    first = steps[0][0]
    for step in steps:
        lead, elements = step[0], sum(file.elements for file in step)
        if (lead.shape, elements, {MESH, *lead.widths}) != (first.shape, first.total, set(first.widths)):
            raise FullfieldError(f"{lead.path} has another mesh or other fields than {first.path.name}.")
    if (np.diff([step[0].time for step in steps]) <= 0).any():
        raise FullfieldError(f"{path}: times do not rise from file to file. List one run at a time.")
    return steps


def _gathered(step: list[_File], name: str, numbering: np.ndarray) -> np.ndarray:
    """A (component, point) array, with the elements in the order of `numbering`: a restart changes it."""
    own = np.concatenate([file.numbering() for file in step])
    values = np.concatenate([file.field(name) for file in step]) if len(step) > 1 else step[0].field(name)
    if not np.array_equal(own, numbering):
        values = values[np.argsort(own)[np.argsort(np.argsort(numbering))]]
    return values.swapaxes(0, 1).reshape(values.shape[1], -1)


def _load(steps: list[list[_File]], numbering: np.ndarray, index: int, names: list[str] | None) -> Snapshot:
    first, step = steps[0], steps[index]
    if index and MESH in step[0].widths:
        ours, theirs = (_gathered(files, MESH, numbering).astype(np.float32) for files in (first, step))
        if not np.array_equal(ours, theirs):
            raise FullfieldError(
                f"{step[0].path} has another mesh than {first[0].path.name}: it must not move."
            )
    fields: dict[str, np.ndarray] = {}
    for name, width in step[0].widths.items():
        own = [name + axis for axis in "xyz"[:width]] if width > 1 else [name]
        if name != MESH and (names is None or set(own) & set(names)):
            fields |= dict(zip(own, _gathered(step, name, numbering), strict=True))
    return Snapshot(fields, ())


def _grid(nodes: np.ndarray, shape: tuple[int, int, int]) -> pv.UnstructuredGrid:
    """Each element cut into a quadrilateral or hexahedron between every neighbouring set of its points."""
    index = np.arange(nodes.shape[1]).reshape(-1, *shape)
    low, high = slice(-1), slice(1, None)
    square = [(low, low), (low, high), (high, high), (high, low)]
    solid = shape[0] > 1
    corners = [index[:, z, y, x].ravel() for z in ((low, high) if solid else (slice(1),)) for y, x in square]
    points = np.pad(nodes.T, ((0, 0), (0, 3 - len(nodes))))
    kind = pv.CellType.HEXAHEDRON if solid else pv.CellType.QUAD
    return pv.UnstructuredGrid({np.uint8(kind): np.stack(corners, 1)}, points)
