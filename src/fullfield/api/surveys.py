"""The first pass over training data, with whatever cleaning it needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from fullfield import basis
from fullfield.field import Field
from fullfield.field.passes import Blocks, by_points
from fullfield.messages import note
from fullfield.methods.repair import fill, spot_check
from fullfield.methods.repair.filling import is_too_large
from fullfield.methods.repair.outliers import counted, find_outliers, without
from fullfield.reduced.preparing import check_length
from fullfield.reduced.repeats import repeats


@contextmanager
def surveyed(
    field: Field,
    wanted: np.ndarray,
    modes: int,
    seed: int,
    scratch: Path | None = None,
    distinct: bool = False,
    keep_outliers: bool = False,
) -> Iterator[tuple[Blocks, basis.Survey]]:
    """The field ready for passes, with gaps and spurious values repaired, and its survey.

    `distinct` leaves out empty and repeated snapshots.
    """
    with by_points(field, scratch) as blocks:
        if keep_outliers:
            survey, suspect = basis.survey(blocks, wanted, modes, seed), False
        else:
            survey, suspect = _checked_survey(blocks, wanted, modes, seed)
        if distinct and (dropped := _uninformative(survey, field)).any():
            blocks = blocks.select(np.flatnonzero(~dropped))
            check_length(blocks.field)
            survey = basis.survey(blocks, wanted, modes, seed)
        had_gaps = survey.gaps
        if suspect and (gappy := _without_outliers(blocks.field)):
            blocks = Blocks(gappy)
            survey = basis.survey(blocks, wanted, modes, seed)
        if survey.gaps:
            filled = fill(blocks.field, seed=seed)
            if had_gaps:
                share = f"{filled.share:.1%} of its values"
                note(f"{field.source} has gaps ({share}), which are filled from the rest.")
            blocks = Blocks(filled.field)
            survey = replace(basis.survey(blocks, wanted, modes, seed), unfilled=survey)
        yield blocks, survey


def as_truth(field: Field, seed: int) -> Field:
    """Test snapshots, with gaps for their spurious values. They are judged apart from the training data."""
    if is_too_large(field) or not spot_check.suspected_in(field, seed):
        return field
    return _without_outliers(replace(field, source=f"The test part of {field.source}")) or field


def _checked_survey(blocks: Blocks, wanted: np.ndarray, modes: int, seed: int) -> tuple[basis.Survey, bool]:
    """The survey, and whether some patches that it collects on the way seem to have spurious values."""
    patches, points = spot_check.patches(blocks.field, seed), np.unique(wanted)
    survey = basis.survey(blocks, np.union1d(points, patches), modes, seed)
    rows = spot_check.sampled_rows(blocks.field, patches)
    sample = replace(survey, values=survey.values[rows]).at(patches)
    if len(points) < len(survey.points):
        survey = replace(survey, points=points, values=survey.at(points))
    return survey, spot_check.suspected(blocks.field.layout, patches, sample)


def _without_outliers(field: Field) -> Field | None:
    """The field with gaps for its spurious values; None if it stays as it is."""
    if is_too_large(field):
        note(
            f"{field.source} seems to have spurious values, but is too large to repair, so they are kept. "
            "Replace them first with `fullfield repair --outliers`, a stretch of time at once."
        )
        return None
    field = field.loaded()
    outliers = find_outliers(field)
    if not outliers.any():
        return None
    note(f"{counted(field, outliers)}, which are treated as gaps; --keep-outliers takes them as true.")
    return without(field, outliers)


def _uninformative(survey: basis.Survey, field: Field) -> np.ndarray:
    """Whether each snapshot is empty, or a repeat."""
    empty = np.isnan(survey.values).all((1, 2))
    if empty.any():
        note(f"{empty.sum()} snapshots of {field.source} are empty; they are left out.")
    repeated = repeats(survey, field) & ~empty
    if repeated.any():
        note(f"{repeated.sum()} snapshots of {field.source} repeat earlier ones; they are left out.")
    return empty | repeated
