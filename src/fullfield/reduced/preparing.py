"""From a field and its readings to a `Training`: which points to collect, and what to make of them."""

from dataclasses import dataclass, replace

import numpy as np

from fullfield.basis import Survey, centred, fair_sample
from fullfield.field import Field, Layout
from fullfield.field.clock import nearest
from fullfield.messages import FullfieldError, note
from fullfield.reduced.cases import Cases
from fullfield.reduced.domain import units_of
from fullfield.reduced.lines import Axis
from fullfield.reduced.pairing import Scaling, calibrate, timeline
from fullfield.reduced.training import Training
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

FEWEST_SNAPSHOTS = 3  # two to learn a direction from, and one to test it on
SAMPLE_LINES = 64  # wanted along a periodic axis,
LINE_BUDGET = 4  # at up to so many times the points of an ordinary sample,
FEWEST_LINES = 4  # but never fewer than these
MOST_LINE_VALUES = 5 * 10**7  # channels × values on the sensors' lines
EVEN = 1e-2  # how much the steps of a uniform axis may differ
SHIFTS_UP_TO = 500  # snapshots; with more, the sample covariance needs no averaging
SHIFTS_PER_PITCH = 6
# Scaled stds. A region's mean that varies so little, as a fixed flow rate, is not taken to be exact: its
# modes may be rounding, and a logger's last digit would then move the whole field.
CONSERVED, CONSERVED_NOISE = 1e-2, 1e-3


@dataclass(frozen=True)
class Plan:
    """The points whose values the survey must collect."""

    sample: np.ndarray
    wanted: np.ndarray
    shift: int = 0  # to the neighbours whose values are wanted too
    periodic: str | None = None  # the axis along which the sample is whole lines

    @classmethod
    def of(cls, field: Field, corners: np.ndarray, periodic: str | None = None, seed: int = 0) -> "Plan":
        """`corners` are the (channel, corner) points that the sensors read."""
        check_length(field)
        layout, sample = field.layout, fair_sample(field, seed)
        if periodic and (axis := _uniform_axis(layout, periodic, corners)):
            affordable = min(SAMPLE_LINES, LINE_BUDGET * len(sample) // axis.count)
            count = max(len(sample) // axis.count, affordable, FEWEST_LINES)
            drawn = np.sort(axis.split(np.random.default_rng(seed).permutation(sample)[:count])[0])
            sample = axis.lines(drawn).ravel()
            through_sensors = axis.lines(np.unique(axis.split(corners.ravel())[0]))
            return cls(
                sample, np.unique(np.r_[sample, corners.ravel(), through_sensors.ravel()]), 0, periodic
            )
        shift = shift_for(field, len(np.unique(corners[:, 0])))
        points = np.union1d(sample, corners).astype(int)
        return cls(sample, np.union1d(points, layout.beside(points, shift)), shift)

    def with_points(self, points: np.ndarray, layout: Layout) -> "Plan":
        """So that the folds' models can be asked for the field at those too."""
        if not len(points):
            return self
        further = np.r_[points, layout.beside(points, self.shift).ravel()]
        return replace(self, wanted=np.union1d(self.wanted, further))


def check_length(field: Field) -> None:
    if len(field) < FEWEST_SNAPSHOTS:
        other = " svdnet takes one steady field on a grid." if field.layout.is_grid else ""
        raise FullfieldError(
            f"{field.source} has {len(field)} distinct snapshot(s), and the default method needs at least "
            f"{FEWEST_SNAPSHOTS}. Give more times or operating conditions.{other}"
        )


def shift_for(field: Field, sensors: int) -> int:
    """Over how many grid points a sample covariance may be averaged; 0 if that cannot pay."""
    layout = field.layout
    if not layout.is_grid or len(field) > SHIFTS_UP_TO:
        return 0
    pitch = (layout.size / max(sensors, 1)) ** (1 / len(layout.shape))
    return max(round(pitch / SHIFTS_PER_PITCH), 1)


def _uniform_axis(layout: Layout, name: str, corners: np.ndarray) -> Axis | None:
    steps = np.diff(layout.coords[name].values)
    if np.ptp(steps) > EVEN * abs(steps.mean()):
        note(f"{name} is unevenly spaced: it wraps, but is not treated as uniform.")
        return None
    axis = Axis.of(layout, name)
    lines = len(np.unique(axis.split(corners[:, 0])[0]))
    if len(corners) * lines * axis.count > MOST_LINE_VALUES:
        note(f"Too many sensors to treat {name} as uniform; it still wraps.")
        return None
    return axis


def prepare(
    field: Field,
    survey: Survey,
    plan: Plan,
    channels: Channels,
    recorded: list[Record] | None = None,
    seed: int = 0,
    cases: Cases | None = None,
    means: np.ndarray | None = None,
) -> tuple[Training, Scaling]:
    """`recorded` has the real readings, of all runs or of each. Without them the field is sampled.

    The `cases` are those of the field's runs, in order. Their parameters are the last channels.
    `means` has the (time, mean) values of the channels that average over a region.
    """
    if not survey.varying.any():
        raise FullfieldError(f"{field.source} is the same in every snapshot; there is nothing to learn.")
    values, runs = _at_channels(survey, channels, means), np.unique(field.runs, return_inverse=True)[1]
    if cases:
        values[:, channels.is_parameter] = cases.values[runs]
    anomalies, mean, _ = centred(values, float)
    # A mean is scaled and paired like a reading at a point, though the method sees no position for it.
    paired = replace(channels, variable=channels.measured)
    units = units_of(survey.scales, paired.variable, mean, anomalies.std(0))
    gain, stated = np.r_[1 / units, 0][paired.variable], np.nan_to_num(channels.noise)
    gain[channels.is_parameter] = 1 / anomalies[:, channels.is_parameter].std(0)
    clean = anomalies * gain
    clean[:, channels.is_mean & ~survey.varying[paired.variable]] = 0  # it is rounding, and tells nothing
    times, record = timeline(field, recorded)
    if record is None:
        record, scaling, found = Record(times, values), Scaling(mean, gain), np.zeros(len(gain))
    else:
        record.values[:, channels.is_parameter] = values[:, channels.is_parameter][
            nearest(times, record.times)
        ]
        measured = np.where(np.isnan(_at_channels(survey.unfilled or survey, channels, means)), np.nan, clean)
        scaling, found = calibrate(measured, record.at(times), gain, paired, field.source)
        clean = np.where(paired.placed, clean, np.nan_to_num(scaling(record.at(times))))
    # Readings that are cleaner than the stated noise, such as a solver's probes, are given what they lack.
    noise = np.maximum(found, stated * abs(scaling.gain))
    lacking = np.sqrt(noise**2 - found**2) * (paired.placed | channels.is_parameter)
    readings = scaling(record.values) + lacking * np.random.default_rng(seed).normal(size=record.values.shape)
    conserved = channels.is_mean & (clean.std(0) < CONSERVED)
    noise[conserved] = noise[conserved].clip(CONSERVED_NOISE)
    if cases:
        readings[:, np.flatnonzero(channels.is_parameter)[cases.known :]] = np.nan
    training = Training(
        layout=field.layout,
        survey=survey,
        units=units,
        times=times,
        step=field.step,
        follows=field.follows,
        runs=runs,
        sample=plan.sample if plan.periodic else _lively(survey, plan.sample),
        shift=plan.shift,
        periodic=plan.periodic,
        channels=channels,
        clean=clean,
        record=Record(record.times, readings),
        noise=noise**2,
        alike=cases.alike[runs] if cases and np.isnan(field.step) else None,
    )
    return training, scaling


def _at_channels(survey: Survey, channels: Channels, means: np.ndarray | None) -> np.ndarray:
    values = channels.probe.combine(survey.corners(channels.variable, channels.probe.points))
    if channels.means:
        assert means is not None, "see Channels.means_in"
        values[:, channels.is_mean] = channels.unmasked(means)
    return values


def _lively(survey: Survey, points: np.ndarray) -> np.ndarray:
    """Those of the points where some variable varies; all, if none does."""
    values = survey.at(points)[:, survey.varying]
    varies = (np.fmax.reduce(values) > np.fmin.reduce(values)).any(0)
    return points[varies] if varies.any() else points
