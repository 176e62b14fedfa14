"""The learned law of runout, and the check of the speeds that follow from it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression

from runout.core.arrays import Array, Band, Columns, Mask
from runout.core.calibration import DEFAULT_LEVEL, Calibration
from runout.core.findings import Findings
from runout.core.manifest import Comparison
from runout.core.model import Evidence, Query
from runout.hazards.velocity.laws import RUNOUT, scheidegger_runout
from runout.hazards.velocity.recipe.events import (
    ASSUMED_SLOPE_DEG,
    AVALANCHES,
    COMPILED,
    FALLS,
    as_dataset,
    read_events,
)
from runout.hazards.velocity.slope import descend
from runout.hazards.velocity.tasks import FRONT_VELOCITY
from runout.learn.bundle import Trained
from runout.learn.fitting import THIS_MODEL, FittedHead, fit_head
from runout.learn.validation import HeldOut

BASELINE = "Scheidegger 1973"
RMSE, BIAS, COVERED = "RMSE (log10)", "Bias (log10)", "Inside the 90% interval (%)"
RATIO, CLOSE, INSIDE = "Median ratio", "Within a factor of 1.5", "Inside the 90% interval"

_SUBSETS = {
    "The catalogue's avalanches and slides": AVALANCHES,
    "The catalogue's falls": FALLS,
    "The compilations, among them Scheidegger's own events": COMPILED,
}


def train_mobility(data: Path) -> Trained:
    """A power law of volume for L/H, on every dry landslide of both sources."""
    events = read_events(data)
    measured = events.drop_nulls("runout")
    fitted = _fit(measured)
    kinds = measured["kind"].to_numpy()
    comparisons = [
        _compare_runouts("All events", fitted, np.full(len(kinds), True)),
        *(_compare_runouts(title, fitted, kinds == kind) for title, kind in _SUBSETS.items()),
        check_speeds(events),
    ]
    validation = fitted.head.validation.model_copy(update={"comparisons": comparisons})
    fitted = replace(fitted, head=fitted.head.model_copy(update={"validation": validation}))
    return Trained(
        task=FRONT_VELOCITY,
        name="mobility",
        evidence=Evidence.MEASURED,
        summary=f"Runout learned from {len(measured)} real landslides, and speed from a Voellmy block.",
        heads=[_showing(fitted, kinds != COMPILED)],
        notes=_NOTES,
        credits=_CREDITS,
    )


def check_speeds(events: pl.DataFrame) -> Comparison:
    """Peak speeds beside the highest reported ones, by a law that has seen none of their sites."""
    reported = events.drop_nulls("speed")
    blind = _fit(events.filter(~pl.col("site").is_in(reported["site"].implode())))
    cases, speed = as_dataset(reported), reported["speed"].to_numpy()
    width = Calibration(blind.head.errors or ()).half_width(DEFAULT_LEVEL)
    runouts = {
        THIS_MODEL: _band(blind.estimator.predict(cases.features(RUNOUT)), width, cases.columns),
        BASELINE: scheidegger_runout(_query(cases.columns)),
    }
    scores = {}
    for name, runout in runouts.items():
        peak = descend(_query(cases.columns), runout)["front_velocity_m_s"]
        assert isinstance(peak, Band)
        scores[name] = {
            RATIO: round(float(np.median(peak.value / speed)), 4),
            CLOSE: float(np.sum(np.abs(np.log(peak.value / speed)) <= np.log(1.5))),
            INSIDE: float(np.sum(_inside(speed, peak))),
        }
    title = (
        f"A plausibility check, not a validation: peak speed on a {ASSUMED_SLOPE_DEG:g} degree slope against "
        "reported speeds"
    )
    return Comparison(title=title, rows=len(speed), scores=scores)


def _fit(events: pl.DataFrame) -> FittedHead:
    baselines = {BASELINE: lambda columns: scheidegger_runout(_query(columns)).value}
    candidates = {"power law": LinearRegression()}
    return fit_head(RUNOUT, as_dataset(events), candidates, baselines, folds=len(events))


def _showing(fitted: FittedHead, rows: Mask) -> FittedHead:
    """The same fit, with only these rows left to plot."""
    held_out = fitted.held_out
    assert held_out.half_width is not None
    return replace(
        fitted,
        data=fitted.data.where(rows),
        held_out=HeldOut(held_out.predicted[rows], held_out.half_width[rows], {}),
        predictions={name: predicted[rows] for name, predicted in fitted.predictions.items()},
    )


def _compare_runouts(title: str, fitted: FittedHead, rows: Mask) -> Comparison:
    """Only scores of ratios, since most rows have no runout in metres."""
    columns, held_out = fitted.data.columns, fitted.held_out
    assert held_out.half_width is not None
    runouts = {
        THIS_MODEL: _band(held_out.predicted, held_out.half_width, columns),
        BASELINE: scheidegger_runout(_query(columns)),
    }
    scores = {}
    for name, runout in runouts.items():
        error = np.log10(runout.value / fitted.observed)[rows]
        scores[name] = {
            RMSE: round(float(np.sqrt(np.mean(error**2))), 5),
            BIAS: round(float(np.mean(error)), 5),
            COVERED: round(100 * float(np.mean(_inside(fitted.observed, runout)[rows])), 2),
        }
    return Comparison(title=title, rows=int(rows.sum()), scores=scores)


def _band(learned: Array, width: Array, columns: Columns) -> Band:
    return Band(*RUNOUT.from_learned(np.array([learned, learned - width, learned + width]), columns))


def _inside(values: Array, band: Band) -> Mask:
    return (band.low <= values) & (values <= band.high)


def _query(columns: Columns) -> Query:
    return Query(columns, DEFAULT_LEVEL, Findings(len(columns["slide_volume_m3"])))


_NOTES = (
    "Only the runout is learned and validated. Speeds and times come from an equation of motion, and their "
    "bounds from assumed spreads of turbulence and depth.",
    "Every answer assumes that the slope fails, and says nothing about its stability.",
    "It is for rock, ice and debris avalanches, slides and falls. Lahars, channelled debris flows and "
    "quick-clay flows run much farther, as can a slide that crosses a glacier or takes up water.",
    "The scores are those of the law itself: no source gives slope angles. On a slope near or below the "
    "travel angle the runout is longer, by a rule that these events cannot check.",
    "Twelve designs were tried with sites held out. On the catalogue's avalanches and slides they scored "
    "from 0.200 to 0.215. This is the best, so that score is slightly optimistic. Drop height did not help.",
    "The plot shows only the catalogue's events: the compilations give H/L, but no runout in metres.",
    "The reported speeds mix means, peaks and lower bounds. For their check the law was refitted and "
    "recalibrated without any of their sites. Its form was chosen on runouts alone, and ties for best "
    "without those sites too. The block's constants are round, usual values and were not tuned here, but "
    "their agreement with these events was known beforehand.",
)
_CREDITS = (
    "USGS Exotic Seismic Events Catalog, doi:10.5066/F7251H3W and doi:10.5066/P90VGCSK.",
    "Volumes and H/L from the compilations labelled Scheidegger, Li, Corominas and Canadian, at "
    "github.com/njalil/rock-avalanche-project (no licence stated). Their sites are model-labelled.",
    "Reported speeds, used only for the check: model-compiled from published abstracts and web pages.",
)
