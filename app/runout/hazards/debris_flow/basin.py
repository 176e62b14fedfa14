"""The measures of a drainage basin, shared by every task that asks about one."""

from runout.core.fields import Number

# The upper limits also catch a length in metres under a header in kilometres.
BASIN_AREA = Number(
    "basin_area_km2",
    "km2",
    "Area that drains to the gully's mouth.",
    example=2.5,
    maximum=10_000,
    aliases=("catchment area", "watershed area", "drainage area"),
)
BASIN_RELIEF = Number(
    "basin_relief_km",
    "km",
    "Height of the basin's highest point above the gully's mouth.",
    example=1.6,
    maximum=9,
    aliases=("basin relative relief", "relative relief", "relief"),
)
CHANNEL_LENGTH = Number(
    "channel_length_km",
    "km",
    "Length of the main channel.",
    example=2.06,
    maximum=200,
    aliases=("main channel length",),
)
