"""The order in which a model's sensors are least missed, by backward elimination."""

import heapq
from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from fullfield.sensors import Channels

KEPT_IN_A_ROUND = 2 / 3  # of the sensors. Then the judges are tuned again, as fewer want a longer window.


class Judge(Protocol):
    """An estimate from some channels, which it numbers from 0."""

    @property
    def squares(self) -> float:
        """Its squared error."""

    def cost(self, channels: np.ndarray) -> float:
        """How much that would rise without them."""

    def remove(self, channels: np.ndarray) -> None: ...


class Elimination(NamedTuple):
    order: list[str]  # of the sensors, the least missed first
    errors: np.ndarray  # the judges' RMS with 0, 1, ... sensors left; it never rises


def eliminate(channels: Channels, judges_of: Callable[[np.ndarray], Sequence[Judge]]) -> Elimination:
    """`judges_of` takes the indices of channels. Their errors add up. Parameters are no sensors."""
    own = np.flatnonzero(~channels.is_parameter)
    owners = pd.Series(own).groupby(np.array(channels.sensors)[own], sort=False)
    left = {str(name): indices.to_numpy() for name, indices in owners}
    order, squares = list[str](), np.zeros(len(left) + 1)
    while left:
        indices = np.sort(np.concatenate([*left.values()]))
        judges = judges_of(indices)
        numbers = {name: np.searchsorted(indices, theirs) for name, theirs in left.items()}
        squares[len(left)] = sum(judge.squares for judge in judges)
        # Of equals, the last in the table goes first, so that a duplicate yields to its original.
        queue = [(_cost(judges, numbers[name]), -row, name) for row, name in enumerate(left)]
        heapq.heapify(queue)
        for _ in range(max(len(left) - ceil(KEPT_IN_A_ROUND * len(left)), 1)):
            name = _cheapest(queue, judges, numbers)
            for judge in judges:
                judge.remove(numbers[name])
            order.append(name)
            del left[name]
            squares[len(left)] = sum(judge.squares for judge in judges)
    return Elimination(order, np.sqrt(np.minimum.accumulate(squares)))


def _cheapest(
    queue: list[tuple[float, int, str]], judges: Sequence[Judge], numbers: dict[str, np.ndarray]
) -> str:
    """A sensor's cost seldom falls as others go, so only the first in the queue is brought up to date
    (Minoux's lazy greedy method). That is what saves the second of two duplicates."""
    updated = set[str]()
    while (name := queue[0][2]) not in updated:
        heapq.heapreplace(queue, (_cost(judges, numbers[name]), queue[0][1], name))
        updated.add(name)
    return heapq.heappop(queue)[2]


def _cost(judges: Sequence[Judge], channels: np.ndarray) -> float:
    """In single precision, so that rounding does not tell equals apart."""
    return float(np.float32(sum(judge.cost(channels) for judge in judges)))
