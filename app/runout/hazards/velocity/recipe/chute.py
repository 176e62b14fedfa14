"""The chute's default: a formula fitted to the paper's printed runs, and to Runout's for what those omit."""

import math

import numpy as np

from runout.core.arrays import Array, Columns
from runout.core.calibration import DEFAULT_LEVEL, Calibration
from runout.core.constants import GRAVITY
from runout.core.model import Evidence
from runout.core.target import feature_matrix
from runout.hazards.velocity.chute import FRONT_VELOCITY_CHUTE, OFF_LINE_WIDENING, SOURCE_AREA
from runout.hazards.velocity.recipe.chute_runs import BOX_SPEED, CREDITS, LIMITS, box_runs, printed_runs
from runout.hazards.velocity.recipe.slide_or_roll import Refitted, SlideOrRoll
from runout.hazards.velocity.simulation.rig import SOURCE_AREA_M2
from runout.learn.bundle import Trained
from runout.learn.fitting import THIS_MODEL, compare, fit_head

# What all of Runout's runs weigh, against all the printed ones.
_SHARES = (1.0, 0.3, 0.1)
_UNCORRECTED = "the formula on Runout's runs alone"


def train_chute() -> Trained:
    """Leave one printed run out. Each fold refits the formula, and chooses what Runout's runs weigh."""
    runs, box = printed_runs(), box_runs().problem(BOX_SPEED)
    uncorrected = box.fit(SlideOrRoll())
    candidates = {
        f"joint fit, Runout's runs at weight {share:g}": Refitted(box, uncorrected.weights_, share)
        for share in _SHARES
    }
    baselines = {
        _UNCORRECTED: lambda columns: uncorrected.predict(feature_matrix(columns, BOX_SPEED.features)),
        "plain sliding block": _plain_block,
    }
    fitted = fit_head(BOX_SPEED, runs, candidates, baselines, folds=len(runs), inner_folds=7)
    near, gap = (
        float(Calibration(fitted.predictions[name] - fitted.observed).half_width(DEFAULT_LEVEL))
        for name in (THIS_MODEL, _UNCORRECTED)
    )
    # Away from the printed runs, the simulations' error is added to that of the fit, as an independent one.
    away = math.hypot(near, gap)
    title = "Not held out, and no score: how far the printed runs pull it from Runout's own"
    pulled = compare(title, box.values, {THIS_MODEL: fitted.estimator.predict(box.features)})
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name="slide-or-roll",
        evidence=Evidence.SIMULATED,
        summary=f"A formula from mechanics in all six inputs, fitted to the paper's {len(runs)} printed "
        f"simulations and {len(box.values)} of Runout's own.",
        heads=[fitted.with_comparisons(pulled)],
        facts={OFF_LINE_WIDENING: round(away / near, 3), SOURCE_AREA: SOURCE_AREA_M2},
        notes=[
            *LIMITS,
            "Length, volume, restitution and rolling friction rise together in every printed run, and static "
            "friction never falls behind them. What each of the four does by itself, and what a smoother bed "
            "does, rests on Runout's simulations alone: the printed runs fix only their joint effect.",
            f"The scores and the 90% interval of {near:.2f} m/s either way hold on that line of runs. Off it "
            f"the interval grows, to {away:.2f} m/s at one step between runs and beyond. That adds, as an "
            f"independent error, the {gap:.2f} m/s within which the formula on Runout's runs alone meets 90% "
            "of the printed ones. It is a rule, which no printed run can check.",
            f"In metres and seconds, {fitted.estimator.formula()}. The speed rises with angle and length, "
            "and falls with both frictions, however far from the runs.",
            "Each fold refitted the formula, and chose what Runout's runs weigh against the printed ones. "
            "But 32 designs have been scored on these same folds, 10 of them joint fits like this one, so "
            "the score is optimistic.",
            "The paper's own expression is no baseline: as printed, it does not reproduce the paper's "
            "table. The paper reports an RMSE of 0.20 m/s for it, after training on 105 runs.",
        ],
        credits=CREDITS,
    )


def _plain_block(columns: Columns) -> Array:
    """A block that sticks. Its two coefficients have seen every printed run, which favours it."""
    angle = np.radians(columns["slope_angle_deg"])
    drive = np.maximum(np.sin(angle) - 0.436 * columns["static_friction"] * np.cos(angle), 0)
    return 0.80 * np.sqrt(2 * GRAVITY * columns["slope_length_m"] * drive)
