"""What the user says about data that does not describe itself: axes, names and steps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fullfield.messages import FullfieldError, listing

Words = str | Sequence[str] | None
Spacing = str | float | Sequence[float] | Mapping[str, float] | None
ALIASES = {"t": "time", "time": "time", "var": "var", "variable": "var", "points": "point", "point": "point"}


@dataclass(frozen=True)
class Hints:
    dims: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    dt: float | None = None
    spacing: Mapping[str, float] | tuple[float, ...] = field(default=())

    @classmethod
    def parse(cls, dims: Words, names: Words, dt: float | None, spacing: Spacing) -> "Hints":
        axes = tuple(ALIASES.get(word.lower(), word) for word in _words(dims))
        for option, words in (("--dims", axes), ("--names", _words(names))):
            if "" in words or len(set(words)) < len(words):
                raise FullfieldError(f"{option} {','.join(words)} has an empty or repeated name.")
        return cls(axes, _words(names), None if dt is None else _step(dt, "--dt"), _spacing(spacing))

    def steps(self, axes: Sequence[str]) -> dict[str, float]:
        """The step along each of the space `axes` for which one was given."""
        if isinstance(self.spacing, Mapping):
            if set(self.spacing) <= set(axes):
                return dict(self.spacing)
        elif len(self.spacing) in (0, 1, len(axes)):
            return dict(zip(axes, self.spacing * len(axes), strict=False))
        raise FullfieldError(f"--spacing takes one step, or one for each of the axes {listing(axes)}.")


def _words(value: Words) -> tuple[str, ...]:
    if isinstance(value, str):
        value = value.split(",") if value.strip() else ()
    return tuple(str(word).strip() for word in (() if value is None else value))


def _step(value: Any, option: str) -> float:
    try:
        step = float(value)
    except (TypeError, ValueError):
        step = math.nan
    if not math.isfinite(step) or step == 0 or (step < 0 and option == "--dt"):
        raise FullfieldError(f"{option} needs a step such as 0.1, not {value!r}.")
    return step


def _spacing(value: Any) -> Mapping[str, float] | tuple[float, ...]:
    if isinstance(value, str):
        words = _words(value)
        value = dict(word.partition("=")[::2] for word in words) if "=" in value else words
    if isinstance(value, Mapping):
        return {axis.strip(): _step(step, "--spacing") for axis, step in value.items()}
    return () if value is None else tuple(_step(step, "--spacing") for step in np.atleast_1d(value).tolist())
