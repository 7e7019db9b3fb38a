"""The search for one record, and the least correction that its best match does not clearly beat."""

from dataclasses import dataclass, replace

import numpy as np

from fullfield.reduced.clocks.delays import may_be_delay, usual_delay, window_reaching
from fullfield.reduced.clocks.judging import LIKELY, judged, parts_of
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import Match
from fullfield.reduced.clocks.refining import extended, on_rows, polished
from fullfield.reduced.clocks.scanning import scan, stretch_of

FEWEST_PLACED, FEWEST_UNPLACED = 18, 60  # snapshots, of which a third is held out
MOST_TESTED = 2  # matches from one scan; each is one more chance for noise to pass
MOST_RIVALS = 2  # matches with less offset than the best, as a periodic flow has
INTERPOLATED = 1e-3  # of the variance: what an exact match may lose between the rows of a periodic record

# By what factor the unexplained variance, over the explained, must fall:
WORTH_A_TERM = 1.03  # for a drift beside an offset, or an offset beside a drift
WORTH_CORRECTING = 1.2  # for a correction that can only be the clocks'
WORTH_SHIFTING = 1.5  # for an offset that may be a delay in the flow, which later logs would have too


@dataclass(frozen=True)
class Choice:
    chosen: ClockMap
    best: ClockMap  # where the readings are most like the snapshots, be it for the clocks or for a delay


def choose(match: Match) -> Choice | None:
    """None if the readings match the snapshots under no map."""
    if len(match.times) < (FEWEST_PLACED if match.placed else FEWEST_UNPLACED):
        return None
    parts, _ = parts_of(len(match.times))
    searched = np.concatenate(parts)
    for part in (searched, parts[0], parts[-1]):  # the ends serve where the record has a gap in the middle
        stretch = stretch_of(match, part)
        found = extended(match, scan(match, stretch), stretch, searched)
        confirmed = next((own for own in found[:MOST_TESTED] if judged(match, own).has_skill), None)
        if confirmed:
            best = _nearest(match, polished(match, confirmed, searched), found, searched)
            return Choice(_final(match, _least(match, best, searched), best), best)
    return None


def _nearest(match: Match, best: ClockMap, others: list[ClockMap], rows: np.ndarray) -> ClockMap:
    """The match with the least offset, of those that are as good as the best."""
    nearer = [own for own in others if abs(own.offset) < abs(best.offset) - match.signals.resolution]
    for rival in sorted(nearer, key=lambda own: abs(own.offset))[:MOST_RIVALS]:
        rival = polished(match, rival, rows)
        at_best, at_rival = judged(match, best), judged(match, rival)
        if at_rival.left < INTERPOLATED or not at_best.beats(at_rival, WORTH_CORRECTING):
            return rival
    return best


def _least(match: Match, best: ClockMap, rows: np.ndarray) -> ClockMap:
    """No correction, a drift alone, an offset alone or both: the first that is good enough."""
    offset = best.about(match.times[0]).offset
    ambiguous = may_be_delay(match, best)
    wider = [window_reaching(match, offset)] if ambiguous else []
    drift_alone = ClockMap(match.times[0], 0, best.drift)
    offset_alone = polished(match, replace(best.about(match.times.mean()), drift=0), rows)
    unchanged, at_drift = (judged(match, own, *wider) for own in (ClockMap(), drift_alone))
    at_best = judged(match, best)

    has_drift = at_best.beats(judged(match, offset_alone), WORTH_A_TERM, LIKELY)
    drift_pays = has_drift and at_drift.beats(unchanged, WORTH_CORRECTING)
    unshifted = at_drift if drift_pays else unchanged
    if ambiguous:
        offset_pays = abs(offset) > usual_delay(match) and at_best.beats(unshifted, WORTH_SHIFTING)
    elif drift_pays:
        offset_pays = at_best.beats(unshifted, WORTH_A_TERM, LIKELY)
    else:
        offset_pays = at_best.beats(unshifted, WORTH_CORRECTING)
    if offset_pays:
        return best if has_drift else offset_alone
    return drift_alone if drift_pays else ClockMap()


def _final(match: Match, chosen: ClockMap, best: ClockMap) -> ClockMap:
    """The numbers of the chosen kind of map, from all the snapshots."""
    rows = np.arange(len(match.times))
    if chosen.is_identity:
        return chosen
    if not chosen.offset and may_be_delay(match, best):  # the drift shows best where the readings match
        return replace(chosen, drift=polished(match, best, rows).drift)
    exact = polished(match, chosen, rows)
    return on_rows(match, exact) if exact.offset and not match.placed else exact
