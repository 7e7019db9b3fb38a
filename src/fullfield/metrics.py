"""Error measures. Each is a ratio of weighted sums, so blocks of a field add up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def error_sums(truth: np.ndarray, estimate: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of (time, point) arrays: the summed weight, squared error, square and squared anomaly.

    Only points where both the truth and the estimate exist count.
    """
    error = estimate - truth
    terms = [np.ones_like(error), error, truth, truth - mean]
    if (missing := np.isnan(error + mean)).any():
        terms = [np.where(missing, 0, term) for term in terms]
    return np.stack([np.square(term, dtype=float) @ weights for term in terms], -1)


def ratio(squares: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The root of a ratio of squares, in per cent; NaN where the reference is zero."""
    return 100 * np.sqrt(squares / np.where(reference > 0, reference, np.nan))


def varies(fluctuation: np.ndarray, rounding: np.ndarray, variables: Sequence[str]) -> np.ndarray:
    """Whether each RMS is more than rounding: its own, or that of its vector's other components."""
    vectors = np.array(["u" if n.lower() in "uvw" else n[:-1] if n[-1] in "xyz" else n for n in variables])
    largest = np.array([fluctuation[vectors == vector].max() for vector in vectors])
    return fluctuation > rounding + 1e-7 * largest


def error_table(sums: np.ndarray, variables: Sequence[str]) -> pd.DataFrame:
    """MSE, RRMSE (%) and error relative to the fluctuations (%) from (variable, 4) `error_sums`.

    The total pools MSE and RRMSE over the variables, as the paper does. Its relative error is the
    mean of those of the variables that vary, so that units do not matter.
    """
    weight, error, square, anomalies = np.vstack([sums, sums.sum(0)]).T
    relative = ratio(
        error, anomalies * np.r_[varies(anomalies[:-1] ** 0.5, 1e-12 * square[:-1] ** 0.5, variables), 1]
    )
    relative[-1] = pd.Series(relative[:-1]).mean()
    mse = error / np.where(weight > 0, weight, np.nan)
    columns = {"mse": mse, "rrmse": ratio(error, square), "relative": relative}
    return pd.DataFrame(columns, pd.Index([*variables, "total"], name="variable"))
