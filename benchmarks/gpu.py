"""Network training and the dense steps of a fit, on the GPU and on the CPU of one machine.

python benchmarks/gpu.py    # needs the cuda extra
"""

import jax
import jax.numpy as jnp
import numpy as np
from synthetic import WORK, seconds, waves

import fullfield as ff


def training(name: str, count: int, shape: tuple[int, int], every: int, **options: object) -> None:
    data = ff.open(waves(WORK / f"gpu-{count}-{shape[0]}.nc", count, shape)).load()
    sensors, split = ff.Sensors.every(data, every), (7 * count // 10, count // 10)
    for device in ("gpu", "cpu"):
        with jax.default_device(jax.devices(device)[0]):
            fit = ff.fit(data, sensors, method="svdnet", split=split, **options)
        loss, test = fit.method.training_loss, fit.validation.table("test")["rrmse"]["total"]
        print(
            f"{name}, {device}: {fit.validation.seconds:.1f} s, {len(loss)} epochs, "
            f"loss after 10 {loss[9]:.6g}, test RRMSE {test:.4g}%"
        )


def field_network() -> None:
    data = ff.open(waves(WORK / "gpu-field.nc", 600, (64, 64))).load()
    for device in ("gpu", "cpu"):
        with jax.default_device(jax.devices(device)[0]):
            checked = ff.fit(data, ff.Sensors.every(data, 8), without="dynamics,window").validation
        print(
            f"auto, {device}: {checked.seconds:.1f} s, error {checked.error:.4g}%, experts {checked.experts}"
        )


def dense(count: int) -> None:
    """One block of a pass, with its copies to and from the GPU."""
    block = np.random.default_rng(0).random((count, 2**24 // count), "f4")
    weights = block[:, :200].T.copy()
    steps = {"Gram matrix": lambda x: x @ x.T, "projection on 200 modes": lambda x: weights @ x}
    with jax.default_matmul_precision("highest"):
        for name, step in steps.items():
            cpu, gpu = (
                seconds(lambda s=step, m=move: np.asarray(s(m(block))), 7)
                for move in (np.asarray, jnp.asarray)
            )
            print(f"{name}, {count} snapshots: CPU {cpu * 1e3:.0f} ms, GPU {gpu * 1e3:.0f} ms")


if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    jnp.zeros(1).block_until_ready()
    training("small network", 150, (450, 200), 50)
    training("large network", 1000, (450, 200), 15, hidden=100, patience=250)
    field_network()
    for count in (250, 1000, 2400):
        dense(count)
