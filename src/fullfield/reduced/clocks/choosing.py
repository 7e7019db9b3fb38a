"""The search for one record, and the least correction that its best match does not clearly beat."""

from dataclasses import dataclass, replace

import numpy as np

from fullfield.reduced.clocks.delays import may_be_changing_delay, reach_of, window_towards
from fullfield.reduced.clocks.judging import LIKELY, judged, parts_of
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import ClockMatch, LagWindow
from fullfield.reduced.clocks.refining import extended, on_rows, polished
from fullfield.reduced.clocks.scanning import scan, stretch_of

FEWEST_PLACED, FEWEST_UNPLACED = 18, 60  # snapshots, of which a third is held out
MOST_TESTED = 2  # matches from one scan; each is one more chance for noise to pass
MOST_RIVALS = 2  # matches with less offset than the best, as a periodic flow has
REPEATED = 0.95  # of the best similarity: a coarse match of a periodic flow has that, noise and all
INTERPOLATED = 1e-3  # of the variance: what an exact match may lose between the rows of a periodic record

# By what factor the unexplained variance, over the explained, must fall:
WORTH_A_TERM = 1.03  # for a drift beside an offset
WORTH_CORRECTING = 1.2  # for a drift, and for one match to be better than another
WORTH_SHIFTING = 1.5  # for an offset, since any delay of the sensors goes with it


@dataclass(frozen=True)
class Choice:
    chosen: ClockMap
    best: ClockMap  # where the readings are most like the snapshots, be it for the clocks or for a delay


def choose(match: ClockMatch) -> Choice | None:
    """With no offset that the fit absorbs. None if the readings match the snapshots under no map."""
    if not (found := _search(match)):
        return None
    best, *others = found
    offset = best.about(match.times[0]).offset
    repeats = _repeats(match, best, [ClockMap(), *others])
    within_period = any(abs(best.offset) <= abs(own.offset - best.offset) for own in repeats)
    may_shift = _all_beyond(match, [best, *repeats], reach_of(match)) and not within_period
    return _choice(match, best, may_shift, window_towards(match, offset))


def choose_beyond(match: ClockMatch, tolerance: float) -> Choice | None:
    """With any offset beyond a `tolerance`, since no window absorbs one that differs between runs."""
    if not (found := _search(match)):
        return None
    best, *others = found
    repeats = _repeats(match, best, others)
    return _choice(match, best, _all_beyond(match, [best, *repeats], tolerance))


def _all_beyond(match: ClockMatch, maps: list[ClockMap], offset: float) -> bool:
    return all(abs(own.about(match.times[0]).offset) > offset for own in maps)


def _searched(match: ClockMatch) -> np.ndarray:
    return np.concatenate(parts_of(len(match.times))[0])


def _search(match: ClockMatch) -> list[ClockMap]:
    """The best match, confirmed and polished, and then the coarse ones; or none."""
    if len(match.times) < (FEWEST_PLACED if match.placed else FEWEST_UNPLACED):
        return []
    parts, _ = parts_of(len(match.times))
    searched = _searched(match)
    for part in (searched, parts[0], parts[-1]):  # the ends serve where the record has a gap in the middle
        stretch = stretch_of(match, part)
        found = extended(match, scan(match, stretch), stretch, searched)
        confirmed = next((own for own in found[:MOST_TESTED] if judged(match, own).has_skill), None)
        if confirmed:
            return [_nearest(match, polished(match, confirmed, searched), found), *found]
    return []


def _nearest(match: ClockMatch, best: ClockMap, others: list[ClockMap]) -> ClockMap:
    """The match with the least offset, of those that are as good as the best."""
    nearer = [own for own in others if abs(own.offset) < abs(best.offset) - match.signals.resolution]
    for rival in sorted(nearer, key=lambda own: abs(own.offset))[:MOST_RIVALS]:
        rival = polished(match, rival, _searched(match))
        at_best, at_rival = judged(match, best), judged(match, rival)
        if at_rival.left < INTERPOLATED or not at_best.beats(at_rival, WORTH_CORRECTING):
            return rival
    return best


def _repeats(match: ClockMatch, best: ClockMap, others: list[ClockMap]) -> list[ClockMap]:
    """Those of the `others` that match as well, as whole periods of a periodic flow do."""
    least = REPEATED * match.similarity(best, _searched(match))
    return [own for own in others if match.similarity(own, _searched(match)) >= least]


def _choice(match: ClockMatch, best: ClockMap, may_shift: bool, *wider: LagWindow) -> Choice:
    """The numbers of the least kind of map, from all the snapshots."""
    least, rows = _least(match, best, may_shift, *wider), np.arange(len(match.times))
    if least.is_identity:
        return Choice(least, best)
    if not least.offset:  # the drift shows best where the readings match
        best = polished(match, best, rows)
        return Choice(replace(least, drift=best.drift), best)
    exact = polished(match, least, rows)
    return Choice(exact if match.placed else on_rows(match, exact), exact)


def _least(match: ClockMatch, best: ClockMap, may_shift: bool, *wider: LagWindow) -> ClockMap:
    """No correction, a drift alone, an offset alone or both: the first that is good enough.

    Those with no offset may use the `wider` windows.
    """
    drift_alone = ClockMap(match.times[0], 0, best.drift)
    offset_alone = polished(match, replace(best.about(match.times.mean()), drift=0), _searched(match))
    unchanged, at_drift = (judged(match, own, *wider) for own in (ClockMap(), drift_alone))
    at_best = judged(match, best)

    has_drift = at_best.beats(judged(match, offset_alone), WORTH_A_TERM, LIKELY)
    drift_pays = has_drift and at_drift.beats(unchanged, WORTH_CORRECTING)
    unshifted = at_drift if drift_pays else unchanged
    if may_shift and at_best.beats(unshifted, WORTH_SHIFTING):
        return best if has_drift else offset_alone
    return drift_alone if drift_pays and not may_be_changing_delay(match, best) else ClockMap()
