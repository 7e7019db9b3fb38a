"""The table of field formats, and which files a path stands for."""

import glob
import importlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from fullfield.messages import FullfieldError, listing, note

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Format:
    """Its module has `read(paths, layout)` and, if `writes` names a suffix, `write(ds, path)`."""

    name: str
    module_name: str
    reads: tuple[str, ...]
    writes: tuple[str, ...] = ()
    index: tuple[str, ...] = ()  # suffixes of a file that lists a whole series

    def module(self) -> ModuleType:
        with needs_pyvista(f"{self.name} files"):
            return importlib.import_module(f"fullfield.io.fields.{self.module_name}")


@contextmanager
def needs_pyvista(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if not str(error.name).startswith(("pyvista", "vtk")):
            raise
        raise FullfieldError(
            f'{what} need PyVista. In a clone of fullfield, run: pip install ".[cfd]"'
        ) from None


OPENFOAM = Format("OpenFOAM", "openfoam", (".foam", ".openfoam"))
ZARR = Format("Zarr", "zarrstore", (".zarr",), (".zarr",))
FORMATS = (
    Format("NetCDF", "netcdf", (".nc", ".nc4", ".cdf", ".netcdf"), (".nc", ".nc4")),
    ZARR,
    Format("NumPy", "npy", (".npy", ".npz"), (".npy", ".npz")),
    Format("HDF5", "hdf5", (".h5", ".hdf5", ".hdf", ".he5"), (".h5", ".hdf5")),
    Format("MATLAB", "matlab", (".mat",), (".mat",)),
    OPENFOAM,
    Format(
        "VTK",
        "vtk",
        (".pvd", ".series", ".vtu", ".vti", ".vtr", ".vts", ".vtp", ".vtk", ".vtm", ".pvtu"),
        (".pvd",),
        index=(".pvd", ".series"),
    ),
    Format("EnSight", "ensight", (".case", ".encas"), index=(".case", ".encas")),
    Format("Nek5000", "nek5000", (".nek5000",), index=(".nek5000",)),
    Format("text", "columns", (".csv", ".tsv", ".txt", ".dat", ".vec", ".v3d", ".tec")),
)
READERS = {suffix: kind for kind in FORMATS for suffix in kind.reads}
WRITERS = {suffix: kind for kind in FORMATS for suffix in kind.writes}
PICKLES = (".pkl", ".pickle", ".p")


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zgroup", ".zarray"))


def is_foam_case(path: Path) -> bool:
    return (path / "system" / "controlDict").is_file() or (path / "constant" / "polyMesh").is_dir()


def in_numeric_order(paths: list[Path]) -> list[Path]:
    """Sort f2 before f10, and t0.25 before t0.5."""

    def key(path: Path) -> list[str | float]:
        parts = re.split(r"((?:(?<=[_=/])-(?=\d+\.\d))?\d+(?:\.\d+)?(?:e[-+]\d+)?)", path.as_posix().lower())
        return [float(part) if position % 2 else part for position, part in enumerate(parts)]

    return sorted(paths, key=lambda path: (key(path), path))


def members(path: PathLike) -> list[Path]:
    """The files (or stores) that a file name, a folder or a glob stands for; none if nothing matches."""
    place = Path(path).expanduser()
    if not place.exists():
        return in_numeric_order([Path(match) for match in glob.glob(str(place), recursive=True)])  # noqa: PTH207
    if not place.is_dir() or is_zarr(place) or is_foam_case(place):
        return [place]
    known = [file for file in place.iterdir() if file.suffix.lower() in READERS and file.name[0] != "."]
    if indexes := [file for file in known if file.suffix.lower() in READERS[file.suffix.lower()].index]:
        return in_numeric_order(indexes)
    families = Counter(_family(file) for file in known)
    if families and max(families.values()) > 1:  # a numbered series, perhaps with strays beside it
        known = [file for file in known if families[_family(file)] > 1]
    return in_numeric_order(known)


def _family(file: Path) -> str:
    return re.sub(r"[-+]?\d+(\.\d+)?(e[-+]\d+)?", "*", file.stem) + file.suffix


def identify(path: PathLike) -> tuple[Format, list[Path]]:
    """The format of `path`, and its files in order."""
    paths = members(path)
    folder = Path(path).expanduser()
    if not paths:
        if folder.is_dir():
            raise FullfieldError(f"{path} holds no field files. Known kinds: {' '.join(READERS)}.")
        raise FullfieldError(f"{path}: no such file or folder.")
    suffixes = sorted({file.suffix.lower() for file in paths})
    if len(suffixes) > 1:
        example = Path(paths[0].parent, "*" + paths[0].suffix)
        raise FullfieldError(f"{path} mixes {listing(suffixes)} files. Pick one kind, as in '{example}'.")
    kind = _format_of(paths[0])
    if len(paths) > 1 and (kind is OPENFOAM or suffixes[0] in kind.index):
        names = listing(file.name for file in paths)
        raise FullfieldError(f"{path} holds several {kind.name} series: {names}. Name each on its own.")
    if paths != [folder] and folder.is_dir():
        families = Counter(_family(file) for file in paths)
        if len(families) > 1 and max(families.values()) > 1:
            patterns = listing(f"'{folder / family}'" for family in families)
            raise FullfieldError(
                f"{path} holds several numbered series. Give one, or each in turn: {patterns}."
            )
        strays = sorted(file.name for file in set(folder.glob(f"[!.]*{paths[0].suffix}")) - set(paths))
        if strays:
            note(f"{path}: left out {listing(strays)}, not named like the rest of the series.")
    for file in paths:
        if kind is not OPENFOAM and file.is_file() and not file.stat().st_size:
            raise FullfieldError(f"{file} is empty. Write or copy it again.")
    return kind, paths


def _format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if path.is_dir() and is_zarr(path):
        return ZARR
    if path.name == "controlDict" or (path.is_dir() and is_foam_case(path)):
        return OPENFOAM
    if suffix in READERS:
        return READERS[suffix]
    if suffix in PICKLES:
        code = f"import numpy, pandas; numpy.save({str(path.with_suffix('.npy'))!r}, "
        raise refuse_pickle(path, code + f"pandas.read_pickle({str(path)!r}))")
    raise FullfieldError(f"{path}: not a known kind of field file. Known kinds: {' '.join(READERS)}.")


def refuse_pickle(path: Path, code: str) -> FullfieldError:
    """The error for a pickle, with `code` that converts it, quoted for the shell."""
    import shlex

    command = shlex.quote(code) if re.search(r'["$`\\!]', code) else f'"{code}"'
    return FullfieldError(
        f"{path} holds a pickle, which can run any code when opened. "
        f"If you trust it, convert it with: python -c {command}"
    )
