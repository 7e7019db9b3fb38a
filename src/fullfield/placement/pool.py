"""From a surveyed field to the arrays that placement works on, and the pass that screens every point."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fullfield import basis
from fullfield.field import Field
from fullfield.field.passes import Blocks
from fullfield.messages import FullfieldError
from fullfield.placement.offer import Offer
from fullfield.placement.rules import Rules
from fullfield.placement.screen import Screen
from fullfield.placement.validate import Validator
from fullfield.reduced.preparing import Plan, prepare


@dataclass(frozen=True)
class Pool:
    """The sites on offer, with the values that a survey collected at some of them."""

    field: Field
    survey: basis.Survey
    offer: Offer
    rules: Rules
    levels: np.ndarray  # the noise of each variable; NaN if not stated
    sample: np.ndarray
    weights: np.ndarray
    seed: int
    means: np.ndarray  # (time, mean): what the installed sensors that average over a region read

    def unmasked(self, sites: np.ndarray) -> np.ndarray:
        channels, slots = self.offer.channels(sites)
        valid = np.isfinite(self.survey.corners(channels.variable, channels.probe.points)).any(0)
        blind = np.r_[channels.probe.among(valid).blind, False][slots].any(0)
        if blind.all() and not self.offer.installed:
            raise FullfieldError(f"{self.field.source} is masked wherever a sensor is allowed.")
        return sites[~blind | (sites < self.offer.installed)]

    def validator(self, sites: np.ndarray, shift: int = 0) -> Validator:
        """With a `shift`, the survey also has the values that many grid points to each side."""
        channels, slots = self.offer.channels(sites)
        channels, _ = channels.observed(self.survey.corners(channels.variable, channels.probe.points))
        plan = Plan(self.sample, self.sample, shift)
        channels = channels.with_noise(self.levels)
        data, _ = prepare(self.field, self.survey, plan, channels, seed=self.seed, means=self.means)
        weights = self.weights[:, np.isin(self.sample, data.sample)] * (data.whole.sample.spread > 0)
        if not weights.any():
            raise FullfieldError(f"{self.field.source} is masked or constant in the --focus; choose another.")
        return Validator(data, slots, weights, self.rules.take(sites))

    def screened(
        self, blocks: Blocks, screen: Screen, allowed: np.ndarray, coefficients: np.ndarray
    ) -> tuple["Pool", np.ndarray, np.ndarray]:
        """The last pass: the pool with the best bidders surveyed, their sites, and the field's spread."""
        survey, measured = self.survey, self.offer.measured
        gains = basis.gains_of(survey.scales)[measured]
        noise = np.square(np.nan_to_num(self.levels[measured]) * gains)
        shared = coefficients, survey.varying, measured, gains, noise, allowed, screen.bids
        spreads, highest = [], np.full(screen.lost.shape[1], -np.inf)
        best, values = (
            np.zeros(len(highest), int),
            np.zeros((*survey.values.shape[:2], len(highest)), survey.values.dtype),
        )
        for spread, bids in blocks.map(_block_bids, "Scoring every point", *shared):
            spreads.append(spread)
            if bids:
                won = bids[0] > highest
                highest[won], best[won], values[..., won] = (part[..., won] for part in bids)
        bid = highest > -np.inf
        points, first = np.unique(np.r_[survey.points, best[bid]], return_index=True)
        survey = replace(
            survey, points=points, values=np.concatenate([survey.values, values[..., bid]], -1)[..., first]
        )
        return replace(self, survey=survey), np.unique(best[bid]) + len(self.offer.names), np.hstack(spreads)


def _block_bids(
    columns: list[np.ndarray],
    points: slice,
    coefficients: np.ndarray,
    varying: np.ndarray,
    measured: np.ndarray,
    gains: np.ndarray,
    noise: np.ndarray,
    allowed: np.ndarray,
    bids: Callable[..., tuple[np.ndarray, ...]],
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """A block's spread; and for each sensor, the best bid's gain, point and values."""
    bidding, dtype = allowed[points].any(), np.result_type(np.float32, *columns)
    patch = basis.patch_of(columns, coefficients[:, : None if bidding else 0].astype(dtype), varying)
    spread = np.where(np.isnan(patch.mean), np.nan, patch.spread)
    if not bidding:
        return spread, ()
    unseen = noise[:, None] + np.square(patch.remainder[measured] * gains[:, None])
    modes = patch.modes[:, measured] * gains[:, None].astype(dtype)
    best, gain = bids(modes, unseen, allowed[points] & np.isfinite(spread[measured]).all(0))
    return spread, (gain, best + points.start, np.stack([values[:, best] for values in columns], 1))
