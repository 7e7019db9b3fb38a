"""The cylinder example from end to end, with the real solver on a coarse mesh."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fullfield as ff
from fullfield.field import Field
from fullfield.sensors.regions import cells_in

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


def foam(case, *command):
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam", **os.environ, "PWD": str(case)}
    subprocess.run(command, cwd=case, env=environment, check=True, capture_output=True)


@pytest.fixture(scope="module")
def heated_wall(tmp_path_factory):
    if not shutil.which("chtMultiRegionFoam"):
        pytest.skip("OpenFOAM is not installed: chtMultiRegionFoam is not on the PATH")
    pytest.importorskip("pyvista")
    case = shutil.copytree(
        Path(__file__).parent / "cases/heated_wall", tmp_path_factory.mktemp("cht") / "case"
    )
    foam(case, "blockMesh")
    foam(case, "splitMeshRegions", "-cellZones", "-overwrite")
    foam(case, "chtMultiRegionFoam")
    return case


def test_probes_in_the_air_give_the_temperature_of_both_regions(heated_wall, tmp_path):
    import pyvista

    probes = heated_wall / "postProcessing/air"
    model = ff.fit(heated_wall, probes, vars="T", during="2:9")
    ff.write(model.reconstruct(probes, times="9.5:12:0.1"), tmp_path / "field.nc")
    assert ff.score(heated_wall, tmp_path / "field.nc", model=model).error < 2

    solved = pyvista.POpenFOAMReader(heated_wall / "system/controlDict")
    solved.set_active_time_value(11)
    truth = solved.read()["wall"]["internalMesh"].cell_data["T"]
    field = ff.open(tmp_path / "field.nc").sel(time=11, method="nearest")
    assert np.linalg.norm(field["T"][field.region_wall == 1] - truth) < 0.02 * np.linalg.norm(truth - 300)


@pytest.mark.parametrize("handler", ["uncollated", "collated"])
def test_a_decomposed_case_reads_as_the_serial_one(heated_wall, tmp_path, handler):
    case = shutil.copytree(heated_wall, tmp_path / "case")
    foam(case, "decomposePar", "-allRegions", "-time", "1:1.5", "-fileHandler", handler)
    for folder in case.glob("[0-9]*"):
        shutil.rmtree(folder)
    found = ff.open(case)
    expected = ff.open(heated_wall).sel(time=found.time)
    assert found.sizes["time"] == 6 and list(found) == list(expected)
    for name in [*expected, "x", "volume", "patch_inlet", "region_wall"]:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6)
    ours, theirs = (cells_in(Field.of(data).layout, "inlet") for data in (found, expected))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


GRADED = """FoamFile { version 2.0; format ascii; class dictionary; object blockMeshDict; }
vertices ((0 0 0) (1 0 0) (4 2 0) (0 2 0) (0 0 0.5) (1 0 0.5) (4 2 0.5) (0 2 0.5));
blocks (hex (0 1 2 3 4 5 6 7) (5 12 3) simpleGrading (4 9 0.3));
boundary (inlet { type patch; faces ((0 4 7 3)); } slope { type wall; faces ((1 2 6 5)); });
"""


@pytest.mark.skipif(not shutil.which("blockMesh"), reason="OpenFOAM is not installed")
def test_a_patch_of_a_graded_mesh_gives_the_flow_rate(tmp_path):
    pytest.importorskip("pyvista")
    shutil.copytree(Path(__file__).parent / "cases/heated_wall/system", tmp_path / "system")
    (tmp_path / "system/blockMeshDict").write_text(GRADED)
    foam(tmp_path, "blockMesh")
    (tmp_path / "0").mkdir()
    (tmp_path / "0/T").write_text(
        "FoamFile { format ascii; class volScalarField; object T; } internalField uniform 1;"
    )
    data = ff.open(tmp_path)
    layout, speed = Field.of(data).layout, 3 * data.y.values + data.z.values

    points, areas = cells_in(layout, "inlet")
    assert areas.sum() == pytest.approx(2 * 0.5, rel=1e-6)
    assert speed[points] @ areas == pytest.approx(3.25, rel=1e-6)  # ∫∫ (3y + z) dy dz
    assert np.average(speed[points], weights=data.volume[points]) > 1.15 * 3.25  # cells widen with y
    assert cells_in(layout, "slope")[1].sum() == pytest.approx(np.hypot(3, 2) * 0.5, rel=1e-6)
    assert np.unique(data.patch_inlet).tolist() == [0, 1]
