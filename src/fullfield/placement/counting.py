"""How many sensors: the numbers that the rules allow, and the one that serves."""

from bisect import bisect
from functools import cache

import numpy as np

from fullfield.messages import FullfieldError
from fullfield.placement.rules import Rules
from fullfield.placement.search import Infeasible, packed
from fullfield.placement.validate import Validator


def feasible_counts(rules: Rules, most: int) -> range:
    """The numbers of new sensors, up to `most`, for which some layout obeys the rules."""

    def refusal(count: int) -> Infeasible | None:
        try:
            packed(rules, count)
        except Infeasible as error:
            return error
        return None

    # Where regions overlap, fewer sensors than the sum of their quotas may do.
    enough = min(max(sum(lack for _, lack in rules.owed(list(range(rules.installed)))), 1), most)
    least = next((count for count in range(not rules.installed, enough + 1) if not refusal(count)), None)
    if least is None:
        raise refusal(enough) or Infeasible()
    return range(least, least + bisect(range(least, most + 1), False, key=lambda count: bool(refusal(count))))


def settle(judge: Validator, counts: range, target: float | None) -> tuple[int, np.ndarray]:
    """The number of new sensors, and the curve that leads there."""
    curve = cache(judge.curve)

    def error(count: int) -> float:
        return float(curve(count)[-1])

    if target is None:
        # A budget buys many cheap positions or a few dear ones.
        count = counts[-1]
        while (fewer := min(count - 1, round(0.75 * count))) in counts and error(fewer) < error(count):
            count = fewer
        return count, curve(count)
    count = int(np.clip(8, counts[0], counts[-1]))
    while error(count) > target and count < counts[-1]:
        count = min(2 * count, counts[-1])
    if error(count) > target:
        raise FullfieldError(
            f"No allowed layout of up to {count} new sensors reaches {target:g}%: {count} leave "
            f"{error(count):.3g}%. Raise -n or --target-error, relax the constraints, or give more snapshots."
        )
    guess = max(int(np.argmax(curve(count) <= target)) - judge.rules.installed, counts[0])
    count = next(c for c in range(guess, count + 1) if error(c) <= target)
    while count - 1 in counts and error(count - 1) <= target:
        count -= 1
    return count, curve(count)
