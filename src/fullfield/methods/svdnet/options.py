"""The settings of the network and of its training."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

from fullfield.messages import FullfieldError, listing
from fullfield.methods.svdnet.network import ACTIVATIONS

CHOICES = {
    "activation": tuple(ACTIVATIONS),
    "scale": ("minmax", "none"),
    "sigma": ("output", "inputs"),
    "loss": ("mse", "rrmse"),
}
RANGES = {
    "hidden": (1, 4096),
    "modes": (1, inf),
    "batch_size": (1, inf),
    "epochs": (1, inf),
    "patience": (1, inf),
    "seed": (0, inf),
}


@dataclass(frozen=True)
class Options:
    hidden: int = 10  # neurons in each branch
    activation: str = "relu"
    modes: int | None = None  # singular values kept; all of them by default
    scale: str = "minmax"
    sigma: str = "output"  # where the singular values enter
    loss: str = "mse"
    batch_size: int = 16
    learning_rate: float = 1e-3
    epochs: int = 250
    patience: int = 50  # epochs without a lower validation loss before training stops
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, f"one of {listing(choices)}")
        for name, (least, most) in RANGES.items():
            value = getattr(self, name)
            if name == "modes" and value is None:
                continue
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                self._refuse(name, f"a whole number from {least}" + (f" to {most}" if most < inf else ""))
        if not (isinstance(self.learning_rate, Real) and 0 < self.learning_rate < inf):
            self._refuse("learning_rate", "a positive number")

    def _refuse(self, name: str, allowed: str) -> None:
        raise FullfieldError(f"--{name.replace('_', '-')} must be {allowed}, not {getattr(self, name)!r}.")
