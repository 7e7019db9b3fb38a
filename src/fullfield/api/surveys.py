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
) -> Iterator[tuple[Blocks, basis.Survey]]:
    """The field ready for passes, with gaps repaired, and its survey.

    `distinct` leaves out empty and repeated snapshots.
    """
    with by_points(field, scratch) as blocks:
        survey = basis.survey(blocks, wanted, modes, seed)
        if distinct and (dropped := _uninformative(survey, field)).any():
            blocks = replace(blocks, field=blocks.field.select(np.flatnonzero(~dropped)))
            check_length(blocks.field)
            survey = basis.survey(blocks, wanted, modes, seed)
        if survey.gaps:
            from fullfield.methods.repair import fill

            filled = fill(blocks.field, seed=seed)
            note(
                f"{field.source} has gaps ({filled.share:.1%} of its values), which are filled from the rest."
            )
            blocks = Blocks(filled.field)
            survey = replace(basis.survey(blocks, wanted, modes, seed), unfilled=survey)
        yield blocks, survey


def _uninformative(survey: basis.Survey, field: Field) -> np.ndarray:
    """Whether each snapshot is empty, or a repeat."""
    empty = np.isnan(survey.values).all((1, 2))
    if empty.any():
        note(f"{empty.sum()} snapshots of {field.source} are empty; they are left out.")
    repeated = repeats(survey, field) & ~empty
    if repeated.any():
        note(f"{repeated.sum()} snapshots of {field.source} repeat earlier ones; they are left out.")
    return empty | repeated
