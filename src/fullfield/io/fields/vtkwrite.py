"""A field as a .pvd time series for ParaView, on the grid or mesh that it came from."""

import errno
import json
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyvista as pv
import xarray as xr
from vtkmodules.vtkIOXML import vtkXMLRectilinearGridWriter, vtkXMLUnstructuredGridWriter

from fullfield.field.layout import Layout
from fullfield.field.times import time_dimension
from fullfield.field.understand import layout_of
from fullfield.io.fields.blocks import blocks, cuts, field_names
from fullfield.io.fields.manifest import pack
from fullfield.io.fields.mesh import rebuilt
from fullfield.io.fields.names import NOT_IN_XML, stand_ins
from fullfield.io.fields.npy import staged
from fullfield.io.fields.vtkread import guarded
from fullfield.io.output import LABELS
from fullfield.messages import FullfieldError


def write(ds: xr.Dataset, path: Path, steps: Path, folder_name: str) -> None:
    """Write the index to `path` and the snapshots into `steps`, which will be called `folder_name`."""
    ds = _side_by_side(ds) if "sample" in ds.dims else ds
    names = field_names(ds)
    if len({ds[name].dims for name in names}) != 1:
        raise FullfieldError("A VTK series needs fields that all have the same axes. Write a .nc file.")
    fields = ds.drop_vars(set(ds.data_vars) - set(names))
    layout, time = layout_of(fields), time_dimension(ds[names])
    grid, on_cells, order = _grid(layout) if layout.is_grid else _mesh(layout)
    small, _ = pack(ds)
    times = xr.coders.CFDatetimeCoder().encode(ds[time].variable).values if time else np.zeros(1)

    steps.mkdir()
    regular = isinstance(grid, pv.RectilinearGrid)
    files = [f"step_{n:06d}.{'vtr' if regular else 'vtu'}" for n in range(len(times))]
    writer = vtkXMLRectilinearGridWriter() if regular else vtkXMLUnstructuredGridWriter()
    writer.SetInputData(grid)
    writer.SetCompressionLevel(1)
    writer.EncodeAppendedDataOff()
    writer.SetHeaderTypeToUInt64()
    groups = _vectors(fields)
    changed = stand_ins(groups, NOT_IN_XML)
    root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
    collection = ElementTree.SubElement(root, "Collection")
    for n, values in enumerate(_snapshots(fields, time, layout.dims, steps / "staged")):
        for name, parts in groups.items():
            columns = [values[part][order] if part else np.zeros(len(order), np.float32) for part in parts]
            array = columns[0] if len(parts) == 1 else np.stack(columns, -1)
            (grid.cell_data if on_cells else grid.point_data)[changed.get(name, name)] = array
        if time:
            grid.field_data["TimeValue"] = [float(times[n])]
        writer.SetFileName(str(steps / files[n]))
        with guarded(strict=False):
            if not writer.Write() or writer.GetErrorCode():
                raise OSError(errno.ENOSPC, "")
        entry = {"timestep": repr(float(times[n])), "part": "0", "file": f"{folder_name}/{files[n]}"}
        ElementTree.SubElement(collection, "DataSet", entry)
    labels: dict[str, Any] = {**small, "vtk_files": files, "vtk_order": order, "vtk_time": time or ""}
    labels["vtk_names"] = json.dumps({new: old for old, new in changed.items()})
    np.savez(steps / LABELS, **labels)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _snapshots(fields: xr.Dataset, time: str | None, dims: tuple[str, ...], scratch: Path) -> Iterator[dict]:
    with ExitStack() as stack:
        if any(len(slices) > 1 for dim, slices in cuts(fields).items() if dim != time):
            # Blocks of space are gathered on disk, since each file needs all of it.
            keys = {name: f"field{n}" for n, name in enumerate(fields.data_vars)}
            parts = stack.enter_context(staged(fields.rename_vars(keys), scratch))
            fields = fields.copy(
                data={name: np.load(parts[key], mmap_mode="r") for name, key in keys.items()}
            )
        for _, block in blocks(fields):
            block = block.transpose(time, *dims) if time else block.transpose(*dims).expand_dims("step")
            arrays = {name: variable.values for name, variable in block.data_vars.variables.items()}
            for n in range(block.sizes[time or "step"]):
                yield {name: array[n].ravel() for name, array in arrays.items()}


def _vectors(fields: xr.Dataset) -> dict[str, list[str]]:
    """The variables that make each array of the file; "" stands for a component that is absent."""
    names = [str(name) for name in fields.data_vars]
    groups = {name: [name] for name in names}
    for vector in dict.fromkeys(str(fields[name].attrs.get("vector", "")) for name in names):
        parts = [vector + axis if vector + axis in names else "" for axis in "xyz"]
        if vector and vector not in names and parts.count("") < 2:
            groups = {name: own for name, own in groups.items() if name not in parts} | {vector: parts}
    for usual in (
        "uvw",
        "UVW",
        ("VX", "VY", "VZ"),
    ):  # kept as they are, and joined too for glyphs and streamlines
        if set(usual[:2]) <= set(names) and not any(name.startswith("velocity") for name in names):
            groups["velocity"] = [name if name in names else "" for name in usual]
    return groups


def _slots(layout: Layout) -> dict[str, int]:
    """Which of VTK's x, y and z each axis becomes."""
    if len(layout.axes) > 3:
        raise FullfieldError(f"VTK holds up to three space axes, not {len(layout.axes)}. Write a .nc file.")
    usual = {layout.geographic("longitude"): 0, layout.geographic("latitude"): 1}
    slots: dict[str, int] = {}
    for axis in layout.axes:
        slot = usual.get(axis, {"x": 0, "y": 1, "z": 2}.get(axis.lower()))
        if slot is not None and slot not in slots.values():
            slots[axis] = slot
    free = [slot for slot in range(3) if slot not in slots.values()]
    return slots | dict(zip([axis for axis in layout.axes[::-1] if axis not in slots], free, strict=False))


def _grid(layout: Layout) -> tuple[Any, bool, np.ndarray]:
    coords, slots = layout.coords, _slots(layout)
    lines = [np.array([float(coords[n]) if n in coords and not coords[n].ndim else 0.0]) for n in "xyz"]
    order, edges = np.arange(layout.size).reshape(layout.shape), {}
    for position, axis in enumerate(layout.dims):
        rising = np.argsort(coords[axis].values)
        order, lines[slots[axis]] = order.take(rising, position), coords[axis].values[rising].astype(float)
        if f"{axis}_edges" in coords:
            known = np.sort(coords[f"{axis}_edges"].values)
            cells = np.searchsorted(known, lines[slots[axis]]) - 1
            if (np.diff(cells) == 1).all():
                edges[slots[axis]] = known[cells[0] : cells[-1] + 2]
    on_cells = len(edges) == len(layout.dims)
    lines = [edges.get(slot, line) if on_cells else line for slot, line in enumerate(lines)]
    slowest_first = np.argsort([-slots[axis] for axis in layout.dims])
    return pv.RectilinearGrid(*lines), on_cells, order.transpose(slowest_first).ravel()


def _mesh(layout: Layout) -> tuple[Any, bool, np.ndarray]:
    if "mesh_index" in layout.coords:
        return rebuilt(layout.coords)
    points = np.zeros((layout.size, 3))
    points[:, [_slots(layout)[axis] for axis in layout.axes]] = layout.positions()
    if len(layout.dims) in (2, 3):  # a curved grid
        shape = pv.StructuredGrid()
        shape.points, shape.dimensions = points, (*layout.shape[::-1], 1)[:3]
    else:
        shape = pv.PolyData(points)
    return shape.cast_to_unstructured_grid(), False, np.arange(layout.size)


def _side_by_side(samples: xr.Dataset) -> xr.Dataset:
    """VTK has no further axis, so u of sample 3 becomes sample3_u."""
    variables = {}
    for number, name in product(range(samples.sizes["sample"]), samples.data_vars):
        variable = samples.variables[name].isel(sample=number, missing_dims="ignore").copy(deep=False)
        if "vector" in variable.attrs:
            variable.attrs["vector"] = f"sample{number}_{variable.attrs['vector']}"
        variables[f"sample{number}_{name}"] = variable
    return samples.drop_dims("sample").assign(variables)
