"""An even lattice of nodes over a field, on which the networks see it."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
import xarray as xr

from fullfield.field import Clock, Layout
from fullfield.methods.protocol import Tree
from fullfield.reduced.domain import FLAT
from fullfield.sensors import Probe

NODES_PER_POINT = 1.4  # over a mesh, whose points are not even
THINNEST = 4  # nodes along an axis that is not flat
NEARLY = 1.5  # a grid with so many times the nodes wanted is kept whole, as resampling it would blur it


@dataclass(frozen=True, eq=False)
class Raster:
    """On a grid it is even in the grid's indices, so it follows any stretching."""

    coordinates: tuple[np.ndarray, ...]  # of the nodes, for each axis of the field; a flat axis has one
    periods: np.ndarray  # 0 for an axis that does not wrap

    @classmethod
    def over(cls, layout: Layout, nodes: float, multiple: int = 1) -> Self:
        """With about so many nodes at most, and a `multiple` of them along an axis that wraps."""
        periods = np.array([layout.periods.get(axis, 0.0) for axis in layout.axes])
        if not layout.is_grid:
            return cls(_over_mesh(layout.positions(), min(nodes, NODES_PER_POINT * layout.size)), periods)
        sizes = np.array(
            [size - layout.repeats_end(a) for a, size in zip(layout.axes, layout.shape, strict=True)]
        )
        counts = sizes if sizes.prod() <= NEARLY * nodes else _in_proportion(sizes, sizes > 1, nodes)
        coordinates = []
        for axis, size, count, period in zip(
            layout.axes, sizes, np.minimum(counts, sizes), periods, strict=True
        ):
            values = layout.coords[axis].values[:size].astype(float)
            if period:
                values = np.r_[values, values[0] + period * np.sign(values[1] - values[0])]
                indices = np.linspace(0, size, -(-count // multiple) * multiple, endpoint=False)
            else:
                indices = np.linspace(0, size - 1, count)
            coordinates.append(np.interp(indices, np.arange(len(values)), values))
        return cls(tuple(coordinates), periods)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Without the flat axes."""
        return tuple(len(values) for values in self.coordinates if len(values) > 1)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def wraps(self) -> tuple[bool, ...]:
        return tuple(
            bool(p) for values, p in zip(self.coordinates, self.periods, strict=True) if len(values) > 1
        )

    def pitch(self, sensors: int) -> float:
        """In nodes, were so many sensors spread evenly."""
        return (self.size / max(sensors, 1)) ** (1 / len(self.shape))

    @cached_property
    def _layout(self) -> Layout:
        axes = tuple(f"axis{index}" for index in range(len(self.coordinates)))
        coords = xr.Dataset(coords=dict(zip(axes, self.coordinates, strict=True)))
        shape = tuple(map(len, self.coordinates))
        periods = {axis: period for axis, period in zip(axes, self.periods, strict=True) if period}
        return Layout(coords, axes, shape, axes, (), {}, Clock(), periods=periods)

    @property
    def positions(self) -> np.ndarray:
        return self._layout.positions()

    def probe(self, positions: np.ndarray) -> Probe:
        """From the nodes to any positions. One beyond the last node reads that node."""
        lowest, highest = np.array([(values.min(), values.max()) for values in self.coordinates]).T
        return Probe.at(self._layout, np.where(self.periods > 0, positions, positions.clip(lowest, highest)))

    def to_tree(self) -> Tree:
        return {"coordinates": list(self.coordinates), "periods": self.periods}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tuple(tree["coordinates"]), tree["periods"])


def _over_mesh(positions: np.ndarray, nodes: float) -> tuple[np.ndarray, ...]:
    lowest, extent = positions.min(0), np.ptp(positions, axis=0)
    counts = _in_proportion(extent, extent > FLAT * extent.max(), nodes)
    return tuple(
        np.linspace(low, low + length, n) for low, length, n in zip(lowest, extent, counts, strict=True)
    )


def _in_proportion(lengths: np.ndarray, extended: np.ndarray, nodes: float) -> np.ndarray:
    """Counts along each axis, at one spacing, whose product is about `nodes`."""
    spacing = (lengths[extended].prod() / nodes) ** (1 / extended.sum())
    thin = extended & (lengths < THINNEST * spacing)
    if thin.any() and (extended & ~thin).any():
        return np.where(
            thin, THINNEST, _in_proportion(lengths, extended & ~thin, nodes / THINNEST ** thin.sum())
        )
    return np.where(extended, np.maximum(np.round(lengths / spacing), THINNEST), 1).astype(int)
