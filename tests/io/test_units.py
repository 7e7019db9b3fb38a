"""Stated units are converted, or refused by name."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import sensors_at

import fullfield as ff
from fullfield.field import Field
from fullfield.field.units import conversion
from fullfield.model.feed import feed


def line(values, unit, x_unit="m", x=(0, 1.0), time=(0, 1.0), time_unit="s"):
    coords = {"time": ("time", list(time), {"units": time_unit}), "x": ("x", list(x), {"units": x_unit})}
    return xr.Dataset({"u": (("time", "x"), np.array(values, float), {"units": unit})}, coords)


@pytest.mark.parametrize(
    ("given", "wanted", "ten_becomes"),
    [
        ("hPa", "Pa", 1000),
        ("KPA", "Pa", 1e4),
        ("°E", "decimal degrees", 10),
        ("Kpa", "pa", 1e4),
        ("Mpa", "Bar", 100),
        ("Hours", "Min", 600),
        ("MS", "s", 0.01),
        ("mb", "kg m-1 s-2", 1000),
        ("mm/s", "m s-1", 0.01),
        ("km/h", "m s**-1", 10 / 3.6),
        ("cm^2/s^2", "m2 s-2", 1e-3),
        ("°C", "K", 283.15),
        ("C", "Kelvin", 283.15),
        ("deg F", "degrees_Celsius", -110 / 9),
        ("km", "meters", 1e4),
        ("µm", "mm", 0.01),
        ("%", "1", 0.1),
        ("m/s²", "mm s-2", 1e4),
        ("PSU", "psu", 10),
        ("-", "m", 10),
    ],
)
def test_the_usual_spellings_convert(given, wanted, ten_becomes):
    assert conversion(given, wanted, "u")(10) == pytest.approx(ten_becomes)


@pytest.mark.parametrize(
    ("given", "wanted"), [("Pa", "m2 s-2"), ("px", "mm"), ("rpm", "Hz"), ("counts", "V"), ("9**9**9**9", "m")]
)
def test_others_are_refused_by_name(given, wanted):
    with pytest.raises(ff.FullfieldError, match="does not convert") as refusal:
        conversion(given, wanted, "u")
    assert given in str(refusal.value) and wanted in str(refusal.value)


@pytest.mark.parametrize("chunked", [False, True])
def test_runs_take_the_units_of_the_first_with_one_note(caplog, chunked):
    other = line([[1000, -999], [3000, 1e30]], "mm/s", "mm", (0, 1000), (0, 1000), "ms")
    others = [(other.chunk() if chunked else other).copy() for _ in range(23)]
    for n, run in enumerate(others):
        run.encoding["source"] = f"run{n}.nc"
    field = Field.of([line([[1, 2], [3, 4]], "m/s"), *others])
    assert caplog.text.count("converted u") == 1 and "21 more: converted u from mm/s to m/s" in caplog.text
    np.testing.assert_allclose(field.read()[0][:4], [[1, 2], [3, 4], [1, np.nan], [3, np.nan]])
    assert field.times[:4].tolist() == [0, 1, 0, 1]


def test_runs_that_cannot_agree_are_refused():
    first = line([[1, 2], [3, 4]], "m/s")
    with pytest.raises(ff.FullfieldError, match="u is in Pa, which does not convert to m/s"):
        Field.of([first, line([[1, 2], [3, 4]], "Pa")])
    with pytest.raises(ff.FullfieldError, match="has dates"):
        Field.of([first, first.assign_coords(time=pd.date_range("2024", periods=2))])


def test_a_score_compares_in_one_unit():
    celsius = line([[1, 2], [3, 5]], "degC")
    assert ff.score(celsius, line(celsius.u.values + 273.15, "K")).error < 1e-9


def test_positions_follow_their_headings():
    levels = line([[85000, 850]] * 2, "Pa", "Pa", (85000, 850))
    assert ff.sample(levels, pd.DataFrame({"x [hPa]": [850]})).iloc[0, 0] == 85000
    with pytest.raises(ff.FullfieldError, match="x is in mm, which does not convert to Pa"):
        ff.sample(levels, pd.DataFrame({"x [mm]": [850]}))


def test_a_cloud_has_one_unit_of_length(tmp_path):
    (tmp_path / "a.csv").write_text("x [m],y [mm],p\n0,0,1\n1,500,2\n2,250,3\n")
    y = ff.open(tmp_path / "a.csv").y
    assert (y.values.tolist(), y.units) == ([0, 0.5, 0.25], "m")


def test_readings_and_their_noise_follow_their_headings(train, later):
    train, sensors = train.assign(v=train.v.assign_attrs(units="m/s")), sensors_at((1, 0.5), (4, 0))
    usual, expected = ff.sample(later, sensors), ff.fit(train, sensors.assign(noise=0.01))
    logged = (1000 * ff.sample(train, sensors)).add_suffix(" [mm/s]")
    model = ff.fit(train, sensors.assign(**{"noise [cm/s]": 1}), readings=logged)
    np.testing.assert_allclose(model.sensors.noise, expected.sensors.noise)
    other = (100 * usual).add_suffix(" (cm/s)").set_axis(1000 * usual.index).rename_axis("time [ms]")
    other = other.reset_index()
    xr.testing.assert_allclose(model.reconstruct(other), model.reconstruct(usual), atol=1e-5)
    np.testing.assert_allclose(model.reconstruct(usual).u, later.u, atol=0.02)

    *_, (time, last) = feed(model.stream(), io.StringIO(other.to_csv(index=False)))
    assert time == pytest.approx(usual.index[-1])
    np.testing.assert_allclose(last["u"], model.reconstruct(usual, causal=True).u[-1], atol=1e-4)
    with pytest.raises(ff.FullfieldError, match="in Pa, which does not convert to m/s"):
        model.reconstruct(usual.add_suffix(" [Pa]"))


def test_moving_sensors_follow_their_headings(model):
    rows = pd.DataFrame({"time": [30, 30.2], "x": 1.0, "y": 0.5, "variable": "u", "value": [1.1, 0.9]})
    other = rows.assign(value=100 * rows.value).rename(columns={"value": "value [cm/s]"})
    xr.testing.assert_allclose(model.reconstruct(other), model.reconstruct(rows))


def test_plain_numbers_become_dates_only_with_an_origin(train, lattice):
    dates = pd.date_range("2024-03-01", periods=90, freq="h")
    data = train.assign_coords(time=dates)
    model, readings = ff.fit(data, lattice), ff.sample(data, lattice).reset_index(drop=True)
    seconds = (dates - pd.Timestamp("1970")).total_seconds()
    with pytest.raises(ff.FullfieldError, match=r"plain numbers.*seconds since 1970"):
        model.reconstruct(readings.assign(time=seconds))
    for heading, times in {
        "time [seconds since 1970-01-01]": seconds,
        "unix_time_ms": 1000 * seconds,
    }.items():
        assert list(model.reconstruct(readings.assign(**{heading: times})).time.values) == list(dates.values)


@pytest.mark.parametrize("code", [-999, 9999, -32768])
@pytest.mark.parametrize(("unit", "factor"), [("m/s", 1), ("cm/s", 100)])
def test_a_code_is_a_gap_in_any_unit_and_form(caplog, train, later, code, unit, factor):
    sensors = sensors_at((1, 0.5), (4, 0)).assign(name=["a", "b"], variable="u")
    model = ff.fit(train, sensors)
    blank = ff.sample(later, sensors).set_axis(["a", "b"], axis=1)
    blank.iloc[5] = np.nan
    expected = model.reconstruct(blank, causal=True).u
    coded = (factor * blank).fillna(code)
    wide = coded.add_suffix(f" [{unit}]")
    long = coded.melt(var_name="name", value_name=f"value [{unit}]", ignore_index=False).assign(variable="u")
    for form in (wide, long):
        field = model.reconstruct(form, causal=True)
        np.testing.assert_allclose(field.u, expected, atol=1e-5)
        assert not any(field.set_aside.values)
    assert caplog.text.count("2 value(s) are codes") == 2
    rows = [row for _, row in feed(model.stream(), io.StringIO(wide.to_csv()))]
    np.testing.assert_allclose([row["u"] for row in rows], expected, atol=1e-3)
    assert not any(row["set_aside"] for row in rows) and caplog.text.count("Codes such as") == 1
