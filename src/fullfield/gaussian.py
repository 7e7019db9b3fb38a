"""Conditioning a zero-mean Gaussian on whichever values are present."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

JITTER = 1e-12


@dataclass(frozen=True)
class Update:
    """What observations y = H x + noise say about x. With S the covariance of y:"""

    gain: np.ndarray  # E[x | y] = gain @ y
    covariance: np.ndarray  # Cov[x | y]
    precision: np.ndarray  # the diagonal of S⁻¹: 1 / the variance of each y given all the others


def condition(prior: np.ndarray, operator: np.ndarray, noise: np.ndarray) -> Update:
    """Condition x ~ N(0, prior) on independent noisy observations; cubic only in the size of x."""
    size, count = len(prior), len(noise)
    if count <= size:
        cross = operator @ prior
        precision = inverse(cross @ operator.T + np.diag(noise))
        gain = cross.T @ precision
        # Joseph's form stays positive when the observations are nearly exact.
        left = np.eye(size) - gain @ operator
        return Update(gain, left @ prior @ left.T + (gain * noise) @ gain.T, precision.diagonal().copy())
    root = square_root(prior)
    whitened = operator @ root / np.sqrt(noise)[:, None]
    q = np.linalg.qr(np.vstack([whitened, np.eye(size)]))[0]
    spread = root @ q[count:]  # the lower block of Q is R⁻¹
    leverage = np.square(q[:count]).sum(1)
    return Update(
        spread @ (q[:count].T / np.sqrt(noise)), spread @ spread.T, (1 - leverage).clip(1e-14) / noise
    )


def _jittered(covariance: np.ndarray) -> np.ndarray:
    return covariance + np.diag(JITTER * covariance.diagonal() + 1e-100)


def inverse(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.inv(_jittered(covariance))


def square_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix L with L Lᵀ = covariance, also where rounding has made that indefinite."""
    try:
        return np.linalg.cholesky(_jittered(covariance))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(covariance)
        return vectors * np.sqrt(values.clip(0))


def patterns(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Group the rows of a boolean array: each group's rows, and the columns that are true in it."""
    groups: dict[bytes, list[int]] = {}
    for row, key in enumerate(np.packbits(missing, axis=1)):
        groups.setdefault(key.tobytes(), []).append(row)
    for rows in groups.values():
        yield np.array(rows), np.flatnonzero(missing[rows[0]])


def complete(precision: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Replace each NaN in the rows of `values` by its mean given the rest of its row.

    Any linear estimate made from a completed row equals the one conditioned on its present values.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    filled = np.where(missing, 0, values)
    pull = filled @ precision
    for rows, absent in patterns(missing):
        if 0 < len(absent) < len(precision):
            block = _jittered(precision[np.ix_(absent, absent)])
            filled[np.ix_(rows, absent)] = -np.linalg.solve(block, pull[np.ix_(rows, absent)].T).T
    return filled
