"""The sparse operator that reads a field at given positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fullfield.field import Layout

SNAP = 1e-4  # of a cell: positions printed with few digits still mean the grid point


@dataclass(frozen=True)
class Probe:
    """Row i reads `sum(shares[i] * field[points[i]])`. A row of zeros reads nothing."""

    points: np.ndarray
    shares: np.ndarray

    @classmethod
    def at(cls, layout: Layout, positions: np.ndarray) -> "Probe":
        """Interpolate at (n, axis) positions. Those over half a cell outside the domain read nothing."""
        known = np.isfinite(positions).all(1)
        locate = _on_grid if layout.is_grid else _in_cells if "mesh_index" in layout.coords else _in_cloud
        points, shares = locate(layout, np.where(known[:, None], positions, layout.positions(slice(1))))
        shares = shares * known[:, None]
        order = np.argsort(shares == 0, axis=1, kind="stable")[
            :, : max((shares != 0).sum(1).max(initial=0), 1)
        ]
        points, shares = np.take_along_axis(points, order, 1), np.take_along_axis(shares, order, 1)
        return cls(np.where(shares != 0, points, points[:, :1]), shares)

    @property
    def blind(self) -> np.ndarray:
        return abs(self.shares).sum(1) == 0

    def take(self, rows: np.ndarray) -> "Probe":
        return Probe(self.points[rows], self.shares[rows])

    def among(self, valid: np.ndarray) -> "Probe":
        """Use only the corners marked `valid`, which is shaped like `points`."""
        shares = self.shares * valid
        total = shares.sum(1, keepdims=True)
        return Probe(self.points, np.divide(shares, total, out=np.zeros_like(shares), where=total > SNAP))

    def matrix(self, size: int) -> Any:
        """As a sparse (row, point) matrix."""
        from scipy import sparse

        rows = np.repeat(np.arange(len(self.points)), self.points.shape[1])
        return sparse.csr_array((self.shares.ravel(), (rows, self.points.ravel())), (len(self.points), size))

    def combine(self, corners: np.ndarray) -> np.ndarray:
        """Values at `points`, shaped (..., row, corner), as one for each row; NaN for a blind row."""
        values = (np.where(self.shares != 0, corners, 0) * self.shares).sum(-1)
        return np.where(self.blind, np.nan, values)


def _on_grid(layout: Layout, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, shares = np.zeros((len(positions), 1), int), np.ones((len(positions), 1))
    for axis, size, wanted in zip(layout.axes, layout.shape, positions.T, strict=True):
        if size == 1:
            continue
        index = np.argsort(layout.coords[axis].values)
        nodes = layout.coords[axis].values[index].astype(float)
        if axis in layout.periods and not layout.repeats_end(axis):
            index, nodes = np.r_[index, index[0]], np.r_[nodes, nodes[0] + layout.periods[axis]]
        if period := layout.periods.get(axis, 360 * (axis == layout.geographic("longitude"))):
            start = (nodes[0] + nodes[-1] - period) / 2
            wanted = start + (wanted - start) % period
        cell = np.clip(np.searchsorted(nodes, wanted) - 1, 0, len(nodes) - 2)
        along = (wanted - nodes[cell]) / (nodes[cell + 1] - nodes[cell])
        inside = abs(along - 0.5) <= 1 + SNAP
        along = np.where(along < SNAP, 0, np.where(along > 1 - SNAP, 1, along))
        points = np.hstack([points * size + index[cell + side][:, None] for side in (0, 1)])
        shares = np.hstack([shares * (inside * share)[:, None] for share in (1 - along, along)])
    return points, shares


def _in_cells(layout: Layout, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from fullfield.io.fields.mesh import locate_in_cells

    padded = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
    points, shares, outside = locate_in_cells(layout.coords, padded)
    return points, shares * (outside <= 0.5)[:, None]


def _in_cloud(layout: Layout, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With no cells to go by: a distance-weighted plane through the closest points."""
    from scipy.spatial import KDTree

    cloud = layout.positions()
    tree = KDTree(cloud, balanced_tree=False)
    count: Sequence[int] = range(1, min(2 * int((np.ptp(cloud, axis=0) > 0).sum()) + 3, len(cloud) + 1))
    distance, points = tree.query(positions, count)
    reach = tree.query(cloud[points[:, 0]], count)[0][:, -1:] + 1e-300
    closeness = 1 / (distance / reach + SNAP)
    plane = np.dstack([np.ones_like(distance), (cloud[points] - positions[:, None]) / reach[..., None]])
    shares = np.linalg.pinv(plane * closeness[..., None], 1e-6)[:, 0] * closeness
    shares /= shares.sum(1, keepdims=True)
    unsteady = (distance[:, 0] < SNAP * reach[:, 0]) | (abs(shares).sum(1) > 3)
    closest = distance[unsteady] <= distance[unsteady, :1] + SNAP * reach[unsteady]  # points may repeat
    shares[unsteady] = closest / closest.sum(1, keepdims=True)
    return points, shares * (distance[:, :1] <= reach)
