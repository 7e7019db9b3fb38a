"""Every command and method, through the command line and through Python, at growing sizes.

python benchmarks/scaling.py [SIZE...] [STEP...]
"""

import json
import sys
from pathlib import Path

from synthetic import WORK, process

SIZES = {  # snapshots, grid, stride
    "small": (60, (48, 24), 12),
    "usual": (400, (240, 120), 30),
    "10× snapshots": (4000, (240, 120), 30),
    "10× points": (400, (760, 380), 95),
    "10× sensors": (400, (240, 120), 9),
}
STEPS = {  # the command, and the same through Python
    "info": ("info data.nc", "ff.info('data.nc')"),
    "sample": ("sample data.nc --every {k} -o r.csv", "ff.sample('data.nc', sensors).to_csv('r.csv')"),
    "place": ("place data.nc -n {n} -o placed.csv", "ff.place('data.nc', {n})"),
    "fit svdnet": (
        "fit data.nc --every {k} --method svdnet -o net.nc",
        "ff.fit('data.nc', sensors, method='svdnet').save('net.nc')",
    ),
    "reconstruct svdnet": (
        "reconstruct net.nc r.csv -o f.nc",
        "ff.write(ff.load('net.nc').reconstruct('r.csv'), 'f.nc')",
    ),
    "fit": (
        "fit data.nc --every {k} --effort quick -o model.nc",
        "ff.fit('data.nc', sensors, effort='quick').save('model.nc')",
    ),
    "reconstruct --std": (
        "reconstruct model.nc r.csv --std -o f.nc",
        "ff.write(ff.load('model.nc').reconstruct('r.csv', std=True), 'f.nc')",
    ),
    "reconstruct --samples 2": (
        "reconstruct model.nc r.csv --samples 2 -o f.nc",
        "ff.write(ff.load('model.nc').reconstruct('r.csv', samples=2), 'f.nc')",
    ),
    "reconstruct, a mean": (
        "reconstruct model.nc r.csv --quantity a=mean(u) -o q.csv",
        "ff.load('model.nc').reconstruct('r.csv', quantities=dict(a='mean(u)'))",
    ),
    "reconstruct, a maximum": (
        "reconstruct model.nc r.csv --quantity a=max(u) -o q.csv",
        "ff.load('model.nc').reconstruct('r.csv', quantities=dict(a='max(u)'))",
    ),
    "reconstruct": (
        "reconstruct model.nc r.csv -o f.nc",
        "ff.write(ff.load('model.nc').reconstruct('r.csv'), 'f.nc')",
    ),
    "score": ("score data.nc f.nc --model model.nc", "ff.score('data.nc', 'f.nc', model='model.nc')"),
    "plot": ("plot f.nc -o f.png", "ff.plot('f.nc').savefig('f.png')"),
    "repair": ("repair gaps.nc -o f.nc", "ff.write(ff.repair('gaps.nc'), 'f.nc')"),
}
# Imports are not timed in Python: a program pays for them once.
SCRIPT = """
import json, time, jax, optax, dask.array, distributed, scipy.spatial, matplotlib.figure, fullfield as ff
[getattr(ff, name) for name in ff.__all__]
sensors = ff.Sensors.every(ff.open('data.nc'), {k})
start = time.perf_counter()
{call}
json.dump(time.perf_counter() - start, open('seconds.json', 'w'))
"""


def main(sizes: list[str], steps: list[str]) -> None:
    cells: dict[str, list[str]] = {step: [] for step in steps}
    for size in sizes:
        count, shape, k = SIZES[size]
        folder, n = WORK / f"scaling-{count}-{shape[0]}-{k}", -(-shape[0] // k) * -(-shape[1] // k)
        for name, gaps in [("data.nc", False), ("gaps.nc", True)]:
            make = (
                f"from synthetic import *; waves(Path({str(folder / name)!r}), {count}, {shape}, gaps={gaps})"
            )
            process("-c", make, cwd=Path(__file__).parent)
        for step in steps:
            line, call = STEPS[step]
            wall, memory = process("-m", "fullfield", *line.format(k=k, n=n).split(), cwd=folder)
            process("-c", SCRIPT.format(k=k, call=call.format(n=n)), cwd=folder)
            cells[step].append(
                f"{wall:.1f} / {json.loads((folder / 'seconds.json').read_text()):.2f} / {memory:.1f}"
            )
            print(size, step, cells[step][-1], file=sys.stderr)
    print("Command seconds / Python seconds / the command's peak GiB\n")
    print("| |", " | ".join(sizes), "|\n|---" + "|---" * len(sizes) + "|")
    for step, row in cells.items():
        print(f"| `{step}` |", " | ".join(row), "|")


if __name__ == "__main__":
    main(*([word for word in known if word in sys.argv] or list(known) for known in (SIZES, STEPS)))
