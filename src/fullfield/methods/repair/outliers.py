"""Finding the spurious values of a field, such as the false vectors of PIV."""

from dataclasses import replace
from itertools import compress, permutations

import numpy as np

from fullfield.field import Field
from fullfield.messages import listing, track
from fullfield.methods.repair.local import coordinates
from fullfield.methods.repair.modes import as_parts
from fullfield.methods.repair.neighbourhoods import Neighbourhoods
from fullfield.methods.repair.population import LARGEST_CLUSTER, MOST, Evidence, clusters
from fullfield.methods.repair.spikes import standardised
from fullfield.methods.repair.vectors import are_components

FALSE_ZEROS = 0.2  # of them stand out even where the mean is zero; of true zeros, next to none do


def find_outliers(field: Field, *, thorough: bool = False) -> np.ndarray:
    """Whether each (time, variable, point) value is spurious. The field is read into memory.

    None is unless a component of a vector has a population of them.
    A `thorough` search also takes the population of a scalar, and rare, blatant values.
    """
    columns = field.read()
    found = np.zeros((len(field), len(columns), field.layout.size), bool)
    alive = np.flatnonzero(np.any([~np.isnan(values).all(0) for values in columns], 0))
    neighbours = Neighbourhoods.of(coordinates(field.layout, alive))
    if neighbours is None:
        return found
    evidence = [
        _evidence(values.take(alive, 1), neighbours)
        for values in track(columns, "Looking for spurious values", len(columns))
    ]
    component = are_components(field.layout.variables)
    spoilt = np.zeros((len(field), len(alive)), bool)
    for own in compress(evidence, component):
        spoilt |= own.outlying & own.populous
    for v, own in enumerate(evidence):
        # A population in one component shows the vectors to be raw, so the others need less proof.
        raw = component[v] and spoilt.any() and own.blatant.any()
        if raw or _mostly_among(own.outlying, spoilt) or (thorough and own.populous):
            found[:, v, alive] = _with_false_zeros(own.outlying, columns[v].take(alive, 1), neighbours)
        elif thorough:
            found[:, v, alive] = own.blatant
    return _whole_vectors(found, component) & ~np.stack([np.isnan(values) for values in columns], 1)


def _evidence(values: np.ndarray, neighbours: Neighbourhoods) -> Evidence:
    return Evidence.of(values, standardised(values, neighbours), neighbours)


def _mostly_among(some: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.count_nonzero(some & others) > MOST * np.count_nonzero(some))


def _with_false_zeros(found: np.ndarray, values: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """Where many exact zeros are spurious, zero stands for "no vector", and the rest are spurious too.

    Those of a wall or a moving body are true.
    """
    zeros = values == 0
    if not (zeros & found).any():
        return found
    wall = zeros.mean(0) >= MOST
    body = np.array([_in_large_area(snapshot, neighbours) for snapshot in zeros])
    loose = zeros & ~wall & ~body
    if np.count_nonzero(loose & found) > FALSE_ZEROS * np.count_nonzero(loose):
        return found | loose
    return found


def _in_large_area(marked: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """Whether each point of a snapshot is one of many marked ones that touch."""
    area = clusters(marked[None], neighbours)[0]
    return marked & (np.bincount(area)[area] > LARGEST_CLUSTER)


def _whole_vectors(found: np.ndarray, component: np.ndarray) -> np.ndarray:
    """Where two variables mostly fail together, one that looks right beside a wrong one does so by chance.

    A scalar, such as the speed, follows the components. They never follow it.
    """
    whole = found.copy()
    for v, leader in permutations(range(found.shape[1]), 2):
        if component[leader] and _mostly_among(found[:, v], found[:, leader]):
            whole[:, v] |= found[:, leader]
            whole[:, leader] |= found[:, v] & component[v]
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
