import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import griddata
from scipy.ndimage import gaussian_filter

from fullfield.field import Field
from fullfield.messages import FullfieldError
from fullfield.methods.repair import fill, filling
from fullfield.numerics.gaussian import condition, predict


def waves(length=60, shape=(16, 20)):
    t, y, x = np.ogrid[:length, : shape[0], : shape[1]]
    return 3 + sum(np.sin(k * (0.3 * x - 0.77 * t)) * np.cos(0.2 * k * y) / k for k in (1, 2, 3))


def eddies(length=40, shape=(28, 28), seed=0):
    """Smooth in space and unrelated in time, so that no few modes hold it."""
    values = gaussian_filter(
        np.random.default_rng(seed).normal(size=(length, *shape)), (0, 2, 2), mode="wrap"
    )
    return values / values.std()


def holed(truth, width=5, count=3, seed=0):
    values, rng = truth.copy(), np.random.default_rng(seed)
    for snapshot in values:
        for y, x in rng.integers(0, np.array(snapshot.shape) - width + 1, (count, 2)):
            snapshot[y : y + width, x : x + width] = np.nan
    return values


def field_of(periodic=None, coords=None, **arrays):
    data = xr.Dataset({name: (("time", "y", "x"), values) for name, values in arrays.items()}, coords)
    return Field.of(data, periodic=periodic)


def values_of(filled, variable=0):
    return filled.field.read()[variable].reshape(-1, *filled.field.layout.shape)


def error(estimate, truth, gappy):
    gaps, mean = np.isnan(gappy), truth.mean(0 if len(truth) > 1 else None)
    return np.linalg.norm((estimate - truth)[gaps]) / np.linalg.norm((truth - mean)[gaps])


def interpolated(snapshot):
    seen, result = ~np.isnan(snapshot), snapshot.copy()
    result[~seen] = griddata(np.argwhere(seen), snapshot[seen], np.argwhere(~seen), fill_value=0)
    return result


def test_a_few_travelling_waves_are_recovered_almost_exactly():
    gappy = holed(waves())
    filled = fill(field_of(u=gappy))
    assert error(values_of(filled), waves(), gappy) < 5e-3
    assert filled.error["u"] < 5e-3
    assert filled.share == pytest.approx(np.isnan(gappy).mean())
    assert filled.std is None


@pytest.mark.parametrize("width, count", [(6, 4), (1, 120)])
def test_full_rank_flow_beats_interpolation_and_knows_its_error(width, count):
    truth = eddies() + 0.02 * np.random.default_rng(1).normal(size=eddies().shape)
    gappy = holed(truth, width, count)
    filled = fill(field_of(u=gappy), std=True)
    actual = error(values_of(filled), truth, gappy)
    assert actual < 0.85 * error(np.array([interpolated(s) for s in gappy]), truth, gappy)
    assert filled.error["u"] == pytest.approx(actual, rel=0.3)
    held = abs(values_of(filled) - truth) <= 1.96 * filled.std[0].reshape(truth.shape)
    assert 0.9 < held[np.isnan(gappy)].mean() < 0.98


def test_noise_is_not_claimed_to_be_predictable():
    truth = np.random.default_rng(0).normal(size=(40, 16, 20))
    gappy = holed(truth)
    filled = fill(field_of(u=gappy))
    assert error(values_of(filled), truth, gappy) < 1.1
    assert filled.error["u"] > 0.9


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_valid_values_and_masks_stay_and_the_input_is_untouched(dtype):
    gappy = holed(waves(20)).astype(dtype)
    gappy[:, 3:5, 6:9] = gappy[7] = np.nan
    given, valid = gappy.copy(), ~np.isnan(gappy)
    filled = fill(field_of(u=given, empty=np.full_like(given, np.nan)), std=True)
    result, std = values_of(filled), filled.std[0].reshape(gappy.shape)
    masked = np.broadcast_to(~valid.any(0), valid.shape)
    assert given.tobytes() == gappy.tobytes()
    assert result[valid].tobytes() == gappy[valid].tobytes()
    assert (np.isnan(result) == masked).all() and (np.isnan(std) == masked).all()
    assert (std[valid] == 0).all() and (std[~valid & ~masked] > 0).all()
    assert np.isnan(values_of(filled, 1)).all()


def test_a_field_without_gaps_comes_back_as_it_was():
    filled = fill(field_of(u=waves(5)), std=True)
    assert (values_of(filled) == waves(5)).all() and not filled.std[0].any()
    assert (filled.share, filled.error) == (0, {"u": 0})


def test_units_do_not_matter_and_constants_stay_constant():
    truths = {"p": 1e5 + waves(), "c": 1e-9 * np.roll(waves(), 2, 2), "rho": np.full(waves().shape, 1.2)}
    gappy = {name: holed(truth, seed=seed) for seed, (name, truth) in enumerate(truths.items())}
    filled = fill(field_of(**gappy))
    for v, name in enumerate(["p", "c"]):
        assert error(values_of(filled, v), truths[name], gappy[name]) < 5e-3
    assert values_of(filled, 2) == pytest.approx(1.2, rel=1e-13)


def test_lost_snapshots_follow_the_motion():
    gappy = holed(waves(120))
    gappy[[0, 17, 40, 41, 77, 119]] = np.nan
    assert error(values_of(fill(field_of(u=gappy))), waves(120), gappy) < 0.03


def test_a_lost_snapshot_borrows_nothing_from_other_runs():
    gappy = waves(40)
    gappy[20] = np.nan
    filled = fill(field_of(coords={"run": ("time", np.arange(40))}, u=gappy))
    assert values_of(filled)[20] == pytest.approx(np.nanmean(gappy, 0), abs=1e-5)
    assert filled.error["u"] == pytest.approx(1, abs=0.2)


def test_one_snapshot_on_a_shuffled_mesh_is_filled_from_its_surroundings():
    x, y = np.random.default_rng(0).random((2, 1500)) * 1e-3
    truth = np.sin(6e3 * x) * np.cos(5e3 * y)
    gappy = np.where(np.hypot(x - 4e-4, y - 6e-4) < 1e-4, np.nan, truth)
    filled = fill(Field.of(xr.Dataset({"u": ("point", gappy)}, {"x": ("point", x), "y": ("point", y)})))
    assert error(values_of(filled), truth[None], gappy[None]) < 0.01


def test_a_gap_at_the_end_of_a_periodic_axis_uses_the_other_end():
    truth = eddies(1, (60, 40))
    gappy = holed(truth, 3, 6)
    gappy[0, 10:50, :3] = np.nan
    plain, wrapped = (error(values_of(fill(field_of(p, u=gappy))), truth, gappy) for p in (None, "x"))
    assert wrapped < 0.5 * plain


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 2, 2), (3, 1, 9), (30, 1, 1), (2, 9, 9), (6, 3, 4)])
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_tiny_fields_are_filled_with_finite_values(shape, share):
    rng = np.random.default_rng(0)
    gappy = np.where(rng.random(shape) < share, np.nan, rng.normal(size=shape))
    gappy.flat[0], gappy.flat[-1] = 1, np.nan
    alive = (~np.isnan(gappy)).any(0) | (shape[0] == 1)
    assert (abs(values_of(fill(field_of(u=gappy), std=True))[:, alive]) < 10).all()


def test_the_seed_fixes_the_result():
    field = field_of(u=holed(eddies(6)))
    first, second = (fill(field, seed=3) for _ in range(2))
    assert (values_of(first) == values_of(second)).all() and first.error == second.error


def test_a_field_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(filling, "MOST_BYTES", 1000)
    with pytest.raises(FullfieldError, match="at most"):
        fill(field_of(u=waves(5)))


def test_prediction_agrees_with_conditioning():
    rng = np.random.default_rng(0)
    root, operator, seen = rng.normal(size=(4, 4)), rng.normal(size=(3, 4)), rng.normal(size=3)
    prior = root @ root.T
    update = condition(prior, operator, np.ones(3))
    mean, explained = predict(operator @ prior @ operator.T + np.eye(3), operator @ prior, seen)
    assert mean == pytest.approx(update.gain @ seen)
    assert explained == pytest.approx((prior - update.covariance).diagonal())


@pytest.mark.parametrize("seed", range(2))
def test_filled_values_keep_the_bounds_of_the_rest(seed):
    for truth, upper in ((np.exp(1.5 * eddies(seed=seed)), np.inf), ((3 * eddies(seed=seed)).clip(0, 1), 1)):
        values = values_of(fill(field_of(u=holed(truth, seed=seed))))
        assert values.min() >= 0 and values.max() <= upper
