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

from fullfield.io.foreign import refuse_foreign
from fullfield.messages import FullfieldError, listing, remark

PathLike = str | os.PathLike[str]
_OPTIONAL = {"pyvista": "PyVista", "vtk": "PyVista", "pyarrow": "PyArrow", "nptdms": "npTDMS"}


@dataclass(frozen=True)
class Format:
    """Its module has `read(paths, hints)` and, if `writes` names a suffix, `write(ds, path)`."""

    name: str
    module_name: str
    reads: tuple[str, ...]
    writes: tuple[str, ...] = ()
    index: tuple[str, ...] = ()  # suffixes of a file that lists a whole series

    def module(self) -> ModuleType:
        with needs_extra(f"{self.name} files", "cfd"):
            return importlib.import_module(f"fullfield.io.fields.{self.module_name}")


@contextmanager
def needs_extra(what: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = next((name for start, name in _OPTIONAL.items() if str(error.name).startswith(start)), None)
        if package is None:
            raise
        raise FullfieldError(
            f'{what} need {package}. In a clone of fullfield, run: pip install ".[{extra}]"'
        ) from None


OPENFOAM = Format("OpenFOAM", "openfoam", (".foam", ".openfoam"))
ZARR = Format("Zarr", "zarrstore", (".zarr",), (".zarr",))
NETCDF = Format("NetCDF", "netcdf", (".nc", ".nc4", ".cdf", ".netcdf"), (".nc", ".nc4"))
HDF5 = Format("HDF5", "hdf5", (".h5", ".hdf5", ".hdf", ".he5"), (".h5", ".hdf5"))
VTKHDF = Format("VTKHDF", "stepped", (".vtkhdf",))
TEXT = Format("text", "columns", (".csv", ".tsv", ".txt", ".dat", ".vec", ".v3d", ".tec", ".raw"))
_VTK_PIECES = (".vtu", ".vti", ".vtr", ".vts", ".vtp")
_VTK_WHOLES = (".vtm", ".pvtu", ".pvti", ".pvtr", ".pvts", ".pvtp")
FORMATS = (
    NETCDF,
    ZARR,
    Format("NumPy", "npy", (".npy", ".npz"), (".npy", ".npz")),
    HDF5,
    Format("MATLAB", "matlab", (".mat",), (".mat",)),
    OPENFOAM,
    Format(
        "VTK",
        "vtk",
        (".pvd", ".series", ".vtk", *_VTK_PIECES, *_VTK_WHOLES),
        (".pvd",),
        index=(".pvd", ".series"),
    ),
    VTKHDF,
    Format("XDMF", "stepped", (".xdmf", ".xmf")),
    Format("CGNS", "stepped", (".cgns",)),
    Format("Exodus", "stepped", (".e", ".exo", ".ex2", ".exii")),
    Format("Fluent", "fluent", (".dat.h5", ".cas.h5")),
    Format("EnSight", "ensight", (".case", ".encas"), index=(".case", ".encas")),
    Format("Nek5000", "nek5000", (".nek5000",), index=(".nek5000",)),
    TEXT,
)
# Files that stand for the others beside them, which hold their pieces, arrays or mesh.
_LEADERS = (".xdmf", ".xmf", ".dat.h5", *_VTK_WHOLES)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_HEAD_BYTES = 4096
READERS = {suffix: kind for kind in FORMATS for suffix in kind.reads}
WRITERS = {suffix: kind for kind in FORMATS for suffix in kind.writes}
_KNOWN = ", ".join(f"{kind.name} ({kind.reads[0]})" for kind in FORMATS)
PICKLES = (".pkl", ".pickle", ".p")


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zgroup", ".zarray"))


def is_foam_case(path: Path) -> bool:
    return (path / "system" / "controlDict").is_file() or (path / "constant" / "polyMesh").is_dir()


def is_foam_region(path: Path) -> bool:
    """Whether `path` is the folder of one region, as in case/constant/fluid."""
    return path.absolute().parent.name == "constant" and (path / "polyMesh").is_dir()


def foam_case_of(path: Path) -> Path:
    """The case of a region's folder, a controlDict or a .foam file; or `path` itself."""
    if path.name == "controlDict" or is_foam_region(path):
        return path.absolute().parents[1]
    return path.parent if path.suffix.lower() in OPENFOAM.reads and not path.is_dir() else path


def time_folders(folder: Path) -> dict[float, Path]:
    """The folders inside that are named by a time, as OpenFOAM names them, in order."""
    found = [item for item in folder.iterdir() if _NUMBER.fullmatch(item.name) and item.is_dir()]
    return dict(sorted((float(item.name), item) for item in found))


def folder_times(paths: list[Path]) -> list[float] | None:
    """The times of files that each lie in a folder named by its time, as sampled surfaces do."""
    folders = [path.absolute().parent for path in paths]
    if len({folder.parent for folder in folders}) > 1 or not all(_NUMBER.fullmatch(f.name) for f in folders):
        return None
    # Elsewhere, such folders often number cases.
    sampled = "postProcessing" in folders[0].parts or suffix_of(paths[0]) in (".raw", ".vtk", ".vtp")
    return [float(folder.name) for folder in folders] if sampled and len(set(folders)) > 1 else None


def suffix_of(path: Path) -> str:
    """The extension, in lower case. The decimals of a time, as in wake-0.010000, are none."""
    if (double := "".join(path.suffixes[-2:]).lower()) in READERS:
        return double
    return "" if re.fullmatch(r"\.\d+(e[-+]\d+)?", path.suffix) else path.suffix.lower()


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
    if not place.is_dir() or is_zarr(place) or is_foam_case(place) or is_foam_region(place):
        return [place]
    known = _field_files(place)
    if not known:
        return [file for folder in time_folders(place).values() for file in sorted(_field_files(folder))]
    if indexes := [file for file in known if suffix_of(file) in READERS.get(suffix_of(file), TEXT).index]:
        return in_numeric_order(indexes)
    known = [file for file in known if suffix_of(file) in _LEADERS] or known
    families = Counter(_family(file) for file in known)
    if families and max(families.values()) > 1:  # a numbered series, perhaps with strays beside it
        known = [file for file in known if families[_family(file)] > 1]
    return in_numeric_order(known)


def _field_files(folder: Path) -> list[Path]:
    """Those with a known extension, unless a longer numbered series has none."""
    visible = [file for file in folder.iterdir() if file.name[0] != "."]
    known = [file for file in visible if suffix_of(file) in READERS]
    bare = [
        file for file in visible if not suffix_of(file) and re.search(r"\d", file.name) and file.is_file()
    ]
    longest = max(Counter(map(_family, bare)).values(), default=0)
    return bare if longest > len(known) else known


def _family(file: Path) -> str:
    stem = file.name[: len(file.name) - len(suffix_of(file))]
    return re.sub(r"[-+]?\d+(\.\d+)?(e[-+]\d+)?", "*", stem) + file.name[len(stem) :]


def identify(path: PathLike) -> tuple[Format, list[Path]]:
    """The format of `path`, and its files in order."""
    paths = members(path)
    folder = Path(path).expanduser()
    if not paths:
        if folder.is_dir():
            raise FullfieldError(f"{path} holds no field files. Known kinds: {_KNOWN}.")
        raise FullfieldError(f"{path}: no such file or folder.")
    suffixes = sorted({suffix_of(file) for file in paths})
    if suffixes == [".cas.h5", ".dat.h5"]:
        paths = [file for file in paths if suffix_of(file) == ".dat.h5"]
    elif len(suffixes) > 1:
        example = paths[0].with_name(f"*{suffix_of(paths[0])}" if suffix_of(paths[0]) else _family(paths[0]))
        kinds = listing(suffix or "bare" for suffix in suffixes)
        raise FullfieldError(f"{path} mixes {kinds} files. Pick one kind, as in '{example}'.")
    kind = _format_of(paths[0])
    if len(paths) > 1 and (kind is OPENFOAM or suffixes[0] in kind.index):
        names = listing(file.name for file in paths)
        raise FullfieldError(f"{path} holds several {kind.name} series: {names}. Name each on its own.")
    if paths != [folder] and paths[0].parent == folder and folder.is_dir():
        families = Counter(_family(file) for file in paths)
        if len(families) > 1 and max(families.values()) > 1:
            patterns = listing(f"'{folder / family}'" for family in families)
            raise FullfieldError(
                f"{path} holds several numbered series. Give one, or each in turn: {patterns}."
            )
        alike = {file for file in folder.glob("[!.]*") if suffix_of(file) == suffixes[0] and file.is_file()}
        if strays := sorted(file.name for file in alike - set(paths)):
            remark(path, f"left out {listing(strays)}, not named like the rest of the series")
    for file in paths:
        if kind is not OPENFOAM and file.is_file() and not file.stat().st_size:
            raise FullfieldError(f"{file} is empty. Write or copy it again.")
    return kind, paths


def _format_of(path: Path) -> Format:
    suffix = suffix_of(path)
    if path.is_dir() and is_zarr(path):
        return ZARR
    if path.name == "controlDict" or is_foam_case(path) or is_foam_region(path):
        return OPENFOAM
    if suffix in PICKLES:
        code = f"import numpy, pandas; numpy.save({str(path.with_suffix('.npy'))!r}, "
        raise refuse_pickle(path, code + f"pandas.read_pickle({str(path)!r}))")
    if suffix in READERS and READERS[suffix] is not TEXT:
        return READERS[suffix]
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    refuse_foreign(path, head)
    if suffix in READERS:
        return TEXT
    if head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05")):
        return NETCDF
    if head.startswith(b"\x89HDF"):
        return HDF5  # which hands NetCDF-4 on
    if not suffix and b"\0" not in head:
        return TEXT
    raise FullfieldError(f"{path}: not a known kind of field file. Known kinds: {_KNOWN}.")


def refuse_pickle(path: Path, code: str) -> FullfieldError:
    """The error for a pickle, with `code` that converts it, quoted for the shell."""
    import shlex

    command = shlex.quote(code) if re.search(r'["$`\\!]', code) else f'"{code}"'
    return FullfieldError(
        f"{path} holds a pickle, which can run any code when opened. "
        f"If you trust it, convert it with: python -c {command}"
    )
