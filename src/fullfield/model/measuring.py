"""The distribution of each quantity, given an estimate and the correlation of its errors.

A mean or an integral is Gaussian, with a closed form. An extreme is taken from draws of the field: that of
the estimate itself would be too mild, as the estimate is smoother than the flow.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtr, ndtri

from fullfield.basis import Basis
from fullfield.field import Layout
from fullfield.methods.correlation import Correlation, as_rms
from fullfield.methods.extremes import Rises
from fullfield.methods.protocol import Estimate, Points, StdParts
from fullfield.model.cubature import NODES, nodes_for
from fullfield.model.quantities import Quantity
from fullfield.numerics.gaussian import TINY

DRAWS = 400  # put a chance within 0.025, and a std within 5%
# A point cannot hold the maximum if, so many std up, it is still under another that is so many down.
REACH_UP, REACH_DOWN = 4, 2
# Error bars that go beyond validation are mere caution, and a maximum may lie anywhere from the estimate's
# own to that of the draws. It is put halfway, with both ends inside its band; see `methods.extremes`.
UNFAMILIAR_GAIN, UNFAMILIAR_ALLOWANCE = 0.5, 0.35
USUAL_RANGE = 2  # times the held-out variance, up to which validation speaks for an error bar
ROUNDING = 1e-6  # of the values in a sum, or of an extreme's range: single precision, after some operations
BASIS_VALUES, FIELD_VALUES = 2**26, 2**24  # in memory at once
FEWEST_ROWS = 32  # to share the work of preparing a block of points
KEPT_TILES = 64  # up to 0.4 GB of patterns or draws, so that a stream need not make them for every row
_QUANTILES = ndtri((np.arange(DRAWS) + 0.5) / DRAWS)  # of a standard Gaussian


@dataclass(frozen=True, eq=False)
class Tile:
    """Up to NODES points of one quantity, all in one block."""

    quantity: Quantity
    points: np.ndarray
    places: np.ndarray  # in the block
    weights: np.ndarray
    usual_error: np.ndarray  # the RMS on held-out snapshots


# For each part of the std that is not nil: its (row, point) size, and what makes its (point, k) shapes.
Terms = dict[str, tuple[np.ndarray, Callable[[], np.ndarray]]]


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
        self._kept_shapes = lru_cache(KEPT_TILES)(self._shapes)

    def __call__(self, estimate: Estimate, rows: np.ndarray) -> dict[str, np.ndarray]:
        """An array along the `rows` for each of the `columns`."""
        batches = np.array_split(rows, -(-len(rows) // self.rows_at_once))
        return dict(zip(self.columns, np.hstack([self._measure(estimate, b) for b in batches]), strict=True))

    def _tiles(self, block: np.ndarray, nodes: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[Tile]:
        for quantity, (points, weights) in zip(self.quantities, nodes, strict=True):
            first, end = np.searchsorted(points, [block[0], block[-1] + 1])
            for start in range(first, end, NODES):
                own = slice(start, min(start + NODES, end))
                usual = self.correlation.usual_error(points[own])[quantity.variable]
                yield Tile(quantity, points[own], np.searchsorted(block, points[own]), weights[own], usual)

    def _measure(self, estimate: Estimate, rows: np.ndarray) -> np.ndarray:
        totals: dict[str, _Sum | _Extreme] = {
            q.name: _Sum(q, len(rows)) if q.is_linear else _Extreme(q, len(rows), self.correlation.rises)
            for q in self.quantities
        }
        for points, tiles in self.blocks:
            mean, std = estimate.mean(rows, points), estimate.std_parts(rows, points)
            for tile in tiles:
                own = np.s_[:, tile.quantity.variable, tile.places]
                sizes = {part: size[own] for part, size in std._asdict().items() if size is not None}
                sizes["validated"] = as_rms(sizes["validated"], tile.usual_error)
                terms: Terms = {part: (sizes[part], partial(self._kept_shapes, tile, part)) for part in sizes}
                totals[tile.quantity.name].add(mean[own], terms, tile)
        return np.vstack([total.summary(estimate, rows) for total in totals.values()])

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


class _Sum:
    def __init__(self, quantity: Quantity, rows: int) -> None:
        self.quantity, self.value, self.magnitude = quantity, np.zeros(rows), np.zeros(rows)
        self.loadings: dict[str, np.ndarray] = {}  # (row, k): what each pattern of a part adds

    def add(self, mean: np.ndarray, terms: Terms, tile: Tile) -> None:
        self.value += mean @ tile.weights
        self.magnitude += abs(mean) @ abs(tile.weights)
        for part, (size, patterns) in terms.items():
            self.loadings[part] = self.loadings.get(part, 0) + (size * tile.weights) @ patterns()

    def summary(self, estimate: Estimate, rows: np.ndarray) -> list[np.ndarray]:
        std = np.linalg.norm(np.column_stack([*self.loadings.values(), ROUNDING * self.magnitude]), axis=1)
        limit = self.quantity.limit
        return [self.value, std, *([] if limit is None else [ndtr((self.value - limit) / (std + TINY))])]


class _Extreme:
    """A minimum is the maximum of the negative."""

    def __init__(self, quantity: Quantity, rows: int, rises: Rises) -> None:
        side = 0 if quantity.operation == "max" else 1
        self.quantity, self.sign = quantity, (1, -1)[side]
        self.gain, self.allowance = (part[side, quantity.variable] for part in rises)
        self.highest = np.full((rows, DRAWS), -np.inf)
        self.of_estimate, self.floor = np.full((2, rows), -np.inf)
        self.variances = {part: np.zeros(rows) for part in StdParts._fields}  # summed over the points
        self.usual_variance = 0.0

    def add(self, mean: np.ndarray, terms: Terms, tile: Tile) -> None:
        squares = {part: np.square(size) for part, (size, _) in terms.items()}
        for part, square in squares.items():
            self.variances[part] += square.sum(1)
        self.usual_variance += np.square(tile.usual_error, dtype=float).sum()
        mean, std = self.sign * mean, np.sqrt(sum(squares.values()))
        self.of_estimate = np.maximum(self.of_estimate, mean.max(1))
        self.floor = np.maximum(self.floor, (mean - REACH_DOWN * std).max(1))
        possible = mean + REACH_UP * std >= self.floor[:, None]
        for row in np.flatnonzero(possible.any(1)):
            own = np.flatnonzero(possible[row])
            # From the highest, so that a large offset costs no digits.
            top = mean[row, own].max()
            values = (mean[row, own] - top)[:, None]
            for size, draws in terms.values():
                values = values + size[row, own, None] * draws()[own]
            np.maximum(self.highest[row], values.max(0).astype(float) + top, out=self.highest[row])

    def summary(self, estimate: Estimate, rows: np.ndarray) -> list[np.ndarray]:
        variance = sum(self.variances.values())
        validated = self.variances["validated"].clip(max=USUAL_RANGE * self.usual_variance)
        shares = np.array([validated, self.variances["unread"]]) / (variance + TINY)
        unfamiliar = 1 - shares.sum(0)
        # The flow's own scales need not be as far from Gaussian as the errors were.
        gain = [self.gain, (self.gain + 1) / 2] @ shares + UNFAMILIAR_GAIN * unfamiliar
        allowance = np.maximum(self.allowance, UNFAMILIAR_ALLOWANCE * unfamiliar)

        lower, upper = estimate.bounds_in_force(rows, self.quantity.variable)
        own, draws = self.sign * self.of_estimate[:, None], self.sign * self.highest
        size = np.sqrt(np.square(draws.clip(lower, upper) - own).mean(1))
        draws += ((gain - 1) * (draws - own).mean(1))[:, None] + (allowance * size)[:, None] * _QUANTILES
        draws = draws.clip(lower, upper)
        value, limit = draws.mean(1), self.quantity.limit
        std = np.hypot(draws.std(1), ROUNDING * (abs(value) + np.sqrt(variance)))
        return [value, std, *([] if limit is None else [(draws > limit).mean(1)])]


def _nodes(quantity: Quantity, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    if not quantity.is_linear:
        return quantity.points, quantity.sizes
    weights = quantity.sizes / (quantity.sizes.sum() if quantity.operation == "mean" else 1)
    return nodes_for(basis, quantity.variable, quantity.points, weights)


def _as_points(block: np.ndarray) -> Points:
    """A range needs no copy of the basis."""
    return slice(int(block[0]), int(block[-1]) + 1) if np.ptp(block) < len(block) else block
