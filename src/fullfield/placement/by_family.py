"""A judge of sensors for steady runs: the error that the family expert expects, over the parameters' range.

A regression on a few dozen runs would take the curvature that the expert has learnt for noise.
"""

import numpy as np

from fullfield.methods.auto.experts.family import Family
from fullfield.methods.auto.family.inference import Components
from fullfield.methods.auto.state_space import StateSpace

NODES = 32  # sets of parameters, about each of which the expert is taken to be linear
LEAST_NOISE = 1e-6  # a scaled variance: with less, taking a reading back loses its digits


class Linearised:
    """About each node, the coefficients are mean + F z with z ~ N(0, I), and the channels read A = H F.

    Then Cov[z | readings] is C = (I + Aᵀ R⁻¹ A)⁻¹. Without the channels g, it grows by
    C A_gᵀ (R_g − A_g C A_gᵀ)⁻¹ A_g C.
    """

    def __init__(self, family: Family, model: StateSpace, known: int, channels: np.ndarray) -> None:
        """So many of the first parameters are `known`."""
        space, domain = family.dependence.space, model.domain
        centres = space.spread(NODES)
        widths = np.full_like(centres, space.reach / np.sqrt(3))  # the std of a uniform prior
        widths[:, :known] = 0
        self.factor = Components.of(family.process, centres, widths, centres, 0).factor[:, centres.shape[1] :]
        self.weight = self.factor.mT @ (domain.shares[:, None] * self.factor)
        noise = (domain.noise + model.unresolved.variance)[channels] + LEAST_NOISE
        self.operator = domain.operator[channels] / np.sqrt(noise)[:, None]  # so that R = I
        information = self.factor.mT @ (self.operator.T @ self.operator) @ self.factor
        self.covariance = np.linalg.inv(np.eye(information.shape[1]) + information)

    @property
    def squares(self) -> float:
        return float(np.vdot(self.covariance, self.weight))

    def cost(self, channels: np.ndarray) -> float:
        cross, gain = self._step(channels)
        return float(np.vdot(cross @ self.weight, gain))

    def remove(self, channels: np.ndarray) -> None:
        cross, gain = self._step(channels)
        self.covariance += cross.mT @ gain

    def _step(self, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = self.operator[channels] @ self.factor
        cross = seen @ self.covariance
        return cross, np.linalg.solve(np.eye(len(channels)) - cross @ seen.mT, cross)
