"""The laws of runout: how far a slide of a given volume and material travels for its drop."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from runout.core.fields import Array, Band, Indices, Mask, some
from runout.core.findings import Findings
from runout.core.learned.intervals import widening
from runout.core.learned.model import LearnedModel
from runout.core.model import Domain, Equation, Level, Model, Query
from runout.core.ranges import Range, RangeCheck
from runout.core.target import Feature, Target
from runout.hazards.velocity.fields import MATERIAL, SLOPE_ANGLE, VOLUME
from runout.hazards.velocity.physics import scheidegger_friction
from runout.hazards.velocity.slope import descend
from runout.hazards.velocity.spread import (
    MEAN_MOBILITY_ERROR,
    Mobility,
    material_codes,
    normal_deviate,
    usual_turbulence,
)

_VOLUME, _SLOPE = Feature(VOLUME.name), Feature(SLOPE_ANGLE.name)
# The general law, for slides of any material. It is the only one in a model trained without that column.
RUNOUT = Target("runout_m", (_VOLUME,), per="drop_height_m", also_checked=(Feature("drop_height_m"),))
RUNOUT_BY_MATERIAL = {
    label: replace(
        RUNOUT, when={MATERIAL.name: label}, features=(_VOLUME, _SLOPE) if label == "soil" else (_VOLUME,)
    )
    for label in MATERIAL.labels
}
TARGETS = (*RUNOUT_BY_MATERIAL.values(), RUNOUT)

_ROCK, _LEFT_OUT = MATERIAL.labels.index("rock"), len(MATERIAL.labels)
# No slide is too large to be one of these. Oso ran as a debris flow does, at 17 times their largest volume.
_OF_ANY_SIZE = ("rock", "debris_flow")
# Below this level the materials close in on the median, so that a row's bounds remain its quantiles.
_LEAST_SPANNING_LEVEL = 0.5

# On the 71 avalanches and slides of the USGS Exotic Seismic Events Catalog, none of which Scheidegger had.
SCHEIDEGGER_RMSE_LOG10 = 0.226
_SCHEIDEGGER_RANGES = RangeCheck([Range("slide_volume_m3", 5e5, 2e10)])


class _MaterialLaws:
    """What a trained model knows of each material. Arrays are indexed as `material_codes` numbers them."""

    def __init__(self, model: LearnedModel) -> None:
        count = _LEFT_OUT + 1
        self.learned, self.knows_slope = np.zeros((2, count), dtype=np.bool_)
        self.mean_error = np.full(count, MEAN_MOBILITY_ERROR)
        self.smallest, self.largest_measured, self.largest = np.full((3, count), np.nan)
        for head in model.manifest.heads:
            if not (label := head.target.when.get(MATERIAL.name)):
                continue
            code = MATERIAL.labels.index(label)
            self.learned[code], self.knows_slope[code] = True, _SLOPE in head.target.features
            # A law with no bounds cannot widen a row's, so it fits no volume.
            if head.errors:
                [volumes] = (span for span in head.ranges if span.name == VOLUME.name)
                self.mean_error[code] = np.mean(head.errors)
                self.smallest[code], self.largest_measured[code] = volumes.low, volumes.high
                self.largest[code] = np.inf if label in _OF_ANY_SIZE else volumes.high

    def fitting(self, volume: Array) -> Mask:
        """Return, for each slide and each material, whether that volume could be of that material."""
        fits: Mask = (self.smallest <= volume[:, None]) & (volume[:, None] <= self.largest)
        return fits


_LAWS: WeakKeyDictionary[LearnedModel, _MaterialLaws] = WeakKeyDictionary()


def mobility_by(model: Model, query: Query) -> Mobility:
    """Return the runout that any model of the task gives, before the slope is allowed for."""
    if isinstance(model, LearnedModel):
        return learned_mobility(query, model)
    return {SCHEIDEGGER.name: scheidegger_mobility}[model.name](query)


def learned_mobility(query: Query, model: LearnedModel) -> Mobility:
    """Return a trained model's runout, by the material's own law or else by every law that could apply."""
    laws = _LAWS.get(model) or _LAWS.setdefault(model, _MaterialLaws(model))
    material = material_codes(query.columns)
    left_out = material == _LEFT_OUT
    _warn_of_unlearned_material(query.findings, laws, ~(left_out | laws.learned[material]))
    size, volume = len(material), query.columns[VOLUME.name]
    rows, extrapolated = np.arange(size), np.zeros(size, dtype=np.bool_)
    if some(left_out) and some(fits := laws.fitting(volume) & left_out[:, None]):
        owners, others = fits.nonzero()
        runout = _with_other_materials(query, model, owners, others)
        rows, material = np.append(rows, owners), np.append(material, others)
        extrapolated = np.append(extrapolated, volume[owners] > laws.largest_measured[others])
    else:
        runout = _runout(query, model)
    turbulence, mean_error = usual_turbulence(material), laws.mean_error[material]
    mobility = Mobility(
        size, rows, material, Band(*runout), turbulence, mean_error, laws.knows_slope[material], extrapolated
    )
    return _closed_in(mobility, query.level) if len(rows) > size else mobility


def _runout(query: Query, model: LearnedModel) -> Array:
    return model.estimate(query)[RUNOUT.name].bounded()


def _with_other_materials(query: Query, model: LearnedModel, owners: Indices, others: Indices) -> Array:
    """Return the runout and its bounds for each row, then for the rows `owners` as the materials `others`.

    With no material, the median is the general law's, or rock's where that is longer: nearly every large
    slide on record is of rock, and the general law, which the many small slides hold flat, falls short of it.
    """
    rock = others == _ROCK
    rows = np.append(owners, owners[rock])
    columns = {name: query.columns[name][rows] for name in model.reads}
    columns[MATERIAL.name][: len(others)] = others
    # What a material that was only supposed would be warned of does not concern the user.
    supposed = _runout(Query(columns, _level_of(query.level, rows), Findings(len(rows))), model)
    by_material, general = supposed[:, : len(owners)], supposed[0, len(owners) :]

    material = query.columns[MATERIAL.name].copy()
    material[owners[rock][by_material[0, rock] > general]] = _ROCK
    own = _runout(replace(query, columns=query.columns | {MATERIAL.name: material}), model)
    return np.hstack([own, by_material])


def _closed_in(mobility: Mobility, level: Level) -> Mobility:
    """At low levels, move each material towards its row's median, which it meets at a level of 0."""
    share = np.minimum(_level_of(level, mobility.rows) / _LEAST_SPANNING_LEVEL, 1.0)
    if not some(share < 1):
        return mobility

    def factor(values: Array) -> Array:
        return np.asarray((values[mobility.rows] / values) ** (1 - share))

    shift = factor(mobility.runout.value)
    return replace(
        mobility,
        runout=mobility.runout.through(lambda runout: runout * shift),
        turbulence=mobility.turbulence * factor(mobility.turbulence),
        mean_error=mobility.mean_error * factor(mobility.mean_error),
    )


def _level_of(level: Level, rows: Indices) -> Level:
    return level[rows] if isinstance(level, np.ndarray) and level.ndim else level


def _warn_of_unlearned_material(findings: Findings, laws: _MaterialLaws, rows: Mask) -> None:
    if not some(rows):
        return
    if some(laws.learned):
        message = "The model learned no law for this material, so the runout is that of all its slides."
        findings.flag_out_of_range(rows, MATERIAL.name, message)
    else:
        message = "The model was trained without materials, so the runout is that of all its slides."
        findings.warn(rows, "material_not_learned", MATERIAL.name, message)


def scheidegger_mobility(query: Query) -> Mobility:
    """Return the runout by Scheidegger's line, with the log-normal error that it shows on later events."""
    runout = query.columns["drop_height_m"] / scheidegger_friction(query.columns["slide_volume_m3"])
    sigma = math.log(10) * SCHEIDEGGER_RMSE_LOG10
    outside = _SCHEIDEGGER_RANGES.flag(query.columns, query.findings)
    factor = np.exp(sigma * normal_deviate(query.level) * widening(outside))
    material = material_codes(query.columns)
    query.findings.flag_out_of_range(
        material != _ROCK,
        MATERIAL.name,
        "Scheidegger's line and its bounds hold only where the material is given as rock. "
        "Wet slides and flows run much farther than it says.",
    )
    return Mobility.of(Band(runout, runout / factor, runout * factor), material)


SCHEIDEGGER = Equation(
    name="scheidegger",
    summary="Scheidegger's (1973) runout, with the same Voellmy block for speed as the learned model.",
    notes=f"""
log10(H/L) = 0.62419 - 0.15666 log10 V, for a drop H, a runout L and a volume V in m3.

- It is for rock avalanches. Its bounds are those of rock, so with any other `material`, or none, it is out of
  range. The card of the default model scores both on the same events.
- The bounds are not Scheidegger's. They are log-normal, with the line's RMSE of {SCHEIDEGGER_RMSE_LOG10}
  log10 units on 71 later avalanches and slides (USGS Exotic Seismic Events Catalog). On those its
  runouts are 23% too short, which is the unsafe side, and the bounds do not correct that.
- Speeds and times come from an equation of motion, and are not validated.
""",
    formula=lambda query: descend(query, scheidegger_mobility(query)),
    domains=(Domain({}, _SCHEIDEGGER_RANGES.ranges),),
)
