import re

import numpy as np
import pytest
import xarray as xr

import fullfield as ff
from fullfield.report import demo


def test_the_demo_prints_the_true_errors_and_leaves_files_that_work(tmp_path):
    printed = demo.demo(tmp_path)
    auto, svdnet = map(float, re.search(r"^v +(\S+) +(\S+)$", printed, re.MULTILINE).groups())
    wake, train, field = (xr.load_dataset(tmp_path / f"{name}.nc") for name in ("wake", "train", "field"))
    assert train.time.max() < field.time.min() and train.time.size + field.time.size == wake.time.size
    truth = wake.v.sel(time=field.time)
    expected = 100 * np.linalg.norm(field.v - truth) / np.linalg.norm(truth - train.v.mean("time"))
    assert auto == pytest.approx(expected, rel=0.02)
    assert auto < 0.1 and svdnet < 30
    again = ff.load(tmp_path / "model.nc").reconstruct(tmp_path / "readings.csv")
    assert np.allclose(again.v, field.v, atol=1e-4)
    assert {path.name for path in tmp_path.iterdir()} == {*demo.NAMES, demo.RECEIPT}


def test_the_demo_replaces_only_its_own_files(tmp_path, monkeypatch):
    runs = iter("123")

    def write_files(folder):
        run = next(runs)
        for name in demo.NAMES:
            (folder / name).write_text(name + run)

    monkeypatch.setattr(demo, "_run", write_files)
    demo.demo(tmp_path)
    demo.demo(tmp_path)
    (tmp_path / "model.nc").write_text("mine")
    with pytest.raises(ff.FullfieldError, match=r"overwrite model\.nc in"):
        demo.demo(tmp_path)
    assert (tmp_path / "model.nc").read_text() == "mine"
    assert (tmp_path / "wake.nc").read_text() == "wake.nc2"
