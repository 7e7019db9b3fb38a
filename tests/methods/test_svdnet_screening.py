"""Readings unlike those of training are mended or marked, and the band says how wrong the field may be."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sheared_wave import KNOWN, TRAIN, wave

import fullfield as ff

DATA = wave()
UNSEEN = DATA.isel(time=slice(KNOWN, None))
SENSORS = ff.Sensors.every(DATA, 4)
READINGS = ff.sample(UNSEEN, SENSORS)
CORNER = {"x": 0, "y": 0}  # where s0 is


def fit(data, sensors=SENSORS):
    known = data.isel(time=slice(KNOWN))
    return ff.fit(known, sensors, method="svdnet", split=(TRAIN, KNOWN - TRAIN), batch_size=8, epochs=100)


def spiked(size, row=3):
    readings = READINGS.copy()
    readings.loc[readings.index[row], "s0.u"] += size
    return readings


def rms(values):
    return float(np.sqrt((values**2).mean()))


def covered(field, truth):
    return min(float((abs(field[v] - truth[v]) <= 1.96 * field[f"{v}_std"]).mean()) for v in truth)


@pytest.fixture(scope="module")
def model():
    return fit(DATA)


def test_ordinary_rows_are_not_marked(model):
    field = model.reconstruct(READINGS)
    assert not field.unfamiliar.any() and (field.set_aside == "").all()


@pytest.mark.parametrize("size", [-70, 8, 1e20])
def test_a_wild_reading_is_named_and_does_no_harm(model, size, caplog):
    field, clean = (model.reconstruct(readings, std=True) for readings in (spiked(size), READINGS))
    assert list(field.set_aside.values) == [""] * 3 + ["s0.u"] + [""] * 6
    assert "s0.u (1 of 10 rows)" in caplog.text
    assert rms((field.u - UNSEEN.u)[3]) < 1.1 * rms((clean.u - UNSEEN.u)[3])
    assert field.u_std[3].isel(CORNER) == pytest.approx(abs(size), rel=0.01)
    assert field.u_std[3, 4:].max() < 1.5 * clean.u_std[3, 4:].max()


def test_a_trusted_wild_reading_makes_its_row_unfamiliar_but_not_wild(model, caplog):
    field = model.reconstruct(spiked(-70), std=True, trust="s0")
    assert list(np.flatnonzero(field.unfamiliar)) == [3] and (field.set_aside == "").all()
    assert "(53)" in caplog.text
    assert rms((field.u - UNSEEN.u)[3]) < 70 / np.sqrt(len(SENSORS))
    assert covered(field, UNSEEN) > 0.85


@pytest.mark.parametrize("truth", [5 * UNSEEN, -UNSEEN, UNSEEN + 3], ids=["stronger", "reversed", "shifted"])
def test_another_flow_is_unfamiliar_and_inside_the_band(model, truth):
    field = model.reconstruct(ff.sample(truth, SENSORS), std=True)
    assert field.unfamiliar.all() and (field.set_aside == "").all()
    assert covered(field, truth) > 0.9
    assert rms(field.u - truth.u) < 1.2 * rms(truth.u - DATA.u.mean("time"))


def test_a_row_without_readings_has_a_band_that_holds_any_state(model):
    readings = READINGS.copy()
    readings.iloc[3] = np.nan
    field = model.reconstruct(readings, std=True).isel(time=3)
    assert field.unfamiliar and covered(field, UNSEEN.isel(time=3)) > 0.9


@pytest.mark.parametrize("trust", [None, "all"])
def test_the_stream_and_a_saved_copy_equal_the_batch(model, trust, tmp_path):
    readings = spiked(-70)
    readings.iloc[5] *= 4
    readings.iloc[7, ::3] = np.nan
    field = model.reconstruct(readings, std=True, trust=trust)
    model.save(tmp_path / "model.nc")
    live = ff.load(tmp_path / "model.nc").stream(std=True, trust=trust)
    for time, row in readings.iterrows():
        latest, expected = live.update(row, time), field.sel(time=time)
        assert latest["unfamiliar"] == expected.unfamiliar
        assert ", ".join(latest["set_aside"]) == expected.set_aside
        for name in field:
            np.testing.assert_allclose(latest[name], expected[name], atol=1e-8)


def test_sensors_between_the_grid_points_are_checked_where_they_are():
    x, y = np.meshgrid(np.linspace(0.1, 5.9, 7), np.linspace(0.04, 0.96, 4))
    sensors = ff.Sensors.read(pd.DataFrame({"name": range(28), "x": x.ravel(), "y": y.ravel()}))
    model, readings = fit(DATA, sensors), ff.sample(UNSEEN, sensors)
    expected = ff.sample(model.reconstruct(readings)[["u", "p"]], sensors)
    np.testing.assert_allclose(model.method.at_sensors(readings.values), expected.values, atol=1e-9)


@pytest.mark.parametrize("snapshot", [7, 45], ids=["training", "validation"])
def test_a_wild_snapshot_does_not_spoil_the_fit(model, snapshot, caplog):
    data = DATA.copy(deep=True)
    data.u[snapshot, 0, 0] = -300
    field, clean = (own.reconstruct(READINGS, std=True) for own in (fit(data), model))
    assert f"s0.u: far outside the range of the other readings in snapshot {snapshot} " in caplog.text
    assert "--keep-outliers" in caplog.text
    assert rms(field.u - UNSEEN.u) < 1.5 * rms(clean.u - UNSEEN.u)
    assert field.u_std.max() < 2 * clean.u_std.max()


def test_a_wild_snapshot_is_learnt_from_if_outliers_are_kept(caplog):
    data = DATA.isel(time=slice(KNOWN)).copy(deep=True)
    data.u[7, 0, 0] = -300
    split = TRAIN, KNOWN - TRAIN
    ff.fit(data, SENSORS, method="svdnet", split=split, batch_size=8, epochs=1, keep_outliers=True)
    assert "far outside" not in caplog.text


def test_a_model_of_format_1_gives_its_old_results_and_is_screened():
    stem = Path(__file__).parents[1] / "models/v1/svdnet"
    model, expected = (
        ff.load(stem.with_suffix(".model.nc")),
        xr.load_dataset(stem.with_suffix(".expected.nc")),
    )
    readings = pd.read_csv(stem.with_suffix(".csv"), index_col="time")
    xr.testing.assert_allclose(model.reconstruct(readings, std=True), expected, atol=1e-5)
    readings.iloc[-1, 0] = 500
    assert model.reconstruct(readings).set_aside[-1] == readings.columns[0]
