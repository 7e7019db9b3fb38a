"""Draw the README's picture: a blast wave that training never saw, from 25 sensors.

python benchmarks/picture.py --data DIR docs/images/blast.png
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from cases import problems

SNAPSHOT = 33  # among the scored ones: the second blast, as it first comes back from the walls

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("output")
    options = parser.parse_args()
    [(_, problem)] = problems(["blast-25"], options.data)
    fields = {"Truth, and the 25 sensors": problem.truth}
    for title, effort in {"Without a network (--effort quick)": "quick", "The default": "normal"}.items():
        fields[title] = problem.reconstruct(problem.fit(effort=effort))
    truth = problem.truth.p[SNAPSHOT]
    figure, panels = plt.subplots(1, 3, figsize=(10.5, 3.5), layout="constrained")
    for panel, (title, field) in zip(panels, fields.items(), strict=True):
        shown = panel.pcolormesh(truth.x, truth.y, field.p[SNAPSHOT].T, vmin=truth.min(), vmax=truth.max())
        panel.set(title=title, aspect="equal", xticks=[], yticks=[])
    panels[0].scatter(problem.sensors.x, problem.sensors.y, s=18, c="white", edgecolors="black")
    figure.colorbar(shown, ax=panels, label="pressure")
    figure.savefig(options.output, dpi=100)
