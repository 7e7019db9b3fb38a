"""The periodic expert: one small regression for each wavenumber along a uniform, periodic axis.

Every shift along the axis is then a training example, and so is each mirror image if validation
accepts them. The gains vary smoothly with the state of the axis-averaged flow, such as the phase of
vortex shedding.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield import gaussian
from fullfield.methods.auto.training import Fold, descend
from fullfield.methods.protocol import Record
from fullfield.threads import each

MOST_ROWS = 300
REACH = 2


@dataclass(frozen=True)
class Axis:
    """The periodic axis in a grid's C-order numbering."""

    size: int
    count: int  # distinct positions: one fewer than `size` if the end repeats the start
    stride: int

    def split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first point of each point's line, and its place along that line."""
        place = points // self.stride % self.size
        return points - place * self.stride, place % self.count

    def lines(self, starts: np.ndarray) -> np.ndarray:
        return starts[:, None] + self.stride * np.arange(self.count)


@dataclass(frozen=True)
class Lines:
    """The training values on the lines through the sensors."""

    axis: Axis
    values: np.ndarray  # (time, line, place), scaled
    variable: np.ndarray  # of each line
    slots: np.ndarray  # for each channel with a position, its index into (line, place)
    sample_mean: np.ndarray  # (variable, line, place): what centring took from the training sample


def _waves(count: int, odd: np.ndarray) -> np.ndarray:
    """(item, place, wavenumber × 2): the real Fourier transform, with unit weight for every wave.

    Items that change sign in a mirror are turned by a quarter wave, after which a mirror image just
    negates the second part of every wave.
    """
    angle = 2 * np.pi * np.outer(np.arange(count), np.arange(count // 2 + 1)) / count
    angle = angle[..., None] + np.pi / 2 * (np.arange(2) - odd[:, None, None, None])
    single = np.isin(2 * np.arange(count // 2 + 1), (0, count))[:, None]
    return (np.cos(angle) * np.sqrt((2 - single) / count)).reshape(len(odd), count, -1).astype(np.float32)


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression from the lines' waves at some lags to the field's waves."""

    lags: np.ndarray  # in steps
    settings: np.ndarray  # logarithms of the ridge, the width in state, the damping of lags and the asymmetry
    spectra: np.ndarray  # (wavenumber, part, example, lag × line)
    duals: np.ndarray  # (wavenumber, part × example, part × mode)

    def kernel(self, spectra: np.ndarray, waves: np.ndarray) -> np.ndarray:
        """(wave, part × row, part × example)."""
        _, width, damping, asymmetry = np.exp(self.settings).tolist()
        weight = np.repeat(min(damping, 1) ** abs(self.lags), spectra.shape[-1] // len(self.lags)).astype(
            np.float32
        )
        given, known = spectra * weight, self.spectra * weight
        states = [np.hstack(list(s[0])) for s in (given, known)]
        square = (
            np.square(states[0]).sum(1)[:, None] + np.square(states[1]).sum(1) - 2 * states[0] @ states[1].T
        )
        square /= 2 * states[1].var(0).sum() + 1e-30
        size = np.square(known[waves]).sum(-1).mean((1, 2))[:, None, None] + 1e-30
        given, known = (
            np.concatenate([s, min(asymmetry, 1) * np.stack([s[:, 1], -s[:, 0]], 1)], -1).reshape(
                len(s), 2 * s.shape[2], -1
            )
            for s in (given[waves], known[waves])
        )
        kernel = given @ (known / size).swapaxes(1, 2)
        kernel *= np.tile(0.1 + np.exp(-square / width**2), (2, 2))
        kernel[waves == 0] += np.kron(np.eye(2), np.exp(-square / 4))
        return kernel

    def gram(self, waves: np.ndarray) -> np.ndarray:
        gram = self.kernel(self.spectra, waves)
        return gram + np.float32(max(np.exp(self.settings[0]), 1e-4)) * np.eye(
            gram.shape[1], dtype=np.float32
        )

    def coefficients(self, spectra: np.ndarray) -> np.ndarray:
        return self.kernel(spectra, np.arange(len(spectra))) @ self.duals


@dataclass(frozen=True)
class Periodic:
    axis: Axis
    step: float
    odd: np.ndarray  # for each variable, whether a mirror changes its sign
    line_variable: np.ndarray
    slots: np.ndarray
    offset: np.ndarray  # each channel's mean less that of its line
    spreading: np.ndarray  # (channel, line × place) where the sensors do not fill their lines; else empty
    regressions: tuple[Regression, ...]  # in order of preference: two-sided, causal, instantaneous

    def spectra(self, record: Record, times: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """(wavenumber, part, row, lag × line) from complete fluctuations; NaN where a lag has no row."""
        values = record.at(times[:, None] + lags * self.step, self.step) + self.offset
        lines = values @ self.spreading if self.spreading.size else values[..., np.argsort(self.slots)]
        lines = lines.reshape(len(times) * len(lags), -1, self.axis.count).swapaxes(0, 1).astype(np.float32)
        waves = lines @ _waves(self.axis.count, self.odd[self.line_variable])
        shape = len(lines), len(times), len(lags), self.axis.count // 2 + 1, 2
        return waves.reshape(shape).transpose(3, 4, 1, 2, 0).reshape(shape[3], 2, len(times), -1)

    def coefficients(self, record: Record, times: np.ndarray, causal: bool) -> np.ndarray:
        """(wavenumber, part, row, part × mode), each row from the best regression whose window is whole."""
        waves, _, outputs = self.regressions[0].duals.shape
        result, pending = np.zeros((waves, 2, len(times), outputs), np.float32), np.arange(len(times))
        for regression in self.regressions:
            if len(pending) and not (causal and regression.lags.max() > 0):
                spectra = self.spectra(record, times[pending], regression.lags)
                whole = np.isfinite(spectra[0]).all((0, 2))
                if whole.any():
                    found = regression.coefficients(spectra[:, :, whole])
                    result[:, :, pending[whole]] = found.reshape(waves, 2, -1, outputs)
                pending = pending[~whole]
        return result

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """The waves of the modes and mean, (mode + 1, variable, line, place), as
        (variable, wavenumber, part × mode, line)."""
        modes, _, lines, count = rows.shape
        rows = np.nan_to_num(rows, copy=True) if np.isnan(rows[-1]).any() else rows
        waves = _waves(count, self.odd).swapaxes(1, 2) @ rows.swapaxes(0, 1).reshape(
            len(self.odd), -1, count
        ).swapaxes(1, 2)
        return waves.reshape(len(self.odd), -1, 2 * modes, lines)

    def expand(self, coefficients: np.ndarray, transformed: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The field on whole lines, (row, variable, line, place)."""
        waves, _, rows, outputs = coefficients.shape
        parts = (coefficients.reshape(waves, -1, outputs) @ transformed).reshape(len(self.odd), 2 * waves, -1)
        field = parts.swapaxes(1, 2) @ _waves(self.axis.count, self.odd).swapaxes(1, 2)
        level = np.nan_to_num(mean).sum(-1, keepdims=True) / np.isfinite(mean).sum(
            -1, keepdims=True, dtype=mean.dtype
        ).clip(1)
        return field.reshape(len(self.odd), rows, -1, self.axis.count).swapaxes(0, 1) + level


@dataclass(frozen=True)
class Trainer:
    lines: Lines
    record: Record  # the training readings as complete fluctuations
    whole: Fold

    @property
    def axis(self) -> Axis:
        return self.lines.axis

    @cached_property
    def _sample(self) -> np.ndarray:
        """(time, variable, line, place), less its mean along the axis and in time."""
        sample, mean = self.whole.data.sample, self.lines.sample_mean
        return sample.reshape(len(sample), *mean.shape) + (mean - mean.mean(-1, keepdims=True)).astype(
            sample.dtype
        )

    @cached_property
    def blank(self) -> Periodic:
        data, lines, count = self.whole.data, self.lines, self.axis.count
        spectrum = np.fft.rfft(self._sample[:: -(-len(self._sample) // 50)])[..., 1:]
        odd = np.square((spectrum * spectrum[:, :1].conj()).mean(0)).real.sum((1, 2)) < 0
        swing = lines.values - lines.values.mean((0, 2), keepdims=True)
        spreading = np.zeros((0, 0))
        if not np.array_equal(np.sort(lines.slots), np.arange(swing[0].size)):
            waves = np.fft.rfft(swing).transpose(2, 0, 1)
            lagged = np.fft.irfft(waves.conj().swapaxes(1, 2) @ waves, count, axis=0) / (count * len(swing))
            line, place = np.divmod(lines.slots, count)
            cross = (
                lagged[(np.arange(count) - place[:, None]) % count, line[:, None]]
                .swapaxes(1, 2)
                .reshape(len(line), -1)
            )
            spreading = gaussian.solve(
                cross[:, lines.slots] + np.diag(data.noise[data.variable >= 0] + 1e-4), cross
            )
        step = data.step if np.isfinite(data.step) else 1.0
        return Periodic(
            self.axis,
            step,
            odd,
            lines.variable,
            lines.slots,
            swing.mean(0).ravel()[lines.slots],
            spreading,
            (),
        )

    @cached_property
    def _sample_waves(self) -> np.ndarray:
        """(wavenumber, part, time, variable × line)."""
        waves = self._sample @ _waves(self.axis.count, self.blank.odd)
        return np.ascontiguousarray(
            waves.reshape(len(waves), -1, self.axis.count // 2 + 1, 2).transpose(2, 3, 0, 1)
        )

    def _untrained(self, fold: Fold, lags: np.ndarray, settings: np.ndarray) -> tuple[Regression, np.ndarray]:
        rows = fold.train[:: -(-len(fold.train) // MOST_ROWS)]
        spectra = self.blank.spectra(self.record, fold.data.times[rows], lags)
        whole = np.isfinite(spectra[0]).all((0, 2))
        return Regression(lags, settings, spectra[:, :, whole], np.zeros(0)), rows[whole]

    def _held_out(
        self, fold: Fold, tested: np.ndarray, window: int, settings: np.ndarray, waves: np.ndarray
    ) -> np.ndarray:
        """The estimate of `_sample_waves` on the `tested` rows, from `windows[window]` where it is whole."""
        regression, rows = self._untrained(fold, self.windows[window], settings)
        spectra = self.blank.spectra(self.record, fold.data.times[tested], regression.lags)
        kernel = regression.kernel(np.nan_to_num(spectra), waves)
        blend = np.linalg.solve(regression.gram(waves), kernel.swapaxes(1, 2)).swapaxes(1, 2)
        estimate = blend @ self._sample_waves[waves][:, :, rows].reshape(len(waves), 2 * len(rows), -1)
        estimate = estimate.reshape(len(waves), 2, len(tested), -1)
        if (broken := np.isnan(spectra[0]).any((0, 2))).any():
            estimate[:, :, broken] = self._held_out(fold, tested[broken], window + 1, settings, waves)
        return estimate

    @cached_property
    def windows(self) -> list[np.ndarray]:
        follows = self.whole.data.follows
        unbroken = np.convolve(follows, np.ones(2 * REACH), "same").round() == 2 * REACH
        if min(unbroken[fold.train].sum() for fold in self.whole.data.folds) < 10:
            return [np.zeros(1)]
        return [np.arange(-REACH, REACH + 1.0), np.arange(-REACH, 1.0), np.zeros(1)]

    @cached_property
    def settings(self) -> np.ndarray:
        """Tuned on one fold, at the three most energetic wavenumbers besides the mean."""
        fold = self.whole.data.folds[0]
        waves = np.r_[0, 1 + np.argsort(-np.square(self._sample_waves[1:]).sum((1, 2, 3)))[:3]]
        wanted = self._sample_waves[waves][:, :, fold.scored]

        def cost(settings: np.ndarray) -> float:
            return float(np.square(self._held_out(fold, fold.scored, 0, settings, waves) - wanted).sum())

        return descend(cost, np.log([0.05, 0.8, 0.6, 0.25]).tolist(), (0.9,))

    def held_out(self, fold: Fold, causal: bool) -> np.ndarray:
        """The estimate of the training sample on the fold's scored rows."""
        count = self.axis.count
        window = min(causal, len(self.windows) - 1)
        waves = self._held_out(fold, fold.scored, window, self.settings, np.arange(count // 2 + 1))
        waves = waves.transpose(2, 3, 0, 1).reshape(len(fold.scored), len(self.blank.odd), -1, 2 * len(waves))
        swing = waves @ _waves(count, self.blank.odd).swapaxes(1, 2) - self._sample[fold.scored]
        return swing.reshape(fold.truth.shape) + fold.truth

    def learn(self) -> Periodic:
        return replace(self.blank, regressions=tuple(each(self._trained, self.windows)))

    def _trained(self, lags: np.ndarray) -> Regression:
        regression, rows = self._untrained(self.whole, lags, self.settings)
        targets = np.c_[self.whole.coefficients[rows], np.ones(len(rows))]
        duals = np.linalg.solve(
            regression.gram(np.arange(len(regression.spectra))),
            np.kron(np.eye(2), targets)[None].astype(np.float32),
        )
        duals[0, :, targets.shape[1] - 1 :: targets.shape[1]] = 0  # `expand` adds the mean along the axis
        return replace(regression, duals=duals)
