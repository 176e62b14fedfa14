"""The two equations that the volume paper fitted to one storm in Beichuan County."""

from runout.core.fields import Array
from runout.core.ranges import Range
from runout.hazards.debris_flow.fields import BASIN_AREA, BASIN_RELIEF, CHANNEL_LENGTH

# The span of the paper's 72 gullies (its Table 2).
SURVEYED = (
    Range(BASIN_AREA.name, 0.3, 26.4),
    Range(BASIN_RELIEF.name, 0.46, 2.3),
    Range(CHANNEL_LENGTH.name, 0.66, 11.36),
)
_M3_PER_PAPER_UNIT = 1e3


def linear_volume(area_km2: Array, relief_km: Array, length_km: Array) -> Array:
    """Return the volume in m3 by the paper's equation 13. It is negative for long, narrow basins."""
    return _M3_PER_PAPER_UNIT * (14.818 + 10.334 * area_km2 + 39.329 * relief_km - 21.377 * length_km)


def power_volume(area_km2: Array, relief_km: Array, length_km: Array) -> Array:
    """Return the volume in m3 by the paper's equation 14."""
    shape: Array = area_km2**0.416174002 * relief_km**0.382748483 * length_km**0.000000029
    return _M3_PER_PAPER_UNIT * 29.275040548 * shape
