"""A fitted model: reconstructing, streaming, saving and loading."""

from fullfield.model.live import Live
from fullfield.model.model import Model
from fullfield.model.schema import load
from fullfield.model.validation import Validation

__all__ = ["Live", "Model", "Validation", "load"]
