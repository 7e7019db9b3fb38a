"""EnSight cases: the parts that fill the domain, without the boundary parts."""

from fullfield.io.fields.ensight.case import read

__all__ = ["read"]
