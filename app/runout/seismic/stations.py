"""Finds each channel's entry among the stations that the user described."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from runout.core.errors import InvalidInputError, Notice
from runout.seismic.segments import Station


@dataclass(frozen=True)
class Entry:
    """A station, the codes that name it (any of network, station, location, channel), and when it held."""

    codes: frozenset[str]
    station: Station
    start: float = -math.inf
    end: float = math.inf


def codes_of(*names: str) -> frozenset[str]:
    """The parts of dotted names, without regard to case or to the zeros before a channel's number."""
    parts = (part.strip().upper() for name in names for part in name.split("."))
    return frozenset(
        part.lstrip("0") or "0" if part.isdecimal() else part for part in parts if part.strip("-")
    )


class Stations:
    """An entry suits a channel whose name holds all its codes, so `G01` suits `XX.G01..DPZ`."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries = [entry for entry in entries if entry.codes]
        self._suited: dict[str, list[Entry]] = {}

    def find(self, name: str, time: float) -> Station | None:
        """The entry with the most codes among those that suit a channel at a time."""
        if name not in self._suited:
            codes = codes_of(name)
            # A channel with only a number also suits a row that gives a station's name beside that number.
            self._suited[name] = [e for e in self._entries if e.codes <= codes] or [
                e for e in self._entries if codes <= e.codes
            ]
        current = [entry for entry in self._suited[name] if entry.start <= time < entry.end]
        most = max((len(entry.codes) for entry in current), default=0)
        # By `repr`, since NaN differs from itself.
        best = {repr(entry.station): entry.station for entry in current if len(entry.codes) == most}
        if len(best) > 1:
            raise stations_fault(f"Several entries describe the channel {name}, and they disagree.")
        return next(iter(best.values()), None)


def stations_fault(message: str) -> InvalidInputError:
    """The error for a station table or StationXML that cannot be used."""
    return InvalidInputError.of(Notice("invalid", "stations", message))
