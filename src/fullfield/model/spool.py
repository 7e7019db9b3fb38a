"""A stream's results, kept on disk until they are written as one file."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from fullfield.basis import Basis
from fullfield.field import Clock
from fullfield.field.clock import is_dated
from fullfield.io.tables.logs import LOGGED_TIME
from fullfield.messages import FullfieldError, note
from fullfield.model.feed import Row
from fullfield.model.labels import recorded, with_parameters, with_quantities
from fullfield.model.live import Live

SPARE_BYTES = 2**24  # on the disk, for the output's coordinates and headers


class Labels(NamedTuple):
    """What a row has beside its fields."""

    stamp: float
    time: float
    set_aside: tuple[str, ...]
    unfamiliar: bool
    parameters: tuple[float, ...]
    quantities: tuple[float, ...]


class Spool:
    def __init__(self, live: Live, basis: Basis, folder: Path) -> None:
        self.live, self.basis, self.path = live, basis, folder / "rows"
        self.shape = len(live.names), live.sites.layout.size
        self.labels: list[Labels] = []
        self.dated = False

    def fill(self, rows: Iterator[Row]) -> None:
        """It may be interrupted anywhere: a row counts only once its labels are appended."""
        live, dtype = self.live, self.basis.dtype
        row_bytes = self.shape[0] * self.shape[1] * dtype.itemsize
        with self.path.open("wb") as file:
            for time, latest in rows:
                assert live.admission
                entry, withdrawn, _ = live.admission
                if withdrawn:
                    del self.labels[-withdrawn:]
                    file.seek(len(self.labels) * row_bytes)
                for name in live.names:
                    file.write(np.ascontiguousarray(latest[name], dtype).data)
                if entry.time == entry.stamp:  # after a reset, the times run on in the form that they had
                    self.dated = is_dated([time])
                flags = tuple(latest["set_aside"]), latest["unfamiliar"]
                parameters = tuple(latest[name] for name in live.parameters)
                quantities = tuple(latest[name] for name in live.quantities)
                self.labels.append(Labels(entry.stamp, entry.time, *flags, parameters, quantities))
                self._check_space((len(self.labels) + 2) * row_bytes)

    def _check_space(self, needed: int) -> None:
        """The output takes as much room again, so stop while it still fits."""
        if shutil.disk_usage(self.path.parent).free < needed + SPARE_BYTES:
            raise FullfieldError(
                f"The disk is nearly full, so the output ends at row {len(self.labels):,}. Free some space."
            )

    def dataset(self) -> xr.Dataset:
        """All the rows, lazily, on the stream's own clock."""
        live, dim = self.live, self.live.clock.dim
        stamps, times, aside, unfamiliar, parameters, quantities = zip(*self.labels, strict=True)
        clock = Clock(dim) if live.independent else live.clock
        time = clock.coordinate(np.array(times), self.dated)
        field = xr.Dataset(coords={dim: time})
        if live.names:
            field = live.sites.dataset(self._read, live.std, time, self.basis, lazy=True)
        if live.gauge:
            columns = dict(zip(live.quantities, np.transpose(quantities), strict=True))
            field = with_quantities(field, dim, live.gauge, columns)
        if stamps != times:
            note(f"The output's times run on through the clock's reset; {LOGGED_TIME} has the logger's.")
            field = field.assign_coords({LOGGED_TIME: clock.coordinate(np.array(stamps), self.dated)})
        field = recorded(field, dim, aside, np.array(unfamiliar))
        return with_parameters(field, dim, live.channels, np.array(parameters), live.std)

    def _read(self, rows: np.ndarray, points: slice) -> list[np.ndarray]:
        stored = np.memmap(self.path, self.basis.dtype, "r", shape=(len(self.labels), *self.shape))
        return list(stored[rows, :, points].swapaxes(0, 1))
