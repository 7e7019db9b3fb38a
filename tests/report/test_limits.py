"""Colour limits, and the extremes that they must not hide."""

import re

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from typer.testing import CliRunner

import fullfield as ff
from fullfield.cli import app
from fullfield.report.extremes import Marks


def plate(**sizes):
    """T rises from 300 to 301 along x, and u from -1 to 1."""
    sizes = sizes or {"x": 41, "y": 21}
    grid = xr.Dataset(coords={axis: np.linspace(0, 1, size) for axis, size in sizes.items()})
    ramp = grid.x + 0 * sum(grid[axis] for axis in sizes)
    return xr.Dataset({"T": 300 + ramp, "u": 2 * ramp - 1})


def marked(axes, kind):
    return [tuple(spot) for line in axes.lines if line.get_gid() == kind for spot in line.get_xydata()]


def caption(axes):
    return axes.texts[-1].get_text()


def colour_limits(figure):
    return [axes.images[0].get_clim() for axes in figure.axes]


def test_a_hot_spot_beyond_the_limits_is_marked_and_printed():
    data = plate()
    data["T"][10, 15] = 412.5
    data["T"][0, 0] = np.nan
    axes = ff.plot(data, vars="T").axes[0]
    assert axes.images[0].get_clim()[1] < 302
    assert marked(axes, "max") == [(0.25, 0.75)]
    assert caption(axes) == "▼ min 300  ▲ max 412.5"


def test_a_hot_cell_that_no_pixel_shows_is_found():
    data = plate(x=5, y=3).assign_coords(x=[0, 0.5, 0.500001, 0.500002, 1])
    data["T"][2, 1] = 400
    axes = ff.plot(data, vars="T").axes[0]
    assert axes.images[0].get_array().max() < 400
    assert marked(axes, "max") == [(0.500001, 0.5)] and "max 400" in caption(axes)


def test_a_hot_spot_off_the_slice_says_where_it_is():
    data = plate(x=5, y=5, z=5)
    data["T"][1, 2, 4] = 350
    axes = ff.plot(data, vars="T").axes[0]
    assert caption(axes) == "▼ min 300\n▲ max 301  △ 350 at z = 1"
    assert (0.25, 0.5) in marked(axes, "max")
    assert caption(ff.plot(data, vars="T", plane="z=1").axes[0]).endswith("max 350")


def test_close_extremes_are_told_apart_and_a_constant_has_no_marks():
    assert "max 101325.01" in caption(ff.plot(101325 + plate()["u"] / 100).axes[0])
    assert not marked(ff.plot(0 * plate()["u"]).axes[0], "max")


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("0:1", [(0, 1), (0, 1)]),
        ((0, 1), [(0, 1), (0, 1)]),
        ("T=290:330, u=-2:2", [(290, 330), (-2, 2)]),
        ("t=290:330,0:1", [(290, 330), (0, 1)]),
        ({"T": (290, None)}, [(290, 301), (-1, 1)]),
        ("T=400:,u=:0", [(400, 401), (-1, 0)]),
    ],
)
def test_limits_are_set_for_all_or_by_name(limits, expected):
    assert colour_limits(ff.plot(plate(), limits=limits)) == expected


def test_limits_leave_the_error_alone_and_keep_zero_in_the_middle_of_a_diverging_map():
    truth = plate()[["u"]]
    figure = ff.plot(truth + 0.5, truth=truth, limits="-1:3")
    np.testing.assert_allclose(colour_limits(figure), [(-1, 3), (-1, 3), (-0.5, 0.5)])
    assert figure.axes[0].images[0].get_cmap().name == "viridis"


def test_on_a_line_limits_set_the_axis_and_the_mark_stays_in_sight():
    axes = ff.plot(plate(x=9), vars="u", limits="-2:0.5").axes[0]
    assert axes.get_ylim() == (-2, 0.5)
    assert marked(axes, "max") == [(1, 0.5)] and "max 1" in caption(axes)
    low, high = ff.plot(plate(x=9), vars="u", limits="5:").axes[0].get_ylim()
    assert low == 5 < high


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ("1", "LOW:HIGH"),
        (3, "LOW:HIGH"),
        ("1:0", "lower one"),
        ("nan:1", "lower one"),
        ("p=0:1", "from T, u"),
    ],
)
def test_bad_limits_are_refused(limits, cause):
    with pytest.raises(ff.FullfieldError, match=cause):
        ff.plot(plate(), limits=limits)


def test_an_animation_keeps_its_limits_and_prints_the_extremes_of_each_frame(tmp_path, monkeypatch):
    shown, show = [], Marks.show

    def record(marks, extremes):
        show(marks, extremes)
        shown.append((marks.axes.images[0].get_clim(), caption(marks.axes).split()[-1]))

    monkeypatch.setattr(Marks, "show", record)
    growing = xr.DataArray([1, 5], {"time": [0.0, 1.0]}) * plate()["u"]
    ff.animate(growing, tmp_path / "u.gif", limits="0:2")
    assert shown[-2:] == [((0, 2), "1"), ((0, 2), "5")]
    with Image.open(tmp_path / "u.gif") as gif:
        assert gif.n_frames == 2


def test_the_command_takes_limits_and_draws_the_first_sample(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    record = plate().expand_dims(time=[0.0, 1.0])
    xr.concat([record, record + 10, record + 20], "sample").to_netcdf("samples.nc")
    line = "plot samples.nc --vars u --limits -40:40 --crop x=:0.5 -o u.svg"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    words = re.findall("<!-- (.*) -->", (tmp_path / "u.svg").read_text())
    assert {"t = 1, first of 3 samples", "▼ min -1  ▲ max 0", "40"} < set(words)
    assert "drawing the first of 3" in caplog.text + result.output
