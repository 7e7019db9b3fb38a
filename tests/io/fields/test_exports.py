"""Text and MAT exports of Tecplot, PIVlab, COMSOL, Fluent, ParaView and OpenFOAM."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import fullfield as ff
from fullfield.field import Field

NODES = [(x, y) for y in (1, 2) for x in (1, 2, 3)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, head, rows=(), separator=" "):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(head + "".join(separator.join(map(str, row)) + "\n" for row in rows))
        return name

    return write


def zone(settings, *values):
    rows = "".join(" ".join(map(str, (x, y, *values))) + "\n" for x, y in NODES)
    return f"ZONE I=3 J=2 F=POINT {settings}\n{rows}"


@pytest.mark.parametrize("names", ['"x" "y" "Z" "T"', '"X" "Y" "T" "Z"'])
def test_a_mixture_fraction_is_no_position(write, names):
    rows = [(x, y, x * y, x * y) for x, y in NODES]
    ds = ff.open(write("a.dat", f"VARIABLES={names}\nZONE I=3 J=2 F=POINT\n", rows))
    assert sorted(ds) == ["T", "Z"] and (ds.x * ds.y == ds.Z).all()


def test_tecplot_times_come_from_a_column_in_one_file_or_several(write):
    head = 'VARIABLES="x","y","time [ms]","u"\n'
    ds = ff.open(write("a.dat", head + "".join(zone("", time, 2 * time) for time in (5, 5.25, 6))))
    assert (ds.time.values.tolist(), ds.time.units, list(ds)) == ([5, 5.25, 6], "ms", ["u"])
    for n, time in enumerate((7, 5)):
        write(f"run/{n}.dat", head + zone("", time, 2 * time))
    assert ff.open("run").u[:, 0, 0].to_series().to_dict() == {5: 10, 7: 14}


@pytest.mark.parametrize("static", ["", "STRANDID=0 SOLUTIONTIME=0"])
def test_timed_zones_keep_their_times_beside_a_static_one(write, static, caplog):
    timed = "".join(zone(f"STRANDID=1 SOLUTIONTIME={time}", time) for time in (5, 5.5))
    ds = ff.open(write("a.dat", f'VARIABLES="x","y","p"\n{timed}ZONE {static} I=2 F=POINT\n0 0 0\n1 0 0\n'))
    assert ds.p[:, 0, 0].to_series().to_dict() == {5: 5, 5.5: 5.5} and "boundaries" in caplog.text
    pytest.importorskip("pyvista")
    beside = f"ZONE {static} I=2 J=2 F=POINT\n5 0 9\n6 0 9\n5 1 9\n6 1 9\n"
    ds = ff.open(write("b.dat", f'VARIABLES="x","y","p"\n{timed}{beside}'))
    assert ds.p.values.tolist() == [[5] * 6 + [9] * 4, [5.5] * 6 + [9] * 4]


def test_unstated_packing_is_told_by_the_grid(write, caplog):
    ds = ff.open(
        write("a.dat", 'VARIABLES="x","y","p"\nZONE I=3,J=2\n0 1 2\n0 1 2\n0 0 0\n1 1 1\n5 6 7\n8 9 10\n')
    )
    assert ds.p.values.tolist() == [[5, 6, 7], [8, 9, 10]] and "taken as BLOCK" in caplog.text


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_pivlabs_vector_types_hide_vectors_and_are_no_field(write, separator):
    headings = separator.join(["x [m]", "y [m]", "u [m/s]", "v [m/s]", "Vector type [-]"])
    rows = [(x, y, 0, 0.5, kind) for (x, y), kind in zip(NODES, [1, 0, 1, 3, 2, 1], strict=True)]
    ds = ff.open(
        write("a.txt", f"PIVlab, ASCII chart output\nFRAME: 1, A & B\n{headings}\n", rows, separator)
    )
    assert list(ds) == ["u", "v"] and np.flatnonzero(ds.u.isnull()).tolist() == [1, 4]


def test_pivlabs_isnan_hides_vectors_and_keeps_true_zeros(write):
    rows = [(x, y, 0, 0, int(x == y == 2)) for x, y in NODES]
    ds = ff.open(write("a.dat", 'VARIABLES="x","y","u","v","isNaN"\nZONE I=3 J=2 F=POINT\n', rows))
    assert list(ds) == ["u", "v"] and np.flatnonzero(ds.u.isnull()).tolist() == [4]


@pytest.mark.parametrize(
    ("head", "name", "frames"),
    [
        ("", "PIVlab_", [(1, 1, 1), (1, 2, 5), (1, 1, 1)]),  # codes: good, of the first vector; then its u
        ("x y u v mask\n", "f", [(1, 1, 1), (1, 0, 0), (1, 1, 1)]),
        ("x y u v flag\n", "f", [(0, 0, 1), (0, 1, 5), (0, 0, 1)]),
    ],
)
def test_a_flag_means_the_same_in_every_frame(write, head, name, frames):
    for n, (good, code, u) in enumerate(frames):
        speed = n != 1 or good  # the fluid is at rest in one frame, but for its outlier
        write(
            f"piv/{name}{n}.txt",
            head,
            [(1, 1, u, 0, code), *((*at, int(speed), 0, good) for at in NODES[1:])],
        )
    assert ff.open("piv", dt=1).u.isnull().sum(["x", "y"]).values.tolist() == [0, 1, 0]


@pytest.mark.parametrize("version", [5, 7.3])
def test_pivlabs_cell_arrays_are_frames(version):
    x, y = np.meshgrid([1, 2, 3.0], [2, 1.0])
    types = np.array([[1, 2, 1], [1, 1, 0.0]])
    frames = {"x": [x, x], "y": [y, y], "typevector_filtered": [types, 0 * types + 1]}
    frames |= {"u_original": [x, x], "v_original": [y, y], "u_filtered": [x + y, x - y], "v_filtered": [y, y]}
    if version == 5:
        cells = {name: np.empty((2, 1), object) for name in frames}
        for name, cell in cells.items():
            cell[0, 0], cell[1, 0] = frames[name]
        savemat("a.mat", cells | {"units": "[m] respectively [m/s]"})
    else:
        with h5py.File("a.mat", "w", userblock_size=512) as file:
            for name, pair in frames.items():
                links = [file.create_dataset(f"#refs#/{name}{n}", data=a.T).ref for n, a in enumerate(pair)]
                file.create_dataset(name, data=[links], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = (
                    np.bytes_("cell")
                )
        with open("a.mat", "r+b") as file:  # noqa: PTH123
            file.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM")
    ds = ff.open("a.mat", dt=0.5)
    np.testing.assert_array_equal(ds.u, [[[2, 3, np.nan], [3, np.nan, 5]], [[0, 1, 2], [-1, 0, 1]]])
    assert ds.time.values.tolist() == [0, 0.5] and ds.u.attrs == ({"units": "m/s"} if version == 5 else {})


@pytest.mark.parametrize(("separator", "colon"), [(",", ","), (" ", ": "), ("     ", ": ")])
@pytest.mark.parametrize("cases", [[""], [", Re=100", ", Re=200"]])
def test_comsols_columns_are_times_and_cases(write, separator, colon, cases):
    solutions = [(time, case) for case in cases for time in (0, 0.1)]
    headings = [f"{name} @ t={t}{case}" for t, case in solutions for name in ("T (K)", "d(u,x) (1/s)")]
    head = f"% Version{colon}COMSOL 6.1\n% Dimension{colon}2\n% Length unit{colon}mm\n"
    head += "% " + separator.join(["x", "y", *headings]) + "\n"
    rows = [(x, y, *(value for n in range(len(solutions)) for value in (x + n, y))) for x, y in NODES]
    ds = ff.open(write("a.csv", head, rows, separator))
    assert (list(ds), ds["T"].units, ds.x.units) == (["T", "d(u,x)"], "K", "mm")
    field = Field.of(ds)
    assert field.times.tolist() == [0, 0.1] * len(cases) and field.runs.max() == len(cases) - 1
    assert field.read()[0][:, 0].tolist() == list(range(1, len(solutions) + 1))
    assert ff.info("a.csv")["type"] == "database"
    with pytest.raises(ff.FullfieldError, match="cut short"):
        ff.open(write("b.csv", head, [*rows[:-1], rows[-1][:-1]], separator))


@pytest.mark.parametrize("ending", ["{}0", "0.0{}0000"])
def test_fluents_exports_need_no_extension_and_its_labels_are_no_fields(write, ending, caplog):
    head = "cellnumber, x-coordinate, y-coordinate, pressure, x-coordinate, TimeStep\n"
    for step in (1, 2, 3):
        write(f"run/wake-{ending.format(step)}", head, [(7, x, y, step, x, step) for x, y in NODES], ", ")
    for source in ("run", "run/*"):
        ds = ff.open(source, dt=0.1)
        assert list(ds) == ["pressure"] and ds.pressure[:, 0, 0].values.tolist() == [1, 2, 3]
    assert "left out cellnumber, x-coordinate, TimeStep" in caplog.text


def test_raw_surfaces_are_a_series_with_the_times_of_their_folders(write):
    for time in (0.1, 2, 10):
        rows = [(x, y, 0, time, x, y) for x, y in NODES]
        write(f"surfaces/{time}/U_plane.raw", "# U  FACE_DATA 6\n#  x  y  z  U_x  U_y  U_z\n", rows)
        write(f"surfaces/{time}/p_plane.raw", "# p  FACE_DATA 6\n# x y z  p\n", [row[:4] for row in rows])
    ds = ff.open("surfaces")
    assert list(ds) == ["Ux", "Uy", "Uz", "p"]
    assert ds.time.values.tolist() == ds.p[:, 0, 0].values.tolist() == [0.1, 2, 10]


@pytest.mark.parametrize("row", [0, 2])
def test_a_spreadsheet_error_drops_no_row(write, row, caplog):
    rows = [["7", str(x), str(y)] for x, y in NODES]
    rows[row][0] = "#DIV/0!"
    ds = ff.open(write("a.csv", "p,x,y\n", rows, ","))
    assert np.flatnonzero(ds.p.isnull()).tolist() == [row] and "#DIV/0!" in caplog.text
    with pytest.raises(ff.FullfieldError, match=f"data row {row + 1} lacks its x"):
        ff.open(write("b.csv", "x,p,y\n", rows, ","))


def test_the_files_of_a_series_take_the_units_of_the_first(write):
    write("run/1.csv", "x [m],y [m],u [m/s]\n", [(x, y, 2) for x, y in NODES], ",")
    write("run/2.csv", "x [mm],y [m],u [cm/s]\n", [(1000 * x, y, 300) for x, y in NODES], ",")
    np.testing.assert_allclose(ff.open("run", dt=1).u[:, 0, 0], [2, 3])


def test_what_many_runs_have_in_common_is_said_once(write, caplog):
    rows = [(x, y, 1, int(x == y), "fluid") for x, y in NODES]
    runs = [write(f"{n}.csv", "x,y,u,flag,zone\n", rows, ",") for n in range(24)]
    ff.sample(runs, ff.Sensors.read(write("s.txt", "x y\n3 1\n")))
    assert caplog.messages == [
        "0.csv, 1.csv and 22 more: left out zone, holding text.",
        "0.csv, 1.csv and 22 more: 48 vector(s) of the first snapshot are missing, going by flag.",
    ]


@pytest.mark.parametrize("cell", ["#VALEUR!", "#¡DIV/0!", "#ERROR!", "#N/D", "#####"])
@pytest.mark.parametrize("row", [0, 3])
def test_a_spreadsheet_error_in_any_language_drops_no_row(write, cell, row):
    rows = [(cell if n == row else n, x, y) for n, (x, y) in enumerate(NODES)]
    values = ff.open(write("a.csv", "##### Rig 3\np;x;y\n", rows, ";")).p.values.ravel()
    np.testing.assert_equal(values, np.where(np.arange(6) == row, np.nan, np.arange(6)))


def test_a_first_row_with_few_numbers_is_no_row_of_units(write):
    rows = [(x, y, 1, 2, 3) for x, y in NODES[:-1]]
    ds = ff.open(write("a.csv", "x,y,p,q,r\n3,2,NA,NA,NA\n", rows, ","))
    assert ds.p.shape == (2, 3) and ds.p.isnull().sum() == 1 and "units" not in ds.p.attrs
    with pytest.raises(ff.FullfieldError, match=r"b\.csv: data row 1 holds text"):
        ff.open(write("b.csv", "x,y,p,q,r\n3,2,OVER,OVER,OVER\n", rows, ","))


@pytest.mark.parametrize(
    ("heading", "unit"),
    [("t [min]", "min"), ("time_ms", "ms"), ("Solution_Time", None), ("PhysicalTime (s)", "s")],
)
def test_a_clouds_time_may_be_spelled_as_in_readings(write, heading, unit):
    rows = [(x, y, time, x, y) for time in (5, 7) for x, y in NODES]
    ds = ff.open(write("a.csv", f"x,y,{heading},T,t [degC]\n", rows, ","))
    assert (list(ds), ds.time.values.tolist(), ds.time.attrs.get("units")) == (["T", "t"], [5, 7], unit)


def test_the_times_of_a_series_take_one_unit(write):
    for name, unit, time in [("a/1.csv", "s", 1), ("a/2.csv", "ms", 500)]:
        write(name, f"x,y,time [{unit}],p\n", [(x, y, time, time) for x, y in NODES], ",")
    ds = ff.open("a")
    assert (ds.time.values.tolist(), ds.time.units, ds.p[0, 0, 0]) == ([0.5, 1], "s", 500)


def test_dated_snapshots_of_a_cloud_are_not_merged(write):
    rows = [(f"2024-01-0{day}", x, y, day) for day in (1, 2) for x, y in NODES]
    with pytest.raises(ff.FullfieldError, match="Give the times as numbers"):
        ff.open(write("a.csv", "time,x,y,p\n", rows, ","))


@pytest.mark.parametrize("separator", [",", "   "])
@pytest.mark.parametrize(
    "times", [("t=30 s", "t=5 min"), ("t=30[s]", "t=5[min]"), ("Time=30 s", "Time=300 s")]
)
def test_comsol_times_keep_their_unit(write, separator, times):
    headings = separator.join(["x", "y", *(f"T (K) @ {time}" for time in times)])
    rows = [(x, y, 1, 2) for x, y in NODES]
    ds = ff.open(write("a.txt", f"% Dimension: 2\n% {headings}\n", rows, separator))
    assert (ds.time.values.tolist(), ds.time.units) == ([30, 300], "s") and "run" not in ds.coords


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_a_comsol_export_may_have_been_saved_in_another_encoding(write, tmp_path, encoding):
    head = "% Description: in °C\n% Dimension: 2\n% x,y,T (K) @ t=0,T (K) @ t=2\n"
    clean = tmp_path / write("a.csv", head, [(x, y, x, y) for x, y in NODES], ",")
    (tmp_path / "b.csv").write_text(clean.read_text(), encoding, newline="\r\n")
    ds = ff.open("b.csv")
    assert list(ds) == ["T"] and ds.equals(ff.open(clean))


def test_a_flag_may_be_headed_with_an_underscore(write):
    ds = ff.open(write("a.csv", "x,y,u,Vector_Type\n", [(x, y, 5, int(x > 1)) for x, y in NODES], ","))
    assert list(ds) == ["u"] and ds.u.isnull().sum() == 2


def test_hdf5_fields_with_other_scales_or_none_are_not_passed_over(caplog):
    with h5py.File("a.h5", "w") as file:
        file["w"] = np.ones((2, 3))
        for name, shift in [("u", 0), ("v", 0.5)]:
            file[name], file[f"{name}_x"] = np.ones((2, 3)), np.arange(3) + shift
            file[f"{name}_x"].make_scale("x")
            file[name].dims[0].label = "time"
            file[name].dims[1].attach_scale(file[f"{name}_x"])
    with pytest.raises(ff.FullfieldError, match="v has another x"):
        ff.open("a.h5")
    assert ff.open("a.h5", names="v").x.values.tolist() == [0.5, 1.5, 2.5]
    with h5py.File("a.h5", "a") as file:
        del file["v"]
    assert list(ff.open("a.h5")) == ["u"] and "left out w" in caplog.text


def test_a_solution_time_does_not_take_the_unit_of_another_time(write):
    zones = zone("SOLUTIONTIME=0.005", 5, 1) + zone("SOLUTIONTIME=0.007", 7, 2)
    time = ff.open(write("a.dat", 'VARIABLES="x" "y" "Time [ms]" "u"\n' + zones)).time
    assert (time.values.tolist(), time.attrs.get("units")) == ([0.005, 0.007], None)
