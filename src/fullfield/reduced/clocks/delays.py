"""Which offsets the ordinary fit absorbs, since its window expert reads lags around each snapshot.

Those may be physical: a sensor lags, a logger averages, or a probe is upstream of its stated place. Later
logs have such a delay too, so correcting it would shift their fields.
"""

import numpy as np

from fullfield.field.clock import usual_step
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import WIDE, ClockMatch, LagWindow

REACH_STEPS = 12  # snapshots: the window expert starts from a reach of 8, and gains little by doubling it
REACH_RESOLUTIONS = 24  # three periods of the usual fluctuation, if the logger is much faster than that
HALF_PERIOD = 4  # coherence times: readings this far off still tell the phase, however many rows that is
SLOWER = 4  # times a delay, which a run with a slower flow may add to it
MOST_LAGS = 16  # on each side of a window


def reach_of(match: ClockMatch) -> float:
    """The largest offset that the fit absorbs in any flow. Half of the snapshots must keep their readings."""
    window = min(REACH_STEPS * usual_step(match.times), REACH_RESOLUTIONS * match.signals.resolution)
    reach = max(window, HALF_PERIOD * match.signals.coherence_time)
    return float(min(reach, np.ptp(match.times) / 2))


def spread_between_runs(match: ClockMatch, delay: float) -> float:
    """By how much the delay in this run may differ from that in another, whose flow has another speed."""
    return min(SLOWER * abs(delay), HALF_PERIOD * match.signals.coherence_time)


def may_be_changing_delay(match: ClockMatch, best: ClockMap) -> bool:
    """Whether a drift may be a delay that changes as the flow speeds up, as at a misplaced probe.

    The fit absorbs that by reading the sensors together. A match with no positions does so too.
    """
    delay = abs(best.about(match.times[0]).offset)
    change = abs(best.drift) * np.ptp(match.times)
    return match.placed and change < min(delay, match.signals.coherence_time)


def window_towards(match: ClockMatch, offset: float) -> LagWindow:
    """Like the expert's: the usual window, widened by an offset within reach; else as wide as the reach."""
    reach, resolution = reach_of(match), match.signals.resolution
    widened = WIDE.lags[-1] + int(abs(offset) / resolution)
    longest = widened if abs(offset) <= reach else max(int(reach / resolution), WIDE.lags[-1])
    spacing = -(-longest // MOST_LAGS)
    count = -(-longest // spacing)
    return LagWindow(spacing * np.arange(-count, count + 1))
