"""The service, as a control system uses it."""

import base64
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serving import Client, served

import fullfield as ff
from fullfield.io.tables.readings import read_readings
from fullfield.service.app import MOST_BYTES
from fullfield.service.guard import check_token
from fullfield.service.server import listening

ASKED = {"at": {"name": ["a"], "x": [1], "y": [0.5]}, "quantities": {"top": "max(u)"}, "limits": {"top": 1.5}}
TOKEN = "a-token-for-tests-only"


@pytest.fixture(scope="module")
def client(model):
    with served(model, **ASKED) as client:
        yield client


@pytest.fixture
def row(readings):
    return readings.iloc[0].to_dict()


def test_the_answers_are_those_of_a_causal_batch(model, readings):
    with served(model, **ASKED) as client:
        answers = client.send(readings[:10])
        assert client.ask("GET", "/state")[1]["latest"] == answers[-1]
        assert client.post(readings.iloc[10].to_dict())[1]["time"] == pytest.approx(readings.index[10])
        status, refusal = client.post({"time": 1, **readings.iloc[11]})
    assert status == 409 and "must increase" in refusal["detail"]
    batch = model.reconstruct(readings[:10], causal=True, **ASKED)
    assert list(answers[0]) == [
        "time",
        "set_aside",
        "unfamiliar",
        "a.u",
        "a.v",
        "top",
        "top_std",
        "top_exceeds",
    ]
    np.testing.assert_allclose([answer["a.v"] for answer in answers], batch.v[:, 0], atol=1e-5)
    np.testing.assert_allclose([answer["top"] for answer in answers], batch.top, atol=1e-4)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 400, "not JSON"),
        ('{"NAME": 1', 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        ("[1, 2]", 422, "one JSON object"),
        ("{}", 422, "no column matches"),
        ('{"\\ud800": 1}', 422, "no column matches"),
        ('{"NAME": "warm"}', 422, "'warm'"),
        ('{"NAME": true}', 422, "Send a number"),
        ('{"NAME": [1]}', 422, "Send a number"),
        ('{"NAME [Pa]": 1}', 422, "does not convert"),
        ('{"NAME": 1, "time": "noon"}', 422, "time is 'noon'"),
        ('{"NAME": 1, "time": 1e999}', 422, "time is inf"),
    ],
    ids=range(12),
)
def test_a_bad_body_is_refused_with_its_cause_and_changes_nothing(client, model, body, status, cause):
    before = client.ask("GET", "/state")[1]["rows"]
    found, refusal = client.ask("POST", "/readings", body.replace("NAME", model.channels[0]))
    assert found == status and cause in refusal["detail"]
    assert client.ask("GET", "/state")[1]["rows"] == before


def test_a_large_body_is_refused_before_it_is_sent_or_once_it_grows(client):
    status, refusal = client.ask("POST", "/readings", None, {"Content-Length": str(10**12)})
    assert status == 413 and f"{MOST_BYTES:,}" in refusal["detail"]
    unended = b"%x\r\n" % (MOST_BYTES + 1) + b" " * (MOST_BYTES + 1)
    assert client.ask("POST", "/readings", unended, {"Transfer-Encoding": "chunked"})[0] == 413


def test_absurd_values_leave_the_stream_sound(model, readings):
    with served(model, **ASKED) as client:
        for value in (None, float("nan"), float("inf"), 10**400, -999):
            assert client.post(dict.fromkeys(model.channels, value))[0] == 200
        assert client.send(readings[:3])[-1]["top"] == pytest.approx(1.6, abs=0.2)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example:8000"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_another_site_can_neither_read_nor_post(client, row, headers):
    assert client.post(row, headers)[0] == client.ask("GET", "/state", None, headers)[0] == 403


def test_a_post_must_say_that_it_is_json(client, row):
    assert client.post(row, {"Content-Type": "text/plain"})[0] == 415
    assert client.post(row, {"Origin": client.url[:-1]})[0] == 200


def test_any_host_but_loopback_needs_a_token():
    for host in ("127.0.0.1", "::1", "localhost"):
        check_token(host, "")
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "plant.example"):
        check_token(host, TOKEN)
        for token in ("", "short"):
            with pytest.raises(ff.FullfieldError, match="FULLFIELD_TOKEN"):
                check_token(host, token)


def test_a_token_guards_every_route(model, row):
    password = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with served(model, token=TOKEN) as client:
        for path in ("/", "/state", "/openapi.json", "/page/setup"):
            assert client.ask("GET", path)[0] == 401
        for wrong in (f"Bearer {TOKEN}x", "Bearer é", "Basic é", TOKEN):
            assert client.post(row, {"Authorization": wrong})[0] == 401
        for right in (f"Bearer {TOKEN}", f"Basic {password}"):
            assert client.post(row, {"Authorization": right, "Host": "plant.example"})[0] == 200
        description = client.ask("GET", "/openapi.json", None, {"Authorization": right})[1]
    assert description["security"] and TOKEN not in json.dumps(description)


def test_the_description_names_the_channels_and_the_answers(client, model, row):
    post = client.ask("GET", "/openapi.json")[1]["paths"]["/readings"]["post"]
    takes, gives = (
        part["content"]["application/json"]["schema"]
        for part in (post["requestBody"], post["responses"]["200"])
    )
    assert list(takes["properties"]) == ["time", *model.channels]
    assert list(gives["properties"]) == list(client.post(row)[1])
    assert client.ask("GET", "/docs")[0] == 404


def test_concurrent_posts_each_get_a_step(model, row, tmp_path):
    with served(model, tmp_path / "log.csv") as client, ThreadPoolExecutor(4) as pool:
        times = sorted(answer["time"] for _, answer in pool.map(client.post, [row] * 20))
    np.testing.assert_allclose(times, model.step * np.arange(20))
    assert read_readings(tmp_path / "log.csv").index.tolist() == times


def test_a_port_in_use_is_named():
    with listening("127.0.0.1", 0) as taken, pytest.raises(ff.FullfieldError, match="another --port"):
        listening("127.0.0.1", taken.getsockname()[1])


def test_the_command_resumes_after_a_kill_and_ends_cleanly(model, readings, tmp_path):
    model.save(tmp_path / "model.nc")
    line = [sys.executable, *["-m", "fullfield", "serve", "model.nc", "--port", "0", "--log", "log.csv"]]
    for start, number, status in [(0, signal.SIGKILL, -signal.SIGKILL), (5, signal.SIGHUP, 0)]:
        with subprocess.Popen(line, cwd=tmp_path, text=True, stderr=subprocess.PIPE) as process:
            try:
                found = next(filter(None, (re.search(r"127.0.0.1:(\d+)", said) for said in process.stderr)))
                client = Client(int(found[1]))
                assert client.ask("GET", "/state")[1]["rows"] == start
                client.send(readings[start : start + 5])
            finally:
                process.send_signal(number)
            assert process.wait(60) == status
