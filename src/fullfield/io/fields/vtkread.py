"""What VTK's readers return, as a series on a grid or a mesh. Shared by every format that PyVista reads."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
import pyvista as pv
import xarray as xr
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkObject, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkFiltersCore import vtkCellCenters

from fullfield.field.lazy import as_float
from fullfield.io.failures import reading
from fullfield.io.fields.mesh import topology
from fullfield.io.fields.series import Snapshot, lazy_series
from fullfield.io.fields.vtkblocks import COMPONENTS, appended, arrays_of, fields_of, joined
from fullfield.messages import FullfieldError, listing, remark

Fetch = Callable[[int, list[str] | None], Any]  # picklable: a snapshot, with at least the named variables
_LOCK = threading.RLock()  # VTK has one log for the process, and its readers are not made for threads


@contextmanager
def guarded(strict: bool = True) -> Iterator[None]:
    """VTK only logs its errors. Keep them off the terminal and, if `strict`, raise the first."""
    with _LOCK:
        window, log, shown = (
            vtkOutputWindow.GetInstance(),
            vtkStringOutputWindow(),
            vtkObject.GetGlobalWarningDisplay(),
        )
        verbosity = vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(log)
        vtkObject.GlobalWarningDisplayOn()
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield
        finally:
            vtkLogger.SetStderrVerbosity(verbosity)
            vtkObject.SetGlobalWarningDisplay(shown)
            vtkOutputWindow.SetInstance(window)
    text = log.GetOutput()
    text = text if isinstance(text, str) else text.decode(errors="replace")
    if strict and (found := re.search(r"ERROR: In .*\n(?:vtk\w+ \(\w+\): )?(.*)|(Error reading.*)", text)):
        raise OSError(found[1] or found[2])


def time_steps(reader: Any) -> tuple[float, ...]:
    reader.UpdateInformation()
    return reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS()) or ()


def _whole(parts: list[Any]) -> Any:
    """A lone grid that is aligned with the axes stays one."""
    return parts[0] if len(parts) == 1 and _axes(parts[0]) else appended(parts)


def _axes(data: Any) -> list[np.ndarray] | None:
    """The x, y and z of the grid lines, if `data` is a grid aligned with the axes."""
    if data.IsA("vtkImageData") and data.GetDirectionMatrix().IsIdentity():
        ranges = np.reshape(data.GetExtent(), (3, 2))
        steps = zip(data.GetOrigin(), data.GetSpacing(), ranges, strict=True)
        return [origin + step * np.arange(low, high + 1) for origin, step, (low, high) in steps]
    if data.IsA("vtkRectilinearGrid"):
        lines = (data.GetXCoordinates(), data.GetYCoordinates(), data.GetZCoordinates())
        return [vtk_to_numpy(line).astype(float) for line in lines]
    if data.IsA("vtkStructuredGrid"):
        nodes = _points(data).reshape(*np.diff(np.reshape(data.GetExtent(), (3, 2))).ravel()[::-1] + 1, 3)
        x, y, z = nodes[:1, :1, :, 0], nodes[:1, :, :1, 1], nodes[:, :1, :1, 2]
        if all((nodes[..., axis] == line).all() for axis, line in enumerate((x, y, z))):
            return [line.ravel().astype(float) for line in (x, y, z)]
    return None


def _points(data: Any) -> np.ndarray:
    return vtk_to_numpy(data.GetPoints().GetData())


def _field_arrays(data: Any) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The arrays on points and on cells."""
    return fields_of(data.GetPointData()), fields_of(data.GetCellData())


def components(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    if array.ndim == 1:
        return {name: array}
    suffixes = COMPONENTS.get(array.shape[1]) or [f"_{n}" for n in range(array.shape[1])]
    return {name + suffix: array[:, n] for n, suffix in enumerate(suffixes)}


def _positions(data: Any, on_cells: bool) -> np.ndarray:
    if not on_cells:
        return _points(data)
    with guarded(strict=False):
        centres = vtkCellCenters()
        centres.SetInputData(data)
        centres.CopyArraysOff()
        centres.Update()
    return _points(centres.GetOutput())


def _snapshot(data: Any, on_cells: bool) -> Snapshot:
    own, other = _field_arrays(data)[:: -1 if on_cells else 1]
    if strangers := [name for name in other if name not in own]:
        mesh = pv.wrap(data)
        moved = (
            mesh.point_data_to_cell_data().GetCellData()
            if on_cells
            else mesh.cell_data_to_point_data().GetPointData()
        )
        own |= {name: array for name, array in arrays_of(moved).items() if name in strangers}
    axes = _axes(data)
    shape = [len(line) - on_cells for line in axes[::-1] if len(line) > 1] if axes else -1
    count = data.GetNumberOfCells() if on_cells else data.GetNumberOfPoints()
    fields = {}
    for name, array in own.items():
        if len(array) != count:
            raise OSError(f"{name} has {len(array)} values for {count} places")
        for part, values in components(name, array.astype(as_float(array.dtype), copy=False)).items():
            fields[part] = values.reshape(shape)
    if axes:
        return Snapshot(fields, tuple(axes))
    links = [vtk_to_numpy(data.GetCells().GetConnectivityArray())] if on_cells else []
    return Snapshot(fields, (_points(data), *links), partial(_positions, data, on_cells))


def _load(fetch: Fetch, on_cells: bool, index: int, names: list[str]) -> Snapshot:
    return _snapshot(_whole(joined(fetch(index, names))[0]), on_cells)


def series(
    fetch: Fetch,
    labels: Sequence[object],
    times: np.ndarray | None,
    first: Any = None,
    *,
    merge: bool = False,
) -> xr.Dataset:
    """`first` is the first snapshot, if it is at hand. `merge` counts coincident points once."""
    with reading(labels[0]):
        parts, remarks = joined(fetch(0, None) if first is None else first)
        data = _whole(parts)
        on_points, on_cells = _field_arrays(data)
        cells = bool(on_cells) and len(on_cells) >= len(on_points)
        snapshot = _snapshot(data, cells)
    if moved := sorted(set(on_points) - set(on_cells) if cells else set(on_cells) - set(on_points)):
        remarks.append(f"averaged {listing(moved)} onto the {'cells' if cells else 'points'}")
    for text in remarks:
        remark(labels[0], text)
    attrs: dict[str, dict[str, str]] = {}
    for name, array in (on_points | on_cells).items():
        for part in components(name, array):
            attrs[part] = {"vector": name} if part != name else {}
    if axes := _axes(data):
        (dims, coords), order = _grid_coordinates(axes, cells), None
    else:
        dims, (coords, order) = ("point",), mesh_coordinates(data, cells, merge or len(parts) > 1)
    return lazy_series(partial(_load, fetch, cells), snapshot, labels, times, dims, coords, attrs, order)


def _grid_coordinates(axes: list[np.ndarray], on_cells: bool) -> tuple[tuple[str, ...], dict[str, Any]]:
    lines = {name: line for name, line in zip("zyx", axes[::-1], strict=True) if len(line) > 1}
    coords: dict[str, Any] = {name: line[0] for name, line in zip("xyz", axes, strict=True)} | lines
    if on_cells:
        coords |= {name: (line[1:] + line[:-1]) / 2 for name, line in lines.items()}
        coords |= {f"{name}_edges": (f"{name}_edge", line) for name, line in lines.items()}
        widths = [abs(np.diff(line)) for line in lines.values()]
        if not all(np.allclose(width, width[0], 1e-4, 0) for width in widths):
            coords["volume"] = (tuple(lines), reduce(np.multiply.outer, widths))
    return tuple(lines), coords


def mesh_coordinates(
    data: Any, on_cells: bool, merge: bool = False, order: np.ndarray | None = None
) -> tuple[dict[str, Any], np.ndarray | None]:
    """The coordinates of a mesh, and which of its cells or points they stand for, if not all in turn.

    `merge` counts coincident points once; `order` rearranges cells.
    """
    grid = pv.UnstructuredGrid()
    grid.CopyStructure(data)
    positions = _positions(grid, on_cells)
    if not np.isfinite(positions).all():
        raise FullfieldError("The mesh has points with no position. Export it again.")
    index = np.arange(len(positions)) if order is None else order
    coords: dict[str, Any] = {}
    if grid.n_cells and (grid.celltypes > pv.CellType.POLY_VERTEX).any():
        coords = topology(grid, on_cells, index)
        volumes = _sizes(grid)
        if not on_cells:
            if merge and len((merged := _merged(positions))[0]) < len(positions):
                order, renumbered = merged
                for name in {"mesh_cells", "mesh_faces"} & set(coords):
                    dim, links = coords[name]
                    coords[name] = (dim, renumbered[links].astype(links.dtype))
                coords["mesh_points"] = (coords["mesh_points"][0], positions[order])
                coords["mesh_index"] = ("point", coords["mesh_index"][1][: len(order)])
            corners = np.diff(coords["mesh_cells_offsets"][1])
            shares = np.repeat(volumes / corners.clip(1), corners)
            volumes = np.bincount(coords["mesh_cells"][1], shares, len(coords["mesh_index"][1]))
        if volumes.any():  # a face among solids, or a point in no cell, still gets some weight
            volumes = np.where(volumes > 0, volumes, volumes[volumes > 0].min())
            coords["volume"] = ("point", volumes[index] if on_cells else volumes)
    positions = positions if order is None else positions[order]
    return {name: ("point", positions[:, n].astype(float)) for n, name in enumerate("xyz")} | coords, order


def _sizes(grid: pv.UnstructuredGrid) -> np.ndarray:
    """Each cell's volume; its area or length if the mesh has no solid cells."""
    with guarded(strict=False):
        sized = grid.compute_cell_sizes(length=True, area=True, volume=True).cell_data
    measures = (abs(np.array(sized[name])) for name in ("Volume", "Area", "Length"))
    return next((measure for measure in measures if measure.any()), np.zeros(grid.n_cells))


def _merged(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of points that coincide to single precision, and every point's new number."""
    from scipy.spatial import KDTree

    tree = KDTree(positions, balanced_tree=False)
    pairs = tree.query_pairs(2.5e-7 * float(abs(positions).max()), output_type="ndarray")
    first = np.arange(len(positions))
    np.minimum.at(first, pairs[:, 1], pairs[:, 0])
    return np.unique(first[first], return_inverse=True)
