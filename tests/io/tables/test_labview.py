import numpy as np
import pytest

from fullfield.io.tables.readings import read_readings
from fullfield.messages import FullfieldError


def top(x_columns, mark="."):
    return f"LabVIEW Measurement|\nDecimal_Separator|{mark}\nX_Columns|{x_columns}\n***End_of_Header***|\n|\n"


def segment(names, rows, clock="09:00:00.1970510124996275989", step="0.5"):
    settings = {"Channels": "2", "Date": "2013/02/19", "Time": clock, "X0": "0", "Delta_X": step}
    lines = "".join(f"{key}|{value}|{value}|{value}\n" for key, value in settings.items())
    return f"{lines}***End_of_Header***|||\nX_Value|{names}|Comment\n{rows}"


@pytest.fixture
def read(tmp_path):
    def read(text, separator="\t"):
        (tmp_path / "rig.lvm").write_text(text.replace("|", separator), encoding="cp1252", newline="\r\n")
        return read_readings(tmp_path / "rig.lvm")

    return read


def test_times_come_from_the_step_when_no_column_has_them(read):
    table = read(top("No", ",") + segment("a|b", "|1,234|2\n|3|NaN\n|5", step="2,5E-1"))
    assert table.index.tolist() == [0, 0.25]
    np.testing.assert_array_equal(table, [[1.234, 2], [3, np.nan]])


@pytest.mark.parametrize("separator", ["\t", ","])
def test_written_times_are_used_and_comments_are_not(read, separator):
    table = read(top("One") + segment("T (°C)|b", "0|1|2|LOST LINK\n0.3|3|4\n"), separator)
    assert table.to_dict("index") == {0: {"T (°C)": 1, "b": 2}, 0.3: {"T (°C)": 3, "b": 4}}


def test_each_channel_keeps_its_own_times(read):
    table = read(top("Multi") + segment("a|X_Value|b", "0|1|0|5\n1|2|2|6\n2|3||\n"))
    np.testing.assert_array_equal(table, [[1, 5], [2, np.nan], [3, 6]])


def test_segments_that_restart_their_clock_are_placed_by_their_time_stamps(read):
    later = segment("a|b", "|5|6\n", clock="09:00:10.1970510124996275989")
    table = read(top("No") + segment("a|b", "|1|2\n|3|4\n|\n") + later)
    assert table["a"].to_dict() == {0: 1, 0.5: 3, 10: 5}


def test_a_file_cut_in_its_header_is_refused(read):
    with pytest.raises(FullfieldError, match=r"rig\.lvm: damaged or incomplete"):
        read(top("No"))
