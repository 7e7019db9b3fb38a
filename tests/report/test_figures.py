import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import fullfield as ff


def drawn(axes):
    """The picture of a panel, and the coordinates of each of its pixels."""
    picture = axes.images[0].get_array().filled(np.nan)
    left, right, bottom, top = axes.images[0].get_extent()
    across = np.linspace(left, right, 2 * picture.shape[1] + 1)[1::2]
    up = np.linspace(bottom, top, 2 * picture.shape[0] + 1)[1::2]
    assert axes.images[0].origin == "lower"
    return picture, *np.meshgrid(across, up)


def wave(name="u", **attrs):
    coords = xr.Dataset(
        coords={"time": np.arange(5.0), "x": np.linspace(0, 4, 17), "y": np.linspace(0, 1, 9)}
    )
    values = (1 + coords.time) * np.sin(2 * coords.x - coords.time) + 0 * coords.y
    return values.assign_attrs(attrs).to_dataset(name=name)


@pytest.mark.parametrize("order", [("x", "y"), ("y", "x")])
def test_a_stretched_descending_grid_is_drawn_upright_and_to_scale(order):
    grid = xr.Dataset(coords={"x": np.linspace(0, 3, 61), "y": np.geomspace(1, 0.01, 80)})
    axes = ff.plot((grid.x + 10 * grid.y).transpose(*order).rename("f")).axes[0]
    picture, x, y = drawn(axes)
    assert abs(picture - x - 10 * y).max() < 0.35
    width, height = axes.transData.transform((1, 1)) - axes.transData.transform((0, 0))
    assert width == pytest.approx(height)


def test_a_slender_domain_says_that_it_is_not_to_scale():
    figure = ff.plot(wave().assign_coords(x=np.linspace(0, 400, 17)))
    assert "not to scale" in figure.get_suptitle()


def test_a_volume_is_sliced_where_asked():
    grid = xr.Dataset(coords={axis: np.linspace(0, 1, 41) for axis in "zxy"})
    volume = (grid.x + 10 * grid.y + 100 * grid.z).rename("f")
    picture, x, y = drawn(ff.plot(volume).axes[0])
    assert abs(picture - x - 10 * y - 50).max() < 0.14
    figure = ff.plot(volume, plane="y=0.2")
    picture, x, z = drawn(figure.axes[0])
    assert abs(picture - x - 2 - 100 * z).max() < 1.3
    assert "y = 0.2" in figure.get_suptitle()
    with pytest.raises(ff.FullfieldError, match="spans"):
        ff.plot(volume, plane="y=7")
    with pytest.raises(ff.FullfieldError, match="AXIS=VALUE"):
        ff.plot(volume, plane="w=0")


@pytest.mark.parametrize("on_cells", [True, False])
@pytest.mark.parametrize("layers", [2, 5])
def test_a_mesh_keeps_its_hole(tmp_path, on_cells, layers):
    pv = pytest.importorskip("pyvista")
    tube = pv.CylinderStructured(
        radius=np.linspace(0.5, 1, 12), direction=(0, 0, 1), theta_resolution=90, z_resolution=layers
    ).cast_to_unstructured_grid()
    points = tube.cell_centers().points if on_cells else tube.points
    (tube.cell_data if on_cells else tube.point_data)["f"] = points[:, 0] + 2 * points[:, 1]
    tube.save(tmp_path / "tube.vtu")
    picture, x, y = drawn(ff.plot(tmp_path / "tube.vtu").axes[0])
    radius = np.hypot(x, y)
    assert np.isnan(picture[(radius < 0.49) | (radius > 1.01)]).all()
    assert abs(picture - x - 2 * y)[(radius > 0.51) & (radius < 0.99)].max() < 0.11


def test_a_cloud_keeps_its_hole_and_its_thin_layers():
    x, y = (a.ravel() for a in np.meshgrid(np.linspace(-1, 1, 41), 2 * np.linspace(0, 1, 100) ** 2 - 1))
    x, y = (a[np.hypot(x, y) > 0.4] for a in (x, y))
    cloud = xr.Dataset({"f": ("point", x + y)}, {"x": ("point", x), "y": ("point", y)})
    picture, x, y = drawn(ff.plot(cloud).axes[0])
    assert np.isnan(picture[np.hypot(x, y) < 0.3]).all()
    assert abs(picture - x - y)[np.hypot(x, y) > 0.45].max() < 0.06


def test_a_line_is_drawn_in_order():
    line = xr.Dataset({"f": ("x", [9.0, 4.0, 1.0])}, {"x": [3.0, 2.0, 1.0]})
    assert ff.plot(line).axes[0].lines[0].get_xydata().tolist() == [[1, 1], [2, 4], [3, 9]]


def test_truth_and_reconstruction_share_limits_and_signed_values_diverge():
    truth = wave(units="m/s")
    figure = ff.plot((truth + 0.25).transpose("y", "time", "x"), truth=truth, time=2)
    actual, found, error = (axes.images[0] for axes in figure.axes)
    assert actual.get_clim() == found.get_clim() == pytest.approx((-3, 3), rel=0.02)
    assert np.allclose(error.get_array(), 0.25)
    assert error.get_clim() == pytest.approx((-0.25, 0.25))
    assert figure.axes[0].get_title("left") == "Truth: u [m/s]"
    assert actual.get_cmap().name == "RdBu_r"
    assert ff.plot(truth + 300).axes[0].images[0].get_cmap().name == "viridis"


def test_sensors_are_marked_where_they_are():
    sensors = pd.DataFrame({"name": ["a"], "y": [0.25], "x": [3.0]})
    marks = ff.plot(wave(), sensors=sensors).axes[0].collections
    assert np.vstack([mark.get_offsets() for mark in marks]).tolist() == [[3, 0.25]]


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".svg", b"<?xml"), (".pdf", b"%PDF")])
def test_names_are_never_taken_for_formulas(tmp_path, suffix, start):
    ff.plot(wave(r"$\nonsense{$", units=r"$\frac$"), path := tmp_path / f"figure{suffix}")
    assert path.read_bytes().startswith(start)


def test_an_animation_has_a_frame_for_each_time_on_one_scale(tmp_path):
    ff.animate(wave(), tmp_path / "wave.gif", times="1:4", fps=5)
    with Image.open(tmp_path / "wave.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 200)
        strengths = []
        for frame in range(4):
            gif.seek(frame)
            strengths.append(np.asarray(gif.convert("L"))[75:135, 70:400].mean())
    assert strengths[0] > strengths[-1] + 20  # the wave grows, so it darkens


def test_bad_requests_are_refused_by_name(tmp_path):
    for options, cause in [
        ({"time": 99}, "runs from"),
        ({"time": "soon"}, "soon"),
        ({"vars": "w"}, "no variable"),
        ({"chart": "history"}, "needs a model"),
        ({"path": tmp_path / "figure.txt"}, ".png"),
    ]:
        with pytest.raises(ff.FullfieldError, match=cause):
            ff.plot(wave(), **options)
    assert not list(tmp_path.iterdir())
