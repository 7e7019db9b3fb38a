"""The network of Díaz, Corrochano, López-Martín and Le Clainche: an SVD of the sensor lattice, enlarged."""

from fullfield.methods.svdnet.fitting import fit
from fullfield.methods.svdnet.lattice import lattice_of
from fullfield.methods.svdnet.method import SvdNet
from fullfield.methods.svdnet.options import Options

__all__ = ["Options", "SvdNet", "fit", "lattice_of"]
