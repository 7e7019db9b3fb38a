"""OpenFOAM cases, ASCII or binary, serial or decomposed: the volume fields, on cell centres."""

import gzip
import re
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from vtkmodules.vtkIOParallel import vtkPOpenFOAMReader

from fullfield.io.catalog import in_numeric_order
from fullfield.io.fields import vtkread
from fullfield.io.fields.layout import Layout
from fullfield.messages import FullfieldError, listing, note

_TIME = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_BASE_UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")


def read(paths: list[Path], layout: Layout) -> xr.Dataset:
    path = paths[0].absolute()
    case = path if path.is_dir() else path.parents[1] if path.name == "controlDict" else path.parent
    ranks = in_numeric_order([folder for folder in case.glob("processor*") if folder.is_dir()])
    serial, parallel = _time_folders(case), _time_folders(ranks[0]) if ranks else {}
    decomposed = len(parallel) > len(serial)
    folders, others = (parallel, serial) if decomposed else (serial, parallel)
    if not folders:
        raise FullfieldError(f"{case} has no time folders. Run the solver first.")
    if decomposed and ranks[0].name.startswith("processors"):
        raise FullfieldError(f"{case} is decomposed in the collated format. Run reconstructPar on it first.")
    if unread := sorted(set(others) - set(folders)):
        note(f"{case}: times {listing(unread)} are left out, as the case is only partly reconstructed.")
    units = _fields(case, folders)
    source = _Case(case, decomposed, sorted(folders), list(units))
    first = _first_whole_snapshot(source)
    meshes = [_mesh_folder(part, source.times[0]) for part in (ranks if decomposed else [case])]
    ds = vtkread.series(
        source,
        [f"{case} at time {folders[time].name}" for time in source.times],
        np.array(source.times),
        first,
        order=_serial_order(meshes, first.GetNumberOfCells()) if decomposed else None,
        marks=_patches(meshes, first.GetNumberOfCells()),
        units={name: unit for name, unit in units.items() if unit},
    )
    ds.encoding["format"] = "OpenFOAM, decomposed" if decomposed else "OpenFOAM"
    return ds


def _time_folders(case: Path) -> dict[float, Path]:
    folders = (folder for folder in case.iterdir() if _TIME.fullmatch(folder.name) and folder.is_dir())
    return {
        float(folder.name): folder for folder in folders if any(file.is_file() for file in folder.iterdir())
    }


def _content(path: Path, size: int = -1) -> bytes:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return file.read(size)


def _fields(case: Path, folders: dict[float, Path]) -> dict[str, str]:
    """The units of each volume field that every time has, though perhaps not the first."""
    listed = [
        {file.name.removesuffix(".gz"): file for file in folders[time].iterdir()} for time in sorted(folders)
    ]
    units = {}
    for name, file in sorted({name: file for files in listed for name, file in files.items()}.items()):
        if file.is_file() and not name.endswith(("_0", "~", ".orig", ".bak", ".old")):
            head = _content(file, 4096)
            if re.search(rb"\bclass\s+vol\w+Field\s*;", head):
                units[name] = _unit(head)
    later = listed[1:] or listed
    if partial := [name for name in units if not all(name in files for files in later)]:
        gap = next(
            time
            for time, files in zip(sorted(folders)[-len(later) :], later, strict=True)
            if partial[0] not in files
        )
        note(f"{case}: left out {listing(partial)}, which some times lack ({partial[0]} at {gap:g}).")
    if len(partial) == len(units):
        raise FullfieldError(f"{case} has no volume field that is present at every time.")
    return {name: unit for name, unit in units.items() if name not in partial}


def _unit(head: bytes) -> str:
    found = re.search(rb"\bdimensions\s*\[([-\d.\s]+)\]", head)
    if not found:
        return ""
    powers = zip(_BASE_UNITS, map(float, found[1].split()), strict=False)
    return " ".join(unit if power == 1 else f"{unit}{power:g}" for unit, power in powers if power) or "1"


class _Case:
    """Reads one time after another through one reader, which keeps the mesh."""

    def __init__(self, case: Path, decomposed: bool, times: list[float], fields: list[str]) -> None:
        self.case, self.decomposed, self.times, self.fields = case, decomposed, times, fields
        self.reader: Any = None

    def __reduce__(self) -> tuple:
        return _Case, (self.case, self.decomposed, self.times, self.fields)

    def __call__(self, index: int, names: list[str] | None) -> Any:
        with vtkread.guarded(strict=False):  # what the reader drops is named by the caller
            reader = self.reader = self.reader or self._open()
            for field in self.fields:
                wanted = names is None or any(re.fullmatch(re.escape(field) + "[xyz]{0,2}", n) for n in names)
                reader.SetCellArrayStatus(field, wanted)
            reader.UpdateTimeStep(self.times[index])
            shared = _internal(reader.GetOutput())
            mesh = shared.NewInstance()
            mesh.ShallowCopy(shared)
            return mesh

    def _open(self) -> Any:
        reader = vtkPOpenFOAMReader()
        # The reader needs only a name inside the case, so nothing is written there.
        reader.SetFileName(str(self.case / "case.foam"))
        reader.SetCaseType(0 if self.decomposed else 1)
        reader.CreateCellToPointOff()
        reader.SkipZeroTimeOff()
        reader.SetTimeValue(self.times[-1])
        reader.UpdateInformation()
        reader.DisableAllCellArrays()
        reader.DisableAllPointArrays()
        reader.DisableAllPatchArrays()
        reader.SetPatchArrayStatus("internalMesh", 1)
        reader.DisableAllLagrangianArrays()
        return reader


def _internal(output: Any) -> Any:
    block = output.GetBlock(0) if output.GetNumberOfBlocks() else None
    if block is not None and block.IsA("vtkMultiBlockDataSet"):  # with further regions, the default is first
        return _internal(block)
    if block is None or not block.IsA("vtkUnstructuredGrid") or not block.GetNumberOfCells():
        raise OSError("constant/polyMesh is absent or damaged")
    return block


def _first_whole_snapshot(source: _Case) -> Any:
    """The first time, or the second if the first lacks fields. Whatever is dropped gets named."""

    def absent(mesh: Any) -> list[str]:
        return [name for name in source.fields if not mesh.GetCellData().HasArray(name)]

    first = source(0, None)
    if (lacking := absent(first)) and len(source.times) > 1:
        second = source(1, None)
        if gained := [name for name in lacking if name not in absent(second)]:
            note(
                f"{source.case}: left out time {source.times[0]:g}, which has no readable {listing(gained)}."
            )
            first, source.times = second, source.times[1:]
    if lacking := absent(first):
        problem = f"{source.case}: cannot read {listing(lacking)} at time {source.times[0]:g}"
        remedy = "The file is damaged, or uses a directive such as #include or #calc that VTK cannot expand."
        if len(lacking) == len(source.fields):
            raise FullfieldError(f"{problem}. {remedy}")
        note(f"{problem}, so it is left out. {remedy}")
    return first


def _labels(mesh: Path, name: str) -> np.ndarray | None:
    """One of a mesh's lists of cell numbers, which VTK does not hand on."""
    file = next((file for file in (mesh / name, mesh / f"{name}.gz") if file.is_file()), None)
    content = _content(file) if file else b""
    found = re.compile(rb"\n\s*(\d+)\s*([({])").search(content, content.find(b"}"))
    if not found:
        return None
    header, body, size = content[: found.end()], content[found.end() :], int(found[1])
    if found[2] == b"{":  # one value, repeated
        return np.full(size, int(body.partition(b"}")[0]))
    if re.search(rb"format\s+binary", header):
        return np.frombuffer(body, "<i8" if b"label=64" in header else "<i4", size)
    return np.fromstring(body.partition(b")")[0], int, size, sep=" ")


def _mesh_folder(part: Path, time: float) -> Path:
    """Meshing tools may leave the mesh in a time folder."""
    found = {
        float(f.parents[1].name): f.parent
        for f in part.glob("*/polyMesh/owner*")
        if _TIME.fullmatch(f.parents[1].name)
    }
    earlier = [at for at in found if at <= time]
    return found[max(earlier)] if earlier else part / "constant" / "polyMesh"


def _serial_order(meshes: list[Path], count: int) -> np.ndarray | None:
    """The order of cells that decomposePar started from, where it is recorded."""
    numbers = [labels for mesh in meshes if (labels := _labels(mesh, "cellProcAddressing")) is not None]
    if sum(map(len, numbers)) != count:
        return None
    addresses = np.concatenate(numbers)
    if addresses.max() >= count:
        raise FullfieldError(f"{meshes[0].parents[2]} lacks some of its processor folders. Copy them all.")
    return np.argsort(addresses)


def _patches(meshes: list[Path], count: int) -> dict[str, np.ndarray]:
    """For each patch, 1 for the cells that own one of its faces."""
    marks: dict[str, np.ndarray] = {}
    start = 0
    for mesh in meshes:
        owner, boundary = _labels(mesh, "owner"), next(iter(sorted(mesh.glob("boundary*"))), None)
        if owner is None or boundary is None:
            return {}
        text = re.sub(r"//.*", "", _content(boundary).decode(errors="replace"))
        for name, entries in re.findall(r"([^\s(){};]+)\s*\{((?:[^{}]|\{[^{}]*\})*)\}", text):
            patch = dict(re.findall(r"\b(type|nFaces|startFace)\s+(\w+)", entries))
            if int(patch.get("nFaces", 0)) and not patch.get("type", "").startswith("processor"):
                cells = owner[int(patch["startFace"]) :][: int(patch["nFaces"])]
                marks.setdefault(f"patch_{name}", np.zeros(count, np.int8))[start + cells] = 1
        if mesh != meshes[-1]:
            neighbour = _labels(mesh, "neighbour")
            start += 1 + max(owner.max(initial=-1), -1 if neighbour is None else neighbour.max(initial=-1))
    return marks
