"""Each point's nearest neighbours, and what they say about its value. Arrays are (time, point)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fullfield.numerics import kernels, ridge

NEIGHBOURS = 24  # 5 × 5 points of a plane, whose median withstands a cluster of 3 × 3
ALONG_A_LINE = 8
FEWEST_POINTS = 2 * NEIGHBOURS
# Of the kriging, with lengths in radii of a neighbourhood. The nugget keeps noise from being amplified.
KERNEL, NUGGET = kernels.Matern(1.0, smoothness=2.5), 1e-4
OFF_CENTRE = 0.3  # of that radius: the centre of a half disc lies at 0.42
IGNORED = 1e12  # the nugget of a neighbour that has no value
FEWEST_KNOWN = 0.3  # of the neighbours, to predict a value
TOUCHING = 1 / 3  # of the neighbours, the closest: on a plane, the eight around a point
TILE = 2**9  # neighbourhoods at once, which keeps the working copies in the processor's cache


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, without the NaNs. It is many times faster than `np.nanmedian`."""
    ordered = np.sort(values)
    count = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, rank, -1)[..., 0] for rank in ((count - 1) // 2, count // 2))
    return (low + high) / 2


@dataclass(frozen=True)
class Neighbourhoods:
    positions: np.ndarray  # (point, axis)
    index: np.ndarray  # (point, rank), the closest first
    radius: np.ndarray  # the distance to the last

    @classmethod
    def of(cls, positions: np.ndarray) -> "Neighbourhoods | None":
        """None if the points are too few to judge one by the others."""
        if len(positions) < FEWEST_POINTS:
            return None
        on_a_line = np.count_nonzero(np.ptp(positions, axis=0)) < 2
        count = ALONG_A_LINE if on_a_line else NEIGHBOURS
        distance, index = kernels.nearest_alike(positions, np.zeros(len(positions), int), count)
        return cls(positions, index, np.where(distance[:, -1] > 0, distance[:, -1], 1))

    @cached_property
    def inner(self) -> np.ndarray:
        """Whether each point has neighbours on all sides."""
        centres = self._averaging @ self.positions
        return np.linalg.norm(centres - self.positions, axis=1) < OFF_CENTRE * self.radius

    @property
    def touching(self) -> np.ndarray:
        """The first columns of `index`."""
        return self.index[:, : round(TOUCHING * self.index.shape[1])]

    def mean(self, values: np.ndarray) -> np.ndarray:
        return values @ self._averaging.T

    def any(self, marked: np.ndarray) -> np.ndarray:
        return self.mean(marked) > 0

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """Each value as all its neighbours predict it, if the field is smooth."""
        return values @ self._kriging.T

    def kriged(self, values: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the `wanted` entries, given those neighbours that are not NaN.

        This is ordinary kriging, with the level m and the variance (y − m)ᵀ K⁻¹ (y − m) / (n − 1) that
        suit the n neighbours y of each entry. With too few of them, both results are NaN.
        """
        mean, std = np.full_like(values, np.nan), np.full_like(values, np.nan)
        enough = self.mean(~np.isnan(values)) >= FEWEST_KNOWN
        for at in _tiles(wanted & enough):
            around = self.around(values, *at)
            known = ~np.isnan(around)
            covariance, cross = self._covariances(at[1])
            columns = np.stack([cross, known, np.nan_to_num(around)], -1)
            nuggets = np.where(known, NUGGET, IGNORED)[:, None]
            (kk, k1, ky), (_, ones, y1), (_, _, yy) = (
                columns.mT @ ridge.solve(covariance, columns, nuggets)
            ).T
            level = y1 / ones
            variance = abs(yy - level * y1) / (known.sum(1) - 1)
            mean[at] = ky + level * (1 - k1)
            std[at] = np.sqrt(variance * (1 + NUGGET - kk + (1 - k1) ** 2 / ones))
        return mean[wanted], std[wanted]

    def around(self, values: np.ndarray, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(entry, rank): the neighbours' values, for the entries at `rows` and `points`."""
        return values[rows[:, None], self.index[points]]

    def median_and_spread(self, values: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours' median, and their median distance from it. Both are NaN where not `wanted`."""
        middle, spread = np.full_like(values, np.nan), np.full_like(values, np.nan)
        for at in _tiles(wanted):
            around = self.around(values, *at)
            middle[at] = median(around)
            spread[at] = median(abs(around - middle[at][:, None]))
        return middle, spread

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        return self._operator(np.full(self.index.shape, 1 / self.index.shape[1]))

    @cached_property
    def _kriging(self) -> sparse.csr_array:
        tiles = np.split(np.arange(len(self.index)), range(TILE, len(self.index), TILE))
        return self._operator(np.concatenate([self._weights(points) for points in tiles]))

    def _weights(self, points: np.ndarray) -> np.ndarray:
        """Ordinary kriging: w = K⁻¹ (k + μ 1), with the μ for which the weights sum to one."""
        covariance, cross = self._covariances(points)
        simple, level = ridge.solve(covariance, np.stack([cross, np.ones_like(cross)], -1), NUGGET).T
        return (simple + level * (1 - simple.sum(0)) / level.sum(0)).T

    def _covariances(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """K among each point's neighbours, and k between them and the point."""
        distinct, place = np.unique(points, return_inverse=True)
        offsets = self.positions[self.index[distinct]] - self.positions[distinct, None]
        offsets /= self.radius[distinct, None, None]
        lengths = np.vecdot(offsets, offsets)
        squares = lengths[:, :, None] + lengths[:, None] - 2 * offsets @ offsets.mT
        return KERNEL(np.sqrt(abs(squares)))[place], KERNEL(np.sqrt(lengths))[place]

    def _operator(self, weights: np.ndarray) -> sparse.csr_array:
        size, count = self.index.shape
        entries = weights.astype(np.float32).ravel(), self.index.ravel(), count * np.arange(size + 1)
        return sparse.csr_array(entries, shape=(size, size))


def _tiles(wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and points of the wanted entries, some at a time. Those of a point come together."""
    points, rows = np.nonzero(wanted.T)
    for start in range(0, len(rows), TILE):
        yield rows[start : start + TILE], points[start : start + TILE]
