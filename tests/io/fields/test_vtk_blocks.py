"""Blocks, pieces, blanking and sampled surfaces: nothing vanishes, and nothing hidden is data."""

import numpy as np
import pytest

import fullfield as ff

pv = pytest.importorskip("pyvista")
from vtkmodules import vtkCommonDataModel, vtkIOParallelXML, vtkIOXML  # noqa: E402


def block(start, *names):
    grid = pv.ImageData(dimensions=(3, 2, 2), origin=(start, 0, 0)).cast_to_unstructured_grid()
    for name in names:
        grid.cell_data[name] = start + np.arange(2.0)
    return grid


def save(writer, data, path):
    writer.SetInputData(data)
    writer.SetFileName(str(path))
    writer.Write()
    return path


def test_a_field_that_only_some_blocks_have_is_missing_in_the_others(tmp_path, caplog):
    solid = block(2, "T")
    solid["T"] = solid["T"].astype(np.float32)
    pv.MultiBlock([block(0, "T", "p"), solid]).save(tmp_path / "a.vtm")
    ds = ff.open(tmp_path / "a.vtm")
    np.testing.assert_array_equal([ds["T"], ds.p], [[0, 1, 2, 3], [0, 1, np.nan, np.nan]])
    assert "only some blocks have p" in caplog.text


def test_pieces_groups_and_a_part_for_each_field_are_all_read(tmp_path):
    pieces, blocks = vtkCommonDataModel.vtkMultiPieceDataSet(), vtkCommonDataModel.vtkMultiBlockDataSet()
    pieces.SetPiece(0, block(2, "p"))
    blocks.SetBlock(0, block(0, "p"))
    blocks.SetBlock(1, pieces)
    path = save(vtkIOXML.vtkXMLMultiBlockDataWriter(), blocks, tmp_path / "a.vtm")
    assert ff.open(path).p.values.tolist() == [0, 1, 2, 3]

    entries = ""
    for n, (start, name) in enumerate([(0, "p"), (2, "p"), (0, "T"), (2, "T")]):
        block(start, name).save(tmp_path / f"{n}.vtu")
        entries += f'<DataSet timestep="0" group="g{n}" part="0" file="{n}.vtu"/>'
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    ds = ff.open(tmp_path / "a.pvd")
    assert ds.p.values.tolist() == ds["T"].values.tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("shear", [0, 0.1])
@pytest.mark.parametrize(
    ("values_on", "hidden", "missing"),
    [("cell", "cell", [0]), ("point", "point", [0]), ("cell", "point", [0]), ("point", "cell", [0])],
)
def test_what_is_blanked_is_missing(tmp_path, shear, values_on, hidden, missing):
    x, y, z = np.meshgrid([0, 1, 2, 3.0], [0, 1, 2.0], [0.0], indexing="ij")
    grid = pv.StructuredGrid(x + shear * y, y, z)
    getattr(grid, f"{values_on}_data")["p"] = np.ones(getattr(grid, f"n_{values_on}s"))
    marks = np.zeros(getattr(grid, f"n_{hidden}s"), np.uint8)
    marks[0] = {"cell": 32, "point": 2}[hidden]
    getattr(grid, f"{hidden}_data")["vtkGhostType"] = marks
    grid.save(tmp_path / "a.vts")
    assert np.flatnonzero(ff.open(tmp_path / "a.vts").p.isnull()).tolist() == missing


def test_ghost_cells_are_no_data(tmp_path):
    grid = pv.ImageData(dimensions=(4, 2, 2))
    grid.cell_data.update({"p": np.array([1, 2, 777.0]), "vtkGhostType": np.uint8([0, 0, 1])})
    grid.save(tmp_path / "a.vti")
    np.testing.assert_array_equal(ff.open(tmp_path / "a.vti").p.values.ravel(), [1, 2, np.nan])
    pv.MultiBlock([grid, block(2, "p")]).save(tmp_path / "a.vtm")
    assert ff.open(tmp_path / "a.vtm").p.values.tolist() == [1, 2, 2, 3]


def test_a_variable_named_like_a_coordinate_is_kept_unless_it_repeats_it(tmp_path, caplog):
    grid = pv.ImageData(dimensions=(3, 2, 1))
    grid.point_data.update({"z": np.arange(6.0), "x": grid.points[:, 0]})
    grid.save(tmp_path / "a.vti")
    ds = ff.open(tmp_path / "a.vti")
    assert list(ds) == ["z_field"] and ds.z_field.values.ravel().tolist() == list(range(6))
    assert "left out x, which repeats" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "kind", "cast"),
    [
        ("pvti", "ImageData", lambda grid: grid),
        ("pvtr", "RectilinearGrid", lambda grid: grid.cast_to_rectilinear_grid()),
        ("pvts", "StructuredGrid", lambda grid: grid.cast_to_structured_grid()),
        ("pvtp", "PolyData", lambda grid: pv.PolyData(grid.points)),
    ],
)
def test_parallel_files_are_read_from_their_folder(tmp_path, suffix, kind, cast):
    grid = cast(pv.ImageData(dimensions=(3, 2, 2)))
    grid["p"] = 1.0 * grid.points[:, 0]
    save(getattr(vtkIOParallelXML, f"vtkXMLP{kind}Writer")(), grid, tmp_path / f"a.{suffix}")
    ds = ff.open(tmp_path)
    assert ds.p.size == 12 and (ds.p == ds.x).all()


def write_surfaces(folder, name, field, values):
    for time in ("0.05", "0.2", "10"):
        (folder / time).mkdir(exist_ok=True, parents=True)
        (folder / time / f"{field}_{name}.vtk").write_text(
            "# vtk DataFile Version 2.0\nsampleSurface\nASCII\nDATASET POLYDATA\n"
            "POINTS 3 float\n0 0 0 1 0 0 1 1 0\nPOLYGONS 1 4\n3 0 1 2\nCELL_DATA 1\nFIELD attributes 1\n"
            f"{field} {len(values.split())} 1 float\n{values.format(time)}\n"
        )


def test_sampled_surfaces_take_their_times_from_folders_and_keep_openfoams_order(tmp_path):
    write_surfaces(tmp_path, "plane", "p", "{}")
    write_surfaces(tmp_path, "plane", "R", "11 12 13 22 23 33")
    ds = ff.open(tmp_path)
    np.testing.assert_allclose([ds.time, ds.p[:, 0]], [[0.05, 0.2, 10]] * 2)
    assert [int(ds[name][0, 0]) for name in ("Rxy", "Rxz", "Ryy", "Rzz")] == [12, 13, 22, 33]
    write_surfaces(tmp_path, "wall", "p", "1")
    with pytest.raises(ff.FullfieldError, match="one surface"):
        ff.open(tmp_path)
    assert ff.open(tmp_path / "*/p_wall.vtk").time.values.tolist() == [0.05, 0.2, 10]
