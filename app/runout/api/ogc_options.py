"""The query parameters of OGC API Features."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from runout.api.options import Label, QueryOptions
from runout.api.times import Interval
from runout.store.cells import Box

MAX_LIMIT = 5000


def cursor_at(cell: int, site_id: str) -> str:
    """Safe in a URL as it is: some GIS tools decode a link before they follow it."""
    return urlsafe_b64encode(cell.to_bytes(8, signed=True) + site_id.encode()).decode().rstrip("=")


def _read_cursor(text: str) -> tuple[int, str]:
    try:
        packed = urlsafe_b64decode(text + "==")
        if len(packed) > 8 and b"\0" not in packed[8:]:
            return int.from_bytes(packed[:8], signed=True), packed[8:].decode()
    except ValueError:
        pass
    raise ValueError("Take it from the link to the next page")


def _read_box(text: str) -> Box:
    try:
        numbers = [float(number) for number in text.split(",")]
        # A box may come with heights, which no site has.
        west, south, east, north = numbers[:2] + numbers[3:5] if len(numbers) == 6 else numbers
    except ValueError:
        raise ValueError("Write west,south,east,north in degrees") from None
    # A web map that is zoomed far out asks for more than the globe has.
    if not all(abs(number) <= 3600 for number in (west, south, east, north)) or south > 90 or north < -90:
        raise ValueError("Write west,south,east,north in degrees of WGS84, longitude first")
    if south > north:
        raise ValueError("Its south lies north of its north")
    if east - west >= 360:
        west, east = -180, 180
    west, east = (side if abs(side) <= 180 else (side + 180) % 360 - 180 for side in (west, east))
    return Box(west, south, east, north)


_BOX = {"type": "array", "items": {"type": "number"}, "minItems": 4, "maxItems": 6}


class LayerOptions(QueryOptions):
    """What every route under /ogc takes."""

    scenario: Label | None = Field(None, description="Maps the what-ifs of this name, and nothing else.")
    f: Literal["json", "geojson"] | None = Field(None, description="GIS tools send it. It changes nothing.")


class ItemOptions(LayerOptions):
    bbox: Annotated[Box, BeforeValidator(_read_box), WithJsonSchema(_BOX)] | None = Field(
        None, description="West, south, east and north. A west above east crosses the antimeridian."
    )
    datetime: Interval | None = Field(
        None, description="When the latest result was asked for: a day, a time, or start/end with .. if open."
    )
    # The standard has a larger limit lowered, not refused.
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_LIMIT))] = Field(
        1000, description=f"The most features on a page. More than {MAX_LIMIT} counts as {MAX_LIMIT}."
    )
    cursor: (
        Annotated[tuple[int, str], BeforeValidator(_read_cursor), WithJsonSchema({"type": "string"})] | None
    ) = Field(None, description="From the link to the next page.")
