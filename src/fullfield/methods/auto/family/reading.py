"""Reading the parameters of unsteady runs off the sensors.

Over a window in time, each channel has a mean, an amplitude and a pace. That signature is steady, and follows
the parameters as a steady run's coefficients do. So the same `inference` finds them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from fullfield.methods.auto.family.inference import KEPT_SETTINGS, NODES, Inference, Prior, Setting
from fullfield.methods.protocol import Tree
from fullfield.numerics import holdout
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.process import Process
from fullfield.reduced.cases import Cases, Dependence
from fullfield.reduced.training import Training
from fullfield.sensors.record import Record

MOST_CHANNELS = 12  # more add cost, and mostly say the same
LONGEST, SHARE_OF_RUN = 512, 2 / 3  # rows of a window; a run must have room for several
LAGS_PER_WINDOW = 4  # a shorter window shows no amplitude and no pace
WINDOWS, TESTED_WINDOWS = 24, 4  # from each run, to learn from and to test on
TESTED_RUNS = 40
QUIET = 1e-6  # a scaled variance, under which a channel has no amplitude to speak of
FIRST_NODES, NODE_GROWTH = 2**6, 4  # for one parameter, and the factor for each further one


@dataclass(frozen=True, eq=False)
class Windows:
    channels: np.ndarray
    step: float  # between rows
    lag: int  # the rows over which a pace is measured
    longest: int

    @cached_property
    def lengths(self) -> np.ndarray:
        """The longest, then each half of the last. A record's first rows have only the shorter ones."""
        return self.longest >> np.arange(self.longest.bit_length())

    def around(self, record: Record, time: float, causal: bool) -> tuple[int, np.ndarray]:
        """The longest window that has room, as its place in `lengths` and its (row, channel) readings."""
        offsets = np.arange(1 - self.longest, 1 if causal else self.longest)
        readings = record.at(time + self.step * offsets, self.step)[:, self.channels]
        read = np.flatnonzero(np.isfinite(readings).any(1) | (offsets == 0))
        index = int(np.argmax(self.lengths <= read[-1] - read[0] + 1))
        length = self.lengths[index]
        start = np.clip(self.longest - 1 - length // 2, read[0], read[-1] + 1 - length)
        return index, readings[start : start + length]

    def signature(self, readings: np.ndarray) -> np.ndarray:
        """NaN where it is not known."""
        mean = _tapered_mean(readings)
        if len(readings) < LAGS_PER_WINDOW * self.lag:
            return np.r_[mean, np.full(2 * len(mean), np.nan)]
        variance = _tapered_mean(np.square(readings - mean)) + QUIET
        change = _tapered_mean(np.square(readings[self.lag :] - readings[: -self.lag])) + QUIET
        return np.r_[mean, np.log(variance) / 2, np.log(change / variance) / 2]


def _tapered_mean(values: np.ndarray) -> np.ndarray:
    """Hann's taper keeps an oscillation out of it."""
    weights = np.hanning(len(values) + 2)[1:-1]
    total = weights @ np.isfinite(values)
    return weights @ np.nan_to_num(values) / np.where(total > 0, total, np.nan)


@dataclass(frozen=True, eq=False)
class Reader:
    dependence: Dependence
    windows: Windows
    signatures: np.ndarray  # (run, entry); NaN for an entry that some run lacks
    noise: np.ndarray  # (length of window, entry): the mean square of a window's departure from its run's
    runs: np.ndarray  # those that are in use
    factors: np.ndarray  # on each parameter's std, as held-out runs ask

    @property
    def span(self) -> float:
        return (self.windows.longest + 1) * self.windows.step if self.windows.longest > 1 else 0.0

    @classmethod
    def learn(cls, data: Training, cases: Cases) -> tuple[Self, np.ndarray]:
        """Also returns the (run, 2, parameter) values and std that each run got, when it was held out."""
        windows, runs = _windows(data), np.arange(len(cases.values))
        seen = np.array([_signatures(data, windows, run) for run in runs.tolist()])
        signatures = _mean(seen[:, 0], 1)
        noise = _mean(np.square(seen - signatures[:, None, None]), (0, 2))
        usable = np.isfinite(signatures).all(0)
        scaled = signatures[:, usable] / np.sqrt(noise[0, usable] + QUIET)
        left, sizes, _ = np.linalg.svd(scaled - scaled.mean(0), full_matrices=False)
        dependence = Dependence.learn(cases.values, left * sizes if sizes.any() else data.run_scores)
        reader = cls(
            dependence, windows, np.where(usable, signatures, np.nan), noise, runs, np.ones(len(cases.units))
        )
        return reader._calibrated(seen[:, 0], cases)

    def _calibrated(self, seen: np.ndarray, cases: Cases) -> tuple[Self, np.ndarray]:
        given = np.where(np.arange(len(cases.units)) < cases.known, cases.values, np.nan)
        found = np.full((len(self.runs), TESTED_WINDOWS, 2, len(cases.units)), np.nan)
        for run in holdout.thinned(self.runs, TESTED_RUNS):
            others = replace(self, runs=np.delete(self.runs, run))
            found[run] = [
                others._read(0, own, given[run]) for own in holdout.thinned(seen[run], TESTED_WINDOWS)
            ]
        scores = (found[:, :, 0] - cases.values[:, None]) / (found[:, :, 1] + TINY)
        factors = np.sqrt(_mean(np.square(scores), (0, 1))).clip(1)
        factors[: cases.known] = 1
        return replace(self, factors=factors), found[:, TESTED_WINDOWS // 2] * [
            np.ones_like(factors),
            factors,
        ]

    def parameters(self, record: Record, times: np.ndarray, causal: bool, given: np.ndarray) -> np.ndarray:
        """(row, 2, parameter) values and std, from scaled readings and any `given` values."""
        found = np.stack([given, 0 * given], 1)
        for row in np.flatnonzero(np.isnan(given).any(1)):
            index, readings = self.windows.around(record, times[row], causal)
            found[row] = self._read(index, self.windows.signature(readings), given[row])
        return found * [np.ones_like(self.factors), self.factors]

    def _read(self, index: int, signature: np.ndarray, given: np.ndarray) -> np.ndarray:
        space, usable = self.dependence.space, np.isfinite(self.signatures[0])
        scaled = (signature[usable] - self._centre) / self._size
        present, stated = np.isfinite(scaled + self.noise[index, usable]), np.isfinite(given)
        inference = self._inferences(index, present.tobytes(), stated.tobytes())
        return inference(space.coordinates(given)[stated], scaled[present])[1].parameters(space)

    @cached_property
    def _inferences(self) -> Callable[[int, bytes, bytes], Inference]:
        def prepared(index: int, present: bytes, stated: bytes) -> Inference:
            own, given = np.frombuffer(present, bool), np.frombuffer(stated, bool)
            noise = (self.noise[index, np.isfinite(self.signatures[0])] / self._size**2)[own]
            setting = Setting(given, np.zeros(given.sum()), np.eye(len(own))[own], noise, np.eye(len(noise)))
            return Inference(prior, setting)

        space = self.dependence.space
        process = Process(
            self.dependence.kernel, space.runs[self.runs], (self._known - self._centre) / self._size
        )
        prior = Prior.over(space, process, min(FIRST_NODES * NODE_GROWTH ** (len(self.factors) - 1), NODES))
        return lru_cache(KEPT_SETTINGS)(prepared)

    @cached_property
    def _known(self) -> np.ndarray:
        return self.signatures[self.runs][:, np.isfinite(self.signatures[0])]

    @cached_property
    def _centre(self) -> np.ndarray:
        return self._known.mean(0)

    @cached_property
    def _size(self) -> np.ndarray:
        return np.sqrt(self._known.var(0) + QUIET)

    def to_tree(self) -> Tree:
        return {
            "dependence": self.dependence.to_tree(),
            "windows": {key: getattr(self.windows, key) for key in ("channels", "step", "lag", "longest")},
            "signatures": self.signatures,
            "noise": self.noise,
            "factors": self.factors,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        dependence, runs = Dependence.from_tree(tree["dependence"]), np.arange(len(tree["signatures"]))
        return cls(
            dependence, Windows(**tree["windows"]), tree["signatures"], tree["noise"], runs, tree["factors"]
        )


def _windows(data: Training) -> Windows:
    lively = data.whole.domain.informative & ~data.channels.is_parameter
    channels = holdout.thinned(np.flatnonzero(lively), MOST_CHANNELS)
    if np.isnan(data.step):
        return Windows(channels, 1.0, 1, 1)
    step = min(data.step, data.record.step)
    duration = np.median([np.ptp(data.times[data.runs == run]) for run in np.unique(data.runs)])
    lag = max(round(data.memory * data.step / step), 1)
    return Windows(channels, step, lag, int(np.clip(SHARE_OF_RUN * (duration / step + 1), 1, LONGEST)))


def _signatures(data: Training, windows: Windows, run: int) -> np.ndarray:
    """(length, window, entry), of windows that are spread over the run."""
    first, last = data.times[data.runs == run][[0, -1]]
    rows = round((last - first) / windows.step) + 1
    readings = data.whole.record.at(first + windows.step * np.arange(rows), windows.step)[:, windows.channels]
    by_length = []
    for length in windows.lengths:
        starts = np.linspace(0, max(rows - length, 0), WINDOWS).astype(int)
        by_length.append([windows.signature(readings[start : start + length]) for start in starts])
    return np.array(by_length)


def _mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Of those that are known; NaN if none is."""
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(count > 0, count, np.nan)
