import json

import numpy as np
import pytest
import xarray as xr
from flows import blobs, duct_cases, ducts, error, front, plume, rings, turbulence, wake
from scipy.ndimage import gaussian_filter, maximum_filter
from typer.testing import CliRunner

import fullfield as ff
from fullfield import basis
from fullfield.api import surveys
from fullfield.cli import app
from fullfield.field import Field
from fullfield.methods.repair import filling, spot_check
from fullfield.methods.repair.neighbourhoods import Neighbourhoods, median
from fullfield.methods.repair.outliers import find_outliers
from fullfield.methods.repair.vectors import are_components

TIMES = np.arange(40) * 0.7


def vortices(count=40, core=2.5, seed=0):
    """Lamb-Oseen vortices in a stream, anywhere in each snapshot. The `core` is a radius in cells."""
    rng, (x, y) = np.random.default_rng(seed), np.mgrid[:30, :20]
    centres = rng.uniform(0, (30, 20), (3, count, 2)) @ [1, 1j]
    offset = x + 1j * y - centres[..., None, None]
    swirl = -4j * core * np.expm1(-(abs(offset / core) ** 2)) / offset.conj()
    velocity, dims = 5 + np.tensordot([1, -1, 1], swirl, 1), ("time", "x", "y")
    coords = {"time": np.arange(count * 1.0), "x": x[:, 0] * 1.0, "y": y[0] * 1.0}
    return xr.Dataset({"u": (dims, velocity.real), "v": (dims, velocity.imag)}, coords)


def spoilt(data, share=0.02, kind="wild", width=1, seed=1):
    """The data with spurious vectors, in clusters of that `width`, and where they are."""
    rng, shape = np.random.default_rng(seed), data.u.shape
    bad = maximum_filter(rng.random(shape) < share / width**2, width, axes=(-2, -1))
    wrong = {
        "wild": lambda a: a.mean().item() + a.std().item() * rng.uniform(-10, 10, shape),
        "zero": lambda a: 0,
        "moderate": lambda a: a + 1.5 * a.std("time").mean().item() * rng.choice([-1, 1], shape),
        "only u": lambda a: a + 5 * (a.name == "u") * rng.choice([-1, 1], shape),
    }[kind]
    return data.map(lambda a: a.where(~bad | a.isnull(), wrong(a))), bad


def values_of(data):
    return np.stack(Field.of(data).read(), 1)


def check(raw, clean):
    """Nearly all the harm is found, and next to nothing else."""
    field, harm = Field.of(raw), np.nan_to_num(values_of(raw) - values_of(clean)) ** 2
    found = find_outliers(field)
    assert spot_check.suspected_in(field)
    assert harm[found].sum() > 0.97 * harm.sum()
    assert found[(harm == 0).all(1, keepdims=True).repeat(harm.shape[1], 1)].mean() < 1e-3
    assert not found[np.isnan(values_of(raw))].any()
    return found


def hot_spot(when, moving=False):
    data, rows = turbulence(64), np.arange(64)
    data.u.values[rows, rows % 24 if moving else 9, 6] += 20 * when
    return data


def gridded(**variables):
    dims = ("time", "x", "y")
    data = xr.Dataset({name: (dims, values) for name, values in variables.items()})
    return data.assign_coords({dim: np.arange(size * 1.0) for dim, size in data.sizes.items()})


def gaussian(length, seed=0):
    """Unrelated snapshots, smoothed over so many cells."""
    values = gaussian_filter(np.random.default_rng(seed).normal(size=(16, 30, 30)), (0, length, length))
    return values / values.std()


def radii(count=40):
    """From a point that is anywhere in each snapshot, on the grid of `vortices`."""
    centres, (x, y) = np.random.default_rng(0).uniform(4, (26, 16), (count, 2)), np.mgrid[:30, :20]
    return np.hypot(x - centres[:, :1, None], y - centres[:, 1:, None])


def trembling_shock():
    """It is oblique, and mostly stands still."""
    shift, (x, y) = np.zeros((16, 1, 1)), np.mgrid[:30, :30]
    shift[[3, 8, 12], 0, 0] = 0.1, -0.1, 0.2
    return gridded(u=(x > 10.05 + 0.3 * y + shift) + 0.02 * gaussian(3))


def noisy(data, level):
    rng = np.random.default_rng(2)
    return data.map(lambda a: a + level * rng.normal(size=a.shape))


@pytest.mark.parametrize(
    "share, kind, width",
    [(0.001, "wild", 1), (0.1, "wild", 1), (0.05, "wild", 3), (0.05, "zero", 3), (0.02, "moderate", 1)],
)
def test_spurious_vectors_are_found(share, kind, width):
    check(spoilt(vortices(), share, kind, width)[0], vortices())


def test_a_sound_component_is_kept():
    assert not check(spoilt(vortices(), kind="only u")[0], vortices())[:, 1].any()


def test_they_are_found_among_gaps_masks_and_noise():
    clean = noisy(vortices(), 0.1)
    clean = clean.where(np.random.default_rng(3).random(clean.u.shape) > 0.15)
    clean = clean.where(np.hypot(clean.x - 9, clean.y - 9) > 3).where(clean.time != 7)
    check(spoilt(clean)[0], clean)


def test_they_are_found_in_a_shuffled_list_of_points():
    def listed(data):
        order = np.random.default_rng(0).permutation(600)
        return data.stack(point=("x", "y")).reset_index("point").isel(point=order)

    check(listed(spoilt(vortices())[0]), listed(vortices()))


def test_they_are_found_in_a_volume():
    clean = xr.concat(rings(1, shape=(14, 14, 14), thickness=0.25), "time")
    check(spoilt(clean)[0], clean)


def test_a_shock_and_a_hot_spot_survive_among_spurious_values():
    clean = front(64)
    clean["u"] = (clean.u > 0.5) + 0.1 * clean.u
    clean.u[:, 20, 8] += np.random.default_rng(0).uniform(5, 9, 64)
    check(spoilt(clean)[0], clean)


CLEAN = {
    "coarse vortices": lambda: vortices(core=1),
    "shock": lambda: (front(40) > 0.5) * 1.0,
    "thin rings": lambda: rings(4, thickness=0.03),
    "blobs": lambda: blobs(64),
    "plume": lambda: plume(64),
    "plume, not resolved in time": lambda: plume(400).isel(time=slice(None, None, 7)) ** 3,
    "family": lambda: ducts(duct_cases(12)),
    "noise": lambda: noisy(wake(TIMES), 0.3),
    "steady hot spot": lambda: hot_spot(1),
    "rare hot spot": lambda: hot_spot(np.arange(64) % 7 == 0),
    "moving hot spot": lambda: hot_spot(1, moving=True),
    "trembling shock": trembling_shock,
    "hot spot anywhere": lambda: gridded(u=np.exp(-((radii() / 0.7) ** 2))),
    "saturated spot": lambda: gridded(u=np.exp(-((radii() / 0.7) ** 2)).clip(0, 0.3)),
    "lognormal": lambda: gridded(u=np.exp(1.5 * gaussian(1))),
    "intermittent, of either sign": lambda: gridded(u=np.sinh(1.5 * gaussian(0.7))),
    "modulated": lambda: gridded(u=gaussian(1) * np.exp(gaussian(1, seed=1))),
    "constant": lambda: 0 * wake(TIMES),
    "empty": lambda: np.nan * wake(TIMES),
    "tiny": lambda: wake(TIMES).isel(x=slice(3), y=slice(2)),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", CLEAN)
def test_real_structures_are_never_spurious(name):
    field = Field.of(CLEAN[name]())
    assert not spot_check.suspected_in(field)
    assert not find_outliers(field, thorough=True).any()


def test_unresolved_peaks_on_one_side_are_kept():
    assert not find_outliers(Field.of(gridded(u=np.exp(2 * gaussian(0))))).any()


@pytest.mark.parametrize("value", [0, -20])
def test_clusters_of_one_value_are_found_on_one_side(value):
    clean = vortices(16)[["u"]]
    check(clean.where(~spoilt(clean, 0.05, width=2)[1], value), clean)


def test_a_scalar_is_searched_only_if_asked_and_never_condemns_a_vector():
    clean = vortices(16)
    raw, bad = spoilt(clean)
    field = Field.of(clean.assign(T=raw.u))
    assert not spot_check.suspected_in(field) and not find_outliers(field).any()
    found = find_outliers(field, thorough=True)
    assert found[:, 2][bad.reshape(16, -1)].mean() > 0.8
    assert not found[:, :2].any()


def test_beside_spurious_vectors_a_scalar_keeps_its_peaks_unless_it_fails_with_them():
    raw = spoilt(gridded(u=gaussian(3), v=gaussian(3, seed=1)))[0]
    peaks = gridded(e=np.exp(2 * gaussian(0, seed=2))).e
    u, _, speed, e = find_outliers(Field.of(raw.assign(speed=np.hypot(raw.u, raw.v), e=peaks))).swapaxes(0, 1)
    assert u.any() and speed[u].all() and not e.any()


def test_components_are_known_by_their_names():
    vectors = ["u", "Vx", "X Velocity", "Y Velocity", "vel_u", "vel_w"]
    scalars = ["T", "T1", "T2", "p", "density", "vorticity_z", "flux"]
    assert list(are_components(vectors + scalars)) == [True] * len(vectors) + [False] * len(scalars)


def test_a_moving_body_of_zeros_survives_among_false_zeros():
    body = radii(16) < 3.5
    raw, bad = spoilt(vortices(16).where(~body, 0), 0.03, "zero")
    found = find_outliers(Field.of(raw)).any(1).reshape(body.shape)
    assert found[body].mean() < 0.02 and found[bad & ~body].mean() > 0.95


def test_coarse_vortex_cores_survive_among_spurious_vectors():
    raw, bad = spoilt(vortices(core=1))
    assert find_outliers(Field.of(raw)).any(1)[~bad.reshape(40, -1)].mean() < 5e-4


@pytest.mark.parametrize("listed", [False, True])
def test_patches_of_a_large_field_show_its_population(listed):
    clean = wake(TIMES, x=np.linspace(0, 6, 150), y=np.linspace(-1, 1, 70))
    for data, expected in (clean, False), (spoilt(clean, 0.001)[0], True):
        field = Field.of(data.stack(point=("x", "y")).reset_index("point") if listed else data)
        assert len(spot_check.patches(field)) < field.layout.size / 2
        assert spot_check.suspected_in(field) == expected


def test_the_median_agrees_with_numpy():
    values = np.random.default_rng(0).normal(size=(50, 9))
    values[values > 0.8] = np.nan
    assert median(values) == pytest.approx(np.nanmedian(values, 1))


def test_kriging_follows_a_smooth_field_past_missing_neighbours():
    positions = np.random.default_rng(0).random((900, 2))
    truth = np.sin(3 * positions @ [[1.0], [2.0]]).T
    hidden = np.random.default_rng(1).random(truth.shape) < 0.2
    mean, std = Neighbourhoods.of(positions).kriged(np.where(hidden, np.nan, truth), hidden)
    assert np.sqrt(np.mean((mean - truth[hidden]) ** 2)) < 0.01
    assert (abs(mean - truth[hidden]) < 3 * std).mean() > 0.95


def test_repair_replaces_them_only_if_asked_and_never_learns_from_them(caplog):
    clean = wake(TIMES)
    raw, bad = spoilt(clean)
    gaps = (np.random.default_rng(5).random(bad.shape) < 0.03) & ~bad
    kept, replaced = (ff.repair(raw.where(~gaps), std=True, outliers=asked) for asked in (False, True))
    assert "kept but not learnt from" in caplog.text and "which are replaced" in caplog.text
    assert (kept.u.values == raw.u.values)[~gaps].all() and not kept.u_std.values[~gaps].any()
    assert abs(kept.u - clean.u).values[gaps].max() < 0.05
    assert (replaced.u.values == raw.u.values)[~gaps & ~bad].all()
    assert error(replaced, clean) < 0.05 * error(raw, clean)
    assert kept.outlier_share == pytest.approx(bad.mean(), rel=0.05)
    assert (kept.filled_share, replaced.filled_share) == pytest.approx(
        (gaps.mean(), (gaps | bad).mean()), 0.05
    )


def test_the_command_replaces_even_a_single_one(tmp_path):
    raw = wake(TIMES)
    raw.u[11, 15, 6] = 30
    raw.to_netcdf(tmp_path / "raw.nc")
    line = ["repair", str(tmp_path / "raw.nc"), "--outliers", "--json", "-o", str(tmp_path / "clean.nc")]
    assert json.loads(CliRunner().invoke(app, line).stdout)["outliers"] == pytest.approx(0.5 / raw.u.size)
    assert abs(xr.load_dataset(tmp_path / "clean.nc").u - wake(TIMES).u).max() < 0.05


def test_a_fit_takes_them_neither_for_truth_nor_for_readings(train, later, lattice, readings, caplog):
    model = ff.fit(spoilt(train)[0], lattice)
    assert "spurious value(s) of u, v" in caplog.text
    assert error(model.reconstruct(readings), later) < 2
    assert model.validation.error < 2


def survey_of(data, **options):
    with surveys.surveyed(Field.of(data), np.arange(0, 400, 3), 20, 0, **options) as (_, survey):
        return survey


def test_they_set_no_bounds_unless_they_are_kept():
    raw = spoilt(wake(TIMES))[0]
    assert survey_of(raw).extremes == pytest.approx(survey_of(wake(TIMES)).extremes, abs=0.3)
    assert survey_of(raw, keep_outliers=True).extremes[0, 1] == raw.u.max()


def test_clean_data_gets_one_pass_and_the_same_survey(monkeypatch):
    plain, passes, survey = survey_of(wake(TIMES), keep_outliers=True), [], basis.survey
    monkeypatch.setattr(basis, "survey", lambda *given: passes.append(1) or survey(*given))
    screened = survey_of(wake(TIMES))
    assert len(passes) == 1
    assert np.array_equal(screened.values, plain.values) and np.array_equal(screened.scores, plain.scores)


def test_data_too_large_to_repair_is_not_refused(monkeypatch, caplog):
    monkeypatch.setattr(filling, "MOST_BYTES", 1000)
    assert not survey_of(spoilt(wake(TIMES))[0]).gaps
    assert "too large to repair" in caplog.text


def test_test_snapshots_are_cleaned_apart_from_the_fit(train, lattice):
    raw = xr.concat([train.isel(time=slice(60)), spoilt(train)[0].isel(time=slice(60, None))], "time")
    cleaned, kept = (
        ff.fit(raw, lattice, split="60,0", keep_outliers=keep).validation for keep in (False, True)
    )
    assert np.array_equal(cleaned.sums, kept.sums, equal_nan=True)
    assert cleaned.test[:, 1].sum() < 0.01 * kept.test[:, 1].sum()
