"""The inputs and outputs of the two risk tasks.

`risk-grade` reads ten indicators of a gully, whose aliases are the headers of the risk paper's Table 3.
`risk-grade-postfire` reads a basin's burn and soil, which the last functions here pass to the USGS model M1.
"""

from dataclasses import replace

import numpy as np

from runout.core.fields import DIMENSIONLESS, Array, Category, Columns, Number, Quantity
from runout.hazards.debris_flow.fields import (
    BASIN_AREA,
    BASIN_RELIEF,
    CHANNEL_LENGTH,
    FIRST_YEARS,
    RAIN_INTENSITY,
    VOLUME,
)
from runout.hazards.risk import staley


def _printed(field: Number, header: str, symbol: str) -> Number:
    """Return an indicator, which may be unknown. The paper's header is an alias, with its symbol or not."""
    aliases = (*field.aliases, header.lower(), f"{header} {symbol}".lower())
    return replace(field, required=False, expected=True, aliases=tuple(dict.fromkeys(aliases)))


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


STEEP_BURNED = Number(
    "steep_burned_fraction",
    DIMENSIONLESS,
    "Share of the basin, from 0 to 1, both burned at moderate or high severity and steeper than 23 degrees.",
    example=0.55,
    minimum_allowed=True,
    maximum=1,
    aliases=("prophm23",),
)
MEAN_DNBR = Number(
    "mean_dnbr",
    DIMENSIONLESS,
    "Mean differenced normalised burn ratio of the basin, on its scale of about 0 to 1000.",
    example=420,
    minimum=-500,
    maximum=2000,
)
SOIL_KF = Number(
    "soil_kf",
    DIMENSIONLESS,
    "Mean erodibility of the soil's fine fraction: the KF factor of the US soil surveys.",
    example=0.24,
    minimum_allowed=True,
    maximum=1,
    aliases=("kf", "kf factor"),
)
BURN = (STEEP_BURNED, MEAN_DNBR, SOIL_KF)

PROBABILITY = Quantity(
    "debris_flow_probability",
    DIMENSIONLESS,
    f"Probability that the storm sets off a flow. {FIRST_YEARS}",
    interval=False,
    is_probability=True,
)
THRESHOLD = Quantity(
    "threshold_intensity_mm_h",
    "mm/h",
    f"Peak 15-minute intensity at which to warn. Null if no storm would reach it. {FIRST_YEARS}",
    interval=False,
    optional=True,
)
WARN = Category(
    "warn",
    ("no", "yes"),
    f"Whether the storm calls for a warning: yes when its rain reaches the threshold. {FIRST_YEARS}",
    sentences=(
        "No warning: rain of {rain_intensity_15min_mm_h} is below this basin's threshold.",
        "Warn: rain of {rain_intensity_15min_mm_h} reaches this basin's threshold.",
    ),
)
HAZARD_CLASS = Category(
    "hazard_class",
    ("low", "moderate", "high"),
    "The USGS combined class, from the likelihood of staley and volume_m3, and at least moderate in a storm "
    f"that calls for a warning. Null without the basin's inputs. {FIRST_YEARS}",
    optional=True,
    classify=lambda columns: warned_class(columns, columns[VOLUME.name], columns[WARN.name]),
)


def usgs_class(columns: Columns, volume_m3: Array) -> Array:
    """Return the USGS combined hazard class. It always uses M1's likelihood, with which it was defined."""
    return staley.hazard_class(staley_likelihood(columns), volume_m3)


def warned_class(columns: Columns, volume_m3: Array, warn: Array) -> Array:
    """Return the USGS class, raised from low to moderate where the storm calls for a warning."""
    return np.maximum(usgs_class(columns, volume_m3), warn * HAZARD_CLASS.labels.index("moderate"))


def staley_likelihood(columns: Columns) -> Array:
    """Return M1's probability of a debris flow for the task's input columns."""
    return staley.likelihood(columns[RAIN_INTENSITY.name], staley_susceptibility(columns))


def staley_susceptibility(columns: Columns) -> Array:
    """Return M1's log odds per mm of rain for the task's input columns."""
    return staley.susceptibility(*(columns[field.name] for field in BURN))
