"""Telling the user what was odd in a record."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fullfield.messages import listing, note
from fullfield.methods.auto import Auto
from fullfield.methods.protocol import Estimate
from fullfield.methods.svdnet import SvdNet
from fullfield.sensors import Channels


class Oddities(NamedTuple):
    """Of some rows."""

    set_aside: np.ndarray  # (channel,): in how many of them
    outside: np.ndarray  # (row, parameter): whether it is outside the range of the training runs
    unfamiliar: np.ndarray  # (row,)
    unfamiliar_times: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, rows: np.ndarray, times: np.ndarray) -> Self:
        found = estimate.parameters
        outside = found.excess[rows] > 0 if found else np.zeros((len(rows), 0), bool)
        unfamiliar = estimate.unfamiliar[rows]
        return cls(estimate.set_aside[rows].sum(0), outside, unfamiliar, times[unfamiliar])


def report(parts: Sequence[Oddities], channels: Channels, method: Auto | SvdNet) -> None:
    counts = np.sum([part.set_aside for part in parts], 0)
    outside = np.concatenate([part.outside for part in parts])
    unfamiliar = np.concatenate([part.unfamiliar for part in parts])
    total = len(unfamiliar)
    if outside.any():
        names = np.array(list(channels.parameters))[outside.any(0)]
        note(
            f"{listing(names)}: outside the range of the training runs in {outside.any(1).sum()} of "
            f"{total} rows. The model extrapolates there, with wider error bars."
        )
        unfamiliar = unfamiliar & ~outside.any(1)
    if counts.any():
        faulty = (
            f"{name} ({n} of {total} rows)" for name, n in zip(channels.names, counts, strict=False) if n
        )
        note(
            f"Set aside, as the other readings dispute them: {listing(faulty, 12)}. "
            "The error bars allow for their being true; --trust keeps a channel."
        )
    if unfamiliar.any() and isinstance(method, Auto) and method.family:
        note(
            f"No simulated case fits the readings in {unfamiliar.sum()} of {total} rows, so the error "
            "bars are wider there. If the sensors are noisy, give `fit` their --noise; if the plant "
            "differs from its simulations, `calibrate` learns that from a survey."
        )
    elif unfamiliar.any() and isinstance(method, SvdNet):
        named = pd.Index(np.concatenate([part.unfamiliar_times for part in parts]))
        labels = (f"{time:.10g}" if isinstance(time, float) else time for time in named)
        note(
            f"Conditions are unlike the training data at {unfamiliar.sum()} of {total} times "
            f"({listing(labels)}). svdnet misses its own sensors there, so the "
            "error bars are wider; --method auto would follow them."
        )
    elif unfamiliar.any():
        note(
            f"Conditions are unlike the training data at {unfamiliar.sum()} of {total} times; "
            "the estimate follows the sensors there, with wider error bars."
        )
