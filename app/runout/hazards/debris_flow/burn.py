"""A burned basin and its storm: the inputs that both post-fire tasks share."""

import numpy as np

from runout.core.arrays import Columns
from runout.core.fields import Choice, Number
from runout.core.findings import Findings
from runout.core.target import Feature

# The flows and storms behind every post-fire model came within about three years of their fire.
FIRST_YEARS = "It holds for the first years after a fire only: the models know nothing of regrowth."

REGION = Choice(
    "region",
    ("southern_california", "southwest", "other_western_us"),
    "Where the fire burned. southwest is Arizona and New Mexico; northern and central California belong to "
    "other_western_us. Nothing here was tested outside the western United States.",
    example="southern_california",
)
RAIN_INTENSITY = Number(
    "rain_intensity_15min_mm_h",
    "mm/h",
    "The storm's peak intensity over 15 minutes: four times the depth that falls in them.",
    example=29,
    maximum=1_000,
    aliases=("i15", "peak i15"),
)
MEAN_SLOPE = Number(
    "mean_slope_deg", "deg", "Mean slope of the basin.", example=31, maximum=80, aliases=("mean basin slope",)
)
BURNED_AREA = Number(
    "burned_area_km2",
    "km2",
    "Area of the basin that burned at moderate or high severity, in a fire of the last three years or so.",
    example=1.11,
    minimum_allowed=True,
    maximum=10_000,
)
REGION_FEATURES = tuple(Feature(f"in_{label}", log=False) for label in REGION.labels)


def region_columns(columns: Columns) -> Columns:
    """A column for each region, 1 at its rows and 0 elsewhere."""
    return {
        feature.name: REGION.rows(columns, label).astype(np.float64)
        for feature, label in zip(REGION_FEATURES, REGION.labels, strict=True)
    }


def flag_outside_southern_california(columns: Columns, findings: Findings, consequence: str) -> None:
    """Both published post-fire equations were fitted there, and do not carry."""
    findings.flag_out_of_range(
        ~REGION.rows(columns, "southern_california"),
        REGION.name,
        f"This equation was fitted in southern California. Elsewhere {consequence}.",
    )
