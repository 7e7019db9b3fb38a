import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bs4 import BeautifulSoup
from typer.testing import CliRunner

import fullfield as ff
from fullfield.cli import app

NAME = r"<b>$\x{$"
SENSORS = pd.DataFrame({"name": ["<script>a", "b"], "x": [1.0, 2.0], "y": [0.5, 0.25]})


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.images = "", set(), {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            self.images[dict(attrs)["alt"]] = dict(attrs)["src"]

    def handle_data(self, data):
        self.text += data

    @property
    def errors(self):
        """Of the snapshots that are drawn, by time."""
        return {float(t): float(e) for t, e in re.findall(r"t = ([\d.]+), error ([\d.e+-]+)%", self.text)}


def wave(name="u"):
    grid = xr.Dataset(coords={"time": np.arange(40.0), "x": np.linspace(0, 4, 17), "y": np.linspace(0, 1, 9)})
    return (np.sin(0.7 * grid.time - grid.x) * (1 + grid.y)).to_dataset(name=name)


def with_surprise(data):
    """The last snapshot has a bump that no sensor sees: only a fit that has seen it can know of it."""
    data = data.copy(deep=True)
    data["u"][-1, 12:] += 3
    return data


def test_a_page_is_self_contained_and_keeps_names_as_text(tmp_path):
    data = wave(NAME)
    model = ff.fit(data, SENSORS, split=(30, 0))
    ff.write_report(model, tmp_path / "r.html", data=data, sensors=SENSORS, split=(30, 0))
    page = Page(tmp_path / "r.html")
    assert model.validation.verdict in page.text
    assert {f"{kind}: {NAME}" for kind in ("Truth", "Reconstruction", "Error")} < set(page.images)
    assert {"The sensors on the geometry", "Error in time", "Error bars", "POD spectrum"} < set(page.images)
    assert (
        "Error as sensors are removed" in page.images and "<script>a" in page.text.split("(none removed)")[1]
    )
    assert all(source.startswith("data:image/") for source in page.images.values())
    assert not page.tags & {"b", "script", "link"}
    assert "test snapshots, which the fit never saw" in page.text
    assert list(page.errors) == [35, 39]
    assert "<script>" not in model._repr_html_() and "&lt;script&gt;a" in model._repr_html_()


@pytest.mark.parametrize("claimed", [{}, {"split": (20, 0, 20)}])
def test_pictures_never_come_from_a_fit_that_saw_them(tmp_path, monkeypatch, claimed):
    from fullfield.report import heldout

    data, seen = with_surprise(wave()), []
    monkeypatch.setattr(
        heldout, "fit", lambda field, *a, **k: seen.extend(field.times) or ff.fit(field, *a, **k)
    )
    ff.write_report(ff.fit(data, SENSORS), tmp_path / "r.html", data=data, sensors=SENSORS, **claimed)
    page = Page(tmp_path / "r.html")
    assert "second fit" in page.text
    assert max(seen) < min(page.errors)
    if not claimed:
        assert page.errors[37] < 1 < 50 < page.errors[39]


def test_fast_readings_of_sensors_with_no_position(tmp_path):
    data, time = wave(), np.arange(0, 39.01, 0.25)
    readings = pd.DataFrame({"time": 1000 * time, "mic": np.sin(0.7 * time), "tap": np.cos(0.7 * time)})
    options = {"sensors": pd.DataFrame({"name": ["mic", "tap"]}), "readings": readings, "time_scale": 1e-3}
    ff.write_report(ff.fit(data, **options), tmp_path / "r.html", data=data, **options)
    page = Page(tmp_path / "r.html")
    assert "no position in the field: mic, tap" in page.text
    assert list(page.errors) == [37, 39] and max(page.errors.values()) < 5


def test_a_model_without_its_data_has_charts_and_says_what_is_missing(tmp_path):
    model = ff.fit(wave(), SENSORS)
    ff.write_report(model, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "no pictures of held-out snapshots" in page.text and "Truth: u" not in page.images
    line = ff.plot(model, chart="spectrum").axes[0].lines[0]
    assert line.get_ydata()[:2].sum() == pytest.approx(100, abs=1e-3)  # a travelling wave has two modes
    with pytest.raises(ff.FullfieldError, match="choose from history"):
        ff.plot(model, chart="training")


def test_a_score_shows_its_worst_snapshot_and_labels_in_sample_ones(tmp_path):
    data = wave()
    model = ff.fit(data, SENSORS, during="0:29")
    score = ff.score(with_surprise(data), model.reconstruct(ff.sample(data, SENSORS), std=True), model=model)
    ff.write_report(score, tmp_path / "r.html", model=model)
    page = Page(tmp_path / "r.html")
    assert "The worst snapshot: t = 39" in page.text
    assert "In-sample if from the same run: 30 of the 40" in page.text


@pytest.mark.parametrize(("height", "columns"), [(1, 3), (4, 4)])
def test_truth_estimate_and_error_share_a_row(tmp_path, height, columns):
    truth = wave().isel(time=[0]).assign_coords(y=np.linspace(0, height, 9))
    ff.write_report(ff.score(truth, (truth + 0.1).assign(u_std=abs(truth.u))), tmp_path / "r.html")
    page = BeautifulSoup((tmp_path / "r.html").read_text("utf-8"), "html.parser")
    [grid] = page.select(".panels")
    assert grid["style"] == f"--columns: {columns}"
    assert [image["alt"] for image in grid("img")] == [
        f"{kind}: u" for kind in ("Truth", "Reconstruction", "Error", "Error bar (σ)")
    ]


def test_a_score_and_a_placement_display_in_a_notebook_with_names_as_text():
    data = wave(NAME)
    score, placement = ff.score(data, 1.1 * data), ff.place(data, 1, installed=SENSORS[:1], noise="5%")
    for result, name in [(score, NAME), (placement, "<script>a")]:
        shown = BeautifulSoup(result._repr_html_(), "html.parser")
        cells = [cell.text for cell in shown.select("td, th")]
        assert [bold.text for bold in shown("b")] == [result.verdict]
        assert name in cells and f"{result.error:.3g}" in cells


def test_a_placement_shows_its_curve_and_each_sensor(tmp_path):
    placement = ff.place(wave(), 2, noise="5%")
    ff.write_report(placement, tmp_path / "r.html", data=wave())
    page = Page(tmp_path / "r.html")
    assert all(text in page.text for text in [placement.verdict, *placement.table["name"], "contribution"])
    assert {"Error against the number of sensors", "Truth: u"} < set(page.images)
    assert list(ff.plot(placement).axes[0].lines[0].get_ydata()) == list(placement.curve["error"])


def test_the_commands_write_reports_and_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wave().to_netcdf("wave.nc")
    SENSORS.to_csv("sensors.csv", index=False)

    def run(line):
        CliRunner().invoke(app, line.split(), catch_exceptions=False)

    for report, cause in [("absent/r.html", "does not exist"), ("model.nc", ".html")]:
        with pytest.raises(ff.FullfieldError, match=cause):
            run(f"fit wave.nc --sensors sensors.csv -o model.nc --report {report}")
    assert not (tmp_path / "model.nc").exists()
    run("fit wave.nc --sensors sensors.csv --during 0:29 -o model.nc --report fit.html")
    run("sample wave.nc --sensors sensors.csv --during 30: -o readings.csv")
    run("reconstruct model.nc readings.csv -o field.nc")
    run("score wave.nc field.nc --model model.nc --report score.html")
    run("plot field.nc --truth wave.nc --sensors model.nc --time 33 -o field.svg")
    assert max(Page(tmp_path / "fit.html").errors) == 29
    assert "outside the model's training period" in Page(tmp_path / "score.html").text
    assert "t = 33" in (tmp_path / "field.svg").read_text()
