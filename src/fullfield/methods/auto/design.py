"""The settings of a model, and how a model is built from them on any fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from fullfield.methods.auto.calibration import Calibration
from fullfield.methods.auto.experts.dynamics import Smoother
from fullfield.methods.auto.experts.protocol import Expert
from fullfield.methods.auto.family.reading import Reader
from fullfield.methods.auto.limits import Limits
from fullfield.methods.auto.method import Auto, Stack
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.auto.state_space import StateSpace
from fullfield.methods.auto.unresolved import Unresolved, held_out_errors, truncation, variance_of
from fullfield.numerics.bounds import find_bounds
from fullfield.reduced.evolution import Evolution
from fullfield.reduced.pairing import Scaling
from fullfield.reduced.training import Fold, Training
from fullfield.threads import each

Learner = Callable[[Fold], Expert]


@dataclass(frozen=True)
class Design:
    """Settings are chosen on all the folds. All else in a model comes from one fold's training rows."""

    data: Training
    evolution: Evolution
    unresolved: Unresolved
    bounds: np.ndarray
    limits: Limits
    stacks: dict[Mode, Stack]
    learners: dict[str, Learner] = field(default_factory=dict)
    reader: Reader | None = None  # for the whole data alone

    @classmethod
    def of_filter(cls, data: Training, evolution: Evolution) -> Self:
        """The Kalman filter alone, with no alarms."""
        each(evolution.learn, [data.whole, *data.folds], data.is_large)  # together, to share the cores
        variables, sample = len(data.units), data.survey.at(data.sample)
        bounds = np.array(
            [
                find_bounds(sample[:, v], low, high, data.runs)
                for v, (low, high) in enumerate(data.survey.extremes)
            ]
        )
        bounds[~data.survey.varying] = -np.inf, np.inf
        alone = Stack({Smoother.name: 1.0}, Calibration.uniform(np.ones(variables)))
        limits = Limits.none(variables + 1, len(data.channels))
        return cls(data, evolution, Unresolved.learn(data.folds), bounds, limits, dict.fromkeys(Mode, alone))

    def build(self, fold: Fold) -> Auto:
        """The model of the fold's training rows, for readings that are scaled already."""
        return Auto(
            scaling=Scaling(fold.sensors.mean, np.ones(len(self.data.channels))),
            model=fold.kept(StateSpace, partial(self._state_space, fold)),
            limits=self.limits,
            bounds=self.bounds,
            experts={name: learnt(learner, fold) for name, learner in self.learners.items()},
            stacks=self.stacks,
            reader=self.reader if fold is self.data.whole else None,
        )

    def _state_space(self, fold: Fold) -> StateSpace:
        """What lies outside a basis shows only on held-out rows, so it is taken from the other folds'."""
        others = [other for other in self.data.folds if other is not fold] or [fold]
        unresolved = replace(self.unresolved, variance=variance_of(held_out_errors(others), fold.domain))
        dynamics = self.evolution.learn(fold)
        return StateSpace(fold.domain, dynamics, self.data.step, unresolved, truncation(others))


def learnt(learner: Learner, fold: Fold) -> Expert:
    """Each expert is fitted to each fold once."""
    return fold.kept(learner, partial(learner, fold))
