import io

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from fullfield.io.tables.logs import read_tidy_log
from fullfield.io.tables.readings import is_long, match_columns, read_readings, stream_rows
from fullfield.io.tables.sensors import write_table
from fullfield.messages import FullfieldError

NAN = np.nan
CLEAN = "time,a.u,Süd\n0,0.5,101325.5\n0.125,-1.25,\n1.5,1e-05,99000\n"
TIMES, VALUES = [0, 0.125, 1.5], [[0.5, 101325.5], [-1.25, NAN], [1e-5, 99000]]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return read_readings(tmp_path / "log.csv", **options)

    return read


def stream(text, encoding="utf-8", **options):
    columns, rows = stream_rows(io.TextIOWrapper(io.BytesIO(text.encode(encoding))), **options)
    times, values = zip(*rows, strict=True)
    return pd.DataFrame(values, list(times), columns)


@pytest.fixture(params=["file", "stream"])
def either(request, read):
    return read if request.param == "file" else stream


def assert_clean(table):
    np.testing.assert_array_equal(table.index, TIMES)
    np.testing.assert_array_equal(table[["a.u", "Süd"]], VALUES)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "time;a.u;Süd\n0;0,5;101.325,5\n0,125;-1,25;\n1,5;1e-05;99 000\n",
        'time,a.u,Süd\n0,"0,5","101,325.5"\n0.125,−1.25,n/a\n1.5,1D-05,99000\n',
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n\n,,\n"),
        "Time series of run 3\n2024-01-05\nDate,2024-01-05\nRate,8\n\n" + CLEAN,
        CLEAN.replace("Süd\n", "Süd\ns,-,\n"),
        CLEAN.replace("time", "Time [s]") + "End of data\n",
        CLEAN.replace("1.5,", "time,a.u,Süd\n1.5,"),
        CLEAN + "2,0.7",
        "# t a.u Süd\n0 0.5 101325.5\n  0.125  -1.25 NaN\n1.5 1e-05 99000\n",
        'Süd,remark,TIME,a.u\n101325.5,"fan on, at last",0,0.5\n,,0.125,-1.25\n99000,ok,1.5,1e-05\n',
        *(CLEAN.replace(",\n", f",{cell}\n") for cell in ["NAN", "-", "1e30", "-1e300", "1.797e308", "inf"]),
    ],
)
def test_readings_as_people_save_them_read_as_the_clean_ones(either, text):
    assert_clean(either(text))


def test_other_encodings_read_as_the_clean_file(read):
    assert_clean(read(CLEAN, "utf-16"))
    assert_clean(read(CLEAN, "cp1252"))
    assert_clean(stream(CLEAN, "cp1252"))


def test_text_in_a_channel_is_missing_and_named_once(either, caplog):
    table = either("time,a\n0,1\n1,OVER\n2,OVER\n")
    np.testing.assert_array_equal(table["a"], [1, NAN, NAN])
    assert caplog.text.count("'OVER'") == 1


def test_rows_with_no_time_are_left_out_and_named(either, caplog):
    assert either("time,a\n0,1\n1,3\nMean,2\n")["a"].tolist() == [1, 3]
    assert "'Mean'" in caplog.text


def test_other_numbers_settle_what_a_comma_means(read, caplog):
    assert read("time\ta\n0\t1,234\n1\t0,5\n")["a"].tolist() == [1.234, 0.5]
    assert read("time;a\n0;1,234\n")["a"].tolist() == [1.234]
    assert not caplog.text
    assert read("time\ta\n0.5\t101,325\n")["a"].tolist() == [101325]
    assert "as 101325" in caplog.text


def test_times_are_scaled_and_a_loggers_unit_is_converted(read, caplog):
    text = "time [ms],a\n0,1\n500,2\n"
    assert (
        read(text, time_scale=1e-3).index.tolist() == stream(text, time_scale=1e-3).index.tolist() == [0, 0.5]
    )
    assert not caplog.text
    read(text)
    assert "converted the times from ms to s" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-13 22:00:00.5", "2024-02-01 00:00:00"),
        ("2024-01-13T23:00:00.5+01:00", "2024-02-01T00:00:00Z"),
        ("2024/1/13 22:00:00.5", "2024/2/1"),
        ("13/01/2024 22:00:00.5", "01/02/2024"),
        ("1/13/24 10:00:00.5 PM", "2/1/24 12:00 AM"),
        ("13.01.2024 22:00:00,5", "01.02.2024 00:00"),
        ("13-Jan-2024 22:00:00.5", "Feb 1, 2024"),
    ],
)
def test_dates_in_any_spelling_are_placed_in_utc(either, cells):
    table = either("time;a\n" + "".join(f"{cell};1\n" for cell in cells))
    assert table.index.tolist() == [pd.Timestamp("2024-01-13 22:00:00.5"), pd.Timestamp("2024-02-01")]


def test_dates_and_times_in_two_columns_are_joined(either):
    table = either("Date,Time,T\n2024-01-13,10:30:00,1\n")
    assert (table.index[0], table.columns.tolist()) == (pd.Timestamp("2024-01-13 10:30"), ["T"])


def test_clock_times_count_on_past_midnight(either):
    assert either("time,a\n23:59:59.5,1\n00:00:00,2\n0:00:01,3\n").index.tolist() == [86399.5, 86400, 86401]


def test_dates_follow_the_datas_calendar(read, tmp_path):
    table = read("time,a\n2000-03-01,2\n2000-02-30T12:00:00,1\n2000-03-01,2\n", calendar="360_day")
    assert isinstance(table.index, xr.CFTimeIndex)
    assert table.index.tolist() == [cftime.Datetime360Day(2000, 2, 30, 12), cftime.Datetime360Day(2000, 3, 1)]
    pd.testing.assert_frame_equal(read_readings(table), table)
    write_table(table, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(read_readings(tmp_path / "out.csv", calendar="360_day"), table)


def test_rows_are_sorted_and_those_at_one_time_merge(read):
    table = read("time,a,b\n2,5,6\n0,1,\n2,5,6\n0,,2\n")
    assert table.index.tolist() == [0, 2]
    assert table.to_numpy().tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize("count", [1999, 2000, 4000])
@pytest.mark.parametrize(("digits", "tolerance"), [(6, 1e-6), (3, 5.1e-4), (2, 1e-9)])
def test_rounded_times_give_each_sample_its_own_time(read, count, digits, tolerance):
    times = np.linspace(0, 5, count)
    table = read("time,a\n" + "".join(f"{time:.{digits}f},{row}\n" for row, time in enumerate(times)))
    assert table["a"].tolist() == list(range(count))
    np.testing.assert_allclose(table.index, times, rtol=0, atol=tolerance)


def test_stamps_to_the_second_from_a_faster_logger_are_spread(read, caplog):
    table = read("time,a\n" + "".join(f"2024-01-01 00:00:{row // 4:02},{row}\n" for row in range(240)))
    np.testing.assert_allclose(np.diff(table.index) / np.timedelta64(1, "s"), 0.25, rtol=1e-3)
    assert "evenly spaced" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,T\n1,2\n", "no time column"),
        ("time,a\n", "no row with a time"),
        ("time,a\n0,on\n", "no column of numbers"),
        ("time,a,a\n0,1,2\n", "more than one column"),
        ("time,a\n0,1\n1,2\n1,3\n2,4\n", "time 1.0 give different values for a"),
        ("time,a\n" + "".join(f"{row % 5},{row}\n" for row in range(10)), "different values"),
        ("time,a\n01/02/2024,1\n01/03/2024,2\n", "order of day and month in '01/02/2024'"),
        ("time,a\n13/01/2024,1\n01/14/2024,2\n", "order of day and month"),
        ("time,a\n2023-02-30,1\n", "no date in the standard calendar"),
        ("time,a\n2023-02-01,1\n5,2\n", "mix dates and numbers"),
        ("time,a\n0,1,5\n", "decimal commas"),
        ("time,a\n0,1\n1,2,3,4\n", "line 3"),
        ("time a b\n0 1 2\n1 2\n", "write NaN"),
        ("time\ta\n0\t1,234\n", "decimals or thousands"),
        ('time,a\n0,1\n1,"2\n2,3\n', "never closed"),
        ("time,a,b\n0,1,2\ntime,b,a\n1,2,1\n", "columns change"),
        ("time,a,b\n0,1,2\ntime,c,a\n1,2,1\n", "columns change"),
    ],
)
def test_unclear_readings_are_refused_with_their_cause(read, text, cause):
    with pytest.raises(FullfieldError, match=f"log.csv.*{cause}"):
        read(text)


def test_a_dataframe_has_time_as_a_column_or_as_its_index_and_is_left_alone():
    indexed = pd.DataFrame(VALUES, TIMES, ["a.u", "Süd"]).fillna(1e35).assign(T="warm")
    for table in (indexed, indexed.rename_axis("Time"), indexed.reset_index(names="time")[::-1]):
        before = table.copy()
        assert_clean(read_readings(table))
        pd.testing.assert_frame_equal(table, before)
    with pytest.raises(FullfieldError, match="no time column"):
        read_readings(indexed.reset_index(drop=True))
    zoned = pd.DataFrame({"a": [1]}, pd.DatetimeIndex(["2024-01-01 01:00+01:00"]))
    assert read_readings(zoned).index.tolist() == [pd.Timestamp("2024-01-01")]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize("times", [np.arange(20) / 7, pd.date_range("2024-01-01", periods=20, freq="1500ms")])
def test_written_readings_read_back_exactly(tmp_path, suffix, times):
    values = np.random.default_rng(0).normal(size=(20, 3))
    values[3, 1] = NAN
    write_table(
        pd.DataFrame(values, pd.Index(times, name="time"), ["=a.u", "007", "T"]), tmp_path / f"a{suffix}"
    )
    back = read_readings(tmp_path / f"a{suffix}")
    assert back.columns.tolist() == ["=a.u", "007", "T"]
    assert back.index.tolist() == times.tolist()
    np.testing.assert_array_equal(back, values)


@pytest.mark.parametrize(("top", "end"), [("", ""), ("Rig 3\r\n\r\n", ""), ('"Rig\n', ""), ("", "9999,1,2")])
def test_a_large_file_reads_exactly_by_the_direct_route_or_the_careful_one(read, tmp_path, top, end):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 20))).rename_axis("time")
    np.testing.assert_array_equal(read(top + table.to_csv() + end), table)
    assert (read_tidy_log(tmp_path / "log.csv") is None) == (bool(end) or '"' in top)


def test_long_form_keeps_every_row_and_its_text(read):
    table = read("time;Name;x [m];Variable;Value\n1;007;0,5;u;2\n0;NA;1;v;1e30\n1;007;0,5;v;3\n")
    assert is_long(table)
    assert not is_long(read(CLEAN))
    assert table.index.tolist() == [0, 1, 1]
    assert table[["name", "variable"]].to_numpy().tolist() == [["NA", "v"], ["007", "u"], ["007", "v"]]
    np.testing.assert_array_equal(table[["x", "value"]], [[1, NAN], [0.5, 2], [0.5, 3]])


def test_columns_match_exactly_then_in_any_case_then_without_units(caplog):
    channels = ["a.u", "a.U", "b.p", "c.p", "d (top)", "e.p"]
    columns = ["a.U", "B", "spare", "a.u", "C.P [Pa]", "d (top)", "a.uu"]
    assert match_columns(columns, channels, {"b": "b.p"}, "log").tolist() == [3, 0, 1, 4, 5, -1]
    extras, absent = caplog.messages
    assert "spare, a.uu" in extras
    assert "e.p" in absent


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (["A.u"], "any of a.u, a.U"),
        (["b", "b.p"], "all match b.p"),
        (["z"], "Expected a.u, a.U, b.p; found z"),
    ],
)
def test_columns_that_match_twice_or_never_are_refused(columns, cause):
    with pytest.raises(FullfieldError, match=cause):
        match_columns(columns, ["a.u", "a.U", "b.p"], {"b": "b.p"}, "log")


def test_a_stream_yields_each_row_before_it_asks_for_the_next():
    lines = iter(CLEAN.splitlines(keepends=True))
    _, rows = stream_rows(lines)
    assert [next(rows)[0], next(rows)[0]] == TIMES[:2]
    assert list(lines) == ["1.5,1e-05,99000\n"]


PIECES = [
    *',,,;\t\n\n\n" #-',
    "time",
    "date",
    "a",
    "1",
    "2",
    "0,5",
    "1e400",
    "13/01/2024",
    "2024-01-01",
    "1:30",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)))
def test_any_text_gives_readings_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("time,a\n" + "".join(pieces))
    try:
        index = read_readings(path).index
        assert index.is_unique and index.is_monotonic_increasing
    except FullfieldError as error:
        assert "fuzzed.csv" in str(error)
