"""The areas of a patch's faces, kept only for the cells that own one.

They go by the cells' numbers in the mesh, as `mesh_index` does, so they outlast a crop or another order.
"""

from typing import Any

import numpy as np

from fullfield.field.layout import Layout


def area_coordinates(patch: str, owners: np.ndarray, areas: np.ndarray) -> dict[str, Any]:
    """From the cell that owns each face, and its area. `patch` names the coordinate that marks the cells."""
    cells, index = np.unique(owners, return_inverse=True)
    dim, compact = f"mesh_{patch}_entry", np.int32 if cells[-1] < 2**31 else np.int64
    return {
        f"mesh_{patch}_cells": (dim, cells.astype(compact)),
        f"mesh_{patch}_areas": (dim, np.bincount(index, areas).astype(np.float32)),
    }


def face_areas(layout: Layout, patch: str) -> np.ndarray | None:
    """For each point, the area of its cell's faces on the patch; None if the data does not tell."""
    coords = layout.coords
    if f"mesh_{patch}_areas" not in coords or "mesh_index" not in coords:
        return None
    cells, index = coords[f"mesh_{patch}_cells"].values, coords["mesh_index"].values
    areas = np.zeros(max(cells.max(), index.max()) + 1)
    areas[cells] = coords[f"mesh_{patch}_areas"].values
    return areas[index]
