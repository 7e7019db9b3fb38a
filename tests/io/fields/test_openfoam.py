"""OpenFOAM cases, written here as a row of cells so that no solver is needed."""

import gzip
import pickle
import shutil

import numpy as np
import pytest
import xarray as xr

import fullfield as ff
from fullfield.field import Field
from fullfield.io.fields.formats import open_field
from fullfield.io.fields.openfoam import files
from fullfield.io.output import check_output
from fullfield.messages import FullfieldError
from fullfield.sensors.regions import cells_in

pytest.importorskip("pyvista")
EDGES = np.array([0, 1, 3, 6, 10.0])
TIMES = ("0", "1e-05", "2", "10")


def write(path, kind, body, binary=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    form = "binary" if binary else "ascii"
    header = f"FoamFile\n{{\n version 2.0;\n format {form};\n class {kind};\n object {path.name};\n}}\n"
    path.write_bytes(header.encode() + (body if isinstance(body, bytes) else body.encode()))


def listed(values, binary=False):
    values = np.asarray(values)
    if binary:
        return b"\n%d\n(%b)" % (
            len(values),
            values.astype("<f8" if values.dtype.kind == "f" else "<i4").tobytes(),
        )
    rows = (f"({' '.join(map(str, row))})" if values.ndim > 1 else str(row) for row in values)
    return "\n{}\n(\n{}\n)".format(len(values), "\n".join(rows)).encode()


def write_mesh(folder, edges, binary=False):
    n = len(edges) - 1
    points = [[x, y, z] for x in edges for y, z in ((0, 0), (1, 0), (1, 1), (0, 1))]
    across = [[4 * i + k for k in range(4)] for i in range(n + 1)]
    sides = [
        [4 * i + k, 4 * i + (k + 1) % 4, 4 * i + 4 + (k + 1) % 4, 4 * i + 4 + k]
        for i in range(n)
        for k in range(4)
    ]
    faces = [*across[1:n], across[0][::-1], across[n], *sides]
    owner = [*range(n - 1), 0, n - 1, *np.repeat(range(n), 4)]
    write(folder / "points", "vectorField", listed(points, binary), binary)
    write(folder / "faces", "faceList", listed(faces).replace(b"\n(", b"\n4(").replace(b"\n4(", b"\n(", 1))
    write(folder / "owner", "labelList", listed(owner, binary), binary)
    write(folder / "neighbour", "labelList", listed(range(1, n), binary), binary)
    patches = {"inlet": (1, n - 1), "outlet": (1, n), "walls": (4 * n, n + 1)}
    entries = (
        f"{name} {{ type patch; nFaces {size}; startFace {at}; }}" for name, (size, at) in patches.items()
    )
    write(folder / "boundary", "polyBoundaryMesh", f"3({' '.join(entries)})")


def write_field_file(path, values, binary=False):
    kind, powers = ("vector", "0 1 -1") if np.ndim(values) > 1 else ("scalar", "0 2 -2")
    walls = " ".join(f"{name} {{ type zeroGradient; }}" for name in ("inlet", "outlet", "walls"))
    start = f"dimensions [{powers} 0 0 0 0];\ninternalField nonuniform List<{kind}> ".encode()
    body = start + listed(values, binary) + f";\nboundaryField {{ {walls} }}\n".encode()
    write(path, f"vol{kind.title()}Field", body, binary)


def write_case(case, binary=False, decomposed=False):
    write(case / "system/controlDict", "dictionary", "deltaT 1; writeControl timeStep; writeInterval 1;")
    parts = {"processor0": (2, 4), "processor1": (0, 2)} if decomposed else {"": (0, 4)}
    for name, (low, high) in parts.items():
        edges = EDGES[low : high + 1]
        write_mesh(case / name / "constant/polyMesh", edges, binary)
        if decomposed:
            addresses = listed(range(low, high), binary)
            write(case / name / "constant/polyMesh/cellProcAddressing", "labelList", addresses, binary)
        x = (edges[1:] + edges[:-1]) / 2
        for time in TIMES:
            write_field_file(case / name / time / "p", x + float(time), binary)
            write_field_file(case / name / time / "U", np.outer(x, [1, float(time), 0]), binary)
    write_field_file(case / "0.orig/p", np.full(4, -1.0))
    return case


@pytest.mark.parametrize(
    ("scheme", "steady"),
    [
        ("default steadyState;", True),
        ("/* default steadyState; */ default Euler;", False),
        ("default localEuler;", True),
    ],
)
def test_a_steady_case_gives_its_last_iteration_alone(tmp_path, caplog, scheme, steady):
    write(write_case(tmp_path) / "system/fvSchemes", "dictionary", f"ddtSchemes\n{{\n {scheme}\n}}\n")
    assert open_field(tmp_path).time.values.tolist() == ([10] if steady else [0, 1e-5, 2, 10])
    assert ("only the last" in caplog.text) == steady


@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_every_form_of_a_case_gives_the_same_field(tmp_path, binary, decomposed):
    before = sorted(write_case(tmp_path, binary, decomposed).rglob("*"))
    ds = pickle.loads(pickle.dumps(open_field(tmp_path)))
    times, x = [0, 1e-5, 2, 10], [0.5, 2, 4.5, 8]
    assert (ds.time.values.tolist(), ds.x.values.tolist(), list(ds)) == (times, x, ["Ux", "Uy", "Uz", "p"])
    np.testing.assert_allclose(ds.p, np.add.outer(times, x), rtol=1e-6)
    np.testing.assert_allclose(ds.Uy, np.outer(times, x), rtol=1e-6)
    np.testing.assert_allclose(ds.volume, np.diff(EDGES))
    assert (ds.Ux.attrs, ds.p.units) == ({"vector": "U", "units": "m s-1"}, "m2 s-2")
    assert ds.patch_outlet.values.tolist() == [0, decomposed, 0, 1]  # each part here has an outlet
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_patch_has_the_areas_of_its_faces_after_a_crop_or_a_copy_too(tmp_path, decomposed):
    case = write_case(tmp_path / "case", decomposed=decomposed)
    for name in ("copy.nc", "copy.pvd"):
        ff.write(ff.open(case), tmp_path / name)
    for source in (case, tmp_path / "copy.nc", tmp_path / "copy.pvd"):
        points, areas = cells_in(Field.of(ff.open(source, crop="x=1:")).layout, "Walls")
        assert points.tolist() == [0, 1, 2]
        np.testing.assert_allclose(areas, 4 * np.diff(EDGES)[1:])  # four unit sides to each cell


def test_a_case_opens_by_its_stub_and_with_compressed_fields(tmp_path):
    expected = open_field(write_case(tmp_path)).load()
    for file in list(tmp_path.glob("*/p")):
        file.with_suffix(".gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    (tmp_path / "a.foam").touch()
    for path in ("a.foam", "system/controlDict"):
        xr.testing.assert_identical(open_field(tmp_path / path), expected)
    check_output(tmp_path / "out.nc", [tmp_path])
    with pytest.raises(FullfieldError, match="overwrite"):
        check_output(tmp_path / "2/U", [tmp_path / "a.foam"])


def test_a_field_that_time_zero_lacks_is_kept_and_named(tmp_path, caplog):
    (write_case(tmp_path) / "0/p").unlink()
    assert open_field(tmp_path).p.shape == (3, 4)
    assert "left out time 0, which has no readable p" in caplog.text


def test_fields_that_the_reader_drops_or_few_times_have_are_named(tmp_path, caplog, capfd):
    write_field_file(write_case(tmp_path) / "10/pMean", np.ones(4))
    for time in TIMES:
        write(tmp_path / time / "T", "volScalarField", '#include "<constant>/absent"\ninternalField $T;')
    assert list(open_field(tmp_path).load()) == ["Ux", "Uy", "Uz", "p"]
    assert "cannot read T" in caplog.text and "left out pMean" in caplog.text
    assert "ERR" not in capfd.readouterr().err


@pytest.mark.parametrize("binary", [False, True])
def test_a_cut_field_is_named_with_its_time(tmp_path, binary):
    file = write_case(tmp_path, binary) / "2/p"
    file.write_bytes(file.read_bytes().partition(b")")[0][:-6])
    ds = open_field(tmp_path)
    assert ds.Ux.values.shape == (4, 4)
    with pytest.raises(FullfieldError, match="time 2 lacks p"):
        ds.p.load()


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("headed", [False, True])
def test_a_collated_case_reads_as_the_uncollated_one(tmp_path, binary, headed):
    expected = open_field(write_case(tmp_path, binary, decomposed=True)).load()
    for file in [file for file in (tmp_path / "processor0").rglob("*") if file.is_file()]:
        name = file.relative_to(tmp_path / "processor0")
        first, second = file.read_bytes(), (tmp_path / "processor1" / name).read_bytes()
        second = second if headed else second.partition(b"}")[2]
        body = b"".join(b"\n// Processor%d\n%d\n(%b)" % (n, len(b), b) for n, b in enumerate([first, second]))
        write(tmp_path / "processors2" / name, "decomposedBlockData", body, True)
    for rank in ("processor0", "processor1"):
        shutil.rmtree(tmp_path / rank)
    xr.testing.assert_identical(open_field(tmp_path), expected)


def test_a_field_is_the_file_with_its_name(tmp_path):
    original = write_case(tmp_path) / "0/p"
    content = original.read_bytes()
    write_field_file(original, np.zeros(4))
    original.rename(tmp_path / "0/p.orig")
    original.write_bytes(content)
    ds = open_field(tmp_path)
    assert list(ds) == ["Ux", "Uy", "Uz", "p"] and ds.p[0].values.tolist() == [0.5, 2, 4.5, 8]


@pytest.mark.parametrize(
    ("dimensions", "unit"), [("velocity", "m s-1"), ("m/s", "m/s"), ("", "1"), ("length/time", "(m)/(s)")]
)
def test_named_dimensions_and_plain_macros_are_read(tmp_path, dimensions, unit):
    (write_case(tmp_path) / "0/start").write_text("speed 3; // internalField\nflow ($speed 0 -1);")
    for time in TIMES:
        body = f'#include "../0/start"\ndimensions [{dimensions}];\n/* internalField 1; */'
        write(tmp_path / time / "U", "volVectorField", body + "internalField uniform $flow;")
    ds = open_field(tmp_path)
    assert (ds.Ux.units, ds.x.units) == (unit, "m")
    assert (ds.Ux == 3).all() and (ds.Uz == -1).all()


def test_a_long_list_reads_as_a_short_one(tmp_path, monkeypatch):
    expected = open_field(write_case(tmp_path)).load()
    monkeypatch.setattr(files, "_SHORT_BYTES", 0)
    xr.testing.assert_identical(open_field(tmp_path), expected)


def test_symmetric_tensors_keep_their_components(tmp_path):
    for time in TIMES:
        body = "internalField nonuniform List<symmTensor> 4{(11 12 13 22 23 33)};"
        write(write_case(tmp_path) / time / "R", "volSymmTensorField", body)
    ds = open_field(tmp_path)
    found = {name: int(ds[name][1, 1]) for name in ds if name.startswith("R")}
    assert found == {"Rxx": 11, "Rxy": 12, "Rxz": 13, "Ryy": 22, "Ryz": 23, "Rzz": 33}


def test_wide_labels_are_found_where_no_header_states_them(tmp_path):
    mesh = write_case(tmp_path, binary=True) / "constant/polyMesh"
    for name, cells in {"owner": [0, 1, 2, 0, 3, *np.repeat(range(4), 4)], "neighbour": [1, 2, 3]}.items():
        write(mesh / name, "labelList", b"%d(%b)" % (len(cells), np.array(cells, "<i8").tobytes()), True)
    np.testing.assert_allclose(open_field(tmp_path).volume, np.diff(EDGES))


def test_regions_are_joined_or_read_alone(tmp_path, caplog):
    write(tmp_path / "system/controlDict", "dictionary", "")
    write_mesh(tmp_path / "constant/polyMesh", EDGES)  # left by splitMeshRegions
    write_field_file(tmp_path / "0/T", np.zeros(4))
    for region, edges in {"air": EDGES[:4], "wall": EDGES[3:]}.items():
        write_mesh(tmp_path / "constant" / region / "polyMesh", edges)
        for time in (1, 2):
            write_field_file(tmp_path / str(time) / region / "T", time + edges[1:])
            write_field_file(tmp_path / str(time) / "air/U", np.ones((3, 3)))
    ds = open_field(tmp_path)
    assert ds["T"].values.tolist() == [[2, 4, 7, 11], [3, 5, 8, 12]] and "air, wall" in caplog.text
    assert ds.Ux[0].isnull().values.tolist() == ds.region_wall.values.tolist() == [0, 0, 0, 1]
    wall = open_field(tmp_path / "constant/wall")
    assert list(wall) == ["T"] and wall["T"].values.tolist() == [[11], [12]]


def test_a_moving_mesh_is_refused(tmp_path):
    write_mesh(write_case(tmp_path) / "10/polyMesh", EDGES * 1.01)
    with pytest.raises(FullfieldError, match="time 10 has another mesh"):
        open_field(tmp_path).load()


@pytest.mark.parametrize(
    ("decomposed", "lost", "message"),
    [
        (False, ["constant"], "polyMesh"),
        (False, TIMES, "no time folders"),
        (True, ["processor1"], "processor"),
    ],
)
def test_an_incomplete_case_is_refused(tmp_path, decomposed, lost, message):
    write_case(tmp_path, decomposed=decomposed)
    for name in lost:
        shutil.rmtree(tmp_path / name)
    with pytest.raises(FullfieldError, match=message):
        open_field(tmp_path)
