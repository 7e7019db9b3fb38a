"""A logger's lines as they arrive. A bad one is skipped with a note, and changes nothing for the next."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from fullfield.io.cells import COMMENT, decimal_mark, number
from fullfield.io.delimited import split
from fullfield.io.tables.logs import LogFormat, is_case, is_reading
from fullfield.io.tables.timeline import TimeReader
from fullfield.io.text import decode
from fullfield.messages import FullfieldError, listing, note

SOURCE = "standard input"
FIRST_TRIES = 20  # if so many lines are bad before any is good, the fault lies with the format
SHOWN = 40  # characters of a bad line

Row = tuple[Any, np.ndarray]  # the time is None if there is no column for it


def lines_from(file: IO[Any]) -> Iterator[str]:
    for line in getattr(file, "buffer", file):
        if isinstance(line, str):
            yield line
            continue
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError:
            # The ending is kept apart, since stray bytes may pass for UTF-16.
            yield decode(line.removesuffix(b"\n")) + "\n" * line.endswith(b"\n")


class RowReader:
    def __init__(self, layout: LogFormat, clock: TimeReader) -> None:
        self.layout, self.clock, self.headings = layout, clock, layout.header.names
        self.times = [self.headings[at] for at in layout.times]
        self.names = [name for name in self.headings if is_reading(name) and name not in self.times]
        if not self.times:
            self.names = [name for name in self.names if not is_case(name)]
        self.mark = ""
        self.told: set[str] = set()

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        good = bad = 0
        cause = ""
        for line in lines:
            try:
                row = self._read(line)
            except FullfieldError as error:
                cause = str(error).removeprefix(SOURCE).lstrip(":, ")
                note(f"{SOURCE}: skipped the line {line.strip()[:SHOWN]!r}: {cause}")
                bad += 1
                if bad == FIRST_TRIES and not good:
                    break
                continue
            if row:
                good += 1
                yield row
        if not good:
            raise FullfieldError(f"{SOURCE} has no row that can be read: {cause or 'it ended too soon.'}")

    def _read(self, line: str) -> Row | None:
        """None for a line that is no row, and no fault either."""
        layout = self.layout
        cells = split(line, layout.header.separator)
        if not cells or COMMENT.match(cells[0]) or self._is_header(cells) or layout.is_cut(line, SOURCE):
            return None
        is_short = layout.width(line) < len(self.headings)
        if len(cells) > len(self.headings) or (is_short and layout.header.separator == " "):
            raise FullfieldError(f"it has {len(cells)} cells for {len(self.headings)} headings.")
        mark = self.mark or decimal_mark(cells)
        usual = mark or layout.header.usual_mark
        row = dict(zip(self.headings, cells, strict=False))
        values = [number(row.get(name, ""), usual, SOURCE) for name in self.names]
        numbers = np.array(values, float)
        if np.isnan(numbers).all() and (is_short or not self.times):
            raise FullfieldError("it has no readings.")
        if is_short and not self.times:  # a stray number would pass for the first channel
            raise FullfieldError(f"it has {len(cells)} cells for {len(self.headings)} headings.")
        time = self._time([row.get(name, "") for name in self.times], usual) if self.times else None
        self.mark = mark
        for name, value in zip(self.names, values, strict=True):
            if value is None and name not in self.told:
                note(f"{SOURCE}: text in {name}, such as {row[name][:20]!r}, counts as missing.")
                self.told.add(name)
        return time, numbers

    def _time(self, cells: list[str], mark: str) -> Any:
        time = self.clock.read_one(cells, mark)
        if time is None:
            raise FullfieldError(f"{cells[-1][:SHOWN]!r} is no time.")
        return self.clock.on_training_clock(time) if isinstance(time, float) else time

    def _is_header(self, cells: list[str]) -> bool:
        """A logger that starts again repeats its header, perhaps in another order. That then holds."""
        if "\n".join(self.headings).startswith("\n".join(cells)):  # the same one, perhaps cut short
            return True
        if not set(self.times) <= set(cells) or set(self.names).isdisjoint(cells):
            return False
        self.headings = cells
        note(f"{SOURCE}: the columns are now {listing(cells)}; those that were there at first are used.")
        return True
