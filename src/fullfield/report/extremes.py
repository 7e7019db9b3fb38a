"""The highest and lowest values of a field, marked and printed so that no colour limit hides them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from fullfield.report.scales import digits_between
from fullfield.report.view import View

SIGNS = {"min": -1, "max": 1}
SYMBOLS = {("min", True): "▼", ("max", True): "▲", ("min", False): "▽", ("max", False): "△"}
LINE, SPACE = 0.15, 0.1  # inches: a line of the caption, and what parts it from the panel below


@dataclass(frozen=True)
class Extreme:
    kind: str  # "min" or "max"
    value: float
    position: dict[str, float]
    on_slice: bool


def extremes_of(view: View, values: np.ndarray) -> list[Extreme]:
    """Those of the slice, and those of the whole field where they go further.

    They come from the values, not from the picture: a small cell may lie under no pixel.
    """
    finite, found = np.isfinite(values), []
    for kind, sign in SIGNS.items():
        heights = np.where(finite, sign * values, -np.inf)
        record = -np.inf
        for on_slice in (True, False):
            candidates = np.where(view.on_slice, heights, -np.inf) if on_slice else heights
            point = candidates.argmax()
            if candidates[point] > record:
                record = candidates[point]
                [spot] = view.layout.positions(np.array([point]))
                position = dict(zip(view.layout.axes, spot, strict=True))
                found.append(Extreme(kind, float(values[point]), position, on_slice))
    return found


def caption_height(view: View) -> float:
    """In inches. A slice has a line for each end."""
    return SPACE + LINE * (2 if view.cuts else 1)


class Marks:
    """The triangles and the caption of one panel. An animation shows each frame's extremes with them."""

    def __init__(self, axes: Axes, view: View, drop: float, colour: str) -> None:
        """The caption starts `drop` inches below the picture."""
        self.axes, self.view = axes, view
        self.triangles = {
            key: axes.plot([], [], **_style(*key), scalex=False, scaley=False)[0] for key in SYMBOLS
        }
        self.caption = axes.annotate(
            "", (0, 0), (0, -72 * drop), "axes fraction", "offset points", va="top", size=8.5, color=colour
        )
        self.caption.set_parse_math(False)

    def show(self, extremes: list[Extreme]) -> None:
        self.caption.set_text(self._words(extremes))
        for triangle in self.triangles.values():
            triangle.set_data([], [])
        if len({extreme.value for extreme in extremes}) > 1:  # or any point is as extreme as any other
            for extreme in filter(self._is_in_view, extremes):
                across, up = self._spot(extreme)
                self.triangles[extreme.kind, extreme.on_slice].set_data([across], [up])

    def _is_in_view(self, extreme: Extreme) -> bool:
        """A close-up leaves some of the field out."""
        spans = zip(self.view.axes, self.view.limits, strict=True)
        return all(low <= extreme.position[axis] <= high for axis, (low, high) in spans)

    def _spot(self, extreme: Extreme) -> tuple[float, float]:
        across, *up = (extreme.position[axis] for axis in self.view.axes)
        return across, up[0] if up else float(np.clip(extreme.value, *self.axes.get_ylim()))

    def _words(self, extremes: list[Extreme]) -> str:
        if not extremes:
            return "no values"
        values = [extreme.value for extreme in extremes]
        digits = digits_between(min(values), max(values))
        ends: dict[str, list[str]] = {kind: [] for kind in SIGNS}
        for extreme in extremes:
            number = f"{extreme.value:.{digits}g}"
            where = ", ".join(f"{axis} = {extreme.position[axis]:.3g}" for axis in self.view.cuts)
            words = f"{extreme.kind} {number}" if extreme.on_slice else f"{number} at {where}"
            ends[extreme.kind].append(f"{SYMBOLS[extreme.kind, extreme.on_slice]} {words}")
        return ("\n" if self.view.cuts else "  ").join("  ".join(end) for end in ends.values())


def _style(kind: str, on_slice: bool) -> dict[str, Any]:
    """The tip touches the point, so that the triangle does not cover it."""
    base = -SIGNS[kind]
    triangle = Path([(0, 0), (-0.55, base), (0.55, base), (0, 0)], closed=True)
    style = {"marker": triangle, "mew": 0.7, "linestyle": "", "clip_on": False, "gid": kind}
    if on_slice:
        return style | {"ms": 14, "mfc": "black", "mec": "white", "zorder": 5}
    return style | {"ms": 19, "mfc": "white", "mec": "black", "zorder": 4}  # shows round a black one
