"""How solvers and data loggers head their column of times."""

import re
from functools import lru_cache

from fullfield.io.cells import split_unit

UNIX = "seconds since 1970-01-01"
_UNIT = r"[mµμun]?s|m?secs?|(?:milli|micro)?seconds?|millis|mins?|minutes?|h|hrs?|hours?|days?"
_TRAILING_UNIT = re.compile(rf"(.+?)(?: in | ?[/,] ?|[_ ])({_UNIT})", re.IGNORECASE)
_SIMULATED = r"physical|flow|solution|sim(?:ulation|ulated)?"
# In order of preference. Step and iteration counts are no times.
_NAMES = [
    re.compile(pattern)
    for pattern in (
        r"time",
        r"time ?stamp|date ?(?:and |& |/ ?)?time|(?:time|date ?time|time ?stamp) utc|utc time",
        rf"(?:{_SIMULATED}|elapsed|rel(?:ative)?|run|test|scan|sample) ?time",
        r"zeit|zeitstempel|uhrzeit|temps|tiempo|tempo|tijd|elapsed|time elapsed",
        r"(?:unix|epoch|posix) ?(?:time|time ?stamp)|unix|time (?:unix|epoch)",
        r"date|datum",
        r"t",
        r"seconds|secs|millis|milliseconds",
    )
]
_DATE = ("date", "datum")
_SPELLINGS = {"millis": "ms", "msecs": "ms", "secs": "s", "sec": "s", "seconds": "s", "h": "h"}


@lru_cache(maxsize=2**15)
def _parts(heading: str) -> tuple[str, str]:
    """A heading's plain words, and its unit."""
    name, unit = split_unit(heading)
    name = name.rpartition(": ")[2].removesuffix(" Monitor")  # STAR-CCM+ names the monitor first
    if not unit and (trailing := _TRAILING_UNIT.fullmatch(name)):
        name, unit = trailing[1], trailing[2].lower()
    return re.sub(r"[\s_.-]+", " ", name.casefold()).strip(), unit


@lru_cache(maxsize=2**15)
def _rank(heading: str) -> int | None:
    name = _parts(heading)[0]
    return next((rank for rank, pattern in enumerate(_NAMES) if pattern.fullmatch(name)), None)


def is_time_heading(heading: str) -> bool:
    return _rank(heading) is not None


@lru_cache(maxsize=2**15)
def is_snapshot_time(heading: str) -> bool:
    """Whether it heads the time of a field. A logger's spellings may say when each point was measured."""
    name, unit = _parts(heading)
    if name == "t":  # or else a temperature
        return heading.startswith("t") and (not unit or bool(re.fullmatch(_UNIT, unit)))
    return bool(re.fullmatch(rf"(?:(?:{_SIMULATED}) ?)?time", name))


def is_counter(heading: str) -> bool:
    """Whether it heads a solver's count of steps, which is neither a time nor a reading."""
    return heading in ("Time Step", "Iteration")


def time_columns(names: list[str]) -> list[int]:
    """The column of times, after that of dates if there are both; empty if there is none."""
    ranks = {at: rank for at, name in enumerate(names) if (rank := _rank(name)) is not None}
    # Past the first column, a capital T is a temperature.
    found = [at for at in ranks if at == 0 or not (names[at][0] == "T" and _parts(names[at])[0] == "t")]
    if not found:
        return []
    best = min(found, key=ranks.__getitem__)
    dates = [at for at in found if _parts(names[at])[0] in _DATE]
    return [*dates[:1], best] if _parts(names[best])[0] in ("time", "zeit", "uhrzeit") else [best]


def time_unit_of(heading: str) -> str:
    """The unit that a heading of times states, or ""."""
    name, unit = _parts(heading)
    if _rank(heading) == len(_NAMES) - 1:  # the unit is the whole heading
        unit = unit or name
    unit = _SPELLINGS.get(unit.lower(), unit)
    if re.search(r"unix|epoch|posix", name) or unit.lower() in ("unix", "epoch"):
        return UNIX.replace("seconds", {"ms": "milliseconds", "us": "microseconds"}.get(unit, "seconds"))
    return re.sub(r"^s since ", "seconds since ", unit)
