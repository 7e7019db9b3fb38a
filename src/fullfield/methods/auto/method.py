"""The fitted `auto` method: it follows a record, then blends its experts."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import ClassVar, Self, cast

import numpy as np

from fullfield.basis import Basis
from fullfield.field import Layout
from fullfield.messages import FullfieldError
from fullfield.methods.auto.blend import Blend
from fullfield.methods.auto.calibration import Calibration
from fullfield.methods.auto.experts import KINDS
from fullfield.methods.auto.experts.dynamics import Smoother
from fullfield.methods.auto.experts.family import Family
from fullfield.methods.auto.experts.protocol import Expert
from fullfield.methods.auto.family.reading import Reader
from fullfield.methods.auto.limits import Limits
from fullfield.methods.auto.networks.overlay import Network, Overlay, Standing
from fullfield.methods.auto.posterior import Mode, Posterior, State, Summary
from fullfield.methods.auto.state_space import StateSpace
from fullfield.methods.auto.tracking import Hindsight, Row, Tracker
from fullfield.methods.protocol import Tree
from fullfield.numerics import kalman
from fullfield.reduced.cases import Dependence
from fullfield.reduced.domain import Domain
from fullfield.reduced.pairing import Scaling
from fullfield.sensors import Channels
from fullfield.sensors.record import Record


@dataclass(frozen=True)
class Stack:
    """How the experts combine, for causal or for two-sided use."""

    weights: dict[str, float]  # by name; they sum to one
    calibration: Calibration
    network: Standing | None = None  # it takes its weight from all of those alike

    @property
    def shares(self) -> dict[str, float]:
        """The weights in familiar conditions, the network's included."""
        if not self.network:
            return self.weights
        rest = 1 - self.network.weight
        others = {name: rest * weight for name, weight in self.weights.items() if rest}
        return others | {self.network.name: self.network.weight}

    @property
    def last_calibration(self) -> Calibration:
        return (self.network or self).calibration

    def calibrated(self, calibration: Calibration) -> Self:
        """With that as its `last_calibration`."""
        if self.network:
            return replace(self, network=replace(self.network, calibration=calibration))
        return replace(self, calibration=calibration)

    def to_tree(self) -> Tree:
        network = {"network": self.network.to_tree()} if self.network else {}
        return {"weights": self.weights, "calibration": self.calibration.to_tree(), **network}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        network = Standing.from_tree(tree["network"]) if "network" in tree else None
        return cls(tree["weights"], Calibration.from_tree(tree["calibration"]), network)


@dataclass(frozen=True)
class Auto:
    name: ClassVar[str] = "auto"

    scaling: Scaling
    model: StateSpace
    limits: Limits
    bounds: np.ndarray  # (variable, 2): the lower and the upper; infinite where there is none
    experts: dict[str, Expert]
    stacks: dict[Mode, Stack]
    reader: Reader | None = None  # of the parameters, if there are some and the family expert does not serve

    @property
    def family(self) -> Family | None:
        return cast(Family | None, self.experts.get(Family.name))

    @property
    def dependence(self) -> Dependence | None:
        owner = self.family or self.reader
        return owner.dependence if owner else None

    @property
    def usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        domain, gain = self.model.domain, abs(self.scaling.gain)
        variance = np.square(domain.operator).sum(1) + self.model.unresolved.variance + domain.noise
        variance = np.pad(variance, (0, len(gain) - len(variance)))
        return self.scaling.offset, np.sqrt(variance.clip(1)) / np.where(gain > 0, gain, np.inf)

    def for_service(self, scaling: Scaling, basis: Basis) -> Self:
        """A model that was built on the sample, for raw readings and every point of the field."""
        domain = replace(self.model.domain, basis=basis)
        return replace(self, scaling=scaling, model=replace(self.model, domain=domain))

    def infer(self, record: Record, causal: bool, trusted: np.ndarray) -> Blend:
        mode = Mode.CAUSAL if causal else Mode.TWO_SIDED
        return self.with_parameters(self.blend(self.follow(record, trusted, (mode,))[mode]), record.values)

    def with_parameters(self, blend: Blend, values: np.ndarray) -> Blend:
        """From the raw readings of its rows. A parameter that they state needs no estimate."""
        if not (dependence := self.dependence):
            return blend
        given, track = values[:, -dependence.space.values.shape[1] :], blend.posterior.track
        if self.reader:
            mean, std = self.reader.parameters(track.record, track.times, track.causal, given).swapaxes(0, 1)
        else:
            assert blend.parameters
            mean, std, _ = blend.parameters
            given = np.where(
                self.model.domain.noise[-given.shape[1] :] > 0, np.nan, given
            )  # it has weighed those
        judged = dependence.space.judged(np.where(np.isnan(given), mean, given), std * np.isnan(given))
        return replace(blend, parameters=judged)

    def stream(self, trusted: np.ndarray) -> "Stream":
        return Stream(self, trusted)

    def follow(self, record: Record, trusted: np.ndarray, modes: tuple[Mode, ...]) -> dict[Mode, Posterior]:
        """Run the tracker over a record. One pass serves both modes."""
        tracker = partial(Tracker, self.model, self.limits, trusted, independent=record.independent)
        found = self._follow(record, tracker(), modes)
        if Mode.TWO_SIDED in modes and (
            hindsight := Hindsight.of(found[Mode.TWO_SIDED].rows, self.model.domain)
        ):
            found |= self._follow(record, tracker(hindsight), (Mode.TWO_SIDED,))
        return found

    def _follow(self, record: Record, tracker: Tracker, modes: tuple[Mode, ...]) -> dict[Mode, Posterior]:
        summaries = {mode: Summary.of(self.model, mode) for mode in modes}
        states: dict[Mode, list[State]] = {mode: [] for mode in modes}
        rows: list[Row] = []

        # A generator, so that the smoother decides how many covariances are in memory at once.
        def steps() -> Iterator[kalman.Step]:
            scaled = self.scaling(record.values)
            for time, values, roaming in zip_longest(record.times.tolist(), scaled, record.roaming):
                row, step = tracker.read(time, values, roaming)
                rows.append(row)
                if summary := summaries.get(Mode.CAUSAL):
                    states[Mode.CAUSAL].append(summary(step.estimate))
                yield step

        if summary := summaries.get(Mode.TWO_SIDED):
            states[Mode.TWO_SIDED] = list(map(summary, kalman.smooth(steps(), self.model.familiar.cache)))
        else:
            deque(steps(), maxlen=0)
        return {mode: Posterior.of(summaries[mode], rows, states[mode], record.ahead) for mode in modes}

    def blend(self, posterior: Posterior) -> Blend:
        return self._of_family(self.family, posterior) if self.family else self._of_experts(posterior)

    def _of_family(self, family: Family, posterior: Posterior) -> Blend:
        found, whole = family.findings(posterior.track), np.ones(len(posterior.rows))
        return Blend(
            posterior=replace(posterior, discrepancies=family.discrepancies(found)),
            predictions=[
                self.experts[Smoother.name].estimate(posterior.track),
                family.prediction(found, self.model),
            ],
            weights=np.outer(whole, [0, 1]),
            as_validated=whole,
            calibration=self.stacks[posterior.mode].calibration,
            bounds=self.bounds,
            parameters=family.dependence.space.judged(*found.parameters.swapaxes(0, 1)),
            of_family=True,
        )

    def _of_experts(self, posterior: Posterior) -> Blend:
        """Ask the experts. Each loses weight to the filter by its risk, and by the readings it cannot see."""
        stack, error = self.stacks[posterior.mode], posterior.error
        names = [Smoother.name, *(name for name in stack.weights if name != Smoother.name)]
        predictions = [self.experts[name].estimate(posterior.track) for name in names]
        seen = np.array([row.own_share for row in posterior.rows])
        validated = np.array([stack.weights.get(name, 0) for name in names])
        trust = [1 / (1 + p.risk / error) for p in predictions]
        weights = validated * seen[:, None] * np.column_stack(trust)
        weights[:, 0] = 1 - weights[:, 1:].sum(1)
        as_validated = np.minimum(weights, validated).sum(1)
        overlay = None
        if standing := stack.network:
            rival_error = error * (as_validated * standing.rival / posterior.usual_error + (1 - as_validated))
            network = cast(Network, self.experts[standing.name])
            overlay = Overlay(network, standing, posterior.track, rival_error, 1 - seen)
        return Blend(posterior, predictions, weights, as_validated, stack.calibration, self.bounds, overlay)

    def to_tree(self) -> Tree:
        domain = self.model.domain
        return {
            "units": domain.units,
            "varying": domain.varying,
            "shares": domain.shares,
            "bounds": self.bounds,
            "channels": {
                "offset": self.scaling.offset,
                "gain": self.scaling.gain,
                "operator": domain.operator,
                "noise": domain.noise,
            },
            "dynamics": self.model.to_tree(),
            "limits": self.limits.to_tree(),
            "experts": {name: expert.to_tree() for name, expert in self.experts.items()},
            "stacks": {mode.value: stack.to_tree() for mode, stack in self.stacks.items()},
            "reader": self.reader and self.reader.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree, layout: Layout, channels: Channels, basis: Basis) -> Self:
        own = tree["channels"]
        if unknown := set(tree["experts"]) - set(KINDS):
            raise FullfieldError(f"This model has the expert {min(unknown)!r}; upgrade fullfield to open it.")
        domain = Domain(
            layout,
            basis,
            channels.take(np.arange(len(own["noise"]))),
            tree["units"],
            tree["varying"],
            tree["shares"],
            own["operator"],
            own["noise"],
        )
        return cls(
            scaling=Scaling(own["offset"], own["gain"]),
            model=StateSpace.from_tree(tree["dynamics"], domain),
            limits=Limits.from_tree(tree["limits"]),
            bounds=tree["bounds"],
            experts={name: KINDS[name].from_tree(part) for name, part in tree["experts"].items()},
            stacks={Mode(key): Stack.from_tree(stack) for key, stack in tree["stacks"].items()},
            reader=Reader.from_tree(tree["reader"]) if tree.get("reader") else None,
        )


class Stream:
    """The causal path of `Auto.follow` and `Auto.blend`, a row at a time."""

    def __init__(self, method: Auto, trusted: np.ndarray) -> None:
        self.method, self.tracker = method, Tracker(method.model, method.limits, trusted)
        self.summary = Summary.of(method.model, Mode.CAUSAL)
        stack = method.stacks[Mode.CAUSAL]
        self.span = max(method.experts[name].span for name in stack.weights | stack.shares)
        self.span = max(self.span, method.reader.span if method.reader else 0)
        self.times, self.readings = deque[float](), deque[np.ndarray]()

    def update(self, time: float, values: np.ndarray) -> Blend:
        row, step = self.tracker.read(time, self.method.scaling(values))
        state = self.summary(step.estimate)
        posterior = Posterior.of(self.summary, [row], [state])
        if self.span:
            self.times.append(time)
            self.readings.append(posterior.track.readings[0])
            while self.times[0] < time - self.span:
                self.times.popleft()
                self.readings.popleft()
            posterior = posterior.amid(Record(np.array(self.times), np.array(self.readings)))
        return self.method.with_parameters(self.method.blend(posterior), values[None])
