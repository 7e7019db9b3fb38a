"""A large log in pieces of whole lines, so that it need never be in memory at once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import pandas as pd

from fullfield.io.tables import functions, labview, probes
from fullfield.io.tables.logs import LogFormat, lines_of, read_log
from fullfield.io.text import HEAD_BYTES, decode
from fullfield.messages import FullfieldError

PIECE_BYTES = 2**22  # of text. Parsing takes about ten times as much memory.
FEWEST_PIECES = 4  # a smaller file is read at once
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Untidy(FullfieldError):
    """What a piece means may depend on the others, so the log must be read at once."""


@dataclass(frozen=True)
class Pieces:
    """It can be gone through many times, and gives the same rows though the logger goes on writing."""

    path: Path
    title: str  # the lines above the first row
    start: int  # the byte at which that row starts
    end: int
    time_column: int

    @classmethod
    def of(cls, source: object) -> Self | None:
        """None unless it is a large file of delimited text, with one column of times."""
        if not isinstance(source, str | PathLike) or not (path := Path(source)).is_file():
            return None
        try:
            end = path.stat().st_size
            if end < FEWEST_PIECES * PIECE_BYTES or probes.is_probes(path) or functions.has_vectors(path):
                return None
            with path.open("rb") as file:
                lines = file.readlines(HEAD_BYTES) + file.readlines(1)
            if b"\0" in (head := b"".join(lines)):  # binary, or of two bytes to a character
                return None
            layout = LogFormat.find(lines_of(decode(head)), path.name)
        except (OSError, FullfieldError):
            return None
        title = b"".join(lines[: layout.skipped])
        if len(layout.times) > 1 or decode(head).startswith(labview.SIGNATURE):
            return None
        return cls(path, decode(title), len(title), end, layout.times[0])

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """The columns of each piece, for `read_readings`."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            while (left := self.end - file.tell()) > 0:
                data = file.read(min(PIECE_BYTES, left))
                # A short rest joins this piece: by itself it might be just a line that was cut off.
                rest = left - len(data)
                data += file.read(rest) if rest < PIECE_BYTES else file.readline(rest)
                yield self._parsed(data)

    def _parsed(self, data: bytes) -> pd.DataFrame:
        if not data.isascii() or b"\0" in data:
            raise Untidy(f"{self.path.name} has more than plain text below its header.")
        try:
            table, _ = read_log((self.title + data.decode()).replace("\r\n", "\n"), self.path.name)
        except FullfieldError as error:  # its line numbers would be those of the piece
            raise Untidy(f"{self.path.name} has rows that do not fit its header.") from error
        times = table.iloc[:, self.time_column]
        texts = {at for at, dtype in enumerate(table.dtypes) if dtype.kind not in "fiu"}
        if texts - ({self.time_column} if ISO_DATE.match(str(times.iloc[0])) else set()):
            raise Untidy(f"{self.path.name} has text among its numbers.")
        if times.hasnans or not times.is_unique:
            raise Untidy(f"{self.path.name} has times that repeat, or rows with none.")
        table.attrs["source"] = self.path.name
        return table
