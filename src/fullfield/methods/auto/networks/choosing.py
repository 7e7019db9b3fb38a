"""Whether a model gets a network, and which: each that applies has a pilot, and the best goes on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from fullfield.field.passes import Blocks
from fullfield.methods.auto.design import Design
from fullfield.methods.auto.experts.field import FieldNetwork
from fullfield.methods.auto.experts.sequence import SequenceNetwork
from fullfield.methods.auto.networks.field_settings import MOST_NODES, FieldSettings
from fullfield.methods.auto.networks.judging import Judge
from fullfield.methods.auto.networks.raster import Raster
from fullfield.reduced.training import Training
from fullfield.sensors import Channels

if TYPE_CHECKING:
    from fullfield.methods.auto.networks.course import Course

EFFORTS = {"quick": 0, "normal": 1, "thorough": 10}  # in multiples of a network's usual work
GOOD_ENOUGH = 0.025**2  # of the energy: under an error of 2.5%, minutes of training gain too little
FIELD_FROM = 30  # snapshots
FEWEST_PLACES = 8  # of sensors, for a field network: with fewer there is no neighbourhood to go by
OUT_OF_REACH = 16  # times the other experts' squared error: a first guess with more is beyond correcting
SEQUENCE_FROM = 1000  # snapshots
MOST_CHANNELS = 64  # of a sequence network, whose first layer is about that wide
# Shares of the squared error without a network, which the blend with it must come under:
DECISIVE = 0.3  # after a pilot, for no other to be tried,
PROMISING = 0.9  # after the best pilot,
WORTH_KEEPING = 0.94  # and in the end.
ROW_SCATTER = 0.6  # about twice the std of that share for one row: a few rows must show a larger gain
FIELD_DIMENSIONS = 3  # at most, as XLA's convolutions


@dataclass(frozen=True)
class Budget:
    blocks: Blocks  # the training snapshots, which a network reads once more
    effort: int
    seed: int


def with_network(
    design: Design, unexplained: float, budget: Budget, without: tuple[str, ...]
) -> Design | None:
    """None if no network pays. `unexplained` is the share of the energy that the design misses."""
    data = design.data
    if not budget.effort or "network" in without:
        return None
    judge, best, least = cache(partial(Judge, design)), None, PROMISING
    for course in _courses(data, unexplained, budget, without):
        left = min(judge().mixes(course.pilot()).values()).left
        if left < least:
            best, least = course, left
        if left < DECISIVE:
            break
    return _finished(best, design, judge()) if best else None


def _finished(course: "Course", design: Design, judge: Judge) -> Design | None:
    data = design.data
    validated = course.main()
    limit = min(WORTH_KEEPING, 1 - ROW_SCATTER / np.sqrt(len(data.lean_fold.scored)))
    weights = {mode: mix.weight for mode, mix in judge.mixes(validated).items() if mix.left < limit}
    if not weights:
        return None
    networks = {data.lean_fold: validated, data.whole: course.last(data.whole)}
    stacks = dict(design.stacks)
    for mode, weight in weights.items():
        stacks[mode] = replace(stacks[mode], network=judge.standing(validated, mode, weight))
    return replace(design, stacks=stacks, learners=design.learners | {validated.name: networks.__getitem__})


def worth_a_pilot(snapshots: int, channels: Channels, unexplained: float) -> list[str]:
    """The networks that are worth a pilot, where the other experts miss that share of the energy."""
    suited = {
        FieldNetwork.name: snapshots >= FIELD_FROM and channels.places >= FEWEST_PLACES,
        SequenceNetwork.name: snapshots >= SEQUENCE_FROM and len(channels) <= MOST_CHANNELS,
    }
    return [name for name in suited if suited[name] and unexplained > GOOD_ENOUGH]


def _courses(
    data: Training, unexplained: float, budget: Budget, without: tuple[str, ...]
) -> Iterator["Course"]:
    """JAX is imported only once a pilot is due."""
    names = set(worth_a_pilot(len(data.times), data.channels, unexplained)) - set(without)
    rng = np.random.default_rng(budget.seed)
    dimensions = len(Raster.over(data.layout, MOST_NODES).shape)
    if FieldNetwork.name in names and dimensions <= FIELD_DIMENSIONS:
        settings = FieldSettings.of(budget.blocks, data.lean_fold)
        if settings.snapshots.whole and settings.guess_error < OUT_OF_REACH * unexplained:
            from fullfield.methods.auto.networks import course, field_task

            yield course.Course(
                field_task.FieldTask(settings, data.lean_fold, budget.effort, rng), without, rng
            )
    if SequenceNetwork.name in names and dimensions:
        from fullfield.methods.auto.networks import course, sequence_task

        task = sequence_task.SequenceTask(budget.blocks, data.lean_fold, budget.effort, rng)
        yield course.Course(task, without, rng)
