"""Pairing what real sensors recorded with the training snapshots."""

import numpy as np
import pandas as pd

from fullfield.basis import centred
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.protocol import Record
from fullfield.sensors import Channels

RUN_GAP = 100_000  # steps put between runs, so that nothing links them


def timeline(field: Field, recorded: list[Record] | None) -> tuple[np.ndarray, Record | None]:
    """The snapshots and readings of all runs on one time line, with a wide gap between runs."""
    runs = field.times_by_run()
    steps = [field.step, *(usual_step(record.times) for record in recorded or [])]
    step = next((step for step in steps if np.isfinite(step)), 1.0)
    if recorded and len(recorded) == 1 and (np.diff(field.times) <= 0).any():
        raise FullfieldError(
            "The runs overlap in time, so give --readings once for each run, in the same order."
        )
    if recorded and len(recorded) not in (1, len(runs)):
        raise FullfieldError(
            f"There are {len(runs)} runs but {len(recorded)} sets of readings; give one for each."
        )
    start, times, parts = 0.0, [], []
    for index, run in enumerate(runs):
        times.append(run - run[0] + start)
        if recorded:
            record = recorded[index % len(recorded)]
            margin = step / 2 if len(run) > 1 or len(runs) == 1 else step * 1e-3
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


def calibrated(
    clean: np.ndarray, paired: np.ndarray, gain: np.ndarray, channels: Channels, source: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Learn each real channel's offset, gain and noise against the field's scaled fluctuations there."""
    count = np.isfinite(paired).sum(0)
    if (few := count < 3).any():
        raise FullfieldError(
            f"Under 3 snapshots of {source} have a reading of {listing(np.array(channels.names)[few])}. "
            "Put both on one clock (--time-scale converts units), or drop those sensors."
        )
    swing, mean, _ = centred(paired, float)
    seen, level, _ = centred(np.where(np.isnan(paired), np.nan, clean), float)
    spread = np.sqrt(np.square(swing).sum(0) / count)
    # Rounding is no signal: neither of a channel's own mean, nor of its sensor's other channels.
    beside = pd.Series(spread).groupby(np.array(channels.sensors)).transform("max").to_numpy()
    own = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12 * abs(mean) + 1e-9 * beside)
    if (dead := (own == 0) & channels.placed & (np.square(seen).mean(0) > 1e-4)).any():
        note(f"The readings of {listing(np.array(channels.names)[dead])} never change; they are ignored.")
        clean, seen, gain = clean * ~dead, seen * ~dead, gain * ~dead
    energy = np.square(seen).sum(0).clip(1e-300)
    slope = (swing * gain * seen).sum(0) / energy
    doubt = np.sqrt(np.square(swing * gain - slope * seen).sum(0) / (count - 2) / energy)
    rescaled = (
        channels.placed
        & (abs(slope - 1) > 5 * doubt + 0.05)
        & (abs(slope) > 5 * doubt)
        & (energy > 1e-4 * count)
    )
    if rescaled.any():
        factors = (
            f"{name} ({s:.3g})"
            for name, s in zip(np.array(channels.names)[rescaled], slope[rescaled], strict=True)
        )
        note(f"These channels read a multiple of the field, which the model allows for: {listing(factors)}.")
    gain = np.where(channels.placed, gain / np.where(rescaled, slope, 1), own)
    learnt = np.sqrt(np.square(swing * gain - seen).sum(0) / (count - 1))
    noise = np.fmax(np.where(channels.placed, learnt, 0), channels.noise * abs(gain))
    offset = mean - np.divide(np.nan_to_num(level), gain, out=np.zeros_like(gain), where=gain != 0)
    return np.where(channels.placed, clean, swing * gain), offset, gain, noise
