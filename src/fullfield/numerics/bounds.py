"""The bounds that a variable's values show it to have."""

from functools import cache

import numpy as np

SHIFTS = -2, 4  # in std: at least one value in forty leaves its bound, and a farther bound is out of reach
AT_BOUND = 1e-4  # of the range: closer than this to an extreme is on it
PLATEAU = 0.01  # the share of values on an extreme that makes it a bound; a sine wave has 0.6% there
MOST_RUNS = 0.5  # over this share of the runs must reach an extreme, for it to be a bound
NEARLY_ONE = 0.9  # values from 0 that come this close to 1, and never pass it, are a fraction


def find_bounds(
    values: np.ndarray, lowest: float, highest: float, runs: np.ndarray | None = None
) -> tuple[float, float]:
    """The lower and upper bound, or infinities, from a sample of `values` and the extremes of them all.

    A variable is bounded where its values pile up on an extreme, at zero if it never changes sign, and at
    one if it is a fraction. `runs` labels the first axis: an extreme that most of them never reach is only
    some run's operating point, such as its inlet temperature.
    """
    tolerance = AT_BOUND * (highest - lowest)
    if not tolerance > 0:
        return -np.inf, np.inf

    def is_plateau(on_it: np.ndarray) -> bool:
        reaching = 1 if runs is None else len(np.unique(runs[on_it.any(1)])) / len(np.unique(runs))
        return on_it.sum() > PLATEAU * np.isfinite(values).sum() and reaching > MOST_RUNS

    lower = 0 if lowest >= 0 else -np.inf
    upper = 0 if highest <= 0 else np.inf
    if lowest >= 0 and NEARLY_ONE < highest <= 1:
        upper = 1
    if is_plateau(values <= lowest + tolerance) and not 0 <= lowest <= tolerance:
        lower = lowest
    if is_plateau(values >= highest - tolerance) and not -tolerance <= highest <= 0:
        upper = highest
    return float(lower), float(upper)


def censored(
    mean: np.ndarray, errors: np.ndarray, std: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Gaussian `errors` of that `std`, remade so that mean + error stays on one side of the nearer bound.

    Clipping would shift the mean and shrink the spread. So the distance from the bound is drawn as
    scale × max(shift + z, 0), with the scale and the shift that keep both (a censored Gaussian).
    """
    side = np.where(mean - lower <= upper - mean, 1, -1)
    room = np.minimum(mean - lower, upper - mean)
    ratios, shifts, spreads = _censoring()
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = room / std
        shift, spread = np.interp(ratio, ratios, shifts), np.interp(ratio, ratios, spreads)
        distance = np.maximum(shift * std + side * errors, 0) / spread
        return np.where(ratio < ratios[-1], side * (distance - room), errors)


@cache
def _censoring() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For max(shift + z, 0) at some shifts: its mean over its std, those shifts, and its std."""
    from scipy.special import ndtr

    shifts = np.linspace(*SHIFTS, 100)
    above, density = ndtr(shifts), np.exp(-np.square(shifts) / 2) / np.sqrt(2 * np.pi)
    mean = shifts * above + density
    spread = np.sqrt(shifts * mean + above - np.square(mean))
    return mean / spread, shifts, spread
