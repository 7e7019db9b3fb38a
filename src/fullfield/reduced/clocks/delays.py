"""Which offsets may be physical: a flow takes time to reach a tap, and tubing to pass a pressure on.

Later logs have such a delay too, and the window expert absorbs it. Correcting it would shift their fields.
"""

from dataclasses import replace

import numpy as np

from fullfield.field.clock import usual_step
from fullfield.numerics import ridge
from fullfield.reduced.clocks.judging import judged
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import LEADING_MODES, NARROW, PENALTIES, WIDE, Match, Window

# In resolutions, of which the usual fluctuation lasts about eight.
SENSOR_LAG = 2  # a sensor that is fit for the flow lags by less than a quarter of a period
FLOW_DELAY = 24  # three periods, as from a tap that is a few eddies away

# In steps between snapshots.
SENSOR_LAG_STEPS = 0.1  # more is likelier to be a trigger's fault
FLOW_DELAY_STEPS = 12  # the window expert starts from a reach of 8, and gains little by doubling it
UNRESOLVED_STEPS = 0.9  # if the flow leaves the view between snapshots; a whole step is a miscounted frame

UNUSUAL = 2  # times the usual delay, up to which an offset may still be one
PREDICTABLE = 0.3  # of a snapshot's variance that the one before explains, if the flow is resolved in time
DISTORTED = 0.03  # of what a filter mends, that no shift does; interpolating between rows leaves about 0.02
MOST_LAGS = 16  # on each side of a window


def usual_delay(match: Match) -> float:
    """An offset up to this is taken for a delay, whatever a shift would gain."""
    resolution, step = match.signals.resolution, usual_step(match.times)
    logger_resolves = resolution > match.signals.record.step
    steps = FLOW_DELAY_STEPS if logger_resolves or _snapshots_resolve(match) else UNRESOLVED_STEPS
    return min(FLOW_DELAY * resolution, steps * step)


def may_be_delay(match: Match, best: ClockMap) -> bool:
    """A sensor with a position sees the flow at once, so it can only be late, and by its own fault."""
    offset = best.about(match.times[0]).offset
    if abs(offset) > UNUSUAL * usual_delay(match):
        return False
    if not match.placed:
        return True
    slight = min(SENSOR_LAG * match.signals.resolution, SENSOR_LAG_STEPS * usual_step(match.times))
    return offset > 0 and (offset <= slight or _is_sluggish(match, best))


def window_reaching(match: Match, offset: float) -> Window:
    """It holds the usual window around the offset, and as much on the other side, as the expert's would."""
    reach = WIDE.lags[-1] + int(abs(offset) / match.signals.resolution)
    spacing = -(-reach // MOST_LAGS)
    count = -(-reach // spacing)
    return Window(spacing * np.arange(-count, count + 1))


def _snapshots_resolve(match: Match) -> bool:
    earlier, later = match.targets[:-1, :LEADING_MODES], match.targets[1:, :LEADING_MODES]
    predicted = next(ridge.path(earlier, later, earlier, np.array(PENALTIES[:1])))
    return bool(predicted.var(0).sum() > PREDICTABLE * later.var(0).sum())


def _is_sluggish(match: Match, best: ClockMap) -> bool:
    """Whether the readings are distorted in a way that no shift mends, as by tubing or a heavy tip."""
    unchanged, shifted = judged(match, ClockMap()), judged(match, best)
    filtered = judged(match, best, replace(NARROW, symmetric=False))
    return shifted.left - filtered.left > DISTORTED * (unchanged.left - filtered.left)
