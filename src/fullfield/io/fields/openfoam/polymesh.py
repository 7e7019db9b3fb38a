"""The mesh of one region, from the parts that its processors hold."""

import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

from fullfield.io.fields import vtkread
from fullfield.io.fields.openfoam import files
from fullfield.io.fields.openfoam.files import Block
from fullfield.messages import FullfieldError

_FILES = ("points", "faces", "owner", "neighbour", "boundary")


@dataclass(frozen=True)
class PolyMesh:
    grids: list[Any]
    counts: list[list[int]]  # the cells of each block, in each folder
    order: np.ndarray  # the cells as they stood before decomposePar, where that is recorded
    patches: dict[str, np.ndarray]  # the cells that own a face of each, counted through the blocks


def read_mesh(folders: list[Path]) -> PolyMesh:
    """`folders` are called polyMesh: one for a serial case, else those of the processors."""
    grids: list[Any] = []
    counts: list[list[int]] = []
    patches: dict[str, np.ndarray] = {}
    start = 0
    for folder in folders:
        counts.append([])
        for part in _parts(folder):
            owner = files.labels(part["owner"])
            for name, cells in _patches(part["boundary"], owner).items():
                patches[name] = np.r_[patches.get(name, cells[:0]), start + cells]
            if len(owner):  # a processor may hold nothing of a small region
                grids.append(_grid(part, owner, folder))
            counts[-1].append(grids[-1].GetNumberOfCells() if len(owner) else 0)
            start += counts[-1][-1]
    return PolyMesh(grids, counts, _serial_order(folders, start), patches)


def _parts(folder: Path) -> list[dict[str, Block]]:
    paths = [files.find(folder, name) for name in _FILES]
    if None in paths:
        raise FullfieldError(f"{folder} lacks its {_FILES[paths.index(None)]}. Make the mesh, or copy it.")
    columns = [files.blocks(path) for path in paths if path]
    return [dict(zip(_FILES, part, strict=True)) for part in zip(*columns, strict=True)]


def _grid(part: dict[str, Block], owner: np.ndarray, folder: Path) -> Any:
    """The cells of one block. VTK reads them from a temporary case that holds nothing else."""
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
        reader.Update()
    output = reader.GetOutput()
    grid: Any = output.GetBlock(0) if output.GetNumberOfBlocks() else None
    if grid is None or not grid.IsA("vtkUnstructuredGrid") or not grid.GetNumberOfCells():
        raise FullfieldError(f"{folder} is damaged. Make the mesh again, or check it with checkMesh.")
    return grid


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
