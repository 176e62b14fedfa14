"""Converts positions to WGS84 degrees, from minutes and seconds, a projected system or a geometry."""

import re

import numpy as np
import polars as pl

from runout.core.errors import refusal
from runout.core.fields import LATITUDE, LONGITUDE, Array, Columns, Number
from runout.core.findings import Findings
from runout.tables.grid import IS_POINT, X, Y
from runout.tables.options import how_to_set, quoted
from runout.tables.units import HEMISPHERES, hemispheres

EASTING, NORTHING = "easting", "northing"
# A zone is often used somewhat beyond its edge. Swapped columns land much further away.
_MARGIN_DEG = 3.0
# About 100 m, which is more than rounding or another datum explains.
_SAME_PLACE_DEG = 0.001
_LETTERS = {name: side for side, names in HEMISPHERES.items() for name in names}
_SIDE = "|".join(sorted(_LETTERS, key=len, reverse=True))
_PART = r"[0-9]{1,3}(?:\.[0-9]+)?"
_DEGREES = (
    rf"^(?<before>{_SIDE})?\s*(?<sign>[+-])?(?<degrees>{_PART})"
    rf"(?:(?:\s*[°:]\s*|\s+)(?<minutes>{_PART})"
    rf"""(?:(?:\s*[':]\s*|\s+)(?<seconds>{_PART})\s*(?:"|'')?|\s*')?|\s*°)?\s*(?<after>{_SIDE})?$"""
)
_MARKS = {
    **dict.fromkeys(["\u00ba", "\u02da", "度", "deg"], "°"),
    **dict.fromkeys("\u2032\u2019\u2018\u00b4\uff07分", "'"),
    **dict.fromkeys("\u2033\u201d\u201c\uff02秒", '"'),
    **{",": ".", "\u2212": "-"},
}


def read_degrees(field: Number, cells: pl.Series, header_sign: float) -> pl.Series:
    """Parse cells such as 31°49'48"N, N 31 49.8 and 31.83S as degrees, with null for a faulty one.

    `header_sign` is negative if the header names the south or the west. That hemisphere is then returned as
    positive, since the caller applies the header's sign.
    """
    positive, negative = list(hemispheres(field))
    # Beside a small d and m, a capital S is for south.
    text = cells.str.strip_chars().str.replace(r"(\dm\s*[\d.,]+)S$", "${1}sS")
    text = text.str.to_lowercase().str.replace_many(_MARKS)
    # In 31d49m48s the s is for seconds, and not for south.
    text = text.str.replace(r"(\d)(?:d\s*([\d.]+)m\s*([\d.]+)s|-(\d+)-([\d.]+))", "${1}°${2}${4}'${3}${5}")
    degrees, minutes, seconds = (pl.col(name).cast(pl.Float64) for name in ("degrees", "minutes", "seconds"))
    side = pl.coalesce("before", "after").replace_strict(_LETTERS, default=None, return_dtype=pl.String)
    is_minus = pl.col("sign").eq_missing("-")
    faults = (
        (minutes >= 60) | (seconds >= 60),
        (degrees % 1 > 0) & minutes.is_not_null(),
        (minutes % 1 > 0) & seconds.is_not_null(),
        pl.col("before").is_not_null() & pl.col("after").is_not_null(),
        # A minus beside a letter could repeat it or reverse it.
        is_minus & side.is_not_null(),
        ~side.is_in([negative] if header_sign < 0 else [positive, negative]),
    )
    size = (degrees + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600).round(10)
    signed = pl.when(is_minus | (side.eq_missing(negative) & (header_sign > 0))).then(-size).otherwise(size)
    is_sound = ~pl.any_horizontal(faults).fill_null(False)
    return (
        text.str.extract_groups(_DEGREES).struct.unnest().select(pl.when(is_sound).then(signed)).to_series()
    )


class Projection:
    """A coordinate system, given by a code such as EPSG:2056, and its conversion to WGS84.

    Its columns are easting and northing, never `x` and `y`: in Swiss, German and Chinese surveys x points
    north.
    """

    def __init__(self, code: str, *, of_geometry: bool = False) -> None:
        import pyproj

        # A PROJ string could name files on the server.
        if not (parts := re.fullmatch(r"(?:([A-Za-z]+):)?([0-9]{1,9}|CRS[0-9]{2}h?)", code.strip())):
            raise refusal("invalid", "crs", f"{quoted(code)} is not a code such as EPSG:2056.")
        try:
            crs = pyproj.CRS.from_authority((parts[1] or "EPSG").upper(), parts[2])
            self._transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError:
            raise refusal("invalid", "crs", f"{quoted(code)} is not a known coordinate system.") from None
        if not (crs.is_projected or (of_geometry and crs.is_geographic)):
            message = f"{crs.name} is not projected. Latitude and longitude in WGS84 need no crs."
            raise refusal("invalid", "crs", message)
        self.crs, self.name, self._area = crs, crs.name, crs.area_of_use
        unit = "m" if crs.axis_info[0].unit_name == "metre" else "ft"
        self.fields = tuple(
            Number(name, unit, "", example=None, minimum=-1e9, maximum=1e9) for name in (EASTING, NORTHING)
        )

    def locate(self, easting: Array, northing: Array, findings: Findings) -> Columns:
        """Return latitude and longitude, and refuse half a position or one outside the system."""
        no_easting, no_northing = np.isnan(easting), np.isnan(northing)
        message = "A position needs both easting and northing."
        findings.refuse(no_easting & ~no_northing & ~findings.refused, "missing", EASTING, message)
        findings.refuse(no_northing & ~no_easting & ~findings.refused, "missing", NORTHING, message)
        position = self.in_degrees(easting, northing)
        outside = np.isnan(position[LATITUDE.name]) & ~no_easting & ~no_northing
        message = f"{{}} and its northing lie outside {self.name}. Are they swapped, or in another system?"
        findings.refuse(outside, "impossible", EASTING, message, easting)
        return position

    def in_degrees(self, x: Array, y: Array) -> Columns:
        """Return latitude and longitude, with NaN for a point outside the system's area."""
        longitude, latitude = np.nan_to_num(
            self._transformer.transform(x, y), nan=999, posinf=999, neginf=999
        )
        west, south, east, north = self._area.bounds if self._area else (-180, -90, 180, 90)
        inside = (latitude >= south - _MARGIN_DEG) & (latitude <= north + _MARGIN_DEG)
        inside &= (longitude - west + _MARGIN_DEG) % 360 <= ((east - west) % 360 or 360) + 2 * _MARGIN_DEG
        inside &= (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180)
        return {
            LATITUDE.name: np.where(inside, latitude, np.nan),
            LONGITUDE.name: np.where(inside, longitude, np.nan),
        }


class Geometry:
    """Places rows by their geometry. Its system is the one that the file or the caller states, or WGS84."""

    def __init__(self, stated: str | None, given: str | None) -> None:
        systems = [Projection(code, of_geometry=True) for code in (stated, given) if code]
        if len({system.name for system in systems}) > 1:
            raise refusal(
                "invalid", "crs", f"The file states that it is in {systems[0].name}. Leave this out."
            )
        self._system = systems[0] if systems else Projection("EPSG:4326", of_geometry=True)

    def locate(self, block: pl.DataFrame, columns: Columns, findings: Findings) -> Columns:
        """Return latitude and longitude. A row's own columns come first: they may hold an outlet."""
        x, y = block[X].to_numpy(), block[Y].to_numpy()
        drawn = self._system.in_degrees(x, y)
        own = {name: columns.get(name, np.full(len(x), np.nan)) for name in drawn}
        is_open = np.isnan(own[LATITUDE.name]) & np.isnan(own[LONGITUDE.name])
        findings.refuse(
            is_open & np.isinf(x), "unreadable", "geometry", "It is not a point, a line or a polygon."
        )
        message = (
            f"It lies outside {self._system.name}. Are its coordinates swapped, or in another system? "
            f"Name that with {how_to_set('crs', 'EPSG:CODE')}."
        )
        findings.refuse(
            is_open & np.isfinite(x) & np.isnan(drawn[LATITUDE.name]), "impossible", "geometry", message
        )
        apart = np.hypot(*(own[name] - drawn[name] for name in drawn)) > _SAME_PLACE_DEG
        message = "The site is placed by its latitude and longitude, which differ from its geometry."
        findings.warn(apart & block[IS_POINT].to_numpy(), "two_positions", LATITUDE.name, message)
        return {name: np.where(is_open, drawn[name], own[name]) for name in drawn}
