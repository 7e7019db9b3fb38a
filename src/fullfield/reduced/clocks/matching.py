"""How well a record matches its snapshots under a map: at an instant, and through a window in time."""

from dataclasses import dataclass

import numpy as np

from fullfield.numerics import holdout, ridge
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.signals import Signals

MOST_ROWS = 600  # snapshots in one regression; two numbers need no more
LEADING_MODES = 8  # that a channel with no position is correlated with
REVERSED = 0.8  # what a sensor of the wrong sign counts, so that half a period is no equal match
LEAST_OVERLAP = 0.45  # of the snapshots that must lie within the record: about half
LEAST_COVERED = 1 / 4  # of those that are compared, which must not fall in its gaps
MOST_DRIFT = 5e-3  # five times that between 29.97 and 30 Hz; more would stretch noise to fit
ENOUGH_WHOLE = 0.8  # with this share of windows whole, the others are left out, as they would bias the fit
ROWS_PER_FEATURE = 5  # with fewer, a regression fits the noise
PENALTIES = 1e-7, 1e-3, 1e-1, 1.0  # from exact readings to those that tell little; they have unit variance


@dataclass(frozen=True)
class LagWindow:
    """A `symmetric` one can average noise away but cannot shift the readings in time."""

    lags: np.ndarray  # in resolutions, as many before zero as after
    symmetric: bool = False


INSTANT = LagWindow(np.zeros(1))
NARROW = LagWindow(np.arange(-3, 4), symmetric=True)  # for sensors that read the field itself
WIDE = LagWindow(np.arange(-8, 9))  # for any others: about two periods of the usual fluctuation


@dataclass(frozen=True)
class LaggedPairs:
    """For a regression of each placed channel's target on its window, or one of the scores on all."""

    inputs: np.ndarray  # (regression, row, feature)
    targets: np.ndarray  # (regression, row, k)
    present: np.ndarray  # (regression, row): whether there is a reading at the snapshot

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the rows that are present."""
        present = self.present[..., None]
        return (values * present).sum(1, keepdims=True) / present.sum(1, keepdims=True).clip(1)

    def residuals(self, test: "LaggedPairs", penalties: tuple[float, ...] = PENALTIES) -> np.ndarray:
        """Those of a ridge regression on `test`, at the best penalty; NaN where there is no reading."""
        centre, level = self.mean(self.inputs), self.mean(self.targets)
        inputs = (self.inputs - centre) * self.present[..., None]
        gram, cross = inputs.mT @ inputs, inputs.mT @ (self.targets - level)
        wanted = np.where(test.present[..., None], test.targets - level, np.nan)
        weights = (ridge.solve(gram, cross, penalty * inputs.shape[1]) for penalty in penalties)
        trials = (wanted - (test.inputs - centre) @ own for own in weights)
        return min(trials, key=lambda residuals: np.nansum(np.square(residuals)))


@dataclass(frozen=True)
class ClockMatch:
    """With `placed`, the targets are what each channel should read. Otherwise they are POD scores."""

    times: np.ndarray
    targets: np.ndarray  # (snapshot, channel or mode), with a mean variance of one
    signals: Signals
    placed: bool

    @property
    def window(self) -> LagWindow:
        """As wide as the snapshots can afford."""
        if self.placed:
            return NARROW
        affordable = len(self.times) // (ROWS_PER_FEATURE * self.signals.record.values.shape[1])
        return LagWindow(WIDE.lags[abs(WIDE.lags) <= affordable // 2])

    def allows(self, clocks: ClockMap) -> bool:
        first, last = np.searchsorted(self.times, clocks.to_snapshots(self.signals.record.times[[0, -1]]))
        return last - first >= LEAST_OVERLAP * len(self.times) and abs(clocks.drift) <= MOST_DRIFT

    def regressors(self, rows: np.ndarray) -> np.ndarray:
        """(channel or 1, row, k): orthonormal anomalies, which are to explain each channel."""
        anomalies = self.targets[rows] - self.targets[rows].mean(0)
        if not self.placed:
            return np.linalg.qr(anomalies[:, :LEADING_MODES])[0][None]
        sizes = np.linalg.norm(anomalies, axis=0)
        return np.divide(anomalies, sizes, out=np.zeros_like(anomalies), where=sizes > 0).T[..., None]

    def explained(self, products: np.ndarray) -> np.ndarray:
        """The energy that a regressor explains, from its product with a channel."""
        energy = np.square(products)
        return np.where(products < 0, REVERSED * energy, energy) if self.placed else energy

    def similarity(self, clocks: ClockMap, rows: np.ndarray) -> float:
        """The channels' mean adjusted R² on the snapshots of the same instant; 0 for a map out of bounds."""
        if not self.allows(clocks):
            return 0.0
        rows = holdout.thinned(rows, MOST_ROWS)
        values = self.signals.at(clocks.to_logger(self.times[rows]))
        covered = np.isfinite(values).any(1)
        freedom = covered.sum() - 1
        fitted = 1 if self.placed else min(LEADING_MODES, self.targets.shape[1])
        if covered.mean() < LEAST_COVERED or freedom <= fitted:
            return 0.0
        values = np.nan_to_num(values[covered])
        anomalies = (values - values.mean(0)).T
        products = anomalies[:, None] @ self.regressors(rows[covered])
        energy = np.square(anomalies).sum(1).clip(1e-150)
        share = np.mean(self.explained(products).sum((1, 2)) / energy)
        return float(1 - (1 - share) * freedom / (freedom - fitted))

    def pairs(self, clocks: ClockMap, rows: np.ndarray, window: LagWindow) -> LaggedPairs:
        rows = holdout.thinned(rows, MOST_ROWS)
        times = clocks.to_logger(self.times[rows])
        values = self.signals.at(times[:, None] + window.lags * self.signals.resolution)
        central = values[:, len(window.lags) // 2]
        present, whole = np.isfinite(central), np.isfinite(values).all(1)
        if whole.sum() >= ENOUGH_WHOLE * present.sum():
            present = whole
        values = np.nan_to_num(np.where(np.isnan(values), central[:, None], values))
        if window.symmetric:
            values = (values + values[:, ::-1])[:, window.lags >= 0] / 2
        if self.placed:
            return LaggedPairs(values.transpose(2, 0, 1), self.targets[rows].T[..., None], present.T)
        return LaggedPairs(values.reshape(1, len(rows), -1), self.targets[rows][None], present.any(1)[None])
