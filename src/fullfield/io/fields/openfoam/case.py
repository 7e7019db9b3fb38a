"""A case as one mesh: its regions side by side, each field missing where a region lacks it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.missing import MISSING_FROM
from fullfield.field.patches import area_coordinates
from fullfield.field.units import conversion
from fullfield.io.catalog import foam_case_of, in_numeric_order, is_foam_region, time_folders
from fullfield.io.fields import vtkblocks, vtkread
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.openfoam.files import without_comments
from fullfield.io.fields.openfoam.polymesh import PolyMesh, read_mesh
from fullfield.io.fields.openfoam.region import Region, Variable
from fullfield.io.fields.series import Snapshot, lazy_series
from fullfield.messages import FullfieldError, listing, remark

_STEADY = re.compile(rb"\bddtSchemes\s*\{[^}]*?\bdefault\s+(?:steadyState|localEuler)\b")


def read(paths: list[Path], hints: Hints) -> xr.Dataset:
    path = paths[0].absolute()
    case = foam_case_of(path)
    roots = _roots(case)
    regions = _regions(case, roots, path.name if is_foam_region(path) else None)
    times = _shared_times(case, regions)
    if len(times) > 1 and _is_steady(case, regions):
        remark(case, "the scheme is steady, so times count iterations and only the last is read")
        times = times[-1:]
    variables = [region.variables(times, case) for region in regions]
    if not any(variables):
        raise FullfieldError(f"{case} has no volume field that is present at every time.")
    meshes = [read_mesh(region.meshes(times)) for region in regions]
    starts = np.cumsum([0, *(len(mesh.order) for mesh in meshes[:-1])])
    order = np.concatenate([start + mesh.order for start, mesh in zip(starts, meshes, strict=True)])
    parts = [_Part(*part) for part in zip(regions, variables, (mesh.counts for mesh in meshes), strict=True)]
    load, first = _first_whole_snapshot(_Fields(parts, times), case)

    grid = vtkblocks.appended([grid for mesh in meshes for grid in mesh.grids])
    coords, _ = vtkread.mesh_coordinates(grid, on_cells=True, order=order)
    coords |= {axis: (*coords[axis], {"units": "m"}) for axis in "xyz"}
    coords |= {name: ("point", mark[order]) for name, mark in _marks(regions, meshes, starts).items()}
    coords |= _face_areas(meshes, starts)
    labels = [f"{case} at time {regions[0].folders[time]}" for time in load.times]
    keep = None if roots == [case] else order
    ds = lazy_series(load, first, labels, np.array(load.times), ("point",), coords, _attrs(parts, case), keep)
    ds.encoding["format"] = "OpenFOAM" if roots == [case] else "OpenFOAM, decomposed"
    return ds


def _roots(case: Path) -> list[Path]:
    """The case itself, or its processor folders if those hold more times."""
    ranks = in_numeric_order([folder for folder in case.glob("processor*") if folder.is_dir()])
    families: dict[str, list[Path]] = {}
    for rank in ranks:  # processors8_0-3 goes with processors8_4-7, and not with processor0
        family = rank.name.partition("_")[0] if rank.name.startswith("processors") else "uncollated"
        families.setdefault(family, []).append(rank)
    choices = [[case], *families.values()]
    times = [set(time_folders(roots[0])) for roots in choices]
    best = max(range(len(choices)), key=lambda n: len(times[n]))
    if unread := sorted(set().union(*times) - times[best]):
        remark(case, f"times {listing(unread)} are left out, as the case is only partly reconstructed")
    return choices[best]


def _regions(case: Path, roots: list[Path], chosen: str | None) -> list[Region]:
    names = sorted(mesh.parent.name for mesh in (roots[0] / "constant").glob("*/polyMesh"))
    named = [Region.of(name, roots) for name in ([chosen] if chosen else names)]
    named, default = [region for region in named if region.folders], Region.of("", roots)
    if not named and (chosen or not default.folders):
        raise FullfieldError(f"{case} has no time folders. Run the solver first.")
    if chosen or not named:
        return named or [default]
    listed = listing(region.name for region in named)
    # Splitting a mesh into regions leaves the whole one behind, with its initial fields.
    if len(default.folders) >= max(len(region.folders) for region in named):
        remark(case, f"read the default region and not {listed}; for one of those, give constant/NAME")
        return [default]
    if len(named) > 1:
        remark(case, f"joined the regions {listed}; for one alone, give constant/NAME")
    return named


def _shared_times(case: Path, regions: list[Region]) -> list[float]:
    times = [set(region.folders) for region in regions]
    shared = set.intersection(*times)
    if not shared:
        example = case / "constant" / regions[0].name
        raise FullfieldError(f"{case}: its regions share no time. Give one of them, as in {example}.")
    if partial := sorted(set.union(*times) - shared):
        remark(case, f"left out the times {listing(partial)}, which some regions lack")
    return sorted(shared)


def _is_steady(case: Path, regions: list[Region]) -> bool:
    """Whether every region's default time scheme is steady, or steps each cell at a pace of its own."""
    files = [case / "system" / region.name / "fvSchemes" for region in regions]
    return all(file.is_file() and _STEADY.search(without_comments(file.read_bytes())) for file in files)


@dataclass(frozen=True)
class _Part:
    region: Region
    variables: dict[str, Variable]
    counts: list[list[int]]


@dataclass(frozen=True)
class _Fields:
    """Loads a snapshot. A field that some region cannot give is absent from it."""

    parts: list[_Part]
    times: list[float]

    @property
    def variables(self) -> dict[str, Variable]:
        found = {name: variable for part in self.parts for name, variable in part.variables.items()}
        return {name: found[name] for name in sorted(found)}

    def __call__(self, index: int, names: list[str] | None) -> Snapshot:
        fields: dict[str, np.ndarray] = {}
        for name, variable in self.variables.items():
            own = [name + suffix for suffix in variable.components]
            if names is None or set(own) & set(names):
                values = self._values(name, len(own), self.times[index])
                fields |= {} if values is None else dict(zip(own, values.T, strict=True))
        return Snapshot(fields, ())

    def _values(self, name: str, width: int, time: float) -> np.ndarray | None:
        pieces = []
        for part in self.parts:
            if name not in part.variables:
                pieces.append(np.full((sum(map(sum, part.counts)), width), np.nan))
            elif (values := part.region.values(name, time, part.counts)) is not None:
                pieces.append(values.clip(-MISSING_FROM, MISSING_FROM))  # so that they fit single precision
            else:
                return None
        return np.concatenate(pieces, dtype=np.float32)


def _first_whole_snapshot(load: _Fields, case: Path) -> tuple[_Fields, Snapshot]:
    """The first time, or the second if the first lacks fields. Whatever is dropped gets named."""

    def absent(snapshot: Snapshot) -> list[str]:
        return [name for name, v in load.variables.items() if name + v.components[0] not in snapshot.fields]

    first = load(0, None)
    if (lacking := absent(first)) and len(load.times) > 1:
        second = load(1, None)
        if gained := [name for name in lacking if name not in absent(second)]:
            remark(case, f"left out time {load.times[0]:g}, which has no readable {listing(gained)}")
            first, load = second, _Fields(load.parts, load.times[1:])
    if lacking := absent(first):
        problem = f"cannot read {listing(lacking)} at time {load.times[0]:g}"
        cause = "The file is damaged, or uses a directive such as #calc"
        if not first.fields:
            raise FullfieldError(f"{case}: {problem}. {cause}.")
        remark(case, f"{problem}, so it is left out. {cause}")
    return load, first


def _attrs(parts: list[_Part], case: Path) -> dict[str, dict[str, str]]:
    attrs: dict[str, dict[str, str]] = {}
    for part in parts:
        for name, variable in part.variables.items():
            own = {"vector": name} if len(variable.components) > 1 else {}
            own |= {"units": variable.unit} if variable.unit else {}
            for suffix in variable.components:
                usual = attrs.setdefault(name + suffix, own).get("units")
                # All are SI units, so there is nothing to convert: this refuses those of another kind.
                conversion(variable.unit, usual, f"{case}: {name} of the region {part.region.name}")
    return attrs


def _marks(regions: list[Region], meshes: list[PolyMesh], starts: np.ndarray) -> dict[str, np.ndarray]:
    """1 for the cells of each region, and for those that own a face of each patch."""
    marks: dict[str, np.ndarray] = {}
    for region, mesh, start in zip(regions, meshes, starts, strict=True):
        cells = {f"patch_{name}": own for name, own in mesh.patches.items()}
        cells |= {f"region_{region.name}": mesh.order} if len(regions) > 1 else {}
        for name, own in cells.items():
            marks.setdefault(name, np.zeros(starts[-1] + len(meshes[-1].order), np.int8))[start + own] = 1
    return marks


def _face_areas(meshes: list[PolyMesh], starts: np.ndarray) -> dict[str, Any]:
    coords: dict[str, Any] = {}
    for name in dict.fromkeys(name for mesh in meshes for name in mesh.patches):
        own = [(mesh, start) for mesh, start in zip(meshes, starts, strict=True) if name in mesh.patches]
        cells = np.concatenate([start + mesh.patches[name] for mesh, start in own])
        areas = np.concatenate([mesh.areas[name] for mesh, _ in own])
        if np.isfinite(areas).all():
            coords |= area_coordinates(f"patch_{name}", cells, areas)
    return coords
