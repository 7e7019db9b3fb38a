"""What `fullfield serve` adds to `stream().update`, and its memory over a long run. Linux only.

python benchmarks/service.py [ROWS]    # 200,000 by default; about five minutes
"""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr
from synthetic import WORK

import fullfield as ff

STEP, NOISE = 0.1, 0.02
TIMED, WARM_UP = 3000, 300  # rows
PACE = 0.002  # seconds between timed rows, so that they span many of the page's questions
PAGE_PAUSE = 0.25  # seconds, as in the page
POINTS = WORK / "served-points.csv"


def flow(t: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Eight travelling waves, known at any time."""
    return sum(np.sin(k * (x + (-1) ** k * y) - k**0.7 * t) / k for k in range(1, 9))


def fitted() -> ff.Model:
    t, x, y = STEP * np.arange(300), np.linspace(0, 6, 400), np.linspace(0, 3, 200)
    values = flow(t[:, None, None], x[:, None], y).astype("f4")
    data = xr.Dataset({"u": (("time", "x", "y"), values)}, {"time": t, "x": x, "y": y})
    return ff.fit(data, ff.Sensors.every(data, 70), noise=NOISE, effort="quick")


def rows(model: ff.Model, count: int) -> Iterator[dict[str, float]]:
    rng, positions = np.random.default_rng(0), model.sensors.positions
    x, y = (positions[:, model.layout.axes.index(axis)] for axis in "xy")
    for t in STEP * np.arange(count):
        values = flow(t, x, y) + NOISE * rng.normal(size=len(x))
        yield {"time": float(t), **dict(zip(model.channels, values.tolist(), strict=True))}


@contextmanager
def serving(*options: str) -> Iterator[tuple[Callable[[dict], None], int, int]]:
    """A function that posts a row, the port and the process id. A bare socket adds the least of its own."""
    command = [
        sys.executable,
        "-m",
        "fullfield",
        "serve",
        "served.nc",
        "--port",
        "0",
        "--at",
        POINTS,
        *options,
    ]
    with subprocess.Popen(command, cwd=WORK, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(filter(None, (re.search(r":(\d+)/", line) for line in server.stderr)))[1])
            threading.Thread(target=server.stderr.read, daemon=True).start()
            with socket.create_connection(("127.0.0.1", port)) as connection:

                def post(row: dict) -> None:
                    body = json.dumps(row)
                    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
                    connection.sendall(f"POST /readings HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
                    answer = connection.recv(2**16)
                    assert answer.startswith(b"HTTP/1.1 200"), answer
                    while not answer.endswith(b"}"):
                        answer += connection.recv(2**16)

                yield post, port, server.pid
        finally:
            server.send_signal(signal.SIGTERM)


@contextmanager
def watching(port: int) -> Iterator[None]:
    """Ask what an open page asks."""
    done = threading.Event()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def watch() -> None:
        seen = 0
        while not done.wait(PAGE_PAUSE):
            seen = json.load(opener.open(f"http://127.0.0.1:{port}/state?after={seen}"))["rows"]
            opener.open(f"http://127.0.0.1:{port}/page/field").read()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def laps(model: ff.Model, answer: Callable[[dict], object]) -> np.ndarray:
    """The median and the 99th percentile, in ms."""
    seconds = []
    for row in rows(model, WARM_UP + TIMED):
        time.sleep(PACE)
        start = time.perf_counter()
        answer(row)
        seconds.append(time.perf_counter() - start)
    return 1e3 * np.percentile(seconds[WARM_UP:], [50, 99])


def resident_mib(process: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def main(count: int) -> None:
    WORK.mkdir(exist_ok=True)
    POINTS.write_text("name,x,y\na,2,1\n")
    fitted().save(WORK / "served.nc")
    model, log = ff.load(WORK / "served.nc"), WORK / "served.csv"
    floor = laps(model, model.stream(at=POINTS).update)

    def show(name: str, own: np.ndarray) -> None:
        print(f"{name}: median {own[0]:.2f} ms, 99th percentile {own[1]:.2f} ms ({own[1] - floor[1]:+.2f})")

    show("stream().update", floor)
    with serving() as (post, _, _):
        show("POST /readings", laps(model, post))
    with serving() as (post, port, _), watching(port):
        show("  with a page open", laps(model, post))
    log.unlink(missing_ok=True)
    with serving("--log", log.name) as (post, _, _):
        show("  with --log", laps(model, post))
    with serving() as (post, port, process), watching(port):
        for done, row in enumerate(rows(model, count), 1):
            post(row)
            if done % (count // 5) == 0:
                print(f"after {done:,} rows: {resident_mib(process):.1f} MiB", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
