"""The query parameters of OGC API Features."""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema, field_validator

from runout.api.options import Label, QueryOptions
from runout.api.times import Interval
from runout.service.layers import Cursor
from runout.store.layers import Box

MAX_LIMIT = 5000
_MAX_OFFSET = 2**31 - 1
# The count of matches and a longitude. The site's id follows them.
_CURSOR = struct.Struct(">Id")


def cursor_text(cursor: Cursor) -> str:
    """Safe in a URL as it is: some GIS tools decode a link before they follow it."""
    longitude, site_id = cursor.after
    return urlsafe_b64encode(_CURSOR.pack(cursor.matched, longitude) + site_id.encode()).decode().rstrip("=")


def _read_cursor(text: str) -> Cursor:
    try:
        packed = urlsafe_b64decode(text + "==")
        (matched, longitude), site_id = _CURSOR.unpack_from(packed), packed[_CURSOR.size :].decode()
        if abs(longitude) <= 180 and site_id and "\0" not in site_id:
            return Cursor((longitude, site_id), matched)
    except (ValueError, struct.error):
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
        None, description="Of the latest result or refusal: a day, a time, or start/end with .. if open."
    )
    # The standard has a larger limit lowered, not refused.
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_LIMIT))] = Field(
        1000, description=f"The most features on a page. More than {MAX_LIMIT} counts as {MAX_LIMIT}."
    )
    cursor: Annotated[Cursor, BeforeValidator(_read_cursor), WithJsonSchema({"type": "string"})] | None = (
        Field(None, description="From the link to the next page.")
    )
    offset: int = Field(0, ge=0, le=_MAX_OFFSET, description="How many features to skip.")
    startindex: int = Field(0, ge=0, le=_MAX_OFFSET, description="Another name for `offset`.")

    @field_validator("startindex")
    @classmethod
    def _check_one_offset(cls, startindex: int, info: ValidationInfo) -> int:
        if startindex and info.data.get("offset") not in (None, 0, startindex):
            raise ValueError("It is another name for offset. Give one of them")
        return startindex
