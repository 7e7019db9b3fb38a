"""Any Dataset in, the same labels out."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import X, Y, error, sensors_at, wake, wave
from hypothesis import given, settings
from hypothesis import strategies as st

import fullfield as ff
from fullfield.field import Field


def grid(values, **coords):
    return xr.Dataset({"u": (tuple(coords), values)}, coords)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(1, 60))
def test_blocks_of_points_tile_any_grid(shape, count):
    values = np.arange(2.0 * np.prod(shape)).reshape(2, *shape)
    field = Field.of(xr.Dataset({"u": (("time", *"xyz"[: len(shape)]), values)}))
    blocks = [field.read(points)[0] for points in field.layout.blocks(count)]
    assert max(block.shape[1] for block in blocks) < 2 * -(-field.layout.size // count)
    np.testing.assert_array_equal(np.hstack(blocks), values.reshape(2, -1))


def test_sensors_land_where_they_say_on_descending_and_stretched_axes():
    x, y = np.geomspace(1, 9, 7), np.linspace(3, -3, 5)
    data = grid((2 * x[:, None] - y + x[:, None] * y)[None], time=[0], x=x, y=y)
    at = np.random.default_rng(0).uniform([1, -3], [9, 3], (20, 2))
    np.testing.assert_allclose(ff.sample(data, sensors_at(*at)).iloc[0], 2 * at[:, 0] - at[:, 1] + at.prod(1))


def test_longitude_wraps_and_cells_shrink_towards_the_poles():
    lat, lon = np.arange(-85.0, 90, 10), np.arange(0.0, 360, 10)
    data = grid(np.broadcast_to(lon, (1, 18, 36)), time=[0], lat=lat, lon=lon)
    table = pd.DataFrame({"name": ["a", "b"], "Longitude": [-5, 380], "Latitude": [0, 0]})
    np.testing.assert_allclose(ff.sample(data, table).iloc[0], [175, 20])
    polar = data + (abs(data.lat) > 60)
    assert ff.score(data, polar).table["mse"]["u"] == pytest.approx(1 - np.sin(np.radians(60)), rel=1e-2)


def test_a_stretched_mesh_gives_the_figures_of_a_uniform_one():
    def figures(x):
        data = wake(np.arange(60) * 0.2, x=x)
        return ff.fit(data, sensors_at((0, 0.5)), modes=2).validation.table()["mse"]["u"], ff.score(
            data, data + data.x
        ).table["mse"]["u"]

    np.testing.assert_allclose(
        figures(6 * np.linspace(0, 1, 120) ** 3), figures(np.linspace(0, 6, 120)), rtol=0.04
    )


def test_sensors_at_the_wall_pass_and_those_outside_or_masked_are_named(train):
    masked = train.where(np.hypot(train.x - 3, train.y) > 0.5)
    assert ff.sample(masked, sensors_at((-1e-12, 1 + 1e-12))).notna().all(axis=None)
    for position, cause in [((9, 0), "outside the domain"), ((3, 0), "mask")]:
        with pytest.raises(ff.FullfieldError, match=f"{cause}.*s1.*--readings"):
            ff.fit(masked, sensors_at((1, 0), position))


def test_a_mask_is_kept_and_huge_values_are_missing(train, later):
    body = np.hypot(train.x - 3, train.y) < 0.5
    masked = train.where(~body, 1.797e308)
    sensors = ff.Sensors.every(masked, 3)
    readings = ff.sample(later, sensors)
    readings.iloc[5, 3] = -1e300
    field = ff.fit(masked, sensors).reconstruct(readings, std=True)
    assert (field.u.isnull() == body).all() and (field.v_std.isnull() == body).all()
    assert error(field, later.where(~body)) < 1e-2


def test_minus_9999_is_missing_unless_other_values_come_near(train):
    coded = train.copy(deep=True)
    coded.u[3, 4, 5] = -9999
    assert np.isnan(Field.of(coded).read()[0]).sum() == 1
    assert not np.isnan(Field.of(coded.where(coded != coded.u[0, 0, 0], -9000)).read()[0]).any()


def test_a_cropped_model_is_scored_against_the_whole_truth(train, later):
    sensors = sensors_at((2.1, 0.45))
    model = ff.fit(ff.open(train, crop="x=1:4"), sensors)
    assert ff.score(later, model.reconstruct(ff.sample(later, sensors)), model=model).error < 0.01


def test_a_crop_may_cross_the_date_line_and_a_lone_snapshot_keeps_its_time(train):
    lon = np.arange(0.0, 360, 10)
    assert list(ff.open(grid(lon[None], time=[0], lon=lon), crop="lon=-20:10").u[0]) == [340, 350, 0, 10]
    assert ff.sample(train.isel(time=5), sensors_at((1, 0))).index.tolist() == [1.0]
    xr.testing.assert_equal(ff.repair(train.isel(time=5)), train.isel(time=5))


def test_scattered_gaps_are_fitted_from_the_values_that_exist(train, later, lattice):
    gappy = train.where(np.random.default_rng(0).random(train.u.shape) > 0.1)
    assert error(ff.fit(gappy, lattice).reconstruct(ff.sample(later, lattice)), later) < 0.5


@pytest.mark.parametrize("calendar", ["360_day", "standard"])
def test_cf_labels_reach_the_output(tmp_path, train, calendar):
    data = train.rename(time="TIME").transpose("y", "x", "TIME")
    data["TIME"] = (
        "TIME",
        np.arange(90) * 30.0,
        {"units": "days since 1990-01-30", "calendar": calendar, "bounds": "time_bnds"},
    )
    data["time_bnds"] = ("TIME", "nv"), data.TIME.values[:, None] + [0, 30]
    data["crs"] = (), 0, {"grid_mapping_name": "latitude_longitude"}
    data.u.attrs["grid_mapping"] = "crs"
    data.to_netcdf(
        tmp_path / "cf.nc", encoding={"v": {"dtype": "i2", "scale_factor": 1e-4, "_FillValue": -32768}}
    )
    opened, sensors = ff.open(tmp_path / "cf.nc"), sensors_at((1, 0.5), (4, 0))
    ff.fit(opened, sensors).save(tmp_path / "model.nc")
    ff.sample(opened, sensors).to_csv(tmp_path / "readings.csv")
    ff.write(ff.load(tmp_path / "model.nc").reconstruct(tmp_path / "readings.csv"), tmp_path / "field.nc")
    field = xr.load_dataset(tmp_path / "field.nc")
    assert list(field.data_vars) == ["u", "v"] and field.u.dims == ("y", "x", "TIME")
    assert field.u.attrs["units"] == "m/s" and field.crs.grid_mapping_name == "latitude_longitude"
    assert list(field.TIME.values) == list(opened.TIME.values)
    assert ff.score(opened, field).error < 0.05


def test_dated_readings_serve_a_model_with_plain_times(model, readings, later):
    dates = pd.Timestamp("2026-03-01 12:00") + pd.to_timedelta(np.arange(80) * 200, "ms")
    field = model.reconstruct(readings.set_axis(dates), times="20260301T120001::1s")
    assert list(field.time.values) == list(dates[5::5].values)
    np.testing.assert_allclose(field.u, later.u[5::5], atol=1e-3)


def test_monthly_forecasts_go_on_by_the_calendar(train, lattice):
    months = pd.date_range("2001-01-01", periods=94, freq="MS")
    data = train.assign_coords(time=months[:90])
    field = ff.fit(data, lattice).reconstruct(ff.sample(data, lattice), ahead=4)
    assert list(field.time.values) == list(months.values)


def cloud(times, order=slice(None)):
    x, y = (a.ravel()[order] for a in np.meshgrid(X, Y))
    u, _ = wave(times[:, None], x, y)
    return xr.Dataset({"u": (("time", "point"), u)}, {"time": times, "x": ("point", x), "y": ("point", y)})


def test_runs_in_another_point_order_are_matched_and_other_meshes_refused():
    times, sensors = np.arange(40) * 0.2, sensors_at((2.1, 0.45), (4, -0.3))
    shuffled = cloud(times + 3.3, np.random.default_rng(0).permutation(X.size * Y.size))
    truth = cloud(times + 50)
    assert (
        error(ff.fit([cloud(times), shuffled], sensors).reconstruct(ff.sample(truth, sensors)), truth) < 0.01
    )
    with pytest.raises(ff.FullfieldError, match="different points"):
        ff.fit([cloud(times), shuffled.assign_coords(x=shuffled.x * 1.01)], sensors)


def test_sensors_in_a_point_cloud_read_a_plane_exactly():
    x, y = np.random.default_rng(0).random((2, 300))
    data = xr.Dataset({"u": ("point", 3 * x - y)}, {"x": ("point", x), "y": ("point", y)})
    np.testing.assert_allclose(
        ff.sample(data, sensors_at((0.5, 0.4), (x[7], y[7]))).iloc[0], [1.1, 3 * x[7] - y[7]]
    )


def test_crop_and_vars_limit_the_work(train):
    vector = train.rename(u="Ux", v="Uy").assign(p=train.u)
    data = ff.open(vector, vars="u", crop="X=1:2.1,y=0:")
    assert list(data) == ["Ux", "Uy"] and dict(data.sizes) == {"time": 90, "x": 6, "y": 7}
    assert ff.open(cloud(np.arange(3.0)), crop="x=:0.1").sizes["point"] == Y.size


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda d: ff.open(d, vars="w"), "no variable 'w'"),
        (lambda d: ff.open(d, crop="q=0:1"), "Cannot read the region"),
        (lambda d: ff.open(d, crop="x=8:9"), "No point"),
        (lambda d: ff.Sensors.every(d, "z=2"), "--every"),
        (lambda d: ff.sample(d, pd.DataFrame({"name": ["a"], "x": [1.0]})), "needs all of x, y"),
        (lambda d: ff.sample(d, pd.DataFrame({"name": ["mic"]})), "mic has no position"),
        (lambda d: ff.sample(d, sensors_at((1, 0)), noise="q=1"), "noise level"),
        (lambda d: ff.fit(d.isel(time=[0, 1, 1, 2]), sensors_at((1, 0))), "repeats a time"),
        (lambda d: ff.fit(d * 0, sensors_at((1, 0))), "nothing to learn"),
        (lambda d: ff.fit(d, sensors_at((1, 0)), split="80,20"), "has 90"),
        (lambda d: ff.fit(d, sensors_at((1, 0)), hidden=5), "--method svdnet"),
        (
            lambda d: ff.fit(d, sensors_at((1, 0)), readings=pd.DataFrame({"time": [90, 91], "s0.u": 1.0})),
            "one clock",
        ),
        (lambda d: ff.score(d, d.assign_coords(time=d.time + 100)), "share no time"),
    ],
)
def test_mistakes_are_refused_with_their_cause(train, act, cause):
    with pytest.raises(ff.FullfieldError, match=cause):
        act(train)


def test_scores_equal_their_definitions(model, train, later):
    field = later + 0.1 * np.random.default_rng(0).normal(size=later.u.shape)
    miss, table = np.linalg.norm(field.u - later.u), ff.score(later, field, model=model).table
    assert table["mse"]["u"] == pytest.approx(miss**2 / later.u.size)
    assert table["rrmse"]["u"] == pytest.approx(100 * miss / np.linalg.norm(later.u))
    assert table["relative"]["u"] == pytest.approx(
        100 * miss / np.linalg.norm(later.u - train.u.mean("time"))
    )
    assert ff.score(later, field).error == pytest.approx(error(field, later))


def test_noise_levels_in_units_and_per_cent(train, lattice):
    noise = ff.sample(train, lattice, noise="u=0.02,v=10%") - ff.sample(train, lattice)
    swing = float(np.sqrt(train.v.var("time").mean()))
    np.testing.assert_allclose(
        [noise.filter(like=f".{v}").stack().std() for v in "uv"], [0.02, 0.1 * swing], rtol=0.05
    )


@pytest.mark.parametrize(
    ("values", "missing"),
    [
        ([290, -999, 291], 1),
        ([1, -999, -9999], 2),
        ([1, -999, 9.96921e36], 2),
        ([-999, -999, -999], 0),
        ([-998, -999, -997.5], 0),
    ],
)
def test_runs_of_nines_are_missing_only_if_isolated_and_are_then_counted(caplog, values, missing):
    assert (
        np.isnan(Field.of(grid(np.array([values], float), time=[0], x=[0, 1, 2])).read()[0]).sum() == missing
    )
    assert ("1 value(s) of -999" in caplog.text) == bool(missing)


def test_a_true_minus_999_survives_any_choice_of_times_and_a_declared_fill_value():
    data = grid(np.array([[-998, 2], [-999, 3], [-1000, 1.0]]), time=[0, 1, 2], x=[0, 1])
    assert ff.sample(data, pd.DataFrame({"x": [0]}), during="1:1").iloc[0, 0] == -999
    lone = data.isel(time=[1])
    lone.u.encoding["_FillValue"] = 1e20
    assert Field.of(lone).read()[0].tolist() == [[-999, 3]]


def test_longitudes_across_the_seam_are_neighbours_and_keep_their_labels():
    lon, times = np.array([340, 350, 0, 10, 20.0]), np.arange(20.0)
    data = grid(np.sin(times)[:, None] + np.arange(5), time=times, lon=lon)
    layout = Field.of(data).layout
    assert not layout.periods and layout.weights.tolist() == [1] * 5
    table = pd.DataFrame({"lon": [-5, 355, 15]})
    np.testing.assert_allclose(ff.sample(data, table).iloc[0], [1.5, 1.5, 3.5])
    field = ff.fit(data, table).reconstruct(ff.sample(data, table))
    assert field.lon.values.tolist() == lon.tolist() and ff.score(data, field).error < 1
    with pytest.raises(ff.FullfieldError, match="outside"):
        ff.sample(data, pd.DataFrame({"lon": [180]}))


def test_a_longitude_in_metres_does_not_wrap():
    data = grid(np.array([[0, 1, 2.0]]), time=[0], lon=("lon", [-5000, -4000, -3000], {"units": "m"}))
    assert ff.sample(data, pd.DataFrame({"lon": [-4000]})).iloc[0, 0] == 1


@pytest.mark.parametrize("names", [("lon", "lat"), ("nav_lon", "nav_lat"), ("lon_rho", "lat_rho")])
def test_sensors_go_by_longitude_and_latitude_in_each_layer_of_a_curvilinear_grid(names):
    j, i = np.mgrid[:6, :9]
    depth = np.array([0, 100, 1000.0])
    coords = {
        names[0]: (("j", "i"), (356 + i + 0.2 * j) % 360, {"units": "degrees_east"}),
        names[1]: (("j", "i"), j + 0.1 * i, {"units": "degrees_north"}),
        "depth": depth,
    }
    data = xr.Dataset({"u": (("time", "depth", "j", "i"), [depth[:, None, None] + 10 * j + i])}, coords)
    # At (j, i) = (1, 2) and (2.5, 3.5); the second lies on the seam.
    table = pd.DataFrame({"lon": [-1.8, 0], "lat": [1.2, 2.85], "depth": [100, 50]})
    np.testing.assert_allclose(ff.sample(data, table).iloc[0], [112, 78.5], atol=0.01)
    assert dict(ff.open(data, crop=f"depth=0:50,{names[0]}=-4:-3.1").sizes) == {
        "time": 1,
        "depth": 1,
        "j": 5,
        "i": 1,
    }
    for lon, lat in [(30, 2), (180, -2)]:
        with pytest.raises(ff.FullfieldError, match="outside"):
            ff.sample(data, table.assign(lon=lon, lat=lat))


def test_a_curvilinear_sheet_takes_longitudes_of_either_sign():
    j, i = np.mgrid[:4, :5]
    coords = {"lon": (("j", "i"), 350 + i + 0.2 * j), "lat": (("j", "i"), j + 0.1 * i)}
    data = xr.Dataset({"u": (("j", "i"), 1.0 * i)}, coords)
    np.testing.assert_allclose(ff.sample(data, pd.DataFrame({"lon": [-7.8, 352.2], "lat": 1.2})).iloc[0], 2)


def test_layers_of_a_mesh_keep_their_axis():
    coords = {"lon": ("cell", [0, 1, 0, 1.0]), "lat": ("cell", [0, 0, 1, 1.0]), "level": [5, 50]}
    data = xr.Dataset({"u": (("level", "cell"), [[1, 2, 3, 4], [5, 6, 7, 8.0]])}, coords)
    assert ff.sample(data, pd.DataFrame({"lon": [1], "lat": [0], "level": [50]})).iloc[0, 0] == 6


def test_a_variable_called_z_is_a_field_and_one_with_fewer_axes_is_named(caplog):
    steady = grid(np.ones((2, 3)), lat=[0, 1], lon=[0, 1, 2])
    assert list(ff.open(steady.assign(z=steady.u))) == ["u", "z"]
    layered = steady.expand_dims(time=2, level=[1, 2])
    assert list(ff.open(layered.assign(ps=layered.u.sum("level")))) == ["u"]
    assert "left out ps" in caplog.text


@pytest.mark.parametrize("dim", ["record", "step"])
def test_times_in_an_auxiliary_coordinate_are_used(dim):
    data = xr.Dataset({"u": ((dim, "x"), np.ones((3, 2)))}, {"time": (dim, [5, 5.25, 6]), dim: [1, 2, 3]})
    assert Field.of(data).times.tolist() == [5, 5.25, 6]


def test_an_axis_of_parameters_gets_its_remedy():
    data = grid(np.ones((2, 3, 2)), Re=[100, 200], time=[0, 1, 2], x=[0, 1])
    with pytest.raises(ff.FullfieldError, match=r"If Re tells runs apart.*data.sel\(Re=value\)"):
        ff.sample(data, pd.DataFrame({"x": [0.5]}))
