"""Conditioning a zero-mean Gaussian on whichever values are present."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

JITTER = 1e-14  # relative to a variance: a few roundings, so that a singular covariance still factors
TINY = 1e-100  # stands in for a variance of zero; its square is still a number
CANCELLATION = 1e-4  # a variance that falls to this share of its prior has lost four digits
WELL_POSED = 1e7  # up to this condition number, the normal equations keep half of the digits
BLOCK = 48  # the side below which LAPACK's general inverse beats splitting a triangle


@dataclass(frozen=True)
class Update:
    """What observations y = H x + noise say about x. With S the covariance of y:"""

    gain: np.ndarray  # E[x | y] = gain @ y
    covariance: np.ndarray  # Cov[x | y]
    precision: np.ndarray  # the diagonal of S⁻¹: 1 / the variance of each y given all the others
    _factor: np.ndarray  # S⁻¹ itself or, with `_noise_precision`, F in S⁻¹ = noise⁻¹ − F Fᵀ
    _noise_precision: Any = None  # its diagonal, or a sparse matrix
    _log_determinant: float | None = None

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.gain @ values

    def solve(self, values: np.ndarray) -> np.ndarray:
        """S⁻¹ @ values. Divided by `precision`, that is each value less its prediction from the others."""
        noise = self._noise_precision
        if noise is None:
            return self._factor @ values
        weighted = (noise * values.T).T if noise.ndim == 1 else noise @ values
        return weighted - self._factor @ (self._factor.T @ values)

    def deviance(self, values: np.ndarray) -> float:
        """yᵀ S⁻¹ y + log det S: minus twice the log-likelihood, less a constant."""
        log_determinant = self._log_determinant
        if log_determinant is None:
            log_determinant = -np.linalg.slogdet(self._factor)[1]
        return float(abs(values @ self.solve(values)) + log_determinant)


def condition(prior: np.ndarray, operator: np.ndarray, noise: np.ndarray) -> Update:
    """Condition x ~ N(0, prior) on independent noisy observations; cubic only in the size of x."""
    if len(noise) <= len(prior):
        return _in_covariance_form(prior, operator, noise)
    return _in_information_form(prior, operator, noise)


def condition_correlated(
    prior: np.ndarray, operator: np.ndarray, whitening: Any, log_determinant: float
) -> Update:
    """As `condition`, for noise that the sparse matrix `whitening` makes independent with unit variance."""
    white = _in_information_form(prior, whitening @ operator, np.ones(len(operator)))
    assert white._log_determinant is not None
    factor, noise_precision = whitening.T @ white._factor, (whitening.T @ whitening).tocsr()
    own = noise_precision.diagonal()
    precision = np.maximum(own - np.vecdot(factor, factor), JITTER * own)
    gain = (whitening.T @ white.gain.T).T
    return Update(
        gain, white.covariance, precision, factor, noise_precision, white._log_determinant + log_determinant
    )


def _in_covariance_form(prior: np.ndarray, operator: np.ndarray, noise: np.ndarray) -> Update:
    cross = operator @ prior
    precision = inverse(cross @ operator.T + np.diag(noise))
    gain = cross.T @ precision
    covariance = prior - gain @ cross
    if (covariance.diagonal() < CANCELLATION * prior.diagonal()).any():  # Joseph's form does not cancel
        left = np.eye(len(prior)) - gain @ operator
        covariance = left @ prior @ left.T + (gain * noise) @ gain.T
    return Update(gain, (covariance + covariance.T) / 2, precision.diagonal().copy(), precision)


def _in_information_form(prior: np.ndarray, operator: np.ndarray, noise: np.ndarray) -> Update:
    """With prior = L Lᵀ and W = noise^-½ H L, find the triangular U with U Uᵀ = (I + Wᵀ W)⁻¹."""
    root, scale = square_root(prior), 1 / np.sqrt(noise)[:, None]
    whitened = (operator * scale) @ root
    identity = np.eye(len(prior))
    if np.vdot(whitened, whitened) < WELL_POSED:
        triangle = whitening(identity + whitened.T @ whitened).T
        factor = whitened @ triangle
    else:  # nearly exact observations: the same factors from a QR, which does not square the condition
        factor, triangle = np.split(np.linalg.qr(np.vstack([whitened, identity]))[0], [len(noise)])
    precision = np.maximum(1 - np.vecdot(factor, factor), JITTER) / noise
    log_determinant = np.log(noise).sum() - 2 * np.log(abs(triangle.diagonal()) + TINY).sum()
    posterior_root = root @ triangle
    factor *= scale
    gain = posterior_root @ factor.T
    return Update(gain, posterior_root @ posterior_root.T, precision, factor, 1 / noise, log_determinant)


def _jittered(covariance: np.ndarray) -> np.ndarray:
    result = covariance.copy()
    result.flat[:: len(result) + 1] = covariance.diagonal() * (1 + JITTER) + TINY
    return result


def inverse(covariance: np.ndarray) -> np.ndarray:
    if len(covariance) > 2 * BLOCK:
        with suppress(np.linalg.LinAlgError):
            root = whitening(covariance)
            return root.T @ root
    return np.linalg.inv(_jittered(covariance))


def whitening(covariance: np.ndarray) -> np.ndarray:
    """The lower triangular W with W covariance Wᵀ = I."""
    return _inverse_lower(np.linalg.cholesky(_jittered(covariance)))


def _inverse_lower(lower: np.ndarray) -> np.ndarray:
    """By halves, in matrix products: NumPy has no triangular solver, and SciPy's runs on another BLAS."""
    if len(lower) < BLOCK:
        return np.linalg.inv(lower)
    half = len(lower) // 2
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


def solve_present(covariance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, S⁻¹ y over its present values and zero at the others: the dual weights of kriging."""
    if not np.isnan(values).any():
        return np.linalg.solve(covariance, values.T).T
    precision = inverse(covariance)
    return complete(precision, values) @ precision


def lost_variance(precision: np.ndarray, missing: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """(row, output): the error variance that `complete` adds to the linear estimate `values @ gain`."""
    variance = np.zeros((len(missing), gain.shape[1]))
    for rows, absent in patterns(missing):
        if len(absent):
            covariance = inverse(precision[np.ix_(absent, absent)])
            variance[rows] = np.einsum("yx,yx->x", covariance @ gain[absent], gain[absent])
    return variance


def completion_variance(precision: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The error variance of each value that `complete` fills in, and zero for the others."""
    variance = np.zeros(missing.shape)
    for rows, absent in patterns(missing):
        if len(absent):
            variance[np.ix_(rows, absent)] = inverse(precision[np.ix_(absent, absent)]).diagonal()
    return variance


def predict(covariance: np.ndarray, cross: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of x given y = `seen`, and the variance of x that y explains; leading axes are a batch.

    `covariance` is Cov[y], noise included, and `cross` is Cov[y, x].
    """
    gain = np.linalg.solve(covariance, cross)
    return np.einsum("...yx,...y->...x", gain, seen), np.einsum("...yx,...yx->...x", gain, cross)
