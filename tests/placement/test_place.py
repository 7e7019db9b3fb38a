"""`place` from data to table."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fullfield as ff
from fullfield.field import matrix, passes
from fullfield.placement import experts

X, Y = np.linspace(0, 10, 21), np.linspace(0, 4, 9)
CENTRES = np.array([[2.0, 1.0], [5.0, 3.0], [8.0, 1.0]])


def blobs(length=120, seed=7, sizes=(3, 2, 1), x=X, y=Y):
    """Independent bumps in u, the strongest first; v has one of its own at (8, 3)."""
    rng = np.random.default_rng(seed)
    shapes = [np.exp(-np.add.outer((x - a) ** 2, (y - b) ** 2) / 0.8) for a, b in [*CENTRES, (8, 3)]]
    u = np.tensordot(rng.normal(size=(length, 3)) * sizes, shapes[:3], 1)
    v = np.multiply.outer(rng.normal(size=length), shapes[3])
    dims = ("time", "x", "y")
    return xr.Dataset({"u": (dims, u + 5), "v": (dims, v)}, {"time": np.arange(length), "x": x, "y": y})


def positions(placement):
    return placement.table[["x", "y"]].to_numpy()


def place(n=None, data=None, **options):
    return ff.place(blobs()[["u"]] if data is None else data, n, **{"noise": "20%"} | options)


def test_sensors_go_on_the_independent_structures_in_order_of_strength():
    placement = place(3)
    assert positions(placement).tolist() == CENTRES.tolist()
    assert list(placement.table) == ["name", "x", "y"]
    # Each bump holds its share of the variance, 9 : 4 : 1, and one sensor removes nearly all of it.
    assert placement.curve["error"].to_numpy() == pytest.approx(100 * np.sqrt([1, 5 / 14, 1 / 14, 0]), abs=7)
    assert placement.merit["loss"].to_numpy() == pytest.approx(100 * np.sqrt([9 / 14, 4 / 14, 1 / 14]), abs=9)
    assert placement.merit["contribution"].sum() == pytest.approx(100 - placement.error, abs=1)
    assert placement.spread[0] == pytest.approx(blobs().u.std("time").values.ravel(), abs=1e-6)


def test_the_stated_error_is_what_the_fitted_model_achieves_on_new_data():
    placement, new = place(3, noise="50%"), blobs(400, seed=1)[["u"]]
    model = ff.fit(blobs()[["u"]], placement, noise="50%")
    miss = model.reconstruct(ff.sample(new, placement, noise="50%", seed=5)).u - new.u
    assert placement.error == pytest.approx(
        100 * float(np.sqrt((miss**2).sum() / ((new.u - 5) ** 2).sum())), rel=0.2
    )


def test_pure_noise_promises_nothing_as_the_layout_is_chosen_inside_each_fold():
    data = blobs(24)[["u"]]
    data["u"].values = np.random.default_rng(3).normal(size=data.u.shape)
    assert place(5, data).error > 97


def test_one_sensor_is_seen_to_suffice_for_a_travelling_wave():
    data = blobs(100)[["u"]]
    data["u"] = (np.cos(data.x - 0.7 * data.time) * (1 + data.y)).transpose("time", "x", "y")
    placement = place(1, data, noise="5%")
    assert placement.error < 3  # from single snapshots it would be 71%
    assert placement.table["y"].item() == 4


def test_the_smoother_spares_a_sensor_that_only_repeats_another_with_a_delay(monkeypatch):
    """Two cells carry one signal, a step apart. A third has a weaker one of its own."""
    strong, weak = np.random.default_rng(3).normal(size=(2, 601))
    data = xr.Dataset({"u": (("time", "x"), np.c_[strong[1:], strong[:-1], 0.5 * weak[1:]])})
    assert 2 in place(2, data, noise="5%").table["x"].tolist()
    monkeypatch.setattr(experts.Smoother, "prior", experts.Smoother.snapshot_prior)
    assert 2 not in place(2, data, noise="5%").table["x"].tolist()


def test_the_curve_credits_what_only_a_nonlinear_estimate_can_recover():
    a = np.random.default_rng(3).uniform(-1, 1, 150)
    data = xr.Dataset({"u": (("time", "x"), np.c_[a, np.cos(3 * a)])})
    assert place(1, data, allow="x=0:0", noise=None).error < 10  # a linear one leaves 60%


def test_more_sensors_than_snapshots_still_go_where_the_signal_is():
    placement = place(12, blobs(8)[["u"]], noise="100%")
    gaps = np.linalg.norm(positions(placement)[:, None] - CENTRES, axis=-1).min(1)
    assert len(placement) == 12 and gaps.max() < 0.8


def test_a_point_that_the_shortlist_misses_is_found_by_the_screen():
    data = blobs(40, x=np.linspace(0, 10, 201), y=np.linspace(0, 4, 101))[["u"]]
    data["u"][:, 150, 77] += 20 * (data.u.sel(x=2, y=1) - 5)  # a magnifier of the strongest bump
    assert positions(place(1, data, noise=2))[0] == pytest.approx([7.5, 3.08])


@pytest.mark.parametrize(
    "region",
    [
        "x=4:6,y=2:",
        "x=5,y=3,radius=1",
        "window",
        "wall",
        {"x": (4, 6)},
        pd.DataFrame({"x": [4.9, 9], "y": [3.1, 4]}),
        np.add.outer(abs(X - 5), 0 * Y) < 1,
    ],
)
def test_every_kind_of_region_can_be_allowed_or_forbidden(region):
    data = blobs(sizes=(2, 3, 0))[["u"]]
    data["window"] = (abs(data.x - 5) + abs(data.y - 3)) < 1
    data.coords["patch_wall"] = (data.y == 3).astype("int8") * (data.x > 3)
    assert positions(place(1, data, allow=region)).tolist() == [[5, 3]]
    assert [5, 3] not in positions(place(2, data, forbid=region)).tolist()


def test_quotas_and_spacing_hold_together():
    found = positions(place(5, exactly={"x=9:": 2}, at_most="0:x=:3", apart=1.5))
    gaps = np.linalg.norm(found[:, None] - found, axis=-1)[np.triu_indices(5, 1)]
    assert (found[:, 0] >= 9).sum() == 2 and (found[:, 0] > 3).all() and gaps.min() >= 1.5


def test_spacing_is_measured_round_a_periodic_axis():
    with pytest.raises(ff.FullfieldError, match="--apart 3"):
        place(2, allow=["x=:0.5,y=1:1", "x=9.5:,y=1:1"], apart=3, periodic="x")


def test_a_budget_buys_cheap_positions_beside_a_dear_one():
    data = blobs()[["u"]]
    data["price"] = 1 + 9 * ((data.x == 2) & (data.y == 1))
    placement = place(None, data, cost="price", budget=3)
    gaps = np.linalg.norm(positions(placement) - CENTRES, axis=1)
    assert gaps.tolist() == [0.5, 0, 0] and "at a cost of 3" in placement.verdict


def test_candidates_keep_their_names_positions_costs_and_noise():
    holes = pd.DataFrame(
        {
            "name": ["dear", "noisy", "good", "second"],
            "x": [2.0, 2.0, 2.2, 5.1],
            "y": [1.0, 1.1, 1.2, 2.9],
            "cost": [9, 1, 1, 1],
            "noise": [0.1, 30, 0.1, 0.1],
        }
    )
    expected = holes.drop(columns="cost")[2:].reset_index(drop=True)
    pd.testing.assert_frame_equal(place(2, candidates=holes, budget=4).table, expected)


def test_new_sensors_complement_the_installed_ones():
    placement = place(1, installed=pd.DataFrame({"name": ["s1"], "x": [2.1], "y": [1.0]}))
    assert placement.table.to_numpy().tolist() == [["s1", 2.1, 1], ["s2", 5, 3]]
    assert placement.installed == ("s1",)


def test_a_review_shows_that_a_twin_can_be_lost_and_a_lone_sensor_cannot():
    given = pd.DataFrame({"name": ["a", "twin", "lone"], "x": [2, 2, 5], "y": [1, 1.5, 3]})
    merit = place(0, installed=given).merit
    assert merit["contribution"]["a"] > 30 and abs(merit["contribution"]["twin"]) < 1
    assert merit["loss"][["a", "twin"]].max() < 1 and merit["loss"]["lone"] > 25


def test_focus_and_measure_steer_the_choice():
    assert positions(place(1, focus="x=7:")).tolist() == [[8, 1]]
    assert positions(place(1, blobs(), focus="v")).tolist() == [[8, 3]]
    assert place(1, blobs(), measure="u").table.to_numpy().tolist() == [["s1", 2, 1, "u"]]


def test_a_target_error_takes_the_fewest_sensors_or_is_refused():
    assert len(place(target_error=40)) == 2
    assert len(place(target_error=15)) == 3
    with pytest.raises(ff.FullfieldError, match=r"up to 4 new sensors reaches 0\.1%"):
        place(4, target_error=0.1)


def test_masked_points_get_no_sensor():
    data = blobs()[["u"]]
    placement = place(3, data.where((data.x != 2) | (data.y != 1)))
    assert np.linalg.norm(positions(placement)[0] - CENTRES[0]) == 0.5
    assert np.isnan(placement.spread).sum() == 1


def test_cell_volumes_decide_what_matters_on_a_mesh():
    mesh = blobs()[["u"]].stack(point=("x", "y")).reset_index("point")
    assert positions(place(1, mesh)).tolist() == [[2, 1]]
    assert positions(place(1, mesh.assign_coords(volume=1 + 99 * (mesh.x > 6.5)))).tolist() == [[8, 1]]


def test_many_blocks_give_the_same_layout_in_two_passes(monkeypatch):
    data = blobs(30, x=np.linspace(0, 10, 81), y=np.linspace(0, 4, 41))
    whole, read, counted = place(3, data), passes.Blocks.read, []
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 200_000)
    monkeypatch.setattr(
        passes.Blocks, "read", lambda self, p: counted.append(p.stop - p.start) or read(self, p)
    )
    pd.testing.assert_frame_equal(place(3, data).table, whole.table)
    assert len(counted) > 10 and sum(counted) == 2 * 81 * 41


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give -n, --target-error or --budget"),
        ({"n": 0}, "0 to review"),
        ({"n": 501}, "from 1 to 500"),
        ({"n": 3, "allow": "x=2:2,y=:0.5"}, "3 new sensors on 2 allowed positions"),
        ({"n": 1, "allow": "x=:1", "forbid": "x=:2"}, "No position is allowed"),
        ({"n": 2, "exactly": "3:x=:5"}, "meets --exactly 3:x=:5"),
        ({"n": 2, "exactly": "1:x=:5", "forbid": "x=:6"}, "--exactly 1:x=:5: it has 0 allowed"),
        ({"n": 2, "at_most": "1:x=0:"}, "meets --at-most 1:x=0:"),
        ({"n": 2, "at_most": "x=0:4"}, "write COUNT:REGION"),
        ({"n": 3, "apart": 9}, "meets --apart 9"),
        ({"n": 3, "cost": 2, "budget": 5}, "meets --budget 5"),
        ({"n": 3, "cost": 2}, "needs a --budget"),
        ({"n": 1, "allow": "wing"}, "Cannot find 'wing'"),
        ({"n": 1, "allow": "q=1,radius=2"}, "Cannot read the sphere"),
        ({"n": 1, "allow": np.ones((2, 2))}, "the shape"),
        ({"n": 1, "measure": "p"}, "the data has u"),
        ({"n": 1, "focus": "x=20:"}, "--focus region"),
        ({"n": 1, "installed": pd.DataFrame({"x": [np.nan], "y": [np.nan]})}, "has no position"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, message):
    with pytest.raises(ff.FullfieldError, match=message):
        place(**options)


def test_the_command_writes_a_table_that_fit_reads(tmp_path):
    blobs().to_netcdf(tmp_path / "flow.nc")
    words = "place flow.nc -n 2 --noise 5% --measure u --forbid x=:3 --cost 2 --budget 4 --json -o s.csv"
    run = subprocess.run(
        [sys.executable, "-m", "fullfield", *words.split()], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stderr
    printed, written = json.loads(run.stdout), pd.read_csv(tmp_path / "s.csv")
    assert [row["x"] for row in printed["sensors"]] == written["x"].tolist()
    assert written["x"].min() > 3 and [row["sensors"] for row in printed["curve"]] == [0, 1, 2]
    assert list(ff.fit(blobs(), tmp_path / "s.csv").channels) == ["s1.u", "s2.u"]
