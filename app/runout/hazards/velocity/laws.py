"""The laws of runout: how far a slide of a given volume travels for its drop."""

import math

import numpy as np

from runout.core.arrays import Band
from runout.core.calibration import widening
from runout.core.learned import LearnedModel
from runout.core.model import Domain, Equation, Query
from runout.core.ranges import Range, RangeCheck
from runout.core.target import Feature, Target
from runout.hazards.velocity.physics import scheidegger_friction
from runout.hazards.velocity.slope import descend
from runout.hazards.velocity.spread import normal_deviate

RUNOUT = Target(
    "runout_m", (Feature("slide_volume_m3"),), per="drop_height_m", also_checked=(Feature("drop_height_m"),)
)

# On the 71 avalanches and slides of the USGS Exotic Seismic Events Catalog, none of which Scheidegger had.
SCHEIDEGGER_RMSE_LOG10 = 0.226
_SCHEIDEGGER_RANGES = RangeCheck([Range("slide_volume_m3", 5e5, 2e10)])


def learned_runout(query: Query, model: LearnedModel) -> Band:
    """The runout by a trained model."""
    return model.estimate(query)[RUNOUT.name].band()


def scheidegger_runout(query: Query) -> Band:
    """The runout by Scheidegger's line, with a log-normal error of the size that it shows on later events."""
    runout = query.columns["drop_height_m"] / scheidegger_friction(query.columns["slide_volume_m3"])
    sigma = math.log(10) * SCHEIDEGGER_RMSE_LOG10
    outside = _SCHEIDEGGER_RANGES.flag(query.columns, query.findings)
    factor = np.exp(sigma * normal_deviate(query.level) * widening(outside))
    return Band(runout, runout / factor, runout * factor)


SCHEIDEGGER = Equation(
    name="scheidegger",
    summary="Scheidegger's (1973) runout, with the same Voellmy block for speed as the learned model.",
    notes=f"""
log10(H/L) = 0.62419 - 0.15666 log10 V, for a drop H, a runout L and a volume V in m3.

- Its runouts are too short on average, which is the unsafe side, and most so for small slides. The card of
  the default model scores both on the same events.
- The bounds are not Scheidegger's. They are log-normal, with the line's RMSE of {SCHEIDEGGER_RMSE_LOG10}
  log10 units on 71 later avalanches and slides (USGS Exotic Seismic Events Catalog). They do not
  correct its bias.
- Speeds and times come from an equation of motion, and are not validated.
""",
    formula=lambda query: descend(query, scheidegger_runout(query)),
    domains=(Domain({}, _SCHEIDEGGER_RANGES.ranges),),
)
