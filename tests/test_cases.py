"""However a family's parameters are given, the model is the same; or the cause is named."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import duct_cases, ducts, numbered, sensors_at

import fullfield as ff

CASES, LATER = duct_cases(9).round(2), duct_cases(3, seed=1)
NAMES = [f"run{number}" for number in range(len(CASES))]


@pytest.fixture(scope="module")
def expected():
    return ff.fit(ducts(CASES), cases=CASES).reconstruct(LATER)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{name}.nc" for name in NAMES]
    for run, path in zip(ducts(CASES), paths, strict=True):
        run.to_netcdf(path)
    return paths


def along_an_axis():
    return xr.concat(ducts(CASES), "case").assign_coords({name: ("case", CASES[name]) for name in CASES})


def after_iterations():
    return [
        xr.concat([run * 0, run], pd.Index([1.0, 50 + k], name="time")) for k, run in enumerate(ducts(CASES))
    ]


WAYS = {
    "scalars": lambda: {"data": [run.assign(CASES.iloc[k].to_dict()) for k, run in enumerate(ducts(CASES))]},
    "an axis of cases": lambda: {"data": along_an_axis()},
    "one file of snapshots": lambda: {"data": numbered(ducts(CASES)), "cases": CASES},
    "the last of each run": lambda: {"data": after_iterations(), "cases": CASES, "during": "last"},
    "idle columns": lambda: {"data": ducts(CASES), "cases": CASES.assign(g=9.81, note="fine")},
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_gives_the_same_model(way, expected):
    xr.testing.assert_allclose(ff.fit(**WAYS[way]()).reconstruct(LATER), expected)


SAVED = {
    "by name": lambda table: table.to_csv(index=False),
    "with paths": lambda table: table.assign(case="C:\\cfd\\" + table["case"].str.upper() + ".nc").to_csv(
        index=False
    ),
    "German": lambda table: (
        "Versuchsplan\n\n" + table.rename(columns={"case": "Case"}).to_csv(index=False, sep=";", decimal=",")
    ),
    "under any heading": lambda table: table.rename(columns={"case": "Simulation"}).to_csv(index=False),
    "as the index": lambda table: table.set_index("case").rename_axis(None).to_csv(),
    "numbered": lambda table: table.rename_axis("No.").to_csv(),
    "with an index": lambda table: table.to_csv(),
    "with a run to come": lambda table: table.to_csv(index=False) + "run99,2,290,15\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_is_matched_by_name(way, files, expected, tmp_path):
    (tmp_path / "cases.csv").write_text(SAVED[way](CASES.assign(case=NAMES)[["case", *CASES]][::-1]))
    model = ff.fit(files, cases=tmp_path / "cases.csv")
    xr.testing.assert_allclose(model.reconstruct(LATER), expected)
    assert list(model.validation.by_case.index) == [path.name for path in files]


def test_csv_exports_are_matched_by_their_file_names(tmp_path, expected):
    for name, run in zip(NAMES, ducts(CASES), strict=True):
        run.to_dataframe().to_csv(tmp_path / f"{name}.csv")
    model = ff.fit(str(tmp_path / "run*.csv"), cases=CASES.assign(case=NAMES)[::-1])
    np.testing.assert_allclose(model.reconstruct(LATER)["T"].mean(), expected["T"].mean())


def test_a_comsol_sweep_brings_its_parameters(tmp_path):
    speeds, x = [1, 1.5, 2, 3], np.linspace(0, 1, 9)
    headings = "".join(f"    T (K) @ U0={speed} m/s" for speed in speeds)
    rows = np.column_stack([x, *(300 + speed * x for speed in speeds)])
    np.savetxt(
        tmp_path / "sweep.txt", rows, header=f"Model: duct.mph\nDimension: 1\nx{headings}", comments="% "
    )
    found = ff.fit(tmp_path / "sweep.txt").reconstruct(pd.DataFrame({"U0 [cm/s]": [250]}))
    np.testing.assert_allclose(found["T"][0], 300 + 2.5 * x, atol=1e-3)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (CASES[1:], {}, "8 rows and the data has 9 runs"),
        (CASES.assign(case=[*NAMES[:-1], "other"]), {}, "no row of its own for the run run8.nc"),
        (CASES.assign(case=[*NAMES[:-1], "run0"]), {}, "several rows for the run run0.nc"),
        (CASES.assign(heat=[*CASES["heat"][:-1], "high"]), {}, "run run8.nc has no number for heat"),
        (CASES.assign(speed=[f"{value} m/s" for value in CASES["speed"]]), {}, "Put the unit in its heading"),
        (CASES * 0, {}, "0 columns of numbers differ"),
        (CASES.rename(columns={"inlet": "T"}), {}, "T also names a field"),
        (CASES, {"known": "fan"}, "the parameters are speed, inlet, heat"),
        (CASES, {"method": "svdnet"}, "svdnet takes no parameters"),
        (None, {"known": "fan"}, "--known needs parameters"),
        (None, {}, "Give --sensors"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(files, table, options, message):
    with pytest.raises(ff.FullfieldError, match=message):
        ff.fit(files, cases=table, **options)


def test_a_parameter_in_another_unit_is_converted(expected):
    model = ff.fit(ducts(CASES), cases=CASES.rename(columns={"inlet": "inlet [K]"}))
    found = model.reconstruct(
        LATER.assign(inlet=LATER["inlet"] - 273.15).rename(columns={"inlet": "inlet [degC]"})
    )
    np.testing.assert_allclose(found["T"], expected["T"])
    assert found.inlet.attrs["units"] == "K"


def test_cases_along_an_axis_are_sampled_and_scored():
    data, sensors = along_an_axis(), sensors_at((0.5, 0), (1.9, 0), (1, 0.9))
    model, readings = ff.fit(data, sensors), ff.sample(data, sensors)
    assert "time" not in readings.reset_index() and ff.score(data, model.reconstruct(readings)).error < 0.5


def test_real_readings_may_have_a_row_for_each_run():
    sensors = sensors_at((0.5, 0), (1.9, 0), (1, 0.9)).assign(variable="T")
    model = ff.fit(ducts(CASES), sensors, cases=CASES, readings=ff.sample(ducts(CASES), sensors) + 5)
    found = model.reconstruct(ff.sample(ducts(LATER), sensors) + 5)
    np.testing.assert_allclose(found.inlet, LATER["inlet"], atol=0.2)


def test_a_misspelt_axis_is_no_parameter(train):
    with pytest.raises(ff.FullfieldError, match="needs all of x, yc"):
        ff.fit(train.rename(y="yc"), sensors_at((2.1, 0.45)))


def test_scalars_that_cannot_be_parameters_are_no_reason_to_refuse(train, lattice):
    runs = [train.isel(time=slice(k, k + 30)).assign_coords(elapsed=k, s0=k, Re=k // 60) for k in (0, 30, 60)]
    assert ff.fit(runs, lattice, split="50,10").channels == ff.fit(train, lattice).channels


def test_a_name_with_a_space_is_written_with_an_underscore(expected):
    cases, later = (table.rename(columns={"heat": "heat flux"}) for table in (CASES, LATER))
    np.testing.assert_allclose(ff.fit(ducts(CASES), cases=cases).reconstruct(later).heat_flux, expected.heat)


def test_rows_with_no_time_are_separate_cases_for_a_flow_in_time_too(model, readings, tmp_path):
    shuffled = readings.sample(9, random_state=0)
    shuffled.to_csv(tmp_path / "rows.csv", index=False)
    found = model.reconstruct(tmp_path / "rows.csv")
    np.testing.assert_allclose(found.u[4], model.reconstruct(shuffled.iloc[[4]]).u[0], atol=1e-6)
    assert list(found.time) == list(range(9))
    with pytest.raises(ff.FullfieldError, match="If horloge is one, head it `time`"):
        model.reconstruct(readings.rename_axis("horloge").reset_index())
