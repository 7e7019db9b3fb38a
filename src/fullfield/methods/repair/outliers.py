"""Finding the spurious values of a field, such as the false vectors of PIV."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from fullfield.field import Field
from fullfield.messages import listing, track
from fullfield.methods.repair.local import coordinates
from fullfield.methods.repair.modes import as_parts
from fullfield.methods.repair.neighbours import Neighbours
from fullfield.methods.repair.population import MOST, Evidence
from fullfield.methods.repair.spikes import spikes, standardised

FALSE_ZEROS = 0.2  # of them stand out even where the mean is zero; of true zeros, next to none do


def find_outliers(field: Field, *, rare: bool = False) -> np.ndarray:
    """Whether each (time, variable, point) value is spurious. The field is read into memory.

    None is unless the field has a population of them, or the `rare`, blatant ones are wanted too.
    """
    columns = field.read()
    found = np.zeros((len(field), len(columns), field.layout.size), bool)
    alive = np.flatnonzero(np.any([~np.isnan(values).all(0) for values in columns], 0))
    neighbours = Neighbours.of(coordinates(field.layout, alive))
    if neighbours is None:
        return found
    evidence = [
        Evidence.of(spikes(standardised(values.take(alive, 1), neighbours), neighbours), neighbours)
        for values in track(columns, "Looking for spurious values", len(columns))
    ]
    spoilt = np.any([own.outlying & own.populous for own in evidence], 0)
    for v, own in enumerate(evidence):
        # A population in one variable shows the data to be raw, so the others need less proof.
        if _mostly_among(own.outlying, spoilt) or (spoilt.any() and own.blatant.any()):
            found[:, v, alive] = own.outlying
            found[:, v] |= _false_zeros(columns[v], found[:, v])
        elif rare:
            found[:, v, alive] = own.blatant
    return _whole_vectors(found) & ~np.stack([np.isnan(values) for values in columns], 1)


def _mostly_among(some: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.count_nonzero(some & others) > MOST * np.count_nonzero(some))


def _false_zeros(values: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Where many exact zeros are spurious, zero stands for "no vector", and the rest are spurious too."""
    zeros = values == 0
    zeros &= zeros.mean(0) < MOST  # not a wall
    return zeros & (np.count_nonzero(zeros & found) > FALSE_ZEROS * np.count_nonzero(zeros))


def _whole_vectors(found: np.ndarray) -> np.ndarray:
    """Where two variables mostly fail together, one that looks right beside a wrong one does so by chance."""
    whole = found.copy()
    for v, other in permutations(range(found.shape[1]), 2):
        if _mostly_among(found[:, v], found[:, other]):
            whole[:, other] |= found[:, v]
            whole[:, v] |= found[:, other]
    return whole


def counted(field: Field, outliers: np.ndarray) -> str:
    """The start of a note."""
    names = np.array(field.layout.variables)[outliers.any((0, 2))]
    share = f"{100 * outliers.mean():.3g}%"
    return f"{field.source} has {outliers.sum():,} spurious value(s) of {listing(names)} ({share})"


def without(field: Field, outliers: np.ndarray) -> Field:
    """The field with gaps in their place."""
    values = np.stack(field.read(), 1, dtype=field.dtype)
    values[outliers] = np.nan
    return replace(field, parts=as_parts(field.layout, values))
