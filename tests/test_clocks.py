"""Fitting to readings whose clock differs from the snapshots'."""

import json

import numpy as np
import pandas as pd
import pytest
from flows import error, halves, scattered, sensors_at, turbulence, wake

import fullfield as ff
from fullfield.report.heldout import held_out

TRAIN, LATER = halves(turbulence(260, shape=(12, 8)), 200)
SENSORS = scattered(TRAIN, 8)


def logged(data, offset, drift=0.0, sensors=SENSORS):
    table = ff.sample(data, sensors)
    return table.set_axis(table.index * (1 + drift) + offset)


def error_on_test(model):
    return model.validation.table("test")["relative"]["total"]


@pytest.fixture(scope="module")
def usual():
    return ff.fit(TRAIN, SENSORS, readings=logged(TRAIN, 0), split="140,20")


@pytest.fixture(scope="module")
def corrected():
    return ff.fit(TRAIN, SENSORS, readings=logged(TRAIN, 11.2, 1e-3), split="140,20")


def test_clocks_that_agree_are_not_mentioned(usual):
    assert usual.validation.clocks is None
    assert "clocks" not in usual.to_dict()


def test_the_errors_are_those_of_clocks_that_agree(usual, corrected):
    assert corrected.validation.error == pytest.approx(usual.validation.error, rel=0.03)
    assert error_on_test(corrected) == pytest.approx(error_on_test(usual), rel=0.03)


def test_later_readings_keep_their_own_times(usual, corrected):
    later = logged(LATER, 0)
    field = corrected.reconstruct(later)
    assert np.array_equal(field.time, later.index)
    assert error(field, LATER) < 1.03 * error(usual.reconstruct(later), LATER)
    assert corrected.step == pytest.approx(0.5005)


def test_the_correction_is_printed_and_saved(corrected, tmp_path):
    corrected.save(tmp_path / "m.nc")
    model = ff.load(tmp_path / "m.nc")
    (saved,) = json.loads(json.dumps(model.to_dict()["clocks"]))["maps"]
    assert saved == pytest.approx({"origin": 0, "offset": 11.2, "drift": 1e-3}, rel=0.01)
    assert "t + 11.2" in str(model.validation)


def test_the_pictures_of_a_report_get_the_correction(usual, corrected):
    scores = [
        held_out(model, TRAIN, SENSORS, {"readings": readings, "split": "140,20"})[0].table["relative"][
            "total"
        ]
        for model, readings in ((usual, logged(TRAIN, 0)), (corrected, logged(TRAIN, 11.2, 1e-3)))
    ]
    assert scores[1] == pytest.approx(scores[0], rel=0.05)


def test_test_snapshots_do_not_reach_the_search(corrected):
    spoilt = TRAIN.where(TRAIN.time < 80, -TRAIN)
    model = ff.fit(spoilt, SENSORS, readings=logged(TRAIN, 11.2, 1e-3), split="140,20")
    assert model.validation.clocks == corrected.validation.clocks


def test_dates_in_another_time_zone(caplog, tmp_path):
    start = pd.Timestamp("2024-03-01 12:00")
    dated = TRAIN.assign_coords(time=start + pd.to_timedelta(TRAIN.time.values, "s"))
    table = ff.sample(dated, SENSORS)
    model = ff.fit(dated, SENSORS, readings=table.shift(freq="-3600.25s"), split="140,20")
    assert "t − 3600.25 s" in caplog.text
    assert error_on_test(model) < 70

    model.save(tmp_path / "m.nc")
    (clocks,) = ff.load(tmp_path / "m.nc").validation.clocks.maps
    shown = table.shift(freq="-3600.25s").index.to_numpy()
    assert abs(clocks.to_snapshots(shown) - dated.time.values).max() < np.timedelta64(5, "ms")
    assert abs(clocks.to_logger(dated.time.values) - shown).max() < np.timedelta64(5, "ms")


@pytest.mark.parametrize(("fault", "side"), [("lag", "late"), ("average", "late"), ("upstream", "early")])
def test_a_delay_of_the_sensors_is_kept_for_later_logs(fault, side, caplog):
    fine, sensors = wake(np.arange(750) / 20), sensors_at((1, 0.3), (2.6, -0.5), (4.2, 0.1))
    exact = ff.sample(fine, sensors)
    table = {
        "lag": exact.ewm(halflife=4).mean(),
        "average": exact.rolling(5, min_periods=1).mean(),
        "upstream": ff.sample(fine, sensors.assign(x=sensors.x - 0.2)),
    }[fault].iloc[50::5]
    train, later = halves(fine.sel(time=table.index.to_numpy()), 100)
    model = ff.fit(train, sensors, readings=table.iloc[:100], effort="quick")
    assert model.validation.clocks is None
    assert error(model.reconstruct(table.iloc[100:]).isel(time=slice(8, -8)), later) < 1
    assert f"seem to be {side} by 0." in caplog.text


def test_test_readings_that_miss_the_snapshots_are_interpolated(usual):
    model = ff.fit(TRAIN, SENSORS, readings=logged(TRAIN, 0.2), split="140,20", effort="quick")
    assert model.validation.clocks is None
    assert error_on_test(model) < 1.15 * error_on_test(usual)


def test_the_search_can_be_turned_off():
    model = ff.fit(TRAIN, SENSORS, readings=logged(TRAIN, 11.2), keep_clocks=True, effort="quick")
    assert model.validation.clocks is None


def test_sensors_over_regions_are_compared_with_the_means_there():
    few = TRAIN.isel(time=slice(55))  # too few for sensors with no position
    regions = pd.DataFrame({"name": ["a", "b", "c"], "region": ["x=1:3,y=1:3", "x=5:7,y=4:6", "x=9:11,y=:2"]})
    model = ff.fit(few, regions, readings=logged(few, 100, sensors=regions), effort="quick")
    assert model.validation.clocks.maps[0].offset == pytest.approx(100, abs=0.01)


def test_runs_with_a_record_each(caplog):
    runs = [turbulence(70, seed, shape=(12, 8)) for seed in range(4)]
    records = [logged(run, offset) for run, offset in zip(runs, (4.2, 0, 4.2, 4.2), strict=True)]
    model = ff.fit(runs, SENSORS, readings=records, split="200,10")
    assert [own.offset for own in model.validation.clocks.maps] == pytest.approx([4.2, 0, 4.2], abs=1e-3)
    assert "in run 3" in caplog.text
    assert "in run 2" not in caplog.text
    assert error_on_test(model) < 1.2 * model.validation.error


def test_sensors_with_no_position_get_a_warning_about_delays(caplog):
    table = logged(TRAIN, -30).set_axis([f"tap{i}" for i in range(8)], axis=1)
    model = ff.fit(TRAIN, pd.DataFrame({"name": table.columns}), readings=table)
    assert model.validation.clocks.maps[0].offset == pytest.approx(-30, abs=1)
    assert "cannot be told from a delay" in caplog.text
    assert "--keep-clocks" in caplog.text


def test_svdnet_learns_from_the_corrected_readings():
    lattice = ff.Sensors.every(TRAIN, "x=3,y=2")
    first, second = (
        ff.fit(TRAIN, lattice, readings=logged(TRAIN, offset, sensors=lattice), method="svdnet", epochs=3)
        for offset in (0, -17.3)
    )
    assert second.validation.error == pytest.approx(first.validation.error, rel=0.01)
