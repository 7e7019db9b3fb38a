import re

import numpy as np
import pytest
import xarray as xr
from sheared_wave import KNOWN, TRAIN, wave

import fullfield as ff
from fullfield.methods.svdnet import Options, fitting, tuning
from fullfield.methods.svdnet.options import Settings

DATA = wave()
SENSORS = ff.Sensors.every(DATA, 4)
FIXED = {"hidden": 10, "activation": "relu"}  # which also spares a compilation for each trial


def fit(data=DATA, **options):
    options = {"split": (TRAIN, KNOWN - TRAIN), "batch_size": 8, "epochs": 45} | FIXED | options
    return ff.fit(data, SENSORS, method="svdnet", **options)


def rebuilt(model):
    return model.reconstruct(ff.sample(DATA, SENSORS), std=True)


@pytest.fixture(scope="module")
def tuned():
    return fit(tune=8)


def test_tuning_beats_the_defaults_on_unseen_snapshots(tuned):
    errors = [model.validation.table("test")["relative"]["total"] for model in (tuned, fit())]
    assert errors[0] < 0.8 * errors[1]


def test_the_printed_options_give_the_same_model(tuned, tmp_path):
    tuned.save(tmp_path / "model.nc")
    printed = str(ff.load(tmp_path / "model.nc"))
    pattern = "chose the settings --hidden 10 --activation relu --sigma (\\w+) --learning-rate ([\\d.]+)"
    sigma, rate = re.search(pattern, printed).groups()
    again = fit(sigma=sigma, learning_rate=float(rate))
    xr.testing.assert_identical(rebuilt(again), rebuilt(tuned))
    assert "chose" not in str(again)


def test_test_snapshots_play_no_part(tuned):
    other = fit(DATA.where(DATA.time < KNOWN, 7 - DATA), tune=8)
    xr.testing.assert_identical(rebuilt(other), rebuilt(tuned))


def test_the_field_is_projected_once_and_most_trials_stop_early(monkeypatch):
    projections, trials = [], set()
    project, error = fitting.project, tuning.validation_error
    monkeypatch.setattr(fitting, "project", lambda *given: projections.append(1) or project(*given))
    monkeypatch.setattr(tuning, "validation_error", lambda trial, v: trials.add(trial) or error(trial, v))
    fit(tune=8)
    epochs = {trial.settings: len(trial.validation_loss) for trial in trials}
    assert len(projections) == 1 and len(epochs) == 8
    assert epochs[Settings()] == 45 and sum(epochs.values()) < 8 * 45 / 2


@pytest.mark.parametrize("scale", ["minmax", "none"])
def test_trials_are_compared_by_the_error_relative_to_the_fluctuations(scale, monkeypatch):
    errors, error = [], tuning.validation_error
    monkeypatch.setattr(tuning, "validation_error", lambda *given: errors.append(error(*given)) or 0)
    field = rebuilt(fit(scale=scale))
    miss, anomaly = (
        ((DATA - other) ** 2).isel(time=slice(TRAIN, KNOWN)).sum().to_dataarray()
        for other in (field, DATA.isel(time=slice(TRAIN)).mean("time"))
    )
    assert errors[-1] == pytest.approx(float(np.sqrt(miss / anomaly).mean()), rel=0.05)


def test_candidates_start_with_the_defaults_keep_what_is_given_and_follow_the_seed():
    first, again, other = (
        tuning.candidates(Options(tune=30, hidden=7, activation=None, sigma="output", seed=seed))
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first[0] == other[0] == Settings(hidden=7)
    assert {(settings.hidden, settings.sigma) for settings in first} == {(7, "output")}
    assert len(set(first)) == len(first) == 5 * 4  # all the activations and rates
    assert len(tuning.candidates(Options(tune=30))) == 30


@pytest.mark.parametrize("count", [0, -2, 2.5, "many", True])
def test_a_bad_number_of_trials_is_refused(count):
    with pytest.raises(ff.FullfieldError, match="--tune must be a whole number from 1"):
        fit(tune=count)


@pytest.mark.parametrize(("data", "split"), [(DATA, (60, 0)), (DATA.isel(time=0, drop=True), None)])
def test_tuning_without_validation_snapshots_is_refused(data, split):
    with pytest.raises(ff.FullfieldError, match="validation snapshots"):
        fit(data, split=split, tune=3)
