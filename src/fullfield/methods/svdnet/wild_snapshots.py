"""Keeping snapshots with a wild reading out of a fit, where one would rule the scaling and the loss."""

import numpy as np

from fullfield.field import Field
from fullfield.messages import listing, note
from fullfield.methods.svdnet.screening import MOST_SUSPECTS
from fullfield.sensors import Channels

RARE = 0.01  # the share of the snapshots, at each end, that does not count towards a variable's range
FAR = 1  # ranges outside that range: such a reading would halve the scaled size of all the others
FEWEST_SNAPSHOTS = 20  # among fewer, an extreme one may just be the end of a sweep


def without_wild_snapshots(
    field: Field, channels: Channels, readings: np.ndarray, n_train: int
) -> tuple[Field, np.ndarray, int]:
    """The snapshots to keep, their readings, and how many of them train."""
    if n_train < FEWEST_SNAPSHOTS:
        return field, readings, n_train
    wild = np.zeros(readings.shape, bool)
    for v in np.unique(channels.variable):
        own = channels.variable == v
        wild[:, own] = _far_outside(readings[:, own], n_train)
    dropped = wild.any(1) & (wild.mean(1) <= MOST_SUSPECTS)
    if dropped[n_train:].all():  # a lasting change, which the validation error should show
        dropped[n_train:] = False
    if not dropped.any():
        return field, readings, n_train

    names = np.array(channels.names)[wild[dropped].any(0)]
    note(
        f"{listing(names)}: far outside the range of the other readings in snapshot "
        f"{listing(np.flatnonzero(dropped))} (counting from 0), which svdnet does not learn from; "
        "--keep-outliers takes such readings as true."
    )
    kept = np.flatnonzero(~dropped)
    return field.select(kept), readings[kept], int((kept < n_train).sum())


def _far_outside(values: np.ndarray, n_train: int) -> np.ndarray:
    """Which (time, channel) values of one variable lie far outside its range in training."""
    training = values[:n_train]
    training = training[np.isfinite(training).any(1)]
    if not len(training):
        return np.zeros(values.shape, bool)
    low = np.quantile(np.nanmin(training, 1), RARE, method="higher")
    high = np.quantile(np.nanmax(training, 1), 1 - RARE, method="lower")
    margin = FAR * (high - low) if high > low else np.inf  # a constant has no range to judge by
    return (values < low - margin) | (values > high + margin)
