"""Colour scales: the limits that a picture suggests, and those that the user sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fullfield.field.understand import find_variables, words
from fullfield.messages import FullfieldError, listing

Span = tuple[float, float]  # low and high; an infinite end is left to the picture
Limits = str | Sequence[float | None] | Mapping[str, str | Sequence[float | None]]

AUTOMATIC: Span = (-np.inf, np.inf)
TAIL = 0.003  # of a picture, left out at each end, or one spike would wash out the rest
MOST_PIXELS = 50_000  # enough to find those tails
BOTH_SIGNS = 0.1  # a smaller sign that reaches this share of the larger is more than an undershoot
LEAST_DIGITS, MOST_DIGITS = 4, 10  # beyond that, two values differ only by rounding
SEQUENTIAL, DIVERGING, ERRORS = "viridis", "RdBu_r", "PuOr_r"


@dataclass(frozen=True)
class Scale:
    colours: str
    low: float
    high: float
    chosen: Span = AUTOMATIC  # by the user

    @classmethod
    def of(cls, picture: np.ndarray, signed: bool = False) -> "Scale":
        """Limits that ignore the rarest extremes; centred on zero if both signs matter."""
        values = picture[np.isfinite(picture)]
        some = values[:: values.size // MOST_PIXELS + 1]
        low, high = np.quantile(some, [TAIL, 1 - TAIL]) if values.size else (0, 0)
        if low == high and values.size:
            low, high = values.min(), values.max()
        most = float(max(-low, high)) or 1.0
        if signed or min(-low, high) > BOTH_SIGNS * most or low == high == 0:
            return cls(ERRORS if signed else DIVERGING, -most, most)
        return cls(SEQUENTIAL, float(low), float(high))

    def within(self, chosen: Span) -> "Scale":
        """With the ends that the user has set. The middle of a diverging map must stay at zero."""
        if chosen == AUTOMATIC:
            return self
        low, high = chosen
        width = self.high - self.low or 1.0  # for an open end, if the whole picture lies beyond the other
        if np.isinf(low):
            low = self.low if self.low < high else high - width
        if np.isinf(high):
            high = self.high if self.high > low else low + width
        return Scale(DIVERGING if low == -high else SEQUENTIAL, low, high, chosen)


def digits_between(low: float, high: float) -> int:
    """Significant digits to print them with: one more for each that they have in common."""
    size = max(abs(low), abs(high))
    common = int(np.log10(size / (high - low))) if low < high else 2  # a constant, such as 101325
    return min(LEAST_DIGITS + common, MOST_DIGITS)


def read_limits(limits: Limits | None, variables: Sequence[str]) -> dict[str, Span]:
    """A span for each variable, from "0:1", "T=290:330,u=-1:1", a pair, or a mapping from names to pairs."""
    given: dict[str, Any]
    if limits is None or isinstance(limits, str):
        parts = (word.rpartition("=") for word in words(limits))
        given = {name.strip(): span for name, _, span in parts}
    elif isinstance(limits, Mapping):
        given = {str(name): span for name, span in limits.items()}
    else:
        given = {"": limits}
    spans = dict.fromkeys(variables, _read_span(given.pop("", ":")))
    for word, span in given.items():
        if not (names := find_variables(word, variables)):
            raise FullfieldError(
                f"--limits names {word!r}, which is not drawn; choose from {listing(variables)}."
            )
        spans |= dict.fromkeys(names, _read_span(span))
    return spans


def _read_span(span: Any) -> Span:
    try:
        first, last = span.split(":") if isinstance(span, str) else span
        low = -np.inf if first in ("", None) else float(first)
        high = np.inf if last in ("", None) else float(last)
    except (TypeError, ValueError):
        raise FullfieldError(
            f"Cannot read the limits {span!r}. Write LOW:HIGH, or NAME=LOW:HIGH,... as in T=290:330,u=-1:1."
        ) from None
    if not low < high:
        raise FullfieldError(f"The limits {low:g}:{high:g} span nothing. Give the lower one first.")
    return low, high
