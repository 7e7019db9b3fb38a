"""How a logger's clock stands to the snapshots', in numbers and in words."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fullfield.field import Clock
from fullfield.field.clock import is_dated
from fullfield.sensors.record import Record

MOST_LISTED = 8  # records in a summary
EXTRA_DIGITS = 3  # an offset is printed to a thousandth of the logger's step


@dataclass(frozen=True)
class ClockMap:
    """At the snapshots' time t, the logger shows t + offset + drift × (t − origin)."""

    origin: float = 0.0
    offset: float = 0.0
    drift: float = 0.0
    clock: Clock = field(default_factory=Clock, repr=False, compare=False)  # how dates count as numbers

    @property
    def is_identity(self) -> bool:
        return self.offset == 0 and self.drift == 0

    def to_logger(self, times: np.ndarray) -> np.ndarray:
        """Numbers for numbers, and dates for dates."""
        numbers = self.clock.numbers(times)
        logged = numbers + self.offset + self.drift * (numbers - self.origin)
        return self.clock.coordinate(logged).values if is_dated(times) else logged

    def to_snapshots(self, logged: np.ndarray) -> np.ndarray:
        """Numbers for numbers, and dates for dates if the snapshots have them."""
        numbers = self.clock.numbers(logged)
        times = numbers - (self.offset + self.drift * (numbers - self.origin)) / (1 + self.drift)
        return self.clock.coordinate(times).values if is_dated(logged) else times

    def about(self, origin: float) -> "ClockMap":
        """The same map, stated at another origin."""
        offset = self.offset + self.drift * (origin - self.origin)
        return ClockMap(float(origin), float(offset), float(self.drift), self.clock)

    def corrected(self, record: Record) -> Record:
        return Record(self.to_snapshots(record.times), record.values)

    def formula(self, clock: Clock, step: float) -> str:
        """The logger's time in terms of t. `step` is the time between its rows."""
        if clock.dated:
            origin = f"− {clock.coordinate(np.array([self.origin])).to_index()[0]}"
        else:
            origin = f"{_sign(-self.origin)} {abs(self.origin):.15g}"
        terms = ["t"]
        if self.offset:
            terms.append(f"{_sign(self.offset)} {duration(self.offset, clock, step)}")
        if self.drift:
            elapsed = f"(t {origin})" if self.origin or clock.dated else "t"
            terms.append(f"{_sign(self.drift)} {1e6 * abs(self.drift):.2f} ppm × {elapsed}")
        return " ".join(terms)


def duration(time: float, clock: Clock, step: float) -> str:
    """Its magnitude and unit; seconds for dates. `step` is the time between the logger's rows."""
    if clock.dated:
        scale, unit = pd.Timedelta(1, clock.units.split()[0].lower()).total_seconds(), " s"
    else:
        scale, unit = 1.0, f" {clock.attrs.get('units', '')}".rstrip()
    decimals = max(EXTRA_DIGITS - int(np.floor(np.log10(step * scale))), 0)
    return np.format_float_positional(abs(time) * scale, decimals, trim="-") + unit


def _sign(number: float) -> str:
    return "+" if number > 0 else "−"


@dataclass(frozen=True)
class Synchronisation:
    """The correction that a fit made to the times of its readings."""

    maps: tuple[ClockMap, ...]  # one for each record that was fitted to
    summary: str

    @classmethod
    def of(cls, maps: list[ClockMap], records: list[Record], clock: Clock) -> Self:
        formulas = [
            own.formula(clock, record.step) + (f" in run {number}" if len(maps) > 1 else "")
            for number, (own, record) in enumerate(zip(maps, records, strict=True), 1)
            if not own.is_identity
        ]
        if len(formulas) > MOST_LISTED:
            formulas[MOST_LISTED:] = [f"--json has {len(formulas) - MOST_LISTED} more"]
        summary = f"Clocks corrected: at the snapshots' time t, the logger showed {'; '.join(formulas)}."
        return cls(tuple(replace(own, clock=clock) for own in maps), summary)

    def of_record(self, index: int) -> ClockMap:
        """A record of test snapshots alone may not be searched, so it gets the map with the median offset."""
        if index < len(self.maps):
            return self.maps[index]
        return sorted(self.maps, key=lambda own: own.offset)[len(self.maps) // 2]

    def to_tree(self) -> dict[str, Any]:
        maps = [{"origin": own.origin, "offset": own.offset, "drift": own.drift} for own in self.maps]
        clock = self.maps[0].clock
        dates = {"units": clock.units, "calendar": clock.calendar} if clock.dated else None
        return {"maps": maps, "dates": dates, "summary": self.summary}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        dates = tree.get("dates")
        clock = Clock(dated=True, units=dates["units"], calendar=dates["calendar"]) if dates else Clock()
        maps = (ClockMap(own["origin"], own["offset"], own["drift"], clock) for own in tree["maps"])
        return cls(tuple(maps), tree["summary"])
