"""Complete flow fields, with error bars, from a few sensor readings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fullfield.api.data import open, sample, write
    from fullfield.api.describing import info
    from fullfield.api.fitting import fit
    from fullfield.api.placing import place
    from fullfield.api.repairing import repair
    from fullfield.api.scoring import Score, score
    from fullfield.messages import FullfieldError
    from fullfield.model import Model, load
    from fullfield.placement import Placement
    from fullfield.report import animate, plot, write_report
    from fullfield.sensors import Sensors

# Imported on first use, so that the command starts at once.
_HOMES = {
    "FullfieldError": "messages",
    "Model": "model",
    "Placement": "placement",
    "Score": "api.scoring",
    "Sensors": "sensors",
    "animate": "report",
    "fit": "api.fitting",
    "info": "api.describing",
    "load": "model",
    "open": "api.data",
    "place": "api.placing",
    "plot": "report",
    "repair": "api.repairing",
    "sample": "api.data",
    "score": "api.scoring",
    "write": "api.data",
    "write_report": "report",
}
__all__ = [
    "FullfieldError",
    "Model",
    "Placement",
    "Score",
    "Sensors",
    "animate",
    "fit",
    "info",
    "load",
    "open",
    "place",
    "plot",
    "repair",
    "sample",
    "score",
    "write",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fullfield")
    if name not in _HOMES:
        raise AttributeError(f"module 'fullfield' has no attribute {name!r}")
    return getattr(import_module(f"fullfield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
