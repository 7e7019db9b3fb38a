"""The lines of a grid along a periodic axis."""

from dataclasses import dataclass
from math import prod

import numpy as np

from fullfield.field import Layout


@dataclass(frozen=True)
class Axis:
    """The periodic axis in a grid's C-order numbering."""

    size: int
    count: int  # distinct positions: one fewer than `size` if the end repeats the start
    stride: int

    @classmethod
    def of(cls, layout: Layout, name: str) -> "Axis":
        index = layout.dims.index(name)
        size = layout.shape[index]
        return cls(size, size - layout.repeats_end(name), prod(layout.shape[index + 1 :]))

    def split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first point of each point's line, and its place along that line."""
        place = points // self.stride % self.size
        return points - place * self.stride, place % self.count

    def lines(self, starts: np.ndarray) -> np.ndarray:
        return starts[:, None] + self.stride * np.arange(self.count)
