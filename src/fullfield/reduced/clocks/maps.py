"""How a logger's clock stands to the snapshots', in numbers and in words."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fullfield.field import Clock
from fullfield.sensors.record import Record

MOST_LISTED = 8  # records in a summary
EXTRA_DIGITS = 3  # an offset is printed to a thousandth of the logger's step


@dataclass(frozen=True)
class ClockMap:
    """At the snapshots' time t, the logger shows t + offset + drift × (t − origin)."""

    origin: float = 0.0
    offset: float = 0.0
    drift: float = 0.0

    @property
    def is_identity(self) -> bool:
        return self.offset == 0 and self.drift == 0

    def to_logger(self, times: np.ndarray) -> np.ndarray:
        return times + self.offset + self.drift * (times - self.origin)

    def to_snapshots(self, logged: np.ndarray) -> np.ndarray:
        return logged - (self.offset + self.drift * (logged - self.origin)) / (1 + self.drift)

    def about(self, origin: float) -> "ClockMap":
        """The same map, stated at another origin."""
        offset = self.offset + self.drift * (origin - self.origin)
        return ClockMap(float(origin), float(offset), float(self.drift))

    def corrected(self, record: Record) -> Record:
        return Record(self.to_snapshots(record.times), record.values)

    def formula(self, clock: Clock, step: float) -> str:
        """The logger's time in terms of t. `step` is the time between its rows."""
        if clock.dated:
            scale, unit = pd.Timedelta(1, clock.units.split()[0].lower()).total_seconds(), " s"
            origin = f"− {clock.coordinate(np.array([self.origin])).to_index()[0]}"
        else:
            scale, unit = 1.0, f" {clock.attrs.get('units', '')}".rstrip()
            origin = f"{_sign(-self.origin)} {abs(self.origin):.15g}"
        decimals = max(EXTRA_DIGITS - int(np.floor(np.log10(step * scale))), 0)
        offset = np.format_float_positional(abs(self.offset) * scale, decimals, trim="-")
        terms = ["t"]
        if self.offset:
            terms.append(f"{_sign(self.offset)} {offset}{unit}")
        if self.drift:
            elapsed = f"(t {origin})" if self.origin or clock.dated else "t"
            terms.append(f"{_sign(self.drift)} {1e6 * abs(self.drift):.2f} ppm × {elapsed}")
        return " ".join(terms)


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
        return cls(tuple(maps), summary)

    def of_record(self, index: int) -> ClockMap:
        """A record of test snapshots alone may not be searched, so it gets the map with the median offset."""
        if index < len(self.maps):
            return self.maps[index]
        return sorted(self.maps, key=lambda own: own.offset)[len(self.maps) // 2]

    def to_tree(self) -> dict[str, Any]:
        return {"maps": [asdict(own) for own in self.maps], "summary": self.summary}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        maps = (ClockMap(own["origin"], own["offset"], own["drift"]) for own in tree["maps"])
        return cls(tuple(maps), tree["summary"])
