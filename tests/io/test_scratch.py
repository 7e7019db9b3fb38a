"""Scratch that a killed run left is cleared, and that of a running one is not."""

import os
import signal
import subprocess
import sys

from fullfield.io.output import whole
from fullfield.io.stopping import until_stopped

HOLD = """
import sys
from pathlib import Path
from fullfield.io.scratch import EARLIER, scratch

with scratch(Path(sys.argv[1])) as folder:
    (folder / EARLIER).mkdir()
    (folder.parent / "old.zarr").rename(folder / EARLIER / "old.zarr")
    print(flush=True)
    input()
"""


def write(path):
    with whole(path) as draft:
        draft.write_text("new")


def test_scratch_outlives_other_runs_until_its_own_is_killed(tmp_path):
    (tmp_path / "old.zarr").mkdir()
    (tmp_path / ".fullfield-notes").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as other:
        other.stdout.readline()
        write(tmp_path / "a.csv")
        assert len(list(tmp_path.glob(".*"))) == 2
        other.kill()
    write(tmp_path / "a.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".fullfield-notes", "a.csv", "old.zarr"]


def test_a_second_signal_does_not_spoil_the_finish():
    done = []

    def step(name):
        os.kill(os.getpid(), signal.SIGTERM)
        done.append(name)

    until_stopped(lambda: step("work"), lambda: step("finish"))
    assert done == ["finish"]
