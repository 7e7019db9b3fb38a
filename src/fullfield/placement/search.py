"""Greedy choice, then swaps."""

from contextlib import suppress
from copy import deepcopy

import numpy as np

from fullfield.messages import FullfieldError
from fullfield.placement.prior import Posterior, Prior
from fullfield.placement.rules import Rules

MOST_SWEEPS = 6
SWAPPED_CHANNELS = 160  # a swap costs the cube of their number, and gains less as it grows
WORTH_A_SWEEP = 2e-3  # the relative fall in the squared error


class Infeasible(FullfieldError):
    """No layout was found that obeys the rules."""


def choose(prior: Prior, rules: Rules, count: int) -> list[int]:
    """The installed sites, then `count` more in rank order."""
    if not count:
        return packed(rules, 0)
    start = _given(prior, list(range(rules.installed)))
    found = []
    for thrift in (0, 1) if rules.budget < np.inf else (0,):
        with suppress(Infeasible):
            found.append(_swapped(_greedy(deepcopy(start), rules, count, thrift), rules))
    if not found:
        return improve(prior, rules, packed(rules, count))
    return _ranked(prior, min(found, key=lambda posterior: posterior.error).chosen, rules.installed)


def improve(prior: Prior, rules: Rules, chosen: list[int]) -> list[int]:
    """A layout after every swap that lowers its error, in rank order."""
    return _ranked(prior, _swapped(_given(prior, chosen), rules).chosen, rules.installed)


def packed(rules: Rules, count: int) -> list[int]:
    """A layout that ignores merit: the cheapest sites, swept from one side so that many fit."""
    chosen, order = list(range(rules.installed)), np.lexsort([*rules.positions.T, rules.cost])
    if not count and (owed := rules.owed(chosen)):
        raise Infeasible(f"Cannot meet {owed[0][0].label} with no new sensors.")
    for later in reversed(range(count)):
        chosen.append(int(order[_open(rules, chosen, later)[order].argmax()]))
    return chosen


def _given(prior: Prior, chosen: list[int]) -> Posterior:
    posterior = Posterior(prior)
    for site in chosen:
        posterior.add(site)
    return posterior


def _open(rules: Rules, chosen: list[int], later: int) -> np.ndarray:
    free, binding = rules.open(chosen, later)
    if not free.any():
        count = len(chosen) - rules.installed + later + 1
        cause = f"that meets {binding}" if binding else f"on {len(free) - rules.installed} allowed positions"
        raise Infeasible(f"Found no layout of {count} new sensors {cause}. Relax that, or change -n.")
    return free


def _greedy(posterior: Posterior, rules: Rules, count: int, thrift: int) -> Posterior:
    """By gain or, with `thrift`, by gain for the cost."""
    price = (rules.cost + 1e-6 * rules.cost.max() + 1e-100) ** thrift
    for later in reversed(range(count)):
        free = _open(rules, posterior.chosen, later)
        posterior.add(int(np.where(free, posterior.gains() / price, -np.inf).argmax()))
    return posterior


def _swapped(posterior: Posterior, rules: Rules) -> Posterior:
    affordable = len(posterior.chosen) * len(posterior.noise) <= SWAPPED_CHANNELS
    for _ in range(MOST_SWEEPS * affordable):
        before = posterior.error
        for site in posterior.chosen[rules.installed :]:
            posterior.remove(site)
            free = rules.open(posterior.chosen, 0)[0]
            free[site] = True
            posterior.add(int(np.where(free, posterior.gains(), -np.inf).argmax()))
        if posterior.error >= (1 - WORTH_A_SWEEP) * before:
            break
    return posterior


def _ranked(prior: Prior, chosen: list[int], installed: int) -> list[int]:
    posterior = _given(prior.take(chosen), list(range(installed)))
    for _ in chosen[installed:]:
        gains = posterior.gains()
        gains[posterior.chosen] = -np.inf
        posterior.add(int(gains.argmax()))
    return [chosen[index] for index in posterior.chosen]
