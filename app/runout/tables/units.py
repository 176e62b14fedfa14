"""Parses units as headers print them, and finds the factor from one unit to another."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from runout.core.errors import rounded
from runout.core.fields import DIMENSIONLESS, Number

# pint also knows barns, parsecs and a thousand more, so that any short suffix would pass for a unit.
_SPELLINGS = {
    "m": "m meter metre metro masl",
    "km": "km kilometer kilometre",
    "hm": "hm",
    "cm": "cm centimeter centimetre",
    "mm": "mm millimeter millimetre",
    "ft": "ft foot feet",
    "inch": "in inch inches",
    "yd": "yd yard",
    "mi": "mi mile",
    "ha": "ha hectare hectarea hektar",
    "acre": "ac acre",
    "liter": "l liter litre",
    "s": "s sec second",
    "ms": "ms",
    "min": "min minute",
    "h": "h hr hour",
    "day": "d day",
    "year": "a yr year",
    "century": "century",
    "mph": "mph",
    "kph": "kph kmh",
    "kg": "kg kilogram",
    "g": "g gram",
    "t": "t tonne",
    "lb": "lb pound",
    "J": "j",
    "kJ": "kj",
    "Pa": "pa",
    "kPa": "kpa",
    "Hz": "hz",
    "deg": "deg degree ° dd",
    "rad": "rad radian",
    "percent": "% percent pct perc percentage prozent",
    "permille": "‰ permille",
    # What is counted has no unit.
    "": "number of people person inhabitant time next event count ratio fraction dimensionless unitless",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PHRASES = {
    r"^(decimal[ _]?degrees|dec[ _.]*deg|wgs ?84)$": "deg",
    r"^(sq|cu)(?=(k?m|mi|ft|yd)$)": r"\1 ",
    r"^m a\.?s\.?l\.?$": "m",
    r"(100|(a )?hundred) ?(a|yrs?|years?)$": "century",
    r"^[a-z ]*length[a-z ]*/[a-z ]*length[a-z ]*$|^-$|\.$": "",
}
# The longest first. 方 alone is a cubic metre.
_CHINESE = {
    **{"平方": "sq ", "立方米": "m3", "立方": "m3", "方": "m3", "公顷": "ha", "公里": "km", "千米": "km"},
    **{"毫米": "mm", "厘米": "cm", "米": "m", "小时": "h", "秒": "s", "度": "deg", "吨": "t", "每": "/"},
}
_SCALES = {"thousand": 1e3, "million": 1e6, "百万": 1e6, "千万": 1e7, "万": 1e4, "萬": 1e4, "亿": 1e8}
_LONGEST_UNIT = 60
# How a position's header says that it is in degrees. These add nothing to its hemisphere.
_OF_A_POSITION = re.compile(
    r"wgs[ _]?(19)?84|epsg:?4326|dec(imal)?|deg(ree)?|d?dms?|dd|n/?s|e/?w|[°度'\"\u2032\s_,.()\[\]]"
)
# The letter, the English word and the Chinese name come first. O is both Ost and Oeste, so it is not here.
HEMISPHERES = {
    "N": ("n", "north", "北纬", "北", "nord", "norte"),
    "S": ("s", "south", "南纬", "南", "süd", "sud", "sur", "sul"),
    "E": ("e", "east", "东经", "东", "ost", "est", "este"),
    "W": ("w", "west", "西经", "西", "ouest", "oeste", "ovest"),
}
_POWERS = {"sq": 2, "square": 2, "cu": 3, "cubic": 3}
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# Text copied from a paper loses its superscripts: 10^4 m3 becomes 104 m3.
_SCALE = re.compile(
    r"[x\u00d7*]? ?(?:(?:10(?:\^|\*\*)|1e\+?|10(?=[2-9]))(-?\d)|(1(?:,?000)+|10{0,2}))(?![\d.,])"
)
_TERM = re.compile(r"([ _.·⋅*]*)(/|per(?![a-z])|[a-z]+|[%‰°])(?:(?:\^|\*\*)?(-?[1-4]))?")


@dataclass(frozen=True)
class Unit:
    """A scale times a product of named units, each with its power, as in 10^4 m3."""

    scale: float
    powers: frozenset[tuple[str, int]]


def plain(text: str) -> str:
    """Return text without its typography: full-width forms, superscripts and the like."""
    raised = _SUPERSCRIPT.sub(r"^\g<0>", text.replace("º", "°"))
    return unicodedata.normalize("NFKC", raised).replace("\u2212", "-").replace("\u2013", "-").strip()


def parse_unit(text: str) -> Unit | None:
    """Return the unit that a text names, or None if it is not known.

    A second term divides unless an operator or a negative power says otherwise, as in `m_s` and `kg m3`.
    """
    return _parse_unit(text) if len(text) <= _LONGEST_UNIT else None


@lru_cache(maxsize=1024)
def _parse_unit(text: str) -> Unit | None:
    text = plain(text).strip("()[] _")
    # Engineers mean a million cubic metres by it, and SI means 10^18. Headers often lose their case.
    if re.search(r"(?i:mm)\^?[23]|Mg", text):
        return None
    # Hm is a height in metres far more often than hectometres.
    if text.lower() == "hm":
        return None
    text, scale = text.lower().replace("á", "a"), 1.0
    text = re.sub("|".join(_CHINESE), lambda word: _CHINESE[word[0]], text)
    for phrase, unit_meant in _PHRASES.items():
        text = re.sub(phrase, unit_meant, text)
    if match := _SCALE.match(text):
        scale = 10.0 ** int(match[1]) if match[1] else float(match[2].replace(",", ""))
        text = text[match.end() :]
    for word, factor in _SCALES.items():
        if text.startswith(word):
            scale, text = scale * factor, text.removeprefix(word)
    powers: dict[str, int] = {}
    at, divides, raised = 0, False, 1
    while at < len(text):
        if not (term := _TERM.match(text, at)):
            return None
        at, word = term.end(), term[2]
        if word in ("/", "per"):
            divides = True
        elif word in _POWERS:
            raised = _POWERS[word]
        elif (unit := _UNITS.get(word, _UNITS.get(word.removesuffix("s")))) is None:
            return None
        else:
            power = int(term[3] or raised)
            below = divides or (any(powers) and power > 0 and not term[1].strip(" _"))
            powers[unit], raised = powers.get(unit, 0) + (-abs(power) if below else power), 1
    return Unit(scale, frozenset((unit, power) for unit, power in powers.items() if unit and power))


def is_fraction(field: Number) -> bool:
    """Return whether the field is a fraction, so that a percentage can stand for it."""
    return field.unit == DIMENSIONLESS and field.maximum <= 1


def hemispheres(field: Number) -> str:
    """Return "NS" for a latitude, "EW" for a longitude, and "" for any other field."""
    return {"lat": "NS", "latitude": "NS", "lon": "EW", "longitude": "EW"}.get(field.name.split("_")[-1], "")


def hemisphere_in(unit: str) -> str | None:
    """Return the hemisphere's letter in a unit such as `°S`, "" for plain degrees, or else None."""
    if len(unit) > _LONGEST_UNIT:
        return None
    rest = _OF_A_POSITION.sub("", plain(unit).lower().replace("degrees", "deg"))
    return next((letter for letter, names in HEMISPHERES.items() if rest in names), None if rest else "")


def factor_for(unit: str, field: Number) -> float | None:
    """Return the factor from this unit to the field's, or None if it is unknown or of another kind."""
    if unit == field.unit:
        return 1.0
    if (sides := hemispheres(field)) and (side := hemisphere_in(unit)) is not None:
        return {"": 1.0, sides[0]: 1.0, sides[1]: -1.0}.get(side)
    given, wanted = parse_unit(unit), parse_unit(field.unit)
    if given is None or wanted is None:
        return None
    if given in (parse_unit("%"), parse_unit("‰")) and not is_fraction(field):
        return None
    # A count's period is in its name, as in events_per_century.
    if given.powers and not wanted.powers and (period := re.search(r"_(per_\w+)$", field.name)):
        wanted = parse_unit(period[1]) or wanted
    factor = given.scale / wanted.scale
    if given.powers == wanted.powers:
        return factor
    (given_size, given_root), (wanted_size, wanted_root) = _in_root_units(given), _in_root_units(wanted)
    # Root units keep the radian, so a slope in percent is not taken for an angle.
    return rounded(factor * given_size / wanted_size, 14) if given_root == wanted_root else None


def _in_root_units(unit: Unit) -> tuple[float, Any]:
    quantity = _registry().Quantity(1.0)
    for name, power in unit.powers:
        quantity *= _registry().Unit(name) ** power
    root = quantity.to_root_units()
    return root.magnitude, root.units


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
