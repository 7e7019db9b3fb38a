"""Models that earlier releases saved still open, whole, and give the same fields."""

import ast
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from flows import error

import fullfield as ff

MODELS = Path(__file__).parent / "models"
SAVED = sorted(MODELS.glob("v*/*.model.*"))
LAYERS = [
    "messages",
    "threads",
    "field",
    "io",
    "sensors",
    "gaussian",
    "metrics",
    "basis",
    "methods",
    "placement",
    "model",
    "api",
    "report",
    "cli",
]


def beside(path, ending):
    """Another file of the same fixture."""
    return path.with_name(f"{path.name.partition('.')[0]}.{ending}")


def label(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_gives_its_expected_output(path, tmp_path):
    again = tmp_path / ("again.zarr" if path.suffix == ".nc" else "again.nc")
    ff.load(path).save(again)
    expected = xr.load_dataset(beside(path, "expected.nc"))
    for model in (ff.load(path), ff.load(again)):
        field = model.reconstruct(beside(path, "csv"), std=True)
        xr.testing.assert_allclose(field, expected, rtol=1e-3, atol=1e-4)
        assert model.validation.verdict.startswith("Expect")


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


def test_imports_go_one_way():
    root = Path(ff.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if own in LAYERS and isinstance(node, ast.ImportFrom) and node.module.startswith("fullfield"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert max(map(LAYERS.index, used)) <= LAYERS.index(own), f"{path} imports {node.module}"
