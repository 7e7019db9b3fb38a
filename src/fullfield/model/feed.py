"""A stream fed from text as it arrives, in constant memory."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import xarray as xr

from fullfield.basis import Basis
from fullfield.field.clock import is_dated
from fullfield.field.units import Conversion
from fullfield.io.cells import escape
from fullfield.io.tables.readings import match_columns, stream_rows
from fullfield.messages import FullfieldError, note
from fullfield.model.labels import recorded, with_parameters, with_quantities
from fullfield.model.live import Live
from fullfield.sensors.codes import codes_after
from fullfield.sensors.units import column_conversions

Row = tuple[Any, dict[str, Any]]


def feed(live: Live, text: IO[Any], time_scale: float = 1.0) -> Iterator[Row]:
    """Each row's time as it was given, and its reconstruction. A row that comes late is skipped."""
    clock, channels = live.clock, live.channels
    calendar, unit = clock.calendar if clock.dated else None, clock.attrs.get("units")
    names, rows = stream_rows(text, calendar=calendar, time_scale=time_scale, time_unit=unit)
    factors, offsets = column_conversions(names, channels, live.sites.layout, "standard input")
    live.codes = codes_after(map(Conversion, factors, offsets))
    columns = match_columns(names, channels.names, channels.aliases, "standard input", channels.parameters)
    for time, values in rows:
        if clock.numbers([time])[0] <= live.time:
            note(f"Skipped the row at {time}, which is not later than the one before.")
            continue
        yield time, live.update(np.where(columns >= 0, (values * factors + offsets)[columns], np.nan), time)


def print_points(live: Live, rows: Iterator[Row], out: IO[str]) -> None:
    """Write a line of CSV for each row, at once."""
    writer = csv.writer(out, lineterminator="\n")
    points = live.sites.layout.coords["name"].values.tolist() if live.names else []
    numbers = [*live.quantities, *live.parameters]
    headings = [f"{point}.{name}" for point in points for name in live.names]
    writer.writerow(["time", *map(escape, headings + numbers)])
    for time, latest in rows:
        values = np.transpose([latest[name] for name in live.names]).ravel()
        writer.writerow([time, *values, *(latest[name] for name in numbers)])
        out.flush()


@contextmanager
def spooled(live: Live, rows: Iterator[Row], basis: Basis, folder: Path) -> Iterator[xr.Dataset]:
    """All the rows as a lazy Dataset, kept on disk in `folder` until the block ends."""
    times, aside, unfamiliar, parameters, quantities, dated = [], [], [], [], [], False
    with tempfile.NamedTemporaryFile(prefix=".fullfield-", dir=folder) as spool:
        for time, latest in rows:
            for name in live.names:
                spool.write(np.ascontiguousarray(latest[name], basis.dtype).data)
            dated = is_dated([time])
            times.append(latest["time"])
            aside.append(tuple(latest["set_aside"]))
            unfamiliar.append(latest["unfamiliar"])
            parameters.append([latest[name] for name in live.parameters])
            quantities.append([latest[name] for name in live.quantities])
        if not times:
            raise FullfieldError("Standard input ended before any row of readings.")
        spool.flush()

        def read(chosen: np.ndarray, points: slice) -> list[np.ndarray]:
            stored = np.memmap(
                spool.name, basis.dtype, "r", shape=(len(times), len(live.names), live.sites.layout.size)
            )
            return list(stored[chosen, :, points].swapaxes(0, 1))

        time = live.clock.coordinate(np.array(times), dated)
        field = xr.Dataset(coords={live.clock.dim: time})
        if live.names:
            field = live.sites.dataset(read, live.std, time, basis, lazy=True)
        if live.gauge:
            columns = dict(zip(live.quantities, np.transpose(quantities), strict=True))
            field = with_quantities(field, live.clock.dim, live.gauge, columns)
        field = recorded(field, live.clock.dim, aside, np.array(unfamiliar))
        yield with_parameters(field, live.clock.dim, live.channels, np.array(parameters), live.std)
