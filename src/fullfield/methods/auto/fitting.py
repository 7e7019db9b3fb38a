"""From a surveyed field and its readings to a fitted `Auto`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fullfield.basis import Basis, Survey, centred, fair_sample
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.auto.estimate import Decoder
from fullfield.methods.auto.method import Auto
from fullfield.methods.auto.periodic import Axis, Lines
from fullfield.methods.auto.study import Study
from fullfield.methods.auto.tracking import System
from fullfield.methods.auto.training import RUN_GAP, Beside, Training
from fullfield.methods.auto.window import readings_at
from fullfield.methods.protocol import Record
from fullfield.sensors import Channels

SAMPLE_LINES = 64
MOST_LINE_VALUES = 5 * 10**7  # channels × values on the sensors' lines


@dataclass(frozen=True)
class Plan:
    """The points whose values the survey must collect."""

    sample: np.ndarray
    axis: Axis | None
    wanted: np.ndarray
    shift: int = 0  # to the neighbours whose values were asked for too

    @classmethod
    def of(cls, field: Field, corners: np.ndarray, periodic: str | None = None, seed: int = 0) -> "Plan":
        """`corners` are the (channel, corner) points that the sensors read."""
        if len(field) < 3:
            raise FullfieldError(
                f"{field.source} has {len(field)} snapshot(s), and the default method needs at least 3. "
                "Give more times or operating conditions, or use --method svdnet for one steady field."
            )
        layout = field.layout
        sample, axis = fair_sample(field, seed), _axis(field, periodic) if periodic else None
        if (
            axis
            and len(corners) * len(np.unique(axis.split(corners[:, 0])[0])) * axis.count > MOST_LINE_VALUES
        ):
            note(f"Too many sensors to treat {periodic} as uniform; it still wraps.")
            axis = None
        if axis is None:
            # Averaging over a sixth of the sensors' spacing pays only where snapshots are few.
            spacing = (layout.size / max(len(np.unique(corners[:, 0])), 1)) ** (1 / len(layout.shape))
            shift = max(round(spacing / 6), 1) if layout.is_grid and len(field) <= 500 else 0
            points = np.union1d(sample, corners).astype(int)
            return cls(sample, None, np.union1d(points, layout.beside(points, shift)), shift)
        lines = max(len(sample) // axis.count, min(SAMPLE_LINES, 4 * len(sample) // axis.count), 4)
        starts = np.sort(axis.split(np.random.default_rng(seed).permutation(sample)[:lines])[0])
        sample = axis.lines(starts).ravel()
        return cls(
            sample,
            axis,
            np.unique(np.r_[sample, corners.ravel(), axis.lines(axis.split(corners[:, 0])[0]).ravel()]),
        )


def _axis(field: Field, name: str) -> Axis | None:
    layout = field.layout
    index, steps = layout.dims.index(name), np.diff(layout.coords[name].values)
    if np.ptp(steps) > 1e-2 * abs(steps.mean()):
        note(f"{name} is unevenly spaced: it wraps, but is not treated as uniform.")
        return None
    size = layout.shape[index]
    return Axis(size, size - layout.repeats_end(name), int(np.prod(layout.shape[index + 1 :])))


@dataclass(frozen=True)
class Prepared:
    """A study of the scaled data, with the scaling that it took."""

    study: Study
    sample: np.ndarray  # the points of its sample
    offset: np.ndarray
    gain: np.ndarray

    def method(self, field: Field, survey: Survey, basis: Basis) -> Auto:
        study, data = self.study, self.study.data
        system = System(
            self.offset,
            self.gain,
            np.where(data.variable >= 0, data.variable, len(survey.scales)),
            data.whole.sensors[:-3].T.copy(),
            study.noise,
            data.whole.shares,
            study.dynamics,
            data.step,
            study.usual,
            study.limits,
            study.habits,
        )
        decoder = Decoder(basis, survey.scales, study.truncation, field.layout, study.local, study.periodic)
        return Auto(system, decoder, study.stack(causal=False), study.stack(causal=True))


def prepare(
    field: Field,
    survey: Survey,
    plan: Plan,
    channels: Channels,
    clean: np.ndarray,
    recorded: list[Record] | None = None,
    seed: int = 0,
    without: tuple[str, ...] = (),
) -> Prepared:
    """`clean` is the field at the channels. `recorded` has the real readings, for all runs or one for each."""
    layout, scales = field.layout, survey.scales
    if not scales.any():
        raise FullfieldError(
            f"{field.source} does not change from one snapshot to the next; there is nothing to learn."
        )
    gains = np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)
    times, record = _timeline(field, recorded)
    noise, gain = np.nan_to_num(channels.noise), np.r_[gains, 0][channels.variable]
    clean, offset, _ = centred(clean, float)
    if record is None:
        readings = clean + noise * np.random.default_rng(seed).normal(size=clean.shape)
        record = Record(times, readings + offset)
        clean, noise = clean * gain, noise * gain
    else:
        paired = readings_at(record, times, np.nan_to_num(usual_step(record.times), nan=1))
        clean, offset, gain, noise = _calibrated(clean * gain, paired, gain, channels, field.source)
    record = Record(record.times, (record.values - offset) * gain)
    readings = readings_at(record, times, np.nan_to_num(usual_step(record.times), nan=1))

    values = survey.at(plan.sample)
    sample, mean, _ = centred(values.reshape(len(values), -1), field.dtype)
    sample = sample.reshape(values.shape) * gains[:, None].astype(field.dtype)
    mean, kept = (
        mean.reshape(values.shape[1:]) * gains[:, None],
        slice(None) if plan.axis else sample.any((0, 1)),
    )
    kept = kept if sample.any() else slice(None)
    data = Training(
        times, field.step, field.follows, field.runs - field.runs[0], survey.scores, survey.rank,
        np.ascontiguousarray(sample[:, :, kept]), layout.positions(plan.sample)[kept], clean, readings, record, noise**2,
        channels.variable, channels.positions, np.array([layout.periods.get(axis, 0.0) for axis in layout.axes]),
    )  # fmt: skip
    if plan.shift and channels.placed.any():
        near_sample, near_channels = (
            layout.beside(points, plan.shift) for points in (plan.sample[kept], channels.probe.points[:, 0])
        )
        near_channels[:, ~channels.placed] = plan.sample[0]
        near = (
            survey.at(near_sample) * gains[:, None, None],
            survey.corners(channels.variable, near_channels.T).swapaxes(1, 2) * gains[channels.variable],
        )
        swings = (centred(v.reshape(len(v), -1), np.float32)[0].reshape(v.shape) for v in near)
        data = replace(data, beside=Beside(plan.shift, *swings))
    lines = None
    if plan.axis and channels.placed.any():
        start, place = plan.axis.split(channels.probe.points[channels.placed, 0])
        keys, line = np.unique(np.c_[channels.variable[channels.placed], start], axis=0, return_inverse=True)
        on_lines = survey.values[:, keys[:, :1], np.searchsorted(survey.points, plan.axis.lines(keys[:, 1]))]
        sample_mean = np.nan_to_num(mean).reshape(len(gains), -1, plan.axis.count)
        if np.isfinite(on_lines).all() and (np.isnan(mean).reshape(sample_mean.shape).std(-1) == 0).all():
            slots = line.ravel() * plan.axis.count + place
            lines = plan.axis, Lines(on_lines * gains[keys[:, :1]], keys[:, 0], slots, sample_mean)
    return Prepared(Study(data, lines, without), plan.sample[kept], offset, gain)


def _timeline(field: Field, recorded: list[Record] | None) -> tuple[np.ndarray, Record | None]:
    """The snapshots and readings of all runs on one time line, with a wide gap between runs."""
    runs = np.split(field.times, np.flatnonzero(np.diff(field.runs)) + 1)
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
    record = Record(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(record.times):
        spans = (f"{t.min():g} to {t.max():g}" for t in (recorded[0].times, field.times))
        raise FullfieldError(
            "The readings run from {} and the snapshots from {}. Put both on one clock; --time-scale converts units.".format(
                *spans
            )
        )
    return np.concatenate(times), record


def _calibrated(
    clean: np.ndarray, paired: np.ndarray, gain: np.ndarray, channels: Channels, source: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Learn each real channel's offset, gain and noise against the field's scaled fluctuations there."""
    count = np.isfinite(paired).sum(0)
    if (few := count < 3).any():
        raise FullfieldError(
            f"The readings of {listing(np.array(channels.names)[few])} meet fewer than 3 snapshots of {source}. "
            "Put both on one clock (--time-scale converts units), or drop those sensors."
        )
    swing, mean, _ = centred(paired, float)
    seen, level, _ = centred(np.where(np.isnan(paired), np.nan, clean), float)
    spread = np.sqrt(np.square(swing).sum(0) / count)
    # Rounding is no signal: neither of a channel's own mean, nor of its sensor's other channels.
    beside = pd.Series(spread).groupby(np.array(channels.sensors)).transform("max").to_numpy()
    own = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12 * abs(mean) + 1e-9 * beside)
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
