"""The live page, in Chromium."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flows import rings, sensors_at
from playwright.sync_api import expect, sync_playwright
from serving import served

import fullfield as ff

CHROMIUM = shutil.which("chromium")
MODELS = Path(__file__).parents[1] / "models" / "v2"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]
MARKUP = "<img src=x onerror=alert(1)>"
# The picture's colours at shares of its width and height, from the bottom left.
COLOURS = """(canvas, places) => places.map(([x, y]) =>
    [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data])"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def page(browser):
    """No script on it may fail, and it may ask nothing of another machine."""
    faults, asked = [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert not faults and all(url.startswith("http://127.0.0.1:") for url in asked)


def shows(page, time):
    expect(page.locator("#time")).to_have_text(f"Time {time:g}")


def test_the_page_follows_the_field_the_sensors_and_a_limit(page, train, later, monkeypatch):
    sensors = sensors_at(*((x, y) for x in (1, 2.4, 3.6, 4.8) for y in (-0.5, 0.5)))
    sensors.loc[0, "name"] = MARKUP
    model, readings = ff.fit(train, sensors), ff.sample(later, sensors)
    monkeypatch.setattr("fullfield.service.twin.LEAST_PATIENCE", np.inf)
    with served(model, quantities={"top": "max(u)"}, limits={"top": 1.2}) as client:
        page.goto(client.url)
        expect(page.get_by_role("status")).to_contain_text("Waiting")
        for rows, variable in [(slice(10), "u"), (slice(10, 20), "v")]:
            page.get_by_label("Variable").select_option(index="uv".index(variable))
            expect(page.locator("#panels b").first).to_contain_text(variable)
            client.send(readings[rows])
            shows(page, readings.index[rows][-1])
            truth = later[variable][rows][-1]
            ends = [truth[find(...)] for find in (truth.argmin, truth.argmax)]
            places = [[float(end.x + 0.1) / 6.2, float(end.y + 13 / 12) / (13 / 6)] for end in ends]
            darkest, brightest = page.locator(".map canvas").first.evaluate(COLOURS, places)
            assert darkest[1] < 40 and brightest[1] > 210
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("figure.over")).to_contain_text("100% chance of being over 1.2")
        assert len(page.locator("polyline.curve").get_attribute("points").split()) > 20

        faulty = readings[20:26].assign(**{f"{MARKUP}.u": 50.0}).drop(columns=["s1.u", "s1.v"])
        client.send(faulty)
        shows(page, faulty.index[-1])
        picture = page.locator(".map").first
        expect(picture.locator('[data-state="no reading"]')).to_have_text("s1")
        marker = picture.locator('[data-state="set aside"]')
        expect(marker).to_have_text(MARKUP)
        frame, spot = picture.bounding_box(), marker.bounding_box()
        assert (spot["x"] - frame["x"]) / frame["width"] == pytest.approx(1.1 / 6.2, abs=0.01)
        assert (spot["y"] - frame["y"]) / frame["height"] == pytest.approx(19 / 26, abs=0.01)
        assert not page.locator("img").count()

        monkeypatch.setattr("fullfield.service.twin.LEAST_PATIENCE", 0)
        expect(page.get_by_role("status")).to_contain_text("Readings have stopped")
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    with served(model, port=client.port):
        expect(page.get_by_role("status")).to_contain_text("Waiting")


@pytest.mark.parametrize(("name", "words"), [("mesh", "slice at z"), ("unplaced", "no position")])
def test_a_mesh_and_a_sensor_with_no_position(page, name, words):
    table = pd.read_csv(MODELS / f"{name}.csv", index_col="time")[:3]
    with served(ff.load(MODELS / f"{name}.model.nc")) as client:
        client.send(table)
        page.goto(client.url)
        shows(page, table.index[-1])
        expect(page.locator("main")).to_contain_text(words)


@pytest.mark.parametrize(("shape", "drawn"), [((40,), "polyline.curve"), ((8, 8, 6), ".map canvas")])
def test_a_line_and_a_volume(page, shape, drawn):
    data = rings(1, shape=shape, count=24)[0]
    sensors = ff.Sensors.every(data, 5)
    table = ff.sample(data, sensors)[:3]
    with served(ff.fit(data, sensors)) as client:
        client.send(table)
        page.goto(client.url)
        shows(page, table.index[-1])
        expect(page.locator(drawn).first).to_be_visible()
        expect(page.locator(".markers").first.locator(".marker")).to_have_count(table.shape[1])


def test_a_sensor_of_a_region_is_drawn_in_it(page, train):
    sensors = pd.DataFrame({"name": ["a", "out"], "x": [1, None], "y": [0, None], "region": ["", "x=4:6"]})
    with served(ff.fit(train, sensors)) as client:
        page.goto(client.url)
        expect(page.locator("#sensor-list")).to_contain_text("mean over x=4:6")
        frame = page.locator(".map").first.bounding_box()
        spot = page.locator(".marker", has_text="out").first.bounding_box()
        assert (spot["x"] - frame["x"]) / frame["width"] == pytest.approx(5.1 / 6.2, abs=0.05)


def test_another_sites_page_can_neither_read_nor_post(page, model):
    script = """async ([url, body]) => {
        await fetch(url + "readings", {method: "POST", mode: "no-cors", body}).catch(() => {});
        return fetch(url + "state").then(() => "read", () => "refused");
    }"""
    with served(model) as client, ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")  # its page of error will do
        other.shutdown()
        assert page.evaluate(script, [client.url, f'{{"{model.channels[0]}": 1}}']) == "refused"
        assert client.ask("GET", "/state")[1]["rows"] == 0
