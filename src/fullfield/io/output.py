"""Outputs appear whole or not at all, and never replace an input."""

import errno
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fullfield.io.catalog import PathLike, foam_case_of, is_foam_case, is_zarr, members
from fullfield.io.scratch import EARLIER, scratch
from fullfield.io.stopping import uninterrupted as uninterrupted
from fullfield.messages import FullfieldError

STANDARD_INPUT = "-"
STEPS = ".steps"  # suffix of the folder that holds the snapshots of a .pvd series
LABELS = "labels.npz"  # beside them: the names, axes and dates that VTK cannot hold


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), size: int = 0) -> None:
    """Refuse now what `whole` would refuse later."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FullfieldError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise FullfieldError(f"Cannot write {path}: no permission to write in {target.parent}.")
    for source in inputs:
        if _overwrites(target, source):
            raise FullfieldError(f"{path} would overwrite the input {source}. Choose another output name.")
    if target.is_dir() and not _is_store(target):
        raise FullfieldError(f"Cannot write {path}: it is a folder with other contents. Choose another name.")
    if target.exists() and not (target.is_dir() or target.is_file()):
        raise FullfieldError(f"Cannot write {path}: it is not an ordinary file. Give a file name.")
    if size and size > (free := shutil.disk_usage(target.parent).free):
        raise FullfieldError(
            f"Cannot write {path}: it needs {size / 1e6:,.0f} MB and the disk has {free / 1e6:,.0f} MB free. "
            "Free some space, or write less."
        )


@contextmanager
def whole(path: PathLike, inputs: Iterable[PathLike] = (), size: int = 0) -> Iterator[Path]:
    """Yield a temporary path, for a file or a store, that replaces `path` if the block succeeds."""
    check_output(path, inputs, size)
    target = Path(path).expanduser().resolve()
    try:
        with scratch(target.parent) as folder:
            draft = folder / f"draft{Path(path).suffix}"
            yield draft
            if target.exists() and (target.is_dir() or draft.is_dir()):  # a rename cannot replace a folder
                (folder / EARLIER).mkdir()
                target.rename(folder / EARLIER / target.name)
            draft.replace(target)
    except (OSError, RuntimeError) as error:
        # The NetCDF and HDF5 libraries report a failed write as a RuntimeError.
        if isinstance(error, RuntimeError) and not any(word in str(error) for word in ("NetCDF", "errno")):
            raise
        code = getattr(error, "errno", 0)
        cause = os.strerror(code) if code in errno.errorcode else str(error)
        raise FullfieldError(
            f"Cannot write {path}: {cause}. Check the disk's free space; earlier files are unchanged."
        ) from error


def _overwrites(target: Path, source: PathLike) -> bool:
    if source == STANDARD_INPUT:
        with suppress(OSError, ValueError):  # no such file yet, or no file behind standard input
            return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat())
        return False
    for member in members(source) or [Path(source)]:
        read = foam_case_of(member.resolve())
        if not read.exists():
            continue
        if target.exists() and (target.samefile(read) or target in read.parents):
            return True
        if read in target.parents:
            beside_the_case = is_foam_case(read) and bool(target.suffix) and target.parent == read
            if is_zarr(read) or (target.exists() and not beside_the_case):
                return True
    return False


def _is_store(folder: Path) -> bool:
    if folder.suffix == STEPS:
        return all(
            file.match("step_*.vt?") or file.name in (LABELS, ".DS_Store") for file in folder.iterdir()
        )
    return folder.suffix.lower() == ".zarr" and (is_zarr(folder) or not any(folder.iterdir()))
