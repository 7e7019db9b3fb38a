"""The cylinder example from end to end, with the real solver on a coarse mesh."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "cylinder"


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(text)


def velocities(reader, times, block):
    fields = []
    for time in times:
        reader.set_active_time_value(time)
        fields.append(reader.read()[block].cell_data["U"][:, :2])
    return np.array(fields)


@pytest.mark.skipif(
    not shutil.which("icoFoam"), reason="OpenFOAM is not installed: icoFoam is not on the PATH"
)
def test_wall_pressure_from_a_real_solve_gives_the_velocity_field(tmp_path):
    pyvista = pytest.importorskip("pyvista")
    example = shutil.copytree(EXAMPLE, tmp_path / "example")
    system = example / "case" / "system"
    edit(
        system / "blockMeshDict", r"\((\d+) (\d+) 1\) s", lambda n: f"({int(n[1]) // 3} {int(n[2]) // 3} 1) s"
    )
    edit(system / "controlDict", r"deltaT .*;", "deltaT 0.0625;")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    subprocess.run([example / "run.sh", tmp_path / "run"], env=os.environ | {"PATH": path}, check=True)

    rebuilt = pyvista.PVDReader(tmp_path / "run/rebuilt.pvd")
    solved = pyvista.POpenFOAMReader(tmp_path / "run/case/system/controlDict")
    np.testing.assert_allclose(rebuilt.time_values, np.arange(90.25, 110.1, 0.25))
    times = rebuilt.time_values[::4]
    truth = velocities(solved, times, "internalMesh")
    error = np.linalg.norm(velocities(rebuilt, times, 0) - truth)
    assert error < 0.02 * np.linalg.norm(truth - truth.mean(0))
