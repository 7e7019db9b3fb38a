"""A quantity's distribution in some rows, gathered over its region tile by tile.

A mean or an integral is Gaussian, with a closed form. An extreme is taken from draws of the field: that of
the estimate itself would be too mild, as the estimate is smoother than the flow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fullfield.methods.extremes import Rises
from fullfield.methods.protocol import StdParts
from fullfield.model.quantities import Quantity
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.holdout import BAND, COVERAGE

DRAWS = 400  # put a chance within 0.025, and a std within 5%
# A point cannot hold the maximum if, so many std up, it is still under another that is so many down.
REACH_UP, REACH_DOWN = 4, 2
# Error bars that go beyond validation are mere caution, and a maximum may lie anywhere from the estimate's
# own to that of the draws. It is put halfway, with both ends inside its band.
UNFAMILIAR_GAIN, UNFAMILIAR_ALLOWANCE = 0.5, 0.35
VALIDATED_UP_TO = 2  # times the held-out variance
PRECISION = 1e-6  # relative: single precision, after some operations


@dataclass(frozen=True, eq=False)
class Tile:
    """Some points of one quantity, all in one block."""

    quantity: Quantity
    points: np.ndarray
    places: np.ndarray  # in the block
    weights: np.ndarray
    usual_error: np.ndarray  # the RMS on held-out snapshots


class OnTile(NamedTuple):
    """An estimate, as (row, point) arrays."""

    mean: np.ndarray
    sizes: dict[str, np.ndarray]  # each of the `StdParts` that is not nil
    shapes: Callable[[str], np.ndarray]  # of such a part, (point, k): its patterns or, for an extreme, draws
    if_disputed_hold: np.ndarray  # (2, row, point): the field if the high ones are true, and if the low are


class Distribution(NamedTuple):
    value: np.ndarray
    std: np.ndarray
    exceeds: Callable[[float], np.ndarray]
    if_disputed_hold: np.ndarray  # (2, row): how far the value would move

    def columns(self, limit: float | None) -> list[np.ndarray]:
        """The value follows the sensors that agree. As for the field, the band reaches what a disputed one
        would make of it; so that counts as being about as likely as what lies outside the band."""
        shifts = self.if_disputed_hold
        std = np.hypot(self.std, abs(shifts).max(0) / BAND)
        if limit is None:
            return [self.value, std]
        chance, doubt = self.exceeds(limit), (1 - COVERAGE) * (shifts != 0)
        return [self.value, std, chance + (doubt * ((self.value + shifts > limit) - chance)).sum(0)]


class Sum:
    def __init__(self, rows: int) -> None:
        self.value, self.magnitude, self.disputed = np.zeros(rows), np.zeros(rows), np.zeros((2, rows))
        self.loadings: dict[str, np.ndarray] = {}  # (row, k): what each pattern of a part adds

    def add(self, found: OnTile, tile: Tile) -> None:
        self.value += found.mean @ tile.weights
        self.magnitude += (abs(found.mean) + found.sizes["validated"]) @ abs(tile.weights)
        self.disputed += (found.if_disputed_hold - found.mean) @ tile.weights
        for part, size in found.sizes.items():
            self.loadings[part] = self.loadings.get(part, 0) + (size * tile.weights) @ found.shapes(part)

    def distribution(self, lower: np.ndarray, upper: np.ndarray) -> Distribution:
        """The estimate keeps the bounds, so its sum does."""
        from scipy.special import ndtr

        std = np.linalg.norm(np.column_stack([*self.loadings.values(), PRECISION * self.magnitude]), axis=1)
        return Distribution(self.value, std, lambda limit: ndtr((self.value - limit) / std), self.disputed)


class Extreme:
    """A minimum is the maximum of the negative. See `methods.extremes` for the gain and the allowance."""

    def __init__(self, rows: int, quantity: Quantity, rises: Rises, field_points: int) -> None:
        side = 0 if quantity.operation == "max" else 1
        self.sign = (1, -1)[side]
        self.gain, self.allowance = (part[side, quantity.variable] for part in rises)
        self.extent = len(quantity.points) / field_points
        self.highest, self.disputed = np.full((rows, DRAWS), -np.inf), np.full((2, rows), -np.inf)
        self.of_estimate, self.floor = np.full((2, rows), -np.inf)
        self.variances = {part: np.zeros(rows) for part in StdParts._fields}  # summed over the points
        self.usual_variance = 0.0

    def add(self, found: OnTile, tile: Tile) -> None:
        squares = {part: np.square(size) for part, size in found.sizes.items()}
        for part, square in squares.items():
            self.variances[part] += square.sum(1)
        self.usual_variance += np.square(tile.usual_error, dtype=float).sum()
        mean, std = self.sign * found.mean, np.sqrt(sum(squares.values()))
        self.of_estimate = np.maximum(self.of_estimate, mean.max(1))
        self.disputed = np.maximum(self.disputed, (self.sign * found.if_disputed_hold).max(2))
        self.floor = np.maximum(self.floor, (mean - REACH_DOWN * std).max(1))
        possible = mean + REACH_UP * std >= self.floor[:, None]
        draws = {part: found.shapes(part) for part in found.sizes if possible.any()}
        for row in np.flatnonzero(possible.any(1)):
            own = np.flatnonzero(possible[row])
            top = mean[row, own].max()  # counting from there, a large offset costs no digits
            values = (mean[row, own] - top)[:, None]
            for part, size in found.sizes.items():
                values = values + size[row, own, None] * draws[part][own]
            np.maximum(self.highest[row], values.max(0).astype(float) + top, out=self.highest[row])

    def distribution(self, lower: np.ndarray, upper: np.ndarray) -> Distribution:
        """draws + (gain − 1) × their mean rise + allowance × their RMS rise × a Gaussian, within bounds."""
        from scipy.special import ndtri

        gain, allowance = self._calibration()
        gaussian = ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
        own, draws = self.sign * self.of_estimate[:, None], self.sign * self.highest
        size = np.sqrt(np.square(draws.clip(lower, upper) - own).mean(1))
        draws += ((gain - 1) * (draws - own).mean(1))[:, None] + (allowance * size)[:, None] * gaussian
        draws = draws.clip(lower, upper)
        value = draws.mean(1)
        std = np.hypot(draws.std(1), PRECISION * (abs(value) + np.sqrt(self.variances["validated"])))
        # A disputed reading speaks for one place, so it can add an extreme but cannot take one away.
        shifts = self.sign * (self.disputed - self.of_estimate).clip(0)
        return Distribution(value, std, lambda limit: (draws > limit).mean(1), shifts)

    def _calibration(self) -> tuple[np.ndarray, np.ndarray]:
        """The gain and the allowance of each row, by the shares of its variance.

        The gain was measured on the whole field, with all readings. For a small region, or for the flow's own
        scales, it goes halfway to 1; the allowance spans the rest of the way.
        """
        variance = sum(self.variances.values()) + TINY
        validated = self.variances["validated"].clip(max=VALIDATED_UP_TO * self.usual_variance) / variance
        unread = self.variances["unread"] / variance
        unfamiliar, halfway = 1 - validated - unread, (self.gain + 1) / 2
        in_region = halfway + self.extent * (self.gain - halfway)
        gain = validated * in_region + unread * halfway + unfamiliar * UNFAMILIAR_GAIN
        return gain, np.maximum(self.allowance, UNFAMILIAR_ALLOWANCE * unfamiliar)
