"""A logger's codes for no value, such as −999, in every form of readings."""

from collections.abc import Iterable

import numpy as np

from fullfield.field.missing import MISSING_FROM, NINES
from fullfield.field.units import Conversion
from fullfield.messages import note

_SIZES = np.r_[abs(NINES), 2**15 - 1, 2**15, 2**16 - 1]  # runs of nines, and the ends of 16 bits
CODES = np.r_[_SIZES, -_SIZES]
CODE_DISTANCE = 8  # RMS from a channel's mean, twice as far as its readings go


def codes_after(conversions: Iterable[Conversion]) -> np.ndarray:
    """The codes as logged, and as they come out of each conversion of units."""
    return np.concatenate([CODES, *(convert(CODES) for convert in set(conversions))])


def is_code(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.isin(values, codes) | (abs(values) >= MISSING_FROM)


def without_codes(
    values: np.ndarray, centre: np.ndarray, spread: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """NaN for the codes, unless the channel's usual range comes near them.

    Each value is judged by itself, so a batch and a stream agree.
    """
    far = abs(values - centre) > CODE_DISTANCE * spread
    return np.where(far & is_code(values, codes), np.nan, values) if far.any() else values


def count_codes(given: np.ndarray, kept: np.ndarray) -> int:
    return int(np.isnan(kept).sum() - np.isnan(given).sum())


def report_codes(given: np.ndarray, kept: np.ndarray, source: str) -> None:
    note_codes(count_codes(given, kept), source)


def note_codes(count: int, source: str) -> None:
    if count:
        note(f"{source}: {count:,} value(s) are codes such as -999, and count as missing.")
