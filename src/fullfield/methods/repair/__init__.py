"""Finding the spurious values of a field, and filling its gaps from the field itself."""

from fullfield.methods.repair.filling import Filled, fill

__all__ = ["Filled", "fill"]
