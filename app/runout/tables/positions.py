"""Survey coordinates in a projected system, as WGS84."""

import re

import numpy as np

from runout.core.arrays import Array, Columns
from runout.core.fields import LATITUDE, LONGITUDE, Number
from runout.core.findings import Findings
from runout.tables.options import refusal

EASTING, NORTHING = "easting", "northing"
# A zone is often used somewhat beyond its edge. Swapped columns land much further away.
_MARGIN_DEG = 3.0


class Projection:
    """`x` and `y` are not taken for its columns: in Swiss, German and Chinese surveys x points north."""

    def __init__(self, code: str) -> None:
        import pyproj

        # A PROJ string could name files on the server.
        if not (parts := re.fullmatch(r"(?:([A-Za-z]+):)?([0-9]{1,9})", code.strip())):
            raise refusal("invalid", "crs", f'"{code}" is not a code such as EPSG:2056.')
        try:
            crs = pyproj.CRS.from_authority((parts[1] or "EPSG").upper(), parts[2])
            self._transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError:
            raise refusal("invalid", "crs", f'"{code}" is not a known coordinate system.') from None
        if not crs.is_projected:
            message = f"{crs.name} is not projected. Latitude and longitude in WGS84 need no crs."
            raise refusal("invalid", "crs", message)
        self.name, self._area = crs.name, crs.area_of_use
        unit = "m" if crs.axis_info[0].unit_name == "metre" else "ft"
        self.fields = tuple(
            Number(name, unit, "", example=None, minimum=-1e9, maximum=1e9) for name in (EASTING, NORTHING)
        )

    def locate(self, easting: Array, northing: Array, findings: Findings) -> Columns:
        """Latitude and longitude, NaN for a row with no position."""
        no_easting, no_northing = np.isnan(easting), np.isnan(northing)
        message = "A position needs both easting and northing."
        findings.refuse(no_easting & ~no_northing & ~findings.refused, "missing", EASTING, message)
        findings.refuse(no_northing & ~no_easting & ~findings.refused, "missing", NORTHING, message)
        longitude, latitude = np.nan_to_num(
            self._transformer.transform(easting, northing), nan=999, posinf=999
        )
        west, south, east, north = self._area.bounds if self._area else (-180, -90, 180, 90)
        inside = (latitude >= south - _MARGIN_DEG) & (latitude <= north + _MARGIN_DEG)
        inside &= (longitude - west + _MARGIN_DEG) % 360 <= ((east - west) % 360 or 360) + 2 * _MARGIN_DEG
        message = f"{{}} and its northing lie outside {self.name}. Are they swapped, or in another system?"
        findings.refuse(~inside & ~no_easting & ~no_northing, "impossible", EASTING, message, easting)
        return {
            LATITUDE.name: np.where(inside, latitude, np.nan),
            LONGITUDE.name: np.where(inside, longitude, np.nan),
        }
