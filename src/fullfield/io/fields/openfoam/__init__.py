"""OpenFOAM cases: the volume fields of every region, on cell centres."""

from fullfield.io.fields.openfoam.case import read

__all__ = ["read"]
