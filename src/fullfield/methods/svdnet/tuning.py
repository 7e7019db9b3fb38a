"""A random search of the settings, with successive halving. A plain fit is a search of one trial."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import ceil
from typing import Any

import numpy as np

from fullfield.messages import FullfieldError, note, track
from fullfield.methods.svdnet.network import ACTIVATIONS
from fullfield.methods.svdnet.options import CHOICES, Options, Settings
from fullfield.methods.svdnet.problem import Problem
from fullfield.methods.svdnet.training import Descent, output

# The values that the authors' program searches; and `sigma`, in which that program and their text differ.
SPACE: dict[str, tuple[Any, ...]] = {
    "hidden": tuple(range(10, 101, 10)),
    "activation": tuple(ACTIVATIONS),
    "sigma": CHOICES["sigma"],
    "learning_rate": (1e-4, 1e-3, 5e-3, 1e-2),
}
THINNING = 3  # one trial in so many goes on to the next round, which ends after so many times the epochs
ROUNDS = 3  # so the first has a ninth of the epochs; sooner, a slow start would pass for a hopeless one


def candidates(options: Options) -> list[Settings]:
    """The defaults, and then distinct random choices. What the user gave is the same in all."""
    defaults = Settings(**options.given)
    if not options.tune:
        return [defaults]
    free = {name: values for name, values in SPACE.items() if name not in options.given}
    grid = (replace(defaults, **dict(zip(free, values, strict=True))) for values in product(*free.values()))
    others = [settings for settings in grid if settings != defaults]
    if options.tune > len(others) + 1:
        note(f"--tune {options.tune} is cut to {len(others) + 1}: the settings not given allow no more.")
    order = np.random.default_rng(options.seed).permutation(len(others))
    return [defaults, *(others[i] for i in order[: options.tune - 1])]


def best_trial(problem: Callable[[str], Problem], varies: np.ndarray, options: Options) -> Descent:
    """`problem` gives that of a `sigma`, and `varies` marks the variables that are not constant."""
    trials = [problem(settings.sigma).start(settings, options) for settings in candidates(options)]
    defaults = trials[0]
    for rounds_left in reversed(range(ROUNDS if len(trials) > 1 else 1)):
        epochs = ceil(options.epochs / THINNING**rounds_left)
        for trial in track(trials, f"Trying {len(trials)} settings to epoch {epochs}", len(trials)):
            trial.advance(epochs)
        ranked = sorted(trials, key=lambda trial: validation_error(trial, varies))
        trials = ranked[: ceil(len(ranked) / THINNING)]
        if defaults not in trials:  # they run to the end, so that the search cannot validate worse than none
            trials.append(defaults)
    if trials[0].diverged:
        raise FullfieldError("Training diverged. Lower --learning-rate, or use --scale minmax.")
    return trials[0]


def validation_error(trial: Descent, varies: np.ndarray) -> float:
    """The mean over the variables of ‖X − X̂‖ / ‖X − training mean‖, which neither loss nor units affect."""
    if trial.diverged:
        return np.inf
    validation = trial.validation

    def norm(cores: np.ndarray) -> np.ndarray:
        return np.sqrt((np.square(cores, dtype=float).sum((2, 3)) + validation.rest).sum(0))

    error = norm(validation.cores - output(trial.best, validation, trial.settings.activation))
    fluctuation = norm(validation.cores - trial.examples.cores.mean(0, dtype=float))
    counts = varies & (fluctuation > 0)
    return float(np.mean(error[counts] / fluctuation[counts])) if counts.any() else 0.0
