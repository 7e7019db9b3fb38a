"""The filter's or the smoother's result for a record, in the compact form that experts and the blend use."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fullfield.methods.auto.discrepancy import Discrepancies
from fullfield.methods.auto.experts.protocol import Track
from fullfield.methods.auto.state_space import StateSpace, System
from fullfield.methods.auto.tracking import Row
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.kalman import Gaussian
from fullfield.sensors.record import Record

KEPT_COVARIANCES = 64


class Mode(StrEnum):
    """Which readings an estimate may use. The values are keys of the model file."""

    TWO_SIDED = "two_sided"
    CAUSAL = "causal"


class State(NamedTuple):
    """A Gaussian, less the correlations that error bars can do without."""

    mean: np.ndarray
    variance: np.ndarray  # of x along the principal axes of its usual error, then of each entry of z
    error: float  # the share of the energy that the estimate of x is expected to miss


class Summary:
    """Reduces covariances to `State`s. A whole matrix for each row would not fit in memory."""

    def __init__(self, model: StateSpace, mode: Mode) -> None:
        self.model, self.mode, self.shares = model, mode, model.domain.shares
        usual = model.usual_covariance(causal=mode is Mode.CAUSAL)
        # The usual error's own patterns. They are orthogonal in space, so the variances along them add up
        # to the right mean over the field even in a row whose gaps give it other patterns.
        sizes = np.sqrt(self.shares)[:, None]
        axes = np.linalg.eigh(sizes * usual * sizes.T)[1]
        self._onto_axes, self.rotation = axes * sizes, axes / sizes
        self.usual_error = self._error(usual)
        self._known: dict[int, tuple[np.ndarray, np.ndarray, float]] = {}  # each keeps its covariance alive

    @classmethod
    def of(cls, model: StateSpace, mode: Mode) -> "Summary":
        return model.domain.kept((cls, mode), lambda: cls(model, mode), version=model)

    def __call__(self, estimate: Gaussian) -> State:
        mean, covariance, excess = estimate
        rank = len(self.shares)
        known = self._known.get(id(covariance))
        if known is None:
            modal = covariance[:rank, :rank]
            variance = covariance.diagonal().copy()
            variance[:rank] = (modal @ self._onto_axes * self._onto_axes).sum(0)
            if len(self._known) > KEPT_COVARIANCES:
                self._known = {}
            known = self._known[id(covariance)] = covariance, variance.clip(0), self._error(modal)
        _, variance, error = known
        if excess is None:
            return State(mean, variance, error)
        rotated = np.vstack([self._onto_axes.T @ excess[:rank], excess[rank:]])
        added = np.vecdot(rotated, rotated)
        return State(mean, variance + added, error + float(added[:rank].sum()))

    def _error(self, covariance: np.ndarray) -> float:
        return float(abs(covariance.diagonal()) @ self.shares) + TINY


@dataclass(frozen=True)
class Posterior:
    model: StateSpace
    mode: Mode
    rotation: np.ndarray
    usual_error: float
    rows: list[Row]
    track: Track
    readings: np.ndarray  # (row, channel): those in use, discrepancy included
    variance: np.ndarray  # (row, axis of the rotation)
    error: np.ndarray
    amplitude: np.ndarray  # of the flow, over that in training. The two variances leave it out.
    discrepancies: Discrepancies | None
    discrepancy_power: np.ndarray  # (row, group): its mean square at the channels

    @classmethod
    def of(cls, summary: Summary, rows: list[Row], states: list[State], ahead: int = 0) -> Self:
        model = summary.model
        domain, rank = model.domain, len(model.dynamics)
        times, readings = np.array([row.time for row in rows]), np.array([row.readings for row in rows])
        familiar, discrepancies = readings, None
        power = np.zeros((len(rows), len(domain.units) + 1))
        if any(len(row.system.groups) for row in rows):
            systems = [row.system for row in rows]
            at_channels = np.array(
                [s.discrepancy_at_channels(x.mean) for s, x in zip(systems, states, strict=True)]
            )
            members = domain.group[:, None] == np.arange(power.shape[1])
            power = np.square(at_channels) @ members / members.sum(0).clip(1)
            familiar, discrepancies = readings - at_channels, _discrepancies(systems, states)
        familiar = familiar * domain.informative
        amplitude = np.array([row.system.amplitude for row in rows])
        track = Track(
            model=model,
            causal=summary.mode is Mode.CAUSAL,
            times=times,
            readings=familiar,
            record=Record(times, familiar),
            coefficients=amplitude[:, None] * np.array([state.mean[:rank] for state in states]),
            noise=np.array([row.system.extra_noise for row in rows]) * domain.informative,
            process_noise=np.array([row.system.levels.process_noise for row in rows]),
            novelty=power.max(1) + np.square([row.change for row in rows]),
            averaged=np.array([row.averaged for row in rows]),
            sightings=[row.sightings for row in rows],
            ahead=ahead,
        )
        variance = np.array([state.variance[:rank] for state in states])
        error = np.array([state.error for state in states])
        return cls(
            model,
            summary.mode,
            summary.rotation,
            summary.usual_error,
            rows,
            track,
            readings,
            variance,
            error,
            amplitude,
            discrepancies,
            power,
        )

    def amid(self, record: Record) -> "Posterior":
        """With more of the readings around its rows, for the experts to see."""
        return replace(self, track=replace(self.track, record=record))

    @cached_property
    def roughness(self) -> np.ndarray:
        return np.array([row.roughness for row in self.rows])

    @cached_property
    def set_aside(self) -> np.ndarray:
        return np.array([row.set_aside for row in self.rows])


def _discrepancies(systems: list[System], states: Iterable[State]) -> Discrepancies:
    level = np.array([system.levels.discrepancy[:-1] for system in systems])
    means, variances = zip(
        *((s.by_variable(x.mean), s.by_variable(x.variance)) for s, x in zip(systems, states, strict=True)),
        strict=True,
    )
    return Discrepancies(
        level, np.array(means) * np.sqrt(level)[..., None], np.array(variances) * level[..., None]
    )
