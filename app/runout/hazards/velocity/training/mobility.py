"""The learned laws of runout, and the checks of the answers that follow from them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression

from runout.core.fields import Array, Band, Mask
from runout.core.findings import Findings
from runout.core.learned.manifest import Comparison
from runout.core.measures import THIS_MODEL, comparison
from runout.core.model import DEFAULT_LEVEL, Evidence, Model, Query
from runout.core.ranges import Range
from runout.core.scoring import score
from runout.core.target import Target
from runout.hazards.velocity.fields import PEAK_SPEED
from runout.hazards.velocity.laws import RUNOUT, RUNOUT_BY_MATERIAL, SCHEIDEGGER, mobility_by
from runout.hazards.velocity.physics import SCHEIDEGGER_EXPONENT
from runout.hazards.velocity.tasks import FRONT_VELOCITY
from runout.hazards.velocity.training.events import (
    ASSUMED_SLOPE_DEG,
    CATALOGUE,
    GNS,
    as_dataset,
    as_inputs,
    read_events,
    read_unseen_events,
)
from runout.learn.bundle import Trained
from runout.learn.dataset import FEWEST_ROWS
from runout.learn.fitting import FittedHead, fit_head
from runout.learn.validation import EVERY_GROUP, ValidationProtocol

BASELINE = "Scheidegger 1973"
RMSE, BIAS, COVERED = "RMSE (log10)", "Bias (log10)", "Inside the 90% interval (%)"
RATIO, CLOSE, INSIDE = "Median ratio", "Within a factor of 1.5", "Inside the 90% interval"
ALL_EVENTS = "All events"

_ROCK_TABLES = {"The GNS table": GNS, "The seismic catalogue, many of whose events ran on ice": CATALOGUE}
# With fewer measured drops than this, a material takes the range of drops of all materials.
_FEWEST_DROPS = 30


class PowerLaw(LinearRegression):  # type: ignore[misc]
    """Least squares on logarithms, or just the mean where the rows are too few to give a slope.

    An inner fold of dry debris has two rows, and the errors of a line through them would set its bounds.
    """

    def fit(self, X: Array, y: Array) -> "PowerLaw":
        super().fit(X if len(y) >= FEWEST_ROWS else np.zeros_like(X), y)
        return self


class PublishedSlope(LinearRegression):  # type: ignore[misc]
    """Scheidegger's exponent of the volume, with only the level fitted.

    Studies of rock differ in both level and size of slide, so a free slope partly fits their levels.
    """

    def fit(self, X: Array, y: Array) -> "PublishedSlope":
        super().fit(np.zeros_like(X), y - SCHEIDEGGER_EXPONENT * X[:, 0])
        self.coef_ = np.array([SCHEIDEGGER_EXPONENT])
        return self


def train_mobility(data: Path) -> Trained:
    """Train a power law for L/H of each material, and one for all materials together."""
    events = read_events(data)
    measured = events.drop_nulls("mobility")
    heads = [
        _fit(target, measured.filter(material=label), measured)
        for label, target in RUNOUT_BY_MATERIAL.items()
    ]
    trained = _gather([*heads, _fit(RUNOUT, measured, measured)])
    model = trained.model()
    unseen = [_check_unseen(title, cases, model) for title, cases in read_unseen_events(data).items()]
    return replace(trained, overall=[*unseen, check_speeds(events)])


def check_speeds(events: pl.DataFrame) -> Comparison:
    """Compare peak speeds with the highest reported, by a law of rock that has seen none of their groups."""
    reported = events.drop_nulls("speed")
    rock = events.filter(~pl.col("group").is_in(reported["group"].implode()), material="rock")
    blind = _gather([_fit(RUNOUT_BY_MATERIAL["rock"], rock, rock)]).model()
    speed, scores = reported["speed"].to_numpy(), {}
    for name, model in _rivals(blind).items():
        peak = _served(model, reported, PEAK_SPEED.name)
        scores[name] = {
            RATIO: float(np.median(peak.value / speed)),
            CLOSE: float(np.sum(np.abs(np.log(peak.value / speed)) <= np.log(1.5))),
            INSIDE: float(np.sum(_inside(speed, peak))),
        }
    title = (
        f"A plausibility check, not a validation: peak speed of rock on a {ASSUMED_SLOPE_DEG:g} degree slope "
        "against reported speeds"
    )
    return comparison(title, len(speed), scores)


def _gather(heads: Sequence[FittedHead]) -> Trained:
    return Trained(
        task=FRONT_VELOCITY,
        name="mobility",
        evidence=Evidence.MEASURED,
        summary=f"Runout learned by material from {len(heads[-1].data):,} records of real landslides, and "
        "speed from a Voellmy block.",
        heads=heads,
        plotted_as={fitted.head.target.name: "runout_m / drop_height_m" for fitted in heads},
        notes=_NOTES,
        credits=_CREDITS,
    )


def _fit(target: Target, events: pl.DataFrame, all_events: pl.DataFrame) -> FittedHead:
    """Fit one law, with its scores as ratios and its range of drops in metres."""
    is_rock = target == RUNOUT_BY_MATERIAL["rock"]
    laws = ({"Scheidegger's exponent": PublishedSlope()} if is_rock else {}) | {"power law": PowerLaw()}
    # Studies differ greatly in size, so each is held out alone. Widened for its four groups, the 90% interval
    # of wet debris would hold over 95% of the held-out rows.
    protocol = ValidationProtocol(folds=EVERY_GROUP, inner_folds=5, widen=False)
    fitted = fit_head(target, as_dataset(events), laws, {}, protocol)
    subsets = {ALL_EVENTS: np.full(len(events), True)}
    if is_rock:
        subsets |= {title: (events["source"] == source).to_numpy() for title, source in _ROCK_TABLES.items()}
    comparisons = [_compare_held_out(title, fitted, rows) for title, rows in subsets.items()]
    drops = (
        (events if events["drop"].count() >= _FEWEST_DROPS else all_events)["drop"].drop_nulls().to_numpy()
    )
    ranges = tuple(
        Range(span.name, float(drops.min()), float(drops.max())) if span.name == target.per else span
        for span in fitted.head.ranges
    )
    validation = fitted.head.validation.model_copy(update={"comparisons": comparisons})
    return replace(fitted, head=fitted.head.model_copy(update={"validation": validation, "ranges": ranges}))


def _compare_held_out(title: str, fitted: FittedHead, rows: Mask) -> Comparison:
    learned, width, columns = fitted.held_out.predicted, fitted.held_out.half_width, fitted.data.columns
    assert width is not None
    runouts = {
        THIS_MODEL: Band(*np.exp([learned, learned - width, learned + width])),
        BASELINE: mobility_by(SCHEIDEGGER, Query(columns, DEFAULT_LEVEL, Findings(len(rows)))).runout,
    }
    scores = {
        name: _scores(fitted.observed[rows], runout.through(lambda band: band[:, rows]))
        for name, runout in runouts.items()
    }
    return comparison(title, int(rows.sum()), scores)


def _check_unseen(title: str, events: pl.DataFrame, model: Model) -> Comparison:
    runout = (events["mobility"] * events["drop"]).to_numpy()
    scores = {
        name: _scores(runout, _served(rival, events, RUNOUT.name)) for name, rival in _rivals(model).items()
    }
    slope = f"on a {ASSUMED_SLOPE_DEG:g} degree slope"
    return comparison(f"Never fitted: the seismic catalogue's {title}, {slope}", len(events), scores)


def _rivals(model: Model) -> dict[str, Model]:
    return {THIS_MODEL: model, BASELINE: SCHEIDEGGER}


def _served(model: Model, events: pl.DataFrame, output: str) -> Band:
    outputs = score(FRONT_VELOCITY, model, as_inputs(events)).outputs
    return Band(*(outputs[output + side] for side in ("", "_low", "_high")))


def _scores(observed: Array, runout: Band) -> dict[str, float]:
    error = np.log10(runout.value / observed)
    return {
        RMSE: float(np.sqrt(np.mean(error**2))),
        BIAS: round(float(np.mean(error)), 4),
        COVERED: 100 * float(np.mean(_inside(observed, runout))),
    }


def _inside(values: Array, band: Band) -> Mask:
    return (band.low <= values) & (values <= band.high)


_NOTES = (
    "Only the runout is learned and validated. Speeds and times come from an equation of motion, and their "
    "bounds from assumed spreads of turbulence and depth.",
    "Every answer assumes that the slope fails, and says nothing about its stability.",
    "With `material` left out, the bounds span every material that fits the volume, and debris flows fit "
    "any volume above their smallest. The median is then that of the law of all materials (the last below), "
    "or rock's where that is longer.",
    "Lahars and large post-fire flows often pass the upper bound of `debris_flow`, and rock on a "
    "glacier that of `rock`: see the tables below. Quick-clay flows and snow avalanches are in no data.",
    "On rock, Scheidegger's line scores better than this model, though 31 of those events are his own. One "
    "Norwegian study, whose runouts are short, holds a third of the rows.",
    "Held-out scores are those of the laws themselves: only the soil slides give a slope angle. On a slope "
    "near or below the travel angle the runout is longer, by a rule that the other events cannot check.",
    "Dry and wet debris come from only 3 and 4 regions or studies, and soil from one Swiss canton. "
    "Elsewhere their bounds may hold less often. Dry debris and debris flows give almost no drops in metres, "
    "so their range of drops is that of all materials.",
    "Each law is one straight line on logarithms. That form was known to suit these tables. Rock "
    "keeps Scheidegger's exponent unless a fold's own rows clearly beat it; this was a second design, "
    "after a free slope alone scored 0.183. One more rule was added after the scores were seen: an inner "
    "fold of under six rows fits only a mean. It changes no answer, and took the held-out coverage of dry "
    "debris from 100% to 92%.",
    "An event that stands in two tables counts twice, in one group. The plot shows L/H, the runout for "
    "each metre of drop.",
    "The reported speeds mix means, peaks and lower bounds, and all are of large avalanches. For their "
    "check the law was refitted and recalibrated without any of their groups. The block's constants are "
    "round, usual values and were not tuned here, but their agreement with these events was known "
    "beforehand.",
)
_CREDITS = (
    "The GNS table: Brideau, de Vilder, Massey, Mitchell, McDougall and Aaron 2021, "
    "doi:10.17603/ds2-9qbx-n796, via github.com/michael-henrys/f-angle-tool (no licence stated). The links "
    "between its sites and the catalogue's are model-labelled.",
    "Soil slides: Hählen 2023, with Schaller et al. 2025, doi:10.5194/nhess-25-467-2025, via "
    "github.com/HAFL-WWI/Landslide_Thickness_Prediction (no licence stated).",
    "USGS Exotic Seismic Events Catalog, doi:10.5066/F7251H3W and doi:10.5066/P90VGCSK.",
    "Reported speeds, used only for the check: model-compiled from published abstracts and web pages.",
)
