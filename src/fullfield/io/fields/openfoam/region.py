"""One region of a case: its times, its mesh and its fields."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fullfield.io.catalog import time_folders
from fullfield.io.fields.openfoam import files
from fullfield.messages import FullfieldError, listing, remark

_COPIES = ("_0", "~", ".orig", ".org", ".bak", ".old", ".backup", ".save")


@dataclass(frozen=True)
class Variable:
    components: tuple[str, ...]
    unit: str


@dataclass(frozen=True)
class Region:
    name: str  # "" for the default one
    roots: list[Path]  # the case, or its processor folders
    folders: dict[float, str]  # the name of each time at which it has files

    @classmethod
    def of(cls, name: str, roots: list[Path]) -> "Region":
        every = time_folders(roots[0])
        return cls(name, roots, {time: at.name for time, at in every.items() if _has_files(at / name)})

    def variables(self, times: list[float], case: Path) -> dict[str, Variable]:
        """The volume fields that every time has, though perhaps not the first."""
        listed = {time: _by_name(self._folder(self.roots[0], time)) for time in times}
        latest = {name: file for names in listed.values() for name, file in names.items()}
        found = {}
        for name, file in sorted(latest.items()):
            if file.is_file() and not name.endswith(_COPIES) and (facts := files.describe(file)):
                found[name] = Variable(*facts)
        later = times[1:] or times
        if partial := [name for name in found if not all(name in listed[time] for time in later)]:
            gap = next(time for time in later if partial[0] not in listed[time])
            remark(case, f"left out {listing(partial)}, which some times lack ({partial[0]} at {gap:g})")
        return {name: variable for name, variable in found.items() if name not in partial}

    def meshes(self, times: list[float]) -> list[Path]:
        """The polyMesh folder of each root. Meshing tools may leave it in a time folder."""
        earlier = [at.name for time, at in time_folders(self.roots[0]).items() if time <= times[0]]
        holders = [name for name in earlier if files.find(self._mesh(self.roots[0], name), "owner")]
        holder = holders[-1] if holders else "constant"
        for root in self.roots:
            for time in times:
                _refuse_motion(self._mesh(root, holder), self._mesh(root, self.folders[time]), time)
        return [self._mesh(root, holder) for root in self.roots]

    def values(self, name: str, time: float, counts: list[list[int]]) -> np.ndarray | None:
        """A (cell, component) array, through the blocks in turn; None if it is absent or unreadable."""
        parts = []
        with suppress(ValueError, EOFError):
            for root, cells in zip(self.roots, counts, strict=True):
                path = files.find(self._folder(root, time), name)
                if path is None:
                    return None
                pairs = zip(files.blocks(path), cells, strict=True)
                parts += [files.internal_field(block, path, count) for block, count in pairs]
            return np.concatenate(parts)
        return None

    def _folder(self, root: Path, time: float) -> Path:
        return root / self.folders[time] / self.name

    def _mesh(self, root: Path, folder: str) -> Path:
        return root / folder / self.name / "polyMesh"


def _has_files(folder: Path) -> bool:
    return folder.is_dir() and any(item.is_file() for item in folder.iterdir())


def _by_name(folder: Path) -> dict[str, Path]:
    return {file.name.removesuffix(".gz"): file for file in folder.iterdir()}


def _refuse_motion(first: Path, later: Path, time: float) -> None:
    def points(path: Path) -> list[bytes]:
        return [block.content[block.start :] for block in files.blocks(path)]

    ours, theirs = files.find(first, "points"), files.find(later, "points")
    if ours and theirs and ours != theirs and points(ours) != points(theirs):
        raise FullfieldError(
            f"{later}: time {time:g} has another mesh than the first. "
            "Moving or adapting meshes are not supported: resample the series onto one fixed mesh."
        )
