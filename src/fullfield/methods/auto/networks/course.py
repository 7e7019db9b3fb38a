"""The course of training that both networks follow.

A short pilot shows whether a network will pay, and which mirrors hold. The main part ends with the network
that is validated. Only the last steps, at a low rate, see the held-out rows too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fullfield.messages import track
from fullfield.methods.auto.networks.augmenting import Augmentation, Move, Symmetry, find_symmetries
from fullfield.methods.auto.networks.overlay import Network
from fullfield.methods.auto.networks.raster import Raster
from fullfield.numerics.neural.descent import SHARDS, Descent, Objective
from fullfield.numerics.neural.layers import Weights
from fullfield.reduced.training import Fold

PILOT_SHARE, LAST_SHARE = 0.06, 0.13  # of the steps
PILOT_STEPS = 150, 500  # the fewest and the most
LAST_RATE = 0.12  # a share of the full learning rate: low enough for the validated network to have settled
WARM_UP_STEPS = 30
PILOT_CHECKS, MAIN_CHECKS = 4, 20  # of the overfitting
CHECKED_SHARDS = 16
# Sliding cures overfitting but costs capacity, so its reach follows the held-out error over the training
# error (as the strength of an augmentation does in Karras et al., 2020).
FITTING, OVERFITTING = 1.12, 1.25
REACHES = 0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4  # in sensor pitches
FIRST_REACH = 1 / 4


class Task(Protocol):
    """What one network learns. Its examples are numbered, each from a row of the training data."""

    fold: Fold
    raster: Raster
    pitch: float  # between sensors, in nodes
    longest_slide: float  # in pitches; 0 if the readings of a moved field are not known
    rows: np.ndarray  # of the training data, for each example
    shard_size: int  # in examples
    steps: int
    objective: Objective
    initial: Weights
    constants: Any

    def shard(
        self, examples: np.ndarray, moves: list[Move], seen: np.ndarray, rng: np.random.Generator | None
    ) -> Any:
        """From the rows that are marked as `seen` alone. With no `rng`, the readings are whole and clean."""

    def expert(self, weights: Weights, fold: Fold) -> Network:
        """For the readings and the basis of that fold."""


class Course:
    def __init__(self, task: Task, without: tuple[str, ...], rng: np.random.Generator) -> None:
        self.task, self.rng = task, rng
        self.descent = Descent(task.objective, task.initial, task.constants)
        self.slides, self.mirrors = (
            task.longest_slide > 0 and part not in without for part in ("sliding", "mirrors")
        )
        identity = Symmetry.identity(task.raster, len(task.fold.domain.units))
        self.augmentation = Augmentation(task.raster, (identity,), around=self.slides)
        self._reach_to(FIRST_REACH * self.slides)
        self.untrained_ratio = self._ratio()  # the held-out rows may be harder in themselves
        self.pilot_steps = int(np.clip(PILOT_SHARE * task.steps, *PILOT_STEPS))
        self.last_steps = round(LAST_SHARE * task.steps)

    def pilot(self) -> Network:
        self._train(
            self.task.fold.train, np.linspace(1, 0, self.pilot_steps), PILOT_CHECKS, "Trying a network"
        )
        return self.task.expert(self.descent.weights, self.task.fold)

    def main(self) -> Network:
        fold, augmentation = self.task.fold, self.augmentation
        if self.mirrors:
            found = find_symmetries(
                augmentation.raster, augmentation.symmetries[0], lambda mirror: self._error(fold.test, mirror)
            )
            self.augmentation = replace(augmentation, symmetries=tuple(found))
        steps = max(self.task.steps - self.pilot_steps - self.last_steps, self.pilot_steps)
        self._train(fold.train, np.linspace(1, LAST_RATE, steps), MAIN_CHECKS, "Training the network")
        return self.task.expert(self.descent.weights, fold)

    def last(self, whole: Fold) -> Network:
        """These steps cannot be validated, but they are undone if they harm even the rows that they add."""
        held_out = self.task.fold.test
        validated, error = self.descent.weights, self._error(held_out)
        self._train(whole.train, np.linspace(LAST_RATE, 0, self.last_steps), 0, "Finishing the network")
        return self.task.expert(self.descent.weights if self._error(held_out) < error else validated, whole)

    def _train(self, rows: np.ndarray, rates: np.ndarray, checks: int, description: str) -> None:
        warmed = rates * (np.arange(1, len(rates) + 1) / WARM_UP_STEPS).clip(max=1)
        self.descent.train(self._batches(rows), self._checking(warmed, checks * self.slides, description))

    def _checking(self, rates: np.ndarray, checks: int, description: str) -> Iterator[float]:
        """The rates, with so many checks between their steps."""
        checked = np.linspace(0, len(rates), checks + 2)[1:-1].astype(int).tolist()
        yield rates[0]  # before the progress bar, which would take its compiling for the pace
        for step, rate in enumerate(track(rates[1:], description, len(rates) - 1), 1):
            if step in checked:
                self._adapt_reach()
            yield rate

    def _batches(self, rows: np.ndarray) -> Iterator[list[Any]]:
        size, (seen, examples) = self.task.shard_size, self._examples(rows)

        def shard() -> Any:
            moves = [self.augmentation.draw(self.rng) for _ in range(size)]
            return self.task.shard(self.rng.choice(examples, size), moves, seen, self.rng)

        while True:
            yield [shard() for _ in range(SHARDS)]

    def _examples(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row of the data is among these, and the examples that they give."""
        seen = np.isin(np.arange(len(self.task.fold.data.times)), rows)
        return seen, np.flatnonzero(seen[self.task.rows])

    def _adapt_reach(self) -> None:
        ratio = self._ratio() / self.untrained_ratio
        index = REACHES.index(self.reach) + (ratio > OVERFITTING) - (ratio < FITTING)
        self._reach_to(min(REACHES[np.clip(index, 0, len(REACHES) - 1)], self.task.longest_slide))

    def _reach_to(self, pitches: float) -> None:
        self.reach = pitches
        self.augmentation = replace(self.augmentation, reach=round(pitches * self.task.pitch))

    def _ratio(self) -> float:
        return self._error(self.task.fold.test) / self._error(self.task.fold.train)

    def _error(self, rows: np.ndarray, symmetry: Symmetry | None = None) -> float:
        """On the same examples of the rows each time."""
        size, (seen, examples) = self.task.shard_size, self._examples(rows)
        chosen = np.resize(np.random.default_rng(0).permutation(examples), (CHECKED_SHARDS, size))
        moves = [self.augmentation.still(symmetry)] * size
        return self.descent.error(self.task.shard(some, moves, seen, None) for some in chosen)
