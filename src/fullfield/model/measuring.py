"""Measuring quantities: an estimate and the correlation of its errors, taken through their regions."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fullfield.basis import Basis
from fullfield.field import Layout
from fullfield.methods.correlation import Correlation, as_rms
from fullfield.methods.protocol import Estimate, Points, StdParts
from fullfield.model.cubature import nodes_for
from fullfield.model.quantities import Quantity
from fullfield.model.totals import DRAWS, Extreme, OnTile, Sum, Tile
from fullfield.numerics.holdout import BAND

TILE_POINTS = 4096  # their draws take 6.5 MB
KEPT_TILES = 64  # of patterns or draws, so that a stream need not make them for every row
BASIS_VALUES, FIELD_VALUES = 2**26, 2**24  # in memory at once
FEWEST_ROWS = 32  # to share the work of preparing a block of points


class Gauge:
    """Measures some quantities in any rows of any estimate of one model."""

    def __init__(
        self,
        quantities: list[Quantity],
        layout: Layout,
        basis: Basis,
        correlation: Correlation,
        seed: int,
        live: bool = False,
    ) -> None:
        """A `live` one is given single rows, so it takes all its points at once."""
        self.quantities, self.basis, self.correlation, self.seed = quantities, basis, correlation, seed
        self.columns = {name: attrs for q in quantities for name, attrs in q.columns(layout).items()}
        variables = len(layout.variables)
        length = layout.size if live else BASIS_VALUES // (variables * max(basis.rank, FEWEST_ROWS))
        nodes = [_nodes(quantity, basis) for quantity in quantities]
        wanted = np.unique(np.concatenate([points for points, _ in nodes]))
        blocks = [wanted[start : start + length] for start in range(0, len(wanted), length)]
        self.blocks = [(_as_points(block), list(self._tiles(block, nodes))) for block in blocks]
        self.rows_at_once = max(FIELD_VALUES // max(variables * len(blocks[0]), DRAWS * len(quantities)), 1)
        self.field_points = layout.size
        self._kept: dict[tuple[Tile, str], np.ndarray] = {}

    def __call__(self, estimate: Estimate, rows: np.ndarray) -> dict[str, np.ndarray]:
        """An array along the `rows` for each of the `columns`."""
        batches = np.array_split(rows, -(-len(rows) // self.rows_at_once))
        return dict(zip(self.columns, np.hstack([self._measure(estimate, b) for b in batches]), strict=True))

    def _tiles(self, block: np.ndarray, nodes: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[Tile]:
        for quantity, (points, weights) in zip(self.quantities, nodes, strict=True):
            first, end = np.searchsorted(points, [block[0], block[-1] + 1])
            for start in range(first, end, TILE_POINTS):
                own = slice(start, min(start + TILE_POINTS, end))
                usual = self.correlation.usual_error(points[own])[quantity.variable]
                yield Tile(quantity, points[own], np.searchsorted(block, points[own]), weights[own], usual)

    def _measure(self, estimate: Estimate, rows: np.ndarray) -> np.ndarray:
        count, rises = len(rows), self.correlation.rises
        totals: dict[str, Sum | Extreme] = {
            q.name: Sum(count) if q.is_linear else Extreme(count, q, rises, self.field_points)
            for q in self.quantities
        }
        for points, tiles in self.blocks:
            mean, std = estimate.mean(rows, points), estimate.std_parts(rows, points)
            disputed = estimate.disputed_std(rows, points)
            for tile in tiles:
                totals[tile.quantity.name].add(self._on_tile(tile, mean, std, disputed), tile)
        found = (
            totals[q.name].distribution(*estimate.bounds_in_force(rows, q.variable)) for q in self.quantities
        )
        return np.vstack([own.columns(q.limit) for own, q in zip(found, self.quantities, strict=True)])

    def _on_tile(self, tile: Tile, mean: np.ndarray, std: StdParts, disputed: np.ndarray | None) -> OnTile:
        own = np.s_[..., tile.quantity.variable, tile.places]
        sizes = {part: size[own] for part, size in std._asdict().items() if size is not None}
        sizes["validated"] = as_rms(sizes["validated"], tile.usual_error)
        up, down = (0, 0) if disputed is None else BAND * disputed[own]
        values = mean[own]
        return OnTile(values, sizes, partial(self._kept_shapes, tile), np.array([values + up, values - down]))

    def _kept_shapes(self, tile: Tile, part: str) -> np.ndarray:
        """The first ones are kept. Tiles are taken in turn, so the latest would never be met again."""
        shapes = self._kept.get((tile, part))
        if shapes is None:
            shapes = self._shapes(tile, part)
            if len(self._kept) < KEPT_TILES:
                self._kept[tile, part] = shapes
        return shapes

    def _shapes(self, tile: Tile, part: str) -> np.ndarray:
        """(point, k), of unit variance: the patterns of that part or, for an extreme, draws of them."""
        if part == "validated":
            patterns = self.correlation.like_errors(tile.points)[:, tile.quantity.variable].T
        elif part == "unread":
            patterns = self.correlation.like_flow(self.basis, tile.points)[:, tile.quantity.variable].T
        else:
            patterns = np.ones((len(tile.points), 1), self.basis.dtype)
        if tile.quantity.is_linear:
            return patterns.astype(float)
        generator = np.random.default_rng([self.seed, StdParts._fields.index(part)])
        half = patterns @ generator.standard_normal((patterns.shape[1], DRAWS // 2), np.float32)
        return np.hstack([half, -half])  # in pairs, so that they have no bias


def _nodes(quantity: Quantity, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    if not quantity.is_linear:
        return quantity.points, quantity.sizes
    weights = quantity.sizes / (quantity.sizes.sum() if quantity.operation == "mean" else 1)
    return nodes_for(basis, quantity.variable, quantity.points, weights)


def _as_points(block: np.ndarray) -> Points:
    """A range needs no copy of the basis."""
    return slice(int(block[0]), int(block[-1]) + 1) if np.ptp(block) < len(block) else block
