"""Formats that are not read, each with the way to get its data in."""

from dataclasses import dataclass
from pathlib import Path

from fullfield.messages import FullfieldError


@dataclass(frozen=True)
class Foreign:
    name: str
    suffixes: tuple[str, ...]
    remedy: str
    signatures: tuple[bytes, ...] = ()  # with which such a file starts, whatever it is called


FOREIGN = (
    Foreign("binary Tecplot", (".plt", ".szplt"), "Save it as Tecplot ASCII (.dat).", (b"#!TDV", b"#!SZPLT")),
    Foreign("in DaVis' own format", (".vc7", ".im7", ".set", ".ims"), "Export the vectors as .txt or .dat."),
    Foreign(
        "GRIB",
        (".grib", ".grb", ".grib1", ".grib2", ".grb2"),
        "Convert it to NetCDF, as with `cdo -f nc copy` or `grib_to_netcdf`.",
        (b"GRIB",),
    ),
    Foreign(
        "in Fluent's older format",
        (".cas", ".cas.gz", ".dat.gz"),
        "Save .cas.h5 and .dat.h5, or export EnSight Gold.",
        (b'(0 "fluent', b'(0 "ANSYS'),
    ),
    Foreign("a STAR-CCM+ simulation", (".sim", ".simh", ".ccm"), "Export EnSight Gold, CGNS or a CSV table."),
    Foreign("a COMSOL model", (".mph",), "Export the data as a spreadsheet (.txt or .csv) or as .vtu."),
    Foreign("a CFX result", (".res", ".trn"), "Export EnSight or CGNS."),
    Foreign("PLOT3D", (".q", ".p3d"), "Open it in ParaView and save it as .vtm."),
)


def refuse_foreign(path: Path, head: bytes) -> None:
    """`head` is the start of the file."""
    for kind in FOREIGN:
        if path.name.lower().endswith(kind.suffixes) or head.startswith(kind.signatures):
            raise FullfieldError(f"{path} is {kind.name}, which is not read. {kind.remedy}")
