"""The search on arrays, against dense formulas and exhaustive search."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from fullfield.placement.prior import NOISE_FLOOR, Posterior, Prior
from fullfield.placement.rules import Quota, Rules
from fullfield.placement.screen import Screen
from fullfield.placement.search import Infeasible, choose


def problem(seed, sites=12, modes=6, channels=1, bands=0):
    """With no `bands`, single snapshots of unit covariance."""
    rng = np.random.default_rng(seed)
    operator = rng.normal(size=(modes, channels, sites)) * 0.7 ** np.arange(modes)[:, None, None]
    root = rng.normal(size=(bands, modes, modes, 2)) @ [1, 1j]
    spectrum = root @ root.conj().swapaxes(1, 2) / modes if bands else np.eye(modes)[None]
    weight = np.einsum("kcs,lcs->kl", operator, operator) / sites
    return Prior(operator, rng.uniform(0.01, 0.2, (channels, sites)), spectrum, weight)


def dense_error(prior, chosen):
    operator = prior.operator[:, :, list(chosen)].reshape(len(prior.operator), -1)
    information = operator / (prior.noise[:, list(chosen)].ravel() + NOISE_FLOOR) @ operator.T
    covariance = np.linalg.inv(np.linalg.inv(prior.spectrum) + information)
    return np.trace(covariance.mean(0) @ prior.weight).real


def on_a_line(sites, cost=None, **rules):
    return Rules(
        np.arange(float(sites))[:, None], np.zeros(1), np.zeros(sites) if cost is None else cost, **rules
    )


@pytest.mark.parametrize(("channels", "bands"), [(1, 0), (3, 0), (2, 3), (3, 2)])
def test_gains_after_additions_and_removals_equal_the_dense_formula(channels, bands):
    prior = problem(0, channels=channels, bands=bands)
    posterior = Posterior(prior)
    for site in (3, 7, 1):
        posterior.add(site)
    posterior.remove(7)
    now = dense_error(prior, [3, 1])
    assert posterior.error == pytest.approx(now)
    assert posterior.gains() == pytest.approx([now - dense_error(prior, [3, 1, s]) for s in range(12)])


@pytest.mark.parametrize(("count", "channels", "bands"), [(3, 1, 0), (2, 2, 3), (9, 1, 0)])
def test_layouts_are_at_or_near_the_exhaustive_optimum(count, channels, bands):
    """Nine sensors are more than the six modes."""
    excess, places = [], []
    for seed in range(20):
        prior = problem(seed, channels=channels, bands=bands)
        errors = np.array([dense_error(prior, c) for c in combinations(range(12), count)])
        ours = dense_error(prior, choose([prior], on_a_line(12), count))
        excess.append(np.sqrt(ours / errors.min()) - 1)
        places.append((errors < ours * (1 - 1e-9)).sum() / comb(12, count))
    assert np.median(excess) < 1e-9
    assert np.mean(excess) < 0.02
    assert max(places) < 0.1


def test_constrained_layouts_obey_every_rule_and_are_near_the_exhaustive_optimum():
    excess, index = [], np.arange(14)
    for seed in range(30):
        prior, cost = problem(seed, sites=14), np.random.default_rng(seed).integers(1, 6, 14) * (index > 0)
        quotas = Quota("left", index < 6, 2, 2), Quota("right", index > 9, 0, 1)

        def obeys(layout, cost=cost):
            layout = np.sort(layout)
            counts = (layout < 6).sum() == 2 and (layout > 9).sum() <= 1
            return layout[0] == 0 and counts and np.diff(layout).min() >= 2 and cost[layout].sum() <= 8

        rules = on_a_line(14, cost.astype(float), installed=1, quotas=quotas, apart=2, budget=8)
        errors = [dense_error(prior, (0, *c)) for c in combinations(range(1, 14), 3) if obeys((0, *c))]
        if not errors:
            with pytest.raises(Infeasible, match="--budget 8"):
                choose([prior], rules, 3)
            continue
        chosen = choose([prior], rules, 3)
        assert chosen[0] == 0 and len(chosen) == 4 and obeys(chosen)
        excess.append(np.sqrt(dense_error(prior, chosen) / min(errors)) - 1)
    assert len(excess) > 20 and np.median(excess) < 1e-9 and np.mean(excess) < 0.03


def test_each_sensor_in_rank_order_is_the_best_addition_among_the_rest():
    prior = problem(1, sites=30)
    chosen = choose([prior], on_a_line(30), 5)
    for rank in range(5):
        assert chosen[rank] == min(chosen[rank:], key=lambda s: dense_error(prior, [*chosen[:rank], s]))


def test_the_only_packing_that_fits_is_found_and_one_more_is_refused():
    prior, rules = problem(2, sites=13), on_a_line(13, apart=3)
    assert sorted(choose([prior], rules, 5)) == [0, 3, 6, 9, 12]
    with pytest.raises(Infeasible, match="6 new sensors that meets --apart 3"):
        choose([prior], rules, 6)


def test_overlapping_quotas_share_sensors_when_they_must():
    index = np.arange(12)
    quotas = Quota("a", index < 7, 2, 2), Quota("b", index > 4, 2, 2)
    assert sorted(choose([problem(3)], on_a_line(12, quotas=quotas), 2)) == [5, 6]


def test_the_screen_finds_each_sensors_best_replacement_among_the_allowed_points():
    prior, chosen = problem(4, sites=5000), [10, 20, 30]
    allowed = np.arange(5000) % 7 == 1
    best, _ = Screen.of(prior.take(chosen)).bids(prior.operator, prior.noise, allowed)
    for sensor, bidder in zip(chosen, best, strict=True):
        rest = [site for site in chosen if site != sensor]
        assert bidder == min(np.flatnonzero(allowed), key=lambda s: dense_error(prior, [*rest, s]))
