"""EnSight cases: the parts that fill the domain, without the boundary parts."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
import xarray as xr

from fullfield.io import vtkread
from fullfield.io.layout import Layout


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    path = paths[0].absolute()
    with vtkread.guarded():
        steps = vtkread.time_steps(pv.EnSightReader(path).reader)
    labels = [f"{path} at time {step:g}" for step in steps] or [path]
    # The reader keeps times in single precision; their shortest decimals are what the case file says.
    times = np.array([float(str(np.float32(step))) for step in steps]) if steps else None
    return vtkread.series(partial(_fetch, path, steps or (0.0,)), labels, times)


def _fetch(path: Path, steps: tuple[float, ...], index: int, names: list[str] | None) -> Any:
    with vtkread.guarded():
        reader = pv.EnSightReader(path).reader
        reader.UpdateTimeStep(steps[index])
    return reader.GetOutput()
