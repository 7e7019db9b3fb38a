"""Filling the gaps of a field from the field itself."""

from fullfield.methods.repair.filling import Filled, fill

__all__ = ["Filled", "fill"]
