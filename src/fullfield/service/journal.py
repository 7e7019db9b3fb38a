"""The log of `serve`: a table of readings that grows by a line for each answer."""

import csv
import io
import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from fullfield.io.cells import escape
from fullfield.io.scratch import lock
from fullfield.io.tables.logs import LOGGED_TIME
from fullfield.messages import FullfieldError, note
from fullfield.model.timekeeping import REMEMBERED

T = TypeVar("T")
CELL_BYTES = 34  # the most for a number or a date, with its comma


class CannotLog(FullfieldError):
    pass


class Journal:
    """Each line has the stream's own time, the channels, and the logger's stamp."""

    def __init__(self, path: Path, channels: Sequence[str]) -> None:
        self.path, self.width = path, len(channels) + 2
        csv.writer(text := io.StringIO(), lineterminator="\n").writerow(
            ["time", *map(escape, channels), LOGGED_TIME]
        )
        self.header = text.getvalue().encode()
        self.times: deque[range] = deque(maxlen=REMEMBERED)  # the bytes of the last rows' times
        self.end = 0
        try:
            self.file = path.open("r+b" if path.exists() else "x+b", buffering=0)
        except OSError as error:
            raise FullfieldError(f"Cannot open {path}: {error.strerror}. Give another --log.") from None

    def resume(self, read: Callable[[str, np.ndarray, str], T]) -> list[T]:
        """`read` of each of the last rows: its time, values and stamp. Call it before `append`."""
        if lock(self.file) is False:
            raise FullfieldError(f"Another run is writing {self.path}. Stop it, or give another --log.")
        start = self.file.read(len(self.header))
        if not self.header.startswith(start):
            raise FullfieldError(
                f"{self.path} is not a log of this model's channels, and is unchanged. Give another --log."
            )
        if start != self.header:  # it is new, or was cut short at once
            self._write(self.header)
            _sync_folder(self.path.parent)
            return []
        rows, damaged = [], 0
        for position, line in self._last_lines():
            try:
                time, *cells, stamp = line.decode().split(",")
                if len(cells) + 2 != self.width:
                    raise ValueError
                if time.strip():
                    rows.append(read(time, np.array([cell or "nan" for cell in cells], float), stamp))
                    self.times.append(range(position, position + len(time)))
            except ValueError:
                damaged += 1
        if damaged and not rows:
            raise FullfieldError(f"The rows of {self.path} do not suit this model. Give another --log.")
        if damaged:
            note(f"{self.path}: passed over {damaged} damaged line(s).")
        return rows

    def append(self, time: str, values: np.ndarray, stamp: str, withdrawn: int) -> None:
        """On disk when it returns. The last `withdrawn` rows lose their time, so that readers pass them."""
        cells = ["" if math.isnan(value) else repr(value) for value in values.tolist()]
        position = self.end
        wild = list(self.times)[-withdrawn:] if withdrawn else []
        self._write(",".join([time, *cells, stamp]).encode() + b"\n", wild)
        for _ in wild:
            self.times.pop()
        self.times.append(range(position, position + len(time)))

    def close(self) -> None:
        self.file.close()

    def _write(self, line: bytes, blanked: Sequence[range] = ()) -> None:
        try:
            for cell in blanked:
                self.file.seek(cell.start)
                self.file.write(b" " * len(cell))
            self.file.seek(self.end)
            rest = line
            while rest:  # a disk that fills takes a part, and fails on the next
                rest = rest[self.file.write(rest) :]
            os.fsync(self.file.fileno())
        except OSError as error:
            with suppress(OSError):
                self.file.truncate(self.end)
            raise CannotLog(f"Cannot write {self.path.name}: {error.strerror}. Free some space.") from None
        self.end += len(line)

    def _last_lines(self) -> list[tuple[int, bytes]]:
        """Each with its position. Only the end of the file is read, and a half-written line is cut off."""
        size = self.file.seek(0, os.SEEK_END)
        position = max(size - (REMEMBERED + 1) * self.width * CELL_BYTES, len(self.header))
        self.file.seek(position)
        *lines, unfinished = self.file.read().split(b"\n")
        if position > len(self.header) and not lines:
            raise FullfieldError(f"The end of {self.path} is damaged. Cut that off, or give another --log.")
        self.end = size - len(unfinished)
        if unfinished:
            note(f"{self.path}: cut off the last line, which was half written and never answered.")
            self.file.truncate(self.end)
        found = []
        for line in lines:
            found.append((position, line))
            position += len(line) + 1
        return found[-REMEMBERED:]  # the first may be a line's end, but then there are more than these


def _sync_folder(folder: Path) -> None:
    """So that a new file's name outlasts a power cut too. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
