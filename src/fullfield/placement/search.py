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


class Draft:
    """A layout in the making. Its error is the sum over several priors, as `auto` blends its experts."""

    def __init__(self, priors: list[Prior], chosen: list[int]) -> None:
        self.parts = [Posterior(prior) for prior in priors]
        self.chosen = self.parts[0].chosen
        for site in chosen:
            self.add(site)

    @property
    def error(self) -> float:
        return sum(part.error for part in self.parts)

    def add(self, site: int) -> None:
        for part in self.parts:
            part.add(site)

    def add_best(self, free: np.ndarray, price: np.ndarray | float = 1) -> None:
        gains = np.sum([part.gains() for part in self.parts], 0)
        self.add(int(np.where(free, gains / price, -np.inf).argmax()))

    def remove(self, site: int) -> None:
        for part in self.parts:
            part.remove(site)


def choose(priors: list[Prior], rules: Rules, count: int) -> list[int]:
    """The installed sites, then `count` more in rank order."""
    if not count:
        return packed(rules, 0)
    start = Draft(priors, list(range(rules.installed)))
    found = []
    for thrift in (0, 1) if rules.budget < np.inf else (0,):
        with suppress(Infeasible):
            found.append(_swapped(_greedy(deepcopy(start), rules, count, thrift), rules))
    if not found:
        return improve(priors, rules, packed(rules, count))
    return _ranked(priors, min(found, key=lambda draft: draft.error).chosen, rules.installed)


def improve(priors: list[Prior], rules: Rules, chosen: list[int]) -> list[int]:
    """A layout after every swap that lowers its error, in rank order."""
    return _ranked(priors, _swapped(Draft(priors, chosen), rules).chosen, rules.installed)


def packed(rules: Rules, count: int) -> list[int]:
    """A layout that ignores merit: the cheapest sites, swept from one side so that many fit."""
    chosen, order = list(range(rules.installed)), np.lexsort([*rules.positions.T, rules.cost])
    if not count and (owed := rules.owed(chosen)):
        raise Infeasible(f"Cannot meet {owed[0][0].label} with no new sensors.")
    for later in reversed(range(count)):
        chosen.append(int(order[_open(rules, chosen, later)[order].argmax()]))
    return chosen


def _open(rules: Rules, chosen: list[int], later: int) -> np.ndarray:
    free, binding = rules.open(chosen, later)
    if not free.any():
        count = len(chosen) - rules.installed + later + 1
        cause = f"that meets {binding}" if binding else f"on {len(free) - rules.installed} allowed positions"
        raise Infeasible(f"Found no layout of {count} new sensors {cause}. Relax that, or change -n.")
    return free


def _greedy(draft: Draft, rules: Rules, count: int, thrift: int) -> Draft:
    """By gain or, with `thrift`, by gain for the cost."""
    price = (rules.cost + 1e-6 * rules.cost.max() + 1e-100) ** thrift
    for later in reversed(range(count)):
        draft.add_best(_open(rules, draft.chosen, later), price)
    return draft


def _swapped(draft: Draft, rules: Rules) -> Draft:
    affordable = len(draft.chosen) * len(draft.parts[0].noise) <= SWAPPED_CHANNELS
    for _ in range(MOST_SWEEPS * affordable):
        before = draft.error
        for site in draft.chosen[rules.installed :]:
            draft.remove(site)
            free = rules.open(draft.chosen, 0)[0]
            free[site] = True
            draft.add_best(free)
        if draft.error >= (1 - WORTH_A_SWEEP) * before:
            break
    return draft


def _ranked(priors: list[Prior], chosen: list[int], installed: int) -> list[int]:
    draft = Draft([prior.take(chosen) for prior in priors], list(range(installed)))
    for _ in chosen[installed:]:
        draft.add_best(~np.isin(range(len(chosen)), draft.chosen))
    return [chosen[index] for index in draft.chosen]
