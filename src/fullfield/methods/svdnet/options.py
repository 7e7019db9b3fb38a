"""The settings of the network and of its training."""

from dataclasses import asdict, dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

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
    "tune": (1, inf),
}


@dataclass(frozen=True)
class Settings:
    """What `--tune` may search, with the defaults."""

    hidden: int = 10  # neurons in each branch
    activation: str = "relu"
    sigma: str = "output"  # where the singular values enter
    learning_rate: float = 1e-3

    def __str__(self) -> str:
        return " ".join(f"{_flag(name)} {value}" for name, value in asdict(self).items())


@dataclass(frozen=True)
class Options:
    """What the user asked for. A field of `Settings` is None here unless it was given."""

    hidden: int | None = None
    activation: str | None = None
    sigma: str | None = None
    learning_rate: float | None = None
    modes: int | None = None  # singular values kept; all of them by default
    scale: str = "minmax"
    loss: str = "mse"
    batch_size: int = 16
    epochs: int = 250
    patience: int = 50  # epochs without a lower validation loss before training stops
    seed: int = 0
    tune: int | None = None  # how many choices of the settings to try

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if self._has(name) and getattr(self, name) not in choices:
                self._refuse(name, f"one of {listing(choices)}")
        for name, (least, most) in RANGES.items():
            value = getattr(self, name)
            whole = isinstance(value, Integral) and not isinstance(value, bool)
            if self._has(name) and not (whole and least <= value <= most):
                self._refuse(name, f"a whole number from {least}" + (f" to {most}" if most < inf else ""))
        rate = self.learning_rate
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < inf):
            self._refuse("learning_rate", "a positive number")

    @property
    def given(self) -> dict[str, Any]:
        """The fields of `Settings` that the user fixed."""
        return {name: getattr(self, name) for name in asdict(Settings()) if self._has(name)}

    def _has(self, name: str) -> bool:
        """None means "not given" only where it is the default."""
        return getattr(self, name) is not None or getattr(Options, name) is not None

    def _refuse(self, name: str, allowed: str) -> None:
        raise FullfieldError(f"{_flag(name)} must be {allowed}, not {getattr(self, name)!r}.")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
