"""The command, as a user runs it."""

import io
import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from flows import duct_cases, ducts, error, numbered, wave

import fullfield as ff
from fullfield import cli
from fullfield.io.tables.readings import read_readings, stream_rows
from fullfield.messages import log

COMMAND = [sys.executable, "-m", "fullfield"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, model, train, later, lattice, readings):
    """Run a command line in a folder of ready files, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(log, "handlers", [])
    train.to_netcdf("train.nc")
    later.to_netcdf("later.nc")
    lattice.write("sensors.csv")
    readings.to_csv("readings.csv")
    model.save("model.nc")
    pd.DataFrame({"name": ["a", "b"], "x": [1, 4], "y": [0.5, 0]}).to_csv("points.csv", index=False)

    def command(line, stdin=""):
        monkeypatch.setattr(sys, "argv", ["fullfield", *shlex.split(line)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or capsys.readouterr().out

    return command


def test_a_bare_matlab_array_goes_from_sample_to_score(run, train):
    scipy.io.savemat(
        "wake.mat", {"Tensor": train.to_dataarray().transpose("variable", "y", "x", "time").values}
    )
    data = "wake.mat --dims var,y,x,time --names u,v --dt 0.2"
    run(f"sample {data} --every 6 -o r.csv")
    assert "On the test snapshots" in run(f"fit {data} --every 6 --split 60,10 -o m.zarr")
    run("reconstruct m.zarr r.csv --std --times 14: -o f.mat")
    result = json.loads(run(f"score {data} f.mat --model m.zarr --json"))
    assert result["snapshots"] == 20 and result["errors"]["total"]["relative"] < 1e-2


def test_info_says_what_it_understood(run):
    facts = json.loads(run("info train.nc --json"))
    assert facts["axes"]["x"] == {"points": 31, "from": 0, "to": 6}
    assert facts["variables"]["u"]["units"] == "m/s" and facts["time"]["step"] == pytest.approx(0.2)
    for path, words in [
        ("sensors.csv", "sensor table"),
        ("readings.csv", "readings"),
        ("model.nc", "Expect an error"),
    ]:
        assert words in run(f"info {path}")


def test_virtual_sensors_in_a_batch_and_from_standard_input(run, readings):
    batch = pd.read_csv(io.StringIO(run("reconstruct model.nc readings.csv --causal --std --at points.csv")))
    live = run("reconstruct model.nc - --causal --std --at points.csv", stdin=readings.to_csv())
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(live)), batch)
    np.testing.assert_allclose(batch["a.v"], wave(batch.time, 1, 0.5)[1], atol=1e-4)


def test_standard_input_can_fill_a_field(run, readings, later):
    run("reconstruct model.nc - --causal -o field.nc", stdin=readings.to_csv(sep=";", decimal=","))
    assert error(xr.load_dataset("field.nc"), later) < 1e-3
    assert not list(Path().glob(".*"))


def test_each_row_is_answered_before_the_next_and_ctrl_c_ends_cleanly(run, readings):
    arguments = [*COMMAND, *["reconstruct", "model.nc", "-", "--causal", "--at", "points.csv"]]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(arguments, text=True, bufsize=1, **pipes) as process:
        process.stdin.write(readings.iloc[:1].to_csv())
        assert process.stdout.readline().startswith("time,a.u")
        assert process.stdout.readline().startswith("30.0,")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) != 0
        assert process.stderr.read().strip() == "fullfield: interrupted; earlier outputs are unchanged."


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_what_was_answered(run, readings, later, number):
    arguments = [*COMMAND, *["reconstruct", "model.nc", "-", "--causal", "-o", "field.nc"]]
    with subprocess.Popen(arguments, text=True, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        print(readings[:20].to_csv() + "the end", file=process.stdin, flush=True)
        assert "the end" in process.stderr.readline()
        process.send_signal(number)
        assert process.wait(60) == 0
    field = xr.load_dataset("field.nc")
    assert len(field.time) == 20 and error(field, later) < 1e-3 and not list(Path().glob(".*"))


def test_a_disk_that_fills_ends_the_file_in_time(run, readings, monkeypatch):
    monkeypatch.setattr("fullfield.model.spool.SPARE_BYTES", np.inf)
    assert "nearly full" in run("reconstruct model.nc - --causal -o field.nc", stdin=readings.to_csv())
    assert len(xr.load_dataset("field.nc").time) == 1


def test_a_file_loses_a_wild_row_and_runs_on_through_a_reset(run, readings, later):
    stamps = readings.index.to_numpy(copy=True)
    stamps[20], stamps[50:] = 9999, stamps[50:] - 40
    text = readings.set_axis(pd.Index(stamps, name="time")).to_csv()
    run("reconstruct model.nc - --causal -o field.nc", stdin=text)
    field, kept = xr.load_dataset("field.nc"), np.delete(np.arange(80), [20, 50])
    np.testing.assert_allclose(field.time, readings.index[kept])
    np.testing.assert_array_equal(field.logged_time, stamps[kept])
    assert error(field, later) < 1e-3


def test_every_table_says_what_was_set_aside_and_reads_back_in_silence(run, readings, caplog):
    readings.assign(
        **{name: readings[name] + 50 * (readings.index > 40) for name in readings.columns[:4:3]}
    ).to_csv("r.csv")
    printed = run("reconstruct model.nc - --causal --at points.csv", stdin=Path("r.csv").read_text())
    run("reconstruct model.nc r.csv --causal --at points.csv -o table.csv")
    table = pd.read_csv("table.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), table)
    assert table["set_aside"].iloc[-1] == ", ".join(readings.columns[:4:3]) and table["unfamiliar"][0] == 0
    caplog.clear()
    assert read_readings("table.csv").columns.tolist() == ["a.u", "a.v", "b.u", "b.v"]
    names, rows = stream_rows(io.StringIO(printed))
    assert (names, len(list(rows)), caplog.text) == (["a.u", "a.v", "b.u", "b.v"], 80, "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit train.nc -o m.nc", "--sensors FILE or --every"),
        ("fit train.nc --every 5 -o train.nc", "would overwrite the input"),
        ("fit train.nc --every 5 -o nowhere/m.nc", "does not exist"),
        ("fit absent.nc --every 5 -o m.nc", "absent.nc"),
        ("reconstruct train.nc readings.csv -o f.nc", "not a fullfield model"),
        ("reconstruct model.nc sensors.csv -o f.nc", "sensors.csv"),
        ("reconstruct model.nc readings.csv -o model.nc", "would overwrite the input"),
        ("reconstruct model.nc readings.csv -o f.xyz", "End its name"),
        ("reconstruct model.nc readings.csv --times 1:2 -o f.nc", "No time lies"),
        ("reconstruct model.nc - -o f.nc", "--causal"),
        ("reconstruct model.nc - --causal -o f.nc", "no time column"),
        ("serve model.nc --log model.nc", "would overwrite the input"),
        ("serve model.nc --port 0 --log readings.csv", "not a log of this model"),
    ],
)
def test_a_mistake_ends_in_one_line_and_writes_nothing(run, line, cause):
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    message = run(line)
    assert message.startswith("fullfield: ") and cause in message and "\n" not in message
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


def test_damaged_and_newer_models_are_refused(run, tmp_path):
    import netCDF4

    (tmp_path / "cut.nc").write_bytes((tmp_path / "model.nc").read_bytes()[:20_000])
    with netCDF4.Dataset("model.nc", "a") as file:
        file.fullfield_model_version = 99
    for path, cause in [("cut.nc", "damaged"), ("model.nc", "upgrade")]:
        with pytest.raises(ff.FullfieldError, match=cause):
            ff.load(path)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy"),
        ("reconstruct model.nc readings.csv --std -o f.nc", "jax matplotlib pint pyvista zarr"),
        ("reconstruct model.nc readings.csv -o f.zarr", "jax matplotlib pyvista"),
    ],
)
def test_commands_import_only_what_they_need(run, line, unwanted):
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *line.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {row.rpartition("|")[2].strip() for row in traced.stderr.splitlines()}
    assert "typer" in imported and not imported & set(unwanted.split())


def test_a_name_like_a_formula_reaches_standard_output_as_text(run, readings):
    Path("points.csv").write_text("name,x,y\n=1+2,1,0.5\n")
    for source in ("readings.csv", "-"):
        printed = run(f"reconstruct model.nc {source} --causal --at points.csv", stdin=readings.to_csv())
        assert printed.startswith("time,'=1+2.u,'=1+2.v,set_aside,unfamiliar\n")


def test_an_output_never_replaces_standard_input(run):
    before = Path("readings.csv").read_bytes()
    with Path("readings.csv").open() as file:
        line = "reconstruct model.nc - --causal --at points.csv -o readings.csv"
        done = subprocess.run([*COMMAND, *line.split()], stdin=file, capture_output=True, text=True)
    assert "would overwrite the input" in done.stderr and Path("readings.csv").read_bytes() == before


def test_repair_keeps_an_existing_error_bar(run, train):
    train.assign(u_std=abs(train.u)).to_netcdf("bars.nc")
    assert "would replace the variable u_std" in run("repair bars.nc --std -o filled.nc")


def test_a_note_about_a_table_that_is_read_twice_is_printed_once(run, train, lattice):
    ff.sample(train, lattice).assign(spare=1.0).to_csv("logged.csv")
    line = "fit train.nc train.nc --sensors sensors.csv --readings logged.csv --readings logged.csv -o m.nc"
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, check=True)
    assert done.stderr.count("spare") == 1


def test_repair_owns_up_to_negative_fills_of_a_positive_variable(run, train, monkeypatch, caplog):
    abs(train).where(train.x > train.x[0]).to_netcdf("positive.nc")
    monkeypatch.setattr(ff, "repair", lambda data, **_: data.fillna(-1).assign_attrs(filled_share=0.1))
    run("repair positive.nc -o filled.nc")
    assert "filled values of u are negative" in caplog.text


def test_a_family_from_its_runs_to_a_calibrated_twin(run):
    cases, later = duct_cases(10), duct_cases(6, seed=1)
    names = [f"run{number}.nc" for number in range(len(cases))]
    for name, field in zip(names, ducts(cases), strict=True):
        field.to_netcdf(name)
    cases.assign(case=names).to_csv("cases.csv", index=False)
    family = f"{' '.join(names)} --cases cases.csv --known speed --noise T=0.05"
    run(f"place {family} --measure T -n 4 -o sensors.csv")
    assert "with speed given" in run(f"fit {family} --sensors sensors.csv -o model.nc")
    run("suggest model.nc -n 3 -o next.csv")
    assert pd.read_csv("next.csv").shape == (3, 3)

    plant = numbered(ducts(later, leak=0.05))
    ff.sample(plant, "sensors.csv").assign(speed=later["speed"].to_numpy()).to_csv(
        "readings.csv", index=False
    )
    plant["T"][:4, ::4, ::3].to_dataframe("value").assign(variable="T").to_csv("survey.csv")
    assert "Calibrated" in run("calibrate model.nc readings.csv survey.csv -o twin.nc")
    for name in ("model", "twin"):
        run(f"reconstruct {name}.nc readings.csv --std -o {name}-field.nc")
    before, after = (xr.load_dataset(f"{name}-field.nc") for name in ("model", "twin"))
    assert error(after, plant, "T") < 0.5 * error(before, plant, "T") and after.heat_std.dims == ("time",)
