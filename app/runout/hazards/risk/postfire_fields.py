"""The inputs and outputs of `risk-grade-postfire`, and how M1 reads them."""

import numpy as np

from runout.core.arrays import Array, Columns
from runout.core.fields import DIMENSIONLESS, Category, Number, Quantity
from runout.hazards.debris_flow.burn import FIRST_YEARS, RAIN_INTENSITY
from runout.hazards.debris_flow.flow import VOLUME
from runout.hazards.risk import staley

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
    """The USGS combined class. Its likelihood is always M1's, with which it was defined."""
    return staley.hazard_class(staley_likelihood(columns), volume_m3)


def warned_class(columns: Columns, volume_m3: Array, warn: Array) -> Array:
    """The USGS class, raised from low to moderate where the storm calls for a warning."""
    return np.maximum(usgs_class(columns, volume_m3), warn * HAZARD_CLASS.labels.index("moderate"))


def staley_likelihood(columns: Columns) -> Array:
    """M1's probability, from the task's inputs."""
    return staley.likelihood(columns[RAIN_INTENSITY.name], staley_susceptibility(columns))


def staley_susceptibility(columns: Columns) -> Array:
    """M1's log odds for each mm of rain, from the task's inputs."""
    return staley.susceptibility(*(columns[field.name] for field in BURN))
