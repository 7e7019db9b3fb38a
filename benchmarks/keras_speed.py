"""Time svdnet against the same network in Keras, each in a fresh process, and print Markdown.

    python benchmarks/keras_speed.py --data DIR --keras-python KERAS_ENV/bin/python

DIR holds cylinder2d.nc and cylinder3d.nc; KERAS_ENV has tensorflow. The clock starts with the
libraries imported and the data in memory, and stops when the test snapshots are predicted.
Every run trains for all its epochs, validates after each, and keeps the best weights.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CASES = {
    "cylinder2d": {
        "every": {"x": 50, "y": 50},
        "split": (68, 12),
        "options": {"batch_size": 8, "scale": "minmax", "hidden": 10, "sigma": "output"},
    },
    "cylinder3d": {
        "every": {"x": 20, "y": 20, "z": 1},
        "split": (170, 30),
        "options": {"batch_size": 16, "scale": "none", "hidden": 100, "sigma": "inputs"},
    },
}
# `keras` is Model.fit as it comes; `keras-xla` compiles with XLA and runs an epoch to a call.
RUNNERS = ("svdnet", "keras", "keras-xla")


def svdnet_job(case, data_file):
    import jax  # noqa: F401 - imports are not timed
    import optax  # noqa: F401
    import xarray as xr

    import fullfield as ff

    data, known = xr.load_dataset(data_file), sum(case["split"])
    fit, sensors = ff.fit, ff.Sensors.every(data, case["every"])
    test = data.isel(time=slice(known, None))
    readings = ff.sample(test, sensors)

    def job(epochs):
        options = case["options"] | {"epochs": epochs, "patience": epochs, "split": case["split"]}
        model = fit(data.isel(time=slice(known)), sensors, method="svdnet", **options)
        field = model.reconstruct(readings).load()
        return [field[name].values for name in data]

    return job, [test[name].values for name in data]


def keras_job(case, array_file, xla):
    import keras

    fields, (n_train, n_valid), options = np.load(array_file), case["split"], case["options"]
    known, (_, variables, rows, *others) = n_train + n_valid, fields.shape
    lattice = fields[:, :, *(slice(None, None, k) for k in case["every"].values())]
    lattice = lattice.reshape(*lattice.shape[:3], -1)
    fields = fields.reshape(len(fields), variables, rows, -1)

    def branch(inputs, shape):
        hidden = keras.layers.Dense(options["hidden"], "relu")(keras.layers.Flatten()(inputs))
        return keras.layers.Reshape(shape)(keras.layers.Dense(int(np.prod(shape)))(hidden))

    def job(epochs):
        low, span, targets = 0, 1, fields[:known]
        if options["scale"] == "minmax":
            low = lattice[:n_train].min((0, 2, 3), keepdims=True)
            span = lattice[:n_train].max((0, 2, 3), keepdims=True) - low
            targets = (targets - low) / span
        u, s, vt = np.linalg.svd((lattice - low) / span, full_matrices=False)
        inputs = [u, vt, s[..., None]]
        if options["sigma"] == "inputs":
            inputs = [u * np.sqrt(s)[:, :, None], vt * np.sqrt(s)[..., None]]

        keras.utils.set_random_seed(0)
        layers, modes = [keras.Input(a.shape[1:]) for a in inputs], s.shape[-1]
        left = branch(layers[0], (variables, rows, modes))
        right = branch(layers[1], (variables, modes, int(np.prod(others))))
        model = keras.Model(layers, keras.ops.matmul(left, layers[2] * right if layers[2:] else right))
        size = options["batch_size"]
        tuning = {"jit_compile": True, "steps_per_execution": -(-n_train // size)} if xla else {}
        model.compile(keras.optimizers.Adam(1e-3), "mse", **tuning)
        model.fit(
            [a[:n_train] for a in inputs],
            targets[:n_train],
            validation_data=([a[n_train:known] for a in inputs], targets[n_train:]),
            batch_size=size,
            epochs=epochs,
            callbacks=[keras.callbacks.EarlyStopping(patience=epochs, restore_best_weights=True)],
            verbose=0,
        )
        predicted = model.predict([a[known:] for a in inputs], batch_size=size, verbose=0)
        return (predicted * span + low).swapaxes(0, 1)

    return job, fields[known:].swapaxes(0, 1)


def measure(runner, name, path, epochs):
    case = CASES[name]
    job, truth = (
        svdnet_job(case, path) if runner == "svdnet" else keras_job(case, path, runner == "keras-xla")
    )
    wall, cpu = time.perf_counter(), time.process_time()
    estimate = job(epochs)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    errors = [
        float(100 * np.linalg.norm(e - t) / np.linalg.norm(t)) for e, t in zip(estimate, truth, strict=True)
    ]
    return {"wall": wall, "cpu": cpu, "peak": peak, "errors": errors}


def export(data_file, array_file):
    """Keras gets a bare (time, variable, *space) array, so that its environment needs nothing more."""
    import xarray as xr

    data = xr.open_dataset(data_file, cache=False)
    shape = data["u"].shape
    array = np.lib.format.open_memmap(array_file, "w+", np.float32, (shape[0], len(data), *shape[1:]))
    for v, name in enumerate(data):
        array[:, v] = data[name].values
    array.flush()


def compare(arguments):
    print("| Database | Run | Wall s | CPU s | Wall time / svdnet's | Peak GB | RRMSE % by variable |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            data_file, array_file = arguments.data / f"{name}.nc", Path(folder) / "field.npy"
            # In a process of its own, as a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "export", data_file, array_file], check=True)
            results = {}
            for runner in RUNNERS:
                own = runner == "svdnet"
                python, path = (sys.executable, data_file) if own else (arguments.keras_python, array_file)
                command = [python, __file__, "measure", runner, name, path, str(arguments.epochs)]
                output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
                got = results[runner] = json.loads(output.splitlines()[-1])
                print(
                    f"| {name} | {runner} | {got['wall']:.2f} | {got['cpu']:.2f} "
                    f"| {got['wall'] / results['svdnet']['wall']:.1f} | {got['peak']:.2f} "
                    f"| {' / '.join(f'{e:.1f}' for e in got['errors'])} |",
                    flush=True,
                )


def main():
    match sys.argv[1:]:
        case ["export", data_file, array_file]:
            export(data_file, array_file)
        case ["measure", runner, name, path, epochs]:
            print(json.dumps(measure(runner, name, path, int(epochs))))
        case _:
            parser = argparse.ArgumentParser(
                description=__doc__, formatter_class=argparse.RawTextHelpFormatter
            )
            parser.add_argument("--data", type=Path, required=True)
            parser.add_argument("--keras-python", required=True)
            parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
            parser.add_argument("--epochs", type=int, default=250)
            compare(parser.parse_args())


if __name__ == "__main__":
    main()
