"""The bounds that a variable's values show it to have."""

import numpy as np

AT_BOUND = 1e-4  # of the range: closer than this to an extreme is on it
PLATEAU = 0.01  # the share of values on an extreme that makes it a bound; a sine wave has 0.6% there
NEARLY_ONE = 0.9  # values from 0 that come this close to 1, and never pass it, are a fraction


def find_bounds(values: np.ndarray, lowest: float, highest: float) -> tuple[float, float]:
    """The lower and upper bound, or infinities, from a sample of `values` and the extremes of them all.

    A variable is bounded where its values pile up on an extreme, at zero if it never changes sign, and at
    one if it is a fraction.
    """
    tolerance = AT_BOUND * (highest - lowest)
    if not tolerance > 0:
        return -np.inf, np.inf
    plateau = PLATEAU * np.isfinite(values).sum()
    lower = 0 if lowest >= 0 else -np.inf
    upper = 0 if highest <= 0 else np.inf
    if lowest >= 0 and NEARLY_ONE < highest <= 1:
        upper = 1
    if (values <= lowest + tolerance).sum() > plateau and not 0 <= lowest <= tolerance:
        lower = lowest
    if (values >= highest - tolerance).sum() > plateau and not -tolerance <= highest <= 0:
        upper = highest
    return float(lower), float(upper)
