"""Weighted POD by blocks of points, in two passes over the field and at most three.

`survey` finds how the snapshots relate to each other; `project` turns that into spatial modes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fullfield.field import Field
from fullfield.field.layout import evenly_drawn
from fullfield.field.passes import Blocks
from fullfield.io.output import uninterrupted
from fullfield.messages import FullfieldError
from fullfield.metrics import varies
from fullfield.sensors import Probe

MOST_MODES = 200
TOLERANCE = 2e-6  # modes are kept until the RMS of what remains is this share of the fluctuations
SAMPLE_POINTS, FEWEST_SAMPLE_POINTS = 2000, 250
SAMPLE_VALUES = 4 * 10**6  # a long record gets fewer points, since every fold is scored on all of them
EXACT_SNAPSHOTS = 1500  # up to here, the Gram matrix costs less than a second pass for a sketch
OVERSAMPLING = 20  # directions of a sketch, at least, beyond those that are wanted
CHEAP_FLOPS = 1e10  # below this, double precision costs nothing noticeable
SINGLE_FLOOR = 2e-7  # eigenvalues under this share of the first are lost in single precision
MOST_BYTES = 2**32
TILE_BYTES = 2**23
NARROWEST_TILE = 256  # points; a product with fewer runs well below the BLAS limit
ROUNDINGS = 100  # a difference of two long sums that is under so many roundings of them is noise
STATISTICS = ("mean", "spread", "remainder")

Allocate = Callable[[tuple[int, ...], np.dtype, int], Any]


@dataclass(frozen=True)
class Survey:
    """A small summary of the field: enough to fit and validate without reading it again."""

    scores: np.ndarray  # (time, mode) POD coefficients of the scaled fluctuations, beyond `rank` too
    rank: int  # how many of them deserve a spatial mode
    scales: np.ndarray  # each variable's fluctuation RMS; zero if it is constant
    points: np.ndarray  # the requested points, sorted
    values: np.ndarray  # (time, variable, point) there, as read
    extremes: np.ndarray  # (variable, 2): the lowest and the highest value
    gaps: bool  # whether some point has values at some times only; they count as its mean here
    unfilled: "Survey | None" = None  # of the same field before its gaps were filled

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.values.take(np.searchsorted(self.points, points), 2)

    def corners(self, variable: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(time, channel, corner) for each channel's variable and (channel, corner) points."""
        return self.values[:, variable[:, None], np.searchsorted(self.points, points)]

    @property
    def varying(self) -> np.ndarray:
        return self.scales > 0

    @property
    def coefficients(self) -> np.ndarray:
        """The kept scores, each with unit variance."""
        return whitened(self.scores[:, : self.rank])


@dataclass(frozen=True)
class Basis:
    """A field is `coefficients @ modes + mean`, in the data's units. Masked points have a NaN mean."""

    packed: np.ndarray  # (mode + statistic, variable, point), in memory or in a Zarr store; see `Patch`

    @property
    def rank(self) -> int:
        return int(self.packed.shape[0]) - len(STATISTICS)

    @property
    def dtype(self) -> np.dtype:
        return self.packed.dtype

    @property
    def in_memory(self) -> bool:
        return isinstance(self.packed, np.ndarray)

    @property
    def statistics(self) -> "Patch":
        """The mean, spread and remainder everywhere, without reading the modes."""
        return Patch(self.packed[self.rank :])

    def at(self, points: slice | np.ndarray) -> "Patch":
        if isinstance(points, np.ndarray) and self.in_memory:
            return Patch(self.packed.take(points, 2))  # contiguous, unlike indexing
        return Patch(self.packed[:, :, points])

    def probed(self, variable: np.ndarray, probe: Probe) -> "Patch":
        """The basis as some channels see it, each of one variable."""
        corners = np.arange(probe.points.size).reshape(probe.points.shape)
        return Patch(probe.combine(self.at(probe.points.ravel()).packed[:, variable[:, None], corners]))


@dataclass(frozen=True)
class Patch:
    """The basis at some sites, in memory: (variable, point) pairs, or channels.

    The modes and then the STATISTICS share one array, so that a field is a single matrix product.
    """

    packed: np.ndarray

    @property
    def modes(self) -> np.ndarray:
        return self.packed[: -len(STATISTICS)]

    @property
    def mean(self) -> np.ndarray:
        return self._statistic("mean")

    @property
    def spread(self) -> np.ndarray:
        """The RMS of the fluctuations."""
        return self._statistic("spread")

    @property
    def remainder(self) -> np.ndarray:
        """The RMS of what the modes leave out of the training snapshots."""
        return self._statistic("remainder")

    @property
    def modes_and_mean(self) -> np.ndarray:
        return self.packed[: len(self.modes) + 1]

    def _statistic(self, name: str) -> np.ndarray:
        return self.packed[STATISTICS.index(name) - len(STATISTICS)]

    def take(self, sites: slice | np.ndarray) -> "Patch":
        """Along the last axis."""
        return Patch(self.packed[..., sites])

    def scaled(self, gains: np.ndarray) -> "Patch":
        """With a factor for each entry of the axis after the modes', and zero at masked sites."""
        gains = gains.reshape(-1, *[1] * (self.packed.ndim - 2)).astype(self.packed.dtype)
        patch = Patch(self.packed * gains)
        patch.packed[:, np.isnan(patch.mean)] = 0
        return patch

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        """(time, mode) coefficients as a (time, variable, point) field."""
        weights = np.ones((len(coefficients), len(self.modes) + 1), self.packed.dtype)
        weights[:, :-1] = coefficients
        return product(weights, self.modes_and_mean)


def product(weights: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """(time, k) @ (k, variable, point), without copying a slice of the points."""
    weights, shape = weights.astype(patterns.dtype, copy=False), (len(weights), *patterns.shape[1:])
    if patterns.flags.c_contiguous:
        return (weights @ patterns.reshape(len(patterns), -1)).reshape(shape)
    result = np.empty(shape, patterns.dtype)
    np.matmul(weights, patterns.swapaxes(0, 1), out=result.swapaxes(0, 1))
    return result


def gains_of(scales: np.ndarray) -> np.ndarray:
    """The factors that give each variable fluctuations of unit RMS; zero for a constant one."""
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)


def whitened(scores: np.ndarray) -> np.ndarray:
    return scores / np.sqrt(np.square(scores).mean(0)).clip(1e-150)


def centred(values: np.ndarray, dtype: np.dtype | type) -> tuple[np.ndarray, np.ndarray, bool]:
    """A (time, point) array less its mean, with zeros where it is missing; that mean; whether it has gaps."""
    # Measured from the first snapshot, so that a large offset costs no digits.
    anomalies = (values - np.nan_to_num(values[0]).astype(np.result_type(values, dtype))).astype(
        dtype, copy=False
    )
    drift = np.full(len(values), 1 / len(values), dtype) @ anomalies
    if not len(holes := np.flatnonzero(np.isnan(drift))):
        anomalies -= drift
        return anomalies, drift + values[0], False
    present = ~np.isnan(anomalies[:, holes])
    with np.errstate(invalid="ignore"):
        drift[holes] = np.nansum(anomalies[:, holes], 0, dtype=float) / present.sum(0)
    anomalies -= drift
    anomalies[:, holes] = np.nan_to_num(anomalies[:, holes])
    return anomalies, drift + np.nan_to_num(values[0]), bool(present.any())


def fair_sample(field: Field, seed: int = 0) -> np.ndarray:
    """Points drawn in proportion to their weight, so that plain means over them stand for the field."""
    layout = field.layout
    affordable = SAMPLE_VALUES // (len(field) * len(layout.variables))
    count = min(SAMPLE_POINTS, max(affordable, FEWEST_SAMPLE_POINTS))
    if layout.size <= count and np.ptp(layout.weights) < 1e-3:
        return np.arange(layout.size)
    return evenly_drawn(layout.weights, count, seed)


def survey(blocks: Blocks, wanted: np.ndarray, most: int = MOST_MODES, seed: int = 0) -> Survey:
    """Decompose in time, and collect the values at the `wanted` points on the way.

    Short records use the exact Gram matrix of the snapshots. Long ones use a randomised (Nyström)
    sketch of it, refined by a second pass unless the energy that it misses, which is known exactly,
    is under a hundredth of the total and half of what truncation discards.
    """
    field, rng = blocks.field, np.random.default_rng(seed)
    layout, length = field.layout, len(field)
    points = np.unique(wanted)
    width = min(
        most + max(most // 2, OVERSAMPLING), layout.size * len(layout.variables) + OVERSAMPLING, length
    )
    directions = (
        None
        if length <= max(8 * width, EXACT_SNAPSHOTS)
        else np.linalg.qr(rng.normal(size=(length, width)))[0]
    )
    cheap = length * min(length, 4 * width) * layout.size * len(layout.variables) < CHEAP_FLOPS
    dtype = np.dtype(float) if cheap else field.dtype
    sums = _accumulate(blocks, directions, points, dtype)
    scales = _scales(sums, blocks)
    weights = gains_of(scales) ** 2 / (sums.area * length)
    total = max(int(np.count_nonzero(scales)), 1)
    energy, vectors = _eigen(np.tensordot(weights, sums.products, 1), directions, width, rng)

    missed, discarded = total - energy.sum(), total - energy[:most].sum()
    rough = directions is not None and missed > min(0.01 * total, discarded / 2) + 1e-5
    relative = energy[:most] / max(energy[0], 1e-300)
    fading = dtype.itemsize < 8 and relative[-1] < SINGLE_FLOOR < relative[relative < 30 * SINGLE_FLOOR].max()
    if rough or fading:
        dtype = np.dtype(float) if fading else dtype
        products = _accumulate(blocks, vectors, points[:0], dtype).products
        energy, vectors = _eigen(np.tensordot(weights, products, 1), vectors, width, rng)

    resolved = max(int((energy > energy[0] * (1e-14 if dtype.itemsize == 8 else SINGLE_FLOOR)).sum()), 1)
    beyond = np.cumsum(energy[::-1])[::-1]
    rank = int(np.clip((beyond > TOLERANCE**2 * total).sum(), 1, min(most, resolved)))
    scores = (vectors * np.sqrt(energy * length))[:, :resolved]
    return Survey(scores, rank, scales, points, sums.values, sums.extremes, sums.gaps)


@dataclass
class _Sums:
    products: np.ndarray  # (variable, time, k): each variable's Gram matrix, times the directions
    energy: np.ndarray
    magnitude: np.ndarray  # the summed square of the mean
    area: np.ndarray
    values: np.ndarray
    extremes: np.ndarray
    gaps: bool


def _accumulate(blocks: Blocks, directions: np.ndarray | None, wanted: np.ndarray, dtype: np.dtype) -> _Sums:
    directions = None if directions is None else directions.astype(dtype)
    parts = blocks.map(_block_sums, "Decomposing", blocks.field.layout.weights, directions, wanted, dtype)
    total = next(parts)
    total.products, gathered = total.products.astype(float), [total.values]
    for part in parts:
        for name in ("products", "energy", "magnitude", "area"):
            getattr(total, name)[...] += getattr(part, name)
        total.gaps |= part.gaps
        total.extremes = np.array([_extremes(both) for both in np.hstack([total.extremes, part.extremes])])
        gathered.append(part.values)
    total.values = np.concatenate(gathered, -1)
    return total


def _block_sums(
    columns: list[np.ndarray],
    points: slice,
    weights: np.ndarray,
    directions: np.ndarray | None,
    wanted: np.ndarray,
    dtype: np.dtype,
) -> _Sums:
    weights, own = weights[points], wanted[(wanted >= points.start) & (wanted < points.stop)] - points.start
    length = len(columns[0])
    products = np.zeros((len(columns), length, length if directions is None else directions.shape[1]), dtype)
    (energy, magnitude, area), gaps = np.zeros((3, len(columns))), False
    for v, values in enumerate(columns):
        for tile in _tiles(values, 4 * products.shape[2]):
            anomalies, mean, holes = centred(values[:, tile], dtype)
            if abs(weights[tile] - 1).max() > 1e-6:
                anomalies *= np.sqrt(weights[tile]).astype(dtype)
            if directions is None:
                products[v] += (gram := anomalies @ anomalies.T)
                energy[v] += np.trace(gram, dtype=float)
            else:
                products[v] += anomalies @ (anomalies.T @ directions)
                energy[v] += np.vecdot(anomalies, anomalies).sum(dtype=float)
            magnitude[v] += np.nansum(weights[tile] * np.square(mean, dtype=float))
            area[v] += weights[tile][mean == mean].sum()
            gaps |= holes
    collected = np.stack([values[:, own] for values in columns], 1)
    extremes = np.array([_extremes(values) for values in columns], float)
    return _Sums(products, energy, magnitude, area, collected, extremes, gaps)


def _extremes(values: np.ndarray) -> tuple[float, float]:
    return np.fmin.reduce(values, None), np.fmax.reduce(values, None)


def _tiles(values: np.ndarray, least: int) -> list[slice]:
    """Ranges of points small enough for their working copy to stay in the processor's cache."""
    width = max(TILE_BYTES // (len(values) * values.itemsize), least)
    return [slice(start, start + width) for start in range(0, values.shape[1], width)]


def _scales(sums: _Sums, blocks: Blocks) -> np.ndarray:
    """Fluctuation RMS; zero where it is mere rounding."""
    field = blocks.field
    if not sums.area.all():
        empty = field.layout.variables[int(np.argmin(sums.area))]
        raise FullfieldError(f"{field.source}: {empty} has no values at all. Leave it out with --vars.")
    too_large = ~(sums.energy / sums.area < np.finfo(field.dtype).max)  # at one point, summed over time
    if too_large.any():
        name = field.layout.variables[int(too_large.argmax())]
        raise FullfieldError(f"{field.source}: the squares of {name} overflow. Give it in a larger unit.")
    scales = np.sqrt(sums.energy / sums.area / len(field))
    rounding = np.finfo(field.dtype).eps * np.sqrt(sums.magnitude / sums.area) / 2
    return np.where(varies(scales, rounding, field.layout.variables), scales, 0)


def _eigen(
    products: np.ndarray, directions: np.ndarray | None, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of a Gram matrix G, from G itself or from G @ directions (orthonormal)."""
    if directions is None and len(products) > 3 * width:
        directions = np.linalg.qr(products @ (products @ rng.normal(size=(len(products), width))))[0]
        products = products @ directions
    values, vectors = np.linalg.eigh(products if directions is None else directions.T @ products)
    if directions is not None:
        # Nyström: G ≈ F Fᵀ. The shift keeps rounding in the core from being amplified.
        shift = 2 * max(-values[0], 1e-16 * values[-1], 1e-300)
        factor = (products + shift * directions) @ (vectors / np.sqrt(values + shift))
        vectors, singular, _ = np.linalg.svd(factor, full_matrices=False)
        values, vectors = singular[::-1] ** 2 - shift, vectors[:, ::-1]
    values, vectors = values[::-1][:width].clip(0), vectors[:, ::-1][:, :width]
    return values, vectors * np.sign(vectors[abs(vectors).argmax(0), np.arange(len(values))])


def project(
    blocks: Blocks, coefficients: np.ndarray, varying: np.ndarray, allocate: Allocate | None = None
) -> Basis:
    """The spatial modes that go with orthogonal, unit-variance (time, mode) coefficients.

    `allocate(shape, dtype, points_per_block)` gives an array on disk, which each block writes itself.
    """
    field = blocks.field
    shape = (coefficients.shape[1] + len(STATISTICS), len(field.layout.variables), field.layout.size)
    size = np.prod(shape) * field.dtype.itemsize
    if allocate is None and size > MOST_BYTES:
        raise FullfieldError(
            f"The basis of {field.source} takes {size / 1e9:.1f} GB. Write the model to a Zarr store "
            "(-o MODEL.zarr, or store= in Python), or keep fewer --modes."
        )
    packed = allocate(shape, field.dtype, blocks.ranges[0].stop) if allocate else np.empty(shape, field.dtype)
    shared = coefficients.astype(field.dtype), varying, packed if allocate else None
    for points, part in zip(
        blocks.ranges, blocks.map(_block_patch, "Building the modes", *shared), strict=True
    ):
        if part is not None:
            packed[:, :, points] = part
    return Basis(packed)


def _block_patch(
    columns: list[np.ndarray], points: slice, coefficients: np.ndarray, varying: np.ndarray, store: Any
) -> np.ndarray | None:
    packed = patch_of(columns, coefficients, varying).packed
    if store is None:
        return packed
    with uninterrupted():
        store[:, :, points] = packed
    return None


def patch_of(columns: Sequence[np.ndarray], coefficients: np.ndarray, varying: np.ndarray) -> Patch:
    """The basis from a (time, point) array for each variable, in the precision of the `coefficients`.

    A variable that is not `varying` had no say in the coefficients. Its modes would be chance, so are zero.
    """
    dtype, (count, rank) = coefficients.dtype, coefficients.shape
    patch = Patch(np.empty((rank + len(STATISTICS), len(columns), columns[0].shape[1]), dtype))
    for v, values in enumerate(columns):
        projection = coefficients.T * dtype.type(varying[v] / count)
        for tile in _tiles(values, NARROWEST_TILE):
            anomalies, patch.mean[v, tile], _ = centred(values[:, tile], dtype)
            modes = np.matmul(projection, anomalies, out=patch.modes[:, v, tile])
            variance = np.einsum("tp,tp->p", anomalies, anomalies) / count
            left = variance - np.einsum("kp,kp->p", modes, modes)
            resolved = left > ROUNDINGS * np.finfo(dtype).eps * variance
            patch.spread[v, tile] = np.sqrt(variance)
            patch.remainder[v, tile] = np.sqrt(left * resolved)
    return patch
