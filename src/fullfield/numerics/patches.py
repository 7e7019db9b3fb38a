"""Between the nodes of a lattice and cells of several nodes each, for the arrays of NumPy and of JAX."""

from typing import Any


def folded(nodes: Any, patch: tuple[int, ...]) -> Any:
    """(example, *nodes, feature) as (example, *cells, node of a cell × feature)."""
    count, *shape, features = nodes.shape
    cells = [size // side for size, side in zip(shape, patch, strict=True)]
    split = nodes.reshape(count, *(n for pair in zip(cells, patch, strict=True) for n in pair), features)
    last = split.ndim - 1
    return split.transpose(0, *range(1, last, 2), *range(2, last, 2), last).reshape(count, *cells, -1)


def unfolded(cells: Any, patch: tuple[int, ...]) -> Any:
    """The inverse of `folded`."""
    count, *shape, _ = cells.shape
    split = cells.reshape(count, *shape, *patch, -1)
    interleaved = [axis + offset for axis in range(1, len(patch) + 1) for offset in (0, len(patch))]
    nodes = [size * side for size, side in zip(shape, patch, strict=True)]
    return split.transpose(0, *interleaved, split.ndim - 1).reshape(count, *nodes, -1)
