"""The fitted `auto` method: it follows a record, then blends its experts."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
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
from fullfield.methods.auto.following import Followed, Follower
from fullfield.methods.auto.limits import Limits
from fullfield.methods.auto.networks.overlay import Network, Overlay, Standing
from fullfield.methods.auto.posterior import Mode, Posterior, Summary
from fullfield.methods.auto.state_space import StateSpace
from fullfield.methods.auto.tracking import Tracker
from fullfield.methods.protocol import Tree
from fullfield.reduced.cases import Dependence
from fullfield.reduced.domain import Domain
from fullfield.reduced.pairing import Scaling
from fullfield.sensors import Channels
from fullfield.sensors.record import Log, Record

# The experts see so much on each side of a stretch: an eighth of it, and twice the span of the causal ones,
# as two-sided ones may reach further.
MARGIN, SPANS = 8, 2
ROW_OBJECTS = 2000  # bytes of Python's own for a row
CHANNEL_ARRAYS, MODE_ARRAYS = 9, 6  # how many of each length are kept for it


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
        rows = np.arange(len(record.times))
        return next(self.estimates(record.log, causal, trusted, [rows], len(rows)))[1]

    def estimates(
        self, log: Log, causal: bool, trusted: np.ndarray, parts: list[np.ndarray], length: int
    ) -> Iterator[tuple[slice, Blend]]:
        """For each part of the rows, in order: the stretches of that `length` which hold it, and their blend.

        One tracker runs through them all, so only the smoother and the experts need them to overlap.
        """
        mode = Mode.CAUSAL if causal else Mode.TWO_SIDED
        follower = self._follower(trusted, length)
        remaining, reached = follower.rows(log, mode), 0
        followed: list[Followed] = []
        for part in parts:
            rows = log.around(part, length, length // MARGIN, SPANS * self.span(mode))
            skipped = max(rows.start - reached, 0)
            followed += islice(remaining, skipped, rows.stop - reached)
            del followed[: rows.start - rows.stop]
            reached = rows.stop
            ahead = max(log.ahead - (len(log.times) - rows.stop), 0)
            values = np.array([one.values for one in followed])
            yield rows, self.with_parameters(self.blend(follower.posterior(followed, mode, ahead)), values)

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
        """Run the tracker over a record, as one stretch."""
        return self._follower(trusted, len(record.times)).posteriors(record.log, modes)

    def _follower(self, trusted: np.ndarray, length: int) -> Follower:
        return Follower(self.model, self.limits, self.scaling, trusted, length)

    def span(self, mode: Mode) -> float:
        """How much time before a row its estimate reads."""
        stack = self.stacks[mode]
        spans = [self.experts[name].span for name in stack.weights | stack.shares]
        return max(*spans, self.reader.span if self.reader else 0)

    @property
    def row_bytes(self) -> int:
        """About what an estimate holds for each row."""
        channels, modes = self.model.domain.operator.shape
        return ROW_OBJECTS + 8 * (CHANNEL_ARRAYS * channels + MODE_ARRAYS * modes)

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
        self.span = method.span(Mode.CAUSAL)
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
