"""Tecplot ASCII, and TSI Insight's dialect of it. VTK's reader loses Insight's coordinates and all times."""

import re
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from fullfield.io.fields.zones import Zone, is_position, rank_of, rows, times_of
from fullfield.messages import FullfieldError

MAX_VALUES = 2**31
_START = re.compile(r"(?:\s*#.*\n)*\s*(?:(?:TITLE|VARIABLES|FILETYPE)\s*=|ZONE\b)", re.IGNORECASE)
_DATA = re.compile(r"^[ \t]*(?:[-+]?\.?\d|[-+]?nan\b|[-+]?inf\b)", re.MULTILINE | re.IGNORECASE)
_TOKEN = re.compile(r""""(?:\\"(?![\s,])|[^"\n])*"|'[^'\n]*'|#.*|\([^()]*\)|=|[^\s,="]+""")
_RECORDS = ("ZONE", "DATASETAUXDATA", "VARAUXDATA", "TEXT", "GEOMETRY")
_CORNERS = {"LINESEG": 2, "TRIANGLE": 3, "QUADRILATERAL": 4, "TETRAHEDRON": 4, "BRICK": 8}


def recognises(text: str) -> bool:
    return bool(_START.match(text))


def first_time(text: str) -> float | None:
    data = _DATA.search(text)
    return _time(_header(text[: data.start()] if data else text)[1])


def _time(settings: dict[str, str]) -> float | None:
    return float(settings["SOLUTIONTIME"].upper().replace("D", "E")) if "SOLUTIONTIME" in settings else None


def _header(text: str) -> tuple[list[str], dict[str, str]]:
    """The names of the variables, if given here, and the settings."""
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "#"]
    names: list[str] = []
    settings = {}
    for at, token in enumerate(tokens[:-2]):
        if tokens[at + 1] != "=":
            continue
        settings[token.upper()] = tokens[at + 2].strip('"')
        if token.upper() == "VARIABLES":
            for name, following in zip(tokens[at + 2 :], [*tokens[at + 3 :], ""], strict=True):
                if name.upper() in _RECORDS or following == "=":
                    break
                if name[0] == "(" and names:  # the unit of a name without quotes
                    names[-1] += f" {name}"
                else:
                    names.append(name.strip("\"'").strip())
    return names, settings


def parse(text: str, source: object) -> list[Zone]:
    first = _DATA.search(text)
    several = first and (
        text.find("Z", first.end()) > 0 or text.find("z", first.end()) > 0
    )  # quick to rule out
    upper = text.encode("ascii", "replace").upper() if several else b""
    zones: list[Zone] = []
    names: list[str] = []
    start = 0
    while start < len(text):
        data = _DATA.search(text, start)
        if not data:
            raise FullfieldError(f"{source} ends before its data. It may be cut short: export it again.")
        found, settings = _header(text[start : data.start()])
        if not (names := names or found):
            raise FullfieldError(f'{source} does not name its columns. Add a line VARIABLES="x","y",...')
        end = upper.find(b"ZONE", data.start())
        while end >= 0 and upper[upper.rfind(b"\n", 0, end) : end].strip():
            end = upper.find(b"ZONE", end + 4)
        start = len(text) if end < 0 else end
        zones.append(_zone(names, settings, text[data.start() : start], zones, source))
    return zones


def snapshots(zones: list[Zone]) -> list[list[Zone]]:
    """The zones that make up each snapshot, in order of time."""
    highest = max(map(rank_of, zones))
    if any(0 < rank_of(zone) < highest for zone in zones):
        outlines = "left out the zones with fewer dimensions, such as boundaries"
        zones = [replace(z, remarks=(*z.remarks, outlines)) for z in zones if not 0 < rank_of(z) < highest]
    if len({zone.time for zone in zones}) == 1:
        zones = [replace(zone, time=_time_in_column(zone)) for zone in zones]
    stranded = any(zone.strand for zone in zones)
    static = [zone.time is None or (stranded and zone.strand == 0) for zone in zones]
    times = sorted({zone.time or 0.0 for zone, stands in zip(zones, static, strict=True) if not stands})
    if len(times) > 1 or (times and any(static)):
        groups: dict[float, list[Zone]] = {time: [] for time in times}
        for zone, stands in zip(zones, static, strict=True):
            for time in times if stands else [zone.time or 0.0]:
                groups[time].append(replace(zone, time=time))
        return list(groups.values())
    axes = [n for n in range(len(zones[0].headings)) if is_position(zones[0], n)]
    if len(zones) > 1 and all(np.array_equal(z.columns[n], zones[0].columns[n]) for z in zones for n in axes):
        return [[replace(zone, time=None)] for zone in zones]  # the same points again: snapshots, not blocks
    return [zones]


def _time_in_column(zone: Zone) -> float | None:
    times = times_of(zone)
    return zone.time if times is None or np.ptp(times) else float(times[0])


def _zone(names: list[str], settings: dict[str, str], body: str, earlier: list[Zone], source: object) -> Zone:
    def size(*keys: str) -> int:
        return next((int(settings[key]) for key in keys if key in settings), 0)

    packing = settings.get("DATAPACKING", settings.get("F", "")).upper()
    element = settings.get("ET", settings.get("ZONETYPE", "ORDERED")).upper().removeprefix("FE")
    if element not in (*_CORNERS, "ORDERED") or "PASSIVEVARLIST" in settings:
        raise FullfieldError(f"{source} has polyhedral zones or omitted variables. Export it as VTK instead.")
    shape = tuple(size(key) or 1 for key in "IJK") if element == "ORDERED" else ()
    nodes = prod(shape) if shape else size("NODES", "N")
    cells = prod(max(n - 1, 1) for n in shape) if shape else size("ELEMENTS", "E")
    centred = frozenset(
        n
        for listed, place in _lists(settings.get("VARLOCATION", ""), len(names))
        for n in listed
        if place.upper() == "CELLCENTERED"
    )
    shared = {
        n: earlier[int(zone) - 1 if zone else -1].columns[n]
        for listed, zone in _lists(settings.get("VARSHARELIST", settings.get("D", "")), len(names))
        for n in listed
    }
    own = [n for n in range(len(names)) if n not in shared]
    donor = len(earlier) if "FECONNECT" in settings.get("D", "").upper() else size("CONNECTIVITYSHAREZONE")
    links = 0 if shape or donor else cells * _CORNERS[element]
    width = len(body[: body.find("\n")].replace(",", " ").split())
    # Tecplot's default was POINT and is now BLOCK, and files of both kinds leave it out.
    by_point = not centred and ("POINT" in packing or (not packing and width == len(own)))
    values = _numbers(body, by_point and width == len(own) and not links, source)
    if shape and not {"I", "J", "K"} & set(settings):
        nodes, shape = values.size // len(own), ()
    lengths = [cells if n in centred else nodes for n in own]
    if values.size != sum(lengths) + links or nodes < 1 or min(shape, default=1) < 1:
        raise FullfieldError(
            f"{source}: zone {len(earlier) + 1} has {values.size:,} values where its header promises "
            f"{sum(lengths) + links:,}. It may be cut short: export it again."
        )
    data = values[: sum(lengths)]
    remarks: tuple[str, ...] = ()
    if not packing and by_point and shape and not shared:
        as_points = _straightness(data.reshape(nodes, -1).T, shape)
        by_point = as_points == 1 or as_points >= _straightness(data.reshape(-1, nodes), shape)
        remarks = (f"its packing is not stated, and is taken as {'POINT' if by_point else 'BLOCK'}",)
    parts = list(data.reshape(nodes, -1).T) if by_point else np.split(data.ravel(), np.cumsum(lengths)[:-1])
    columns = [column for _, column in sorted((dict(zip(own, parts, strict=True)) | shared).items())]
    elements = earlier[donor - 1].elements if donor else None
    if links:
        elements = (
            element,
            np.nan_to_num(values[-links:]).clip(0, nodes + 1).astype(int).reshape(cells, -1) - 1,
        )
    if elements and not (elements[1].min() >= 0 and elements[1].max() < nodes):
        raise FullfieldError(f"{source}: zone {len(earlier) + 1} has elements with nodes that do not exist.")
    if any(len(column) != (cells if n in centred else nodes) for n, column in enumerate(columns)):
        raise FullfieldError(
            f"{source}: zone {len(earlier) + 1} shares variables with a zone of another size."
        )
    kind = "Tecplot"
    if any(name.upper() == "CHC" for name in names):
        kind, names = "TSI Insight", [re.sub(r"^[UVW]\b", lambda found: found[0].lower(), n) for n in names]
    strand = int(settings["STRANDID"]) if "STRANDID" in settings else None
    return Zone(kind, names, columns, _time(settings), shape, elements, centred, strand, remarks=remarks)


def _straightness(columns: np.ndarray, shape: tuple[int, ...]) -> float:
    """How often grid lines go on in the same direction, if the first columns are the nodes' positions."""
    nodes = columns[: max(sum(size > 1 for size in shape), 1)].reshape(-1, *shape[::-1])
    shares = []
    for axis in [axis for axis in range(1, nodes.ndim) if nodes.shape[axis] > 2]:
        steps = np.moveaxis(np.diff(nodes, axis=axis), axis, 1)
        shares.append(((steps[:, 1:] * steps[:, :-1]).sum(0) > 0).mean())
    return min(shares, default=1.0)


def _lists(setting: str, count: int) -> list[tuple[list[int], str]]:
    """ "([1,3-4]=A)" as ([0, 2, 3], "A")."""
    groups = []
    for listed, value in re.findall(r"(\[[\d\s,-]+\]|\d+)\s*(?:=\s*(\w+))?", setting):
        spans = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", listed)
        groups.append(([n for a, b in spans for n in range(int(a) - 1, min(int(b or a), count))], value))
    return groups


def _numbers(body: str, tabular: bool, source: object) -> np.ndarray:
    """The numbers in the order of the file; as rows, if it is `tabular`."""
    if tabular:
        with suppress(ValueError):  # the general way below is slower, and names the fault
            separator = "," if "," in body[: body.find("\n")] else " "
            values = np.array(rows(body, separator, ".", source), float)
            if not np.isnan(values).any():
                return values.T
    with suppress(ValueError):
        return np.array(body.replace(",", " ").split(), float)
    body = re.split(r"(?im)^\s*(?:TEXT|GEOMETRY|DATASETAUXDATA|VARAUXDATA)\b", re.sub(r"#.*", "", body))[0]
    # Fortran writes 1.0D+00, and 3*0.5 for three equal values.
    words = [word.rpartition("*") for word in body.upper().replace("D", "E").replace(",", " ").split()]
    counts = [int(count or 1) for count, _, _ in words]
    if sum(counts) > min(MAX_VALUES, 10**4 * len(body)):
        raise FullfieldError(f"{source} repeats values {sum(counts):,} times, which is too many to read.")
    return np.repeat(np.array([value for _, _, value in words], float), counts)
