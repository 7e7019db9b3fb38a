"""Vector fields as DaVis, OpenPIV and PIVlab export them. Signs are kept: they match the file's own axes."""

import re

import numpy as np

from fullfield.io.fields.flags import NOT_ZERO, VECTOR_TYPE, is_flag
from fullfield.io.fields.zones import Zone, axis_of, name_and_unit, rows
from fullfield.messages import FullfieldError

_DAVIS_COLUMNS = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}


def davis(text: str, source: object) -> Zone:
    header, _, body = text.partition("\n")
    line = body[: body.find("\n")]
    separator = ";" if ";" in line else "\t" if "\t" in line else " "
    table = np.array(rows(body, separator, "," if "," in body else ".", source), float)
    columns = [column for column in table if not np.isnan(column).all()]
    quoted = re.findall(r'"([^"]*)"', header)
    if len(quoted) == len(columns) and axis_of(quoted[0]):  # DaVis 10 names each column
        names = {"Vx": "u", "Vy": "v", "Vz": "w"}
        headings = [re.sub(r"^V[xyz]\b", lambda found: names[found[0]], heading) for heading in quoted]
    elif len(columns) in _DAVIS_COLUMNS and "vector" in header and len(quoted) >= 4:
        headings = [f"{n} [{quoted[1 if n in 'xyz' else -1]}]" for n in _DAVIS_COLUMNS[len(columns)]]
    else:
        raise FullfieldError(f"{source} is a DaVis export, but not of a vector field.")
    sizes = re.search(r'(\d+)\s+(\d+)\s*"', header)
    if sizes and table.shape[1] % max(promised := int(sizes[1]) * int(sizes[2]), 1):
        raise FullfieldError(
            f"{source} has {table.shape[1]:,} vectors where its header promises {promised:,}. "
            "It may be cut short: export it again, with every vector."
        )
    velocity = [n for n, heading in enumerate(headings) if name_and_unit(heading)[0] in ("u", "v", "w")]
    if not velocity or any(is_flag(name_and_unit(heading)[0]) for heading in headings):
        return Zone("DaVis", headings, columns)
    found = np.any([columns[n] != 0 for n in velocity], axis=0)
    return Zone("DaVis", [*headings, NOT_ZERO], [*columns, found])


def guessed_headings(columns: list[np.ndarray], file_name: str) -> tuple[str, list[str]]:
    """The program and the headings of a file with none: x, y, u, v, then flags or signal-to-noise ratios."""
    types = columns[-1]
    if len(columns) > 4 and np.isin(types, (0, 1, 2, 3)).all():
        mostly_measured = np.mean(types == 1) > 0.5 and types.max() > 1
        if mostly_measured or file_name.lower().startswith("pivlab"):
            return "PIVlab", [*"xyuvw"[: len(columns) - 1], VECTOR_TYPE]
    extra = ["flags" if np.isin(column, (0, 1)).all() else "sig2noise" for column in columns[4:]]
    return "OpenPIV", [*"xyuv", *extra[:1], *(name.replace("flags", "mask") for name in extra[1:])]
