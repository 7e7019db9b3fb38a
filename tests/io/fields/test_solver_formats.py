"""The formats that VTK reads for us, and those that nobody does."""

import pickle

import numpy as np
import pytest
from solver_files import write_cgns, write_fluent, write_with_vtk, write_xdmf

import fullfield as ff

pytest.importorskip("pyvista")
TIMES = [0.5, 0.75, 2.0]
Y, X = np.mgrid[:2, :3] + 0.5
FIELDS = {"SV_P": np.add.outer(TIMES, X), "SV_T": np.multiply.outer(TIMES, Y)}
WRITERS = {
    "a.xdmf": write_xdmf,
    "a.cgns": write_cgns,
    "a.exo": write_with_vtk,
    "a.vtkhdf": write_with_vtk,
    "a.hdf": write_with_vtk,
    "a.cas.h5": write_fluent,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_gives_its_times_and_values_as_a_file_or_a_folder(tmp_path, name, capfd):
    for source in (WRITERS[name](tmp_path / name, TIMES, FIELDS), tmp_path):
        capfd.readouterr()
        ds = pickle.loads(pickle.dumps(ff.open(source))).load()
        assert (ds.time.values.tolist(), ds.SV_P.size, sorted(ds)) == (TIMES, 18, list(FIELDS))
        assert abs(ds.SV_P - ds.time - ds.x).max() == abs(ds.SV_T - ds.time * ds.y).max() == 0
        assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_named(tmp_path, name):
    path = WRITERS[name](tmp_path / name, TIMES, FIELDS)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ff.FullfieldError, match="cut short"):
        ff.open(path).load()


def test_fluent_data_needs_its_case(tmp_path):
    write_fluent(tmp_path / "a.cas.h5", TIMES, FIELDS).unlink()
    with pytest.raises(ff.FullfieldError, match=r"Fluent data.*cas.h5.*EnSight Gold"):
        ff.info(tmp_path / "a-00001.dat.h5")


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.plt", b"#!TDV112", "Tecplot ASCII"),
        ("a.szplt", b"?", "Tecplot ASCII"),
        ("B0001.vc7", b"?", "Export the vectors"),
        ("gfs.f003", b"GRIB\0\0", "GRIB.*NetCDF"),
    ],
)
def test_other_formats_are_named_with_a_way_to_export_them(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ff.FullfieldError, match=advice):
        ff.open(tmp_path / name)
