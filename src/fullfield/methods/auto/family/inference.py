"""The parameters θ and the coefficients x of a steady family, from one row of readings y.

    x = m(θ) + what the process cannot tell
    y = H x + noise + the model's own error

The prior on θ is a sum of small Gaussians, about whose centres m is nearly linear (Alspach and Sorenson,
1972). The readings weigh them, a sample of them is refined by Gauss–Newton steps, and their moments are
added up. So the posterior may be as narrow or as curved as the readings make it.

The model's own error has a level δ. It is part modal and part a discrepancy in space. δ is zero unless the
readings are much likelier with it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fullfield.numerics import gaussian
from fullfield.numerics.process import Process
from fullfield.reduced.cases import Space

NODES = 2**10
KEPT_SETTINGS = 16  # of an `Inference` each: patterns of missing readings, and lengths of averages
NODE_VALUES = 2**21  # in the factors for one level; with many sensors and modes there are fewer nodes
OVERLAP = 0.6  # a node's std, in distances between nodes: enough for their sum to be flat
# A plant may run outside the range of the runs, so a wider set of nodes joins the inner one. These are its
# count and its weight, as shares of the inner set's, and its reach in coordinates.
OUTER_NODES, OUTER_REACH, OUTER_WEIGHT = 1 / 8, 2.0, 0.03
SAMPLES, STEPS = 48, 3  # of the nodes, and of Gauss and Newton's for each
EXACT = 1e-8  # a variance, of a given parameter's coordinate or a scaled reading: less would cost digits
FARTHEST = 50  # coordinates; a step of the search stays within this

# Scaled variances. Their std starts at 0.4% of the fluctuations and doubles, to far past any real plant.
LEVELS = np.square(0.004 * 2.0 ** np.arange(24))
EVIDENCE = 4  # in deviance, for a level to count: one row in twenty or so of a perfect plant brings it
HOPELESS = 12  # in deviance: the levels past one that is so far behind the best are not tried
CAUTION = 0.7  # the quantile of the levels' posterior that is used, as a few readings say little of δ


class Components(NamedTuple):
    """Gaussians on the state (θ, x), each as mean + factor @ a standard normal vector."""

    mean: np.ndarray  # (component, state)
    factor: np.ndarray  # (component, state, state)

    @classmethod
    def of(
        cls,
        process: Process,
        centres: np.ndarray,
        widths: np.ndarray,
        about: np.ndarray,
        extra: np.ndarray | float,
    ) -> Self:
        """For θ ~ N(centres, widths²), with m linear `about` some points, and `extra` variance in x."""
        response, size = process(about), centres.shape[1]
        coefficients = response.mean + np.vecdot(response.slopes, (centres - about)[:, None])
        sizes = np.hstack([widths, np.sqrt(response.variance + extra)])
        factor = sizes[:, None] * np.eye(sizes.shape[1])
        factor[:, size:, :size] = response.slopes * widths[:, None]
        return cls(np.hstack([centres, coefficients]), factor)


@dataclass(frozen=True, eq=False)
class Prior:
    process: Process
    centres: np.ndarray  # (node, parameter)
    widths: np.ndarray
    deviances: np.ndarray  # of the nodes' weights

    @classmethod
    def over(cls, space: Space, process: Process, count: int) -> Self:
        size = space.runs.shape[1]
        parts = []
        for nodes, reach, weight in (
            (count, space.reach, 1),
            (round(OUTER_NODES * count), OUTER_REACH, OUTER_WEIGHT),
        ):
            width = OVERLAP * 2 * reach / nodes ** (1 / size)
            inner = np.sqrt(max(reach**2 - 3 * width**2, 0))  # keeps the variance that of a uniform prior
            parts.append(
                (inner * space.spread(nodes), np.full((nodes, size), width), np.full(nodes, weight / nodes))
            )
        centres, widths, weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(process(centres).mean[:, :1].sum(1))  # so that an even sample is stratified
        return cls(process, centres[order], widths[order], -2 * np.log(weights[order]))

    @cached_property
    def curvature(self) -> np.ndarray:
        """(node, mode): the variance that a node's straight line misses within its own width."""
        steps = self.widths * np.random.default_rng(0).normal(size=self.widths.shape)
        response = self.process(self.centres)
        misses = (
            self.process(self.centres + steps).mean
            - response.mean
            - np.vecdot(response.slopes, steps[:, None])
        )
        growth = np.square(np.square(self.widths[:, :1]))  # as the square of a parabola
        return growth * np.mean(np.square(misses) / growth, 0)


@dataclass(frozen=True, eq=False)
class Setting:
    """What a row has readings of. Rows that have the same share all that follows from it."""

    given: np.ndarray  # whether each parameter is
    given_noise: np.ndarray  # the variance of each that is, as a coordinate
    operator: np.ndarray  # (sensor, mode)
    noise: np.ndarray  # (sensor,)
    discrepancy: np.ndarray  # (sensor, sensor): its covariance at a unit level


class Belief(NamedTuple):
    mean: np.ndarray  # of the state
    covariance: np.ndarray
    samples: np.ndarray  # (sample, parameter): the components' means
    weights: np.ndarray
    deviance: float
    misfit: float  # the likeliest component's χ²

    def parameters(self, space: Space) -> np.ndarray:
        """(2, parameter): their values and std, in their own units."""
        size, weights = self.samples.shape[1], self.weights
        values, slopes = space.values_at(self.samples)
        among = weights @ np.square(self.samples - self.mean[:size])
        within = abs(self.covariance.diagonal()[:size] - among)
        mean = weights @ values
        return np.array([mean, np.sqrt(weights @ (np.square(values - mean) + within * np.square(slopes)))])


class Stage:
    """A setting at one level. The readings are whitened, and reduced to what the modes can make of them."""

    def __init__(self, prior: Prior, setting: Setting, level: float) -> None:
        self.prior, self.level, self.given = prior, level, setting.given
        self.whitening = gaussian.whitening(np.diag(setting.noise + EXACT) + level * setting.discrepancy)
        self.span, reduced = np.linalg.qr(self.whitening @ setting.operator)
        self.given_std = np.sqrt(setting.given_noise + EXACT)
        on_given = np.eye(len(self.given))[self.given] / self.given_std[:, None]
        self.operator = np.block(
            [
                [on_given, np.zeros((len(on_given), reduced.shape[1]))],
                [np.zeros((len(reduced), len(self.given))), reduced],
            ]
        )
        nodes = Components.of(
            prior.process, prior.centres, prior.widths, prior.centres, level + prior.curvature
        )
        self.unmix, _, determinants = self._factored(nodes)
        self.expected = np.vecdot(self.unmix, (nodes.mean @ self.operator.T)[:, None])
        self.base = -2 * np.log(self.whitening.diagonal()).sum()
        self.constants = determinants + self.base

    def deviances(self, given: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """Of the readings, under each node."""
        # Past the outer nodes, the farthest would take all the weight, and with it fix the other parameters.
        observed, outside = self._reduced(given.clip(-OUTER_REACH, OUTER_REACH), readings)
        flat = self.unmix.reshape(self.expected.size, len(observed)) @ observed
        misses = flat.reshape(self.expected.shape) - self.expected
        return np.vecdot(misses, misses) + self.constants + outside

    def belief(self, given: np.ndarray, readings: np.ndarray) -> Belief:
        prior, size = self.prior, len(self.given)
        first = self.deviances(given, readings)
        weights, deviance = normalised(first + prior.deviances)
        drawn = np.searchsorted(np.cumsum(weights), (np.arange(SAMPLES) + 0.5) / SAMPLES)
        nodes, counts = np.unique(drawn, return_counts=True)
        centres, widths = prior.centres[nodes], prior.widths[nodes]
        observed, outside = self._reduced(given, readings)
        about = centres.copy()
        about[:, self.given] = given
        # The weights have counted the given parameters already, but the far ones must not count again.
        centres[:, self.given] += given - given.clip(-OUTER_REACH, OUTER_REACH)
        for step in range(STEPS + 1):
            extra = self.level + prior.curvature[nodes] * (step == 0)
            components = Components.of(prior.process, centres, widths, about, extra)
            unmix, seen, determinants = self._factored(components)
            misses = np.vecdot(unmix, (observed - components.mean @ self.operator.T)[:, None])
            gains = components.factor @ (unmix @ seen).mT
            means = components.mean + np.vecdot(gains, misses[:, None])
            about = means[:, :size].clip(-FARTHEST, FARTHEST)
        misfits = np.vecdot(misses, misses) + outside
        last = misfits + determinants + self.base
        weights, correction = normalised(last - first[nodes] - 2 * np.log(counts / SAMPLES))
        mean = weights @ means
        covariance = (
            _gram((means - mean)[..., None], weights)
            + _gram(components.factor, weights)
            - _gram(gains, weights)
        )
        return Belief(
            mean, covariance, means[:, :size], weights, deviance + correction, misfits[weights.argmax()]
        )

    def _reduced(self, given: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, float]:
        """What `operator` predicts, and the squared length of the rest."""
        white = self.whitening @ readings
        within = white @ self.span
        return np.r_[given / self.given_std, within], float(np.square(white - self.span @ within).sum())

    def _factored(self, components: Components) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whitening of each one's innovation; its factor as the readings see it; and log det."""
        seen = self.operator @ components.factor
        root = np.linalg.cholesky(seen @ seen.mT + np.eye(len(self.operator)))
        return np.linalg.inv(root), seen, 2 * np.log(np.diagonal(root, 0, 1, 2)).sum(1)


def normalised(deviances: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights that go with some deviances, and the deviance of their sum."""
    weights = np.exp((deviances.min() - deviances) / 2)
    return weights / weights.sum(), float(deviances.min() - 2 * np.log(weights.sum()))


def _gram(factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    flat = np.hstack(list(factors * np.sqrt(weights)[:, None, None]))
    return flat @ flat.T


class Inference:
    def __init__(self, prior: Prior, setting: Setting) -> None:
        self.prior, self.setting, self._stages = prior, setting, dict[float, Stage]()

    def __call__(self, given: np.ndarray, readings: np.ndarray) -> tuple[Stage, Belief]:
        """From the coordinates of the given parameters, and the scaled readings."""
        perfect = self._stage(0)
        belief = perfect.belief(given, readings)
        if not len(readings) or belief.misfit < EVIDENCE:  # no level could gain more than that
            return perfect, belief
        deviances = list[float]()
        for level in LEVELS:
            deviances.append(
                normalised(self._stage(level).deviances(given, readings) + self.prior.deviances)[1]
            )
            if deviances[-1] > min(deviances) + HOPELESS:
                break
        if min(deviances) > belief.deviance - EVIDENCE:
            return perfect, belief
        stage = self._stage(LEVELS[np.searchsorted(np.cumsum(normalised(np.array(deviances))[0]), CAUTION)])
        return stage, stage.belief(given, readings)

    def _stage(self, level: float) -> Stage:
        if level not in self._stages:
            self._stages[level] = Stage(self.prior, self.setting, level)
        return self._stages[level]
