"""Converting between stated units, with Pint. It is imported only when two spellings differ."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fullfield.messages import FullfieldError

_UNSTATED = ("", "-", "none", "unknown")
# What these mean in flow data. To Pint, C is a coulomb, mb a millibarn and px a 96th of an inch.
_SPELLINGS = {
    r"(?i:°|º|deg(?:rees?)?)?[ _]?C|(?i:(?:deg(?:rees?)?[ _])?(?:celsius|centigrade)|deg[ _]?c)": "degC",
    r"(?i:°|º|deg(?:rees?)?)?[ _]?F|(?i:(?:deg(?:rees?)?[ _])?fahrenheit|deg[ _]?f)": "degF",
    r"(?i:(?:°|deg(?:rees?)?)?[ _]?k(?:elvins?)?)": "K",
    r"(?i:°|decimal degrees|(?:°|deg(?:rees?)?)[ _]?(?:e|n|east|north))": "degree",
    r"M": "m",
    r"S": "s",
    r"mb": "millibar",
    r"(?i:mins?)": "minute",
    r"(?i:pa)": "Pa",
    r"(?i:hpa)": "hPa",
    r"(?i:kpa)": "kPa",
    r"M(?i:pa)": "MPa",
    r"ms\^?-1": "m/s",
}
_PIXEL = re.compile(r"\b(?:px|pix)\b")
_BARE_POWER = re.compile(r"(?<=[^\W\d_])(-?\d+)(?!\w)")  # CF writes m2 s-2
_POWER_OF_NUMBER = re.compile(r"\d[\s)]*(?:\*\*|\^)")  # Pint would work out 9**9**9
_LONGEST = 60  # characters: anything longer is a description


@dataclass(frozen=True)
class Conversion:
    """`factor * value + offset`. A difference, such as a standard deviation, takes only the factor."""

    factor: float = 1.0
    offset: float = 0.0

    def __bool__(self) -> bool:
        return (self.factor, self.offset) != (1, 0)

    def __call__(self, values: Any) -> Any:
        return values * self.factor + self.offset if self else values


def is_stated(unit: object) -> bool:
    return str(unit).strip().lower() not in _UNSTATED


def is_known(unit: object) -> bool:
    return _parsed(str(unit)) is not None


def is_like(unit: object, example: str) -> bool:
    """Whether `unit` measures what `example` does, as in `is_like("mm", "m")`."""
    if not is_stated(unit):
        return False
    return unit == example or _between(str(unit), example) is not None


def conversion(given: object, wanted: object, subject: str) -> Conversion:
    """From one unit to another; nothing if either is unstated. `subject` names the values in a refusal."""
    if not (is_stated(given) and is_stated(wanted)) or str(given).strip() == str(wanted).strip():
        return Conversion()
    found = _between(str(given), str(wanted))
    if found is None:
        raise FullfieldError(
            f"{subject} is in {given}, which does not convert to {wanted}. "
            "Convert the values, or correct or remove the unit."
        )
    return found


@cache
def _between(given: str, wanted: str) -> Conversion | None:
    source, target = _parsed(given), _parsed(wanted)
    if source is None or target is None:
        return Conversion() if given.casefold() == wanted.casefold() else None
    registry = _registry()
    # Root units keep the radian, so that rpm does not pass for 2π/60 Hz.
    (ours, our_root), (theirs, their_root) = map(registry.get_root_units, (source, target))
    if our_root != their_root:
        return None
    try:
        offset, at_one = registry.Quantity(np.array([0.0, 1.0]), source).m_as(target)
    except TypeError:  # a temperature against a difference of temperatures
        return None
    factor = ours / theirs
    if not np.isclose(at_one, factor + offset):  # decibels
        return None
    return Conversion(_tidied(factor), _tidied(offset))


def _tidied(number: float) -> float:
    """Pint's chains of factors leave an error in the last digits."""
    return float(f"{number:.14g}")


@cache
def _parsed(unit: str) -> Any:
    text = unit.strip()
    if len(text) > _LONGEST or _POWER_OF_NUMBER.search(text):
        return None
    text = next((plain for form, plain in _SPELLINGS.items() if re.fullmatch(form, text)), text)
    spellings = [text]
    if text.isupper() and len(text) > 1:  # a heading in capitals: to Pint, PA is a petaampere
        spellings.insert(0, text.lower().replace("mpa", "MPa").replace("pa", "Pa"))
    elif text.istitle():  # as in Hours or Bar
        spellings.append(text.lower())
    for spelling in spellings:
        with suppress(Exception):  # on text that is no unit, Pint's parser raises almost anything
            return _registry().parse_units(_BARE_POWER.sub(r"**\1", _PIXEL.sub("pixel", spelling)))
    return None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
