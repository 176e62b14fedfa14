"""Describes stations, finds the one that suits a channel, and parses the units of sensitivity."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Final, Literal, NamedTuple

from runout.core.errors import InvalidInputError, TooLargeError, refusal
from runout.core.signals import NOWHERE, Place, shortened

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


MOST_ENTRIES_A_CHANNEL = 1_000
LONGEST_CODE = 100

_FILE_SUFFIX = re.compile(r"\.(SAC|M(INI)?SEED)$")
# Only the usual channel codes are recognised in a name, since a station may also have three letters.
_USUAL_CHANNEL = re.compile(r"[BCDEGHS][HP][ZNE]|[BEH]N[ZNE]")


class Codes(NamedTuple):
    """SEED's four codes, in upper case. None is not stated; an empty location is a code like any other."""

    network: str | None = None
    station: str | None = None
    location: str | None = None
    channel: str | None = None

    def __str__(self) -> str:
        return shortened(".".join(code or "" for code in self).strip("."))

    @classmethod
    def of(cls, network: str, station: str, location: str, channel: str) -> "Codes":
        """Normalise the codes in a file's header."""
        network, station, location, channel = (
            code[:LONGEST_CODE].strip().upper() for code in (network, station, location, channel)
        )
        return cls(network or None, station or None, location.strip("-"), channel or None)

    @classmethod
    def in_name(cls, name: str) -> "Codes":
        """Find the codes in a name such as `XX.G01..DPZ` or `G01.DPZ`. A plain name is a station's."""
        name = _FILE_SUFFIX.sub("", name[:LONGEST_CODE].strip().upper())
        match name.split("."):
            case [network, station, location, channel, *_]:
                return cls.of(network, station, location, channel)
            case [station, location, channel] if len(channel) == 3 and re.fullmatch(r"\d*|--", location):
                return cls.of("", station, location, channel)
            case [network, station, channel] if len(channel) == 3:
                return cls(network or None, station, None, channel)
            case [network, station, location]:
                return cls.of(network, station, location, "")
            case [station, channel] if _USUAL_CHANNEL.fullmatch(channel) or channel in ("Z", "N", "E"):
                return cls(None, station, None, channel)
            case [network, station]:
                return cls(network or None, station)
        *_, last = re.split(r"[\W_]", name)
        return cls(None, name or None, None, last if _USUAL_CHANNEL.fullmatch(last) else None)


@dataclass(frozen=True)
class Station:
    """What is known of a channel.

    Attributes:
        sensitivity: Per m/s, in `unit`, or in the samples' own unit if that is None.
        unusable: Why the channel cannot be used.
        dip_deg: Its angle from the horizontal.
        from_stationxml: Whether this describes the samples as the network recorded them.
    """

    sensitivity: float | None = None
    place: Place = NOWHERE
    distance_m: float | None = None
    unusable: str | None = None
    unit: Unit | None = None
    dip_deg: float | None = None
    from_stationxml: bool = False


UNDESCRIBED = Station()


@dataclass(frozen=True)
class Entry:
    """A station, the codes that name it, and its epoch in seconds since 1970."""

    codes: Codes
    station: Station
    start: float = -math.inf
    end: float = math.inf


class Stations:
    """The user's stations. An entry suits a channel if each code that both state is the same."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._by_station: dict[str | None, list[Entry]] = defaultdict(list)
        self._by_channel: dict[str | None, list[Entry]] = defaultdict(list)
        self._by_both: dict[tuple[str | None, str | None], list[Entry]] = defaultdict(list)
        # By `repr`, since NaN differs from itself.
        for entry in {repr(entry): entry for entry in entries}.values():
            station, channel = _unpadded(entry.codes.station), _unpadded(entry.codes.channel)
            self._by_station[station].append(entry)
            self._by_channel[channel].append(entry)
            self._by_both[station, channel].append(entry)
        self._suited: dict[Codes, list[Entry]] = {}

    def find(self, codes: Codes, time: float | None) -> Station:
        """Return the most specific station that suits a channel at a time, or at any time if None."""
        if codes not in self._suited:
            self._suited[codes] = self._suiting(codes)
        current = [entry for entry in self._suited[codes] if time is None or entry.start <= time < entry.end]
        closest = max((_closeness(entry.codes, codes) for entry in current), default=None)
        best = {repr(e.station): e.station for e in current if _closeness(e.codes, codes) == closest}
        if len(best) > 1:
            undated = " The record has no sure date to choose by." if time is None else ""
            raise stations_fault(f"Several entries describe the channel {codes}, and they disagree.{undated}")
        return next(iter(best.values()), UNDESCRIBED)

    def _suiting(self, codes: Codes) -> list[Entry]:
        station, channel = _unpadded(codes.station), _unpadded(codes.channel)
        is_plain_name = station and codes.network is None and codes.location is None
        # A column's header or a SEG-2 trace's number may stand in either column of a table.
        if is_plain_name and (as_channel := self._by_channel.get(station)):
            return _few(as_channel, codes)
        if station and not channel:
            groups = [self._by_station.get(station, []), self._by_both.get((None, None), [])]
        else:
            keys = dict.fromkeys(product((station, None), (channel, None)))
            groups = [self._by_both.get(key, []) for key in keys]
        near = _few([entry for group in groups for entry in group], codes)
        if is_plain_name and station and station.isdecimal():
            near = [entry for entry in near if not (entry.codes.channel or "").isdecimal()]
        return [entry for entry in near if _suits(entry, codes)]


def _few(entries: list[Entry], codes: Codes) -> list[Entry]:
    if len(entries) > MOST_ENTRIES_A_CHANNEL:
        raise TooLargeError(f"Over {MOST_ENTRIES_A_CHANNEL:,} entries could describe the channel {codes}.")
    return entries


def _suits(entry: Entry, codes: Codes) -> bool:
    pairs = [pair for pair in zip(entry.codes, codes, strict=True) if None not in pair]
    if entry.station.from_stationxml:
        return bool(pairs) and all(listed == own for listed, own in pairs)
    return bool(pairs) and all(_unpadded(listed) == _unpadded(own) for listed, own in pairs)


def _closeness(listed: Codes, codes: Codes) -> tuple[int, int]:
    """Count the codes that both state, and those of them that are spelt alike."""
    stated = [
        (code, own) for code, own in zip(listed, codes, strict=True) if code is not None and own is not None
    ]
    return len(stated), sum(code == own for code, own in stated)


def _unpadded(code: str | None) -> str | None:
    """Strip a numeric code's leading zeros, as a spreadsheet does."""
    return code.lstrip("0") or "0" if code and code.isdecimal() else code


def stations_fault(message: str) -> InvalidInputError:
    """Return the error for a table of stations, or StationXML, that cannot be used."""
    return refusal("invalid", "stations", message)


def metres_per_second(unit: str) -> float | None:
    """Return the size in m/s of a unit of velocity as people type it, or None if it is not one."""
    match = _VELOCITY.fullmatch(_plain(unit))
    return _METRES[match["length"] or "IN"] if match else None


def volts(unit: str) -> float | None:
    """Return the size in volts of a unit of voltage, or None. No sensor gives megavolts, so `MV` is `mV`."""
    match = _VOLTS.fullmatch(_plain(unit))
    return _PREFIXES[match["prefix"]] if match else None


def is_counts(unit: str) -> bool:
    """Return whether a unit names a digitiser's own steps."""
    return _COUNTS.fullmatch(_plain(unit)) is not None


def is_other_motion(unit: str) -> bool:
    """Return whether a unit is one of displacement, acceleration or pressure."""
    return _OTHER_MOTION.fullmatch(_plain(unit)) is not None


def sensitivity_unit(text: str) -> tuple[Unit | None, float] | None:
    """Parse a unit such as `mV/(mm/s)` as its output and its factor to counts or volts per m/s.

    Return None if it is unknown. The output is None for a unit of velocity alone, as StationXML and FDSN's
    tables state it.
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
