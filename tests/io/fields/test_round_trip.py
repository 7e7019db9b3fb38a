"""A random field, written in each output format, reads back the same."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fullfield as ff

AWKWARD = ["p/rho", "p_rho", "a<b & c", 'say "u"', "Süd", "T [K]", "1st", " u ", "line\nbreak", "..", "=1+2"]
AWKWARD += ["u", "U", "v", "velocity", "z", "vtkName", "c:\\u", "e\u0301", "流速", "x" * 80]
NAMES = st.lists(
    st.sampled_from(AWKWARD) | st.text("ab/<&\\.' _é%", min_size=1, max_size=4),
    min_size=1,
    max_size=4,
    unique=True,
)
UNITS = ["m s-1", "°C", "kg/m³", "1", "a<b & c", "seconds"]
TIMES = {
    "numbers": lambda rng: 3600 + np.cumsum(rng.random(3)) * 1e-4,
    "dates": lambda rng: (
        pd.Timestamp("2024-02-28") + pd.to_timedelta(np.cumsum(rng.integers(1, 10**8, 3)), "ms")
    ),
    "calendar": lambda rng: xr.date_range("2000-02-29", periods=3, calendar="360_day", use_cftime=True),
}


def random_field(names, times, on_grid, seed):
    rng = np.random.default_rng(seed)
    if on_grid:
        coords = {"y": ("y", -np.cumsum(rng.random(2)), {"units": "mm"}), "x": np.cumsum(rng.random(3))}
    else:
        coords = {axis: ("point", rng.random(6)) for axis in "xy"}
    dims, shape = (("time", "y", "x"), (3, 2, 3)) if on_grid else (("time", "point"), (3, 6))
    mask = rng.random(shape[1:]) < 0.3
    fields = {}
    for name in names:
        values = np.where(mask | (rng.random(shape) < 0.1), np.nan, rng.normal(size=shape))
        fields[name] = dims, values.astype(rng.choice(["f4", "f8"])), {"units": str(rng.choice(UNITS))}
    return xr.Dataset(fields, coords | {"time": TIMES[times](rng)})


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".zarr", ".npz", ".mat", ".pvd"])
@settings(derandomize=True, max_examples=25, deadline=None)
@given(NAMES, st.sampled_from(list(TIMES)), st.booleans(), st.integers(0, 1000))
@example(AWKWARD, "numbers", True, 0)
def test_what_is_written_reads_back(tmp_path_factory, suffix, names, times, on_grid, seed):
    if suffix == ".pvd":
        pytest.importorskip("pyvista")
    field = random_field(names, times, on_grid, seed)
    ff.write(field, path := tmp_path_factory.mktemp("field") / f"a{suffix}")
    back = ff.open(path).load()
    xr.testing.assert_equal(back, field)
    for name in [*names, "y"]:
        assert (back[name].dtype, back[name].attrs.get("units")) == (
            field[name].dtype,
            field[name].attrs.get("units"),
        )
