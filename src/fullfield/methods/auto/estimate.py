"""From the experts' compact outputs to values and error bars on any points."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fullfield.basis import Basis, Patch, gains_of, product
from fullfield.field import Layout
from fullfield.methods.auto.local import Local, Sites, View
from fullfield.methods.auto.periodic import Periodic
from fullfield.methods.protocol import Points, Record
from fullfield.threads import each

TILE_VALUES = 2**18  # channels × sites in one tile of the local expert, to stay in cache
KEPT_BYTES = 2**29  # of tiles, so that a stream need not build them for every row


@dataclass(frozen=True)
class Decoder:
    basis: Basis
    scales: np.ndarray  # each variable's fluctuation RMS
    truncation: np.ndarray  # by variable: the share of the variance that new snapshots have outside the basis
    layout: Layout
    local: Local | None
    periodic: Periodic | None

    @cached_property
    def gains(self) -> np.ndarray:
        return gains_of(self.scales)

    def unseen(self, rows: np.ndarray, variable: np.ndarray) -> np.ndarray:
        """The variance that the modes cannot represent, from the basis at some sites."""
        return np.square(rows[-1]) + self.truncation[variable] * np.square(rows[-2])

    def region(self, points: Points) -> "Region":
        """The last region is kept, as a stream asks for the same one again and again."""
        last: Region | None = self.__dict__.get("_region")
        both_ranges = last and isinstance(points, slice) and isinstance(last.points, slice)
        if not (last and (last.points == points if both_ranges else last.points is points)):
            last = self.__dict__["_region"] = Region(self, points)
        return last


@dataclass(frozen=True)
class Region:
    """What decoding needs on some points, built on first use."""

    decoder: Decoder
    points: Points
    kept: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def patch(self) -> Patch:
        return self.decoder.basis.at(self.points)

    def turned(self, rotation: np.ndarray) -> np.ndarray:
        """Squares that, weighted by a row's variances, sum to its error variance."""
        if id(rotation) not in self.kept:
            patch, variable = self.patch, np.arange(len(self.decoder.scales))[:, None]
            squares = np.empty_like(patch.rows[1:])
            np.square(product(rotation.T, patch.modes), out=squares[:-2])
            # Rounding of the output is an error too, and the NaN of a masked mean masks the bars.
            squares[-2] = self.decoder.unseen(patch.rows, variable) + np.square(np.spacing(patch.mean))
            squares[-1] = np.square(patch.spread) * 0.8 + 0.2 * np.square(self.decoder.scales)[:, None]
            self.kept[id(rotation)] = squares
        return self.kept[id(rotation)]

    def tiles(self) -> Iterator[tuple[slice, View]]:
        decoder, local, rows = self.decoder, self.decoder.local, self.patch.rows
        assert local
        layout, gains = decoder.layout, decoder.gains[:, None].astype(rows.dtype)
        length = max(TILE_VALUES // (len(local.channels) * len(gains)), 256)
        for start in range(0, rows.shape[2], length):
            tile = slice(start, start + length)
            if not (view := self.kept.get(start)):
                shifted = layout.beside(self._indices[tile], local.kernel.shift)
                beside = decoder.basis.at(shifted.ravel()).modes * gains
                beside = beside.reshape(*beside.shape[:2], *shifted.shape)
                positions = layout.positions(self._indices[tile])
                view = local.view(Sites.on_points(rows[:, :, tile] * gains, beside, positions))
            if 12 * len(local.channels) * rows[0].size <= KEPT_BYTES:
                self.kept[start] = view
            yield tile, view

    @cached_property
    def _indices(self) -> np.ndarray:
        points = self.points
        return np.arange(*points.indices(self.decoder.layout.size)) if isinstance(points, slice) else points

    @cached_property
    def _lines(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The whole lines through the points, and the points' places among them, unless they fill them."""
        assert self.decoder.periodic
        axis, points = self.decoder.periodic.axis, self._indices
        first, place = axis.split(points)
        starts, line = np.unique(first, return_inverse=True)
        lines = axis.lines(starts)
        return lines, None if np.array_equal(lines.ravel(), points) else line * axis.count + place

    def along_lines(self, coefficients: np.ndarray) -> np.ndarray:
        periodic, (lines, index) = self.decoder.periodic, self._lines
        assert periodic
        basis = self.decoder.basis
        values = np.empty((coefficients.shape[2], len(periodic.odd), *lines.shape), basis.rows.dtype)
        length = max(2**22 // (basis.rank * lines.shape[1] * len(periodic.odd)), 16)

        def expand(start: int) -> None:
            points = lines[start : start + length].ravel()
            rows = basis.at(
                slice(points[0], points[-1] + 1) if (np.diff(points) == 1).all() else points
            ).rows[:-2]
            rows = rows.reshape(*rows.shape[:2], -1, lines.shape[1])
            values[:, :, start : start + length] = periodic.expand(
                coefficients, periodic.transform(rows), rows[-1]
            )

        each(expand, range(0, len(lines), length))
        flat = values.reshape(*values.shape[:2], -1)
        return flat if index is None else flat[:, :, index]


@dataclass(frozen=True)
class Terms:
    """For each row, with the experts' weights already applied to the first two."""

    coefficients: np.ndarray
    variance: np.ndarray  # of the coefficients, along the axes of a rotation
    excess: np.ndarray  # see `Conditions`
    calibration: np.ndarray
    local: np.ndarray  # that expert's weight
    growth: np.ndarray
    periodic: np.ndarray  # that expert's weight


@dataclass(frozen=True)
class Blend:
    decoder: Decoder
    rotation: np.ndarray
    terms: Terms
    set_aside: np.ndarray
    unfamiliar: np.ndarray
    completed: Record | None = None  # readings for the local and periodic experts; it ends with these rows
    missing: np.ndarray | None = None
    causal: bool = False

    def mean(self, rows: np.ndarray, points: Points) -> np.ndarray:
        region, terms, record = self.decoder.region(points), self.terms, self.completed
        if record is None:
            return region.patch.expand(terms.coefficients[rows])
        own = rows - len(self.unfamiliar)
        weight = terms.periodic[rows].astype(region.patch.rows.dtype)
        values = region.patch.expand(terms.coefficients[rows], 1 - weight)
        if self.decoder.periodic and weight.any():
            waves = region.along_lines(
                self.decoder.periodic.coefficients(record, record.times[own], self.causal)
            )
            waves *= weight[:, None, None]
            values += waves
        if terms.local[rows].any():
            assert self.decoder.local
            pulls = np.nan_to_num(record.values[own]) @ self.decoder.local.precision * terms.local[rows, None]
            for tile, view in region.tiles():
                swing = (pulls.astype(np.float32) @ view.cross).reshape(values[:, :, tile].shape)
                values[:, :, tile] += swing * self.decoder.scales[:, None].astype(np.float32)
        return values

    def std(self, rows: np.ndarray, points: Points) -> np.ndarray:
        region, terms = self.decoder.region(points), self.terms
        modal = 1 - terms.local[rows]
        weights = np.column_stack([terms.variance[rows], modal, modal * terms.excess[rows]])
        variance = product(weights, region.turned(self.rotation))
        if terms.local[rows].any():
            assert self.missing is not None
            weight = (terms.local[rows] * terms.growth[rows])[:, None, None] * np.square(self.decoder.scales)[
                :, None
            ]
            for tile, view in region.tiles():
                variance[:, :, tile] += weight * view.variance(self.missing[rows]).reshape(
                    variance[:, :, tile].shape
                )
        variance *= terms.calibration[rows, :, None].astype(variance.dtype)
        return np.sqrt(variance, out=variance)
