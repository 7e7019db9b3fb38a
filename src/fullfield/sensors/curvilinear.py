"""Finding positions on a curvilinear grid, whose longitude and latitude (or x and y) are 2D coordinates."""

import numpy as np

from fullfield.field import Layout
from fullfield.field.geography import find_geographic, on_sphere

NEWTON_STEPS = 8  # from the nearest node, convergence is quadratic
OFF_SURFACE = 0.5  # cells: a larger misfit means that the iteration found no such place


def grid_positions(layout: Layout, names: tuple[str, str], wanted: np.ndarray) -> dict[str, np.ndarray]:
    """Where (n, 2) values of the two coordinates `names` lie along the grid's own two axes."""
    first, second = (layout.coords[name] for name in names)
    nodes = np.stack([first.values, second.transpose(*first.dims).values], -1, dtype=float)
    if find_geographic(layout.coords, names[:1], "longitude"):
        nodes, wanted = on_sphere(nodes[..., 0], nodes[..., 1]), on_sphere(*wanted.T)
    given = np.isfinite(wanted).all(1)
    index = np.full((len(wanted), 2), np.nan)
    index[given] = _fractional_index(nodes, wanted[given])
    return {str(dim): _along(layout.coords[dim].values, index[:, n]) for n, dim in enumerate(first.dims)}


def _fractional_index(nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Invert the bilinear map from (row, column) to the (rows, columns, k) `nodes`, by Gauss-Newton."""
    from scipy.spatial import KDTree

    known = np.argwhere(np.isfinite(nodes).all(-1))
    index = known[KDTree(nodes[tuple(known.T)]).query(wanted)[1]].astype(float)
    last = np.array(nodes.shape[:2]) - 1
    for _ in range(NEWTON_STEPS):
        position, jacobian = _bilinear(nodes, index)
        step = np.linalg.pinv(np.nan_to_num(jacobian)) @ np.nan_to_num(wanted - position)[..., None]
        index = np.clip(index + step[..., 0], -1, last + 1)
    position, jacobian = _bilinear(nodes, index)
    misfit = np.linalg.norm(wanted - position, axis=1) / np.linalg.norm(jacobian, axis=(1, 2))
    return np.where(misfit[:, None] > OFF_SURFACE, -1, index)


def _bilinear(nodes: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n, k) positions at fractional indices, and their (n, k, 2) derivatives."""
    cell = np.clip(np.floor(index), 0, np.array(nodes.shape[:2]) - 2).astype(int)
    row, column = cell.T
    down, across = (index - cell).T[..., None]
    corner = nodes[row, column]
    by_row = nodes[row + 1, column] - corner
    by_column = nodes[row, column + 1] - corner
    twist = nodes[row + 1, column + 1] - corner - by_row - by_column
    position = corner + down * by_row + across * by_column + down * across * twist
    return position, np.stack([by_row + across * twist, by_column + down * twist], -1)


def _along(axis: np.ndarray, index: np.ndarray) -> np.ndarray:
    """An axis' values at fractional indices, continued by a cell beyond each end."""
    padded = np.pad(axis.astype(float), 1, "reflect", reflect_type="odd")
    return np.interp(index, np.arange(-1, len(axis) + 1), padded)
