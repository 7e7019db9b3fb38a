"""Pairing what real sensors recorded with the training snapshots."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fullfield.basis import centred
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.messages import FullfieldError, listing, note
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

RUN_GAP = 100_000  # steps put between runs, so that nothing links them
SAME_TIME = 1e-3  # of a step: how close a steady case's reading must be
FEWEST_PAIRS = 3  # to fit an offset and a gain, and have a residual
OWN_ROUNDING, SIBLING_ROUNDING = 1e-12, 1e-9  # of a channel's mean, and of its sensor's other channels
QUIET = 1e-4  # a scaled variance: where the field has less, a sensor's gain cannot be told
SIGNIFICANT = 5  # standard errors, for a gain to differ from 0 and from 1
SAME_GAIN = 0.05  # a gain closer to 1 is the ordinary mismatch of a sensor's position


@dataclass(frozen=True)
class Scaling:
    """A scaled reading is (value − offset) × gain. A channel with no gain is ignored."""

    offset: np.ndarray
    gain: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.offset) * np.where(self.gain == 0, np.nan, self.gain)


def timeline(field: Field, recorded: list[Record] | None) -> tuple[np.ndarray, Record | None]:
    """The snapshots and readings of all runs on one time line, with a wide gap between runs."""
    runs = field.times_by_run()
    steps = [field.step, *(usual_step(record.times) for record in recorded or [])]
    step = next((step for step in steps if np.isfinite(step)), 1.0)
    if recorded and len(recorded) == 1 and (np.diff(field.times) <= 0).any():
        raise FullfieldError(
            "The runs overlap in time, so give --readings once for each run, in the same order."
        )
    start, times, parts = 0.0, [], []
    for index, run in enumerate(runs):
        times.append(run - run[0] + start)
        if recorded:
            record = recorded[index % len(recorded)]
            margin = step / 2 if len(run) > 1 or len(runs) == 1 else step * SAME_TIME
            own = (record.times >= run[0] - margin) & (record.times <= run[-1] + margin)
            parts.append((record.times[own] - run[0] + start, record.values[own]))
        start = times[-1][-1] + RUN_GAP * step
    if not recorded:
        return np.concatenate(times), None
    record = Record(np.concatenate([t for t, _ in parts]), np.concatenate([v for _, v in parts]))
    if not len(record.times):
        read, taken = (f"{t.min():g} to {t.max():g}" for t in (recorded[0].times, field.times))
        raise FullfieldError(
            f"The readings run from {read} and the snapshots from {taken}. "
            "Put both on one clock; --time-scale converts units."
        )
    return np.concatenate(times), record


def calibrate(
    clean: np.ndarray, paired: np.ndarray, gain: np.ndarray, channels: Channels, source: str
) -> tuple[Scaling, np.ndarray]:
    """Each real channel's scaling, and the scaled standard deviation of its noise.

    `clean` has the field's scaled values at the channels, `paired` their real readings then, and `gain` is
    what perfect sensors would need. A channel that is no part of the field is scaled by its own spread.
    """
    names, placed = np.array(channels.names), channels.placed
    paired = np.where(placed & np.isnan(clean), np.nan, paired)
    count = np.isfinite(paired).sum(0)
    if (few := count < FEWEST_PAIRS).any():
        raise FullfieldError(
            f"Under {FEWEST_PAIRS} snapshots of {source} have a reading of {listing(names[few])}. "
            "Put both on one clock (--time-scale converts units), or drop those sensors."
        )
    read, read_mean, _ = centred(paired, float)
    true, true_mean, _ = centred(np.where(np.isnan(paired), np.nan, clean), float)
    spread, energy = np.sqrt(np.square(read).sum(0) / count), np.square(true).sum(0)
    siblings = pd.Series(spread).groupby(np.array(channels.sensors)).transform("max").to_numpy()
    moves = spread > OWN_ROUNDING * abs(read_mean) + SIBLING_ROUNDING * siblings
    lively = placed & (energy > QUIET * count)
    if (dead := lively & ~moves).any():
        note(f"The readings of {listing(names[dead])} never change; they are ignored.")

    slope, rescaled = _slopes(read * gain, true, count)
    rescaled &= lively & moves
    if rescaled.any():
        factors = (f"{name} ({s:.3g})" for name, s in zip(names[rescaled], slope[rescaled], strict=True))
        note(f"These channels read a multiple of the field, which the model allows for: {listing(factors)}.")
    own_gain = np.divide(1, spread, out=np.zeros_like(spread), where=moves)
    gain = np.where(placed, gain * ~dead / np.where(rescaled, slope, 1), own_gain)
    noise = np.sqrt(np.square(read * gain - true).sum(0) / (count - 1)) * placed
    offset = read_mean - np.divide(np.nan_to_num(true_mean), gain, out=np.zeros_like(gain), where=gain != 0)
    return Scaling(offset, gain), noise


def _slopes(read: np.ndarray, true: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of each column of readings on the truth, and whether it is surely not 0 or 1."""
    energy = np.square(true).sum(0).clip(1e-150)
    slope = (read * true).sum(0) / energy
    margin = SIGNIFICANT * np.sqrt(np.square(read - slope * true).sum(0) / (count - 2) / energy)
    return slope, (abs(slope - 1) > margin + SAME_GAIN) & (abs(slope) > margin)
