"""The headers of published tables and of Chinese surveys. They count only where no field's own name does."""

from collections.abc import Mapping
from typing import NamedTuple


class Published(NamedTuple):
    """One table's headers.

    Attributes:
        marks: Headers that must all stand in the row. A bare symbol, such as H, means nothing without them.
        columns: By header, the field that it holds and its unit. A task reads only the fields that it has.
    """

    marks: tuple[str, ...]
    columns: Mapping[str, tuple[str, str]]


_SITE = ("site_id", "")

PUBLISHED = (
    # The USGS inventory of post-fire volumes, doi:10.5066/P13EZSWW. AreaBurned_km2 includes low severity.
    Published(
        (),
        {
            "WatershedID": _SITE,
            "DepositLatitude": ("latitude", "deg"),
            "DepositLongitude": ("longitude", "deg"),
            "Area_km2": ("basin_area_km2", "km2"),
            "AreaModHigh_km2": ("burned_area_km2", "km2"),
        },
    ),
    # Staley et al. 2016, USGS Open-File Report 2016-1106.
    Published(
        (),
        {
            "Fire_SegID": _SITE,
            "ContributingArea_km2": ("basin_area_km2", "km2"),
            "dNBR/1000": ("mean_dnbr", "1000"),
            "Response": ("debris_flow", ""),
        },
    ),
    # Fernandez Sirgo 2025, storms on burned basins of the south-western United States.
    Published(
        (), {"BasinName": _SITE, "s23MH": ("steep_burned_fraction", "1"), "mdNBR/1000": ("mean_dnbr", "1000")}
    ),
    # Huang et al. 2020, doi:10.1016/j.geomorph.2020.107333.
    Published(
        ("A_km2", "H_m", "L_km", "V_landslide_1e4m3"),
        {
            "No": _SITE,
            "A_km2": ("basin_area_km2", "km2"),
            "H_m": ("basin_relief_km", "m"),
            "L_km": ("channel_length_km", "km"),
            "V_landslide_1e4m3": ("landslide_deposit_m3", "10^4 m3"),
            "V0_1e4m3": ("volume_m3", "10^4 m3"),
        },
    ),
    # Lee et al. 2021, doi:10.1016/j.enggeo.2020.105979.
    Published(
        ("Aw_m2", "Rw_m", "Lc_m"),
        {
            "Aw_m2": ("basin_area_km2", "m2"),
            "Rw_m": ("basin_relief_km", "m"),
            "Lc_m": ("channel_length_km", "m"),
            "V_m3": ("volume_m3", "m3"),
        },
    ),
    # The USGS Exotic Seismic Events Catalog, doi:10.5066/F7251H3W. Its headers name no units.
    Published(
        ("eventid", "volume", "volumeLow", "volumeHigh", "h", "l"),
        {"volume": ("slide_volume_m3", "m3"), "h": ("drop_height_m", "m"), "l": ("runout_m", "m")},
    ),
    # Compilations of landslides' mobility write H for the drop and L for the runout.
    Published(
        ("event", "volume_m3", "H_m", "L_m"),
        {"event": _SITE, "H_m": ("drop_height_m", "m"), "L_m": ("runout_m", "m")},
    ),
)

# These are names like any alias, so a unit follows them.
OTHER_NAMES = {
    "site_id": ("沟名", "沟道名称", "编号", "feature id"),
    "basin_area_km2": ("流域面积",),
    "basin_relief_km": ("相对高差", "流域高差", "流域相对高差"),
    "channel_length_km": ("主沟长度", "主沟长"),
    "landslide_deposit_m3": ("物源量",),
    "latitude": ("纬度", "gps lat", "gps latitude", "decimal latitude", "site latitude", "site lat"),
    "longitude": (
        *("经度", "gps lon", "gps long", "gps lng", "gps longitude"),
        *("decimal longitude", "site longitude", "site lon"),
    ),
}
