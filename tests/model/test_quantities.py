"""Maxima, means and integrals, against the true fields'."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from flows import X, halves, scattered, sensors_at, turbulence, wake

import fullfield as ff
from fullfield.model import cubature, measuring

ASKED = {"peak": "max(u)", "low": "min(u, y=:5)", "left": "mean(u, x=0:9)", "total": "integral(u)"}


def true_values(field):
    u, space = field.u, ("x", "y")
    left, total = u.sel(x=slice(9)).mean(space), u.sum(space)
    return {"peak": u.max(space), "low": u.sel(y=slice(5)).min(space), "left": left, "total": total}


def scores(found, truth):
    return {
        name: ((found[name] - true) / found[f"{name}_std"]).values
        for name, true in true_values(truth).items()
    }


@pytest.mark.parametrize("channels", [12, 1], ids=["whole", "most sensors lost"])
def test_each_is_unbiased_and_has_an_honest_error_bar(eddies, channels):
    model, test, readings = eddies
    readings = readings.iloc[:, :channels]
    found = model.reconstruct(readings, quantities=ASKED)
    assert list(found) == [f"{name}{ending}" for name in ASKED for ending in ("", "_std")]
    for name, own in scores(found, test).items():
        assert abs(own.mean()) < 0.6 and 0.6 < np.sqrt(np.mean(own**2)) < 1.35, name
    smooth = model.reconstruct(readings).u.max(("x", "y"))
    assert abs((found.peak - true_values(test)["peak"]).mean()) < (found.peak - smooth).mean() / 2


def test_chances_come_true_as_often_as_they_say(eddies):
    model, test, readings = eddies
    truth = true_values(test)
    limits = {name: float(true.quantile(0.7)) for name, true in truth.items()}
    found = model.reconstruct(readings, quantities=ASKED, limits=limits)
    for name, limit in limits.items():
        chance, over = found[f"{name}_exceeds"], truth[name] > limit
        assert float(chance.mean()) == pytest.approx(0.3, abs=0.1)
        assert ((chance - over) ** 2).mean() < 0.8 * 0.3 * 0.7  # Brier's score, beside that of no skill


def test_something_that_training_never_showed_is_within_the_band(eddies):
    model, test, readings = eddies
    found = model.reconstruct(readings[:60] + 4, quantities=ASKED)
    assert found.unfamiliar.mean() > 0.9
    for name, own in scores(found, test.isel(time=slice(60)) + 4).items():
        assert (abs(own) < 1.96).mean() > 0.85, name


def test_cells_count_by_their_size():
    x = 6 * np.linspace(0, 1, 61) ** 2
    train, test = wake(np.arange(90) * 0.2, x=x), wake(30 + np.arange(20) * 0.2, x=x)
    sensors = sensors_at((1.5, 0.5), (6, 0), (x[40], -0.5))
    asked = {"average": "mean(v)", "total": "Integral( V )"}
    found = ff.fit(train, sensors).reconstruct(ff.sample(test, sensors), quantities=asked)
    area = xr.DataArray(np.gradient(x) / 6, {"x": x}).broadcast_like(test.v[0])
    np.testing.assert_allclose(found.total, (test.v * area).sum(("x", "y")), atol=1e-3)
    np.testing.assert_allclose(found.average, test.v.weighted(area).mean(("x", "y")), atol=1e-4)
    assert abs(found.average - test.v.mean(("x", "y"))).max() > 0.05


def test_a_large_region_is_summed_from_few_points_within_its_error_bar(monkeypatch):
    train, test = halves(turbulence(90, shape=(60, 50), length=5), 60)
    sensors = scattered(train, 30)
    model, readings, asked = ff.fit(train, sensors), ff.sample(test, sensors), {"average": "mean(u)"}
    exact = model.reconstruct(readings, quantities=asked)
    monkeypatch.setattr(cubature, "NODES", 600)
    assert len(model.stream(quantities=asked).gauge.blocks[0][0]) <= 600
    found = model.reconstruct(readings, quantities=asked)
    assert (abs(found.average - exact.average) < 0.1 * exact.average_std).all()
    np.testing.assert_allclose(found.average_std, exact.average_std, rtol=0.15)


def test_blocks_of_points_and_of_rows_change_nothing(eddies, monkeypatch):
    model, _, readings = eddies
    whole = model.reconstruct(readings[:30], quantities=ASKED)
    monkeypatch.setattr(measuring, "BASIS_VALUES", 100 * model.basis.rank)
    monkeypatch.setattr(measuring, "FIELD_VALUES", 10**4)
    monkeypatch.setattr(measuring, "TILE_POINTS", 40)
    xr.testing.assert_allclose(model.reconstruct(readings[:30], quantities=ASKED), whole, atol=1e-3)


def test_the_stream_gives_the_causal_batch_beside_its_points(eddies):
    model, _, readings = eddies
    asked = {"quantities": ASKED, "limits": {"peak": 2}, "at": [[2, 3]]}
    batch, live = model.reconstruct(readings[:15], causal=True, **asked), model.stream(**asked)
    rows = [live.update(row, time) for time, row in readings[:15].iterrows()]
    assert {"u", "peak_exceeds"} < set(batch)
    for name in batch:
        np.testing.assert_allclose([row[name] for row in rows], batch[name], rtol=1e-4, atol=1e-5)
    assert "u" not in model.stream(quantities=ASKED).update(readings.iloc[0])


def test_masked_points_are_left_out(train, later, lattice, readings):
    wet = (train.x < 5.1) | (train.y > -0.9) | (train.x > 5.7)
    model = ff.fit(train.where(wet), lattice)
    found = model.reconstruct(readings, quantities={"peak": "max(u)", "average": "mean(u)"})
    np.testing.assert_allclose(found.average, later.u.where(wet).mean(("x", "y")), atol=1e-4)
    np.testing.assert_allclose(found.peak, later.u.where(wet).max(("x", "y")), atol=1e-4)
    assert found.peak.units == "m/s" and (found.peak_std > 0).all()
    with pytest.raises(ff.FullfieldError, match="no point there"):
        model.reconstruct(readings, quantities={"dry": f"max(u, x={X[27]}:{X[28]},y=:-1)"})


@pytest.mark.parametrize(
    ("quantities", "limits", "cause"),
    [
        ({"a": "median(u)"}, None, "max, min, mean"),
        ({"a": "__import__('os').getcwd()"}, None, "max, min, mean"),
        ({"a": "mean(u,x=0:2)-mean(u,x=4:5)"}, None, "cannot be combined"),
        ({"a": "mean(u,x=0:2,x=4:5)"}, None, "once each"),
        ({"a": "max(u, )"}, None, "max, min, mean"),
        ({"a": "max(p)"}, None, "variables are u, v"),
        ({"a": "max(u, outlet)"}, None, "Cannot find 'outlet'"),
        ({"a": "max(u, x=9:10)"}, None, "no point"),
        ({"=a": "max(u)"}, None, "letters, digits"),
        ({"time": "max(u)"}, None, "has time already"),
        ({"a": "max(u)", "a_std": "min(u)"}, None, "has a_std already"),
        ({"a": "max(u)"}, {"b": 1}, "no such quantity"),
        (None, {"b": 1}, "no such quantity"),
        ({"a": "max(u)"}, {"a": "hot"}, "give a number"),
        (["max(u)"], None, "Give quantities as"),
    ],
)
def test_bad_requests_name_their_cause(model, readings, quantities, limits, cause):
    with pytest.raises(ff.FullfieldError, match=cause):
        model.reconstruct(readings, quantities=quantities, limits=limits)


def test_a_model_of_format_1_asks_to_be_fitted_again():
    folder = Path(__file__).parents[1] / "models/v1"
    with pytest.raises(ff.FullfieldError, match="Fit it again"):
        ff.load(folder / "local.model.nc").reconstruct(folder / "local.csv", quantities={"a": "max(u)"})


@pytest.mark.parametrize("method", ["auto", "svdnet"])
def test_a_faulty_sensor_widens_only_what_it_could_change(method):
    train, test = halves(turbulence(260), 200)
    sensors = ff.Sensors.every(train, 3)
    model, readings = ff.fit(train, sensors, method=method), ff.sample(test, sensors)
    asked = {"quantities": {"peak": "max(u)", "low": "min(u)"}, "limits": {"peak": 8, "low": -8}}
    dead = readings.assign(**{"s13.u": -100.0})
    found, without = (model.reconstruct(own, **asked) for own in (dead, readings.drop(columns="s13.u")))
    assert (found.set_aside == "s13.u").all()
    np.testing.assert_allclose(
        found[["peak", "low"]].to_array(), without[["peak", "low"]].to_array(), atol=0.3
    )
    assert (found.low - 2 * found.low_std < -95).all()
    np.testing.assert_allclose(found.low_exceeds, 0.95, atol=0.01)
    assert method == "svdnet" or (found.peak_std.max() < 1 and found.peak_exceeds.max() == 0)
    assert abs(model.reconstruct(dead, samples=2).u).max() < 6
