"""A logger's lines as they arrive. A bad one is skipped with a note, and changes nothing for the next."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from fullfield.io.cells import COMMENT, decimal_mark, number
from fullfield.io.delimited import split
from fullfield.io.tables.logs import LogFormat, is_case, is_reading, is_time
from fullfield.io.tables.timeline import TimeReader, form_of
from fullfield.io.text import decode
from fullfield.messages import FullfieldError, listing, note

SOURCE = "standard input"
LONG_RUN = 20  # bad lines. At the input's start or end, so many show a fault of the format.
TRIAL_ROWS = 5  # that judge a new header, so that two cut ones are outvoted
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


class Headers:
    """The header in force. One of another width may be damaged, so the rows after it decide."""

    def __init__(self, names: list[str]) -> None:
        self.current = names
        self.rivals: dict[int, list[str]] = {}  # by width, while a trial lasts
        self.widths: list[int] = []  # of the trial's rows

    def offer(self, names: list[str]) -> None:
        if len(names) == len(self.current):
            self.rivals = {}
            self._adopt(names)
            return
        note(f"{SOURCE}: a header has {len(names)} columns now. It holds only if the rows have as many.")
        self.rivals = self.rivals | {len(self.current): self.current, len(names): names}
        self.widths = []

    def of_row(self, width: int) -> list[str]:
        if not self.rivals:
            return self.current
        names = self.rivals.get(width)
        self.widths.append(width)
        if len(self.widths) == TRIAL_ROWS:
            [(usual, _)] = Counter(self.widths).most_common(1)
            self._adopt(self.rivals.get(usual, self.current))
            self.rivals = {}
        if names is None:
            raise FullfieldError(f"its {width} cells fit neither the old header nor the new.")
        return names

    def _adopt(self, names: list[str]) -> None:
        if names != self.current:
            note(f"{SOURCE}: the columns are now {listing(names)}; those that were there at first are used.")
        self.current = names


class RowReader:
    def __init__(self, layout: LogFormat, clock: TimeReader) -> None:
        headings = layout.header.names
        self.layout, self.clock, self.headers = layout, clock, Headers(headings)
        self.times = [headings[at] for at in layout.times]
        self.names = [name for name in headings if is_reading(name) and name not in self.times]
        if not self.times:
            self.names = [name for name in self.names if not is_case(name)]
        self.clocks: dict[str, TimeReader] = {}  # for each form of time that is believed
        self.form = ""  # of the last row's time
        self.spare = 0  # separators in a row that start no column, such as one at its end
        self.mark = ""
        self.told: set[str] = set()

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        any_good, bad, cause = False, 0, ""
        for line in lines:
            try:
                row = self._read(line)
            except FullfieldError as error:
                cause = str(error).removeprefix(SOURCE).lstrip(":, ")
                note(f"{SOURCE}: skipped the line {line.strip()[:SHOWN]!r}: {cause}")
                bad += 1
                if bad == LONG_RUN and not any_good:
                    break
                continue
            if row:
                any_good, bad = True, 0
                yield row
        if not any_good:
            raise FullfieldError(f"{SOURCE} has no row that can be read: {cause or 'it ended too soon.'}")
        if bad >= LONG_RUN:
            raise FullfieldError(f"{SOURCE} ended in {bad:,} lines that cannot be read. The last: {cause}")

    def _read(self, line: str) -> Row | None:
        """None for a line that is no row, and no fault either."""
        layout = self.layout
        cells = split(line, layout.header.separator)
        if not cells or COMMENT.match(cells[0]) or self._is_header(cells) or layout.is_cut(line, SOURCE):
            return None
        width, headings = layout.width(line), self.headers.current
        if self.headers.rivals and any(map(is_time, cells)):  # a line of words has no say
            headings = self.headers.of_row(width - self.spare)
        is_short = width < len(headings)
        if len(cells) > len(headings) or (is_short and layout.header.separator == " "):
            raise FullfieldError(f"it has {len(cells)} cells for {len(headings)} headings.")
        mark = self.mark or decimal_mark(cells)
        usual = mark or layout.header.usual_mark
        row = dict(zip(headings, cells, strict=False))
        values = [number(row.get(name, ""), usual, SOURCE) for name in self.names]
        numbers = np.array(values, float)
        if np.isnan(numbers).all() and (is_short or not self.times):
            raise FullfieldError("it has no readings.")
        if is_short and not self.times:  # a stray number would pass for the first channel
            raise FullfieldError(f"it has {len(cells)} cells for {len(headings)} headings.")
        time = self._time([row.get(name, "") for name in self.times], usual) if self.times else None
        self.mark = mark
        if not is_short:
            self.spare = width - len(headings)
        for name, value in zip(self.names, values, strict=True):
            if value is None and name not in self.told:
                note(f"{SOURCE}: text in {name}, such as {row[name][:20]!r}, counts as missing.")
                self.told.add(name)
        return time, numbers

    def _time(self, cells: list[str], mark: str) -> Any:
        """The first row's form is believed, and so is another once two rows in succession have it."""
        before, form = self.form, form_of(cells, mark)
        self.form = form
        if form and self.clocks and form not in (before, *self.clocks):
            raise FullfieldError(f"the times mix {next(iter(self.clocks))} and {form}. Use one form.")
        clock = self.clocks.get(form) or self.clock.fresh()
        time = clock.read_one(cells, mark)
        if time is None:
            raise FullfieldError(f"{cells[-1][:SHOWN]!r} is no time.")
        time = clock.on_training_clock(time) if isinstance(time, float) else time
        self.clocks[form] = clock
        return time

    def _is_header(self, cells: list[str]) -> bool:
        """A logger that starts again repeats its header, perhaps with other columns."""
        current = self.headers.current
        if cells != current and "\n".join(current).startswith("\n".join(cells)):  # the same one, cut short
            return True
        if not set(self.times) <= set(cells) or set(self.names).isdisjoint(cells):
            return False
        named = [cell for cell in cells if cell]
        if len(set(named)) < len(named) or any(map(is_time, set(named) - set(self.names))):
            raise FullfieldError("it is a damaged header, so the one before still holds.")
        self.headers.offer(cells)
        return True
