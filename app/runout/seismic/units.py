"""The units in which records and sensitivities are stated."""

import re
from typing import Final, Literal

COUNTS: Final = "counts"
VOLTS: Final = "volts"
VELOCITY: Final = "velocity"
Unit = Literal["counts", "volts", "velocity"]

_METRES = {"M": 1.0, "CM": 1e-2, "MM": 1e-3, "UM": 1e-6, "NM": 1e-9, "IN": 0.0254, "INCH": 0.0254}
_PREFIXES = {"": 1.0, "M": 1e-3, "MILLI": 1e-3, "U": 1e-6, "MICRO": 1e-6, "N": 1e-9, "NANO": 1e-9}

_LENGTH = r"(?P<length>[CMUN]?M|IN|INCH)"
_PER_SECOND = r"(?:(?:/| PER |_| )S(?:EC|ECOND)?|[ .*]?S(?:\^|\*\*)?-1)"
_VELOCITY = re.compile(rf"{_LENGTH}{_PER_SECOND}|IPS")
_VOLTS = re.compile(r"(?P<prefix>[MUN]?|MILLI|MICRO|NANO)(?:V|VOLTS?)")
_COUNTS = re.compile(r"(?:DIGITAL )?COUNTS?|CNTS?|CTS?|RAW|DU|DIGITS?|LSB|BITS?")
_OTHER_MOTION = re.compile(rf"{_LENGTH}(?:{_PER_SECOND}(?:(?:\^|\*\*)?2|/S))?|M?G|GAL|PA")


def metres_per_second(unit: str) -> float | None:
    """The size of a unit of velocity as people type it, or None if it is not one."""
    match = _VELOCITY.fullmatch(_plain(unit))
    return _METRES[match["length"] or "IN"] if match else None


def volts(unit: str) -> float | None:
    """The size of a unit of voltage, or None if it is not one. No sensor gives megavolts, so `MV` is `mV`."""
    match = _VOLTS.fullmatch(_plain(unit))
    return _PREFIXES[match["prefix"]] if match else None


def is_counts(unit: str) -> bool:
    """Whether it names a digitiser's own steps."""
    return _COUNTS.fullmatch(_plain(unit)) is not None


def is_other_motion(unit: str) -> bool:
    """Whether it is a unit of displacement, acceleration or pressure."""
    return _OTHER_MOTION.fullmatch(_plain(unit)) is not None


def sensitivity_unit(text: str) -> tuple[Unit | None, float] | None:
    """What a unit such as `mV/(mm/s)` gives, and the factor to counts or volts per m/s. None if unknown.

    A unit of velocity alone, as StationXML and FDSN's tables state it, leaves the first open.
    """
    words = _plain(re.sub(r"[()\[\]/_*]|(?<![a-z])per(?![a-z])", " ", text.lower()))
    # V s/m is V per m/s.
    words = re.sub(r"^(\w*V) ?S (\w+)$", r"\1 \2 S", words)
    if size := metres_per_second(words):
        return None, 1 / size
    output, _, per = words.partition(" ")
    if (size := metres_per_second(per)) is None:
        return None
    if is_counts(output):
        return COUNTS, 1 / size
    return (VOLTS, in_volts / size) if (in_volts := volts(output)) else None


def _plain(unit: str) -> str:
    spelled = unit[:100].translate({0xB5: "u", 0x3BC: "u", 0xB2: "2", 0xB7: "*", 0x207B: "-", 0xB9: "1"})
    return " ".join(spelled.upper().split())
