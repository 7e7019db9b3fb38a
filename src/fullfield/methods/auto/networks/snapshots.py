"""The training snapshots on a raster."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fullfield.field import Layout
from fullfield.field.layout import evenly_drawn
from fullfield.field.passes import Blocks
from fullfield.methods.auto.networks.raster import Raster
from fullfield.numerics import holdout, kernels
from fullfield.reduced.training import Fold
from fullfield.sensors.probe import SNAP, Probe

MOST_VALUES = 2**27  # half a GiB; a longer record is kept in stretches
HELD_OUT_SHARE = 0.1  # of those values
LEAST_COVER = 0.5  # of the domain; a lattice mostly misses a mesh that is a curve or a surface
WEIGHED_POINTS = 2**18  # enough for a dozen to a node


@dataclass(frozen=True, eq=False)
class Snapshots:
    raster: Raster
    rows: np.ndarray  # of the training data
    values: np.ndarray  # (row, node, variable), scaled, about the mean of the fold's `train` rows
    mean: np.ndarray  # (node, variable): that mean, scaled, about its own average
    shares: np.ndarray  # (node,): of the domain; zero at a masked node
    inside: np.ndarray  # (node,): whether it has values
    whole: bool  # whether those nodes cover the domain

    @classmethod
    def read(cls, blocks: Blocks, fold: Fold, raster: Raster) -> Self:
        """One pass over the field."""
        gains = fold.domain.gains.astype(np.float32)
        most = MOST_VALUES // (raster.size * len(gains))
        held_out = holdout.stretches(fold.test, max(round(HELD_OUT_SHARE * most), 1))
        rows = np.union1d(holdout.stretches(fold.train, most - len(held_out)), held_out)
        first, values = _at_nodes(blocks, rows, raster)
        values *= gains
        drift = _mean(values, np.isin(rows, fold.train))
        values -= drift

        mean, inside = first * gains + drift, np.isfinite(first).any(1)
        shares = _shares(blocks.field.layout, raster) * inside
        if shares.sum() < LEAST_COVER:
            return cls(raster, rows, 0 * values, 0 * drift, shares, inside, whole=False)
        mean = np.nan_to_num(mean - np.nanmean(mean, 0)).astype(np.float32)
        # A masked node copies the closest one with values, so that any probe can read it.
        nodes = np.argwhere(np.ones(raster.shape, bool))
        closest = np.flatnonzero(inside)[kernels.nearest(nodes[inside], nodes[~inside], 1)[1][:, 0]]
        values[:, ~inside], mean[~inside] = values[:, closest], mean[closest]
        return cls(raster, rows, values, mean, shares / shares.sum(), inside, whole=True)

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The places of those of the rows that are here."""
        return np.flatnonzero(np.isin(self.rows, rows))

    def some(self, rows: np.ndarray, most: int) -> np.ndarray:
        """The values of up to `most` of the rows."""
        return self.values[holdout.thinned(self.among(rows), most)]

    def mean_over(self, rows: np.ndarray) -> np.ndarray:
        return _mean(self.values, np.isin(self.rows, rows))


def _mean(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.mean(values, 0, float, where=chosen[:, None, None]).astype(np.float32)


def _at_nodes(blocks: Blocks, rows: np.ndarray, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    """The first of the rows, NaN where masked; and each less that, so that a large offset costs no digits."""
    layout = blocks.field.layout
    matrix = Probe.at(layout, raster.positions).matrix(layout.size).tocoo()
    first, reached = np.zeros((2, raster.size, len(layout.variables)))
    values = np.zeros((len(rows), *first.shape), np.float32)
    for nodes, shares, levels, changes in blocks.map(_block_sums, "Reading for the network", matrix, rows):
        reached[nodes] += shares
        first[nodes] += levels
        values[:, nodes] += changes
    reached[reached < SNAP] = np.nan
    values /= reached.astype(np.float32)
    return first / reached, np.nan_to_num(values, copy=False)


def _block_sums(columns: list[np.ndarray], points: slice, matrix: Any, rows: np.ndarray) -> list[np.ndarray]:
    """The nodes that read these points; their shares in those with values; and their parts of the result."""
    from scipy import sparse

    own = (matrix.col >= points.start) & (matrix.col < points.stop)
    nodes, read = np.unique(matrix.row[own]), np.unique(matrix.col[own])
    shares = sparse.csr_array(
        (matrix.data[own], (np.searchsorted(nodes, matrix.row[own]), np.searchsorted(read, matrix.col[own]))),
        (len(nodes), len(read)),
    )
    found = []
    for column in columns:
        values = column[np.ix_(rows, read - points.start)]
        parts = np.isfinite(values[0]), np.nan_to_num(values[0]), np.nan_to_num(values - values[0]).T
        found.append([(shares @ part).T for part in parts])
    return [nodes, *(np.stack(parts, -1) for parts in zip(*found, strict=True))]


def _shares(layout: Layout, raster: Raster) -> np.ndarray:
    """Each point's weight goes to the nodes that it is interpolated from."""
    points, weights = np.arange(layout.size), layout.weights
    if layout.size > WEIGHED_POINTS:
        points, weights = evenly_drawn(layout.weights, WEIGHED_POINTS), np.ones(WEIGHED_POINTS)
    probe = raster.probe(layout.positions(points))
    shares = np.bincount(probe.points.ravel(), (probe.shares * weights[:, None]).ravel(), raster.size)
    return (shares / shares.sum()).astype(np.float32)
