"""Formats that VTK reads and that list their own times: XDMF, CGNS, Exodus and VTKHDF."""

from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.io.catalog import suffix_of
from fullfield.io.failures import reading
from fullfield.io.fields import vtkblocks, vtkread
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.series import file_times
from fullfield.messages import FullfieldError

_READERS: dict[str, Any] = {
    **dict.fromkeys((".xdmf", ".xmf"), pv.XdmfReader),
    **dict.fromkeys((".e", ".exo", ".ex2", ".exii"), pv.ExodusIIReader),
    ".cgns": pv.CGNSReader,
}


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    paths, source = [path.absolute() for path in paths], _Files([])
    stated = {path: source.times(path) for path in paths}
    if all(len(own) < 2 for own in stated.values()):
        first = {path: own[0] if own else None for path, own in stated.items()}
        ordered, times = file_times(paths, hints, first.get if any(stated.values()) else None)
        source.steps = [(path, first[path]) for path in ordered]
        return vtkread.series(source, ordered, times)
    if not all(stated.values()):
        raise FullfieldError(f"Only some files beside {paths[0]} state times. Give those alone.")
    owners = {time: path for path, own in stated.items() for time in own}  # after a restart, the later wins
    source.steps = [(owners[time], time) for time in sorted(owners)]
    labels = [f"{path} at time {time:g}" for path, time in source.steps]
    return vtkread.series(source, labels, np.array(sorted(owners)))


class _Files:
    """Keeps the reader of the last file, which may hold on to its mesh."""

    def __init__(self, steps: list[tuple[Path, float | None]]) -> None:
        self.steps = steps
        self.open: dict[Path, Any] = {}

    def __reduce__(self) -> tuple:
        return _Files, (self.steps,)

    def times(self, path: Path) -> tuple[float, ...]:
        with reading(path), vtkread.guarded():
            return vtkread.time_steps(self._reader(path))

    def __call__(self, index: int, names: list[str] | None) -> list[Any]:
        path, time = self.steps[index]
        with vtkread.guarded():
            reader = self._reader(path)
            if time is None:
                reader.Update()
            else:
                reader.UpdateTimeStep(time)
            return list(vtkblocks.leaves(reader.GetOutputDataObject(0)))

    def _reader(self, path: Path) -> Any:
        if path not in self.open:
            reader = _READERS.get(suffix_of(path), pv.HDFReader)(path).reader
            if reader.IsA("vtkExodusIIReader"):
                reader.ApplyDisplacementsOff()  # they are a field, on the mesh at rest
                reader.GenerateObjectIdCellArrayOff()
            if reader.IsA("vtkCGNSReader"):
                reader.LoadBndPatchOff()
            self.open = {path: reader}
        return self.open[path]
