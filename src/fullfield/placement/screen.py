"""Large fields: search a shortlist, then let every point bid for a place in the layout."""

from dataclasses import dataclass

import numpy as np

from fullfield.numerics import gaussian
from fullfield.placement.prior import NOISE_FLOOR, Prior
from fullfield.placement.rules import Rules

SHORTLIST = 1500
TILE = 2048  # points scored at once, to stay in cache


def shortlist(sizes: np.ndarray, rules: Rules, count: int, seed: int) -> np.ndarray:
    """About `count` of the sites with a positive size: by size, by number, and for each rule."""
    allowed, rng = np.flatnonzero(sizes > 0), np.random.default_rng(seed)
    if len(allowed) <= count:
        return allowed

    def drawn(sites: np.ndarray, shares: np.ndarray, number: int) -> np.ndarray:
        if len(sites) <= number:
            return sites
        marks = (np.arange(number) + rng.random(number)) * shares.sum() / number
        return sites[np.searchsorted(np.cumsum(shares), marks).clip(max=len(sites) - 1)]

    # Small cells mark where the flow is intricate, so half of the draw ignores the sizes.
    shares = sizes / sizes[allowed].mean() + 1
    regions = [side for quota in rules.quotas for side in (quota.inside, ~quota.inside)]
    if rules.budget < np.inf:
        regions.append(rules.cost <= np.partition(rules.cost[allowed], count // 4)[count // 4])
    parts = [drawn(own := allowed[region[allowed]], shares[own], count // 4) for region in regions]
    return np.unique(np.concatenate([drawn(allowed, shares[allowed], count), *parts]))


@dataclass(frozen=True)
class Screen:
    """The gain from a point in place of each sensor: for single snapshots, one channel at a time."""

    turn: np.ndarray  # (mode, mode): to coordinates where the posterior is white and the weight diagonal
    weight: np.ndarray  # that diagonal
    lost: np.ndarray  # (channel, sensor, mode): the covariance grows by its square without that channel

    @classmethod
    def of(cls, layout: Prior) -> "Screen":
        """`layout` has the chosen sites only, and a state of unit covariance."""
        modes, channels, sensors = layout.operator.shape
        operator, noise = layout.operator.reshape(modes, -1).T, layout.noise.ravel() + NOISE_FLOOR
        update = gaussian.condition(np.eye(modes), operator.astype(float), noise)
        root = gaussian.square_root(update.covariance)
        weight, axes = np.linalg.eigh(root.T @ layout.weight @ root)
        lost = np.linalg.solve(root @ axes, update.gain / np.sqrt(update.precision))
        return cls(root @ axes, weight, lost.T.reshape(channels, sensors, modes))

    def bids(self, modes: np.ndarray, noise: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each sensor's best replacement and its gain, from (mode, channel, point) and (channel, point)."""
        weight, (_, sensors, rank) = self.weight.astype(np.float32), self.lost.shape
        weighted = self.lost * self.weight
        sizes = (self.lost * weighted).sum(-1, keepdims=True)
        rows = [
            np.broadcast_to(np.eye(rank), (len(noise), rank, rank)),
            self.lost,
            2 * weighted + sizes * self.lost,
        ]
        products = (np.concatenate(rows, 1) @ self.turn.T).astype(np.float32)
        best, highest = np.zeros(sensors, int), np.full(sensors, -np.inf)
        for start in range(0, len(allowed), TILE):
            tile = slice(start, start + TILE)
            if not allowed[tile].any():
                continue
            gains = np.tile(np.where(allowed[tile], 0, -np.inf).astype(np.float32), (sensors, 1))
            for channel, product in enumerate(products):
                seen = product @ modes[:, channel, tile].astype(np.float32, copy=False)
                turned, along, pulled = np.split(seen, [rank, rank + sensors])
                np.square(turned, out=turned)
                pulled *= along
                pulled += weight @ turned
                np.square(along, out=along)
                along += turned.sum(0) + (noise[channel, tile] + NOISE_FLOOR).astype(np.float32)
                gains += np.divide(pulled, along, out=pulled)
            top = gains.argmax(1)
            gain = gains[np.arange(sensors), top]
            best, highest = np.where(gain > highest, start + top, best), np.maximum(gain, highest)
        return best, highest
