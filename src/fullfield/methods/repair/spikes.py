"""How far each value of one variable stands out from its neighbours. Arrays are (time, point).

The median test (Westerweel and Scarano, 2005) names suspects, among them the edges and peaks of real
structures. Each suspect is then kriged from its trusted neighbours. Beside a shock or a vortex core those
are rough, so the prediction is vague and clears it; beside a spurious vector they are smooth.
"""

from dataclasses import dataclass

import numpy as np

from fullfield.basis import centred
from fullfield.methods.repair.neighbourhoods import Neighbourhoods, median

MEDIAN_TEST = 2.0  # spreads from the neighbours' median: the usual limit in PIV
TYPICAL = 0.5  # spreads from it: a value so close is part of whatever fills its neighbourhood
UNUSUAL = (
    2.0  # a first miss of so many standard deviations makes a suspect; clusters hide from a higher limit
)
SUSPECT = 3.5  # a score under this clears a suspect, and one over it makes a new one
ROUNDS = 6  # each clears a layer of a real structure, or finds values that larger ones had hidden
OPEN_ROUNDS = 4  # later rounds name no new suspects, so that all are judged in the end
LEAST_SCALE = 0.05  # of the fluctuations: a miss of a few times this does no harm, however smooth the field
STD_PER_MEDIAN = 1.4826  # of the magnitude of a Gaussian
FEWEST_SNAPSHOTS = 8  # to tell what is usual at a point
GAUGED_POINTS = 64  # on which the size of the fluctuations is measured
LEAST_SIZE = 0.05  # of their raw RMS, as a median filter leaves nothing of fine structures


@dataclass(frozen=True)
class Spikes:
    """The miss and the score are zero where a value is trusted, or cannot be judged."""

    miss: np.ndarray  # each value less its prediction, in units of the fluctuations
    score: np.ndarray  # the magnitude of that, in standard deviations
    jump: np.ndarray  # each value's distance from its neighbours' median, in their spreads


def standardised(values: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """Anomalies about each point's median, in units of the fluctuations that remain after a median filter.

    So what is always there, such as a wall or a hot spot, does not stand out.
    """
    points = np.random.default_rng(0).permutation(values.shape[1])[:GAUGED_POINTS]
    filtered = median(values[:, neighbours.index[points]])
    size = max(_fluctuation(filtered), LEAST_SIZE * _fluctuation(values))
    centre = median(values.T) if len(values) >= FEWEST_SNAPSHOTS else median(values.ravel())
    return ((values - centre) / (size or np.inf)).astype(np.float32, copy=False)


def _fluctuation(values: np.ndarray) -> float:
    """The RMS about each point's mean; with too few snapshots, about the mean of all."""
    series = values if len(values) >= FEWEST_SNAPSHOTS else values.reshape(-1, 1)
    anomalies = centred(series, float)[0]
    return float(np.sqrt(np.vdot(anomalies, anomalies) / max(np.isfinite(values).sum(), 1)))


def usual_scale(miss: np.ndarray) -> np.ndarray:
    """A robust standard deviation for each point: its own over time, and at least that of most points."""
    own = STD_PER_MEDIAN * median(abs(miss.T))
    least = np.fmax(median(own), LEAST_SCALE)
    return np.fmax(own, least) if len(miss) >= FEWEST_SNAPSHOTS else np.full_like(own, least)


def find_spikes(values: np.ndarray, neighbours: Neighbourhoods) -> Spikes:
    """Of `standardised` values."""
    middle, jump = median_test(values, neighbours, np.ones(values.shape, bool))
    trusted = _first_trusted(values, middle, jump, neighbours)
    estimate, std, stale = np.zeros_like(values), np.zeros_like(values), ~trusted
    for turn in range(ROUNDS):
        known = np.where(trusted, values, np.nan)
        estimate[stale], std[stale] = neighbours.kriged(known, stale)
        # Trusted values are too many to krige one by one, so they share one set of weights.
        whole = np.where(trusted, values, np.where(np.isnan(estimate), middle, estimate))
        miss = values - np.where(trusted, neighbours.smoothed(whole), estimate)
        scale = np.where(trusted, _rms_around(miss, trusted, neighbours), std)
        score = abs(miss) / np.maximum(scale, usual_scale(miss))
        judged, trusted = trusted, score < SUSPECT
        if turn >= OPEN_ROUNDS:
            trusted |= judged
        changed = trusted != judged
        stale = ~trusted & (changed | neighbours.any(changed))
    standing = ~trusted & np.isfinite(score)
    return Spikes(np.where(standing, miss, 0), np.where(standing, score, 0), jump)


def median_test(
    values: np.ndarray, neighbours: Neighbourhoods, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The neighbours' median m, and the jump |value − m| / (median |neighbour − m| + ε) where `wanted`."""
    middle, spread = neighbours.median_and_spread(values, wanted)
    return np.nan_to_num(middle), abs(values - middle) / (spread + LEAST_SCALE)


def _first_trusted(
    values: np.ndarray, middle: np.ndarray, jump: np.ndarray, neighbours: Neighbourhoods
) -> np.ndarray:
    """The values that neither the median test nor a smooth field gives cause to suspect."""
    plausible = jump < MEDIAN_TEST
    miss = values - neighbours.smoothed(np.where(plausible, values, middle))
    smooth = abs(miss) < UNUSUAL * usual_scale(miss)
    return (plausible & smooth) | (jump < TYPICAL)


def _rms_around(miss: np.ndarray, trusted: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """Over each point's trusted neighbours; NaN if it has none."""
    share = neighbours.mean(trusted)
    squares = neighbours.mean(np.where(trusted, miss, 0) ** 2)
    return np.sqrt(squares / np.where(share > 0, share, np.nan))
