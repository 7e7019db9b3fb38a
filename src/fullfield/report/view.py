"""A line or plane through any grid or mesh, as a lookup from pixels to the field's points."""

from dataclasses import dataclass

import numpy as np

from fullfield.field import Layout
from fullfield.field.clock import nearest
from fullfield.field.understand import find_name, words
from fullfield.messages import FullfieldError, listing

PIXELS = 400_000
SHAPES = (1 / 8, 12)  # of width to height; a more slender domain is stretched


@dataclass(frozen=True)
class View:
    layout: Layout
    axes: tuple[str, ...]  # across and, unless the field is a line, up
    cuts: dict[str, float]  # where the other axes are sliced
    limits: np.ndarray  # (axis, 2)
    shape: float  # width over height, as drawn
    points: np.ndarray  # (row, column, corner), or (point, 1) along a line
    shares: np.ndarray  # of each corner; NaN outside the domain

    @classmethod
    def of(cls, layout: Layout, plane: str | None = None) -> "View":
        """`plane`, such as "z=0.5", slices a 3-D field; by default it is cut through the middle."""
        axes, cuts = _orientation(layout, plane)
        if len(axes) == 1:
            line = np.argsort(layout.positions()[:, layout.axes.index(axes[0])])
            for axis, cut in cuts.items():
                gap = abs(layout.along_points(layout.coords[axis])[line] - cut)
                line = line[gap <= gap.min() + 1e-3 * gap.max()]
            return cls(layout, axes, cuts, np.zeros((1, 2)), 2.4, line[:, None], np.ones((len(line), 1)))
        limits = np.array([_limits(layout, axis) for axis in axes])
        units = {layout.coords[axis].attrs.get("units") for axis in axes}
        alike = len(units) == 1 or set(axes) == {
            layout.geographic("longitude"),
            layout.geographic("latitude"),
        }
        shape = float(np.clip(np.divide(*np.ptp(limits, axis=1)), *SHAPES)) if alike else 2.0
        counts = np.sqrt(PIXELS * np.array([shape, 1 / shape])).astype(int)
        centres = [np.linspace(*ends, 2 * n + 1)[1::2] for ends, n in zip(limits, counts, strict=True)]
        where = {axes[0]: centres[0][None], axes[1]: centres[1][:, None], **cuts}
        points, shares = _on_grid(layout, where) if layout.is_grid else _on_mesh(layout, where, cuts)
        return cls(layout, axes, cuts, limits, shape, points, shares.astype(np.float32))

    def picture(self, values: np.ndarray) -> np.ndarray:
        return (values[self.points] * self.shares).sum(-1)

    @property
    def remarks(self) -> str:
        """What a reader must know: where the slice lies, and whether it is distorted."""
        parts = [f"slice at {axis} = {value:.4g}" for axis, value in self.cuts.items()]
        if len(self.axes) == 2 and not np.isclose(np.divide(*np.ptp(self.limits, axis=1)), self.shape):
            parts.append("not to scale")
        return ", ".join(parts)


def _orientation(layout: Layout, plane: str | None) -> tuple[tuple[str, ...], dict[str, float]]:
    values = {axis: layout.coords[axis].values.astype(float) for axis in layout.axes}
    size = max(map(np.ptp, values.values()))
    wide = [a for a in values if np.ptp(values[a]) > (0 if layout.is_grid else 1e-6 * size)] or [*values][:1]
    usual = [
        layout.geographic("longitude"),
        layout.geographic("latitude"),
        *(find_name(a, wide) for a in "xyz"),
    ]
    order = [axis for axis in dict.fromkeys([*usual, *reversed(wide)]) if axis in wide]
    try:
        pairs = (word.split("=") for word in words(plane))
        cuts = {order[order.index(find_name(key.strip(), wide))]: float(value) for key, value in pairs}
        free = [axis for axis in order if axis not in cuts]
        if len(free) < min(len(order), 1 if layout.is_grid else 2):
            raise ValueError
    except ValueError:
        raise FullfieldError(
            f"Cannot slice at {plane!r}. Write AXIS=VALUE for one of {listing(wide)}; a mesh must be 3-D."
        ) from None
    cuts |= {axis: (values[axis].min() + values[axis].max()) / 2 for axis in free[2:]}
    for axis, cut in cuts.items():
        low, high = _limits(layout, axis)
        if not low <= cut <= high:
            raise FullfieldError(f"Cannot slice at {axis}={cut:g}: the field spans {low:g} to {high:g}.")
        if layout.is_grid:
            cuts[axis] = float(values[axis][abs(values[axis] - cut).argmin()])
    return tuple(map(str, free[:2])), cuts


def _limits(layout: Layout, axis: str) -> tuple[float, float]:
    values = np.unique(layout.coords[axis].values).astype(float)
    if layout.is_grid:
        return 1.5 * values[0] - values[1] / 2, 1.5 * values[-1] - values[-2] / 2
    return values[0], values[-1]


def _on_grid(layout: Layout, where: dict) -> tuple[np.ndarray, np.ndarray]:
    index = []
    for axis in layout.axes:
        values = layout.coords[axis].values.astype(float)
        index.append(np.argsort(values)[nearest(np.sort(values), where.get(axis, values[0]))])
    return np.ravel_multi_index(index, layout.shape)[..., None], np.ones(1)


def _on_mesh(layout: Layout, where: dict, cuts: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell in its own colour if values lie on cells; else from the closest points."""
    from scipy.spatial import Delaunay, KDTree

    pixels = np.stack(np.broadcast_arrays(*where.values()), -1)
    cloud = layout.positions()[:, [layout.axes.index(axis) for axis in where]]
    cells = _cells_at(layout, where) if "mesh_points" in layout.coords else None
    if cells is not None and layout.coords["mesh_on_cells"]:
        return cells.clip(0)[..., None], np.where(cells >= 0, 1, np.nan)[..., None]
    if cuts or len(cloud) > PIXELS / 4:
        points, shares = KDTree(cloud).query(pixels)[1][..., None], np.ones(1)
    else:
        triangles = Delaunay(cloud - cloud[0], qhull_options="QJ")
        found = triangles.find_simplex(pixels - cloud[0])
        maps, points = triangles.transform[found], triangles.simplices[found]
        two = np.einsum("...ij,...j", maps[..., :2, :], pixels - cloud[0] - maps[..., 2, :])
        shares = np.where(found[..., None] >= 0, np.dstack([two, 1 - two.sum(-1)]), np.nan)
    if cells is None:  # a cloud has a hole wherever a pixel is farther from its points than they are apart
        used, index = np.unique(points, return_inverse=True)
        reach = KDTree(cloud).query(cloud[used], [17])[0][index.reshape(points.shape), 0]
        near = np.linalg.norm(cloud[points] - pixels[..., None, :], axis=-1) <= 0.7 * reach
        cells = np.where(near.any(-1), 0, -1)
    return points, np.where(cells[..., None] >= 0, shares, np.nan)


def _cells_at(layout: Layout, where: dict) -> np.ndarray | None:
    """The field's point for the cell under each pixel (0 if values lie on nodes), or -1 outside the mesh."""
    from fullfield.io.mesh import pv, rebuilt

    grid, on_cells, owner = rebuilt(layout.coords)
    grid.cell_data["owner"] = owner if on_cells else np.zeros(grid.n_cells, int)
    centres = [np.ravel(where.get(axis, middle)) for axis, middle in zip("xyz", grid.center, strict=True)]
    image = pv.ImageData(
        dimensions=[len(c) for c in centres],
        origin=[c[0] for c in centres],
        spacing=[c[1] - c[0] if len(c) > 1 else 1 for c in centres],
    ).sample(grid)
    cells = np.where(image["vtkValidPointMask"], image["owner"], -1)
    return cells.reshape(np.broadcast_shapes(*map(np.shape, where.values())))
