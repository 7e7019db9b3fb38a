"""Models that earlier releases saved still open, whole, and give the same fields."""

import re
from contextlib import nullcontext
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from flows import coverage, error

import fullfield as ff
from fullfield.io import store
from fullfield.model import schema

MODELS = Path(__file__).parents[1] / "models"
SAVED = sorted(MODELS.glob("v*/*.model.*"))


def beside(path, ending):
    """Another file of the same fixture."""
    return path.with_name(f"{path.name.partition('.')[0]}.{ending}")


def label(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_survives_being_saved_again(path, tmp_path):
    model, again = ff.load(path), tmp_path / ("again.zarr" if path.suffix == ".nc" else "again.nc")
    model.save(again)
    first, second = (m.reconstruct(beside(path, "csv"), std=True) for m in (model, ff.load(again)))
    xr.testing.assert_identical(first, second)
    assert str(ff.load(again)) == str(model) and model.validation.verdict.startswith("Expect")


@pytest.mark.parametrize("path", sorted(MODELS.glob(f"v{store.VERSION}/*.model.*")), ids=label)
def test_a_model_of_the_current_format_gives_its_expected_output(path):
    field = ff.load(path).reconstruct(beside(path, "csv"), std=True)
    xr.testing.assert_allclose(field, xr.load_dataset(beside(path, "expected.nc")), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("path", sorted(MODELS.glob(f"v{store.VERSION}/*.model.*")), ids=label)
def test_a_model_of_the_current_format_still_knows_its_errors(path):
    truth, model = xr.load_dataset(beside(path, "truth.nc")), ff.load(path)
    name = next(iter(truth))
    found = model.reconstruct(beside(path, "csv"), quantities={"peak": f"max({name})"})
    true = truth[name].max(set(truth[name].dims) - {"time"}).values
    assert (abs(found.peak - true) < 3 * found.peak_std).mean() > 0.75


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_keeps_its_labels_and_its_band_holds_as_much(path):
    field = ff.load(path).reconstruct(beside(path, "csv"), std=True)
    expected = xr.load_dataset(beside(path, "expected.nc"))
    assert list(field) == list(expected)
    estimated = [name for name in expected.coords if "parameter" in expected[name].attrs]
    xr.testing.assert_equal(*(own.coords.to_dataset().drop_vars(estimated) for own in (field, expected)))
    truth = xr.load_dataset(beside(path, "truth.nc"))
    for name in truth:
        now, before = coverage(field, truth, name), coverage(expected, truth, name)
        assert now > min(before, 0.95) - 0.03
        assert before < 0.9 or field[f"{name}_std"].mean() < 1.5 * expected[f"{name}_std"].mean()


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_is_as_accurate_as_it_was(path):
    truth, expected = (xr.load_dataset(beside(path, f"{kind}.nc")) for kind in ("truth", "expected"))
    field = ff.load(path).reconstruct(beside(path, "csv"))
    assert list(field.time.values) == list(truth.time.values)
    assert error(field, truth) <= 1.02 * error(expected, truth)


def test_a_saved_outlook_still_forecasts_its_cycle():
    path = MODELS / "v1/outlook.model.nc"
    readings = pd.read_csv(beside(path, "csv"), index_col="time").iloc[:24]
    forecast = ff.load(path).reconstruct(readings, ahead=24).isel(time=slice(24, None))
    assert error(forecast, xr.load_dataset(beside(path, "truth.nc"))) < 95  # 100 is the mean field's


@pytest.mark.parametrize("path", sorted(MODELS.glob("v*/mesh.model.nc")), ids=label)
def test_a_saved_mesh_keeps_its_cells(path, tmp_path):
    pv = pytest.importorskip("pyvista")
    ff.write(ff.load(path).reconstruct(beside(path, "csv")), tmp_path / "field.pvd")
    mesh = pv.read(tmp_path / "field.pvd")[0]
    assert set(mesh.celltypes) == {pv.CellType.TETRA}
    assert mesh.volume == pytest.approx(6 * 2 * 0.5)
    assert mesh.cell_data["U"].shape == (mesh.n_cells, 3)


def test_every_fixture_has_its_model():
    assert sorted(beside(path, "csv") for path in SAVED) == sorted(MODELS.glob("v*/*.csv"))


def test_both_methods_have_fixtures():
    assert {ff.load(path).method.name for path in SAVED} == {"auto", "svdnet"}


@pytest.fixture(params=["model.nc", "model.zarr"])
def saved(request, model, tmp_path):
    model.save(path := tmp_path / request.param)
    return path


def opened_for_change(path):
    return nullcontext(zarr.open_group(path, mode="a")) if path.is_dir() else netCDF4.Dataset(path, "a")


def test_one_changed_number_in_any_array_is_noticed(saved):
    with opened_for_change(saved) as file:
        names = list(file.array_keys() if saved.is_dir() else file.variables)
    assert len(names) > 20
    for name in names:
        with opened_for_change(saved) as file:
            last = (-1,) * file[name].ndim
            before = np.array(file[name][last])
            file[name][last] = 7 if before != 7 else 8
        with pytest.raises(ff.FullfieldError, match="damaged"):
            ff.load(saved)
        with opened_for_change(saved) as file:
            file[name][last] = before
    ff.load(saved)


def test_a_changed_setting_is_noticed(saved):
    with opened_for_change(saved) as file:
        if saved.is_dir():
            file.attrs["tree"] = file.attrs["tree"].replace('"step": 0.', '"step": 1.')
        else:
            file.tree = file.tree.replace('"step": 0.', '"step": 1.')
    with pytest.raises(ff.FullfieldError, match="damaged"):
        ff.load(saved)


def test_a_partial_copy_is_refused(saved):
    if saved.is_dir():
        next(path for path in (saved / "basis" / "c").rglob("*") if path.is_file()).unlink()
    else:
        saved.write_bytes(saved.read_bytes()[:-5000])
    with pytest.raises(ff.FullfieldError, match="partly copied"):
        ff.load(saved)


def keys_in(tree):
    if isinstance(tree, list):
        return set().union(*map(keys_in, tree))
    if not isinstance(tree, dict):
        return set()
    return set(tree).union(*(keys_in(item) for key, item in tree.items() if key not in ("attrs", "periods")))


def test_every_key_of_the_format_is_documented():
    page = (MODELS.parents[1] / "docs/model-format.md").read_text("utf-8")
    keys = set().union(*(keys_in(schema.to_tree(ff.load(path))) for path in SAVED))
    assert len(keys) > 100
    assert keys <= set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", page))))
