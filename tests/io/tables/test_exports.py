"""Readings and sensor tables as solvers, loggers and test rigs write them."""

import io

import numpy as np
import pandas as pd
import pytest

import fullfield as ff
from fullfield.io.tables.readings import match_columns, read_readings, stream_rows
from fullfield.io.tables.sensors import read_sensors, write_table


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def test_a_fluent_report_gives_its_monitors_at_the_flow_time(write):
    head = '"mon"\n"Time Step" "a etc.."\n("Time Step" "a" "avg(b,c)" "flow-time")\n'
    path = write("mon.out", head + "1 21.5 18 0.1\n2 21 19 0.2\n")
    assert read_readings(path).to_dict() == {"a": {0.1: 21.5, 0.2: 21}, "avg(b,c)": {0.1: 18, 0.2: 19}}
    assert ff.info(path)["columns"] == ["a", "avg(b,c)"]


@pytest.mark.parametrize(
    ("heading", "seconds"),
    [
        ("Physical Time (s)", 2),
        ("Physical Time: Physical Time (s)", 2),
        ("Solution Time", 2),
        ("Time_ms", 0.002),
        ("time in min", 120),
        ("t/s", 2),
        ("Elapsed (h)", 7200),
        ("Zeit [ms]", 0.002),
        ("Seconds", 2),
        ("millis", 0.002),
    ],
)
def test_other_headings_of_time_are_known_with_their_units(write, heading, seconds):
    table = read_readings(write("a.csv", f'"Iteration","{heading}",a\n7,2,5\n'))
    assert table.to_dict() == {"a": {seconds: 5}}


def test_the_monitors_of_star_ccm_match_their_sensors():
    headings = ["b Monitor: b Monitor (K)", "a Monitor (K)", "c: Pressure (Pa)"]
    assert match_columns(headings, ["a", "b", "c"], {}, "star.csv").tolist() == [1, 0, 2]


def test_headings_of_several_words_may_stand_between_spaces(write):
    table = read_readings(
        write("a.txt", "% Model: m\n% Time (s)    Inlet temperature (K)    Probe, 2\n0 300 1\n")
    )
    assert table.columns.tolist() == ["Inlet temperature (K)", "Probe, 2"]


@pytest.mark.parametrize(
    ("header", "row", "last"),
    [
        ("forces(pressure viscous)", "((1 2 3) (4 5 6))", "forces_viscous_z"),
        ("(total_x total_y total_z)\t(viscous_x viscous_y viscous_z)", "(1 2 3)\t(4 5 6)", "viscous_z"),
        ("sum(a)\tsum(b)\tsum(c)\tareaAverage(U)", "1\t2\t3\t(4 5 6)", "areaAverage(U)_z"),
        ("a\tb\tc\td\te\tCd", "1\t2\t3\t4\t5\t6", "Cd"),
    ],
)
def test_the_tables_of_function_objects_are_readings(write, header, row, last):
    path = write("forces.dat", f"# Forces\n# CofR : (0 0 0)\n# Time     \t{header}\n0.5 \t{row}\n1 \t{row}\n")
    table = read_readings(path)
    assert table.loc[0.5].tolist() == [1, 2, 3, 4, 5, 6] and table.columns[-1] == last
    assert ff.info(path)["type"] == "readings"


def test_probes_that_are_lost_without_a_mark_are_left_out(write, caplog):
    path = write("0/p", "# Probe 0 (1 0 0)\n# Probe 1 (99 0 0)\n# Time 0 1\n0.1 1 -1e+300\n0.2 2 -1e+300\n")
    assert read_sensors(path)["name"].tolist() == ["probe0"] and "left out probe1" in caplog.text


def test_probes_are_found_under_regions_and_in_the_older_layout(write, tmp_path):
    write("air/0/T", "#   x   0.5   1.5\n#   y   0.5   2\n#   z   0   0\n#  Time\n 0.1 1 2\n")
    assert read_sensors(tmp_path)[["name", "y"]].to_numpy().tolist() == [["probe0", 0.5], ["probe1", 2]]
    write("wall/0/T", "# Probe 0 (1 0 0)\n# Time 0\n0.1 3\n")
    assert read_readings(tmp_path).loc[0.1].to_dict() == {
        "air_probe0.T": 1,
        "air_probe1.T": 2,
        "wall_probe0.T": 3,
    }


def test_parquet_holds_readings_and_sensor_tables(tmp_path):
    pytest.importorskip("pyarrow")
    table = pd.DataFrame({"a": [1.0, 2]}, pd.date_range("2024", periods=2, name="time"))
    table.to_parquet(tmp_path / "a.parquet")
    assert read_readings(tmp_path / "a.parquet").to_dict() == table.to_dict()
    pd.DataFrame({"name": ["a"], "x": [0.5]}).to_parquet(tmp_path / "s.parquet")
    assert ff.info(tmp_path / "s.parquet")["sensors"] == ["a"]


@pytest.mark.parametrize("waveforms", [False, True])
def test_tdms_channels_have_their_times_and_units(tmp_path, waveforms):
    nptdms = pytest.importorskip("nptdms")
    clock = {"wf_increment": 0.5, "wf_start_offset": 1.0} if waveforms else {}
    channels = [nptdms.ChannelObject("rig", "tap", np.array([3.0, 4]), clock | {"unit_string": "kPa"})]
    channels += [] if waveforms else [nptdms.ChannelObject("rig", "Time", np.array([1, 1.5]))]
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(channels)
    assert read_readings(tmp_path / "a.tdms").to_dict() == {"tap [kPa]": {1: 3, 1.5: 4}}


@pytest.mark.parametrize("name", ["a.tdms", "a.parquet", "a.bin"])
def test_a_damaged_binary_table_gets_one_message(tmp_path, name, caplog, capfd):
    (tmp_path / name).write_bytes(b"TDSm\x0e\0\0\0" + bytes(range(128, 256)))
    with pytest.raises(ff.FullfieldError, match=name):
        read_readings(tmp_path / name)
    assert not caplog.text + capfd.readouterr().err


@pytest.mark.parametrize(
    "last", ["Total,4,1", ",4,1", "Total: 2 sensors,,", "Total,,", "Sum:,4,\nMean,2,0.5"]
)
def test_a_row_of_totals_is_no_sensor(write, last, caplog):
    table = read_sensors(write("s.csv", f"name,x,y\na,1,0\nb,3,1\n{last}\n"))
    assert table["name"].tolist() == ["a", "b"] and "sums up" in caplog.text


def test_a_sensor_called_total_is_kept(write):
    assert read_sensors(write("s.csv", "name,x\nstatic,1\ntotal,1.5\n"))["name"].tolist() == [
        "static",
        "total",
    ]


def test_a_newline_in_a_name_reads_back(tmp_path):
    table = pd.DataFrame({"tap\n1": [1.0], "b": [2.0]}, pd.Index([0.5], name="time"))
    write_table(table, tmp_path / "a.csv")
    assert read_readings(tmp_path / "a.csv").to_dict() == table.to_dict()
    assert stream_rows(io.StringIO((tmp_path / "a.csv").read_text()))[0] == ["tap\n1", "b"]


def test_units_may_stand_in_a_row_of_their_own(write):
    path = write("a.csv", "time,a,b\nms,kPa\n500,2,3\n")
    assert read_readings(path).to_dict() == {"a (kPa)": {0.5: 2}, "b": {0.5: 3}}


def test_a_spreadsheet_error_drops_no_sensor(write):
    with pytest.raises(ff.FullfieldError, match="x is '#DIV/0!' for sensor 1"):
        read_sensors(write("s.csv", "x,name\n#DIV/0!,a\n2,b\n"))


@pytest.mark.parametrize("time", ["", "NaN", "#DIV/0!", "about 0"])
def test_a_first_row_with_no_time_is_counted(write, caplog, time):
    text = f"time,a\ns,1\n# at 20 Hz,5\n{time},2.5\n1,3\n"
    assert read_readings(write("a.csv", text)).to_numpy().tolist() == [[3]]
    stream_rows(io.StringIO(text))
    assert caplog.text.count("left out 1 row(s) with no time") == 2
