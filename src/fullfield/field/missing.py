"""Numbers that stand for "no value" where the file does not say so."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from fullfield.messages import note

MISSING_FROM = 1e30  # solvers and loggers write such magnitudes for "no value"
NINES = -np.array([999, 999.9, 9999, 9999.9, 99999, 999999])
NEAR = 0.5  # a run of nines is a true value if another value lies beyond this share of it
SURVEY_VALUES = 2**23  # read at once
_OWN_MARKERS = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")


class Markers:
    """Finds the runs of nines, such as −999, that mean "no value" in one variable.

    They are judged on all of its values, so that the answer is the same for every block and every
    choice of times. That pass is made only if a block turns up such a number.
    """

    def __init__(self, runs: Sequence[xr.Variable], label: str) -> None:
        self.runs, self.label = runs, label
        self.known: dict[str, list[float]] = {}

    def clean(self, values: np.ndarray) -> np.ndarray:
        """Floats with NaN for whatever is missing; a copy only if something had to change."""
        values, lowest = _without_huge(values)
        if lowest not in NINES.astype(values.dtype):
            return values
        markers = np.array(self._markers(), values.dtype)
        return np.where(np.isin(values, markers), np.nan, values)

    def _markers(self) -> list[float]:
        if not self.known:
            counts = self._isolated_nines()
            declared = all(map(_declares_markers, self.runs))
            markers = [] if declared else list(counts)
            first = self.known.setdefault("markers", markers) is markers  # threads may get here together
            if first and counts:
                found = " and ".join(f"{count:,} value(s) of {code:g}" for code, count in counts.items())
                verdict = (
                    "count as true, since the file marks gaps otherwise" if declared else "count as missing"
                )
                note(f"{self.label}: {found}, far from every other value, {verdict}.")
        return self.known["markers"]

    def _isolated_nines(self) -> dict[float, int]:
        counts: Counter[float] = Counter()
        lowest = np.nan
        for block in self._blocks():
            values, _ = _without_huge(block)
            nines = NINES.astype(values.dtype)
            counts.update({code: int((values == own).sum()) for code, own in zip(NINES, nines, strict=True)})
            lowest = np.fmin.reduce(values[~np.isin(values, nines)], None, initial=lowest)
        return {code: count for code, count in counts.items() if count and lowest > NEAR * code}

    def _blocks(self) -> Iterator[np.ndarray]:
        for run in self.runs:
            length = max(SURVEY_VALUES * len(run) // run.size, 1)
            for start in range(0, len(run), length):
                yield run[start : start + length].values


def _declares_markers(variable: xr.Variable) -> bool:
    """A fill value of NaN is xarray's default, and tells nothing about the data's origin."""
    stated = {**variable.encoding, **variable.attrs}
    return any(np.isfinite(np.asarray(stated.get(key, np.nan), float)).any() for key in _OWN_MARKERS)


def _without_huge(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Floats with NaN for huge magnitudes, and the lowest of what remains."""
    if values.dtype.kind != "f" or values.itemsize < 4:
        values = values.astype(float)
    lowest = np.fmin.reduce(values, None, initial=0)
    if max(-lowest, np.fmax.reduce(values, None, initial=0)) < MISSING_FROM:
        return values, lowest
    values = np.where(abs(values) < MISSING_FROM, values, np.nan)
    return values, np.fmin.reduce(values, None, initial=0)
