"""Small flows with known values at any place and time."""

import numpy as np
import pandas as pd
import xarray as xr

X, Y = np.linspace(0, 6, 31), np.linspace(-1, 1, 13)


def wave(t, x, y, speed=1.0):
    """u and v of a travelling wave with two harmonics."""
    phase, envelope = 1.3 * x - 1.1 * speed * t, np.exp(-(y**2))
    u = 1 + envelope * (y * np.sin(phase) + 0.3 * np.cos(2 * phase + y))
    return u, envelope * (np.cos(phase) + 0.1 * np.sin(3 * phase - y))


def wake(times, speed=1.0, x=X, y=Y):
    u, v = wave(np.asarray(times)[:, None, None], x[:, None], y, speed)
    dims = ("time", "x", "y")
    return xr.Dataset({"u": (dims, u, {"units": "m/s"}), "v": (dims, v)}, {"time": times, "x": x, "y": y})


def turbulence(count, seed=0, memory=0.9, shape=(24, 12), length=2.0):
    """A smooth Gaussian field that drifts one cell along x in each step, and slowly renews itself."""
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    values = gaussian_filter(rng.normal(size=(count, *shape)), (0, length, length), mode="wrap")
    values /= values.std()
    for t in range(1, count):
        values[t] = memory * np.roll(values[t - 1], 1, 0) + np.sqrt(1 - memory**2) * values[t]
    coords = {"time": np.arange(count) * 0.5, "x": np.arange(shape[0]) * 1.0, "y": np.arange(shape[1]) * 1.0}
    return xr.Dataset({"u": (("time", "x", "y"), values)}, coords)


def sensors_at(*positions):
    table = pd.DataFrame(positions, columns=["x", "y"])
    return table.assign(name=[f"s{i}" for i in range(len(table))])


def error(field, truth, names=None):
    """Relative to the fluctuations, in per cent, worked out without the library."""
    truth = truth.sel(time=field.time, method="nearest")
    ratios = [
        np.nansum((field[v].values - truth[v].values) ** 2)
        / np.nansum((truth[v] - truth[v].mean("time")) ** 2)
        for v in names or truth
    ]
    return 100 * float(np.sqrt(ratios).mean())


def coverage(field, truth, name="u"):
    return float((abs(field[name].values - truth[name].values) <= 1.96 * field[f"{name}_std"].values).mean())


def blobs(count, seed=0):
    """A volume fraction, from 0 to 1: the crests of `turbulence`, with sharp edges."""
    return (3 * (turbulence(count, seed) - 0.7)).clip(0, 1)


def plume(count, seed=0):
    """A thin streak that sways as it is carried along x, so that most points see it only now and then."""
    from scipy.ndimage import gaussian_filter1d

    x, y = np.arange(24.0), np.arange(12.0)
    sway = gaussian_filter1d(np.random.default_rng(seed).normal(size=count + len(x)), 3)
    centre = 5.5 + (0.5 + x / 12) * sway[np.add.outer(np.arange(count), np.arange(len(x))[::-1])] / sway.std()
    values = np.exp(-np.square((y - centre[..., None]) / (0.8 + x[:, None] / 24)))
    return xr.Dataset({"u": (("time", "x", "y"), values)}, {"time": np.arange(count) * 0.5, "x": x, "y": y})


def scattered(data, count, seed=0):
    """Sensors at so many of the grid's points."""
    points = np.random.default_rng(seed).choice(data.sizes["x"] * data.sizes["y"], count, replace=False)
    i, j = np.divmod(points, data.sizes["y"])
    return sensors_at(*zip(data.x.values[i], data.y.values[j], strict=True))


def halves(data, count):
    return data.isel(time=slice(count)), data.isel(time=slice(count, None))


def rings(runs, seed=0, shape=(24, 24), count=12, thickness=0.09):
    """Each run is a sharp ring that grows from its own place: the same in every direction, but not linear."""
    axes = {name: (np.arange(size) + 0.5) / max(shape) for name, size in zip("xyz", shape, strict=False)}
    points = np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1)
    radii = np.linspace(0.15, 0.6, count).reshape(-1, *[1] * len(shape))
    centres = np.random.default_rng(seed).uniform(0.2, 0.8, (runs, len(shape))) * shape / max(shape)
    fields = (
        np.exp(-(((np.linalg.norm(points - centre, axis=-1) - radii) / thickness) ** 2)) for centre in centres
    )
    return [xr.Dataset({"u": (("time", *axes), u)}, {"time": np.arange(count) * 1.0, **axes}) for u in fields]


def duct(speed, inlet, heat, leak=0.0):
    """A steady run: a stream that a strip of its wall heats. With a `leak`, the other wall cools it."""
    x, y = np.linspace(0.1, 2, 20)[:, None], np.linspace(0, 1, 12)
    depth = np.sqrt(x / speed) / 2
    heated = inlet + heat * depth * np.exp(-np.square(y / depth))
    cooled = heated - leak * (heated - 280) * x * np.exp((y - 1) / 0.4)
    u = speed * y * (1 - y) * (4 + 0.02 * heat / speed**2 * x * (1 - 2 * y))
    fields = {"T": (("x", "y"), cooled, {"units": "K"}), "u": (("x", "y"), u)}
    return xr.Dataset(fields, {"x": x[:, 0], "y": y})


def duct_cases(count, seed=0):
    values = np.random.default_rng(seed).uniform([1, 288, 10], [3, 296, 30], (count, 3))
    return pd.DataFrame(values, columns=["speed", "inlet", "heat"])


def ducts(cases, leak=0.0):
    return [duct(*row, leak) for row in cases.to_numpy()]


def numbered(runs):
    """Steady runs at the times 0, 1, ..., as a reconstruction of them has it."""
    return xr.concat(runs, pd.Index(np.arange(len(runs), dtype=float), name="time"))


def street(speed, count=90, phase=0.0):
    """An unsteady run, whose mean, amplitude and frequency all follow its speed."""
    x, t = np.linspace(0, 6, 30), np.arange(count * 1.0)
    angle = x - (0.3 + 0.2 * np.sqrt(speed)) * t[:, None] + phase
    u = speed * (1 - np.exp(-x / speed) / 2) + np.log1p(speed) * (np.sin(angle) + 0.3 * np.cos(2 * angle))
    return xr.Dataset({"u": (("time", "x"), u)}, {"time": t, "x": x})


def front(count=100):
    """A sharp, wavy front that crosses the domain once."""
    x, y, t = np.arange(32.0), np.arange(16.0), np.arange(count * 1.0)
    position = 2 + 28 * t[:, None] / count + 1.5 * np.sin(y / 2.5 + t[:, None] / 9)
    values = (1 - np.tanh(x[:, None] - position[:, None])) / 2
    return xr.Dataset({"u": (("time", "x", "y"), values)}, {"time": t, "x": x, "y": y})


def chaos(count, seed=0):
    """Lorenz's three variables and two products of them, along an axis. One tells the rest, over time."""
    state, states = np.random.default_rng(seed).normal(size=3) + np.array([0, 0, 25]), []
    for _ in range(count + 20):
        for _ in range(10):
            x, y, z = state
            state = state + 0.01 * np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
        states.append(state)
    x, y, z = np.transpose(states[20:])
    values = np.column_stack([x, y, z, x * y / 10, y * z / 30])
    return xr.Dataset({"u": (("time", "x"), values)}, {"time": np.arange(count) * 0.1, "x": np.arange(5.0)})
