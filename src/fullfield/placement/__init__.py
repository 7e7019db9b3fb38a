"""Choosing sensor positions under constraints."""

from fullfield.placement.result import Placement

__all__ = ["Placement"]
