"""The task `debris-flow-volume-postfire`: burned basins of the western United States."""

from dataclasses import replace

import numpy as np

from runout.core.arrays import Columns
from runout.core.findings import Findings
from runout.core.learned import LearnedModel
from runout.core.model import Outputs, Query
from runout.core.target import Feature, Target
from runout.core.task import Task, Trend
from runout.hazards.debris_flow.basin import BASIN_AREA, BASIN_RELIEF
from runout.hazards.debris_flow.burn import (
    BURNED_AREA,
    FIRST_YEARS,
    MEAN_SLOPE,
    RAIN_INTENSITY,
    REGION,
    REGION_FEATURES,
    region_columns,
)
from runout.hazards.debris_flow.flow import FLOW_OUTPUTS, VOLUME, flow_outputs
from runout.hazards.debris_flow.gartner import GARTNER

BURNED_BASIN = (
    replace(BASIN_AREA, example=1.6),
    replace(BASIN_RELIEF, example=0.572),
    MEAN_SLOPE,
    BURNED_AREA,
)
# The two areas come from different maps and are rounded apart, so a wholly burned basin may seem more so.
_BURNED_EXCESS = 1.02
_AREA_ROUNDING_KM2 = 0.01

RUGGEDNESS = Feature("ruggedness")
# Learned for each km2 of basin: a free exponent of the area did worse on held-out fires.
YIELD = Target(
    VOLUME.name,
    (
        Feature(RAIN_INTENSITY.name),
        Feature(MEAN_SLOPE.name),
        Feature("burned_fraction", log=False),
        RUGGEDNESS,
        *REGION_FEATURES,
    ),
    per=BASIN_AREA.name,
    also_checked=(Feature(BASIN_AREA.name), Feature(BASIN_RELIEF.name)),
)


def _derive(columns: Columns, findings: Findings) -> Columns:
    area, burned = columns[BASIN_AREA.name], columns[BURNED_AREA.name]
    findings.refuse(
        burned > np.maximum(area * _BURNED_EXCESS, area + _AREA_ROUNDING_KM2),
        "impossible",
        BURNED_AREA.name,
        f"{{}} km2 is more than the whole basin ({BASIN_AREA.name}).",
        burned,
    )
    return {
        "burned_fraction": np.minimum(burned / area, 1.0),
        # Melton's number.
        RUGGEDNESS.name: columns[BASIN_RELIEF.name] / np.sqrt(area),
        **region_columns(columns),
    }


def _conclude(query: Query, model: LearnedModel) -> Outputs:
    return flow_outputs(model.estimate(query)[VOLUME.name].band())


POSTFIRE_VOLUME_TASK = Task(
    name="debris-flow-volume-postfire",
    title="Debris-flow volume after wildfire",
    summary="How much a debris flow carries in a given storm, if one occurs in the first years after a fire.",
    inputs=(REGION, *BURNED_BASIN, RAIN_INTENSITY),
    outputs=(replace(VOLUME, meaning=f"{VOLUME.meaning} {FIRST_YEARS}"), *FLOW_OUTPUTS[1:]),
    headline=("volume_m3",),
    verdict="size_class",
    default_model="western-us",
    derive=_derive,
    targets=(YIELD,),
    conclude=_conclude,
    equations=(GARTNER,),
    exponents={RAIN_INTENSITY.name: 1.0},
    trends=tuple(Trend(field.name, VOLUME.name) for field in (*BURNED_BASIN, RAIN_INTENSITY)),
)
