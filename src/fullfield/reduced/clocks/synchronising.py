"""Putting each record on the clock of its snapshots."""

import numpy as np

from fullfield.reduced.clocks.choosing import Choice, choose
from fullfield.reduced.clocks.following import Reference
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import Match
from fullfield.reduced.clocks.recording import Recording

PATIENCE = 4  # records: if so many of the worst need no correction, the others are not searched


def synchronise(recordings: list[Recording]) -> tuple[list[ClockMap], bool]:
    """Each record's map, about its first snapshot, and whether the sensors' positions told them."""
    choices = _choices([own.by_position() for own in recordings])
    by_position = any(choices)
    maps = _maps(choices) if by_position else _by_modes(recordings)
    starts = (own.times[0] if len(own.times) else 0.0 for own in recordings)
    return [own.about(start) for own, start in zip(maps, starts, strict=True)], by_position


def _by_modes(recordings: list[Recording]) -> list[ClockMap]:
    """One run is matched with the modes, and the others with what it shows of the sensors."""
    reference = _reference(recordings)
    if not reference:
        return [ClockMap()] * len(recordings)
    matches = [None if own is reference.recording else reference.match_of(own) for own in recordings]
    maps = _maps(_choices(matches))
    return [
        reference.choice.chosen if own is reference.recording else reference.checked(own, clocks)
        for own, clocks in zip(recordings, maps, strict=True)
    ]


def _reference(recordings: list[Recording]) -> Reference | None:
    """One of the longest runs; if possible one that needs no offset, since that shows the true delay."""
    shifted = []
    for own in sorted(recordings, key=lambda own: -len(own.times))[:PATIENCE]:
        if (match := own.by_modes()) and (choice := choose(match)):
            if not choice.chosen.offset:
                return Reference(own, match, choice)
            shifted.append(Reference(own, match, choice))
    return next(iter(shifted), None)


def _choices(matches: list[Match | None]) -> list[Choice | None]:
    """The records that match worst as they are come first, so that hundreds of good ones cost little."""
    usable = {index: match for index, match in enumerate(matches) if match}
    similarity = {i: match.similarity(ClockMap(), np.arange(len(match.times))) for i, match in usable.items()}
    choices: list[Choice | None] = [None] * len(matches)
    for searched, index in enumerate(sorted(usable, key=similarity.__getitem__)):
        if searched == PATIENCE and all(own.is_identity for own in _maps(choices)):
            break
        choices[index] = choose(usable[index])
    return choices


def _maps(choices: list[Choice | None]) -> list[ClockMap]:
    return [choice.chosen if choice else ClockMap() for choice in choices]
