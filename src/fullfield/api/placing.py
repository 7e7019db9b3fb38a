"""Choosing where sensors go."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fullfield import basis
from fullfield.api.data import Data, Names, SensorSource, as_field
from fullfield.api.fitting import surveyed
from fullfield.field import Field, Layout
from fullfield.field.passes import Blocks, cluster
from fullfield.field.understand import find_variables, words
from fullfield.messages import FullfieldError, listing
from fullfield.methods.auto.dynamics import Recipe
from fullfield.methods.auto.fitting import Plan, prepare
from fullfield.model.readings import Times
from fullfield.placement import Placement
from fullfield.placement.experts import Smoother
from fullfield.placement.offer import Offer
from fullfield.placement.regions import Quotas, Region, Regions, Space, several
from fullfield.placement.rules import Rules
from fullfield.placement.screen import Screen, shortlist
from fullfield.placement.search import Infeasible, choose, improve, packed
from fullfield.placement.validate import Validator
from fullfield.sensors import Sensors, noise_levels
from fullfield.sensors.channels import Noise
from fullfield.threads import small_matrices

MOST_SENSORS = 500
MOST_SOUGHT = 128  # for a target error or a budget, unless `n` says otherwise
SHORTLIST = 1500
SHORTLIST_VALUES = 2 * 10**7  # snapshots × channels


def place(
    data: Data,
    n: int | None = None,
    *,
    noise: Noise | None = None,
    target_error: float | None = None,
    allow: Regions = None,
    forbid: Regions = None,
    candidates: SensorSource | None = None,
    at_most: Quotas = None,
    exactly: Quotas = None,
    apart: float = 0,
    cost: float | str | np.ndarray | xr.DataArray | None = None,
    budget: float | None = None,
    installed: SensorSource | None = None,
    measure: Names = None,
    focus: Regions = None,
    periodic: Names = None,
    vars: Names = None,
    during: Times | None = None,
    scratch: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    seed: int = 0,
) -> Placement:
    """Choose and rank the `n` new sensors that most lower the expected error of the default method.

    With `target_error` (per cent of the fluctuations), the fewest that reach it, up to `n`. With a
    `budget` and no `n`, as many as serve best. With `n=0`, a review of the `installed` sensors.

    A region is a box "x=0:4,y=:1", a sphere "x=1,y=0,radius=2", the name of a mask variable or
    patch, a table of positions, or a boolean array. Sensors go in any `allow` region and no `forbid`
    one, on `candidates` if a table of them is given, and at least `apart` from each other. `at_most`
    and `exactly` map regions to counts. `cost` is a number, a steady variable or an array; the
    candidates' `cost` column overrides it. New sensors `measure` some variables, or all. The error
    counts only in the regions and variables that `focus` names, if any.
    """
    field = as_field(data, vars, periodic, during)
    layout = field.layout
    _check_numbers(n, target_error, budget, apart, installed is not None)
    noise_levels(noise, layout.variables, np.ones(len(layout.variables)))  # refuse before long work
    tables = (None if table is None else Sensors.read(table) for table in (installed, candidates))
    offer = Offer.of(layout, _variables(measure, layout), *tables)
    space = offer.space()
    quotas = (*space.quotas(at_most, exact=False), *space.quotas(exactly, exact=True))
    limit = np.inf if budget is None else budget
    rules = Rules(
        space.positions,
        space.periods,
        _costs(offer, space, cost, budget),
        offer.installed,
        quotas,
        apart,
        limit,
    )
    sizes = _allowed(offer, space, rules, allow, forbid) * (n != 0)
    most = MOST_SOUGHT if n is None else n
    room = max(min(SHORTLIST, SHORTLIST_VALUES // (len(field) * len(offer.measured))), 4 * most, 200)
    sites = np.r_[: offer.installed, shortlist(sizes, rules, room if offer.anywhere else len(sizes), seed)]
    sample, weights = _targets(field, focus, seed)
    wanted = np.union1d(sample, offer.channels(sites)[0].probe.points)
    folder = Path(scratch) if scratch else None
    with cluster(scheduler), surveyed(field, wanted, basis.MOST_MODES, seed, folder) as (blocks, survey):
        job = _Job(
            field,
            survey,
            offer,
            rules,
            noise_levels(noise, layout.variables, survey.scales),
            sample,
            weights,
            seed,
        )
        with small_matrices(0):
            sites = job.unmasked(sites)
            counts = _feasible_counts(rules.take(sites), n, fixed=n is not None and target_error is None)
            judge = job.validator(sites).tuned(offer.installed + min(counts[-1], n or 16))
            count, expert, curve = _count(judge, counts, target_error)
            whole = judge.experts(judge.data.whole)[expert]
            chosen = choose(whole.prior(), judge.rules, count)
            screen = Screen.of(Smoother(whole.task, Recipe()).snapshot_prior().take(chosen))
        sizes[sites] = 0
        job, bidders, spread = job.screened(
            blocks, screen, sizes[len(offer.names) :] > 0, judge.data.whole.coefficients
        )
    with small_matrices(0):
        finalists = np.union1d(sites[chosen], bidders)
        judge = replace(job.validator(finalists), recipe=judge.recipe, kernel=judge.kernel)
        chosen = np.searchsorted(finalists, sites[chosen]).tolist()
        if len(bidders):
            chosen = improve(judge.experts(judge.data.whole)[expert].prior(), judge.rules, chosen)
        contribution, loss = judge.merit(chosen)
    table = offer.table(finalists[chosen], job.levels)
    spent = f", at a cost of {judge.rules.cost[chosen].sum():g}" if budget is not None else ""
    return Placement(
        table,
        pd.DataFrame({"error": curve}).rename_axis("sensors"),
        pd.DataFrame(
            {"contribution": contribution, "loss": loss}, pd.Index(table["name"].unique(), name="name")
        ),
        layout,
        spread,
        _verdict(count, offer.installed, curve[-1], target_error, spent, bool(several(focus))),
        offer.names[: offer.installed],
    )


def _check_numbers(
    n: int | None, target: float | None, budget: float | None, apart: float, installed: bool
) -> None:
    if n is None and target is None and budget is None:
        raise FullfieldError("Say how many sensors to place: give -n, --target-error or --budget.")
    if n is not None and (n != int(n) or not (not installed) <= n <= MOST_SENSORS):
        raise FullfieldError(
            f"-n {n}: give from 1 to {MOST_SENSORS}, or 0 to review the --installed sensors."
        )
    if target is not None and not 0 < target < 100:
        raise FullfieldError(f"--target-error {target:g}: give a percentage between 0 and 100.")
    if not (apart >= 0 and (budget is None or budget >= 0)):
        raise FullfieldError("--apart and --budget must be numbers from 0.")


def _variables(names: Names, layout: Layout) -> list[str]:
    found = [find_variables(word, layout.variables) for word in words(names)]
    if not all(found):
        raise FullfieldError(f"--measure {listing(words(names))}: the data has {listing(layout.variables)}.")
    return [v for v in layout.variables if not found or any(v in group for group in found)]


def _costs(
    offer: Offer, space: Space, cost: float | str | np.ndarray | xr.DataArray | None, budget: float | None
) -> np.ndarray:
    if budget is None and cost is not None:
        raise FullfieldError("--cost needs a --budget.")
    costs = np.full(
        len(space.points),
        np.nan if cost is not None or np.isfinite(offer.prices[offer.installed :]).any() else 1,
    )
    if isinstance(cost, int | float):
        costs[:] = cost
    elif cost is not None:
        costs = space.values(cost)
    costs[: len(offer.prices)] = np.where(np.isnan(offer.prices), costs[: len(offer.prices)], offer.prices)
    costs[: offer.installed] = 0
    if budget is not None and (costs < 0).any():
        raise FullfieldError("A position has a negative cost; give costs from 0.")
    return costs if budget is not None else np.zeros(len(costs))


def _allowed(offer: Offer, space: Space, rules: Rules, allow: Regions, forbid: Regions) -> np.ndarray:
    """The size of each site's cell where a new sensor may go, and 0 elsewhere."""
    allowed = np.any(
        [space.inside(region) for region in several(allow)] or [np.ones(len(space.points), bool)], 0
    )
    for region in several(forbid):
        allowed &= ~space.inside(region)
    allowed &= np.isfinite(rules.cost)
    allowed[: offer.installed] = False
    for quota in rules.quotas:
        present = quota.inside[: offer.installed].sum()
        if present > quota.most:
            raise FullfieldError(f"Cannot meet {quota.label}: {present} installed sensors are there already.")
        if (room := present + (quota.inside & allowed).sum()) < quota.least:
            raise FullfieldError(f"Cannot meet {quota.label}: it has {room} allowed positions.")
    return allowed * space.layout.weights[space.points]


def _targets(field: Field, focus: Regions, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of points, and the (variable, point) weight of the error at each."""
    layout, named, regions = field.layout, list[str](), list[Region]()
    for item in several(focus):
        found = (
            [find_variables(word, layout.variables) for word in words(item)] if isinstance(item, str) else []
        )
        if found and all(found):
            named += [name for group in found for name in group]
        else:
            regions.append(item)
    sample = Plan.of(field, np.zeros((0, 1), int), seed=seed).sample
    counts = np.ones(len(sample))
    if regions:
        space = Space(layout, layout.positions(), np.arange(layout.size))
        volume = np.any([space.inside(region) for region in regions], 0) * layout.weights
        if not volume.any():
            raise FullfieldError(f"No point of {field.source} lies in the --focus region.")
        coords = layout.coords.assign_coords(volume=(layout.dims, volume.reshape(layout.shape)))
        inner = basis.fair_sample(replace(field, layout=replace(layout, coords=coords)), seed)
        sample, index = np.unique(np.r_[sample, inner], return_inverse=True)
        counts = np.bincount(index[-len(inner) :], minlength=len(sample)).astype(float)
    return sample, np.outer([not named or name in named for name in layout.variables], counts)


def _feasible_counts(rules: Rules, n: int | None, fixed: bool) -> range:
    """The numbers of new sensors to consider."""
    owed = rules.owed(list(range(rules.installed)))
    if fixed:
        assert n is not None
        if owed and not n:
            raise Infeasible(f"Cannot meet {owed[0][0].label} with no new sensors.")
        return range(n, n + 1)
    least, refusal = max([lack for _, lack in owed] + [not rules.installed]), None
    feasible: list[int] = []
    for count in range(least, max(MOST_SOUGHT if n is None else n, least) + 1):
        try:
            packed(rules, count) if owed or rules.apart or rules.budget < np.inf else None
            feasible += [count] * (count <= len(rules.cost) - rules.installed)
        except Infeasible as error:
            refusal = error
            if feasible or count >= sum(lack for _, lack in owed):
                break
    if not feasible:
        raise refusal or Infeasible("No position is allowed; widen --allow or narrow --forbid.")
    return range(feasible[0], feasible[-1] + 1)


def _count(judge: Validator, counts: range, target: float | None) -> tuple[int, int, np.ndarray]:
    """The number of new sensors, the expert to place them for, and the curve that leads there."""
    tried: dict[int, tuple[int, np.ndarray]] = {}

    def error(count: int) -> float:
        tried[count] = tried.get(count) or judge.curve(count)
        return float(tried[count][1][-1])

    if target is None:
        # A budget buys many cheap positions or a few dear ones.
        count = counts[-1]
        while (fewer := min(count - 1, round(0.75 * count))) in counts and error(fewer) < error(count):
            count = fewer
        error(count)
        return count, *tried[count]
    count = int(np.clip(8, counts[0], counts[-1]))
    while error(count) > target and count < counts[-1]:
        count = min(2 * count, counts[-1])
    if error(count) > target:
        raise FullfieldError(
            f"No allowed layout of up to {count} new sensors reaches {target:g}%: {count} leave {error(count):.3g}%. "
            "Raise -n or --target-error, relax the constraints, or give more snapshots."
        )
    guess = max(int(np.argmax(tried[count][1] <= target)) - judge.rules.installed, counts[0])
    count = next(c for c in range(guess, count + 1) if error(c) <= target)
    while count - 1 in counts and error(count - 1) <= target:
        count -= 1
    return count, *tried[count]


def _verdict(
    count: int, installed: int, error: float, target: float | None, spent: str, focused: bool
) -> str:
    parts = [f"{installed} installed"] * bool(installed) + [
        f"{count} new" if installed else f"{count}"
    ] * bool(count)
    fewest = f", the fewest that reach {target:g}%" if target else ""
    return (
        f"With {' and '.join(parts)} sensor{'s' * (count + installed > 1)}{fewest}{spent}, expect an error of "
        f"{error:.3g}% of the fluctuations{' in the focus' * focused} (cross-validated; the mean field leaves 100%)."
    )


@dataclass(frozen=True)
class _Job:
    field: Field
    survey: basis.Survey
    offer: Offer
    rules: Rules
    levels: np.ndarray  # the noise of each variable; NaN if not stated
    sample: np.ndarray
    weights: np.ndarray
    seed: int

    def unmasked(self, sites: np.ndarray) -> np.ndarray:
        channels, slots = self.offer.channels(sites)
        valid = np.isfinite(self.survey.corners(channels.variable, channels.probe.points)).any(0)
        blind = np.r_[channels.probe.among(valid).blind, False][slots].any(0)
        return sites[~blind | (sites < self.offer.installed)]

    def validator(self, sites: np.ndarray) -> Validator:
        channels, slots = self.offer.channels(sites)
        channels, clean = channels.observed(self.survey.corners(channels.variable, channels.probe.points))
        plan = Plan(self.sample, None, self.sample)
        prepared = prepare(
            self.field, self.survey, plan, channels.with_noise(self.levels), clean, seed=self.seed
        )
        data = prepared.study.data
        weights = self.weights[:, np.isin(self.sample, prepared.sample)] * data.sample.any(0)
        if not weights.any():
            raise FullfieldError(f"{self.field.source} is masked or constant in the --focus; choose another.")
        return Validator(data, slots, weights, self.rules.take(sites))

    def screened(
        self, blocks: Blocks, screen: Screen, allowed: np.ndarray, coefficients: np.ndarray
    ) -> tuple["_Job", np.ndarray, np.ndarray]:
        """The last pass. Returns the job with the best bidders surveyed, their sites, and the field's spread."""
        survey, measured = self.survey, self.offer.measured
        gains = np.divide(1, survey.scales, out=np.zeros_like(survey.scales), where=survey.scales > 0)[
            measured
        ]
        noise = np.square(np.nan_to_num(self.levels[measured]) * gains)
        shared = coefficients.T / len(coefficients), measured, gains, noise, allowed, screen.bids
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
    projection: np.ndarray,
    measured: np.ndarray,
    gains: np.ndarray,
    noise: np.ndarray,
    allowed: np.ndarray,
    bids: Callable[..., tuple[np.ndarray, ...]],
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """A block's spread; and for each sensor, the best bid's gain, point and values."""
    bidding, dtype = allowed[points].any(), np.result_type(np.float32, *columns)
    patch = basis.Patch(
        basis._block_modes(columns, points, projection[: None if bidding else 0].astype(dtype), None)
    )
    spread = np.where(np.isnan(patch.mean), np.nan, patch.spread)
    if not bidding:
        return spread, ()
    unseen = noise[:, None] + np.square(patch.remainder[measured] * gains[:, None])
    modes = patch.modes[:, measured] * gains[:, None].astype(dtype)
    best, gain = bids(modes, unseen, allowed[points] & np.isfinite(spread[measured]).all(0))
    return spread, (gain, best + points.start, np.stack([values[:, best] for values in columns], 1))
