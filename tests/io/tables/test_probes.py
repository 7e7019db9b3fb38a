import numpy as np
import pytest

from fullfield.io.tables.readings import read_readings
from fullfield.io.tables.sensors import read_sensors
from fullfield.messages import FullfieldError

HEADER = (
    "# Probe 0 (0.5 0 0)\n# Probe 1 (9 9 9)  # Not Found\n# Probe 2 (0 -1e-05 2)\n#  Probe 0 1 2\n#  Time\n"
)


def write(folder, name, rows, header=HEADER):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(header + rows)


def scalars(times, value):
    return "".join(f"  {time}  {value}  -1e+300  {-value}\n" for time in times)


def test_a_probes_folder_is_both_the_sensor_table_and_the_readings(tmp_path, caplog):
    write(tmp_path, "0/p", scalars([1, 2], 7) + "  3  7  -1e+300  -")
    write(tmp_path, "0/U", "  1  (1 2 3)  (-1e+300 -1e+300 -1e+300)  (4 5 6)\n  2  (1 2")
    sensors, readings = read_sensors(tmp_path), read_readings(tmp_path)
    assert sensors["name"].tolist() == ["probe0"] * 4 + ["probe2"] * 4
    assert sensors["variable"].tolist() == ["Ux", "Uy", "Uz", "p"] * 2
    assert sensors[["x", "y", "z"]].to_numpy()[[0, -1]].tolist() == [[0.5, 0, 0], [0, -1e-5, 2]]
    assert readings.columns.tolist() == (sensors["name"] + "." + sensors["variable"]).tolist()
    np.testing.assert_array_equal(
        readings, [[1, 2, 3, 7, 4, 5, 6, -7], [*[np.nan] * 3, 7, *[np.nan] * 3, -7]]
    )
    assert "probe1" in caplog.text
    assert read_readings(tmp_path / "0/p").columns.tolist() == ["probe0.p", "probe2.p"]


def test_the_later_run_wins_an_overlap(tmp_path):
    write(tmp_path, "2/p", scalars([9, 10, 11, 11.5], 1))
    write(tmp_path, "10/p", scalars([11, 12, 13], 2))
    write(tmp_path, "10/p_10", scalars([13, 14], 3))
    write(tmp_path, "14/p", "")
    assert read_readings(tmp_path)["probe0.p"].to_dict() == {9: 1, 10: 1, 11: 2, 12: 2, 13: 3, 14: 3}


def test_a_lost_probe_may_have_no_column(tmp_path):
    write(tmp_path, "0/p", "1 5 6\n")
    assert read_readings(tmp_path).loc[1].to_dict() == {"probe0.p": 5, "probe2.p": 6}


@pytest.mark.parametrize(
    ("rows", "cause"), [("", "no probe readings"), ("1 2\n", "3 probes"), ("1 2 3 4\n2 x 3 4\n", "damaged")]
)
def test_a_damaged_probe_file_is_refused(tmp_path, rows, cause):
    write(tmp_path, "0/p", rows)
    with pytest.raises(FullfieldError, match=cause):
        read_readings(tmp_path)


def test_a_probe_that_moved_between_runs_is_refused(tmp_path):
    write(tmp_path, "0/p", scalars([1], 1))
    write(tmp_path, "1/p", scalars([2], 1), HEADER.replace("0.5", "0.6"))
    with pytest.raises(FullfieldError, match="probe0 moved"):
        read_sensors(tmp_path)
