"""VTK series, and what all meshes share: volumes, topology and finding cells."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from fullfield.io.fields.formats import open_field, write_field
from fullfield.messages import FullfieldError

pv = pytest.importorskip("pyvista")
from fullfield.io.fields import vtk  # noqa: E402
from fullfield.io.fields.mesh import locate_in_cells  # noqa: E402

X, Y, Z = np.array([0, 1, 3, 7.0]), np.array([0, 2, 3.0]), np.array([0, 1.0])


def linear(points):
    return points @ [1.0, 10.0, 100.0]


def box(time=0.0, on="cells", kind="hexahedra"):
    grid = pv.RectilinearGrid(X, Y, Z)
    if kind != "grid":
        grid = grid.cast_to_unstructured_grid()
    if kind == "tetrahedra":
        grid = grid.triangulate()
    if kind == "polyhedra":
        cells = [
            [6, *(n for face in cell.faces for n in (4, *np.array(face.point_ids)[[0, 1, 3, 2]]))]
            for cell in grid.cell
        ]
        grid = pv.UnstructuredGrid(np.ravel([[31, *cell] for cell in cells]), [42] * len(cells), grid.points)
    places, data = (
        (grid.cell_centers().points, grid.cell_data) if on == "cells" else (grid.points, grid.point_data)
    )
    data["p"], data["U"] = linear(places) + time, places * (1 + time)
    return grid


def positions(ds):
    return np.stack([ds.x, ds.y, ds.z], -1)


def write_series(folder, meshes, suffix=".vtu"):
    entries = ""
    for n, (time, mesh) in enumerate(meshes.items()):
        mesh.save(folder / f"f{n}{suffix}")
        entries += f'<DataSet timestep="{time}" part="0" file="f{n}{suffix}"/>'
    (folder / "a.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    return folder / "a.pvd"


@pytest.mark.parametrize("kind", ["hexahedra", "tetrahedra", "polyhedra"])
@pytest.mark.parametrize("on", ["cells", "points"])
def test_a_series_comes_in_with_volumes_and_goes_out_on_the_same_mesh(tmp_path, on, kind):
    ds = open_field(write_series(tmp_path, {time: box(time, on, kind) for time in (10, 1e-5, 2)}))
    np.testing.assert_allclose(ds.p, np.add.outer([1e-5, 2, 10], linear(positions(ds))))
    np.testing.assert_allclose(ds.volume.sum(), 21)
    np.testing.assert_allclose(ds.x @ ds.volume / 21, 3.5)
    write_field(ds, tmp_path / "kept.nc")  # as a model keeps it
    write_field(open_field(tmp_path / "kept.nc"), tmp_path / "out & about.pvd")
    reader = pv.get_reader(tmp_path / "out & about.pvd")
    assert reader.time_values == [1e-5, 2, 10]
    reader.set_active_time_value(2)
    written, original = reader.read()[0], box(2, on, kind)
    for name in ("cell_connectivity", "celltypes", "points", "volume"):
        np.testing.assert_array_equal(getattr(written, name), getattr(original, name))
    np.testing.assert_array_equal(written["U"], original["U"])


@pytest.mark.parametrize("on", ["cells", "points"])
def test_a_grid_stays_a_grid_even_when_cropped_and_flipped(tmp_path, on):
    ds = open_field(write_series(tmp_path, {0: box(0, on, "grid")}, ".vtr"))
    assert ds.p.dims == ("time", "z", "y", "x")
    np.testing.assert_allclose(ds.p[0], 100 * ds.z + 10 * ds.y + ds.x)
    if on == "cells":
        np.testing.assert_allclose(ds.volume[0], np.outer(np.diff(Y), np.diff(X)))
    write_field(ds.isel(x=slice(None, 0, -1)).transpose("x", ...), tmp_path / "out.pvd")
    written = pv.read(tmp_path / "out.pvd")[0]
    np.testing.assert_array_equal(written.x, X[1:])
    np.testing.assert_allclose(
        written["p"], linear((written.cell_centers() if on == "cells" else written).points)
    )


@pytest.mark.parametrize("suffix", [".vti", ".vtk"])
def test_loose_files_take_their_own_times_or_else_their_order(tmp_path, suffix):
    for own, expected in ((False, [1, 2, 10]), (True, [10, 2, 1])):
        for number in (1, 2, 10):
            image = pv.ImageData(dimensions=(3, 2, 1), spacing=(0.5, 2, 1), origin=(1, 0, 4))
            image["T"], image["vtkValidPointMask"] = np.full(6, float(number)), np.int8([0, 1, 1, 1, 1, 1])
            if own:
                image.field_data["TimeValue"] = [1 / number]
            image.save(tmp_path / f"f{number}{suffix}")
        ds = open_field(tmp_path)
        assert ds["T"][:, 1, 1].values.tolist() == expected
        assert ds.time.values.tolist() == ([0.1, 0.5, 1] if own else [0, 1, 2])
        assert (ds.x.values.tolist(), ds.z, ds["T"].isnull().sum()) == ([1, 1.5, 2], 4, 3)
    files = [{"name": f"f{number}{suffix}", "time": number} for number in (10, 2)]
    (tmp_path / "a.series").write_text(json.dumps({"files": files}))
    assert open_field(tmp_path)["T"][:, 1, 1].values.tolist() == [2, 10]


def test_a_field_on_both_cells_and_points_counts_once(tmp_path):
    mesh = box()
    mesh.point_data["p"], mesh.point_data["T"] = np.zeros(mesh.n_points), linear(mesh.points)
    mesh.cell_data["cellID"] = np.arange(mesh.n_cells)
    mesh.save(tmp_path / "a.vtu")
    ds = open_field(tmp_path / "a.vtu")
    assert (sorted(ds), ds.Ux.vector) == (["T", "Ux", "Uy", "Uz", "p"], "U")
    np.testing.assert_allclose([ds.p, ds["T"]], [linear(positions(ds))] * 2)


def test_blocks_are_joined_without_their_boundaries_or_repeated_points(tmp_path):
    mesh = box(on="points")
    wall = pv.Plane()
    pv.MultiBlock([mesh.extract_cells([0, 1, 2]), mesh.extract_cells([3, 4, 5]), wall]).save(
        tmp_path / "a.vtm"
    )
    ds = open_field(tmp_path / "a.vtm")
    assert (ds.sizes["point"], ds.volume.sum()) == (mesh.n_points, pytest.approx(21))
    np.testing.assert_allclose(ds.p, linear(positions(ds)))


def test_another_order_is_matched_but_another_mesh_is_refused(tmp_path):
    shuffled = pv.merge([box(1).extract_cells(n) for n in (3, 0, 5, 1, 4, 2)], merge_points=False)
    meshes = {0: box(), 1: shuffled, 2: box(2).translate((0.01, 0, 0)), 3: box(3, kind="tetrahedra")}
    ds = open_field(write_series(tmp_path, meshes))
    np.testing.assert_allclose(ds.p[1], ds.p[0] + 1)
    for index in (2, 3):
        with pytest.raises(FullfieldError, match=rf"f{index}\.vtu.*another mesh"):
            ds.isel(time=index).load()


def test_each_file_is_read_once_from_any_thread_or_process(tmp_path, monkeypatch):
    ds, reads, read_file = (
        open_field(write_series(tmp_path, {t: box(t) for t in range(6)})),
        [],
        vtk.read_file,
    )
    monkeypatch.setattr(vtk, "read_file", lambda path: reads.append(path.name) or read_file(path))
    ds.isel(time=slice(2, 4)).load()
    ds[["Ux", "p"]].isel(time=[5], point=[0, 3]).load()
    assert reads == ["f2.vtu", "f3.vtu", "f5.vtu"]
    assert ds.p.encoding["preferred_chunks"] == {"time": 1, "point": 6}
    copy = pickle.loads(pickle.dumps(ds))
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda n: copy.isel(time=n % 6).load(), range(24)))
    assert [float(part.p[0] - ds.p[0, 0]) for part in parts] == [n % 6 for n in range(24)]
    xr.testing.assert_equal(copy.chunk(time=2).compute(), ds)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_a_cut_or_absent_snapshot_is_named_and_vtk_stays_quiet(tmp_path, suffix, capfd):
    index = write_series(tmp_path, {0: box(), 1: box(1)}, suffix)
    second = tmp_path / f"f1{suffix}"
    content = second.read_bytes()
    for length in (0, 40, len(content) // 2, len(content) - 70):
        second.write_bytes(content[:length])
        with pytest.raises(FullfieldError, match=second.name):
            open_field(index).load()
    second.unlink()
    with pytest.raises(FullfieldError, match=second.name):
        open_field(index)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["hexahedra", "tetrahedra", "polyhedra"])
def test_positions_get_the_weights_that_reproduce_a_linear_field(tmp_path, kind):
    box(on="points", kind=kind).save(tmp_path / "a.vtu")
    ds = open_field(tmp_path / "a.vtu")
    ds = ds.isel(point=np.flatnonzero(ds.x.values >= 1)[::-1])
    wanted = np.random.default_rng(0).uniform([1, 0, 0], [7, 3, 1], (20, 3))
    points, shares, outside = locate_in_cells(ds.coords.to_dataset(), wanted)
    np.testing.assert_allclose((ds.p.values[points] * shares).sum(1), linear(wanted), rtol=1e-5)
    assert not outside.any()


@pytest.mark.parametrize("kind", ["hexahedra", "polyhedra"])
def test_positions_find_their_cell_or_the_closest(tmp_path, kind):
    box(kind=kind).save(tmp_path / "a.vtu")
    ds = open_field(tmp_path / "a.vtu")
    ds = ds.isel(point=ds.x.values > 1)
    wanted = [[3.1, 0.1, 0.5], [7 + 1e-12, 2.5, 0.5], [27, 1, 0.5], [0.5, 1, 0.5]]
    points, shares, outside = locate_in_cells(ds.coords.to_dataset(), np.array(wanted))
    np.testing.assert_allclose(ds.x[points[:, 0]], [5, 5, 5, 2])  # the first is nearer to the centre at 2
    np.testing.assert_allclose([outside, shares[:, 0]], [[0, 0, 10, 0.25], [1] * 4], atol=1e-9)


@pytest.mark.parametrize(("on", "kept"), [("cells", [4, 1, 2]), ("points", [0, 1, 4, 5, 12, 13, 16, 17, 23])])
def test_a_cropped_mesh_is_written_with_its_values_in_place(tmp_path, on, kept):
    box(on=on).save(tmp_path / "a.vtu")
    ds = open_field(tmp_path / "a.vtu").isel(point=kept)
    write_field(ds, tmp_path / "out.pvd")
    written = pv.read(tmp_path / "out.pvd")[0]
    np.testing.assert_allclose(
        written["p"], linear((written.cell_centers() if on == "cells" else written).points)
    )
    xr.testing.assert_equal(open_field(tmp_path / "out.pvd"), ds)


def test_a_missing_extra_gives_the_install_command(tmp_path):
    (tmp_path / "a.vtu").write_text("<VTKFile/>")
    script = "import sys; sys.modules['pyvista'] = None; import fullfield; fullfield.open('a.vtu')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.strip().endswith('pip install ".[cfd]"')


@pytest.mark.parametrize("name", ["TIME", "Time", "time"])
def test_a_files_time_may_be_in_any_letter_case(tmp_path, name):
    for number, time in enumerate((5, 5.25)):
        image = pv.ImageData(dimensions=(3, 2, 1))
        image["p"], image.field_data[name] = np.arange(6.0), [time]
        image.save(tmp_path / f"f{number}.vti")
    assert open_field(tmp_path).time.values.tolist() == [5, 5.25]
