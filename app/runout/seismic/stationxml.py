"""StationXML, for each channel's overall sensitivity and position. The rest of a response is not applied."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from runout.core.errors import TooLargeError
from runout.core.signals import Place
from runout.seismic.places import seconds_since_1970
from runout.seismic.segments import METRES_PER_SECOND, Station
from runout.seismic.stations import Entry, Stations, codes_of, stations_fault

MOST_BYTES = 16 * 2**20
_MOST_TILT_DEG = 10.0


class _WithoutEntities(TreeBuilder):
    def doctype(self, name: str, public: str, system: str) -> None:
        # Entities can only be declared in a DOCTYPE, and parsing stops at its first word.
        raise stations_fault("The XML has a DOCTYPE, which StationXML never needs. Remove it.")


def read_stationxml(content: bytes) -> Stations:
    """Every epoch of every channel."""
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"StationXML may have at most {MOST_BYTES:,} bytes. Ask for it at channel level.")
    try:
        parser = XMLParser(target=_WithoutEntities())
        parser.feed(content)
        entries = list(_entries(parser.close()))
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        raise stations_fault(f"It is not valid StationXML: {str(error)[:200]}.") from None
    if not entries:
        raise stations_fault("The XML lists no channel. StationXML is needed at channel or response level.")
    return Stations(entries)


def _entries(root: Element) -> Iterator[Entry]:
    for network in root.iterfind("{*}Network"):
        for station in network.iterfind("{*}Station"):
            for channel in station.iterfind("{*}Channel"):
                codes = [part.get("code", "") for part in (network, station, channel)]
                yield Entry(
                    codes_of(*codes, channel.get("locationCode", "")),
                    _station(channel),
                    _time(channel.get("startDate"), -math.inf),
                    _time(channel.get("endDate"), math.inf),
                )


def _station(channel: Element) -> Station:
    latitude, longitude, elevation, dip, value = (
        float(channel.findtext(f"{{*}}{path}") or math.nan)
        for path in (
            "Latitude",
            "Longitude",
            "Elevation",
            "Dip",
            "Response/{*}InstrumentSensitivity/{*}Value",
        )
    )
    if abs(latitude) > 90 or abs(longitude) > 360 or math.isinf(elevation):
        raise ValueError(f"a channel lies at latitude {latitude:g}, longitude {longitude:g}")
    place = Place(z_m=elevation, latitude=latitude, longitude=longitude)
    if abs(abs(dip) - 90) > _MOST_TILT_DEG and not channel.get("code", "").endswith("Z"):
        return Station(unusable="its dip in the StationXML is not vertical")
    if not math.isfinite(value) or not value:
        return Station(place=place)
    unit = channel.findtext("{*}Response/{*}InstrumentSensitivity/{*}InputUnits/{*}Name", "").strip().upper()
    if unit not in METRES_PER_SECOND:
        return Station(unusable=f'its sensitivity in the StationXML is per "{unit[:20]}", not per m/s')
    return Station(value / METRES_PER_SECOND[unit], place)


def _time(text: str | None, unstated: float) -> float:
    return seconds_since_1970(text) if text else unstated
