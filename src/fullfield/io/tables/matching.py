"""Which column of readings belongs to which channel."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from fullfield.io.cells import split_unit
from fullfield.messages import FullfieldError, listing, note

# STAR-CCM+ heads the monitor of a report "a" as "a Monitor: a Monitor".
_MONITOR = re.compile(r"(.+?)(?: Monitor)?: .+|(.+) Monitor", re.DOTALL)


def _without_unit(heading: str) -> str:
    return split_unit(heading)[0]


def _report_name(heading: str) -> str:
    found = _MONITOR.fullmatch(_without_unit(heading))
    return found[1] or found[2] if found else heading


def find_columns(
    names: Sequence[str], channels: Sequence[str], aliases: Mapping[str, str], source: str
) -> np.ndarray:
    """Each channel's column index, or -1. `aliases` maps a sensor's name to its only channel."""
    position = {channel: at for at, channel in enumerate(channels)}
    spellings = [*position.items(), *((name, position[to]) for name, to in aliases.items() if to in position)]
    found = np.full(len(channels), -1)
    free = dict(enumerate(names))
    trims: list[Callable[[str], str]] = [str, _without_unit, _report_name]
    folds: list[Callable[[str], str]] = [str, str.casefold]
    for trim, fold in itertools.product(trims, folds):
        if not free:
            break
        meanings, claims = defaultdict(set), defaultdict(list)
        for spelling, channel in spellings:
            if found[channel] < 0 and (spelling == channels[channel] or spelling not in position):
                meanings[fold(spelling)].add(channel)
        for at, name in list(free.items()):
            options = meanings.get(fold(trim(name)), set())
            if len(options) > 1:
                either = listing(channels[channel] for channel in sorted(options))
                raise FullfieldError(
                    f"{source}: the column {name!r} could be any of {either}. Match its case."
                )
            for channel in options:
                claims[channel].append(free.pop(at))
                found[channel] = at
        for channel, rivals in claims.items():
            if len(rivals) > 1:
                raise FullfieldError(
                    f"{source}: the columns {listing(rivals)} all match {channels[channel]}. Keep one."
                )
    return found


def report_unmatched(
    names: Sequence[str], channels: Sequence[str], found: np.ndarray, source: str, optional: Container[str]
) -> None:
    if (found < 0).all():
        raise FullfieldError(
            f"{source}: no column matches a sensor. "
            f"Expected {listing(channels)}; found {listing(names) or 'none'}."
        )
    if extra := np.setdiff1d(np.arange(len(names)), found).tolist():
        note(f"{source}: ignored the columns that match no sensor: {listing(names[at] for at in extra)}.")
    if absent := [
        channel for channel, at in zip(channels, found, strict=True) if at < 0 and channel not in optional
    ]:
        note(f"{source} has no column for {listing(absent)}; the other channels are used.")
