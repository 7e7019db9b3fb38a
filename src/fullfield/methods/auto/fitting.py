"""From a surveyed field and its readings to a fitted `Auto`."""

from dataclasses import dataclass

import numpy as np

from fullfield.basis import Basis, Survey, centred, fair_sample, gains_of
from fullfield.field import Field, Layout
from fullfield.messages import FullfieldError, note
from fullfield.methods.auto.estimate import Decoder
from fullfield.methods.auto.method import Auto
from fullfield.methods.auto.outlook import choose_outlook
from fullfield.methods.auto.pairing import calibrated, timeline
from fullfield.methods.auto.periodic import Axis, Lines
from fullfield.methods.auto.study import Study
from fullfield.methods.auto.tracking import System
from fullfield.methods.auto.training import Beside, Training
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
                "Give more times or operating conditions."
                + " svdnet takes one steady field on a grid."
                * field.layout.is_grid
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
        return Auto(
            system,
            decoder,
            study.stack(causal=False),
            study.stack(causal=True),
            choose_outlook(data, study.recipe),
        )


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
    """`clean` is the field at the channels. `recorded` has the real readings, of all runs or of each."""
    layout, gains = field.layout, gains_of(survey.scales)
    if not gains.any():
        raise FullfieldError(f"{field.source} is the same in every snapshot; there is nothing to learn.")
    times, record = timeline(field, recorded)
    noise, gain = np.nan_to_num(channels.noise), np.r_[gains, 0][channels.variable]
    clean, offset, _ = centred(clean, float)
    if record is None:
        record = Record(times, channels.noisy(offset + clean, seed))
        clean, noise = clean * gain, noise * gain
    else:
        clean, offset, gain, noise = calibrated(clean * gain, record.at(times), gain, channels, field.source)
    record = Record(record.times, (record.values - offset) * gain)

    sample, mean = _swing(survey.at(plan.sample), gains[:, None], field.dtype)
    kept = slice(None) if plan.axis or not sample.any() else sample.any((0, 1))
    points = plan.sample[kept]
    data = Training(
        times=times,
        step=field.step,
        follows=field.follows,
        runs=field.runs - field.runs[0],
        scores=survey.scores,
        rank=survey.rank,
        sample=np.ascontiguousarray(sample[:, :, kept]),
        sample_positions=layout.positions(points),
        clean=clean,
        readings=record.at(times),
        record=record,
        noise=noise**2,
        variable=channels.variable,
        positions=channels.positions,
        periods=np.array([layout.periods.get(axis, 0.0) for axis in layout.axes]),
        beside=_beside(layout, survey, points, channels, plan.shift) if plan.shift else None,
    )
    lines = _lines(survey, plan.axis, channels, mean) if plan.axis and channels.placed.any() else None
    return Prepared(Study(data, lines, without), points, offset, gain)


def _swing(values: np.ndarray, gains: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The scaled fluctuations of a (time, ...) array, and its scaled mean."""
    swing, mean, _ = centred(values.reshape(len(values), -1), dtype)
    return swing.reshape(values.shape) * gains.astype(dtype), mean.reshape(values.shape[1:]) * gains


def _beside(layout: Layout, survey: Survey, points: np.ndarray, channels: Channels, shift: int) -> Beside:
    gains, dtype = gains_of(survey.scales), survey.values.dtype
    near_channels = survey.corners(channels.variable, layout.beside(channels.probe.points[:, 0], shift).T)
    return Beside(
        shift,
        _swing(survey.at(layout.beside(points, shift)), gains[:, None, None], dtype)[0],
        _swing(near_channels.swapaxes(1, 2), gains[channels.variable], dtype)[0],
    )


def _lines(survey: Survey, axis: Axis, channels: Channels, mean: np.ndarray) -> Lines | None:
    """None if a mask cuts some line short, as the flow is then not uniform along the axis."""
    start, place = axis.split(channels.probe.points[channels.placed, 0])
    keys, line = np.unique(np.c_[channels.variable[channels.placed], start], axis=0, return_inverse=True)
    variable, mean = keys[:, 0], mean.reshape(len(mean), -1, axis.count)
    values = survey.corners(variable, axis.lines(keys[:, 1])) * gains_of(survey.scales)[variable, None]
    if np.isnan(values).any() or np.isnan(mean).std(-1).any():
        return None
    return Lines(axis, values, variable, line.ravel() * axis.count + place, np.nan_to_num(mean))
