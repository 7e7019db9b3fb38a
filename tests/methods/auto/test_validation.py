"""The error that a fit prints, and its bands, are those that unseen snapshots then show."""

from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from flows import coverage, halves, scattered, turbulence

import fullfield as ff
from fullfield.methods.auto import experts, fitting, method
from fullfield.methods.auto.experts.protocol import Prediction, Untrained

LEARNING = 0.93  # a fold has fewer snapshots than the model, so on short records the printed error is high
SEEDS = range(3)


def promise(model, train, test, readings):
    """The real error over the printed one, and the share of the truth in the band."""
    field = model.reconstruct(readings, std=True)
    real = np.sqrt(((field.u - test.u) ** 2).mean() / ((test.u - train.u.mean("time")) ** 2).mean())
    return 100 * float(real) / model.validation.error, coverage(field, test)


def assert_kept(figures, slack):
    ratio, inside = np.mean(figures, 0)
    assert LEARNING / slack < ratio < slack and 0.9 < inside < 0.985


def holes(train, seed):
    rng = np.random.default_rng(seed)
    return train.where(np.kron(rng.random((train.sizes["time"], 6, 4)) > 0.3, np.ones((1, 4, 3), bool)))


def noisy_copies(train, seed):
    return [train + 0.02 * np.random.default_rng([seed, k]).normal(size=train.u.shape) for k in range(4)]


AWKWARD = {
    "repeated": lambda train, seed: [train, train, train.isel(time=slice(60))],
    "repeated in single precision, later": lambda train, seed: [
        train,
        train.astype("f4").assign_coords(time=train.time + 1000),
    ],
    "overlapping": lambda train, seed: [train.isel(time=slice(a, a + 60)) for a in range(0, 61, 15)],
    "pasted twice": lambda train, seed: xr.concat([train, train.assign_coords(time=train.time + 60)], "time"),
    "noisy copies": noisy_copies,
    "noisy copies on other clocks": lambda train, seed: [
        copy.assign_coords(time=train.time + 1000 * k) for k, copy in enumerate(noisy_copies(train, seed))
    ],
    "recalibrated copies": lambda train, seed: [train, 1.01 * train, train + 0.02],
    "holes": holes,
    "lost snapshots": lambda train, seed: train.where(
        train.time.copy(data=np.random.default_rng(seed).random(120) > 0.25)
    ),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_training_data_does_not_flatter_the_printed_error(kind):
    figures = []
    for seed in SEEDS:
        train, test = halves(turbulence(270, seed), 120)
        sensors = scattered(train, 12, seed)
        figures.append(
            promise(ff.fit(AWKWARD[kind](train, seed), sensors), train, test, ff.sample(test, sensors))
        )
    assert_kept(figures, 1.15)


def test_interleaved_runs_do_not_flatter_it():
    figures = []
    for seed in SEEDS:
        train, test = halves(turbulence(800, seed), 400)
        sensors, test = scattered(train, 12, seed), test.isel(time=slice(0, None, 4))
        model = ff.fit([train.isel(time=slice(start, None, 4)) for start in range(4)], sensors)
        figures.append(promise(model, train, test, ff.sample(test, sensors)))
    assert_kept(figures, 1.15)


def test_runs_of_a_family_are_not_taken_for_repeats(caplog):
    base, other = turbulence(40), turbulence(40, seed=1)
    model = ff.fit([base + 0.02 * k * other for k in range(5)], scattered(base, 12))
    assert "repeat" not in caplog.text and len(model.validation.snapshots) > 150


def test_dry_spells_are_not_taken_for_repeats(caplog):
    rain = (turbulence(300, memory=0.8) - 2).clip(0)
    assert (rain.u.max(("x", "y")) == 0).sum() > 30
    sensors = scattered(rain, 12)
    model = ff.fit(list(halves(rain, 150)), sensors)
    assert "repeat" not in caplog.text
    assert model.reconstruct(ff.sample(rain, sensors), std=True).u_std.min() > 0


def test_values_whose_squares_overflow_are_refused(train, lattice):
    with pytest.raises(ff.FullfieldError, match="squares of u overflow"):
        ff.fit((1e20 * train).astype("f4"), lattice)


def test_twenty_snapshots_do_not_flatter_it():
    figures = []
    for seed in range(8):
        train, test = halves(turbulence(150, seed), 20)
        sensors = scattered(train, 10, seed)
        figures.append(promise(ff.fit(train, sensors), train, test, ff.sample(test, sensors)))
    assert_kept(figures, 1.2)


def test_one_unlucky_fold_does_not_cost_a_short_record_its_best_expert():
    train = turbulence(64, memory=0.5, shape=(12, 8), length=1.2).isel(time=slice(24))
    assert ff.fit(train, ff.Sensors.every(train, 3)).validation.experts["local"] > 0.5


@pytest.mark.parametrize("seed", range(6))
def test_a_short_record_does_not_make_exact_sensors_pass_for_noisy_ones(seed):
    train, test = halves(turbulence(64, seed, memory=0.5, shape=(12, 8), length=1.2), 24)
    sensors = ff.Sensors.every(train, 3)
    readings = ff.sample(test, sensors)
    field = ff.fit(train, sensors).reconstruct(readings)
    assert abs(ff.sample(field, sensors) - readings).to_numpy().mean() < 0.01


def test_stated_noise_counts_even_if_the_training_readings_are_clean():
    figures = []
    for seed in SEEDS:
        train, test = halves(turbulence(400, seed), 250)
        sensors = scattered(train, 14, seed)
        model = ff.fit(train, sensors, readings=ff.sample(train, sensors), noise=0.8)
        figures.append(promise(model, train, test, ff.sample(test, sensors, noise=0.8)))
    assert_kept(figures, 1.1)


@pytest.mark.parametrize("periodic", [None, "y"])
def test_lost_training_readings_are_lost_in_validation_too(periodic):
    figures = []
    for seed in SEEDS:
        train, test = halves(turbulence(220, seed), 100)
        sensors, rng = ff.Sensors.every(train, 3), np.random.default_rng(seed)
        during, later = (
            ff.sample(part, sensors).pipe(lambda t, r=rng: t.mask(r.random(t.shape) < 0.5))
            for part in (train, test)
        )
        figures.append(
            promise(ff.fit(train, sensors, readings=during, periodic=periodic), train, test, later)
        )
    assert_kept(figures, 1.25)


def test_lost_training_readings_do_not_narrow_the_band_of_complete_ones():
    for seed in SEEDS:
        train, test = halves(turbulence(450, seed), 300)
        sensors = ff.Sensors.every(train, 5)
        during = ff.sample(train, sensors)
        during = during.mask(np.random.default_rng(seed).random(during.shape) < 0.4)
        field = ff.fit(train, sensors, readings=during).reconstruct(ff.sample(test, sensors), std=True)
        assert 0.9 < coverage(field, test) < 0.985


def test_the_band_of_an_exact_flow_is_not_zero(model, readings, later):
    field = model.reconstruct(readings, std=True)
    assert (field.u_std >= np.spacing(later.u.mean("time")) / 2).all()


def test_validation_runs_the_code_that_ships(monkeypatch):
    """A fault put into the blend of the shipped model shows in the printed error."""
    train = turbulence(80)
    sensors, mean = scattered(train, 12), method.Blend.mean_on
    assert ff.fit(train, sensors).validation.error < 80
    monkeypatch.setattr(method.Blend, "mean_on", lambda *arguments: mean(*arguments) + 5)
    assert ff.fit(train, sensors).validation.error > 400


PARTS = "dynamics", "periodic", "local", "window"


@pytest.mark.parametrize("periodic", [None, "y", "x,y"])
def test_every_choice_of_experts_gives_an_honest_model(periodic):
    train, test = halves(turbulence(70, shape=(12, 8)), 40)
    sensors = ff.Sensors.every(train, 4)
    readings = ff.sample(test, sensors)
    readings.iloc[3, 2] = np.nan
    for without in (chosen for count in range(5) for chosen in combinations(PARTS, count)):
        model = ff.fit(train, sensors, periodic=periodic, without=without)
        ratio, inside = promise(model, train, test, readings)
        assert ratio < 1.5 and inside > 0.8, without
        assert not set(model.validation.experts) & set(without) - {"dynamics"}


def test_an_expert_is_one_class_in_one_list(monkeypatch, tmp_path):
    """This one knows the answer where nothing else can: the second half of the line mirrors the first."""

    class Mirror(Untrained):
        name = "mirror"

        def estimate(self, track):
            read = track.readings * track.domain.units
            line = np.c_[read, read**3 / 8][:, None]
            return Prediction(field=lambda rows, region: line[rows][:, :, region.indices])

    monkeypatch.setattr(fitting, "EXPERTS", (*experts.EXPERTS, Mirror))
    monkeypatch.setitem(experts.KINDS, Mirror.name, Mirror)
    first = np.random.default_rng(0).normal(size=(340, 4))
    data = ff.open(np.c_[first, first**3 / 8], dims="time,x", names="u")
    train, test = halves(data, 300)
    sensors = ff.Sensors.every(train.isel(x=slice(4)), 1)
    ff.fit(train, sensors, without="window").save(tmp_path / "model.nc")
    model, readings = ff.load(tmp_path / "model.nc"), ff.sample(test, sensors)
    assert model.validation.experts["mirror"] > 0.5
    live = model.stream()
    streamed = [live.update(row, time)["u"] for time, row in readings.iterrows()]
    np.testing.assert_allclose(streamed, model.reconstruct(readings, causal=True).u, atol=1e-6)
