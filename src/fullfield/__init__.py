"""Complete flow fields, with error bars, from a few sensor readings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fullfield.api.data import open, sample, write
    from fullfield.api.describing import info
    from fullfield.api.fitting import fit
    from fullfield.api.scoring import Score, score
    from fullfield.messages import FullfieldError
    from fullfield.model import Model, load
    from fullfield.sensors import Sensors

# Imported on first use, so that the command starts at once.
_HOMES = {
    "FullfieldError": "messages",
    "Model": "model",
    "Score": "api.scoring",
    "Sensors": "sensors",
    "fit": "api.fitting",
    "info": "api.describing",
    "load": "model",
    "open": "api.data",
    "sample": "api.data",
    "score": "api.scoring",
    "write": "api.data",
}
__all__ = [
    "FullfieldError",
    "Model",
    "Score",
    "Sensors",
    "fit",
    "info",
    "load",
    "open",
    "sample",
    "score",
    "write",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fullfield")
    if name not in _HOMES:
        raise AttributeError(f"module 'fullfield' has no attribute {name!r}")
    return getattr(import_module(f"fullfield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
