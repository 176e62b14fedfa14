"""Units as headers print them, and the factor from one to another."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from runout.core.fields import DIMENSIONLESS, Number
from runout.core.rounding import rounded

# pint also knows barns, parsecs and a thousand more, so that any short suffix would pass for a unit.
_SPELLINGS = {
    "m": "m meter metre masl",
    "km": "km kilometer kilometre",
    "hm": "hm",
    "cm": "cm centimeter centimetre",
    "mm": "mm millimeter millimetre",
    "ft": "ft foot feet",
    "inch": "in inch inches",
    "yd": "yd yard",
    "mi": "mi mile",
    "ha": "ha hectare",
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
    "percent": "% percent pct",
    # What is counted has no unit.
    "": "number of people person inhabitant time next event count ratio fraction dimensionless unitless",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PHRASES = {
    r"^((°|deg|degrees?) ?[ne]|decimal degrees|wgs ?84)$": "deg",
    r"^m a\.?s\.?l\.?$": "m",
    r"(100|(a )?hundred) ?(a|yrs?|years?)$": "century",
    r"^[a-z ]*length[a-z ]*/[a-z ]*length[a-z ]*$|^-$|\.$": "",
}
_SCALES = {"thousand": 1e3, "million": 1e6, "万": 1e4}
_POWERS = {"sq": 2, "square": 2, "cu": 3, "cubic": 3}
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# Text copied from a paper loses its superscripts: 10^4 m3 becomes 104 m3.
_SCALE = re.compile(
    r"[x\u00d7*]? ?(?:(?:10(?:\^|\*\*)|1e\+?|10(?=[2-9]))(-?\d)|(1(?:,?000)+|10{0,2}))(?![\d.,])"
)
_TERM = re.compile(r"([ _.·⋅*]*)(/|per(?![a-z])|[a-z]+|[%°])(?:(?:\^|\*\*)?(-?[1-4]))?")


@dataclass(frozen=True)
class Unit:
    """A multiple of a product of powers."""

    scale: float
    powers: frozenset[tuple[str, int]]


def plain(text: str) -> str:
    """Text without its typography: full-width forms, superscripts and the like."""
    raised = _SUPERSCRIPT.sub(r"^\g<0>", text.replace("º", "°"))
    return unicodedata.normalize("NFKC", raised).replace("\u2212", "-").replace("\u2013", "-").strip()


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit | None:
    """None if it is not a known unit. As in `m_s` and `kg m3`, a second term divides unless it says how."""
    text = plain(text).strip("()[] _")
    # Engineers mean a million cubic metres by it, and SI means 10^18.
    if re.search(r"Mm\^?[23]|Mg", text):
        return None
    text, scale = text.lower(), 1.0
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
    """Whether a percentage can stand for it."""
    return field.unit == DIMENSIONLESS and field.maximum <= 1


def factor_for(unit: str, field: Number) -> float | None:
    """What takes a number in this unit to the field's own. None if it is unknown, or of another kind."""
    if unit == field.unit:
        return 1.0
    given, wanted = parse_unit(unit), parse_unit(field.unit)
    if given is None or wanted is None or (given == parse_unit("%") and not is_fraction(field)):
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
