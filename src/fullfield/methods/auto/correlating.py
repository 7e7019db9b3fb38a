"""The folds' errors on the whole field, where validation knows them only on the sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fullfield.basis import Allocate, project
from fullfield.field.passes import Blocks
from fullfield.methods.auto.fitting import HeldOut
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.auto.validation import FoldRun
from fullfield.methods.correlation import Correlation, Stretch, rows_to_keep
from fullfield.reduced.domain import Region

NEARLY_EXACT = 1e-9  # of the energy: an error of 0.003%
FEW_ROWS = 12  # of such errors are kept, as they would double the model for nothing
SMALL_BYTES = 2**27  # a pass over such a field takes a tenth of a second


def correlation_of(
    held_out: HeldOut, blocks: Blocks, for_basis: Allocate | None, for_patterns: Allocate | None
) -> Correlation:
    """Each fold that takes part costs a pass for its basis. They are made one at a time."""
    data = held_out.folds[0].data
    wanted = FEW_ROWS if held_out.unexplained < NEARLY_EXACT else rows_to_keep(data.layout)
    chosen = _shared_out(held_out.runs, wanted, wanted > FEW_ROWS and blocks.field.nbytes <= SMALL_BYTES)
    rows = np.concatenate([run.fold.scored[:count] for run, count in chosen])
    places = np.searchsorted(held_out.rows, rows)
    on_sample = held_out.estimates[Mode.TWO_SIDED][places], data.truth[rows], held_out.std[places]
    stretches = [
        Stretch(run.fold.scored[:count], partial(_estimator, run, count, blocks, for_basis))
        for run, count in chosen
    ]
    correlation = Correlation.learn(blocks, stretches, *on_sample, data.survey.coefficients, for_patterns)
    return correlation.paced_by(data.record)


def _shared_out(runs: list[FoldRun], wanted: int, small: bool) -> list[tuple[FoldRun, int]]:
    """Folds, each with how many of its rows count. A slow error shows best in rows that lie far apart, so a
    `small` field takes them all; another, as few as bring half of the `wanted` rows."""
    counts = np.array([len(run.scored) for run in runs])
    if not small:
        counts = counts[: np.searchsorted(np.cumsum(counts), wanted / 2) + 1]
    counts = np.ceil(counts * min(wanted / counts.sum(), 1)).astype(int)
    return [(run, count) for run, count in zip(runs, counts.tolist(), strict=False) if count]


def _estimator(
    run: FoldRun, count: int, blocks: Blocks, allocate: Allocate | None
) -> Callable[[slice], np.ndarray]:
    fold, blend = run.fold, run.blends[Mode.TWO_SIDED]
    basis = project(blocks.select(fold.train), fold.coefficients[fold.train], fold.domain.varying, allocate)
    domain = replace(fold.domain, basis=basis)
    return lambda points: blend.mean_on(run.scored[:count], Region(domain, points))
