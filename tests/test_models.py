"""Models that earlier releases saved still open, whole, and give the same fields."""

import ast
from pathlib import Path

import pytest
import xarray as xr

import fullfield as ff

SAVED = sorted(Path(__file__).parent.glob("models/v*/*.model.nc"))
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


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_gives_its_expected_output(path, tmp_path):
    stem = str(path).removesuffix(".model.nc")
    ff.load(path).save(tmp_path / "again.zarr")
    expected = xr.load_dataset(f"{stem}.expected.nc")
    for model in (ff.load(path), ff.load(tmp_path / "again.zarr")):
        xr.testing.assert_allclose(model.reconstruct(f"{stem}.csv", std=True), expected, rtol=1e-3, atol=1e-4)
        assert model.validation.verdict.startswith("Expect")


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
