"""Synthetic databases of any size, and timing, for the speed benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import netCDF4
import numpy as np

WORK = Path(__file__).parent / "work"


def waves(
    path: Path, snapshots: int, shape: tuple[int, int], variables: str = "uv", gaps: bool = False
) -> Path:
    """Sixty plane waves with wandering phases and falling amplitudes, and 1% noise, in single precision."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    x, y = np.linspace(0, 2, shape[0]), np.linspace(0, 1, shape[1])
    order = np.arange(1, 61)
    phase = np.cumsum(0.15 * order**0.5 + 0.05 * rng.normal(size=(snapshots, 60)), 0)
    amplitudes = np.hstack([np.cos(phase) / order, np.sin(phase) / order]).astype("f4")
    with netCDF4.Dataset(draft := path.with_suffix(".part"), "w") as file:
        for name, values in [("time", np.arange(snapshots) * 0.1), ("x", x), ("y", y)]:
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        for name in variables:
            kx, ky = rng.normal(size=(2, 60, 1, 1)) * (2 + order[:, None, None] / 2)
            angle = ((kx * x[:, None]).astype("f4") + (ky * y).astype("f4")).reshape(60, -1)
            patterns = np.vstack([np.cos(angle), np.sin(angle)])
            target, length = (
                file.createVariable(name, "f4", ("time", "x", "y")),
                max(2**25 // angle.shape[1], 1),
            )
            for start in range(0, snapshots, length):
                block = amplitudes[start : start + length] @ patterns + 1
                block += 0.01 * rng.standard_normal(block.shape, "f4")
                block = block.reshape(-1, *shape)
                for snapshot in block if gaps else ():
                    i, j = rng.integers(0, shape[0] - 8), rng.integers(0, shape[1] - 8)
                    snapshot[i : i + shape[0] // 5, j : j + shape[1] // 4] = np.nan
                target[start : start + length] = block
    return draft.rename(path)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*arguments: object, cwd: Path | None = None) -> tuple[float, float]:
    """The wall seconds and peak GiB of `python ARGUMENTS`. Call it before this process grows: a child
    inherits its parent's peak."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20
