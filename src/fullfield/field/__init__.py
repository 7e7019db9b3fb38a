"""A Dataset as a (time, variable, point) array with coordinates, weights and runs, and back."""

from fullfield.field.clock import Clock
from fullfield.field.layout import Layout
from fullfield.field.matrix import Field

__all__ = ["Clock", "Field", "Layout"]
