"""Ridge regression."""

from collections.abc import Iterator

import numpy as np


def solve(gram: np.ndarray, cross: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """(gram + diag(penalty))⁻¹ cross; leading axes are a batch.

    With gram = XᵀX and cross = XᵀY, these are the weights. With a kernel matrix and Y, the dual weights.
    """
    identity = np.eye(gram.shape[-1], dtype=gram.dtype)
    return np.linalg.solve(gram + identity * np.asarray(penalty, gram.dtype), cross)


def path(
    inputs: np.ndarray, targets: np.ndarray, queries: np.ndarray, penalties: np.ndarray
) -> Iterator[np.ndarray]:
    """For each penalty λ, predict at `queries` by the fit that minimises mean |X w + b − y|² + λ |w|².

    One eigendecomposition, of the smaller Gram matrix, serves them all.
    """
    count, input_mean, target_mean = len(inputs), inputs.mean(0), targets.mean(0)
    inputs, queries, targets = inputs - input_mean, queries - input_mean, targets - target_mean
    if count < inputs.shape[1]:
        values, vectors = np.linalg.eigh(inputs @ inputs.T / count)
        left, right = queries @ inputs.T @ vectors, vectors.T @ targets / count
    else:
        values, vectors = np.linalg.eigh(inputs.T @ inputs / count)
        left, right = queries @ vectors, vectors.T @ (inputs.T @ targets) / count
    for penalty in penalties:
        yield target_mean + left / (values.clip(0) + penalty) @ right
