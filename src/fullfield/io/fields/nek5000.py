"""Nek5000 series, from their .nek5000 index. Points that elements share are counted once."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.io.fields import vtkread
from fullfield.io.fields.layout import Layout
from fullfield.io.fields.lazy import reading
from fullfield.messages import FullfieldError


@dataclass(frozen=True)
class _Step:
    path: Path
    time: float
    tags: str  # what the file holds: X for the mesh, U, P, T, and S with a count of scalars
    elements: int
    mesh_bytes: int
    rank: int

    @classmethod
    def of(cls, path: Path) -> "_Step":
        """VTK trusts these files, and reads past the end of a short one."""
        with reading(path), path.open("rb") as file:
            words = file.read(132).decode().split()
            precision, nx, ny, nz, elements, total = map(int, words[1:7])
            time, tags = float(words[7]), words[11]
        if elements != total:
            raise FullfieldError(f"{path} is one of several files for its time. Write one file a step.")
        rank, size = (3 if nz > 1 else 2), precision * nx * ny * nz * elements
        scalars = int(found[1]) if (found := re.search(r"S(\d+)", tags)) else 0
        count = sum({"X": rank, "U": rank, "P": 1, "T": 1}.get(tag, 0) for tag in tags) + scalars
        if path.stat().st_size < 136 + 4 * elements + count * size:
            raise FullfieldError(f"{path} is cut short. Write or copy it again.")
        return cls(path, time, tags, elements, rank * size, rank)

    def numbering(self) -> np.ndarray:
        """The number of each element, in the order of this file."""
        marker = np.fromfile(self.path, "<f4", 1, offset=132)[0]
        return np.fromfile(
            self.path, "<i4" if abs(marker - 6.54321) < 1e-4 else ">i4", self.elements, offset=136
        )

    def mesh(self) -> np.ndarray:
        raw = np.fromfile(self.path, np.uint8, self.mesh_bytes, offset=136 + 4 * self.elements)
        return raw.reshape(self.elements, -1)[np.argsort(self.numbering())]


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    path = paths[0].absolute()
    index = {key.lower(): value for key, value in re.findall(r"(\w+):\s*(\S+)", path.read_text())}
    template, start, count = index["filetemplate"], int(index["firsttimestep"]), int(index["numtimesteps"])
    ranks = (0,) * (template.count("%") - 1)
    steps = [_Step.of(path.parent / (template % (*ranks, n))) for n in range(start, start + count)]
    if not steps or "X" not in steps[0].tags:
        raise FullfieldError(f"{path}: the first file holds no mesh. Start the series at one that does.")
    for step in steps:
        if step.mesh_bytes != steps[0].mesh_bytes or step.tags.lstrip("X") != steps[0].tags.lstrip("X"):
            raise FullfieldError(f"{step.path} has another mesh or other fields than {steps[0].path.name}.")
    times = np.array([step.time for step in steps])
    if (np.diff(times) <= 0).any():
        raise FullfieldError(f"{path}: times do not rise from file to file. List one run at a time.")
    return vtkread.series(_Run(path, steps), [step.path for step in steps], times, merge=True)


@contextmanager
def _silenced() -> Iterator[None]:
    """The reader chatters on standard output, where results go."""
    sys.stdout.flush()
    saved = os.dup(1)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


class _Run:
    def __init__(self, path: Path, steps: list[_Step]) -> None:
        self.path, self.steps = path, steps
        self.reader: Any = None

    def __reduce__(self) -> tuple:
        return _Run, (self.path, self.steps)

    def __call__(self, index: int, names: list[str] | None) -> Any:
        first, step = self.steps[0], _Step.of(self.steps[index].path)
        if index and "X" in step.tags and not np.array_equal(first.mesh(), step.mesh()):
            raise FullfieldError(f"{step.path} has another mesh than {first.path.name}: it must not move.")
        with vtkread.guarded(), _silenced():
            self.reader = self.reader or pv.Nek5000Reader(self.path).reader
            self.reader.UpdateTimeStep(vtkread.time_steps(self.reader)[index])
            output = self.reader.GetOutput()
            arrays = vtkread.arrays_of(output.GetPointData())
            grid = pv.UnstructuredGrid()
            grid.CopyStructure(output)
            # VTK takes every file to list its elements as the first does, which a restart need not.
            order = np.argsort(step.numbering())[np.argsort(np.argsort(first.numbering()))]
            for name, values in arrays.items():
                if name != "Velocity Magnitude":
                    values = values[:, : step.rank] if values.ndim > 1 else values
                    by_element = values.reshape(step.elements, -1, *values.shape[1:])
                    grid.point_data.set_array(by_element[order].reshape(values.shape), name)
        return grid
