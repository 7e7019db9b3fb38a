"""How errors go together in space and time, which error bars alone cannot say.

    error = validated × (field like the held-out errors) + unread × (field like the flow) + common × (number)

The three factors are the parts of an estimate's std; see `protocol.StdParts`. The fields have unit variance
at each point: each is a `Surrogate` in time, times some patterns in space.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fullfield.basis import Allocate, Basis, product
from fullfield.field import Layout
from fullfield.field.passes import Blocks
from fullfield.io.output import uninterrupted
from fullfield.messages import track
from fullfield.methods.extremes import Rises
from fullfield.methods.protocol import Points, Tree
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.surrogate import Surrogate
from fullfield.sensors.record import Record

# Held-out snapshots whose errors are kept: as many as fit in so many values, within these counts.
KEPT_VALUES = 2**23
KEPT_ROWS = 64, 600
NEGLIGIBLE = 1e-3  # the share of their variance that the patterns leave out
EDGE = 8  # rows over which a stretch fades in and out, so that its ends add no high frequencies
# A std is made for its 95% band. The errors' own RMS may differ, and is followed within these factors.
RMS_RANGE = 0.9, 1.1
FLOW_ROWS = 1000  # of the training's coefficients, as the example of how the flow evolves


class Stretch(NamedTuple):
    """Held-out snapshots, and what one model makes of them."""

    rows: np.ndarray
    # Makes a function from points to (row, variable, point). It may fill the memory, so is made on demand.
    estimator: Callable[[], Callable[[slice], np.ndarray]]


def as_rms(std: np.ndarray, usual_error: np.ndarray) -> np.ndarray:
    """The size to draw errors with, where the held-out ones had that RMS."""
    return np.clip(usual_error, RMS_RANGE[0] * std, RMS_RANGE[1] * std)


def rows_to_keep(layout: Layout) -> int:
    return int(np.clip(KEPT_VALUES // (layout.size * len(layout.variables)), *KEPT_ROWS))


@dataclass(frozen=True, eq=False)
class Correlation:
    errors: Surrogate
    patterns: Any  # (column of `errors`, variable, point), in memory or in a Zarr store
    flow: Surrogate  # its patterns are the basis's modes
    rises: Rises

    @classmethod
    def learn(
        cls,
        blocks: Blocks,
        stretches: Sequence[Stretch],
        estimate: np.ndarray,
        truth: np.ndarray,
        std: np.ndarray,
        coefficients: np.ndarray,
        allocate: Allocate | None = None,
    ) -> Self:
        """`estimate`, `truth` and `std` are those of the stretches' rows, in order, on a sample of points.
        `coefficients` are those of the basis in training."""
        field = blocks.field
        fading = np.concatenate([_fading(len(stretch.rows), field.step) for stretch in stretches])
        weights = fading / np.linalg.norm(fading) / _row_sizes(std)
        errors = np.nan_to_num(truth - estimate) * weights[:, None, None].astype(estimate.dtype)
        like_errors = _of_unit_variance(errors)
        example = _leading_series(like_errors)
        rises = Rises.learn(estimate, truth, as_rms(std, _norm(errors)), like_errors)
        shape = example.shape[1], len(field.layout.variables), field.layout.size
        patterns = (
            allocate(shape, field.dtype, blocks.ranges[0].stop) if allocate else np.zeros(shape, field.dtype)
        )
        ends = np.cumsum([len(stretch.rows) for stretch in stretches])
        projections = np.split((example.T * weights).astype(field.dtype), ends[:-1], axis=1)
        for stretch, projection in zip(stretches, projections, strict=True):
            _add_errors(patterns, projection, blocks.select(stretch.rows), stretch.estimator())
        coefficients = coefficients[: max(FLOW_ROWS, 2 * coefficients.shape[1])]
        flow = _nearest_orthonormal(coefficients * _fading(len(coefficients), field.step)[:, None])
        in_time = partial(Surrogate.of, step=field.step)
        return cls(in_time(example), patterns, in_time(flow), rises)

    def paced_by(self, record: Record) -> Self:
        """With the spectrum of the readings, for whatever happens between snapshots that are far apart."""
        errors, flow = (part.paced_by(record.values, record.step) for part in (self.errors, self.flow))
        return replace(self, errors=errors, flow=flow)

    def usual_error(self, points: Points) -> np.ndarray:
        """(variable, point): the RMS of the held-out errors."""
        return _norm(self.patterns[:, :, points])

    def like_errors(self, points: Points) -> np.ndarray:
        return _of_unit_variance(self.patterns[:, :, points])

    @staticmethod
    def like_flow(basis: Basis, points: Points) -> np.ndarray:
        return _of_unit_variance(np.nan_to_num(basis.at(points).modes))

    def to_tree(self) -> Tree:
        series = {
            name: {"example": part.example, "step": part.step, "colour": part.colour}
            for name, part in (("errors", self.errors), ("flow", self.flow))
        }
        return series | {
            "patterns": self.patterns,
            "rises": {"gain": self.rises.gain, "allowance": self.rises.allowance},
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        errors, flow = (
            Surrogate(part["example"], part["step"], part["colour"])
            for part in (tree["errors"], tree["flow"])
        )
        return cls(errors, tree["patterns"], flow, Rises(tree["rises"]["gain"], tree["rises"]["allowance"]))


def _add_errors(
    patterns: Any, projection: np.ndarray, truth: Blocks, estimate: Callable[[slice], np.ndarray]
) -> None:
    for points in track(truth.ranges, "Measuring the errors", len(truth.ranges)):
        errors = np.stack(truth.read(points), 1) - estimate(points)
        errors[np.isnan(errors)] = 0
        with uninterrupted():
            patterns[:, :, points] += product(projection, errors)


def _fading(count: int, step: float) -> np.ndarray:
    """A factor for each row of a stretch; 1 for independent cases."""
    edge = min(EDGE, count // 4) if step > 0 else 0
    from_end = np.minimum(np.arange(count), np.arange(count)[::-1])
    return np.sin(np.pi / 2 * ((from_end + 1) / (edge + 1)).clip(max=1)) ** 2


def _row_sizes(std: np.ndarray) -> np.ndarray:
    """Each row's expected error beside the usual one, so that a few hard rows do not set the patterns."""
    variance = np.square(np.nan_to_num(std), dtype=float).mean(2)
    usual = variance.mean(0)
    return np.sqrt(np.divide(variance, usual, out=np.ones_like(variance), where=usual > 0).mean(1)) + TINY


def _leading_series(errors: np.ndarray) -> np.ndarray:
    """Their POD in time."""
    flat = errors.reshape(len(errors), -1).astype(float)
    energy, vectors = np.linalg.eigh(flat @ flat.T)
    needed = max((np.cumsum(energy) > NEGLIGIBLE * energy.sum()).sum(), 1)
    return vectors[:, ::-1][:, :needed]


def _nearest_orthonormal(columns: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    return left @ right


def _of_unit_variance(patterns: np.ndarray) -> np.ndarray:
    """Scaled so that their squares sum to one at each site, unless all are zero there."""
    return patterns / _norm(patterns).clip(np.finfo(patterns.dtype).tiny)


def _norm(patterns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("k...,k...->...", patterns, patterns, dtype=float)).astype(patterns.dtype)
