"""Hidden folders for work in progress. Those that a killed run left are cleared by the next."""

import os
import platform
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fullfield.io.stopping import uninterrupted

PREFIX = ".fullfield-"
EARLIER = "earlier"  # a folder in the scratch, for an output that is moved aside while it is replaced
# On a shared disk, a lock may not reach other machines. So each machine clears only its own scratch.
LOCK = f"lock-{zlib.crc32(platform.node().encode()):08x}"


def lock(file: IO[Any]) -> bool | None:
    """Hold `file` until it is closed or the process dies. False if it is held; None if there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A new, hidden folder in `parent`, which goes when the block ends."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # not ours to clear, or just cleared by another run
            _clear_if_abandoned(folder)
    folder = parent / f"{PREFIX}{os.urandom(6).hex()}"
    try:
        folder.mkdir()
        unlocked = folder / "unlocked"
        with unlocked.open("wb") as file:
            if lock(file):  # only then does it get the name that others look for
                unlocked.rename(folder / LOCK)
            yield folder
    finally:
        with uninterrupted():
            _clear(folder)


def _clear_if_abandoned(folder: Path) -> None:
    if folder.is_symlink() or sys.platform == "win32" or folder.stat().st_uid != os.geteuid():
        return
    with (folder / LOCK).open("r+b") as file:
        if lock(file):
            _clear(folder)


def _clear(folder: Path) -> None:
    """An output that was moved aside, and never replaced, goes back."""
    for earlier in list(folder.glob(f"{EARLIER}/*")):
        target = folder.parent / earlier.name
        if not target.exists():
            earlier.rename(target)
    shutil.rmtree(folder, ignore_errors=True)
