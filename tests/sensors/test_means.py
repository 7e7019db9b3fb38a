"""Sensors that average over a region."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import blobs, coverage, duct_cases, ducts, error, halves, numbered, scattered, turbulence, wake

import fullfield as ff
from fullfield.field import matrix

BOXES = pd.DataFrame({"name": ["a", "b"], "region": ["x=0:8,y=:5", "x=20:"]})


def box_means(data):
    u = data.u
    parts = {"a.u": u.sel(x=slice(0, 8), y=slice(0, 5)), "b.u": u.sel(x=slice(20, None))}
    return pd.DataFrame({name: part.mean(("x", "y")) for name, part in parts.items()})


def test_a_mean_is_weighted_by_size_and_leaves_out_the_mask(monkeypatch):
    rng = np.random.default_rng(0)
    values, volume = rng.normal(size=(9, 50)), rng.uniform(1, 9, 50)
    values[:, 3] = values[4, 7] = np.nan
    coords = {"x": np.arange(50.0), "y": rng.random(50), "volume": volume, "Duct": np.arange(50) < 30}
    data = xr.Dataset({"u": (("time", "point"), values)}, {k: ("point", v) for k, v in coords.items()})
    expected = data.u[:, :30].weighted(data.volume[:30]).mean("point")
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 500)
    for noise in (None, "0%"):  # by snapshots, and by blocks of points
        found = ff.sample(data, pd.DataFrame({"name": ["a"], "region": ["duct"]}), noise=noise)
        np.testing.assert_allclose(found["a.u"], expected)


@pytest.mark.parametrize(
    "text",
    [
        'name,x,y,region,variable\np,1,0,,u\nmean,,,"x=0:2.5,y=:0",u',
        "name,x,y,region,variable\np,1,0,-,u\nmean,,,x=0:2.5,y=:0,u",
        "Name;X;Y;Region;Variable\np;1;0;;u\nmean;;;X=0:2,5, Y=:0;U",
        "name,x,y,REGION,variable\np,1,0,wake,u\nmean,,,x = 0:2.5; y = :0,u",
        "name x y region variable\np 1 0 NaN u\nmean NaN NaN x=0:2.5,y=:0 u",
        "name,x [mm],y [mm],region [mm],variable\np,1000,0,,u\nmean,,,x=0:2500 y=:0,u",
        "x,y,region,variable\n,,x=0:2.5 y=:0,u\n1,0,,u",
    ],
)
def test_a_table_typed_by_hand(tmp_path, text):
    data = wake(np.arange(4.0))
    data.x.attrs["units"] = data.y.attrs["units"] = "m"
    (tmp_path / "s.csv").write_text(text)
    found = ff.sample(data, tmp_path / "s.csv")
    expected = data.u.sel(x=1, y=0), data.u.sel(x=slice(0, 2.5), y=slice(-1, 0)).mean(("x", "y"))
    np.testing.assert_allclose(np.sort(found), np.sort(np.transpose(expected)))
    assert len(ff.info(tmp_path / "s.csv")["regions"]) == 1


def test_beside_a_position_a_region_is_a_label(train, caplog):
    table = pd.DataFrame({"name": ["a", "b"], "x": [1.0, 2], "y": 0.0})
    for labels in (["wake", "wall"], [1, 2], ["x=0:2", ""]):
        assert not caplog.text
        pd.testing.assert_frame_equal(ff.sample(train, table.assign(region=labels)), ff.sample(train, table))
    assert "reads at the position" in caplog.text


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ("outlet", "region of a.u: Cannot find 'outlet'"),
        ("x=7:9", r"holds no point of the data \(x 0 to 6"),
        ("q=0:1", "Cannot read the region"),
        ("x=:0.3", "no values in the region of a.u"),
        ("", "a has no position or region"),
    ],
)
def test_a_bad_region_is_named(train, region, cause):
    for use in (ff.sample, ff.fit):
        with pytest.raises(ff.FullfieldError, match=cause):
            use(train.where(train.x > 0.5), pd.DataFrame({"name": ["a"], "region": [region]}))


@pytest.mark.parametrize(
    ("flow", "points", "most"), [(turbulence, 0, 0.01), (turbulence, 8, 0.1), (blobs, 8, 0.2)]
)
def test_the_reconstruction_meets_the_means_with_honest_bars(flow, points, most, tmp_path):
    train, test = halves(flow(160), 70)
    sensors = pd.concat([scattered(train, points), BOXES]) if points else BOXES
    ff.fit(train, sensors).save(tmp_path / "m.nc")
    model, readings = ff.load(tmp_path / "m.nc"), ff.sample(test, sensors)
    field, truth = model.reconstruct(readings, std=True), box_means(test)
    assert ((box_means(field) - truth).std() < most * truth.std()).all()
    assert 0.9 < coverage(field, test) < 0.99
    assert ff.info(tmp_path / "m.nc")["regions"] == {"a.u": "x=0:8,y=:5", "b.u": "x=20:"}

    readings.iloc[2, -1] = np.nan
    live, causal = model.stream(), model.reconstruct(readings[:5], causal=True)
    rows = [live.update(row.to_dict(), time)["u"] for time, row in readings[:5].iterrows()]
    np.testing.assert_allclose(rows, causal.u, atol=1e-6)


def test_a_mean_that_is_conserved_does_no_harm():
    data = turbulence(120)
    train, test = halves((data - data.mean(("x", "y")) + 30).astype("f4"), 60)
    points = scattered(train, 6)
    both = pd.concat([points, pd.DataFrame({"name": ["all"], "region": ["x=:"]})])
    readings = ff.sample(test, both) + 1e-4
    errors = [error(ff.fit(train, sensors).reconstruct(readings), test) for sensors in (points, both)]
    assert errors[1] < 1.02 * errors[0]


def test_real_readings_with_units_offsets_and_noise(train, later):
    sensors = pd.DataFrame({"name": [*"abcd"], "region": [f"x={x}:{x + 1},y=0:" for x in range(4)]})
    logged = ff.sample(train, sensors, noise="u=0.01,v=0.01")
    logged["a.u [cm/s]"] = 100 * logged.pop("a.u") + 7
    model = ff.fit(train, sensors, readings=logged)
    in_metres = ff.sample(later, sensors)
    in_metres["a.u"] += 0.07
    assert error(model.reconstruct(in_metres), later) < 1.5


def test_noise_in_per_cent_is_of_the_variable(train):
    sensors = pd.DataFrame({"name": ["a"], "region": ["x=0:3"], "variable": "u"})
    spread = float(np.sqrt(train.u.var("time").mean()))
    assert ff.fit(train, sensors, noise="5%").sensors.noise == pytest.approx([0.05 * spread])
    with pytest.raises(ff.FullfieldError, match="has no place"):
        ff.fit(train, sensors, method="svdnet")


def test_a_family_finds_its_heat_from_the_outlet_temperature():
    cases, others = duct_cases(24), duct_cases(6, seed=1)
    sensors = pd.DataFrame({"name": ["out"], "region": ["x=1.9:"], "variable": "T"})
    model = ff.fit(ducts(cases), sensors, cases=cases, known="speed,inlet", noise="T=0.01")
    readings = ff.sample(numbered(ducts(others)), sensors).assign(
        **others[["speed", "inlet"]].to_dict("list")
    )
    np.testing.assert_allclose(model.reconstruct(readings).heat, others.heat, rtol=0.02)


def test_placement_counts_installed_means(tmp_path):
    data = turbulence(80, shape=(24, 6))
    placement = ff.place(data, 2, installed=BOXES, apart=3, at_most="1:x=:12", noise="2%")
    assert placement.table["region"].tolist() == [*BOXES.region, "", ""]
    assert (placement.merit["contribution"] > 0).all()
    placement.write(tmp_path / "s.csv")
    assert ff.fit(data, tmp_path / "s.csv", noise="2%").validation.error == pytest.approx(
        placement.error, 0.15
    )
    assert ff.place(data, 0, installed=BOXES).error < 97
    with pytest.raises(ff.FullfieldError, match="a candidate needs a position"):
        ff.place(data, 1, candidates=BOXES)


def test_a_plot_outlines_the_region():
    figure = ff.plot(turbulence(2), sensors=BOXES[:1])
    corners = figure.axes[0].collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose([corners.min(0), corners.max(0)], [[-0.5, -0.5], [8.5, 5.5]], atol=0.05)
