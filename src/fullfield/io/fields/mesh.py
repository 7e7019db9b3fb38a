"""A mesh's topology as plain `mesh_*` coordinates, and the cells that contain given positions."""

from typing import Any

import numpy as np
import xarray as xr

from fullfield.io.catalog import needs_extra

with needs_extra("Meshes", "cfd"):
    import pyvista as pv
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonCore import reference, vtkIdList
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkGenericCell, vtkStaticCellLocator
    from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter


def topology(grid: pv.UnstructuredGrid, on_cells: bool, index: np.ndarray) -> dict[str, Any]:
    """`index` names the cell or point of `grid` that each point of the field stands for."""
    coords: dict[str, Any] = {
        "mesh_index": ("point", _compact(index)),
        "mesh_on_cells": ((), np.int8(on_cells)),
        "mesh_points": (("mesh_point", "mesh_axis"), np.array(grid.points)),
        "mesh_types": ("mesh_cell", grid.celltypes.astype(np.int8)),
    }
    lists = {"cells": grid.GetCells()}
    if (faces := grid.GetPolyhedronFaces()) is not None and faces.GetNumberOfCells():
        lists |= {"faces": faces, "polyhedra": grid.GetPolyhedronFaceLocations()}
    for name, cells in lists.items():
        coords[f"mesh_{name}"] = (f"mesh_{name}_entry", _compact(vtk_to_numpy(cells.GetConnectivityArray())))
        coords[f"mesh_{name}_offsets"] = (
            f"mesh_{name}_edge",
            _compact(vtk_to_numpy(cells.GetOffsetsArray())),
        )
    return coords


def _compact(index: np.ndarray) -> np.ndarray:
    return index.astype(np.int32 if index.max(initial=0) < 2**31 else np.int64)


def rebuilt(coords: xr.Dataset) -> tuple[pv.UnstructuredGrid, bool, np.ndarray]:
    """The part of the mesh that `coords` still covers, whether values lie on its cells, and the
    point of the field for each of those cells or points."""

    def cell_list(name: str) -> vtkCellArray:
        cells = vtkCellArray()
        parts = (coords[f"mesh_{name}{part}"].values.astype(np.int64) for part in ("_offsets", ""))
        cells.SetData(*(numpy_to_vtk(part, deep=True) for part in parts))
        return cells

    grid = pv.UnstructuredGrid()
    grid.points = np.array(coords["mesh_points"].values)
    types = numpy_to_vtk(coords["mesh_types"].values.astype(np.uint8), deep=True)
    if "mesh_faces" in coords:
        grid.SetPolyhedralCells(types, cell_list("cells"), cell_list("polyhedra"), cell_list("faces"))
    else:
        grid.SetCells(types, cell_list("cells"))
    on_cells, index = bool(coords["mesh_on_cells"]), coords["mesh_index"].values.astype(np.int64)
    owner = np.full(grid.n_cells if on_cells else grid.n_points, -1)
    owner[index] = np.arange(len(index))
    if (owner >= 0).all():
        return grid, on_cells, owner
    if on_cells:
        kept = owner >= 0
    else:
        starts = coords["mesh_cells_offsets"].values[:-1]
        kept = np.logical_and.reduceat(owner[coords["mesh_cells"].values] >= 0, starts)
        loose = np.setdiff1d(
            index, coords["mesh_cells"].values[np.repeat(kept, np.diff(coords["mesh_cells_offsets"]))]
        )
        for point in loose:  # the crop took all their cells
            grid.InsertNextCell(pv.CellType.VERTEX, 1, [int(point)])
        kept = np.r_[kept, np.ones(len(loose), bool)]
    (grid.cell_data if on_cells else grid.point_data)["owner"] = owner
    part = grid.extract_cells(np.flatnonzero(kept).tolist())
    owner = np.array((part.cell_data if on_cells else part.point_data)["owner"])
    part.clear_data()
    return part, on_cells, owner


def locate_in_cells(coords: xr.Dataset, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of the (n, 3) positions: (n, k) points of the field, their shares, and how far outside it is.

    Cell data gives the containing cell, point data that cell's interpolation weights. A position in no
    cell gets the closest one, with its distance as a share of that cell's size.
    """
    grid, on_cells, owner = rebuilt(coords)
    positions = np.array(positions, float)
    for axis, name in enumerate("xyz"):
        if name not in coords:
            positions[:, axis] = grid.center[axis]
    finder = _Finder(grid)
    width = 1 if on_cells else grid.GetMaxCellSize()
    points, shares = np.zeros((len(positions), width), int), np.zeros((len(positions), width))
    outside = np.zeros(len(positions))
    for row, position in enumerate(positions):
        distance, found, weights = finder.closest(position)
        outside[row] = distance / _size(grid, found)
        if on_cells:
            points[row], shares[row] = owner[found], 1
            continue
        cell = grid.GetCell(found)
        corners = owner[[cell.GetPointId(corner) for corner in range(len(weights))]]
        points[row] = np.resize(corners, width)
        shares[row, : len(weights)] = np.divide(weights, sum(weights))
    return points, shares, outside


class _Finder:
    """VTK's own search for the closest solid cell misjudges polyhedra, so outside we search the surface."""

    def __init__(self, grid: pv.UnstructuredGrid) -> None:
        self.grid, self.cells, self.slack = grid, _locator(grid), 1e-9 * grid.length
        self.surface: tuple[Any, np.ndarray] | None = None

    def closest(self, position: np.ndarray) -> tuple[float, int, list[float]]:
        near = vtkIdList()
        self.cells.FindCellsWithinBounds(np.add.outer(position, [-self.slack, self.slack]).ravel(), near)
        best: tuple[float, int, list[float]] = (np.inf, 0, [])
        for number in map(near.GetId, range(near.GetNumberOfIds())):
            if self.cells.InsideCellBounds(position, number):
                distance, weights = self._evaluate(number, position)
                best = min(best, (distance, number, weights))
        if best[0] <= self.slack:
            return 0.0, best[1], best[2]
        if self.surface is None:
            faces, owners = _surface(self.grid)
            self.surface = _locator(faces), owners
        foot, face = [0.0] * 3, reference(0)
        squared: Any = reference(0.0)
        self.surface[0].FindClosestPoint(position, foot, vtkGenericCell(), face, reference(0), squared)
        number = int(self.surface[1][int(face)])
        return min(best, (float(squared) ** 0.5, number, self._evaluate(number, foot)[1]))

    def _evaluate(self, number: int, position: Any) -> tuple[float, list[float]]:
        cell = self.grid.GetCell(number)
        squared: Any = reference(0.0)
        weights = [0.0] * cell.GetNumberOfPoints()
        if cell.EvaluatePosition(position, [0.0] * 3, reference(0), [0.0] * 3, squared, weights) < 0:
            return np.inf, [1.0] * len(weights)  # a collapsed cell
        return abs(float(squared)) ** 0.5, weights


def _locator(data: Any) -> Any:
    locator = vtkStaticCellLocator()
    locator.SetDataSet(data)
    locator.BuildLocator()
    return locator


def _surface(grid: Any) -> tuple[Any, np.ndarray]:
    """The outer faces of a mesh, and the cell that owns each."""
    bare, skin = grid.NewInstance(), vtkDataSetSurfaceFilter()
    bare.CopyStructure(grid)
    skin.SetInputData(bare)
    skin.PassThroughCellIdsOn()
    skin.Update()
    return skin.GetOutput(), vtk_to_numpy(skin.GetOutput().GetCellData().GetArray("vtkOriginalCellIds"))


def _size(grid: pv.UnstructuredGrid, number: int) -> float:
    """A cell's length along a wall: neither a thin layer's height nor the depth of a one-cell-thick mesh."""
    cell = grid.GetCell(number)
    extents = np.sort(np.diff(np.reshape(cell.GetBounds(), (3, 2))).ravel())
    return float(extents[1 if cell.GetCellDimension() == 3 else 2]) or grid.length / grid.n_points or 1.0
