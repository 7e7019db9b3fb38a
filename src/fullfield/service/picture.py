"""The field as the page draws it: values at the points of a line or plane. The browser colours them."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from fullfield.field import Layout
from fullfield.methods.protocol import Estimate
from fullfield.model.live import ONLY_ROW
from fullfield.report.view import View

MOST_POINTS = 100_000  # for one picture, so that its cost does not grow with the field
COLOURS = {"field": "viridis", "std": "magma"}


class Picture:
    def __init__(self, layout: Layout, plane: str | None = None) -> None:
        self.layout, self.view = layout, View.of(layout, plane)
        pixels = self.view.points
        while len(np.unique(pixels)) > MOST_POINTS:
            pixels = pixels[(slice(None, None, 2),) * pixels.ndim]
        self.is_thinned = pixels.size < self.view.points.size
        self.points = np.unique(pixels[pixels >= 0])
        # For each pixel, from the bottom row up, its place among the `points`; -1 outside the domain.
        self.pixels = np.where(pixels >= 0, np.searchsorted(self.points, pixels), -1).astype("<i4")
        self.last: tuple[Estimate | None, np.ndarray] = None, np.zeros(0)

    def values(self, estimate: Estimate, variable: int) -> bytes:
        """The field at the `points`, and then its std. Pages that ask for the same row share the work."""
        known, values = self.last
        if known is not estimate:
            parts = estimate.mean(ONLY_ROW, self.points)[0], estimate.std(ONLY_ROW, self.points)[0]
            values = np.stack(parts, 1, dtype="<f4")
            self.last = estimate, values
        return values[variable].tobytes()

    def place(self, positions: np.ndarray) -> list[list[float] | None]:
        """(point, axis) positions along the picture's own axes; None for a point that has none."""
        own = positions[:, [self.layout.axes.index(axis) for axis in self.view.axes]]
        return [row.tolist() if np.isfinite(row).all() else None for row in own]

    def to_dict(self) -> dict[str, Any]:
        view, layout = self.view, self.layout
        remarks = [view.remarks]
        if view.cuts:
            remarks.append("sensors are projected onto it")
        if self.is_thinned:
            remarks.append("not every point is drawn")
        is_line = len(view.axes) == 1
        return {
            "axes": [
                {"name": axis, "units": layout.coords[axis].attrs.get("units", "")} for axis in view.axes
            ],
            "limits": view.limits.tolist(),
            "shape": view.shape,
            "size": self.pixels.shape,
            "line": self.place(layout.positions(self.points[self.pixels])) if is_line else None,
            "remarks": ", ".join(filter(None, remarks)),
            "colours": {
                key: colormaps[name](range(256), bytes=True).tolist() for key, name in COLOURS.items()
            },
        }
