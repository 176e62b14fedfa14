"""The ten indicators of a gully. Their aliases are the headers of the risk paper's Table 3."""

from dataclasses import replace

from runout.core.fields import DIMENSIONLESS, Number
from runout.hazards.debris_flow.basin import BASIN_AREA, BASIN_RELIEF, CHANNEL_LENGTH


def _printed(field: Number, header: str, symbol: str) -> Number:
    """The field, also known by its printed header, with or without the symbol after it."""
    aliases = (*field.aliases, header.lower(), f"{header} {symbol}".lower())
    return replace(field, aliases=tuple(dict.fromkeys(aliases)))


MAX_OUTFLOW = Number(
    "max_outflow_m3",
    "m3",
    "Volume of the largest single debris flow that the gully has given.",
    example=120_000,
    minimum_allowed=True,
    maximum=1e10,
)
_FREQUENCY = Number(
    "events_per_century",
    DIMENSIONLESS,
    "Debris flows in a hundred years.",
    example=15,
    minimum_allowed=True,
    maximum=10_000,
)
_DRAINAGE_DENSITY = Number(
    "drainage_density_km_km2",
    "km/km2",
    "Total length of the basin's channels over its area.",
    example=8.2,
    maximum=500,
    aliases=("drainage density",),
)
_SINUOSITY = Number(
    "channel_sinuosity",
    DIMENSIONLESS,
    "Length of the main channel over the straight line between its ends.",
    example=1.25,
    minimum=1,
    minimum_allowed=True,
    maximum=10,
)
_SEDIMENT_SUPPLY = Number(
    "sediment_supply_ratio",
    DIMENSIONLESS,
    "Share of the main channel's length along which loose sediment enters it, from 0 to 1.",
    example=0.48,
    minimum_allowed=True,
    maximum=1,
)
_DAILY_RAIN = Number(
    "max_daily_rain_mm",
    "mm",
    "Largest rainfall in 24 hours.",
    example=110,
    maximum=2_000,
)
_POPULATION = Number(
    "population_per_km2",
    "1/km2",
    "People who live in the basin, over its area. It carries only 3% of the bundled index's weight.",
    example=60,
    minimum_allowed=True,
    maximum=100_000,
)

INDICATORS = (
    _printed(MAX_OUTFLOW, "Maximum outflow of a debris flow", "C1"),
    _printed(_FREQUENCY, "Frequency of debris flow", "C2"),
    _printed(BASIN_AREA, "Drainage area", "C3"),
    _printed(CHANNEL_LENGTH, "Main trench bed length", "C4"),
    _printed(BASIN_RELIEF, "Maximum relative height difference in basin", "C5"),
    _printed(_DRAINAGE_DENSITY, "Watershed cut density", "C6"),
    _printed(_SINUOSITY, "Bending coefficient of main trench bed", "C7"),
    _printed(_SEDIMENT_SUPPLY, "Sediment recharge length ratio", "C8"),
    _printed(_DAILY_RAIN, "Maximum daily rainfall", "C9"),
    _printed(_POPULATION, "Population density in the basin", "C10"),
)
NAMES = tuple(field.name for field in INDICATORS)
GRADES = ("slight", "low", "medium", "high", "extreme")
PROBABILITIES = tuple(f"probability_{grade}" for grade in GRADES)
