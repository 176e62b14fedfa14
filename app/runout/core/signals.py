"""Seismograms as tasks see them, and the interface for extracting a task's inputs from one."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import Columns, Number, Quantity

# Single precision halves an hour's memory, and still holds every count of a 24-bit digitiser.
Samples = NDArray[np.float32]
Facts = Mapping[str, JsonValue]

# Rates that differ by less than this share are one rate, as a drifting clock measures it.
CLOCK_DRIFT = 5e-4

_EARTH_RADIUS_M = 6_371_000.0
# The most channels or reasons that one message lists.
_NAMED = 6
_LONGEST_QUOTE = 40


def shortened(text: str) -> str:
    """Cut a user's text to the length that a message may quote, since a warning is repeated in every row."""
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


@dataclass(frozen=True, slots=True)
class Place:
    """A point on a local grid, on the globe, or both. NaN is not known; `z_m` is the elevation in either."""

    x_m: float = math.nan
    y_m: float = math.nan
    z_m: float = math.nan
    latitude: float = math.nan
    longitude: float = math.nan

    @property
    def known(self) -> bool:
        """Whether it has a position of either kind."""
        return not (math.isnan(self.x_m + self.y_m) and math.isnan(self.latitude + self.longitude))

    def distance_m(self, other: "Place") -> float:
        """Return the straight-line distance, which is horizontal unless both places have an elevation.

        It is NaN unless both are on the local grid or both are on the globe.
        """
        level = math.hypot(self.x_m - other.x_m, self.y_m - other.y_m)
        if math.isnan(level):
            here, there = math.radians(self.latitude), math.radians(other.latitude)
            across = math.sin(math.radians(self.longitude - other.longitude) / 2) ** 2
            haversine = math.sin((here - there) / 2) ** 2 + math.cos(here) * math.cos(there) * across
            level = 2 * _EARTH_RADIUS_M * math.asin(math.sqrt(min(haversine, 1.0)))
        rise = self.z_m - other.z_m
        return level if math.isnan(rise) else math.hypot(level, rise)


NOWHERE = Place()


@dataclass(frozen=True, slots=True)
class Trace:
    """One vertical channel without a gap: ground velocity in m/s, about zero.

    `start_s` counts from the seismogram's start. `distance_m` is the distance to the source, if it was
    stated. `short_period` marks a sensor that is known not to be broadband.
    """

    name: str
    rate_hz: float
    start_s: float
    velocity: Samples
    place: Place = NOWHERE
    distance_m: float = math.nan
    short_period: bool = False

    @property
    def end_s(self) -> float:
        """When the last sample's interval ends."""
        return self.start_s + len(self.velocity) / self.rate_hz

    def distance_to(self, source: Place) -> float:
        """Return the metres to the source, from the positions or else as stated. NaN if neither is known."""
        measured = self.place.distance_m(source)
        return self.distance_m if math.isnan(measured) else measured


@dataclass(frozen=True, slots=True)
class Window:
    """The span of one event, in seconds from the seismogram's start, and where it happened."""

    start_s: float
    end_s: float
    place: Place = NOWHERE


@dataclass(frozen=True)
class Seismogram:
    """An upload's usable channels, in takes. A take holds traces that overlap in time; takes do not overlap.

    `start` is in seconds since 1970 (UTC), or None if the files have no clock. `windows` are those that the
    user wants measured, or None to have the events picked.
    """

    takes: Sequence[Sequence[Trace]]
    start: float | None = None
    warnings: Sequence[Notice] = ()
    windows: Sequence[Window] | None = None

    @cached_property
    def starts_s(self) -> list[float]:
        """When each take starts."""
        return [min(trace.start_s for trace in take) for take in self.takes]

    def take_at(self, window: Window) -> int:
        """Return the index of the last take that starts before the middle of a window."""
        return max(0, bisect_right(self.starts_s, (window.start_s + window.end_s) / 2) - 1)


class Dropped:
    """The channels that could not be used, each with its reason."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}
        self._quiet: set[str] = set()

    def add(self, name: str, reason: str, quietly: bool = False) -> None:
        """Note a dropped channel. With `quietly`, its reason is reported only if no channel is left."""
        if quietly:
            self._quiet.add(reason)
        self._names.setdefault(reason, {})[name] = None

    def notices(self) -> list[Notice]:
        """Return a warning for each of the first few reasons, and one for all the rest."""
        reasons = [reason for reason in self._names if reason not in self._quiet]
        lines = [self._line(reason) for reason in reasons[:_NAMED]]
        if others := {name for reason in reasons[_NAMED:] for name in self._names[reason]}:
            lines.append(f"Left out {len(others):,} more, for other reasons.")
        return [Notice("channel_dropped", None, line) for line in lines]

    def nothing_left(self) -> InvalidInputError:
        """Return the error for a seismogram none of whose channels can be used."""
        reasons = sorted(self._names, key=self._quiet.__contains__)[:_NAMED]
        message = " ".join(["No channel can be used.", *map(self._line, reasons)])
        return InvalidInputError(message, [Notice("no_usable_channel", None, message)])

    def _line(self, reason: str) -> str:
        names = list(self._names[reason])
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        return f"Left out channel {', '.join(map(shortened, names[:_NAMED]))}{more}: {reason}."


@dataclass(frozen=True)
class ExtractionRequest:
    """A seismogram, and what a feature extractor needs to know about it.

    Attributes:
        source: Where the events happened, for those whose window does not say.
        given: Values for the extractor's options.
        facts: Those of the model that will answer, if one will.
    """

    record: Seismogram
    source: Place = NOWHERE
    given: Mapping[str, float] = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    """One event's row: the task's inputs and the extractor's extras, or the reason why there are none.

    `channels` names those that it was measured on.
    """

    window: Window
    channels: Sequence[str] = ()
    values: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[Notice] = ()
    error: Notice | None = None


@dataclass(frozen=True)
class Extraction:
    """The events in a seismogram, and the warnings that concern them all."""

    events: Sequence[Event]
    warnings: Sequence[Notice] = ()

    def columns(self, names: Sequence[str]) -> Columns:
        """Return the events' values as columns, with NaN where an event has none."""
        cells = [[event.values.get(name, math.nan) for event in self.events] for name in names]
        return dict(zip(names, np.array(cells, dtype=np.float64), strict=True))


@dataclass(frozen=True, kw_only=True)
class FeatureExtractor:
    """Turns a seismogram into a task's input columns.

    Attributes:
        options: Numbers that a request may set. One that is also an input fills it if it was not measured.
        extras: What it measures for the user, beside those inputs. No model reads them.
    """

    extract: Callable[[ExtractionRequest], Extraction]
    options: tuple[Number, ...] = ()
    extras: tuple[Quantity, ...] = ()
