"""The inputs that describe a basin, its burn and its storm, and the outputs that follow from a volume.

The risk tasks share these fields with the debris-flow tasks.
"""

import numpy as np

from runout.core.fields import Array, Band, Category, Choice, Columns, Number, Quantity
from runout.core.findings import Findings
from runout.core.model import Outputs
from runout.core.rounding import class_limits
from runout.core.target import Feature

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

SIZE_BREAKS_M3 = class_limits((1e4, 1e5, 1e6), "higher")

VOLUME = Quantity(
    "volume_m3", "m3", "Volume of solid material that one debris flow carries out of the basin."
)
FLOW_OUTPUTS = (
    VOLUME,
    Category(
        "size_class",
        ("small", "medium", "large", "giant"),
        "Class of the volume: small below 10^4 m3, medium below 10^5, large below 10^6, then giant.",
        classify=lambda outputs: size_class(outputs[VOLUME.name]),
        sentences=(
            "A small debris flow: the best estimate is below 10,000 m3.",
            "A medium debris flow: the best estimate is between 10,000 and 100,000 m3.",
            "A large debris flow: the best estimate is between 100,000 and 1,000,000 m3.",
            "A giant debris flow: the best estimate is 1,000,000 m3 or more.",
        ),
    ),
    Quantity(
        "peak_discharge_m3_s",
        "m3/s",
        "Peak discharge of a granular flow of that volume (Rickenmann 1999); muddy flows run several times "
        "lower. An order of magnitude only: the relation's scatter is not known, so its bounds are null.",
        compute=lambda outputs: peak_discharge(outputs[VOLUME.name]),
    ),
    Quantity(
        "inundated_area_m2",
        "m2",
        "Area that a flow of that volume covers (Griswold and Iverson 2008). "
        "An order of magnitude only: the relation's scatter is not known, so its bounds are null.",
        compute=lambda outputs: inundated_area(outputs[VOLUME.name]),
    ),
)


def region_columns(columns: Columns) -> Columns:
    """Return an indicator column for each region: 1 for the rows in that region, and 0 elsewhere."""
    return {
        feature.name: REGION.rows(columns, label).astype(np.float64)
        for feature, label in zip(REGION_FEATURES, REGION.labels, strict=True)
    }


def flag_outside_southern_california(columns: Columns, findings: Findings, consequence: str) -> None:
    """Flag the rows outside southern California, where both published post-fire equations were fitted."""
    findings.flag_out_of_range(
        ~REGION.rows(columns, "southern_california"),
        REGION.name,
        f"This equation was fitted in southern California. Elsewhere {consequence}.",
    )


def peak_discharge(volume_m3: Array) -> Array:
    """Return the peak discharge of a granular flow in m3/s (Rickenmann 1999)."""
    return 0.1 * volume_m3 ** (5 / 6)


def inundated_area(volume_m3: Array) -> Array:
    """Return the area that a flow covers in m2 (Griswold and Iverson 2008)."""
    return 20 * volume_m3 ** (2 / 3)


def size_class(volume_m3: Array) -> Array:
    """Return the code of each volume's size class. A volume on a break takes the higher class."""
    return np.searchsorted(SIZE_BREAKS_M3, volume_m3, side="right").astype(np.float64)


def flow_outputs(volume: Band) -> Outputs:
    """Return every output of a volume task, given the volume.

    Discharge and area get no bounds: the volume's alone would leave out the scatter of their own relations.
    """
    return {
        "volume_m3": volume,
        "size_class": size_class(volume.value),
        "peak_discharge_m3_s": peak_discharge(volume.value),
        "inundated_area_m2": inundated_area(volume.value),
    }
