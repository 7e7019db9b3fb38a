"""A line or plane through any grid or mesh, as a lookup from pixels to the field's points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fullfield.field import Layout
from fullfield.field.clock import nearest
from fullfield.field.understand import find_name, words
from fullfield.messages import FullfieldError, listing

PIXELS = 400_000
FLAT_CELLS = (5, 6, 7, 8, 9, 22, 23, 28)  # VTK's types of triangle, polygon and quadrilateral
SHAPES = (1 / 8, 12)  # of width to height; a more slender domain is stretched


@dataclass(frozen=True)
class View:
    layout: Layout
    axes: tuple[str, ...]  # across and, unless the field is a line, up
    cuts: dict[str, float]  # where the other axes are sliced
    limits: np.ndarray  # (axis, 2)
    shape: float  # width over height, as drawn
    points: np.ndarray  # (row, column), or in order along a line; -1 outside the domain

    @classmethod
    def of(cls, layout: Layout, plane: str | None = None, limits: np.ndarray | None = None) -> "View":
        """`plane`, such as "z=0.5", slices a 3-D field; by default it is cut through the middle."""
        axes, cuts = _orientation(layout, plane)
        limits = np.array([_limits(layout, axis) for axis in axes]) if limits is None else limits
        if len(axes) == 1:
            line = np.argsort(layout.along_points(layout.coords[axes[0]]))
            for axis, cut in cuts.items():
                line = line[layout.along_points(layout.coords[axis])[line] == cut]
            return cls(layout, axes, cuts, limits, 2.4, line)
        units = {layout.coords[axis].attrs.get("units") for axis in axes}
        alike = len(units) == 1 or axes == (layout.geographic("longitude"), layout.geographic("latitude"))
        shape = float(np.clip(np.divide(*np.ptp(limits, axis=1)), *SHAPES)) if alike else 2.0
        counts = np.sqrt(PIXELS * np.array([shape, 1 / shape])).astype(int)
        across, up = (np.linspace(a, b, 2 * n + 1)[1::2] for (a, b), n in zip(limits, counts, strict=True))
        where = {axes[0]: across[None], axes[1]: up[:, None], **cuts}
        return cls(
            layout, axes, cuts, limits, shape, (_on_grid if layout.is_grid else _on_mesh)(layout, where)
        )

    def picture(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.points >= 0, values[self.points], np.nan)

    @cached_property
    def on_slice(self) -> np.ndarray:
        """Whether each of the field's points is on it; all are, if nothing is sliced."""
        layout = self.layout
        if self.cuts and not layout.is_grid:
            return np.isin(np.arange(layout.size), self.points)
        found = np.ones(layout.size, bool)
        for axis, cut in self.cuts.items():
            found &= layout.along_points(layout.coords[axis]) == cut
        return found

    @property
    def remarks(self) -> str:
        """What a reader must know: where the slice lies, and whether it is distorted."""
        form = "the surface at {} ≥ {:.4g}" if _is_surface(self.layout) else "slice at {} = {:.4g}"
        parts = [form.format(*cut) for cut in self.cuts.items()]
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
        cuts = {order[order.index(find_name(key.strip(), wide) or "")]: float(value) for key, value in pairs}
        free = [axis for axis in order if axis not in cuts]
        if len(free) < min(len(order), 1 if layout.is_grid else 2):
            raise ValueError
    except ValueError:
        raise FullfieldError(
            f"Cannot slice at {plane!r}. Write AXIS=VALUE for one of {listing(wide)}; a mesh must be 3-D."
        ) from None
    middles = {axis: (values[axis].min() + values[axis].max()) / 2 for axis in free[2:]}
    cuts |= {axis: middle if abs(middle) > 1e-6 * size else 0.0 for axis, middle in middles.items()}
    for axis, cut in cuts.items():
        low, high = _limits(layout, axis)
        if not low <= cut <= high:
            raise FullfieldError(f"Cannot slice at {axis}={cut:g}: the field spans {low:g} to {high:g}.")
        if layout.is_grid:
            cuts[axis] = float(values[axis][abs(values[axis] - cut).argmin()])
    return tuple(map(str, free[:2])), cuts


def _limits(layout: Layout, axis: str) -> tuple[float, float]:
    coords, values = layout.coords, np.unique(layout.coords[axis].values).astype(float)
    if layout.is_grid and len(values) > 1:
        return 1.5 * values[0] - values[1] / 2, 1.5 * values[-1] - values[-2] / 2
    if "mesh_types" in coords and coords["mesh_types"].size == layout.size:  # on cells, and not cropped
        values = coords["mesh_points"].values[:, "xyz".index(axis)].astype(float)
    return values.min(), values.max()


def _is_surface(layout: Layout) -> bool:
    return "mesh_types" in layout.coords and bool(np.isin(layout.coords["mesh_types"], FLAT_CELLS).all())


def _on_grid(layout: Layout, where: dict) -> np.ndarray:
    index = []
    for axis in layout.axes:
        values = layout.coords[axis].values.astype(float)
        index.append(np.argsort(values)[nearest(np.sort(values), where.get(axis, values[0]))])
    return np.asarray(np.ravel_multi_index(index, layout.shape))


def _on_mesh(layout: Layout, where: dict) -> np.ndarray:
    """The cell under each pixel if values lie on cells, and else the closest point."""
    pixels = np.stack(np.broadcast_arrays(*where.values()), -1)
    cloud = layout.positions()[:, [layout.axes.index(axis) for axis in where]]
    if len(where) == 3 and _is_surface(layout):  # a slice would be a thin line, so look at one side
        side = np.flatnonzero(cloud[:, 2] >= min(pixels[0, 0, 2], cloud[:, 2].max()))
        return np.r_[side, -1][_closest(cloud[side, :2], pixels[..., :2])]
    if "mesh_points" not in layout.coords:
        return _closest(cloud, pixels)
    cells = _cells_at(layout, where)
    return cells if layout.coords["mesh_on_cells"] else _closest(cloud, pixels, cells >= 0)


def _closest(cloud: np.ndarray, pixels: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    from scipy.spatial import KDTree

    tree = KDTree(cloud)
    distance, points = tree.query(pixels)
    if inside is None:
        used, index = np.unique(points, return_inverse=True)
        inside = distance <= 0.6 * tree.query(cloud[used], [17])[0][index.reshape(points.shape), 0]
        # A point of a stretched layer has room on both sides; one at the rim of a hole, on one side only.
        far = points[~inside]
        inside[~inside] = tree.query(cloud[far] - 0.4 * (pixels[~inside] - cloud[far]))[1] == far
    return np.where(inside, points, -1)


def _cells_at(layout: Layout, where: dict) -> np.ndarray:
    """The field's point for the cell under each pixel (0 if values lie on nodes), or -1 outside the mesh."""
    from fullfield.io.fields.mesh import pv, rebuilt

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
