"""Which sensors matter: a fitted model's error as they are removed, the least missed first.

A quick judge finds the order. At a few counts the method is fitted and validated again, as by `fit`; between
those, the curve has the shape of the judge's own.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from fullfield.api.assessment import assess_auto
from fullfield.messages import quiet, track
from fullfield.methods.auto import Auto
from fullfield.methods.auto import fitting as auto
from fullfield.methods.auto.networks.choosing import Budget
from fullfield.model.ranking import ranking_table
from fullfield.model.validation import NO_NETWORK, Validation
from fullfield.numerics.gaussian import TINY
from fullfield.placement.by_family import Linearised
from fullfield.placement.by_regression import regressions
from fullfield.placement.elimination import Elimination, eliminate
from fullfield.reduced.cases import Cases
from fullfield.reduced.pairing import Scaling
from fullfield.reduced.training import Training
from fullfield.threads import small_matrices

MOST_REFITS = 5  # each costs about as much as a quick fit
MEAN_FIELD = 100.0  # its error, in per cent of the fluctuations
# In the logarithm of the error, for each e-fold fewer sensors: spreads a rise that the judge does not see.
LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class Refits:
    """What `auto.fit` got, to do the same with fewer sensors."""

    data: Training
    scaling: Scaling
    budget: Budget
    without: tuple[str, ...]
    cases: Cases | None

    @property
    def known(self) -> np.ndarray:
        """The channels of the parameters that the readings usually have."""
        return np.flatnonzero(self.data.channels.is_parameter)[: self.cases.known if self.cases else 0]

    def error(self, sensors: list[str]) -> float:
        """What `fit` would print for those alone, with no network."""
        channels, field = self.data.channels, self.budget.blocks.field
        own = np.isin(channels.sensors, sensors) & (self.scaling.gain != 0)
        if not own.any() and not len(self.known):
            return MEAN_FIELD
        kept = np.flatnonzero(own | channels.is_parameter)
        data = self.data.with_channels(kept)
        budget = replace(self.budget, effort=0)
        with quiet(), small_matrices(len(kept)):
            method, held_out = auto.fit(data, budget, self.without, self.cases)
            return assess_auto(field, np.arange(len(field)), method, held_out, self.cases).error


def ranked(method: Auto, validation: Validation, refits: Refits) -> pd.DataFrame | None:
    """By the number of sensors left: the last one `removed`, the `error`, and whether it was `refitted`."""
    if refits.data.channels.is_parameter.all():
        return None
    with small_matrices(0):
        order, judged = _order(method, refits)
    total = len(order)
    errors = {} if NO_NETWORK in validation.estimators else {total: validation.error}
    counts = [count for count in _refitted_counts(judged) if count not in errors]
    for count in track(counts, "Fitting with fewer sensors", len(counts)):
        errors[count] = refits.error(order[total - count :])
    refitted = [count in errors for count in range(total + 1)]
    return ranking_table(["", *order], _through(errors, judged)[::-1].tolist(), refitted[::-1])


def _order(method: Auto, refits: Refits) -> Elimination:
    data, known, family = refits.data, refits.known, method.family
    if family is None:
        return eliminate(data.channels, partial(regressions, data, known))
    return eliminate(data.channels, lambda own: [Linearised(family, method.model, len(known), own)])


def _refitted_counts(judged: np.ndarray) -> list[int]:
    """None, all, and some between, about evenly along the judge's curve on logarithmic axes."""
    total = len(judged) - 1
    if total <= MOST_REFITS + 1:
        return list(range(total + 1))
    axes = np.log1p(np.arange(total + 1)), _progress(judged)
    along = np.mean([(axis - axis[0]) / np.ptp(axis) for axis in axes], 0)
    counts = [0]
    for later in reversed(range(MOST_REFITS)):
        mark = along[counts[-1]] + (1 - along[counts[-1]]) / (later + 2)
        counts.append(int(np.clip(abs(along - mark).argmin(), counts[-1] + 1, total - later - 1)))
    return [*counts, total]


def _progress(judged: np.ndarray) -> np.ndarray:
    """How far the logarithm of the error has fallen, with 0, 1, ... sensors. It rises strictly."""
    return LEAST_SLOPE * np.log1p(np.arange(len(judged))) - np.log(judged + TINY)


def _through(errors: dict[int, float], judged: np.ndarray) -> np.ndarray:
    """For 0, 1, ... sensors: the `errors`, and between them as far along as the judge's error has gone."""
    counts, progress = sorted(errors), _progress(judged)
    known = np.array([errors[count] for count in counts])
    curve = np.exp(np.interp(progress, progress[counts], np.log(known + TINY)))
    curve[counts] = known
    return curve
