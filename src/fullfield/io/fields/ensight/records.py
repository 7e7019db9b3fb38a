"""An EnSight file as words and numbers, in ASCII, C binary or Fortran binary."""

import io
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from fullfield.io.failures import reading

CUT = "it ends early"
WORD_BYTES = 80
REAL_WIDTH = 12  # characters, in ASCII
_BEGIN, _END = "begin time step", "end time step"


def encoding_of(geometry: Path) -> str:
    with reading(geometry), geometry.open("rb") as file:
        head = file.read(24).lower()
    return "c" if head.startswith(b"c binary") else "fortran" if b"fortran" in head else "ascii"


def whole_steps(path: Path) -> int:
    """How many steps a file that holds several has; 0 if its last is unfinished."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        marks = [found[1] for found in re.finditer(rb"(BEGIN|END) TIME STEP", content)]
    return marks.count(b"END") if marks[-1:] == [b"END"] else 0


class Records:
    """Reads as far as the end of the first time step. Raises EOFError where the file ends too early."""

    def __init__(self, file: IO[bytes], binary: bool) -> None:
        self.file, self.binary = file, binary
        self.stepped, self.order = False, ""

    @classmethod
    @contextmanager
    def of(cls, path: Path, encoding: str) -> Iterator["Records"]:
        with path.open("rb") as file:
            yield cls(_unwrapped(file) if encoding == "fortran" else file, encoding != "ascii")

    def line(self) -> str:
        """A description, which may be blank but must be there."""
        raw = self.file.read(WORD_BYTES) if self.binary else self.file.readline()
        if not (len(raw) == WORD_BYTES if self.binary else raw.endswith(b"\n")):
            raise EOFError(CUT)
        text = raw.partition(b"\0")[0].decode("latin-1").strip().lower()
        if text == _BEGIN or text in ("c binary", "fortran binary"):
            self.stepped |= text == _BEGIN
            return self.line()
        return text

    def words(self) -> Iterator[str]:
        """The keywords that open each section."""
        while self.file.read(1):
            self.file.seek(-1, io.SEEK_CUR)
            if self.stepped and not self.binary and self._ends_step():
                return
            word = self.line()
            if word == _END:
                return
            yield from [word] if word else []

    def _ends_step(self) -> bool:
        """The last line of a file need not end in a newline."""
        start = self.file.tell()
        ends = self.file.readline().strip().lower() == _END.encode()
        self.file.seek(start)
        return ends

    def integers(self, count: int, lines: int | None = None) -> list[int]:
        """In ASCII they take one line each, unless `lines` says otherwise."""
        if not self.binary:
            rows = [self.line() for _ in range(count if lines is None else lines)]
            return [int(word) for row in rows for word in row.split()][:count]
        raw = self.file.read(4 * count)
        if len(raw) < 4 * count:
            raise EOFError(CUT)
        if not self.order and any(raw[:4]):  # read the wrong way round, a count is absurdly large
            self.order = min(
                "<i4", ">i4", key=lambda order: np.frombuffer(raw, order, 1).view(order[0] + "u4")[0]
            )
        return np.frombuffer(raw, self.order or "<i4").tolist()

    def skip(self, count: int, per_line: int = 1, width: int = REAL_WIDTH) -> None:
        """Pass over numbers. In ASCII, each is `width` characters wide."""
        if count < 0:
            raise EOFError("a count is negative")
        if not count:
            return
        if self.binary:
            self.file.seek(4 * count - 1, io.SEEK_CUR)
            whole = bool(self.file.read(1))
        else:
            lines = -(-count // per_line)
            last = next(islice(self.file, lines - 1, None), b"")
            whole = last.endswith(b"\n") or len(last) >= width * (count - (lines - 1) * per_line)
        if not whole:
            raise EOFError(CUT)


def _unwrapped(file: IO[bytes]) -> IO[bytes]:
    """Fortran puts each record's length before and after it. The first is a word."""
    order = "little" if file.read(1) == bytes([WORD_BYTES]) else "big"
    file.seek(0)
    plain = io.BytesIO()
    while mark := file.read(4):
        plain.write(file.read(int.from_bytes(mark, order)))  # type: ignore[arg-type]
        if len(mark) < 4 or file.read(4) != mark:
            raise EOFError(CUT)
    plain.seek(0)
    return plain
