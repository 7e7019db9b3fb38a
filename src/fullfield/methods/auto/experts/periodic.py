"""The periodic expert: one small regression for each wavenumber along a uniform, periodic axis.

Every shift along the axis is then a training example, and so is each mirror image if validation
accepts them. The gains vary smoothly with the state of the axis-averaged flow, such as the phase of
vortex shedding. A wave has two parts, its cosine and its sine.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Contest, Prediction, Track
from fullfield.methods.protocol import Tree
from fullfield.numerics import gaussian, holdout, kernels, ridge
from fullfield.numerics.search import coordinate_search
from fullfield.reduced.covariance import channel_noise
from fullfield.reduced.domain import Domain, Memo, Region
from fullfield.reduced.lines import Axis
from fullfield.reduced.training import Fold, Training
from fullfield.sensors.record import Record
from fullfield.threads import each

MOST_EXAMPLES = 300  # the cost grows with their cube
REACH = 2  # steps each way
FEWEST_WINDOWS = 10  # whole ones in every fold, or each snapshot stands alone
PARITY_SNAPSHOTS = 50
TUNED_WAVES = 3  # the most energetic, besides the mean along the axis
FIRST_SETTINGS, SEARCH_STEP = (0.05, 0.8, 0.6, 0.25), 0.9  # see `Regression.settings`
LEAST_PENALTY = 1e-4  # the kernels are in single precision
COMMON_GAIN = 0.1  # the part of the gain that all states share
MEAN_FLOW_WIDTH = 2  # of the radial function that predicts the mean along the axis, in spreads of the state
NUGGET = 1e-4  # scaled variance, when readings are spread along their lines
BLOCK_VALUES = 2**22  # of the basis, transformed at once


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression from the lines' waves at some lags to the field's waves."""

    lags: np.ndarray  # in steps
    settings: (
        np.ndarray
    )  # logarithms of the penalty, the width in state, the damping of lags and the asymmetry
    spectra: np.ndarray  # (wavenumber, part, example, lag × line)
    duals: np.ndarray  # (wavenumber, part × example, part × mode)

    def kernel(self, spectra: np.ndarray, waves: np.ndarray) -> np.ndarray:
        """(wave, part × row, part × example): linear in the wave, times a radial function of the state."""
        _, width, damping, asymmetry = np.exp(self.settings).tolist()
        lines = spectra.shape[-1] // len(self.lags)
        weight = np.repeat(min(damping, 1) ** abs(self.lags), lines).astype(np.float32)
        given, known = spectra * weight, self.spectra * weight
        state, known_state = np.hstack(list(given[0])), np.hstack(list(known[0]))
        separation = kernels.squared_distances(state, known_state) / (2 * known_state.var(0).sum() + 1e-30)
        power = np.square(known[waves]).sum(-1).mean((1, 2), keepdims=True) + 1e-30
        kernel = _with_turned(given[waves], asymmetry) @ (_with_turned(known[waves], asymmetry) / power).mT
        kernel *= np.tile(COMMON_GAIN + np.exp(-separation / width**2), (2, 2))
        kernel[waves == 0] += np.kron(np.eye(2), np.exp(-separation / MEAN_FLOW_WIDTH**2))
        return kernel

    def solve(self, targets: np.ndarray, waves: np.ndarray) -> np.ndarray:
        """The dual weights of (wave, part × example, output) targets."""
        penalty = max(np.exp(self.settings[0]), LEAST_PENALTY)
        return ridge.solve(self.kernel(self.spectra, waves), targets, penalty)


def _with_turned(spectra: np.ndarray, asymmetry: float) -> np.ndarray:
    """Waves beside themselves turned by a quarter, which only a flow with no mirror symmetry can use."""
    turned = min(asymmetry, 1) * np.stack([spectra[:, 1], -spectra[:, 0]], 1)
    waves, parts, rows, _ = spectra.shape
    return np.concatenate([spectra, turned], -1).reshape(waves, parts * rows, -1)


@dataclass(frozen=True, eq=False)
class Periodic:
    name: ClassVar[str] = "periodic"

    axis: Axis
    step: float
    odd: np.ndarray  # for each variable, whether a mirror changes its sign
    line_variable: np.ndarray  # of each line that has sensors
    slots: np.ndarray  # for each channel with a position, its index into (line, place)
    offset: np.ndarray  # each channel's mean less that of its line
    spreading: np.ndarray  # (channel, line × place) where the sensors do not fill their lines; else empty
    regressions: tuple[Regression, ...]  # in order of preference: two-sided, causal, instantaneous

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self] | None:
        data = contest.data
        if not data.periodic or not data.channels.placed.any():
            return None
        axis = Axis.of(data.layout, data.periodic)
        sample = data.survey.at(data.sample).reshape(len(data.times), len(data.units), -1, axis.count)
        masked = np.isnan(sample[0])
        if np.isnan(_sensor_lines(data, axis)[0]).any() or (masked.any(-1) != masked.all(-1)).any():
            return None  # a mask cuts some line short, so the flow is not uniform along the axis
        gains = data.whole.domain.gains[:, None, None].astype(sample.dtype)
        sample = np.nan_to_num(_about_line_means(sample) * gains)
        odd, windows = _parity(sample), _windows(data)
        settings = _tuned_settings(
            cls._untrained(data.folds[0], axis, odd), data.folds[0], windows[0], sample
        )
        return lambda fold: cls._untrained(fold, axis, odd)._trained(fold, windows, settings)

    @classmethod
    def _untrained(cls, fold: Fold, axis: Axis, odd: np.ndarray) -> Self:
        data = fold.data
        values, variable, slots = fold.data.kept(axis, lambda: _sensor_lines(data, axis))
        anomalies = _about_line_means(values[fold.train])
        spreading = np.zeros((0, 0))
        if not np.array_equal(np.sort(slots), np.arange(anomalies[0].size)):
            cross = _covariance_along(anomalies, slots) / len(anomalies)
            spreading = ridge.solve(cross[:, slots], cross, channel_noise(fold.domain) + NUGGET)
        step = data.step if np.isfinite(data.step) else 1.0
        return cls(axis, step, odd, variable, slots, anomalies.mean(0).ravel()[slots], spreading, ())

    def _trained(self, fold: Fold, windows: list[np.ndarray], settings: np.ndarray) -> Self:
        record = self.completed(Record(fold.data.times, fold.readings), fold.domain)

        def trained(lags: np.ndarray) -> Regression:
            rows, spectra = self.whole_windows(record, holdout.thinned(fold.train, MOST_EXAMPLES), lags)
            regression = Regression(lags, settings, spectra, np.zeros(0))
            # The last target stands for the mean, whose own waves a shifted flow carries along.
            targets = np.c_[fold.coefficients[rows], np.ones(len(rows))]
            both_parts = np.kron(np.eye(2), targets).astype(np.float32)
            duals = regression.solve(both_parts[None], np.arange(len(spectra)))
            duals[0].reshape(-1, 2, targets.shape[1])[..., -1] = 0  # the mean along the axis is not estimated
            return replace(regression, duals=duals)

        return replace(self, regressions=tuple(each(trained, windows)))

    @property
    def span(self) -> float:
        return 2 * REACH * self.step

    def estimate(self, track: Track) -> Prediction:
        domain = track.domain
        risk = track.noise[:, domain.placed].mean(1) + track.process_noise
        missing = np.isnan(track.readings[:, domain.placed])
        if missing.any():
            risk = risk + gaussian.completion_variance(self._precision(domain), missing).mean(1)
        record = self.completed(track.record, domain)
        last = Memo()  # the same rows are asked for at the sensors, and then on the field

        def field(rows: np.ndarray, region: Region) -> np.ndarray:
            make = partial(self._coefficients, record, track.times[rows], track.causal)
            return self._field(last.kept(None, make, rows.tobytes()), region)

        return Prediction(field=field, risk=risk)

    def completed(self, record: Record, domain: Domain) -> Record:
        """The placed channels, with gaps filled from the rest of their row. Empty rows stay empty."""
        values = record.values[:, domain.placed]
        missing = np.isnan(values)
        if missing.any():
            values = gaussian.complete(self._precision(domain), values)
            values[missing.all(1)] = np.nan
        return Record(record.times, values)

    def _precision(self, domain: Domain) -> np.ndarray:
        """Of the readings, under the modes' covariance averaged over every shift."""

        def make() -> np.ndarray:
            channels, count = domain.channels.take(domain.placed), self.axis.count
            starts = np.zeros(len(self.line_variable), int)
            starts[self.slots // count] = self.axis.split(channels.probe.points[:, 0])[0]
            patch = domain.basis.at(self.axis.lines(starts).ravel()).scaled(domain.gains)
            sites = np.repeat(self.line_variable, count), np.arange(len(starts) * count)
            modes = patch.modes[:, *sites].reshape(-1, len(starts), count).astype(float)
            noise = channel_noise(domain) + np.square(patch.remainder[sites])[self.slots] + NUGGET
            return gaussian.inverse(_covariance_along(modes, self.slots)[:, self.slots] + np.diag(noise))

        return domain.kept((self.name, "precision"), make)

    def whole_windows(
        self, record: Record, rows: np.ndarray, lags: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of the record's rows that have readings at every lag, and their spectra."""
        whole, spectra = self._spectra(record, record.times[rows], lags)
        return rows[whole], spectra

    def _spectra(self, record: Record, times: np.ndarray, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each time has readings at every lag; for those, (wavenumber, part, row, lag × line)."""
        values = record.at(times[:, None] + lags * self.step, self.step) + self.offset
        whole = np.isfinite(values).all((1, 2))
        values, count, lines = values[whole], self.axis.count, len(self.line_variable)
        filled = values @ self.spreading if self.spreading.size else values[..., np.argsort(self.slots)]
        by_line = filled.reshape(-1, lines, count).swapaxes(0, 1).astype(np.float32)
        waves = by_line @ _fourier(count, self.odd[self.line_variable])
        waves = waves.reshape(lines, len(values), len(lags), count // 2 + 1, 2).transpose(3, 4, 1, 2, 0)
        return whole, waves.reshape(*waves.shape[:3], len(lags) * lines)

    def _coefficients(self, record: Record, times: np.ndarray, causal: bool) -> np.ndarray:
        """(wavenumber, part, row, part × mode), each row from the best regression whose window is whole."""
        waves, _, outputs = self.regressions[0].duals.shape
        result, pending = np.zeros((waves, 2, len(times), outputs), np.float32), np.arange(len(times))
        for regression in self.regressions:
            if causal and regression.lags.max() > 0:
                continue
            whole, spectra = self._spectra(record, times[pending], regression.lags)
            if whole.any():
                found = regression.kernel(spectra, np.arange(waves)) @ regression.duals
                result[:, :, pending[whole]] = found.reshape(waves, 2, -1, outputs)
            pending = pending[~whole]
        return result

    def _field(self, coefficients: np.ndarray, region: Region) -> np.ndarray:
        rows = coefficients.shape[2]
        basis, variables = region.domain.basis, len(self.odd)
        lines, index = region.kept(self.axis, partial(self._lines_through, region.indices))
        values = np.empty((rows, variables, *lines.shape), basis.dtype)
        length = max(BLOCK_VALUES // (basis.rank * self.axis.count * variables), 1)

        def expand(start: int) -> None:
            block = lines[start : start + length]
            if index is None:
                patch = region.patch.take(slice(start * self.axis.count, (start + length) * self.axis.count))
            else:
                patch = basis.at(block.ravel())
            patterns = patch.modes_and_mean.reshape(-1, variables, *block.shape)
            values[:, :, start : start + length] = self._expanded(coefficients, patterns)

        each(expand, range(0, len(lines), length))
        flat = values.reshape(rows, variables, -1)
        return flat if index is None else flat[:, :, index]

    def _lines_through(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The whole lines through the points, and the points' places among them, unless they are those."""
        first, place = self.axis.split(points)
        if np.array_equal(points, (own := self.axis.lines(first[:: self.axis.count])).ravel()):
            return own, None
        starts, line = np.unique(first, return_inverse=True)
        return self.axis.lines(starts), line * self.axis.count + place

    def _expanded(self, coefficients: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """(row, variable, line, place) anomalies, from the modes and then the mean on those lines."""
        waves, parts, rows, outputs = coefficients.shape
        _, variables, lines, count = patterns.shape
        if np.isnan(patterns[-1]).any():
            patterns = np.nan_to_num(patterns)
        fourier, mean = _fourier(count, self.odd).mT, patterns[-1]
        transformed = fourier @ patterns.swapaxes(0, 1).reshape(variables, -1, count).mT
        transformed = transformed.reshape(variables, waves, outputs, lines)
        spectra = coefficients.reshape(waves, parts * rows, outputs) @ transformed
        field = spectra.reshape(variables, waves * parts, -1).mT @ fourier
        field = field.reshape(variables, rows, lines, count).swapaxes(0, 1)
        field += mean.mean(-1, keepdims=True) - mean
        return field

    def to_tree(self) -> Tree:
        return {
            "axis": [self.axis.size, self.axis.count, self.axis.stride],
            "step": self.step,
            "odd": self.odd,
            "line_variable": self.line_variable,
            "slots": self.slots,
            "offset": self.offset,
            "spreading": self.spreading,
            "regressions": [
                {"lags": r.lags, "settings": r.settings, "spectra": r.spectra, "duals": r.duals}
                for r in self.regressions
            ],
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        regressions = (
            Regression(r["lags"], r["settings"], r["spectra"], r["duals"]) for r in tree["regressions"]
        )
        plain = {key: tree[key] for key in ("step", "odd", "line_variable", "slots", "offset", "spreading")}
        return cls(axis=Axis(*tree["axis"]), regressions=tuple(regressions), **plain)


def _fourier(count: int, odd: np.ndarray) -> np.ndarray:
    """(item, place, wavenumber × part): the real Fourier transform, with unit weight for every wave.

    Items that change sign in a mirror are turned by a quarter wave, after which a mirror image just
    negates the second part of every wave.
    """
    wavenumbers = np.arange(count // 2 + 1)
    angle = 2 * np.pi * np.outer(np.arange(count), wavenumbers) / count
    angle = angle[..., None] + np.pi / 2 * (np.arange(2) - np.arange(2)[:, None, None, None])
    unpaired = np.isin(2 * wavenumbers, (0, count))[:, None]
    by_parity = (np.cos(angle) * np.sqrt((2 - unpaired) / count)).reshape(2, count, -1).astype(np.float32)
    return by_parity[odd.astype(int)]


def _about_line_means(values: np.ndarray) -> np.ndarray:
    """(time, ..., place) values less their mean in time and along the axis."""
    return values - values.mean((0, -1), keepdims=True, dtype=float).astype(values.dtype)


def _sensor_lines(data: Training, axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scaled (time, line, place) values on the sensors' lines, each line's variable, and the slots."""
    placed = data.channels.placed
    start, place = axis.split(data.channels.probe.points[placed, 0])
    keys, line = np.unique(np.c_[data.channels.variable[placed], start], axis=0, return_inverse=True)
    variable, starts = keys.T
    values = data.survey.corners(variable, axis.lines(starts)) * data.whole.domain.gains[variable, None]
    return values, variable, line.ravel() * axis.count + place


def _covariance_along(samples: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """(slot, line × place): the products of (sample, line, place) values, summed over the samples and
    averaged over every shift along the lines."""
    count = samples.shape[-1]
    waves = np.fft.rfft(samples).transpose(2, 0, 1)
    by_lag = np.fft.irfft(waves.conj().mT @ waves, count, axis=0) / count
    line, place = np.divmod(slots, count)
    lags = (np.arange(count) - place[:, None]) % count
    return by_lag[lags, line[:, None]].mT.reshape(len(slots), -1)


def _parity(sample: np.ndarray) -> np.ndarray:
    """Whether each variable's waves stand a quarter wave from the first variable's, as odd from even ones."""
    spectrum = np.fft.rfft(holdout.thinned(sample, PARITY_SNAPSHOTS))[..., 1:]
    cross = (spectrum * spectrum[:, :1].conj()).mean(0)
    return np.square(cross).real.sum((1, 2)) < 0


def _windows(data: Training) -> list[np.ndarray]:
    """The lags of each regression."""
    read = np.isfinite(data.readings[:, data.channels.placed]).any(1)
    linked = data.follows & read & np.roll(read, 1)
    unbroken = np.convolve(linked, np.ones(2 * REACH), "same").round() == 2 * REACH
    if (
        min(unbroken[holdout.thinned(fold.train, MOST_EXAMPLES)].sum() for fold in data.folds)
        < FEWEST_WINDOWS
    ):
        return [np.zeros(1)]
    return [np.arange(-REACH, REACH + 1.0), np.arange(-REACH, 1.0), np.zeros(1)]


def _tuned_settings(expert: Periodic, fold: Fold, lags: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """By the error on one fold, in a few of the waves of the (time, variable, line, place) sample."""
    record = expert.completed(Record(fold.data.times, fold.readings), fold.domain)
    train, known = expert.whole_windows(record, holdout.thinned(fold.train, MOST_EXAMPLES), lags)
    test, given = expert.whole_windows(record, fold.scored, lags)
    if not len(test):
        return np.log(FIRST_SETTINGS)
    transformed = sample @ _fourier(expert.axis.count, expert.odd)
    spectra = transformed.reshape(len(sample), -1, len(known), 2).transpose(2, 3, 0, 1)
    energy = np.square(spectra[1:]).sum((1, 2, 3))
    waves = np.r_[0, 1 + np.argsort(-energy)[:TUNED_WAVES]]
    targets, wanted = (
        spectra[waves][:, :, rows].reshape(len(waves), 2 * len(rows), -1) for rows in (train, test)
    )

    def cost(settings: np.ndarray) -> float:
        regression = Regression(lags, settings, known, np.zeros(0))
        mixing = regression.solve(regression.kernel(given, waves).mT, waves).mT
        return float(np.square(mixing @ targets - wanted).sum())

    return coordinate_search(cost, np.log(FIRST_SETTINGS), (SEARCH_STEP,))
