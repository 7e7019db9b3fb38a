"""A stream outlasts its logger's bad lines and bad clocks."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fullfield as ff
from fullfield.io.tables.readings import stream_rows
from fullfield.model.feed import feed
from fullfield.model.timekeeping import OutOfOrder, Timekeeper

MODELS = Path(__file__).parents[1] / "models" / "v2"


@pytest.fixture(scope="module")
def flow(eddies):
    """A flow whose estimate depends on the rows before, so that a spoilt filter shows."""
    model, _, readings = eddies
    return model, readings.iloc[:40, :4]


def answers(model, text):
    data = io.BytesIO(text if isinstance(text, bytes) else text.encode())
    return [(time, latest["u"]) for time, latest in feed(model.stream(), data)]


def stamped(table, stamps):
    return table.set_axis(pd.Index(stamps, name="time")).to_csv()


def assert_like_a_batch(found, model, table):
    expected = model.reconstruct(table, causal=True).u
    np.testing.assert_allclose([field for _, field in found], expected, atol=1e-4)


@pytest.mark.parametrize(
    "line",
    [
        b"404\n",
        b"404,Not Found\n",
        b"\xff\xfe\x00\x81x\n",
        b"\x00" * 500 + b"\n",
        b'say "hello\n',
        b"210.1,1,2,3,4210.2,1,2,3,4\n",
        b"2024-01-01,1,2,3,4\n",
        b"nan,1,2,3,4\n",
        b"time,out\n",
        b"3,1,2,3,4\n",
    ],
    ids=range(10),
)
def test_a_bad_line_costs_only_itself(flow, caplog, line):
    model, table = flow
    lines = table.to_csv().encode().splitlines(True)
    found = answers(model, b"".join([*lines[:21], line, *lines[21:]]))
    assert caplog.text.count("skipped") == 1
    assert_like_a_batch(found, model, table)


@pytest.mark.parametrize(("row", "shift"), [(20, 1e9), (20, 2.0), (0, 1e9), (1, 1e9)])
def test_a_stamp_far_ahead_leaves_no_trace(flow, caplog, row, shift):
    model, table = flow
    found = answers(model, stamped(table, table.index + shift * (np.arange(40) == row)))
    assert "Withdrew 1 row" in caplog.text and len(found) == 40
    expected = model.reconstruct(table.drop(table.index[row]), causal=True).u[row:]
    np.testing.assert_allclose([field for _, field in found[row + 1 :]], expected, atol=1e-4)


def test_a_run_of_wild_stamps_costs_one_more_row(flow):
    model, table = flow
    wild = (np.arange(40) >= 20) & (np.arange(40) < 24)
    found = answers(model, stamped(table, table.index + 1e6 * wild))
    assert_like_a_batch(found[:20] + found[24:], model, table.drop(table.index[20:25]))


@pytest.mark.parametrize("outage", [4, 1e6])
def test_an_outage_is_believed(flow, outage):
    model, table = flow
    table = table.set_axis(table.index + outage * (np.arange(40) >= 20))
    assert_like_a_batch(answers(model, table.to_csv()), model, table)


def test_a_reset_costs_one_row_and_a_clock_put_right_none(flow, caplog):
    model, table = flow
    stamps = table.index - 200 * ((np.arange(40) >= 15) & (np.arange(40) < 30))
    found = answers(model, stamped(table, stamps))
    assert [time for time, _ in found] == stamps.delete(15).tolist() and "clock went back" in caplog.text
    assert_like_a_batch(found, model, table.drop(table.index[15]))


def test_rows_that_are_late_or_sent_again_are_no_reset(flow):
    model, table = flow
    order = [*range(10), 11, 10, *range(12, 30), *range(25, 40)]
    assert_like_a_batch(answers(model, table.iloc[order].to_csv()), model, table.drop(table.index[10]))


def kept(stamps):
    """The own times of the rows that stand in the end."""
    keeper = Timekeeper(1.0)
    for row, stamp in enumerate(stamps):
        with suppress(OutOfOrder):
            keeper.accept(keeper.admit(float(stamp), np.array([row])))
    return [entry.time for entry in keeper.entries]


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        (np.r_[0:30, 35:40, 30:35, 40:50], np.r_[0:30, 35:50]),
        (np.r_[0:30, 32:59, 30:32, 59:70], np.r_[0:30, 32:70]),
        (np.r_[0:10, 11:20, 21:30, 10, 20, 30:40], np.r_[0:10, 11:20, 21:40]),
        (np.r_[50:80, 10:15, 80:90], np.r_[50:90]),
        (np.r_[50:80, 0, 1, 82:90], np.r_[50:80, 81:90]),
        (np.r_[0:5, 10**9 : 10**9 + 11, 16:30], np.r_[0:5, 17:30]),
        (np.r_[0:5, 10**9 : 10**9 + 200, 205:220], np.r_[0:5, 206:220]),
        (np.r_[0:5, 500:530, 5:9, 530:540], np.r_[0:5, 500:540]),
        (np.r_[800, 0, 802:810], np.r_[800, 802:810]),
        (np.r_[50, 1:10], np.r_[2:10]),
    ],
    ids=range(10),
)
def test_late_rows_and_wild_runs_neither_destroy_rows_nor_shift_the_times(stamps, expected):
    assert kept(stamps) == expected.tolist()


def read(text):
    return [(time, *values) for time, values in stream_rows(io.StringIO(text))[1]]


@pytest.mark.parametrize("end", ["\n", ",\n"])
@pytest.mark.parametrize(
    "header", ["time,a#b,c", "time,a,btime,a,b,c", "41.8,1.2,time,a,b,c", "time,xtime,a,b,c", "time,b,c,1.2"]
)
def test_a_damaged_header_costs_no_row(caplog, header, end):
    rows = [f"{time},1,2,3{end}" for time in range(12)]
    text = "".join(["time,a,b,c\n", *rows[:3], header + "\n", *rows[3:]])
    assert read(text) == [(time, 1, 2, 3) for time in range(12)] and "header" in caplog.text


def test_a_wider_header_holds_though_a_cut_row_follows():
    rows = "".join(f"{time},9,2,1\n" for time in range(2, 12))
    assert read(f"time,a,b\n0,1,2\ntime,c,b,a\nready\n1,9,2\n{rows}")[2:] == [(t, 1, 2) for t in range(2, 12)]


@pytest.mark.parametrize(("first", "dated"), [("0", True), ("00:07.5", True), ("2024-01-01", False)])
def test_a_first_time_in_another_form_is_withdrawn(flow, caplog, first, dated):
    model, table = flow
    stamps = pd.Timestamp("2024-03-01") + pd.to_timedelta(table.index, "s") if dated else table.index
    found = answers(model, stamped(table, [first, *map(str, stamps[1:])]))
    assert f"Withdrew 1 row(s) with a wild time, as the row at {stamps[2] if dated else ''}" in caplog.text
    assert [time for time, _ in found[1:]] == stamps[2:].tolist()
    assert_like_a_batch(found[1:], model, table[2:])


def test_a_stream_that_ends_in_a_long_run_of_bad_lines_fails():
    text = "time,a\n0,1\n" + "1,2,3\n" * 20
    assert len(read(text + "2,1\nbye\n")) == 2
    with pytest.raises(ff.FullfieldError, match="ended in 20 lines"):
        read(text)


def test_update_follows_the_same_rules(flow):
    model, table = flow
    live, rows = model.stream(), [row for _, row in table.iterrows()]
    for time in (5, 5.5, 6, 9999, 7):
        assert live.update(rows[0], time)["time"] == time
    for time in (7, 0, np.nan, np.inf, "soon"):
        with pytest.raises(ff.FullfieldError, match=r"must increase|is no time"):
            live.update(rows[1], time)
    assert [live.update(rows[2], 0.5)["time"], live.update(rows[3])["time"]] == [0.5, 1]


def test_a_logger_that_starts_again_may_reorder_its_columns(flow):
    model, table = flow
    cut_header = table.to_csv()[:14] + "\n"
    text = (
        table[:10].to_csv() + cut_header + table[10:20].to_csv(header=False) + table.iloc[20:, ::-1].to_csv()
    )
    assert_like_a_batch(answers(model, text), model, table)


@pytest.mark.parametrize(
    ("good", "wild"),
    [
        (["13:00:00", "13:00:01", "13:00:03"], "00:00:00"),
        (["01:00:00", "01:00:01", "01:00:03"], "23:00:00"),
        (["31/01/2024", "01/02/2024", "02/02/2024"], "01/14/2024"),
    ],
)
def test_a_wild_stamp_does_not_change_how_later_ones_are_read(good, wild):
    def last_time(cells):
        _, rows = stream_rows(io.StringIO("time,a\n" + "".join(f"{cell},1\n" for cell in cells)))
        return list(rows)[-1][0]

    assert last_time([*good[:2], wild, good[2]]) == last_time(good)


def test_a_stream_with_no_good_row_fails():
    model = ff.load(MODELS / "dates.model.nc")
    with pytest.raises(ff.FullfieldError, match=r"no row that can be read.*plain numbers"):
        answers(model, "time,s0.u\n" + "1,2\n" * 3)


@pytest.mark.parametrize("name", ["family", "dynamics"])
def test_rows_with_no_time_are_cases_as_in_a_file(name):
    model = ff.load(MODELS / f"{name}.model.nc")
    table = pd.read_csv(MODELS / f"{name}.csv").drop(columns="time")[:4]
    rows = list(feed(model.stream(), io.StringIO(f"Rig 3\n{table.to_csv(index=False)}404\n")))
    assert [time for time, _ in rows] == [0, 1, 2, 3]
    for variable, expected in model.reconstruct(table, causal=True).items():
        np.testing.assert_allclose([latest[variable] for _, latest in rows], expected, rtol=1e-4, atol=1e-4)


def test_a_time_under_an_odd_heading_is_not_passed_over(flow):
    model, table = flow
    with pytest.raises(ff.FullfieldError, match="If tick is one"):
        answers(model, table.rename_axis("tick").to_csv())
