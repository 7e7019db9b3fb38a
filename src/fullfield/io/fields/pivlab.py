"""PIVlab's MAT exports, which have a cell for each frame."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.io.fields.flags import is_measured
from fullfield.io.fields.zones import lattice
from fullfield.messages import FullfieldError, remark


def recognises(arrays: Mapping[str, Any]) -> bool:
    return {"x", "y", "u_original", "v_original"} <= set(arrays)


def dataset(arrays: Mapping[str, Any], path: Path) -> xr.Dataset:
    """The validated vectors if every frame has them, else the original ones."""
    shape = arrays["u_original"].shape
    stage = "filtered" if getattr(arrays.get("u_filtered"), "shape", None) == shape else "original"

    def frames(name: str) -> np.ndarray:
        # By columns, as MATLAB stores them, which saves a copy.
        return np.asarray(arrays[name], float).swapaxes(-1, -2).reshape(-1, shape[-2] * shape[-1])

    grid = None if arrays["u_original"].dtype.kind == "O" else lattice({n: frames(n)[0] for n in "xy"})
    if grid is None or any((frames(axis) != frames(axis)[0]).any() for axis in "xy"):
        raise FullfieldError(f"{path}: its frames are not all on one grid. Analyse them all alike in PIVlab.")
    lines, order = grid
    good = is_measured(frames(types)) if (types := f"typevector_{stage}") in arrays else np.ones(1, bool)
    remark(path, f"read PIVlab's u_{stage} and v_{stage}, and nothing derived from them")
    if lost := int((~good).sum()):
        remark(path, "# vectors that PIVlab masked or rejected are missing", lost)
    stated = re.findall(r"\[(.*?)\]", "".join(np.ravel(arrays.get("units", ""))))
    length, speed = ({"units": unit} for unit in stated) if len(stated) == 2 else ({}, {})
    fields = {}
    for name in [name for name in "uvw" if getattr(arrays.get(f"{name}_{stage}"), "shape", None) == shape]:
        values = frames(f"{name}_{stage}")
        np.copyto(values, np.nan, where=~good)
        fields[name] = xr.Variable(("time", *lines), values.take(order, 1), speed)
    ds = xr.Dataset(fields, {axis: (axis, line, length) for axis, line in lines.items()})
    return ds.squeeze("time") if ds.sizes["time"] == 1 else ds
