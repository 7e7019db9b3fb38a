"""The sizes behind means and integrals, against closed forms."""

import numpy as np
import pytest
import xarray as xr

from fullfield.field import Field
from fullfield.sensors.regions import cells_in

EARTH = 6_371_000.0


def layout_of(shape, **coords):
    return Field.of(xr.Dataset({"u": (tuple(shape), np.zeros([*shape.values()]))}, coords)).layout


def centres(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def test_a_flat_axis_counts_as_one_unless_its_edges_are_known():
    shape, axes = {"x": 8, "y": 5, "z": 1}, {"x": centres(0, 2, 8), "y": centres(0, 3, 5), "z": [0.05]}
    assert layout_of(shape, **axes).sizes.sum() == pytest.approx(6)
    assert layout_of(shape, **axes, z_edges=("z_edge", [0, 0.1])).sizes.sum() == pytest.approx(0.6)


@pytest.mark.parametrize("latitudes", [centres(-90, 90, 18), np.linspace(90, -90, 19)])
def test_longitude_and_latitude_give_square_metres(latitudes):
    layout = layout_of({"lat": len(latitudes), "lon": 37}, lat=latitudes, lon=np.linspace(0, 360, 37))
    assert cells_in(layout, None)[1].sum() == pytest.approx(4 * np.pi * EARTH**2)


@pytest.mark.parametrize("layers", [False, True])
def test_a_curvilinear_grid_has_the_areas_of_its_cells(layers):
    radius, angle = centres(1, 3, 10)[:, None], centres(0, np.pi / 2, 60)
    coords = {"x": (("i", "j"), radius * np.cos(angle)), "y": (("i", "j"), radius * np.sin(angle))}
    shape, depth = {"j": 60, "i": 10}, 1
    if layers:
        shape, coords, depth = {"depth": 4, **shape}, coords | {"depth": centres(0, 5, 4)}, 5
    layout = layout_of(shape, **coords)
    assert layout.has_sizes and np.ptp(layout.weights) == 0  # saved models rest on the weights
    points, sizes = cells_in(layout, "x=0:")
    assert sizes.sum() == pytest.approx(2 * np.pi * depth, rel=1e-3)
    x = layout.along_points(layout.coords["x"])[points]
    assert x @ sizes == pytest.approx(26 / 3 * depth, rel=2e-3)


def test_a_curvilinear_grid_on_the_earth():
    lon, lat = np.meshgrid(centres(170, 190, 20), centres(30, 60, 30))
    layout = layout_of({"j": 30, "i": 20}, lon=(("j", "i"), (lon + 180) % 360 - 180), lat=(("j", "i"), lat))
    assert layout.sizes.sum() == pytest.approx(EARTH**2 * np.radians(20) * (3**0.5 - 1) / 2, rel=1e-3)


def test_a_limit_includes_the_point_that_rounding_moved():
    assert len(cells_in(layout_of({"x": 9}, x=np.arange(9) * 0.1), "x=0.3:0.6")[0]) == 4


def test_a_cloud_has_sizes_only_if_it_states_them():
    cloud = {"x": ("point", [0.0, 1, 3]), "y": ("point", [0.0, 2, 1])}
    bare = layout_of({"point": 3}, **cloud)
    assert not bare.has_sizes and bare.sizes.tolist() == [1, 1, 1]
    assert not layout_of({"point": 3, "z": 2}, **cloud, z=[0, 1]).has_sizes
    assert layout_of({"point": 3}, **cloud, volume=("point", [1.0, 2, 3])).has_sizes
