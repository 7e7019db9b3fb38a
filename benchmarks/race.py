"""How soon the field network reaches the U-Net's final error, side by side.

    python benchmarks/race.py --data DIR turbulence-64 blast-25

Our seconds are those of the whole fit, less the `quick` fit's: compiling, the pilot and validation count.
The U-Net's are those of its final training alone. DIR is as for compare.py.
"""

import argparse
import logging
from pathlib import Path

from cases import problems
from compare import fit_and_reconstruct, timed
from networks import unet
from networks.training import tune_and_reconstruct

from fullfield.methods.auto.networks import choosing

EFFORTS = 0.03, 0.06, 0.12, 0.18, 0.25, 0.5, 1  # shares of the normal one, tried until the error is reached

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--seconds", type=float, default=120, help="of the U-Net's final training")
    options = parser.parse_args()
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    for case, problem in problems(options.cases, options.data):
        estimate, figures = tune_and_reconstruct(problem, unet.Network, unet.CANDIDATES, options.seconds)
        goal, theirs = problem.error(estimate), figures["final_wall"]
        print(f"{case}: the U-Net has {goal:.3g} after {theirs:.0f} s")
        _, quick = timed(problem.fit, effort="quick")
        for effort in EFFORTS:
            choosing.EFFORTS["normal"] = effort
            model, estimate = fit_and_reconstruct(problem)
            error, ours = problem.error(estimate), model.validation.seconds - quick["wall"]
            print(
                f"  effort {effort}: {error:.3g} after {ours:.1f} s, {ours / theirs:.2f} of that", flush=True
            )
            if error <= goal:
                break
