"""Steady runs with parameters: a surrogate, a twin, and a plant that differs from both."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import coverage, duct, duct_cases, ducts, error, numbered, sensors_at

import fullfield as ff

CASES, LATER = duct_cases(20), duct_cases(40, seed=1)
SENSORS = sensors_at((0.5, 0), (1.9, 0), (1.9, 0.45), (1, 0.9), (1.9, 1)).assign(variable="T")
NOISE, LEAK = 0.05, 0.05


@pytest.fixture(scope="module")
def twin():
    return ff.fit(ducts(CASES), SENSORS, cases=CASES, known="speed", noise=f"T={NOISE}")


def read(cases, leak=0.0, given=("speed",), timed=False):
    """The truth, and noisy readings of it."""
    truth = numbered(ducts(cases, leak))
    table = ff.sample(truth, SENSORS, noise=f"T={NOISE}").assign(
        **{name: cases[name].to_numpy() for name in given}
    )
    return truth, table if timed else table.reset_index(drop=True)


def rms(values):
    return float(np.sqrt(np.mean(np.square(np.asarray(values)))))


def survey_of(truth, variable="T"):
    points = truth[variable][:, 1::4, ::3].to_dataframe("value").reset_index()
    return points.assign(variable=variable, noise=NOISE)


def test_parameters_alone_give_the_field():
    truth, found = numbered(ducts(LATER)), ff.fit(ducts(CASES), cases=CASES).reconstruct(LATER, std=True)
    assert error(found, truth) < 1 and 0.8 < coverage(found, truth, "T") < 0.999
    np.testing.assert_array_equal(found.heat, LATER["heat"])
    assert not found.heat_std.any()


def test_parameters_beat_the_same_sensors_without_them(twin):
    truth, table = read(LATER)
    plain = ff.fit(ducts(CASES), SENSORS, noise=f"T={NOISE}").reconstruct(table.drop(columns="speed"))
    found = twin.reconstruct(table, std=True)
    assert error(found, truth) < 0.3 * error(plain, truth)
    assert 0.88 < coverage(found, truth, "T") < 0.995 and found.unfamiliar.mean() < 0.15
    assert 0.5 < twin.validation.error / error(found, truth) < 2.5


@pytest.mark.parametrize("given", [(), ("speed",), ("heat",)])
def test_the_other_parameters_are_estimated_within_their_error_bars(twin, given):
    found = twin.reconstruct(read(LATER, given=given)[1], std=True)
    for name in set(LATER) - set(given):
        misses = found[name] - LATER[name].to_numpy()
        assert rms(misses) < 0.5 * LATER[name].std() and 0.4 < rms(misses / found[f"{name}_std"]) < 1.6


def test_any_parameter_may_be_given_in_any_row(twin):
    table = read(LATER[:6], given=("speed", "heat"))[1]
    table.loc[::2, "heat"], table.loc[1::2, "speed"] = np.nan, np.nan
    found = twin.reconstruct(table, std=True)
    assert ((found.heat_std == 0).values == table["heat"].notna()).all()
    for row in (0, 3):
        np.testing.assert_allclose(twin.reconstruct(table.iloc[[row]])["T"][0], found["T"][row])


def test_outside_the_range_the_band_grows_and_it_says_so(caplog):
    far = pd.DataFrame({"speed": [2, 3.6, 5], "inlet": 292, "heat": 20})
    found = ff.fit(ducts(CASES), cases=CASES).reconstruct(far, std=True)
    assert found.unfamiliar.values.tolist() == [0, 1, 1] and "speed: outside the range" in caplog.text
    assert (np.diff(np.log(found.T_std.mean(("x", "y")))) > 1).all()
    assert coverage(found[["T", "T_std"]], numbered(ducts(far)), "T") > 0.8


@pytest.mark.parametrize("levels", [(2, 2, 2), (3, 2, 3), (3, 3, 3), (4, 3, 3)])
def test_a_sweep_owns_up_to_what_lies_between_its_levels(levels):
    axes = map(np.linspace, CASES.min(), CASES.max(), levels)
    sweep = pd.MultiIndex.from_product(axes, names=CASES.columns).to_frame(index=False)
    model, truth = ff.fit(ducts(sweep), cases=sweep), numbered(ducts(LATER))
    found = model.reconstruct(LATER, std=True)
    assert 0.6 < model.validation.error / error(found, truth) < 5 and coverage(found, truth, "T") > 0.85


def test_runs_that_nearly_repeat_are_held_out_together():
    twice = pd.concat([CASES[:10], CASES[:10] * (1 + 1e-5)], ignore_index=True)
    runs = [
        run + 0.02 * np.random.default_rng(k).normal(size=run["T"].shape)
        for k, run in enumerate(ducts(twice))
    ]
    once, repeated = (ff.fit(runs[:count], cases=twice[:count]).validation.error for count in (10, 20))
    assert repeated > 0.6 * once


def test_parameters_that_move_together_say_nothing_apart(caplog):
    tied = CASES.assign(heat=10 * CASES["speed"])
    model, apart = ff.fit(ducts(tied), cases=tied), LATER[abs(LATER["heat"] - 10 * LATER["speed"]) > 6]
    found = model.reconstruct(apart, std=True)
    assert "speed, heat move together" in caplog.text and found.unfamiliar.all()
    assert coverage(found, numbered(ducts(apart)), "T") > 0.85
    assert not model.reconstruct(tied).unfamiliar.any()


def test_a_parameter_may_have_noise():
    truth, table = read(LATER)
    table["speed"] += 0.05 * np.random.default_rng(0).normal(size=len(table))
    model = ff.fit(ducts(CASES), SENSORS, cases=CASES, known="speed", noise=f"T={NOISE},speed=0.05")
    found = model.reconstruct(table, std=True)
    assert (
        coverage(found, truth, "u") > 0.88
        and 0.5 < rms((found.speed - LATER["speed"].to_numpy()) / found.speed_std) < 1.5
    )


@pytest.mark.parametrize("rise", [0.2, 1, 3])
def test_a_slow_drift_does_not_lag(twin, rise):
    truth, table = read(
        pd.DataFrame({"speed": 2, "inlet": 290 + np.linspace(0, rise, 200), "heat": 20}), timed=True
    )
    assert coverage(twin.reconstruct(table, std=True), truth, "T") > 0.85


def test_a_parameter_past_the_range_is_found(twin):
    hot = pd.DataFrame({"speed": [2.0], "inlet": 292, "heat": 40})
    found = twin.reconstruct(read(hot)[1], std=True)
    assert abs(found.heat - 40) < 3 * found.heat_std < 4 and found.unfamiliar


def test_a_plant_that_holds_still_is_averaged_at_any_rate_and_followed_when_it_moves(twin):
    truth, table = read(LATER.iloc[[0] * 64 + [1] * 4], timed=True)
    slow, fast = (
        twin.reconstruct(table.set_axis(table.index * step), std=True, causal=True) for step in (300, 0.1)
    )
    single = twin.reconstruct(table.reset_index(drop=True))
    np.testing.assert_array_equal(slow["T"], fast["T"])
    misses, unaveraged = (found["T"].values - truth["T"].values for found in (slow, single))
    assert rms(misses[32:64]) < 0.5 * rms(unaveraged[32:64])
    np.testing.assert_allclose(misses[64], unaveraged[64], atol=1e-6)
    assert (slow.set_aside == "").all()


def test_without_parameters_a_still_plant_is_averaged_too():
    _, table = read(LATER.iloc[[0] * 64], given=(), timed=True)
    model = ff.fit(ducts(CASES), SENSORS, noise=f"T={NOISE}")
    timed, separate = (model.reconstruct(t)["T"][32:] for t in (table, table.reset_index(drop=True)))
    assert timed.std("time").mean() < 0.4 * separate.std("time").mean()


def test_a_stream_gives_the_batch_result(twin):
    table, live = read(LATER.iloc[[0, 0, 0, 1, 2, 2]], LEAK, timed=True)[1], twin.stream(std=True)
    rows, batch = (
        [live.update(row, time) for time, row in table.iterrows()],
        twin.reconstruct(table, std=True),
    )
    for name in ("T", "u_std", "heat", "heat_std", "unfamiliar"):
        np.testing.assert_allclose([row[name] for row in rows], batch[name], rtol=1e-6)
    assert twin.stream().update(table.iloc[0, :5].to_numpy())["speed"] != table["speed"].iloc[0]


def test_the_models_own_error_widens_the_band_and_blames_no_sensor(twin):
    truth, table = read(LATER, LEAK)
    found = twin.reconstruct(table, std=True)
    assert (
        coverage(found, truth, "T") > 0.85 and found.unfamiliar.mean() > 0.8 and (found.set_aside == "").all()
    )


def test_a_broken_sensor_is_still_set_aside(twin):
    truth, table = read(LATER)
    found = twin.reconstruct(table.assign(**{"s2.T": table["s2.T"] + 60}))
    assert (found.set_aside == "s2.T").all() and error(found, truth) < 10


def test_readings_at_any_places_serve(twin):
    truth = numbered(ducts(LATER[:8]))
    speeds = pd.DataFrame({"time": truth.time, "variable": "speed", "value": LATER["speed"][:8]})
    found = twin.reconstruct(pd.concat([survey_of(truth), speeds]), std=True)
    assert error(found, truth) < 2 and not found.speed_std.any()


def test_a_survey_halves_the_error_and_finds_an_offset(twin, tmp_path):
    truth, table = read(LATER, LEAK)
    table["s1.T"] += 0.6
    twin.calibrate(table, survey_of(truth.isel(time=slice(5)))).save(tmp_path / "better.nc")
    better, later = ff.load(tmp_path / "better.nc"), truth.isel(time=slice(5, None))
    before, after = (model.reconstruct(table, std=True, times=(5, 99)) for model in (twin, better))
    assert error(after, later, "T") < 0.4 * error(before, later, "T")
    assert coverage(after, later, "T") > 0.88 and coverage(after, later, "u") > 0.88
    assert rms((after.heat - LATER["heat"][5:].to_numpy()) / after.heat_std) < 2
    offset = float(better.validation.calibrated.partition("s1.T ")[2].split()[0])
    assert 0.4 < offset < 0.8


@pytest.mark.parametrize("mishap", ["a dead sensor", "a slip of the pen"])
def test_one_bad_value_does_not_spoil_a_calibration(twin, mishap, caplog):
    truth, table = read(LATER, LEAK)
    survey, during = survey_of(truth.isel(time=slice(5))), table.copy()
    usual = error(twin.calibrate(table, survey).reconstruct(table), truth, "T")
    if mishap == "a dead sensor":
        during["s1.T"] = 0
    else:
        survey.loc[7, "value"] += 10
    found = twin.calibrate(during, survey).reconstruct(table)
    assert error(found, truth, "T") < 2 * usual and "left out" in caplog.text


def test_a_calibrated_model_is_not_calibrated_again(twin):
    truth, table = read(LATER[:3], LEAK)
    with pytest.raises(ff.FullfieldError, match="calibrated already"):
        twin.calibrate(table, survey_of(truth)).calibrate(table, survey_of(truth))


def test_a_flow_in_time_can_be_calibrated_too(model, later):
    plant = later.assign(u=later.u + 0.3 * np.sin(later.x / 2))
    table = ff.sample(plant, ff.Sensors.every(plant, "x=5,y=4"))
    better = model.calibrate(table, survey_of(plant.isel(time=[3, 30]), "u").drop(columns="noise"))
    before, after = (own.reconstruct(table) for own in (model, better))
    assert rms(after.u - plant.u) < 0.02 * rms(plant.u - later.u)
    assert before.unfamiliar.mean() > 0.9 and after.unfamiliar.mean() < 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda survey: survey.assign(time=77.0), "has no row at 77"),
        (lambda survey: survey[["time", "value"]][:1], "is no survey"),
        (lambda survey: survey.assign(variable="p"), "p is not one of"),
        (lambda survey: survey.assign(value=-999.0), "the survey has no values"),
        (lambda survey: survey.assign(value=survey["value"] - 273.15), "in another unit"),
        (lambda survey: pd.concat(200 * [survey]), "at most 2,000"),
    ],
)
def test_a_survey_that_cannot_serve_is_refused(twin, change, message):
    truth, table = read(LATER[:3])
    with pytest.raises(ff.FullfieldError, match=message):
        twin.calibrate(table, change(survey_of(truth.isel(time=[0]))))


def test_suggested_runs_help_more_than_random_ones():
    def miss(cases):
        return error(ff.fit(ducts(cases), cases=cases).reconstruct(LATER), numbered(ducts(LATER)))

    first = [duct_cases(10, seed) for seed in range(2, 5)]
    suggested = [ff.fit(ducts(cases), cases=cases).suggest(5) for cases in first]
    assert all((more >= cases.min()).all(axis=None) for cases, more in zip(first, suggested, strict=True))
    chosen = [miss(pd.concat([cases, more])) for cases, more in zip(first, suggested, strict=True)]
    random = [miss(pd.concat([cases, duct_cases(5, 10 + seed)])) for seed, cases in enumerate(first)]
    assert np.mean(chosen) < np.mean(random)


def test_a_model_with_no_parameters_suggests_nothing(model):
    with pytest.raises(ff.FullfieldError, match="--cases"):
        model.suggest(2)


def test_parameters_that_say_nothing_do_no_harm(caplog):
    truth, table = read(LATER, given=())
    idle = pd.DataFrame({"dice": np.random.default_rng(9).random(len(CASES))})
    with_them, without = (ff.fit(ducts(CASES), SENSORS, cases=c, noise=f"T={NOISE}") for c in (idle, None))
    found = with_them.reconstruct(table, std=True)
    assert "foretell little" in caplog.text and found.dice_std.median() > 0.15
    assert error(found, truth) < 1.05 * error(without.reconstruct(table), truth)


def test_the_verdict_names_the_cases_and_gives_units():
    runs = [run.assign_coords(case=f"point-{k}") for k, run in enumerate(ducts(CASES))]
    checked = ff.fit(runs, SENSORS, cases=CASES, known="speed").validation
    worst = checked.by_case["error %"].idxmax()
    assert worst.startswith("point-") and f"The worst case is {worst}" in checked.verdict
    assert f"T {np.sqrt(checked.table()['mse']['T']):.2g} K" in checked.verdict and "causal" not in str(
        checked
    )
    np.testing.assert_allclose(checked.by_case["heat estimate"], CASES["heat"], rtol=0.1)


def test_the_report_shows_the_cases(twin, tmp_path):
    options = {"cases": CASES, "known": "speed", "noise": f"T={NOISE}"}
    ff.write_report(twin, tmp_path / "twin.html", data=ducts(CASES), sensors=SENSORS, **options)
    page = (tmp_path / "twin.html").read_text()
    assert all(words in page for words in ("Each case", "heat estimate", "Case 19", "Error by case"))
    assert "Error in time" not in page


def test_place_serves_a_parameter_and_counts_the_known_ones():
    options = {"cases": CASES, "measure": "T", "noise": f"T={NOISE}"}
    for_inlet, for_heat = (ff.place(ducts(CASES), 1, focus=name, **options) for name in ("inlet", "heat"))
    assert for_inlet.table["y"][0] > 0.5 and for_inlet.error < 10
    told = ff.place(ducts(CASES), 1, focus="heat", known="inlet,speed", **options)
    assert told.table["y"][0] < 0.2 and told.error < 0.6 * for_heat.error
    assert len(told) == 1 and list(told.curve.index) == [0, 1] and "given speed, inlet" in told.verdict


def test_a_grid_of_parameter_axes_is_a_family():
    speeds, heats = [1, 1.5, 2, 3], [10, 20, 30]
    rows = [xr.concat([duct(s, 290, h) for h in heats], pd.Index(heats, name="heat")) for s in speeds]
    grid = xr.concat(rows, pd.Index(speeds, name="speed"))
    for sensors in (None, SENSORS):
        found = ff.fit(grid, sensors).reconstruct(pd.DataFrame({"speed": [1.8], "heat": [14]}))
        np.testing.assert_allclose(found["T"][0], duct(1.8, 290, 14)["T"], atol=0.1)
