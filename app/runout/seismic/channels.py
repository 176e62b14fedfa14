"""Chooses the channels to use: those of vertical velocity that are not dead, clipped or spiked."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from runout.core.signals import Dropped
from runout.seismic.segments import Segment
from runout.seismic.stations import Stations

_HORIZONTAL = "it is horizontal, and only vertical channels are used"
_OTHER_SENSOR = "its code or name is not that of a seismometer or a geophone"
_CONTRADICTORY = "its code says that it is vertical, but its dip says that it is not"
_UNORIENTED = (
    "it may be horizontal, as its code does not say that it is vertical; if it is vertical, give its dip in "
    "StationXML, or as dip_deg in a stations table"
)
_MOST_TILT_DEG = 10.0

# A SEED code is a band, an instrument and an orientation. miniSEED 3 may spell them longer, with underscores.
_SEED_CODE = re.compile(r"[A-Z]([A-Z])([A-Z0-9])|[A-Z0-9]*_([A-Z0-9]+)_([A-Z0-9]*)")
# Seismometers of high and of low gain, and geophones.
_VELOCITY_SENSORS = ("H", "L", "P")
# Derived, unspecified and synthesised channels may be of any quantity.
_ANY_SENSORS = ("X", "Y", "Z")
_SHORT_PERIOD = re.compile(r"[GDES][HLP][A-Z0-9]")

# Directions as other formats, and the headers of columns, spell them.
_UP = r"Z|V|U|UP|U-?D\d?|VER|VERT|VERTICAL"
_SURELY_LEVEL = r"N-?S\d?|E-?W\d?|HORIZ|HORIZONTAL|RADIAL|TRAN|TRANS|TRANSVERSE|LONGITUDINAL"
_LEVEL = rf"{_SURELY_LEVEL}|[NEXYRTL]|H[12]?|NORTH|EAST|LONG"
# Stations, too, are named after the compass. South and west show that these are such names.
_DIRECTION = rf"(?P<direction>{_UP}|{_LEVEL}|S|W|SOUTH|WEST)"
_DIRECTION_LAST = re.compile(rf"(?P<sensor>.*?)[\W_]*(?<![A-Z]){_DIRECTION}\W?")
_DIRECTION_FIRST = re.compile(rf"{_DIRECTION}(?![A-Z])[\W_]*(?P<sensor>.*)")
_LEVEL_PAIRS = ({"N", "E"}, {"X", "Y"}, {"R", "T"}, {"L", "T"}, {"H1", "H2"}, {"NORTH", "EAST"})
_OTHER_QUANTITY = r"ACC|ACCEL\w*|DISP|DISPLACEMENT|MICL?|MICROPHONE|PRESSURE|TEMP|TEMPERATURE|BATTERY"

_CLIPPED_RUN = 3
# The step onto a clipped crest, against its height and the digitiser's own step. A smooth crest that only
# rounding has flattened is entered far more gently.
_CLIPPED_SHARE, _CLIPPED_COUNTS = 0.01, 10
# Anti-alias filters spread any real pulse over several samples.
_SPIKE_OVER_NEIGHBOURS = 30.0
# A logger that loses its signal often writes one value until it returns.
_STUCK_S = 0.5

# "numbered" is a SEED orientation that only a dip can explain, such as 1, 2, 3 or U, V, W.
Direction = Literal["up", "level", "numbered"]


def vertical_velocity(segments: Sequence[Segment], stations: Stations, dropped: Dropped) -> list[Segment]:
    """Return the segments of vertical velocity, and add the others to `dropped`.

    A horizontal channel is left out without a warning.
    """
    reasons = [reason_against(segment, stations) for segment in segments]
    by_context = _level_by_name({s.name for s in segments if not s.codes.channel})
    by_context |= _level_by_sensor(segments, reasons, stations)
    kept = []
    for segment, own_reason in zip(segments, reasons, strict=True):
        if reason := by_context.get(segment.name, own_reason):
            dropped.add(segment.name, reason, quietly=reason == _HORIZONTAL)
        else:
            kept.append(segment)
    return kept


def reason_against(segment: Segment, stations: Stations) -> str | None:
    """Return why a channel's code, header or station shows it not to be vertical velocity, or None."""
    instrument, direction = _instrument_and_direction(segment.codes.channel or "")
    if instrument and instrument not in (*_VELOCITY_SENSORS, *_ANY_SENSORS):
        return _OTHER_SENSOR
    if direction == "level":
        return _HORIZONTAL
    listed = segment.listed_in(stations)
    if instrument in _ANY_SENSORS and not (listed.from_stationxml and listed.sensitivity):
        return _OTHER_SENSOR
    if (dip_deg := _dip_deg(segment, stations)) is None:
        return _UNORIENTED if direction == "numbered" else None
    if abs(abs(dip_deg) - 90) <= _MOST_TILT_DEG:
        return None
    return _CONTRADICTORY if direction == "up" else _HORIZONTAL


def _dip_deg(segment: Segment, stations: Stations) -> float | None:
    listed = segment.listed_in(stations).dip_deg
    return segment.station.dip_deg if listed is None else listed


def _instrument_and_direction(code: str) -> tuple[str | None, Direction | None]:
    if re.fullmatch(_UP, code):
        return None, "up"
    if re.fullmatch(_LEVEL, code):
        return None, "level"
    if seed := _SEED_CODE.fullmatch(code):
        instrument, orientation = seed[1] or seed[3], seed[2] or seed[4]
    elif (re.fullmatch(r"\w+[ZNE]", code) and not code[:-1].isalpha()) or re.fullmatch("[A-Z][ZNE]", code):
        # Older codes give only a band or a number before the orientation.
        instrument, orientation = None, code[-1]
    else:
        return None, None
    if orientation == "Z":
        return instrument, "up"
    return instrument, "level" if orientation in ("N", "E", "R", "T") else "numbered"


def _level_by_sensor(
    segments: Sequence[Segment], reasons: Sequence[str | None], stations: Stations
) -> dict[str, str]:
    """Return reasons by name for the channels that their sensor's others show not to be vertical."""
    sensors: dict[tuple[str | None, ...], dict[str, tuple[Segment, str | None]]] = defaultdict(dict)
    for segment, reason in zip(segments, reasons, strict=True):
        if (code := segment.codes.channel) and reason in (None, _UNORIENTED):
            band_and_instrument = code[:-1] if _instrument_and_direction(code)[0] else None
            sensors[*segment.codes[:3], band_and_instrument][segment.name] = segment, reason
    found: dict[str, str] = {}
    for channels in sensors.values():
        usable = [segment for segment, reason in channels.values() if reason is None]
        vertical = {s.name for s in usable if _instrument_and_direction(s.codes.channel or "")[1] == "up"}
        vertical = vertical or {s.name for s in usable if _dip_deg(s, stations) is not None}
        if vertical:
            found |= dict.fromkeys(channels.keys() - vertical, _HORIZONTAL)
        elif len(channels) == 3:
            found |= dict.fromkeys(channels, _UNORIENTED)
    return found


def _level_by_name(names: Collection[str]) -> dict[str, str]:
    """Return reasons by name for channels with no code: `G1_N` is horizontal beside `G1_Z` or `G1_E`."""
    texts = {name: name.upper().removesuffix(".SAC") for name in names}
    found: dict[str, str] = {}
    for pattern in (_DIRECTION_FIRST, _DIRECTION_LAST):
        sensors: dict[str, dict[str, str]] = defaultdict(dict)
        for name, text in texts.items():
            if match := pattern.fullmatch(text):
                sensors[match["sensor"]][name] = match["direction"]
        for directions in sensors.values():
            has_vertical = any(re.fullmatch(_UP, direction) for direction in directions.values())
            # X1 and Y1 may well be vertical geophones on two lines.
            if has_vertical or (pattern is _DIRECTION_LAST and set(directions.values()) in _LEVEL_PAIRS):
                found |= {name: _HORIZONTAL for name, way in directions.items() if re.fullmatch(_LEVEL, way)}
    spelled = set(texts.values())
    for name, text in texts.items():
        if re.search(rf"(?<![A-Z])({_OTHER_QUANTITY})(?![A-Z])", text):
            found[name] = _OTHER_SENSOR
        elif re.search(rf"(?<![A-Z])({_SURELY_LEVEL})(?![A-Z0-9])", text) or (
            text[-1:] in "NE123RTXY" and f"{text[:-1]}Z" in spelled
        ):
            found[name] = _HORIZONTAL
    return found


def is_short_period(code: str | None) -> bool:
    """Return whether a SEED code names a sensor whose corner period is under 10 s."""
    return _SHORT_PERIOD.fullmatch(code or "") is not None


def flaw(counts: NDArray[Any], rate_hz: float) -> str | None:
    """Return why these samples cannot be trusted, or None if they can."""
    lowest, highest = float(counts.min()), float(counts.max())
    if not np.isfinite(highest - lowest):
        return "it has gaps (missing or infinite samples)"
    if lowest == highest:
        return "it is dead (every sample is the same)"
    centre = float(np.median(counts[:: len(counts) // 10_000 + 1]))
    if any(_is_clipped(counts, rail, abs(rail - centre)) for rail in (lowest, highest)):
        return "it is clipped"
    peak = int(counts.argmax() if highest - centre > centre - lowest else counts.argmin())
    near = np.sort(np.abs(counts[max(0, peak - 5) : peak + 6].astype(np.float64) - centre))
    if len(near) > 5 and near[-1] > _SPIKE_OVER_NEIGHBOURS * near[-2] and _is_noisy(counts):
        return "it has a spike of one sample, as a faulty connection gives"
    if _is_stuck(counts, max(20, round(_STUCK_S * rate_hz))):
        return "it has a gap that was filled with one value"
    return None


def _is_clipped(counts: NDArray[Any], rail: float, reach: float) -> bool:
    at_rail = np.flatnonzero(counts == rail)
    flat = at_rail[: 1 - _CLIPPED_RUN][
        at_rail[_CLIPPED_RUN - 1 :] - at_rail[: 1 - _CLIPPED_RUN] < _CLIPPED_RUN
    ]
    if not len(flat) or not reach:
        return False
    entry = np.abs(counts[np.maximum(flat - 1, 0)].astype(np.float64) - rail).max()
    steps = np.abs(np.diff(counts[:10_000].astype(np.float64)))
    resolution = steps[steps > 0].min() if steps.any() else 0.0
    return bool(entry > max(_CLIPPED_SHARE * reach, _CLIPPED_COUNTS * resolution))


def _is_noisy(counts: NDArray[Any]) -> bool:
    """Return whether most samples differ from the one before, as in a real channel with enough gain."""
    return bool(np.mean(counts[1:] != counts[:-1]) > 0.5)


def _is_stuck(counts: NDArray[Any], length: int) -> bool:
    """Return whether a noisy channel holds one value for `length` samples, between stretches of noise."""
    frames = counts[: len(counts) // length * length].reshape(-1, length)
    still = frames.min(axis=1) == frames.max(axis=1)
    return bool(still[1:-1].any() and not still[0] and _is_noisy(frames[0]))
