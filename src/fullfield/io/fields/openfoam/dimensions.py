"""OpenFOAM's dimensions, as powers or by name, written as units."""

import re

_BASE_UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")
_NAMED = {
    "dimless": "1",
    "mass": "kg",
    "length": "m",
    "time": "s",
    "temperature": "K",
    "moles": "mol",
    "area": "m2",
    "volume": "m3",
    "rate": "s-1",
    "velocity": "m s-1",
    "momentum": "kg m s-1",
    "acceleration": "m s-2",
    "density": "kg m-3",
    "force": "kg m s-2",
    "energy": "kg m2 s-2",
    "power": "kg m2 s-3",
    "pressure": "kg m-1 s-2",
    "kinematicPressure": "m2 s-2",
    "kinematicViscosity": "m2 s-1",
    "dynamicViscosity": "kg m-1 s-1",
    "turbulentKineticEnergy": "m2 s-2",
    "turbulentEpsilon": "m2 s-3",
    "turbulentOmega": "s-1",
    "turbulentViscosity": "m2 s-1",
}


def unit_of(dimensions: str) -> str:
    """What stands between the brackets: "0 1 -1 0 0 0 0", "velocity" or "m/s"."""
    text = dimensions.strip()
    if re.fullmatch(r"[-+\d.\s]*", text):
        powers = zip(_BASE_UNITS, map(float, text.split()), strict=False)
        return " ".join(unit if power == 1 else f"{unit}{power:g}" for unit, power in powers if power) or "1"
    if text in _NAMED:
        return _NAMED[text]
    return re.sub(r"[A-Za-z]+", lambda word: f"({_NAMED[word[0]]})" if word[0] in _NAMED else word[0], text)
