"""The log of `serve`."""

import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from serving import served

import fullfield as ff
from fullfield.io.tables.readings import read_readings
from fullfield.model.timekeeping import REMEMBERED, OutOfOrder
from fullfield.service.twin import Twin

MODELS = Path(__file__).parents[1] / "models" / "v2"
AT = {"name": ["a"], "x": [3], "y": [1]}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


@pytest.fixture(scope="module")
def flow(eddies):
    return eddies[0], eddies[2][:30]


def posted(model, log, table):
    """The answers of one run of the service; None for a row that is out of order."""
    answers = []
    with Twin(model.stream(at=AT), log) as twin:
        for time, row in table.iterrows():
            try:
                answers.append(twin.post({"time": time, **row}))
            except OutOfOrder:
                answers.append(None)
    return answers


def test_restarts_change_no_answer_and_reconstruct_reads_the_log(flow, log, caplog):
    model, table = flow
    stamps = table.index.to_numpy(copy=True)
    stamps[9], stamps[15:] = 1e9, stamps[15:] - 200
    logged = table.set_axis(stamps).mask(np.eye(*table.shape, dtype=bool))
    answers = [answer for start in (0, 10, 20) for answer in posted(model, log, logged[start : start + 10])]
    assert answers == posted(model, None, logged)
    caplog.clear()
    batch = model.reconstruct(log, causal=True, at=AT)
    assert len(caplog.messages) == 1 and "left out 1 row" in caplog.text
    np.testing.assert_allclose(batch.time, table.index.delete([9, 15]))
    np.testing.assert_allclose(batch.u[-14:, 0], [answer["a.u"] for answer in answers[-14:]], atol=1e-4)


def test_the_log_keeps_the_rows_before_late_ones_and_loses_a_long_wild_run(flow, log):
    model, table = flow
    wild = table[12:24].set_axis(table.index[12:24] + 1e9)
    posted(model, log, pd.concat([table.iloc[np.r_[0:4, 7:10, 4:7, 10:12]], wild, table[24:]]))
    np.testing.assert_allclose(read_readings(log).index, table.index[np.r_[0:4, 7:12, 25:30]])


@pytest.mark.parametrize(
    ("given", "time"),
    [
        ({"Time": 7.0}, 7),
        ({"timestamp": 7.0}, 7),
        ({"t": 7.0}, 7),
        ({"T": 7.0}, 0),
        ({"time [ms]": 7000.0}, 7),
        ({"unix time": 60.0}, "1970-01-01T00:01:00"),
        ({"Date": "2024-01-31", "Time": "12:00:00"}, "2024-01-31T12:00:00"),
    ],
)
def test_the_time_may_be_named_as_in_a_table(flow, given, time):
    model, table = flow
    assert Twin(model.stream(at=AT)).post(given | table.iloc[0].to_dict())["time"] == time


def test_dates_are_answered_logged_and_resumed(log):
    model, table = ff.load(MODELS / "dates.model.nc"), pd.read_csv(MODELS / "dates.csv", index_col="time")
    row = table.iloc[0].to_dict()
    posted(model, log, table[:3].rename({table.index[1]: "9999-01-01"}))
    with Twin(model.stream(), log) as twin:
        assert twin.post(row)["time"] == "2026-03-07T18:00:00"
        assert twin.post(row | {"time": "2026-03-08T02:00:00+02:00"})["time"] == "2026-03-08T00:00:00"
        with pytest.raises(ff.FullfieldError, match="Send a date"):
            twin.post(row | {"time": 5.0})
    assert read_readings(log).index.tolist() == pd.to_datetime(table.index[[0, 2, 3, 4]]).tolist()


@pytest.mark.parametrize("kept", [7, -7])
def test_a_half_written_line_is_cut_off(flow, log, kept):
    model, table = flow
    posted(model, log, table[:1])
    log.write_bytes(log.read_bytes()[:kept])
    posted(model, log, table[:3])
    np.testing.assert_array_equal(read_readings(log), table[:3])


def test_a_restart_reads_only_the_end(flow, log):
    model, table = flow
    posted(model, log, table[:0])
    with log.open("r+b") as file:
        file.seek(2**30)  # a hole, which takes no space
        for time in range(5000):
            file.write(f"\n{time / 2},{',' * len(model.channels)}{time / 2}".encode())
        file.write(b"\n")
    with Twin(model.stream(), log) as twin:
        assert (twin.count, twin.latest["time"]) == (REMEMBERED, 2499.5)


def test_a_log_in_use_or_of_another_model_is_left_alone(flow, model, log):
    posted(flow[0], log, flow[1][:2])
    before = log.read_bytes()
    with pytest.raises(ff.FullfieldError, match="not a log of this model"):
        posted(model, log, flow[1][:0])
    with Twin(flow[0].stream(), log), pytest.raises(ff.FullfieldError, match="Another run"):
        posted(flow[0], log, flow[1][:0])
    assert log.read_bytes() == before


def test_on_a_full_disk_a_row_is_refused_and_can_be_sent_again(flow, log, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    model, table = flow
    with served(model, log, at=AT) as client:
        client.send(table[:2])
        before = log.read_bytes()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            status, refusal = client.post({"time": table.index[2], **table.iloc[2]})
        assert status == 507 and "No space" in refusal["detail"] and log.read_bytes() == before
        assert client.send(table[2:4]) == posted(model, None, table[:4])[2:]
