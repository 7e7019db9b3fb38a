"""Which variables are components of a vector, going by their names.

False vectors are a fault of velocimetry. The sharp peaks of a scalar are more often what the user came for.
"""

import re
from collections.abc import Sequence

import numpy as np

VELOCITY = re.compile(r"[uvw]|[uv]_?[xyz]")  # these need no sibling
DIRECTIONS = set("xyz"), set("uvw")


def are_components(variables: Sequence[str]) -> np.ndarray:
    """Whether each is one, as u and Vx are, or `X Velocity` beside `Y Velocity`."""
    names = [name.lower() for name in variables]
    paired = [any(_are_siblings(name, other) for other in names) for name in names]
    return np.array([bool(VELOCITY.fullmatch(name)) for name in names]) | paired


def _are_siblings(name: str, other: str) -> bool:
    """Whether they differ in just one letter, which names a direction."""
    if len(name) != len(other):
        return False
    differences = [{a, b} for a, b in zip(name, other, strict=True) if a != b]
    return len(differences) == 1 and any(differences[0] <= letters for letters in DIRECTIONS)
