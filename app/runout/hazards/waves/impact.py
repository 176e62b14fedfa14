"""The dimensionless numbers of an impact, which every wave model reads."""

import numpy as np

from runout.core.fields import GRAVITY, Array, Columns, some
from runout.core.findings import Findings
from runout.core.target import Feature
from runout.hazards.waves import manual
from runout.hazards.waves.fields import (
    DENSITY,
    DEPTH,
    DIRECTION,
    DISTANCE,
    IMPACT_ANGLE,
    IMPACT_VELOCITY,
    IMPULSE,
    SOURCE_EXTENT,
    THICKNESS,
    VOLUME,
    WATER_BODY,
    WIDTH,
)

FROUDE = Feature("froude_number")
RELATIVE_THICKNESS = Feature("relative_thickness")
RELATIVE_MASS = Feature("relative_mass")
RELATIVE_WIDTH = Feature("relative_width")
RELATIVE_DENSITY = Feature("relative_density")
RELATIVE_DISTANCE = Feature("relative_distance")
OFF_AXIS = Feature("off_axis_deg", log=False)
# The distance over the source zone's extent, and at least 1.
REACH = Feature("distance_over_source_extent")
# What the manual's wave loses, as a logarithm, by leaving the source off its axis.
LATERAL_LOSS = Feature("lateral_loss", log=False)
SLIDE = (FROUDE, RELATIVE_THICKNESS, RELATIVE_MASS)

OBLIQUITY = "obliquity"
# The depth, times the manual's trend in what the tests seldom varied. Models learn lengths in this unit.
LENGTH_SCALE = "length_scale_m"
TIME_SCALE = "time_scale_s"

# The basin tests state neither, and the block tests no angle.
ASSUMED_RELATIVE_WIDTH = 1.5
ASSUMED_IMPACT_ANGLE_DEG = 45.0
_ASSUMED_OBLIQUITY = float(manual.obliquity(np.array(ASSUMED_IMPACT_ANGLE_DEG)))
# The first wave's height for P = 1. It grows as the root of P, so its ratio to another case's is fixed.
_ASSUMED_SOURCE = manual.basin_source(np.ones(1), ASSUMED_RELATIVE_WIDTH, _ASSUMED_OBLIQUITY).first_height


def slide_numbers(columns: Columns, volume_m3: Array) -> Columns:
    """Return the Froude number, and the slide's thickness, density and mass relative to the water's."""
    depth = columns[DEPTH.name]
    density = columns[DENSITY.name] / manual.WATER_DENSITY
    return {
        FROUDE.name: columns[IMPACT_VELOCITY.name] / np.sqrt(GRAVITY * depth),
        RELATIVE_THICKNESS.name: columns[THICKNESS.name] / depth,
        RELATIVE_DENSITY.name: density,
        RELATIVE_MASS.name: density * volume_m3 / (columns[WIDTH.name] * depth * depth),
    }


def derive_impact(columns: Columns, findings: Findings) -> Columns:
    """Derive the slide's numbers, and where the place of interest lies in its wave.

    A lake gets a channel's.
    """
    derived = slide_numbers(columns, columns[VOLUME.name])
    depth, basin = columns[DEPTH.name], WATER_BODY.rows(columns, "basin")
    width = columns[WIDTH.name] / depth
    obliquity = manual.obliquity(columns[IMPACT_ANGLE.name])
    froude, thickness, mass = (derived[feature.name] for feature in SLIDE)
    impulse = manual.impulse_product(froude, thickness, mass, obliquity)
    off_axis = np.fmax(np.abs(columns[DIRECTION.name]), 0.0)
    distance = columns[DISTANCE.name] / depth

    angle_effect = obliquity / _ASSUMED_OBLIQUITY
    extent, scale = manual.channel_extent(impulse), angle_effect**0.4
    reach, lateral_loss = np.maximum(distance / extent, 1.0), np.zeros(len(depth))
    if some(basin):
        extent = np.where(basin, manual.basin_extent(impulse, width, obliquity, off_axis), extent)
        source = manual.basin_source(np.sqrt(angle_effect), width, obliquity)
        scale = np.where(basin, source.first_height / _ASSUMED_SOURCE, scale)
        # A basin's tests tell of the source only through the gauges, so with no distance, ask about its edge.
        reach = np.where(basin, np.fmax(distance / extent, 1.0), reach)
        lateral_loss = np.where(basin & (reach > 1), manual.lateral_loss(obliquity, off_axis), 0.0)
    return derived | {
        # Density acts only through the mass. A stored model may hold a range of it, which NaN never leaves.
        RELATIVE_DENSITY.name: np.full(len(depth), np.nan),
        RELATIVE_WIDTH.name: width,
        RELATIVE_DISTANCE.name: distance,
        OFF_AXIS.name: off_axis,
        REACH.name: reach,
        LATERAL_LOSS.name: lateral_loss,
        OBLIQUITY: obliquity,
        IMPULSE.name: impulse,
        SOURCE_EXTENT.name: extent * depth,
        LENGTH_SCALE: scale * depth,
        TIME_SCALE: np.sqrt(depth / GRAVITY),
    }
