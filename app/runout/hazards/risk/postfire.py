"""The task `risk-grade-postfire`: whether a storm sets off a debris flow in a burned basin."""

from dataclasses import replace

import numpy as np

from runout.core.fields import Array, Band, Columns, some
from runout.core.findings import Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Domain, Equation, Outputs, Query
from runout.core.ranges import Range, RangeCheck
from runout.core.rounding import significant
from runout.core.target import Feature, Target, Trigger
from runout.core.task import FromTerrain, Task, Trend
from runout.hazards.debris_flow.fields import (
    BASIN_AREA,
    BURNED_AREA,
    FIRST_YEARS,
    RAIN_INTENSITY,
    REGION,
    REGION_FEATURES,
    VOLUME,
    flag_outside_southern_california,
    region_columns,
)
from runout.hazards.debris_flow.gartner import GARTNER
from runout.hazards.debris_flow.tasks import BURNED_BASIN, POSTFIRE_MAX_CELL_M, POSTFIRE_VOLUME_TASK
from runout.hazards.risk import staley
from runout.hazards.risk.fields import (
    BURN,
    HAZARD_CLASS,
    MEAN_DNBR,
    PROBABILITY,
    SOIL_KF,
    STEEP_BURNED,
    THRESHOLD,
    WARN,
    staley_likelihood,
    staley_susceptibility,
    usgs_class,
    warned_class,
)

# A ratio that was not multiplied by 1000 is at most this.
UNSCALED_DNBR = 2
# With more than this share badly burned, no basin's mean dNBR is that small.
_CLEARLY_BURNED = 0.05
# By this share of a basin, two maps of its burn may disagree.
_MAP_MISMATCH = 0.1
# Keeps the logarithm of an untouched basin's susceptibility finite.
_LEAST_SUSCEPTIBILITY = 0.02

SUSCEPTIBILITY = Feature("susceptibility")
OCCURRENCE = Target(
    "debris_flow",
    (
        Feature(RAIN_INTENSITY.name),
        SUSCEPTIBILITY,
        *(Feature(field.name, log=False) for field in BURN),
        *REGION_FEATURES,
    ),
    classes=("no", "yes"),
    trigger=Trigger(RAIN_INTENSITY.name, steps=(4, 8, 12, 18, 27, 40, 60, 100), by=REGION.name),
)


def _derive(columns: Columns, findings: Findings) -> Columns:
    dnbr, share = columns[MEAN_DNBR.name], columns[BURNED_AREA.name] / columns[BASIN_AREA.name]
    if (tiny := (dnbr > 0) & (dnbr <= UNSCALED_DNBR)).any():
        remedy = "If it is a plain ratio or dNBR/1000, multiply it by 1000."
        burned = tiny & (np.fmax(columns[STEEP_BURNED.name], share) > _CLEARLY_BURNED)
        message = (
            f"{{}} means no burn, but {STEEP_BURNED.name} or {BURNED_AREA.name} says otherwise. {remedy}"
        )
        findings.refuse(burned, "impossible", MEAN_DNBR.name, message, dnbr)
        findings.warn(
            tiny, "check_unit", MEAN_DNBR.name, f"A mean_dnbr of {{}} means no burn. {remedy}", dnbr
        )
    message = (
        f"{BURNED_AREA.name} is {{}} of the basin, less than {STEEP_BURNED.name}, which is a part of it. "
        "Check both: the volume or the probability is wrong."
    )
    contradictory = columns[STEEP_BURNED.name] > share + _MAP_MISMATCH
    findings.flag_out_of_range(contradictory, BURNED_AREA.name, message, share)
    return {
        SUSCEPTIBILITY.name: staley_susceptibility(columns) + _LEAST_SUSCEPTIBILITY,
        **region_columns(columns),
    }


def _warning(query: Query, threshold: Array) -> dict[str, Array]:
    """Return the warning threshold, and whether the storm reaches it.

    A trained model has no threshold (NaN) in a region where it saw no flow. That is no evidence of safety,
    so M1's threshold decides the warning there.
    """
    columns, deciding = query.columns, threshold
    if some(unknown := np.isnan(threshold)):
        deciding = np.where(unknown, staley.even_odds_intensity(staley_susceptibility(columns)), threshold)
        message = "This model has no warning level here, so warn follows the threshold of staley."
        query.findings.warn(unknown, "no_threshold", None, message)
    unreachable = threshold > RAIN_INTENSITY.maximum
    query.findings.warn(
        unreachable, "no_threshold", None, "No storm reaches this model's warning level here."
    )
    rain = columns[RAIN_INTENSITY.name]
    return {
        THRESHOLD.name: np.where(unreachable, np.nan, threshold),
        WARN.name: ((rain >= significant(deciding)) & (rain > 0)).astype(np.float64),
    }


def _volume(query: Query, model: str | None = None) -> Band | None:
    """Ask the named or the default volume model about the rows that describe their basin, if any do."""
    columns = query.columns
    missing = np.isnan([columns[field.name] for field in BURNED_BASIN])
    if missing.all():
        return None
    for field, rows in zip(BURNED_BASIN, missing & ~missing.all(axis=0), strict=True):
        query.findings.warn(
            rows, "input_missing", field.name, f"Without {field.name} there is no hazard class."
        )
    described, dry = ~missing.any(axis=0), columns[RAIN_INTENSITY.name] == 0
    volume = query.ask(POSTFIRE_VOLUME_TASK.name, columns, described & ~dry, model).get(VOLUME.name)
    if not isinstance(volume, Band):
        volume = Band(*np.full((3, len(dry)), np.nan))
    if dry.any():
        volume = volume.through(lambda values: np.where(described & dry, 0.0, values))
    return volume


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    odds = model.estimate(query).odds(OCCURRENCE.name)
    warning = _warning(query, odds.threshold)
    outputs = {PROBABILITY.name: odds.probabilities[:, 1], **warning}
    if (volume := _volume(query)) is None:
        return outputs
    hazard = warned_class(query.columns, volume.value, warning[WARN.name])
    return {**outputs, VOLUME.name: volume, HAZARD_CLASS.name: hazard}


# The span of the complete southern Californian rows of the report's appendix.
_SURVEYED = RangeCheck(
    (
        Range(RAIN_INTENSITY.name, 1.6, 88.4),
        Range(MEAN_DNBR.name, 7, 734, log=False),
        Range(SOIL_KF.name, 0.05, 0.32, log=False),
    )
)


def _staley(query: Query) -> Outputs:
    consequence = "it overstates the probability, and its volume is often ten times too high"
    flag_outside_southern_california(query.columns, query.findings, consequence)
    _SURVEYED.flag(query.columns, query.findings)
    threshold = staley.even_odds_intensity(staley_susceptibility(query.columns))
    outputs = {PROBABILITY.name: staley_likelihood(query.columns), **_warning(query, threshold)}
    if (volume := _volume(query, GARTNER.name)) is None:
        return outputs
    return {**outputs, VOLUME.name: volume, HAZARD_CLASS.name: usgs_class(query.columns, volume.value)}


_STALEY_NOTES = """
r is the rain of the peak 15 minutes in mm (a quarter of the intensity), T is `steep_burned_fraction`, F is
`mean_dnbr` / 1000 and S is `soil_kf`. From Staley et al. 2016, USGS Open-File Report 2016-1106.

- It was fitted in southern California. Elsewhere it overstates the probability, and `in_range` is false.
  The card of the default model scores it in each region.
- Its threshold is the intensity at which p = 0.5, and `warn` follows it.
- Its volume is that of `gartner`, so its hazard class is the USGS's own.
- It gives p = 0.026 with no rain at all.
"""

STALEY = Equation(
    "staley",
    "The USGS model M1: p = 1 / (1 + exp(3.63 - r (0.41 T + 0.67 F + 0.70 S))).",
    _STALEY_NOTES,
    _staley,
    (Domain({REGION.name: "southern_california"}, _SURVEYED.ranges),),
)

POSTFIRE_RISK_TASK = Task(
    name="risk-grade-postfire",
    title="Debris-flow probability after wildfire",
    summary="Whether a storm in the first years after a fire sets off a debris flow, and whether to warn.",
    inputs=(
        REGION,
        replace(RAIN_INTENSITY, minimum_allowed=True),
        *BURN,
        *(replace(field, required=False) for field in BURNED_BASIN),
    ),
    outputs=(
        PROBABILITY,
        THRESHOLD,
        WARN,
        HAZARD_CLASS,
        replace(
            VOLUME,
            meaning=f"Volume if a flow occurs, from the default model of {POSTFIRE_VOLUME_TASK.name}, or for "
            f"staley from gartner. {FIRST_YEARS}",
            optional=True,
        ),
    ),
    headline=("debris_flow_probability",),
    verdict="warn",
    asks=(POSTFIRE_VOLUME_TASK.name,),
    default_model="western-us",
    revision=2,
    terrain=FromTerrain(tuple(field.name for field in (*BURN, *BURNED_BASIN)), POSTFIRE_MAX_CELL_M),
    derive=_derive,
    targets=(OCCURRENCE,),
    conclude=_conclude,
    equations=(STALEY,),
    trends=(
        *(Trend(field.name, PROBABILITY.name) for field in (RAIN_INTENSITY, *BURN)),
        *(Trend(field.name, THRESHOLD.name, falls=True) for field in BURN),
        *(Trend(field.name, WARN.name) for field in (RAIN_INTENSITY, *BURN)),
        Trend(RAIN_INTENSITY.name, HAZARD_CLASS.name),
    ),
)
