"""Hiding a logger's glitches and spoilt stretches from the search, whose sums of squares they would swamp."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from fullfield.numerics import holdout
from fullfield.reduced.clocks.matching import LEAST_OVERLAP
from fullfield.reduced.clocks.recording import Recording
from fullfield.reduced.clocks.signals import MEASURED_ROWS
from fullfield.sensors.record import Record

BLOCKS = 7  # whose median tells the usual range, so up to three may be spoilt
TAIL = 0.01  # of a block's rows on each side, which may be glitches


def screened(recording: Recording) -> Recording:
    """With NaN for outlying readings, except where the field itself has rare events, such as a front."""
    if not len(recording.times):
        return recording
    record = recording.record
    low, high = _fences(_during_snapshots(recording))
    outlying = (record.values < low) | (record.values > high)
    outlying[:, low == high] = False  # a channel that is mostly constant shows no range
    outlying[:, _has_rare_events(recording.expected)] = False
    return replace(recording, record=Record(record.times, np.where(outlying, np.nan, record.values)))


def _during_snapshots(recording: Recording) -> np.ndarray:
    """The readings then, by their times as given; all of them if those overlap too little."""
    record, times = recording.record, recording.times
    during = (record.times >= times[0]) & (record.times <= times[-1])
    overlaps = during.sum() * record.step > LEAST_OVERLAP * np.ptp(times)
    return record.values[during] if overlaps else record.values


def _has_rare_events(values: np.ndarray) -> np.ndarray:
    """Whether each column has outliers itself, or changes less in the median block than a steady trend."""
    low, high = _fences(values)
    table = pd.DataFrame(values)
    blocks = _in_blocks(table)
    usual_change = (blocks.max() - blocks.min()).median()
    is_sudden = table.max() - table.min() > BLOCKS * usual_change
    return is_sudden.to_numpy() | ((values < low) | (values > high)).any(0)


def _in_blocks(table: pd.DataFrame) -> DataFrameGroupBy:
    return table.groupby(BLOCKS * np.arange(len(table)) // len(table))


def _fences(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's usual range, widened on both sides by its own width.

    It is the range of the median block, so it has any events that recur. For a slow trend, it holds the
    median absolute deviation too.
    """
    table = pd.DataFrame(holdout.thinned(values, MEASURED_ROWS))
    blocks = _in_blocks(table)
    median = table.median()
    deviation = (table - median).abs().median()
    low = np.fmin(blocks.quantile(TAIL).median(), median - deviation).to_numpy()
    high = np.fmax(blocks.quantile(1 - TAIL).median(), median + deviation).to_numpy()
    return low - (high - low), high + (high - low)
