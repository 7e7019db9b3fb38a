"""The training fields, projected once on a few row and column vectors so that no epoch touches them."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isqrt

import numpy as np

from fullfield.field import Field
from fullfield.messages import FullfieldError, track
from fullfield.methods.svdnet.lattice import matrix_shape, nearest_present

TOLERANCE = 1e-3  # the share of the fluctuations' energy that a basis may leave out
MOST_VECTORS = 64  # of the fluctuations, on each side
MOST_CORE_VALUES = 2**27
MOST_COMPONENTS = 256
MOST_SAMPLES = 2048  # of the snapshots from which principal components are found
SKETCH = 512  # random combinations of rows, and of columns, from which the bases are found


@dataclass(frozen=True)
class Targets:
    """Snapshot X of a variable is Lᵀ core R plus a rest, orthogonal under the cell weights."""

    left: np.ndarray  # (variable, vector, row): L, whose vectors have a weighted mean square of 1
    right: np.ndarray  # (variable, vector, column): R
    cores: np.ndarray  # (time, variable, left vector, right vector)
    rest: np.ndarray  # (time, variable): the weighted mean square of what the bases leave out


@dataclass(frozen=True)
class Survey:
    """What one pass over the training snapshots shows."""

    mean: np.ndarray  # (variable, point); NaN under the mask
    low: np.ndarray  # (variable,)
    high: np.ndarray

    @classmethod
    def of(cls, field: Field) -> "Survey":
        total = np.zeros((len(field.layout.variables), field.layout.size))
        seen = np.zeros(total.shape, bool)
        low, high = np.full(len(total), np.inf), np.full(len(total), -np.inf)
        for _, columns in track(field.snapshots(), "Reading the data", len(field.periods())):
            for v, values in enumerate(columns):
                total[v] += values.sum(0, dtype=float)
                least, most = np.fmin.reduce(values), np.fmax.reduce(values)
                seen[v] |= np.isfinite(least)
                low[v], high[v] = np.fmin.reduce(least, initial=low[v]), np.fmax.reduce(most, initial=high[v])
        if (seen & np.isnan(total)).any() or not seen.any(1).all():
            raise _gappy(field)
        return cls((total / len(field)).astype(field.dtype), low, high)


def _gappy(field: Field) -> FullfieldError:
    return FullfieldError(f"{field.source} has gaps, which svdnet cannot train on. Run `fullfield repair`.")


def principal(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values of a matrix, largest first, and its right vectors times those values."""
    wide = len(samples) < samples.shape[1]
    samples = samples.astype(float)
    energy, vectors = np.linalg.eigh(samples @ samples.T if wide else samples.T @ samples)
    energy, vectors = energy[::-1].clip(0), vectors.T[::-1].copy()
    return energy, vectors @ samples if wide else vectors * np.sqrt(energy)[:, None]


def enough(energy: np.ndarray, tolerance: float) -> int:
    """How many leading terms leave out at most a share `tolerance` of the sum."""
    return int((np.cumsum(energy[::-1]) > tolerance * energy.sum()).sum())


def components(anomalies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Orthogonal rows R such that Rᵀ R is nearly the covariance of centred samples."""
    if len(anomalies) > MOST_SAMPLES:
        anomalies = rng.choice(anomalies, MOST_SAMPLES, replace=False)
    energy, vectors = principal(anomalies)
    return vectors[: np.clip(enough(energy, 1e-8), 1, MOST_COMPONENTS)] / np.sqrt(len(anomalies))


def project(
    field: Field,
    n_train: int,
    mean: np.ndarray,
    scaling: tuple[np.ndarray, np.ndarray],
    modes: int,
    rng: np.random.Generator,
) -> Targets:
    """The snapshots as (value - low) / span, on bases found from the first `n_train`, whose mean is given."""
    (low, span), shape = scaling, matrix_shape(field.layout.shape)
    weights = field.layout.weights.reshape(shape)
    # A point of no weight keeps a trace of it, so that the bases still have a value there.
    roots = [
        np.sqrt(np.maximum(w, 1e-6 * w[w > 0].min()) / w.sum()) for w in (weights.sum(1), weights.sum(0))
    ]
    root = np.outer(*roots)
    source = nearest_present(np.isfinite(mean).reshape(-1, *field.layout.shape)).reshape(mean.shape)
    source %= mean.shape[1]
    filled = np.take_along_axis(mean, source, 1).reshape(-1, *shape)
    steady = (filled - low[:, None, None]) / span[:, None, None] * root

    def swings(part: Field, task: str) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each variable of each snapshot less its mean, weighted; masked points copy their neighbours."""
        factor, masked = root.astype(field.dtype), np.isnan(mean).any(1)
        for rows, columns in track(part.snapshots(), task, len(part.periods())):
            for v, values in enumerate(columns):
                for t, snapshot in enumerate(values, rows.start):
                    swing = (snapshot[source[v]] if masked[v] else snapshot).reshape(shape) - filled[v]
                    swing *= factor
                    yield t, v, swing

    sketches = _sketches(swings(field.select(slice(n_train)), "Finding bases"), n_train, steady.shape, rng)
    most = min(MOST_VECTORS, isqrt(MOST_CORE_VALUES // (len(field) * len(mean))))
    across = np.stack([principal(matrix)[1][:modes] for matrix in steady])
    left = _basis(across @ steady.swapaxes(1, 2), sketches[0], most)
    right = _basis(across, sketches[1], most)

    core = left @ steady @ right.swapaxes(1, 2)
    beyond = steady - left.swapaxes(1, 2) @ core @ right
    cores = np.empty((len(field), *core.shape))
    rest = np.tile(np.square(beyond).sum((1, 2)), (len(field), 1))
    to_left, to_right, beyond = (a.astype(field.dtype) for a in (left, right, beyond))
    for t, v, swing in swings(field, "Projecting"):
        inside = np.linalg.multi_dot([to_left[v], swing, to_right[v].T])
        cores[t, v] = core[v] + inside / span[v]
        outside = float(np.vdot(swing, swing)) - float(np.vdot(inside, inside))
        rest[t, v] += outside / span[v] ** 2 + 2 * np.vdot(beyond[v], swing) / span[v]
    if np.isnan(rest).any():
        raise _gappy(field)
    return Targets(left / roots[0], right / roots[1], cores, rest.clip(0))


def _sketches(
    swings: Iterator[tuple[int, int, np.ndarray]],
    count: int,
    shape: tuple[int, ...],
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """For each side, (variable, sample, position) random combinations with the snapshots' covariance."""
    each = min(-(-SKETCH // count), 32)
    slots = min(count, -(-SKETCH // each))
    sketches = [np.zeros((shape[0], slots, each, size)) for size in shape[1:]]
    for t, v, swing in swings:
        for sketch, matrix in zip(sketches, (swing.T, swing), strict=True):
            sketch[v, t % slots] += (rng.random((each, len(matrix)), np.float32) - 0.5) @ matrix
    return [sketch.reshape(shape[0], slots * each, -1) for sketch in sketches]


def _basis(steady: np.ndarray, sketches: np.ndarray, most: int) -> np.ndarray:
    """Orthonormal vectors for each variable that span the mean's leading ones, then the fluctuations'."""
    energies, vectors = zip(*map(principal, sketches), strict=True)
    size = min(max(enough(energy, TOLERANCE) for energy in energies), most)
    spanning = np.concatenate([steady, np.stack([found[:size] for found in vectors])], axis=1)
    return np.linalg.qr(spanning.swapaxes(1, 2))[0].swapaxes(1, 2)
