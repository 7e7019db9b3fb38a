"""The default method: several experts on one POD basis, weighed by cross-validation."""

from fullfield.methods.auto.experts import OPTIONAL_PARTS
from fullfield.methods.auto.method import Auto

__all__ = ["OPTIONAL_PARTS", "Auto"]
