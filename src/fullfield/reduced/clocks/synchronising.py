"""Putting each record on the clock of its snapshots."""

import numpy as np

from fullfield.reduced.clocks.choosing import choose
from fullfield.reduced.clocks.following import Reference
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.recording import Recording
from fullfield.reduced.clocks.screening import screened

PATIENCE = 4  # records: tried as the reference; and if so many of the worst need no correction, none does


def synchronise(recordings: list[Recording]) -> tuple[list[ClockMap], float]:
    """Each record's map, about its first snapshot, and how late sensors with a position clearly still are."""
    recordings = [screened(own) for own in recordings]
    reference = _reference(recordings, placed=True) or _reference(recordings, placed=False)
    if not reference:
        return [ClockMap()] * len(recordings), 0.0
    maps = _maps(recordings, reference)
    starts = (own.times[0] if len(own.times) else 0.0 for own in recordings)
    return [own.about(start) for own, start in zip(maps, starts, strict=True)], reference.clear_delay


def _reference(recordings: list[Recording], placed: bool) -> Reference | None:
    """Of the longest runs, one that needs no offset, since that shows the true delay; with the least."""
    candidates = []
    for own in sorted(recordings, key=lambda own: -len(own.times))[:PATIENCE]:
        if (match := own.match(placed)) and (choice := choose(match)):
            candidates.append(Reference(own, match, choice))
    return min(candidates, key=lambda own: (own.choice.chosen.offset != 0, abs(own.delay)), default=None)


def _maps(recordings: list[Recording], reference: Reference) -> list[ClockMap]:
    """The records that match worst as they are come first, so that hundreds of good ones cost little."""
    maps = [reference.choice.chosen if own is reference.recording else ClockMap() for own in recordings]
    others = {index: own for index, own in enumerate(recordings) if own is not reference.recording}
    matches = {index: match for index, own in others.items() if (match := reference.match_of(own))}
    similarity = {i: own.similarity(ClockMap(), np.arange(len(own.times))) for i, own in matches.items()}
    for searched, index in enumerate(sorted(matches, key=similarity.__getitem__)):
        if searched == PATIENCE and all(own.is_identity for own in maps):
            break
        maps[index] = reference.map_of(others[index], matches[index])
    return maps
