"""Which sensors matter."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import duct_cases, ducts, scattered, sensors_at, street, turbulence

import fullfield as ff
from fullfield.placement.by_regression import Examples, Regression


@pytest.mark.parametrize("rows", [8, 40])
def test_losing_channels_equals_a_regression_without_them(rows):
    rng = np.random.default_rng(0)
    examples = Examples(*(rng.normal(size=shape) for shape in [(rows, 12), (rows, 3), (9, 12), (9, 3)]))
    regression = Regression(examples, 0.1, channels=6)
    regression.remove(np.array([1]))
    foretold = regression.squares + regression.cost(np.array([3, 4]))
    regression.remove(np.array([3, 4]))
    inputs, queries = (part[:, [0, 2, 5, 6, 8, 11]] for part in (examples.inputs, examples.queries))
    weights = np.linalg.solve(inputs.T @ inputs + 0.1 * rows * np.eye(6), inputs.T @ examples.targets)
    expected = np.square(queries @ weights - examples.wanted).sum()
    assert [foretold, regression.squares] == pytest.approx([expected, expected])


def test_duplicates_go_first_and_the_curve_agrees_with_a_refit(tmp_path):
    data = turbulence(90, shape=(16, 8))
    sensors = scattered(data, 8)
    sensors = pd.concat([sensors, sensors[:2].assign(name=["copy0", "copy1"])])
    ff.fit(data, sensors, ranking=True).save(tmp_path / "m.nc")
    checked = ff.load(tmp_path / "m.nc").validation
    ranking = checked.ranking
    assert ranking.index.tolist() == list(range(10, -1, -1))
    assert (ranking.error[10], ranking.error[0]) == (checked.error, 100)
    assert {"copy0", "copy1"} < set(ranking.removed[:4]) and sorted(ranking.removed[1:]) == sorted(
        sensors.name
    )
    count = ranking.index[~ranking.refitted][-1]
    fewer = sensors[sensors.name.isin(ranking.removed[ranking.index < count])]
    assert ranking.error[count] == pytest.approx(ff.fit(data, fewer).validation.error, rel=0.1)
    curve = ff.plot(tmp_path / "m.nc", chart="ranking").axes[0].lines[0]
    np.testing.assert_array_equal(curve.get_ydata(), ranking.error)


def test_taps_that_lag_outrank_noise():
    """Each tap reads one amplitude 8 rows late, when the snapshot is forgotten."""
    rng, x = np.random.default_rng(0), np.linspace(0, np.pi, 12)
    strong, weak, junk = rng.normal(size=(3, 2000))
    field = np.outer(2 * strong, np.sin(x)) + np.outer(weak, np.sin(2 * x))
    data = xr.Dataset({"u": (("time", "x"), field[::10])}, {"time": np.arange(0.0, 2000, 10), "x": x})
    taps = pd.DataFrame({"strong": np.roll(strong, 8), "junk": junk, "weak": np.roll(weak, 8), "dead": 1.0})
    model = ff.fit(
        data, pd.DataFrame({"name": taps.columns}), readings=taps.rename_axis("time"), ranking=True
    )
    ranking = model.validation.ranking
    assert ranking.removed[-2:].tolist() == ["weak", "strong"]
    assert ranking.error[2] < 10 and ranking.error[1] == pytest.approx(100 / 5**0.5, rel=0.2)


def test_a_family_keeps_its_known_parameters():
    cases = duct_cases(16)
    sensors = sensors_at((1.8, 0.0), (0.1, 1.0)).assign(variable="T")  # on the heated wall; in the inlet
    model = ff.fit(ducts(cases), sensors, cases=cases, known="speed,inlet", noise="T=0.05", ranking=True)
    ranking = model.validation.ranking
    assert ranking.removed.tolist() == ["", "s1", "s0"]
    assert ranking.error[1] < 1.5 * ranking.error[2] < ranking.error[0] < 70


def test_an_unsteady_family_ends_at_what_its_parameter_tells():
    speeds = np.linspace(1, 3, 5)
    runs, sensors = [street(speed, 24, speed**3) for speed in speeds], pd.DataFrame({"x": [2.0]})
    ranking = ff.fit(runs, sensors, cases={"speed": speeds}, known="speed", ranking=True).validation.ranking
    assert ranking.error[1] < ranking.error[0]


def test_a_plain_fit_ranks_nothing(model):
    assert model.validation.ranking is None
    with pytest.raises(ff.FullfieldError, match="--report"):
        ff.plot(model, chart="ranking")
