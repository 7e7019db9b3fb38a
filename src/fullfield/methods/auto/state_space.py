"""The model of the readings that the Kalman filter runs:

    reading = √(1 + growth) (modes at the channel @ x + unresolved part) + discrepancy + noise
    x(t + step) = transition @ x(t) + offset + process noise

Training gives all but the `Levels`, which are zero in familiar conditions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fullfield.basis import Patch
from fullfield.methods.auto.discrepancy import Shapes
from fullfield.methods.auto.unresolved import STILL, Unresolved
from fullfield.methods.protocol import Tree
from fullfield.numerics import kalman
from fullfield.numerics.dynamics import Dynamics
from fullfield.numerics.vecchia import Correlated
from fullfield.reduced.domain import Domain
from fullfield.sensors.record import Roaming

PERSISTENCE = 0.95  # a discrepancy's correlation from one step to the next; noise has none
WELL_RESOLVED = 0.01  # the share of the channels' variance outside the basis, under which it misleads nothing
LEAST_VARIANCE = 1e-12  # scaled: single-precision data resolves no less
SETTLING_ROWS = 30


@dataclass(frozen=True)
class Levels:
    """Scaled variances beyond the training's. The first two are by group of channels; see `Domain.group`."""

    noise: np.ndarray  # white, and each channel's own
    discrepancy: np.ndarray  # smooth and lasting: something real that training never showed
    process_noise: float  # the same structures at another pace
    growth: float  # the same flow, but livelier: a share of its variance

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        *by_group, process_noise, growth = array
        noise, discrepancy = np.reshape(by_group, (2, -1))
        return cls(noise, discrepancy, float(process_noise), float(growth))

    @classmethod
    def none(cls, domain: Domain) -> Self:
        groups = len(domain.units) + 1
        return cls(np.zeros(groups), np.zeros(groups), 0.0, 0.0)

    @cached_property
    def array(self) -> np.ndarray:
        return np.r_[self.noise, self.discrepancy, self.process_noise, self.growth]

    @cached_property
    def active(self) -> bool:
        return bool(self.array.any())


@dataclass(frozen=True, eq=False)
class StateSpace:
    domain: Domain
    dynamics: Dynamics
    step: float  # of the dynamics; NaN for independent cases
    unresolved: Unresolved
    truncation: np.ndarray  # by variable: the share of the variance that only new snapshots have outside it

    def outside_basis(self, patch: Patch, variable: np.ndarray) -> np.ndarray:
        """The variance that the modes cannot represent, from the scaled basis at some sites."""
        truncated = (self.truncation * self.domain.varying)[variable] * np.square(patch.spread)
        return np.square(patch.remainder) + truncated + self.still_variance[variable]

    @cached_property
    def still_variance(self) -> np.ndarray:
        """By variable: that of a point that never moved in training."""
        return np.where(self.domain.varying, self.truncation, STILL) * STILL + LEAST_VARIANCE

    @cached_property
    def correlated(self) -> Correlated | None:
        return self.unresolved.correlated(self.domain)

    @cached_property
    def renewal(self) -> float:
        """The share of the energy that the process noise of training renews in a step."""
        return float(self.dynamics.noise.diagonal() @ self.domain.shares)

    @cached_property
    def persistence(self) -> float:
        """Of a discrepancy. The unresolved part lasts too, though the filter takes it anew in each row. Where
        that part is large, a lasting discrepancy would explain any record, so only its shape may tell it."""
        unresolved = self.unresolved.variance[self.domain.informative]
        resolved = unresolved.sum() < WELL_RESOLVED * len(unresolved)
        return PERSISTENCE if resolved and np.isfinite(self.step) else 0.0

    @cached_property
    def familiar(self) -> "System":
        """Kept, with its covariances, for every record."""
        return System(self, Levels.none(self.domain))

    def system(self, levels: Levels) -> "System":
        return System(self, levels) if levels.active else self.familiar

    def usual_covariance(self, causal: bool) -> np.ndarray:
        """Of the coefficients' error, amid a familiar record with no gaps."""
        system, count = self.familiar, 1 if self.dynamics.static else SETTLING_ROWS
        kalman_filter, zeros = system.filter(), np.zeros(len(self.domain.channels))
        steps = [
            kalman_filter.accept(kalman_filter.propose(row * self.step, system.observer, zeros, zeros == 0))
            for row in range(count)
        ]
        if causal:
            return steps[-1].stage.update.covariance
        return list(kalman.smooth(steps, system.cache))[count // 2].covariance

    def to_tree(self) -> Tree:
        return {
            "transition": self.dynamics.transition,
            "offset": self.dynamics.offset,
            "process_noise": self.dynamics.noise,
            "step": self.step,
            "unresolved": self.unresolved.variance,
            "white_share": self.unresolved.white_share,
            "correlation_lengths": self.unresolved.lengths,
            "truncation": self.truncation,
        }

    @classmethod
    def from_tree(cls, tree: Tree, domain: Domain) -> Self:
        dynamics = Dynamics(tree["transition"], tree["offset"], tree["process_noise"])
        unresolved = Unresolved(tree["unresolved"], tree["white_share"], tree["correlation_lengths"])
        return cls(domain, dynamics, tree["step"], unresolved, tree["truncation"])


@dataclass(frozen=True)
class Sightings:
    """The readings of moving sensors in one row, scaled, with what they see."""

    values: np.ndarray
    variable: np.ndarray
    coordinates: np.ndarray
    operator: np.ndarray
    noise: np.ndarray  # variance, with the unresolved part

    @classmethod
    def of(cls, roaming: Roaming, model: StateSpace) -> Self:
        domain, variable = model.domain, roaming.variable
        patch, units = domain.basis.probed(variable, roaming.probe), domain.units[variable]
        scaled = patch.scaled(domain.gains[variable])
        noise = model.outside_basis(scaled, variable) + np.square(np.nan_to_num(roaming.noise) / units)
        values = (roaming.values - patch.mean) / units
        return cls(values, variable, domain.embedded(roaming.positions), scaled.modes.T, noise)


class System:
    """A state space at some levels. Its state is x, then z for each group that has a discrepancy."""

    def __init__(self, model: StateSpace, levels: Levels) -> None:
        domain, dynamics = model.domain, model.dynamics
        self.model, self.levels, self.cache, self.rank = model, levels, kalman.Cache(), len(dynamics)
        self.groups = np.flatnonzero(levels.discrepancy)
        self.extra_noise = levels.noise[domain.group]
        self.sensor_noise = domain.noise + self.extra_noise
        self.amplitude = np.sqrt(1 + levels.growth)  # the field's coefficients are this times x
        if levels.process_noise:
            dynamics = replace(dynamics, noise=dynamics.noise + levels.process_noise * np.eye(self.rank))
        white = self.amplitude**2 * model.unresolved.white + self.sensor_noise + LEAST_VARIANCE
        correlated = model.correlated
        if correlated and levels.growth:
            correlated = replace(correlated, sizes=self.amplitude * correlated.sizes)
        observer = kalman.Observer(self.amplitude * domain.operator, white, correlated)
        if len(self.groups):
            observer = self._with_discrepancy(observer, domain.group, *Shapes.of(domain).at_channels)
            states = observer.operator.shape[1] - self.rank
            dynamics = dynamics.beside(Dynamics.autoregressive(states, model.persistence))
        self.observer, self.dynamics = observer, dynamics
        # Of what the state leaves of a reading, the share that is noise and not the field's own detail.
        self.noise_share = self.sensor_noise / (observer.noise + (correlated.sizes**2 if correlated else 0))

    def filter(self, recent: Sequence[kalman.Step] = (), exact: bool = False) -> kalman.Filter:
        """It starts from nothing, or goes on from the `recent` steps of another."""
        kalman_filter = kalman.Filter(self.dynamics, self.model.step, self.cache, exact)
        kalman_filter.recent += recent
        return kalman_filter

    def observer_with(self, sightings: Sightings | None) -> kalman.Observer:
        """For the model's own channels, and then the moving sensors of one row."""
        if sightings is None:
            return self.observer
        noise = sightings.noise + self.levels.noise[sightings.variable]
        moving = kalman.Observer(self.amplitude * sightings.operator, noise)
        if len(self.groups):
            shapes = Shapes.of(self.model.domain)
            resolved, unresolved = shapes.at(sightings.coordinates)
            padded = np.pad(resolved, ((0, 0), (0, shapes.width - len(shapes))))
            moving = self._with_discrepancy(moving, sightings.variable, padded, unresolved)
        own = self.observer
        return replace(
            own, operator=np.vstack([own.operator, moving.operator]), noise=np.r_[own.noise, moving.noise]
        )

    def _with_discrepancy(
        self, observer: kalman.Observer, group: np.ndarray, shapes: np.ndarray, unresolved: np.ndarray
    ) -> kalman.Observer:
        level = self.levels.discrepancy
        blocks = [np.sqrt(level[g]) * shapes * (group == g)[:, None] for g in self.groups]
        noise = observer.noise + level[group] * unresolved
        return replace(observer, operator=np.hstack([observer.operator, *blocks]), noise=noise)

    def discrepancy_at_channels(self, state: np.ndarray) -> np.ndarray:
        return self.observer.operator[:, self.rank :] @ state[self.rank :]

    def by_variable(self, values: np.ndarray) -> np.ndarray:
        """The entries of a state vector that belong to z, as (variable, landmark)."""
        domain = self.model.domain
        shapes = Shapes.of(domain)
        result = np.zeros((len(self.levels.discrepancy), shapes.width))
        result[self.groups] = values[self.rank :].reshape(-1, shapes.width)
        return result[: len(domain.units), : len(shapes)]
