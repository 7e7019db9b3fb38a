"""More examples from the same snapshots: the field is mirrored, or slid, while the sensors stay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, islice
from typing import Self

import numpy as np

from fullfield.methods.auto.networks.raster import Raster

AS_GOOD = 1.5  # times its error on the true flow: a network this good cannot tell a mirror image from that
MOST_SIGNS = 16  # patterns tried for each mirror; all of up to two among five variables


@dataclass(frozen=True, eq=False)
class Symmetry:
    """The image of a (node, variable) field is `field[nodes] @ mixing`."""

    nodes: np.ndarray  # in the raster's shape
    mixing: np.ndarray  # swaps variables, and changes their signs

    @classmethod
    def identity(cls, raster: Raster, variables: int) -> Self:
        return cls(np.arange(raster.size).reshape(raster.shape), np.eye(variables, dtype=np.float32))

    def then(self, other: "Symmetry") -> "Symmetry":
        return Symmetry(self.nodes.ravel()[other.nodes], self.mixing @ other.mixing)


@dataclass(frozen=True)
class Move:
    symmetry: Symmetry
    shift: tuple[int, ...]  # in nodes

    def sources(self, raster: Raster, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """For a frame of that shape, the node that each place shows, and whether it is within the raster.

        Beyond an edge it shows the reflection of what is within.
        """
        indices, within = [], []
        for size, count, shift, wraps in zip(raster.shape, shape, self.shift, raster.wraps, strict=True):
            index = np.arange(count) + shift
            within.append(wraps | ((index >= 0) & (index < size)))
            indices.append(
                index % size if wraps else np.minimum(index % (2 * size), (-1 - index) % (2 * size))
            )
        return self.symmetry.nodes[np.ix_(*indices)], reduce(np.logical_and.outer, within)


@dataclass(frozen=True)
class Augmentation:
    raster: Raster
    symmetries: tuple[Symmetry, ...]  # the identity first
    reach: int = 0  # the longest slide, in nodes
    around: bool = False  # whether an axis that wraps slides all the way round

    def still(self, symmetry: Symmetry | None = None) -> Move:
        return Move(symmetry or self.symmetries[0], (0,) * len(self.raster.shape))

    def draw(self, rng: np.random.Generator) -> Move:
        shift = []
        for size, wraps in zip(self.raster.shape, self.raster.wraps, strict=True):
            reach = size // 2 if wraps and self.around else min(self.reach, size // 2)
            shift.append(int(rng.integers(-reach, reach + 1)))
        return Move(self.symmetries[rng.integers(len(self.symmetries))], tuple(shift))


def find_symmetries(raster: Raster, identity: Symmetry, error: Callable[[Symmetry], float]) -> list[Symmetry]:
    """The mirrors under which a network that never saw any does about as well, and all their products."""
    group, limit = [identity], AS_GOOD * error(identity)
    for nodes, swaps in _mirrors(raster, identity.nodes):
        candidates = [Symmetry(nodes, mixing) for mixing in _mixings(identity.mixing, swaps)]
        errors = list(map(error, candidates))
        if min(errors) <= limit:
            group += [member.then(candidates[np.argmin(errors)]) for member in group]
    return group


def _mirrors(raster: Raster, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """In each axis, then in the diagonal of each two like axes. With each, how far apart those two are."""
    for axis in range(nodes.ndim):
        yield np.flip(nodes, axis), 0
    for one, other in combinations(range(nodes.ndim), 2):
        if nodes.shape[one] == nodes.shape[other] and raster.wraps[one] == raster.wraps[other]:
            yield nodes.swapaxes(one, other), other - one


def _mixings(identity: np.ndarray, apart: int) -> Iterator[np.ndarray]:
    """A mirror may change the sign of a velocity and of a vorticity. A diagonal one swaps two components."""
    count = len(identity)
    orders = [np.arange(count) for _ in range(1 + max(count - apart, 0) * bool(apart))]
    for first, order in enumerate(orders[1:]):
        order[[first, first + apart]] = first + apart, first
    flipped = (chosen for size in range(3) for chosen in combinations(range(count), size))
    for chosen in islice(flipped, MOST_SIGNS // len(orders) + 1):
        signs = np.where(np.isin(np.arange(count), chosen), -1, 1).astype(identity.dtype)
        yield from (identity[order] * signs for order in orders)
