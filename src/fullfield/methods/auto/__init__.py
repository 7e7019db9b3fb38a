"""The default method: several experts on one POD basis, weighed by cross-validation."""

from fullfield.methods.auto.method import EXPERTS, Auto

__all__ = ["EXPERTS", "Auto"]
