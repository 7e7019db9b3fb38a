"""Coarse databases and bare arrays, as sensors and as readings."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import duct_cases, ducts, error, numbered, wake

import fullfield as ff

COARSE = {"x": slice(1, None, 5), "y": slice(2, None, 4)}


@pytest.fixture(scope="module", params=["auto", "svdnet"])
def from_coarse(request, train):
    options = {"epochs": 20} if request.param == "svdnet" else {}
    return ff.fit(train, train.isel(COARSE).transpose("y", "time", "x"), method=request.param, **options)


def as_points(field):
    points = field.stack(point=("y", "x")).reset_index("point")
    return points.isel(point=np.random.default_rng(0).permutation(points.sizes["point"]))


@pytest.mark.parametrize(
    "form",
    [
        lambda field: field,
        lambda field: field.transpose("time", "y", "x")[["v", "u"]],
        lambda field: field.isel(y=slice(None, None, -1)).assign(p=lambda own: own.u),
        lambda field: field.assign_coords(y=field.y.round(3)).rename(u="U"),
        lambda field: field.assign(u=(100 * field.u).assign_attrs(units="cm/s")),
        as_points,
    ],
    ids=["plain", "transposed", "reversed", "rounded", "other unit", "point cloud"],
)
def test_points_are_matched_by_position(from_coarse, later, form):
    sensors = pd.DataFrame(from_coarse.sensors.positions[::2], columns=["x", "y"])
    table = ff.sample(later, sensors.assign(name=from_coarse.sensors.sensors[::2]))
    found = from_coarse.reconstruct(form(later.isel(COARSE)))
    xr.testing.assert_allclose(found, from_coarse.reconstruct(table), atol=1e-4)


def test_a_file_serves_for_sensors_for_training_readings_and_for_later_ones(train, later, tmp_path):
    for name, field in (("train", train), ("later", later)):
        filtered = field.rolling(x=3, center=True, min_periods=1).mean()
        ff.write(filtered.isel(COARSE)[["v"]], tmp_path / f"{name}.nc")
    model = ff.fit(train, tmp_path / "train.nc", readings=tmp_path / "train.nc", split=(60, 10))
    assert len(model.channels) == 18 and error(model.reconstruct(tmp_path / "later.nc"), later) < 3


def test_variables_that_the_field_lacks_are_passed_over(train):
    assert ff.fit(train, train.isel(COARSE), vars="u").channels == [f"s{i}.u" for i in range(18)]


def test_another_grid_is_refused(model, later):
    with pytest.raises(ff.FullfieldError, match="at the model's sensors"):
        model.reconstruct(later.isel(COARSE))


def test_a_database_with_no_coordinates_is_refused(train, model, later):
    with pytest.raises(ff.FullfieldError, match="no coordinates"):
        ff.fit(train.drop_vars(["x", "y"]), train.isel(COARSE).drop_vars(["x", "y"]))
    with pytest.raises(ff.FullfieldError, match="no coordinates"):
        model.reconstruct(later.isel(COARSE).drop_vars(["x", "y"]))


def test_arrays_serve_as_positions_and_as_readings(train, later):
    positions = np.array([[1.0, 0.5], [4.0, -0.5], [2.2, 0.0]])
    table = ff.sample(later, positions)
    np.testing.assert_allclose(table["s1.v"], later.v.sel(x=4, y=-0.5, method="nearest"))
    model = ff.fit(train, positions, readings=2 * ff.sample(train, positions).to_numpy())
    found = model.reconstruct(2 * table.to_numpy())
    np.testing.assert_allclose(found.time, 0.2 * np.arange(80), atol=1e-9)
    assert error(found.assign_coords(time=later.time), later) < 0.1


def test_an_array_has_a_row_for_each_steady_case():
    cases, later, positions = duct_cases(14), duct_cases(3, seed=1), [[0.5, 0], [1.9, 0.1], [1, 0.9]]
    model = ff.fit(
        ducts(cases), positions, cases=cases, readings=ff.sample(ducts(cases), positions).to_numpy()
    )
    truth = numbered(ducts(later))
    assert error(model.reconstruct(ff.sample(truth, positions).to_numpy()), truth) < 10


def test_arrays_of_the_wrong_shape_are_refused(model, train, readings):
    with pytest.raises(ff.FullfieldError, match="a column for each"):
        model.reconstruct(readings.to_numpy().T)
    with pytest.raises(ff.FullfieldError, match="the columns x, y"):
        ff.fit(train, np.ones((2, 5)))
    with pytest.raises(ff.FullfieldError, match="7 rows, for 90 snapshots"):
        ff.fit(wake(np.arange(90) * 0.2), [[1, 0]], readings=np.ones((7, 2)))


def test_a_point_feeds_no_sensor_that_is_elsewhere(train, later):
    model = ff.fit(train, train.isel(x=slice(None, None, 2), y=slice(None, None, 2)))
    few = later.isel(x=[0, 30], y=[0, 12])
    table = ff.sample(later, ff.Sensors.every(later, 2))[
        [f"s{i}.{v}" for i in (0, 6, 105, 111) for v in "uv"]
    ]
    xr.testing.assert_allclose(model.reconstruct(few), model.reconstruct(table))


def test_steady_runs_along_an_axis_are_cases_and_other_axes_are_refused():
    cases, later, coarse = duct_cases(14), ducts(duct_cases(3, seed=1)), {"x": [2, 18], "y": [0, 5]}
    model = ff.fit(ducts(cases), later[0].isel(coarse), cases=cases)
    assert error(model.reconstruct(xr.concat(later, "case").isel(coarse)), numbered(later)) < 10
    with pytest.raises(ff.FullfieldError, match="the axis z"):
        model.reconstruct(xr.concat(later, "z").isel(coarse))
