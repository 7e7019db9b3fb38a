"""The mesh of one region, from the parts that its processors hold."""

import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

from fullfield.io.fields import vtkread
from fullfield.io.fields.openfoam import files
from fullfield.io.fields.openfoam.files import Block
from fullfield.messages import FullfieldError, listing, remark

_FILES = ("points", "faces", "owner", "neighbour", "boundary")


@dataclass(frozen=True)
class PolyMesh:
    grids: list[Any]
    counts: list[list[int]]  # the cells of each block, in each folder
    order: np.ndarray  # the cells as they stood before decomposePar, where that is recorded
    patches: dict[str, np.ndarray]  # the cell that owns each face of each, counted through the blocks
    areas: dict[str, np.ndarray]  # of those faces; NaN if they cannot be read


def read_mesh(folders: list[Path]) -> PolyMesh:
    """`folders` are called polyMesh: one for a serial case, else those of the processors."""
    grids: list[Any] = []
    counts: list[list[int]] = []
    patches: dict[str, np.ndarray] = {}
    areas: dict[str, np.ndarray] = {}
    start = 0
    for folder in folders:
        counts.append([])
        for part in _parts(folder):
            owner = files.labels(part["owner"])
            if len(owner):  # a processor may hold nothing of a small region
                owners = _patches(part["boundary"], owner)
                grid, own_areas = _geometry(part, owner, owners, folder)
                grids.append(grid)
                for name, cells in owners.items():
                    patches[name] = np.r_[patches.get(name, cells[:0]), start + cells]
                    areas[name] = np.r_[areas.get(name, []), own_areas[name]]
            counts[-1].append(grids[-1].GetNumberOfCells() if len(owner) else 0)
            start += counts[-1][-1]
    return PolyMesh(grids, counts, _serial_order(folders, start), patches, areas)


def _parts(folder: Path) -> list[dict[str, Block]]:
    paths = [files.find(folder, name) for name in _FILES]
    if None in paths:
        raise FullfieldError(f"{folder} lacks its {_FILES[paths.index(None)]}. Make the mesh, or copy it.")
    columns = [files.blocks(path) for path in paths if path]
    return [dict(zip(_FILES, part, strict=True)) for part in zip(*columns, strict=True)]


def _geometry(
    part: dict[str, Block], owner: np.ndarray, patches: dict[str, np.ndarray], folder: Path
) -> tuple[Any, dict[str, np.ndarray]]:
    """The cells of one block, and the areas of its patches' faces.

    VTK reads them from a temporary case that holds nothing else.
    """
    with TemporaryDirectory() as case, vtkread.guarded(strict=False):
        mesh = Path(case, "constant", "polyMesh")
        mesh.mkdir(parents=True)
        Path(case, "0").mkdir()
        for name, block in part.items():
            form, kind = "binary" if block.binary else "ascii", block.header["class"]
            header = f"FoamFile {{ version 2.0; format {form}; class {kind}; object {name}; }}\n"
            with (mesh / name).open("wb") as file:
                file.writelines([header.encode(), memoryview(block.content)[block.start :]])
        reader = vtkOpenFOAMReader()
        reader.SetFileName(str(Path(case, "case.foam")))
        reader.SetUse64BitLabels(part["owner"].binary and owner.itemsize == 8)
        reader.SetUse64BitFloats(part["points"].bits("scalar") != 32)
        reader.CreateCellToPointOff()
        reader.UpdateInformation()
        reader.DisableAllPatchArrays()
        reader.SetPatchArrayStatus("internalMesh", 1)
        for name in patches:
            reader.SetPatchArrayStatus(f"patch/{name}", 1)
        reader.Update()
    output = reader.GetOutput()
    grid: Any = output.GetBlock(0) if output.GetNumberOfBlocks() else None
    areas = _boundary_areas(output.GetBlock(1)) if output.GetNumberOfBlocks() > 1 else {}
    if grid is None or not grid.IsA("vtkUnstructuredGrid") or not grid.GetNumberOfCells():
        raise FullfieldError(f"{folder} is damaged. Make the mesh again, or check it with checkMesh.")
    if lacking := [name for name, cells in patches.items() if len(areas.get(name, ())) != len(cells)]:
        remark(folder, f"the faces of {listing(lacking)} cannot be read, so means there go by cell volume")
    return grid, areas | {name: np.full(len(patches[name]), np.nan) for name in lacking}


def _boundary_areas(boundary: Any) -> dict[str, np.ndarray]:
    blocks = range(boundary.GetNumberOfBlocks())
    return {boundary.GetMetaData(n).Get(boundary.NAME()): _areas(boundary.GetBlock(n)) for n in blocks}


def _areas(faces: Any) -> np.ndarray:
    """|Σ pᵢ × pᵢ₊₁| / 2 round each polygon, as OpenFOAM's magSf: right for concave and warped ones too."""
    polygons, points = faces.GetPolys(), vtk_to_numpy(faces.GetPoints().GetData())
    corners, offsets = vtk_to_numpy(polygons.GetConnectivityArray()), vtk_to_numpy(polygons.GetOffsetsArray())
    starts, counts = offsets[:-1], np.diff(offsets)
    normals = np.zeros((len(starts), 3))
    for corner in range(2, counts.max()):  # a fan of triangles about the first corner
        own = counts > corner
        first, before, after = (points[corners[starts[own] + k]] for k in (0, corner - 1, corner))
        normals[own] += np.cross(before - first, after - first)
    return np.linalg.norm(normals, axis=1) / 2


def _serial_order(folders: list[Path], count: int) -> np.ndarray:
    paths = [path for folder in folders if (path := files.find(folder, "cellProcAddressing"))]
    numbers = [files.labels(block) for path in paths for block in files.blocks(path)]
    if sum(map(len, numbers)) != count:
        return np.arange(count)
    addresses = np.concatenate(numbers)
    if addresses.max() >= count:
        raise FullfieldError(f"{folders[0]}: the case lacks some of its processor folders. Copy them all.")
    return np.argsort(addresses)


def _patches(boundary: Block, owner: np.ndarray) -> dict[str, np.ndarray]:
    patches = {}
    text = re.sub(r"//.*", "", boundary.content[boundary.start :].decode(errors="replace"))
    for name, entries in re.findall(r"([^\s(){};]+)\s*\{((?:[^{}]|\{[^{}]*\})*)\}", text):
        patch = dict(re.findall(r"\b(type|nFaces|startFace)\s+(\w+)", entries))
        if int(patch.get("nFaces", 0)) and not patch.get("type", "").startswith("processor"):
            patches[name] = owner[int(patch["startFace"]) :][: int(patch["nFaces"])]
    return patches
