"""A log in stretches, or a file in pieces, against the same in one pass."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import scattered, turbulence, wake

import fullfield as ff
from fullfield.io.tables import pieces
from fullfield.methods.auto.adaptation import Adaptation
from fullfield.model import stretches
from fullfield.numerics import kalman

LENGTH, ROWS, STEP = 100, 350, 0.5
POINTS = [[3.5, 2.0], [8.0, 4.5]]


@pytest.fixture(scope="module")
def flow():
    return turbulence(200 + ROWS, shape=(10, 6))


@pytest.fixture(scope="module")
def model(flow):
    return ff.fit(flow.isel(time=slice(200)), scattered(flow, 9), effort="quick")


@pytest.fixture(scope="module")
def readings(flow):
    table = ff.sample(flow.isel(time=slice(200, None)), scattered(flow, 9))
    table.iloc[90:115, 2] += 30  # a fault across a seam
    table.iloc[[7, 260], 4] = -999
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.02)


def shorten(monkeypatch, length=LENGTH):
    for name, value in {"STRETCH_BYTES": 0, "FEWEST_STEPS": 0, "FEWEST_ROWS": length}.items():
        monkeypatch.setattr(stretches, name, value)


def told(caplog, work):
    caplog.clear()
    return work(), [record.message for record in caplog.records if record.levelname == "WARNING"]


def assert_alike(found, expected, tolerance):
    assert found.set_aside.values.tolist() == expected.set_aside.values.tolist()
    xr.testing.assert_allclose(found.drop_vars("set_aside"), expected.drop_vars("set_aside"), 0, tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {"at": POINTS, "std": True, "causal": True},
        {"at": POINTS, "std": True, "ahead": 120},
        {"times": "140:270:20", "std": True},
        {"quantities": {"level": "mean(u)"}, "limits": {"level": 0}},
        {"at": POINTS, "samples": 2},
    ],
)
def test_stretches_give_the_result_and_the_notes_of_one_pass(model, readings, options, monkeypatch, caplog):
    expected, notes = told(caplog, lambda: model.reconstruct(readings, **options))
    shorten(monkeypatch)
    found, same_notes = told(caplog, lambda: model.reconstruct(readings, **options))
    assert_alike(found, expected, 1e-5 if options.get("causal") else 1e-2)
    assert same_notes == notes and notes


def noisy_at_first(flow, rows, size):
    """A log, and the same with extra noise on its first rows."""
    clean = ff.sample(flow.isel(time=slice(200, None)), scattered(flow, 9))
    noise = size * np.random.default_rng(2).normal(size=clean.shape)
    return clean, clean + noise * (np.arange(ROWS) < rows)[:, None]


def test_hindsight_ends_with_the_first_stretch(model, flow, monkeypatch):
    shorten(monkeypatch)
    clean, noisy = (model.reconstruct(log, at=POINTS, std=True) for log in noisy_at_first(flow, 70, 0.05))
    assert (noisy.u_std[0] > clean.u_std[0]).all()
    assert_alike(noisy.isel(time=slice(-50, None)), clean.isel(time=slice(-50, None)), 1e-2)


def test_levels_that_have_gone_are_not_estimated_again(model, flow, monkeypatch):
    rows, estimate = [], Adaptation.estimate

    def recorded(self, row, system):
        rows.append(self.since_alarm)
        return estimate(self, row, system)

    monkeypatch.setattr(Adaptation, "estimate", recorded)
    model.reconstruct(noisy_at_first(flow, 130, 2)[1], at=POINTS, causal=True)
    assert 130 < max(rows) < 250


def test_moving_sensors_are_followed_across_stretches(monkeypatch):
    truth, rng = wake(np.arange(150) * 0.25), np.random.default_rng(0)
    model = ff.fit(truth.isel(time=slice(60)), scattered(truth, 2), effort="quick")
    path = {name: ("row", rng.choice(truth[name].values, 150)) for name in ("x", "y")}
    read = truth.u.sel(time=xr.DataArray(truth.time.values, dims="row"), **xr.Dataset(path))
    table = read.to_dataframe("value").assign(variable="u").reset_index(drop=True)
    shorten(monkeypatch, 40)
    field = model.reconstruct(table, times="10:")
    np.testing.assert_allclose(field.u, truth.u.sel(time=field.time), atol=0.01)


def test_separate_cases_get_other_draws_in_each_stretch(model, readings, monkeypatch):
    shorten(monkeypatch, 40)
    alike = pd.concat([readings.dropna().iloc[:1]] * 160, ignore_index=True)
    draws = model.reconstruct(alike, at=POINTS, samples=1, trust="all").u.values[0, :, 0]
    assert len(np.unique(draws)) == len(draws)


def test_memory_does_not_grow_with_the_estimate(model, flow, monkeypatch):
    def peak(rows):
        table = ff.sample(flow.isel(time=slice(rows)), scattered(flow, 9))
        tracemalloc.start()
        for _ in model.reconstruct_in_stretches(table, at=POINTS):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    shorten(monkeypatch, 40)
    peak(50)  # what is made once for a model
    assert (peak(500) - peak(150)) / 350 < model.method.row_bytes / 5


def test_a_large_field_is_lazy_and_a_larger_one_refused(model, readings, monkeypatch):
    expected = model.reconstruct(readings, times="180:260", samples=40).isel(sample=0)
    shorten(monkeypatch)
    for module in ("stretches", "sites", "samples"):
        monkeypatch.setattr(f"fullfield.model.{module}.EAGER_BYTES", 1000)
    field = model.reconstruct(readings, times="180:260", samples=40)
    assert field.u.chunks
    assert_alike(field.isel(sample=0), expected, 1e-2)
    monkeypatch.setattr(stretches, "MOST_BYTES", 10_000)
    with pytest.raises(ff.FullfieldError, match="fewer --times"):
        model.reconstruct(readings)


def as_logged(lines):
    return lines


def cut_off(lines):
    return [*lines, lines[-1][:2] + "9.5,0.1"]


def out_of_order(lines):
    return [lines[0], *lines[60:], *lines[1:60]]


def with_text(lines):
    return [*lines[:100], lines[100].rsplit(",", 1)[0] + ",ERR\n", *lines[101:]]


def with_commas(lines):
    return ["Rig 4\r\n", *(line.replace(",", ";").replace("\n", "\r\n") for line in lines)]


@pytest.mark.parametrize("change", [as_logged, cut_off, out_of_order, with_text, with_commas])
def test_a_file_in_pieces_is_read_as_it_is_at_once(model, readings, change, tmp_path, monkeypatch, caplog):
    table = readings.iloc[:120].assign(spare=1.0).rename(columns={"s1.u": "s1.u [m/s]"})
    table.iloc[:50, 0] = np.nan  # for whole pieces, but not for the whole log
    path = tmp_path / "log.csv"
    path.write_bytes("".join(change(table.to_csv(lineterminator="\n").splitlines(True))).encode())
    expected, notes = told(caplog, lambda: model.reconstruct(path, at=POINTS, causal=True))
    monkeypatch.setattr(pieces, "PIECE_BYTES", 4000)
    assert pieces.Pieces.of(path)
    found, same_notes = told(caplog, lambda: model.reconstruct(path, at=POINTS, causal=True))
    xr.testing.assert_identical(found, expected)
    assert sorted(same_notes) == sorted(notes)


def test_a_stream_of_a_rough_log_equals_the_causal_stretches(monkeypatch):
    flow, rng = turbulence(420, shape=(20, 10), length=1.0), np.random.default_rng(1)
    model = ff.fit(flow.isel(time=slice(300)), scattered(flow, 10), effort="quick")
    assert model.basis.rank >= kalman.AMENDED_FROM
    table = ff.sample(flow.isel(time=slice(300, None)), scattered(flow, 10))
    table = table.mask(rng.random(table.shape) < 0.05)
    table.index += STEP * rng.uniform(-0.1, 0.1, len(table))
    shorten(monkeypatch, 40)
    batch, live = (
        model.reconstruct(table, at=POINTS, std=True, causal=True),
        model.stream(at=POINTS, std=True),
    )
    rows = [live.update(values, time) for time, values in table.iterrows()]
    for name in ("u", "u_std"):
        np.testing.assert_allclose([row[name] for row in rows], batch[name], atol=1e-5)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_command_writes_a_table_stretch_by_stretch(model, readings, suffix, tmp_path, monkeypatch):
    from fullfield.cli.reconstructing import reconstruct

    monkeypatch.chdir(tmp_path)
    model.save("model.nc")
    readings.to_csv("log.csv")
    pd.DataFrame({"name": ["a"], "x": [3.5], "y": [2.0]}).to_csv("at.csv", index=False)
    expected = model.reconstruct(readings, at="at.csv", causal=True)
    shorten(monkeypatch)
    reconstruct("model.nc", "log.csv", f"out.{suffix}", causal=True, at="at.csv")
    table = (pd.read_csv if suffix == "csv" else pd.read_excel)(f"out.{suffix}")
    np.testing.assert_allclose(table["a.u"], expected.u[:, 0], atol=1e-5)
