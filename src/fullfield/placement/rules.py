"""What a layout must obey."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from fullfield.messages import FullfieldError
from fullfield.sensors.regions import Region, Space, distances

SLACK = 1e-9  # so that a spacing or a budget met exactly is not refused for rounding

Quotas = str | Mapping[Any, int] | Iterable[str | tuple[Region, int]] | None


@dataclass(frozen=True)
class Quota:
    label: str
    inside: np.ndarray  # for each site
    least: int
    most: int


@dataclass(frozen=True)
class Rules:
    """The first `installed` sites are in every layout. They count towards quotas, and cost nothing."""

    positions: np.ndarray  # (site, axis)
    periods: np.ndarray  # of each axis; 0 if it does not wrap
    cost: np.ndarray
    installed: int = 0
    quotas: tuple[Quota, ...] = ()
    apart: float = 0
    budget: float = np.inf

    def take(self, sites: np.ndarray) -> "Rules":
        quotas = tuple(replace(quota, inside=quota.inside[sites]) for quota in self.quotas)
        return replace(self, positions=self.positions[sites], cost=self.cost[sites], quotas=quotas)

    def owed(self, chosen: list[int]) -> list[tuple[Quota, int]]:
        """The quotas still to be filled, each with the number that it lacks."""
        return [(q, lack) for q in self.quotas if (lack := q.least - int(q.inside[chosen].sum())) > 0]

    def open(self, chosen: list[int], later: int) -> tuple[np.ndarray, str]:
        """The sites that may come next, with `later` more to follow, and the rules that closed the rest."""
        free, binding = np.ones(len(self.cost), bool), []
        free[chosen] = False

        def keep(sites: np.ndarray, rule: str) -> None:
            if (free & ~sites).any():
                binding.append(rule)
            free[~sites] = False

        for quota in self.quotas:
            if quota.inside[chosen].sum() >= quota.most:
                keep(~quota.inside, quota.label)
        if self.apart and chosen:
            keep(np.all([self._clear_of(site) for site in chosen], 0), f"--apart {self.apart:g}")
        owed = self.owed(chosen)
        if self.budget < np.inf:
            left = self.budget * (1 + SLACK) - self.cost[chosen].sum()
            keep(self._cheapest_completion(free, owed, later) <= left, f"--budget {self.budget:g}")
        if owed:
            for quota, lack in owed:
                keep(lack - quota.inside <= later, quota.label)
            # Where regions overlap, one site can serve several.
            served = np.sum([quota.inside for quota, _ in owed], 0)
            if sum(lack for _, lack in owed) > later:
                keep(served >= max(served[free].max(initial=0), 1), ", ".join(q.label for q, _ in owed))
        return free, ", ".join(dict.fromkeys(binding))

    @cached_property
    def _clear_of(self) -> Callable[[int], np.ndarray]:
        least = self.apart * (1 - SLACK)
        # A sensor that averages over a region has no distance, and keeps none away.
        return cache(lambda site: ~(distances(self.positions, self.positions[site], self.periods) < least))

    def _cheapest_completion(self, free: np.ndarray, owed: list[tuple[Quota, int]], later: int) -> np.ndarray:
        """For each site, the least that it and the `later` ones can cost, spacing aside."""
        order = np.flatnonzero(free)[np.argsort(self.cost[free], kind="stable")]
        taken, displaced = np.zeros(len(free), bool), np.zeros(len(free))
        room = [(quota.inside, lack) for quota, lack in owed] + [(free, later + 1)]
        for inside, count in room:
            spare = later + 1 - taken.sum()
            own = order[(inside & ~taken)[order]][: max(min(count - (inside & taken).sum(), spare), 0)]
            taken[own] = True
            displaced[inside] = np.maximum(displaced[inside], self.cost[own].max(initial=0))
        return self.cost[taken].sum() + np.where(taken, 0, self.cost - displaced).clip(0)


def quotas_in(space: Space, given: Quotas, exact: bool) -> list[Quota]:
    """From "3:REGION" texts, (region, count) pairs or a mapping of regions to counts."""
    option = "--exactly" if exact else "--at-most"
    quotas: list[Any] = []
    for item in (
        [given] if isinstance(given, str) else given.items() if isinstance(given, Mapping) else given or ()
    ):
        region, count = item.partition(":")[::-2] if isinstance(item, str) else item
        if not str(count).strip().isdecimal() or (isinstance(region, str) and not region):
            raise FullfieldError(f"{option} {item}: write COUNT:REGION, such as 3:x=0:4,y=-1:1.")
        label = f"{option} {count}:{region if isinstance(region, str) else f'region {len(quotas) + 1}'}"
        inside = space.inside(region) & np.isfinite(space.positions).all(1)
        quotas.append(Quota(label, inside, int(count) * exact, int(count)))
    return quotas
