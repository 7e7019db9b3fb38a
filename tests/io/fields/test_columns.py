"""Fields in text: PIV exports, Tecplot and point clouds."""

import pickle

import numpy as np
import pytest
import xarray as xr

from fullfield.io.fields import columns
from fullfield.io.fields.formats import open_field
from fullfield.messages import FullfieldError

# Rows run from the top down, as PIV programs write them. The second vector is bad.
ROWS = [(x, y, x + 0.5, y - 0.25) for y in (-1.5, -3.0) for x in (1.0, 2.5, 4.0)]
X, Y, U, V = np.transpose(ROWS)


def table(separator=" ", flags=None, rows=ROWS):
    extra = [[flags[n == 1]] if flags else [] for n in range(len(rows))]
    return "".join(
        separator.join(map(str, [*row, *more])) + "\n" for row, more in zip(rows, extra, strict=True)
    )


def words(*arrays):
    return " ".join(map(str, np.concatenate(arrays))) + "\n"


ZEROED = [ROWS[0], (2.5, -1.5, 0, "-0"), *ROWS[2:]]
PIV = {
    "insight.vec": 'TITLE="C:\\zone 1\\" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", DATASETAUXDATA '
    'LengthUnit="mm" ZONE I=3, J=2, F=POINT\n' + table(", ", (1, -1)),
    "davis8.txt": '#DaVis 8.1.6 2D-vector 32 3 2 "position" "mm" "position" "mm" "velocity" "m/s"\n'
    + table("\t", rows=ZEROED).replace(".", ","),
    "davis10.txt": '#DaVis 10.x 2C vector field 4 2 3 "x [mm]";"y [mm]";"Vx [m/s]";"Vy [m/s]"\n'
    + table(";", rows=ZEROED),
    "davis.dat": 'TITLE = "B1"\nVARIABLES = "x [mm]", "y [mm]", "u [m/s]", "v [m/s]", "isValid"\n'
    'ZONE T="Frame 0", I=3, J=2\n' + table(" ", (1, 0)),
    "openpiv.txt": "# x\ty\tu\tv\tflags\n" + table("\t", (0, 1)),
    "early openpiv.txt": table("  ", (0, 1)),
    "ones are good.txt": table("  ", (1, 0), ZEROED),
}
CLOUD = [(0.5, 0.0, 1.5, 300.5), (1.25, 1.0, 2.5, 301.5), (2.5, 0.5, "1.79769313486232e+308", 302.5)]
CLOUDS = {
    "plain": "x,y,Ux,T\n" + table(",", rows=CLOUD),
    "star": '"X (m)","Y (m)","U[i] (m/s)","T (K)"\n' + table(",", rows=CLOUD),
    "paraview": '"Points:0","Points:1","U:0","T"\n' + table(",", rows=CLOUD).rstrip(),
    "german": "Lauf 3\nx;y;Ux;T\nm;m;m/s;°C\n\n"
    + table(";", rows=CLOUD).replace(".", ",").replace("\n", ";\r\n"),
    "fluent": "nodenumber x-coordinate y-coordinate Ux T\n" + table(rows=[(7, *row) for row in CLOUD]),
    "cfd-post": "[Name]\nPlane 1\n\n[Data]\nX [ m ], Y [ m ], Ux [ m s^-1 ], T [ K ]\n"
    + table(", ", rows=CLOUD),
    "pandas": ",x,y,Ux,T,zone\n"
    + table(",", rows=[(0, *row, "fluid") for row in CLOUD]).replace(CLOUD[2][2], ""),
}
HEAD = 'VARIABLES = "x" "y"\n"u" "v"\n'
TECPLOT = {
    "point": "# a comment\nvariables=x,y,u,v\nzone i=3 j=2\n" + table(),
    "wrapped": HEAD + "ZONE I=3, J=2, DATAPACKING=POINT\n" + words(*ROWS[:4]) + words(*ROWS[4:]),
    "block": HEAD
    + 'ZONE T="a"\n I=3, J=2, K=1, ZONETYPE=Ordered\n DATAPACKING=BLOCK\n DT=(SINGLE SINGLE)\n'
    + words(X, Y, U, V),
    "fortran": HEAD
    + "ZONE I=3, J=2, F=BLOCK\n"
    + words(X)
    + "3*-1.5D+00, 3*-0.3d1\n"
    + words(U, V)
    + 'TEXT X=1, T="a"\n',
    "unsized": HEAD + table(),
}
QUADS = "ZONE N=6, E=2, ZONETYPE=FEQUADRILATERAL, DATAPACKING=BLOCK, VARLOCATION=([3-4]=CELLCENTERED), "
ELEMENTS = (
    HEAD
    + QUADS
    + "SOLUTIONTIME=1\n"
    + words(X, Y)
    + "1 2\n3 4\n1 2 5 4\n2 3 6 5\n"
    + QUADS
    + "SOLUTIONTIME=0.5\n"
    "VARSHARELIST=([1,2]=1), CONNECTIVITYSHAREZONE=1\n5 6 7 8\n"
)


def opened(folder, text, name="a.dat", encoding="utf-8", **options):
    (folder / name).write_bytes(text.encode(encoding))
    return open_field(folder / name, **options)


def assert_is_the_grid(ds, missing):
    assert (list(ds), ds.x.values.tolist(), ds.y.values.tolist()) == (["u", "v"], [1, 2.5, 4], [-3, -1.5])
    u, v = np.meshgrid(ds.x + 0.5, ds.y - 0.25)
    if missing:
        u[1, 1] = v[1, 1] = np.nan
    np.testing.assert_array_equal([ds.u, ds.v], [u, v])


@pytest.mark.parametrize("name", PIV)
def test_piv_text_gives_a_grid_with_flagged_vectors_missing(tmp_path, name):
    ds = opened(tmp_path, PIV[name].replace("\n", "\r\n"), name)
    assert_is_the_grid(ds, missing=True)
    assert "mm" not in PIV[name] or (ds.x.units, ds.v.units) == ("mm", "m/s")


@pytest.mark.parametrize("name", TECPLOT)
def test_every_packing_of_tecplot_gives_the_same_grid(tmp_path, name):
    assert_is_the_grid(opened(tmp_path, TECPLOT[name]), missing=False)


def test_signal_to_noise_and_unknown_codes_hide_nothing(tmp_path, caplog):
    assert_is_the_grid(opened(tmp_path, table(" ", (51.1, 1.2))), missing=False)
    text = "VARIABLES=x,y,u,v,flag\nZONE I=3, J=2\n" + table(" ", (65568, 67616))
    assert_is_the_grid(opened(tmp_path, text), missing=False)
    assert "codes in flag are not known" in caplog.text


def test_solution_times_order_files_and_zones(tmp_path):
    zones = [
        f"ZONE I=3, J=2, SOLUTIONTIME={t}\n" + table(rows=[(x, y, t, t) for x, y, _, _ in ROWS])
        for t in (10, 0.5, 2)
    ]
    for n, zone in enumerate(zones):
        (tmp_path / f"f{n}.dat").write_text(HEAD + zone)
    files = pickle.loads(pickle.dumps(open_field(tmp_path)))
    assert files.time.values.tolist() == files.u[:, 0, 0].values.tolist() == [0.5, 2, 10]
    assert open_field(tmp_path, dt=0.1).time.values.tolist() == [0, 0.1, 0.2]
    xr.testing.assert_identical(opened(tmp_path, HEAD + "".join(zones), "all.tec"), files)


def test_finite_elements_and_curved_zones_become_meshes(tmp_path):
    pytest.importorskip("pyvista")
    ds = opened(tmp_path, ELEMENTS)
    assert (ds.u.values.tolist(), ds.x.values.tolist()) == ([[5, 6], [1, 2]], [1.75, 3.25])
    np.testing.assert_allclose(ds.volume, 2.25)
    ds = opened(tmp_path, HEAD + "ZONE I=3, J=2, F=BLOCK\n" + words(X + Y, Y, U, V))
    np.testing.assert_allclose([*ds.u, ds.volume.sum()], [*U, 4.5])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", CLOUDS)
def test_point_clouds_as_programs_export_them(tmp_path, name, encoding):
    fields = {"Ux": ("point", [1.5, 2.5, np.nan]), "T": ("point", [300.5, 301.5, 302.5])}
    expected = xr.Dataset(fields, {"x": ("point", [0.5, 1.25, 2.5]), "y": ("point", [0, 1, 0.5])})
    xr.testing.assert_equal(opened(tmp_path, CLOUDS[name], "a.csv", encoding), expected)


def test_columns_without_a_heading_need_names(tmp_path):
    with pytest.raises(FullfieldError, match="--names"):
        opened(tmp_path, table(rows=CLOUD))
    assert opened(tmp_path, table(rows=CLOUD), names="x,y,u,T")["T"][0] == 300.5


def test_one_csv_for_each_condition_makes_independent_cases(tmp_path, caplog):
    for number, order in ((1, 1), (2, -1), (10, 1)):
        rows = [(x, y, x + number) for x, y, _, _ in CLOUD[::order]]
        (tmp_path / f"f{number}.csv").write_text("x,y,p\n" + table(",", rows=rows))
    ds = open_field(tmp_path)
    assert ((ds.p - ds.x).values.tolist(), len(set(ds.run.values))) == ([[1] * 3, [2] * 3, [10] * 3], 3)
    assert "run" not in open_field(tmp_path / "f*.csv", dt=0.5).coords
    assert "jumps from f2.csv to f10.csv" in caplog.text
    (tmp_path / "f11.csv").write_text("x,y,p\n" + table(",", rows=[(x + 0.1, y, 0) for x, y, _ in rows]))
    with pytest.raises(FullfieldError, match=r"f11\.csv has another mesh"):
        open_field(tmp_path).load()


def test_a_time_column_makes_a_series(tmp_path):
    parts = ["".join(f"{t},{x},{y},{t}\n" for x, y, _, _ in CLOUD) for t in (3, 0.5)]
    for n, part in enumerate(parts):
        (tmp_path / f"f{n}.csv").write_text("Time,x,y,p\n" + part)
    ds = open_field(tmp_path)
    assert ds.time.values.tolist() == ds.p[:, 2].values.tolist() == [0.5, 3]
    xr.testing.assert_identical(opened(tmp_path, "Time,x,y,p\n" + "".join(parts)), ds)


@pytest.mark.parametrize("text", [*PIV.values(), TECPLOT["point"], TECPLOT["block"], CLOUDS["plain"]])
def test_a_file_cut_within_a_row_is_refused(tmp_path, text):
    with pytest.raises(FullfieldError, match=r"a\.dat"):
        opened(tmp_path, text[:-12])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PIV["davis8.txt"].rsplit("\n", 4)[0], "header promises 6"),
        (PIV["openpiv.txt"].rsplit("\n", 2)[0], "do not fill a grid"),
        (HEAD + "ZONE I=99999999, J=99999999\n" + table(), "header promises"),
        (HEAD + "ZONE I=3, J=2, F=BLOCK\n99999999999*1.0\n", "too many"),
        (ELEMENTS.replace("2 3 6 5", "2 3 7 5"), "nodes that do not exist"),
        ("time,a,b\n0,1,2\n", "no columns of positions"),
        ("x,y\n0,1\n1,3\n", "no field values"),
        ("x,y,p,p\n0,1,2,3\n", "two columns called p"),
        ("x,y,p\n0,1,2\n1,2,oops\n2,4,3\n", "'oops' in data row 2"),
        ("x,y,p\n0,5,1,5,2,5\n", "6 columns but 3 names"),
        ("#!TDV112\1\0\0\0", "binary Tecplot"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(FullfieldError, match=message):
        opened(tmp_path, text)


def test_an_oversized_file_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MAX_BYTES", 10)
    with pytest.raises(FullfieldError, match="one file a snapshot"):
        opened(tmp_path, CLOUDS["plain"])


def damaged(text, rng):
    pieces = [
        "",
        "\n",
        '"',
        ",",
        ";",
        " ",
        "=",
        "-",
        "0",
        "9" * 12,
        "nan",
        "1e999",
        "ZONE",
        "*",
        "(",
        "#",
        "\t",
        "é",
    ]
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(text) + 1)
        text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 1, 5, 1000]) :]
    return text


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_text_gives_a_sound_field_or_one_message(tmp_path):
    rng, texts = np.random.default_rng(0), [*PIV.values(), *TECPLOT.values(), *CLOUDS.values(), ELEMENTS]
    for n in range(300):
        try:
            ds = opened(tmp_path, damaged(texts[n % len(texts)], rng)).load()
        except FullfieldError as error:
            assert "\n" not in str(error) and ("a.dat" in str(error) or "PyVista" in str(error))
        else:
            assert all(np.isfinite(coord).all() for coord in ds.coords.values())
            assert all(field.size and not np.isinf(field).any() for field in ds.values())
