"""Choosing where sensors go."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fullfield import basis
from fullfield.api.cases import CaseSource, as_family
from fullfield.api.data import Data, Names
from fullfield.api.surveys import surveyed
from fullfield.field import Field, Layout
from fullfield.field.passes import cluster
from fullfield.field.understand import find_name, find_variables, words
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.auto.networks.choosing import worth_a_pilot
from fullfield.model.readings import Times
from fullfield.model.validation import NO_SKILL
from fullfield.placement import Placement
from fullfield.placement.counting import feasible_counts, settle
from fullfield.placement.experts import Smoother
from fullfield.placement.offer import Offer
from fullfield.placement.parameters import StandIns
from fullfield.placement.pool import Pool
from fullfield.placement.rules import Quotas, Rules, quotas_in
from fullfield.placement.screen import SHORTLIST, Screen, shortlist
from fullfield.placement.search import choose, improve
from fullfield.reduced.evolution import Evolution
from fullfield.reduced.preparing import Plan, shift_for
from fullfield.sensors import Sensors, noise_levels
from fullfield.sensors.channels import Noise
from fullfield.sensors.regions import Region, Regions, Space, several
from fullfield.sensors.table import SensorSource
from fullfield.threads import small_matrices

MOST_SENSORS = 500
MOST_SOUGHT = 128  # for a target error or a budget, unless `n` says otherwise
USUAL_SENSORS = 16  # what the experts are tuned for, when the count is not known yet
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
    cases: CaseSource | None = None,
    known: Names = None,
    periodic: Names = None,
    vars: Names = None,
    during: Times | None = None,
    keep_outliers: bool = False,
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
    counts only in the regions and variables that `focus` names, if any. That may also name parameters
    of the `cases`; the `known` ones count as read already.
    """
    named = [word for item in several(focus) if isinstance(item, str) for word in words(item)]
    field, family = as_family(data, cases, known, None, vars, periodic, during, focus=named)
    matters = family and (family.known or any(find_name(word, family.units) for word in named))
    stand_ins, variables = StandIns(field.layout, family if matters else None), field.layout.variables
    measured, field = _variables(measure, field.layout), stand_ins.added_to(field)
    layout = field.layout
    _check_numbers(n, target_error, budget, apart, installed is not None)
    noise_levels(noise, variables, np.ones(len(variables)))  # refuse before long work
    installed, candidates = (
        None if table is None else Sensors.read(table) for table in (installed, candidates)
    )
    offer = Offer.of(layout, measured, stand_ins.installed(installed), candidates)
    space = offer.space()
    quotas = (*quotas_in(space, at_most, exact=False), *quotas_in(space, exactly, exact=True))
    costs, limit = _costs(offer, space, cost, budget), np.inf if budget is None else budget
    rules = stand_ins.exempted(
        Rules(space.positions, space.periods, costs, offer.installed, quotas, apart, limit)
    )
    sizes = _allowed(offer, space, rules, allow, forbid) * (n != 0)
    most = MOST_SOUGHT if n is None else int(n)
    room = max(min(SHORTLIST, SHORTLIST_VALUES // (len(field) * len(offer.measured))), 4 * most, 200)
    sites = np.r_[: offer.installed, shortlist(sizes, rules, room if offer.anywhere else len(sizes), seed)]
    sample, weights = _targets(field, variables, focus, seed)
    wanted = np.union1d(sample, offer.channels(sites)[0].probe.points)
    shift = shift_for(field, max(most if n else 0, USUAL_SENSORS))
    wanted = np.union1d(wanted, layout.beside(wanted, shift)) if shift else wanted
    folder = Path(scratch) if scratch else None
    surveying = surveyed(
        field, wanted, basis.MOST_MODES, seed, folder, distinct=True, keep_outliers=keep_outliers
    )
    with cluster(scheduler), surveying as (blocks, survey):
        levels = noise_levels(noise, variables, survey.scales)
        levels = np.pad(levels, (0, len(layout.variables) - len(variables)), constant_values=np.nan)
        means = offer.channels(sites[: offer.installed])[0].means_in(blocks)
        pool = Pool(blocks.field, survey, offer, rules, levels, sample, weights, seed, means)
        with small_matrices(0):
            sites = pool.unmasked(sites)
            fixed = n is not None and target_error is None
            counts = range(most, most + 1) if fixed else feasible_counts(rules.take(sites), most)
            judge = pool.validator(sites, shift).tuned(
                offer.installed + min(counts[-1], most if fixed else USUAL_SENSORS)
            )
            count, curve = settle(judge, counts, target_error)
            chosen = choose(judge.priors(), judge.rules, count)
            screen = Screen.of(
                Smoother(judge.task(judge.data.whole), Evolution()).snapshot_prior().take(chosen)
            )
        sizes[sites] = 0
        others = sizes[len(offer.names) :] > 0
        pool, bidders, spread = pool.screened(blocks, screen, others, judge.data.whole.coefficients)
    with small_matrices(0):
        finalists = np.union1d(sites[chosen], bidders)
        final = pool.validator(finalists)
        judge = replace(judge, data=final.data, slots=final.slots, weights=final.weights, rules=final.rules)
        chosen = np.searchsorted(finalists, sites[chosen]).tolist()
        if len(bidders):
            chosen = improve(judge.priors(), judge.rules, chosen)
        contribution, loss = judge.merit(chosen)
    table = offer.table(finalists[chosen])
    terms = [f"the fewest that reach {target_error:g}%"] if target_error else []
    terms += [f"at a cost of {judge.rules.cost[chosen].sum():g}"] * (budget is not None)
    terms += ["taken to be exact"] * (not judge.data.noise.any())
    terms += [f"given {listing(list(family.units)[: family.known])}"] if family and family.known else []
    verdict = _verdict(count, offer.installed - stand_ins.sensors, curve[-1], terms, bool(several(focus)))
    if family and np.isnan(field.step):
        verdict += (
            " That is by a linear estimate; `fit`, which learns how the parameters act, mostly does better."
        )
    channels, _ = offer.channels(np.sort(finalists[chosen]))
    if worth_a_pilot(len(judge.data.times), channels, (curve[-1] / 100) ** 2):
        verdict += (
            " This leaves out the network that `fit` will try, which does better where structures move."
        )
    placement = Placement(
        table,
        pd.DataFrame({"error": curve}).rename_axis("sensors"),
        pd.DataFrame(
            {"contribution": contribution, "loss": loss}, pd.Index(table["name"].unique(), name="name")
        ),
        layout,
        spread,
        verdict,
        offer.names[: offer.installed],
    )
    return stand_ins.removed_from(placement)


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
    allowed = np.full(len(space.points), not several(allow))
    for option, regions in (("--allow", allow), ("--forbid", forbid)):
        for region in several(regions):
            if not (inside := space.inside(region)).any():
                note(f"{option} {region if isinstance(region, str) else 'REGION'} holds no position.")
            allowed[inside] = option == "--allow"
    allowed &= np.isfinite(rules.cost)
    allowed[: offer.installed] = False
    for quota in rules.quotas:
        present = quota.inside[: offer.installed].sum()
        if present > quota.most:
            raise FullfieldError(f"Cannot meet {quota.label}: {present} installed sensors are there already.")
        if (room := present + (quota.inside & allowed).sum()) < quota.least:
            raise FullfieldError(f"Cannot meet {quota.label}: it has {room} allowed positions.")
    if not (allowed.any() or offer.installed):
        raise FullfieldError("No position is allowed; widen --allow, narrow --forbid or state the costs.")
    return allowed * (space.layout.weights[space.points] if offer.anywhere else 1.0)


def _targets(
    field: Field, usual: tuple[str, ...], focus: Regions, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of points, and the (variable, point) weight of the error at each.

    If the focus names no variable, the `usual` ones count.
    """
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
        space = Space.of_points(layout)
        volume = np.any([space.inside(region) for region in regions], 0) * layout.weights
        if not volume.any():
            raise FullfieldError(f"No point of {field.source} lies in the --focus region.")
        coords = layout.coords.assign_coords(volume=(layout.dims, volume.reshape(layout.shape)))
        inner = basis.fair_sample(replace(field, layout=replace(layout, coords=coords)), seed)
        sample, index = np.unique(np.r_[sample, inner], return_inverse=True)
        counts = np.bincount(index[-len(inner) :], minlength=len(sample)).astype(float)
    return sample, np.outer([name in (named or usual) for name in layout.variables], counts)


def _verdict(new: int, installed: int, error: float, terms: list[str], focused: bool) -> str:
    sensors = f"{installed} installed" + f" and {new} new" * bool(new) if installed else f"{new}"
    return (
        ("No skill. " if error > NO_SKILL else "")
        + f"With {', '.join([sensors + ' sensor' + 's' * (new + installed > 1), *terms])}, expect an "
        f"error of {error:.3g}% of the fluctuations{' in the focus' * focused} (cross-validated; "
        "the mean field leaves 100%)."
    )
