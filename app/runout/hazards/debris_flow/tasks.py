"""The two tasks that predict a debris flow's volume.

`debris-flow-volume` is for gullies after an earthquake or under heavy rain alone.
`debris-flow-volume-postfire` is for burned basins of the western United States.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import JsonValue

from runout.core.fields import Array, Band, Choice, Columns, Mask, Number, some
from runout.core.findings import Findings
from runout.core.learned.model import LearnedModel
from runout.core.model import Domain, Equation, Outputs, Query
from runout.core.ranges import RangeCheck
from runout.core.target import Feature, Target
from runout.core.task import FromTerrain, Task, Trend
from runout.hazards.debris_flow import beichuan
from runout.hazards.debris_flow.fields import (
    BASIN_AREA,
    BASIN_RELIEF,
    BURNED_AREA,
    CHANNEL_LENGTH,
    FIRST_YEARS,
    FLOW_OUTPUTS,
    MEAN_SLOPE,
    RAIN_INTENSITY,
    REGION,
    REGION_FEATURES,
    VOLUME,
    flow_outputs,
    region_columns,
)
from runout.hazards.debris_flow.gartner import GARTNER

SETTING = Choice(
    "setting",
    ("post_earthquake", "rainfall"),
    "post_earthquake: gullies loaded by a strong earthquake's landslides. rainfall: small basins under "
    "extreme rain. For burned basins use debris-flow-volume-postfire.",
    example="post_earthquake",
)
DEPOSIT = Number(
    "landslide_deposit_m3",
    "m3",
    "Volume of all landslide deposits in the basin. It narrows the interval, but only one inventory "
    "records it, so the lower bound still allows for another's far smaller volumes. "
    "A survey's 'loose source material reserves' are a different, smaller measure.",
    example=None,
    maximum=1e11,
    required=False,
    aliases=("landslide deposit volume",),
)
BASIN = (BASIN_AREA, BASIN_RELIEF, CHANNEL_LENGTH)
# The deposit spread over the whole basin. A deposit and a basin can each be in range, and yet not match.
DEPOSIT_DEPTH = Feature("mean_deposit_depth_m")
# Likewise an area and a length: no basin of 50 km2 drains through 600 m of channel.
FORM = Feature("area_over_length_squared")
# The key of a manifest's facts that says which answers rest on one inventory, and how far lower another is.
_ONE_INVENTORY = "one_inventory"
# Below this level the allowance for the other inventory fades, so that the interval closes on the value.
_FULL_ALLOWANCE_LEVEL = 0.5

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

_BEICHUAN_NOTES = """
A is the basin area in km2, H its relief and L the channel length in km, and V is in 10^3 m3. From "Debris
Flow Scale Prediction Based on Correlation Analysis and Improved Support Vector Machine".

- It describes 72 gullies of Beichuan County in one storm after the 2008 earthquake. Against one
  inventory of a decade's largest flows there it is about ten times too low, so size nothing with it.
  The card of the default model scores it on those flows.
- The paper prints no volumes, so nothing can calibrate an interval: the bounds are null.
- A row for which the equation is negative gets an error.
"""


def volume_target(setting: str, *, with_deposit: bool = False) -> Target:
    """Return the target that learns the volume in one setting. Its first feature is the most informative."""
    inputs = (DEPOSIT, *BASIN) if with_deposit else BASIN
    return Target(
        VOLUME.name,
        tuple(Feature(field.name) for field in inputs),
        when={SETTING.name: setting},
        also_checked=(DEPOSIT_DEPTH, FORM) if with_deposit else (FORM,),
    )


def _derive_gully(columns: Columns, findings: Findings) -> Columns:
    area = columns[BASIN_AREA.name]
    return {
        DEPOSIT_DEPTH.name: columns[DEPOSIT.name] / (1e6 * area),
        FORM.name: area / columns[CHANNEL_LENGTH.name] ** 2,
    }


def _conclude_gully(query: Query, model: LearnedModel) -> Outputs:
    estimates = model.estimate(query)
    if some(given := np.isfinite(query.columns[DEPOSIT.name])):
        _warn_of_unused_deposit(query, given & estimates.rows_without(VOLUME.name, Feature(DEPOSIT.name)))
    volume = estimates[VOLUME.name].band()
    if isinstance(fact := model.manifest.facts.get(_ONE_INVENTORY), dict):
        volume = _allow_for_other_inventory(query, volume, str(fact["given"]), float(str(fact["gap"])))
    return flow_outputs(volume)


def one_inventory_fact(given: Number, gap: float) -> dict[str, JsonValue]:
    """Return the manifest fact that post-earthquake answers rest on one inventory if `given` is known.

    That inventory's volumes are `gap` times another's, for basins of the same area.
    """
    return {_ONE_INVENTORY: {"given": given.name, "gap": gap}}


def _allow_for_other_inventory(query: Query, volume: Band, given: str, gap: float) -> Band:
    """Lower the lower bound by the gap between the inventories, since nothing says which of them is right."""
    if not some(rows := np.isfinite(query.columns[given])):
        return volume
    rows &= SETTING.rows(query.columns, "post_earthquake")
    allowance = gap ** np.minimum(query.level / _FULL_ALLOWANCE_LEVEL, 1.0)
    return Band(volume.value, np.where(rows, volume.low / allowance, volume.low), volume.high)


def _warn_of_unused_deposit(query: Query, rows: Mask) -> None:
    message = f"This model does not use {DEPOSIT.name} in this setting."
    query.findings.warn(rows, "input_not_used", DEPOSIT.name, message)


def _beichuan(name: str, summary: str, volume_of: Callable[[Array, Array, Array], Array]) -> Equation:
    surveyed = RangeCheck(beichuan.SURVEYED)

    def formula(query: Query) -> Outputs:
        columns, findings = query.columns, query.findings
        surveyed.flag(columns, findings)
        findings.flag_out_of_range(
            SETTING.rows(columns, "rainfall"), SETTING.name, "This equation was fitted after an earthquake."
        )
        _warn_of_unused_deposit(query, np.isfinite(columns[DEPOSIT.name]))
        volume = volume_of(*(columns[field.name] for field in BASIN))
        unknown = np.full_like(volume, np.nan)
        return flow_outputs(Band(volume, unknown, unknown))

    domain = Domain({SETTING.name: "post_earthquake"}, beichuan.SURVEYED)
    return Equation(name, summary, _BEICHUAN_NOTES, formula, (domain,))


VOLUME_TASK = Task(
    name="debris-flow-volume",
    title="Debris-flow volume",
    summary="How much a gully's debris flow carries, from the shape of its basin.",
    inputs=(SETTING, *BASIN, DEPOSIT),
    outputs=FLOW_OUTPUTS,
    headline=("volume_m3",),
    verdict="size_class",
    default_model="surveys",
    terrain=FromTerrain(tuple(field.name for field in BASIN)),
    derive=_derive_gully,
    targets=tuple(
        volume_target(setting, with_deposit=with_deposit)
        for setting in SETTING.labels
        for with_deposit in (True, False)
    ),
    conclude=_conclude_gully,
    equations=(
        _beichuan("beichuan-power", "Equation 14: V = 29.275 A^0.416 H^0.383.", beichuan.power_volume),
        _beichuan(
            "beichuan-linear",
            "Equation 13: V = 14.818 + 10.334 A + 39.329 H - 21.377 L.",
            beichuan.linear_volume,
        ),
    ),
    trends=(Trend(BASIN_AREA.name, VOLUME.name, slack=0.1), Trend(DEPOSIT.name, VOLUME.name)),
)


def _derive_postfire(columns: Columns, findings: Findings) -> Columns:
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


def _conclude_postfire(query: Query, model: LearnedModel) -> Outputs:
    return flow_outputs(model.estimate(query)[VOLUME.name].band())


# The post-fire models were fitted on cells of 10 m. Coarser ones give gentler slopes, on the unsafe side.
POSTFIRE_MAX_CELL_M = 15.0

POSTFIRE_VOLUME_TASK = Task(
    name="debris-flow-volume-postfire",
    title="Debris-flow volume after wildfire",
    summary="How much a debris flow carries in a given storm, if one occurs in the first years after a fire.",
    inputs=(REGION, *BURNED_BASIN, RAIN_INTENSITY),
    outputs=(replace(VOLUME, meaning=f"{VOLUME.meaning} {FIRST_YEARS}"), *FLOW_OUTPUTS[1:]),
    headline=("volume_m3",),
    verdict="size_class",
    default_model="western-us",
    revision=2,
    terrain=FromTerrain(tuple(field.name for field in BURNED_BASIN), POSTFIRE_MAX_CELL_M),
    derive=_derive_postfire,
    targets=(YIELD,),
    conclude=_conclude_postfire,
    equations=(GARTNER,),
    exponents={RAIN_INTENSITY.name: 1.0},
    trends=tuple(Trend(field.name, VOLUME.name) for field in (*BURNED_BASIN, RAIN_INTENSITY)),
)


TASKS = (VOLUME_TASK, POSTFIRE_VOLUME_TASK)
