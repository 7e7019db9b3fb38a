"""Conditioning a zero-mean Gaussian on whichever values are present."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

JITTER = 1e-14


@dataclass(frozen=True)
class Update:
    """What observations y = H x + noise say about x. With S the covariance of y:"""

    gain: np.ndarray  # E[x | y] = gain @ y
    covariance: np.ndarray  # Cov[x | y]
    precision: np.ndarray  # the diagonal of S⁻¹: 1 / the variance of each y given all the others
    _factor: np.ndarray  # S⁻¹ itself or, with `_diagonal`, F in S⁻¹ = diag − F Fᵀ
    _diagonal: np.ndarray | None = None

    def solve(self, values: np.ndarray) -> np.ndarray:
        """S⁻¹ @ values. Divided by `precision`, that is each value less its prediction from the others."""
        if self._diagonal is None:
            return self._factor @ values
        return (self._diagonal * values.T).T - self._factor @ (self._factor.T @ values)


def condition(prior: np.ndarray, operator: np.ndarray, noise: np.ndarray) -> Update:
    """Condition x ~ N(0, prior) on independent noisy observations; cubic only in the size of x."""
    size, count = len(prior), len(noise)
    if count <= size:
        cross = operator @ prior
        precision = inverse(cross @ operator.T + np.diag(noise))
        gain = cross.T @ precision
        covariance = prior - gain @ cross
        if (covariance.diagonal() < 1e-4 * prior.diagonal()).any():  # Joseph's form does not cancel
            left = np.eye(size) - gain @ operator
            covariance = left @ prior @ left.T + (gain * noise) @ gain.T
        return Update(gain, (covariance + covariance.T) / 2, precision.diagonal().copy(), precision)
    root, scale = square_root(prior), 1 / np.sqrt(noise)[:, None]
    whitened = (operator * scale) @ root
    information = whitened.T @ whitened
    if information.trace() < 1e7:
        information.flat[:: size + 1] += 1
        unmix = _inverse_lower(np.linalg.cholesky(information)).T
        factor = whitened @ unmix
    else:  # nearly exact observations: the same factors from a QR, which does not square the condition
        factor, unmix = np.split(np.linalg.qr(np.vstack([whitened, np.eye(size)]))[0], [count])
    spread, precision = root @ unmix, np.maximum(1 - np.vecdot(factor, factor), 1e-14) / noise
    factor *= scale
    return Update(spread @ factor.T, spread @ spread.T, precision, factor, 1 / noise)


def _jittered(covariance: np.ndarray) -> np.ndarray:
    result = covariance.copy()
    result.flat[:: len(result) + 1] = covariance.diagonal() * (1 + JITTER) + 1e-100
    return result


def inverse(covariance: np.ndarray) -> np.ndarray:
    if len(covariance) > 100:
        with suppress(np.linalg.LinAlgError):
            root = _inverse_lower(np.linalg.cholesky(_jittered(covariance)))
            return root.T @ root
    return np.linalg.inv(_jittered(covariance))


def _inverse_lower(lower: np.ndarray) -> np.ndarray:
    """By halves, in matrix products: NumPy has no triangular solver, and SciPy is slow to import."""
    if (half := len(lower) // 2) < 24:
        return np.linalg.inv(lower)
    result = np.zeros_like(lower)
    first = result[:half, :half] = _inverse_lower(lower[:half, :half])
    second = result[half:, half:] = _inverse_lower(lower[half:, half:])
    result[half:, :half] = -second @ (lower[half:, :half] @ first)
    return result


def solve(covariance: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.linalg.solve(_jittered(covariance), values)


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
    if not np.count_nonzero(missing):
        return values
    filled = np.where(missing, 0, values)
    pull = filled @ precision
    for rows, absent in patterns(missing):
        if 0 < len(absent) < len(precision):
            cells = np.ix_(rows, absent)
            filled[cells] = -solve(precision[np.ix_(absent, absent)], pull[cells].T).T
    return filled


def predict(covariance: np.ndarray, cross: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of x given y = `seen`, and the variance of x that y explains; leading axes are a batch.

    `covariance` is Cov[y], noise included, and `cross` is Cov[y, x].
    """
    gain = np.linalg.solve(covariance, cross)
    return np.einsum("...yx,...y->...x", gain, seen), np.einsum("...yx,...yx->...x", gain, cross)
