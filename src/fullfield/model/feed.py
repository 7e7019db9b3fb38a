"""A stream fed from text as it arrives, in constant memory."""

import csv
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from fullfield.io.cells import escape
from fullfield.io.tables.logs import FLAGS
from fullfield.io.tables.matching import find_columns
from fullfield.io.tables.readings import stream_rows
from fullfield.io.tables.rows import SOURCE
from fullfield.messages import FullfieldError, note
from fullfield.model.live import Live
from fullfield.model.readings import refuse_hidden_times

Row = tuple[Any, dict[str, Any]]


def feed(live: Live, text: IO[Any], time_scale: float = 1.0) -> Iterator[Row]:
    """Each row's time as it was given, and its reconstruction. Rows with no time are numbered cases."""
    clock, channels = live.clock, live.channels

    def has_channels(names: list[str]) -> bool:
        return bool((find_columns(names, channels.names, channels.aliases, SOURCE) >= 0).any())

    calendar, unit = clock.calendar if clock.dated else None, clock.attrs.get("units")
    names, rows = stream_rows(text, has_channels, calendar=calendar, time_scale=time_scale, time_unit=unit)
    for count, (time, values) in enumerate(rows):
        if time is None and not live.independent:
            _take_as_cases(live, names)
        if not count:
            match = live.match(tuple(names), SOURCE)
        time = float(count) if time is None else time
        # A first time in another form than the rows after it was wild.
        afresh = len(live.timekeeper.entries) == 1 and live.dated == isinstance(time, float)
        try:
            admission = live.admit(match(values), time, afresh)
        except FullfieldError as error:
            note(f"{SOURCE}: skipped the row at {time}. {error}")
            continue
        yield time, live.answer(admission)


def _take_as_cases(live: Live, names: list[str]) -> None:
    if live.step > 0:
        table = pd.DataFrame()
        table.attrs = {"source": SOURCE, "headings": names}
        refuse_hidden_times(table, live.channels)
    live.independent = True


def print_points(live: Live, rows: Iterator[Row], out: IO[str]) -> None:
    """Write a line of CSV for each row, at once."""
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["time", *map(escape, live.columns), *FLAGS])
    for time, latest in rows:
        aside = escape(", ".join(latest["set_aside"]))
        writer.writerow([time, *live.numbers(latest), aside, int(latest["unfamiliar"])])
        out.flush()
