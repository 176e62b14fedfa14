"""Trains `western-us`, the default model of `debris-flow-volume-postfire`.

The design was fixed before it was scored, and must not be tuned on these fires:

- The volume from each km2 is a power law in rain, slope and ruggedness, with a factor for the burned share.
- Southern California, and then the Southwest, gets a level of its own only if that lowers the error on
  held-out fires by more than a standard error. Each fold decides this from its own training fires.
- The interval is as wide as the worst region needs.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path

import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from runout.core.fields import Array
from runout.core.model import Evidence
from runout.hazards.debris_flow.fields import BURNED_AREA, FIRST_YEARS, REGION, VOLUME
from runout.hazards.debris_flow.gartner import GARTNER, gartner_volume
from runout.hazards.debris_flow.tasks import POSTFIRE_VOLUME_TASK, RUGGEDNESS, YIELD
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import calibrate_on_each, fit_head
from runout.learn.validation import LEAVE_ONE_GROUP_OUT, Estimator, TrainingSet, first_unless_beaten

# These two fires of 2003 burned into each other and shared their storms.
_ONE_FIRE = {"Grand Prix": "Grand Prix - Old", "Old": "Grand Prix - Old"}
_FILES = ("postfire_usgs.csv", "postfire_usgs_four_fires.csv")
# The candidates from the simplest on, each with the regions whose columns it does not read.
_UNREAD_REGIONS = {
    "power law with one level": REGION.labels,
    "power law with a level for southern California": ("southwest", "other_western_us"),
    "power law with a level for each region": (),
}


def region_code(in_southern_california: pl.Expr) -> pl.Expr:
    """Return the code of each row's region, for a USGS table with a `State` column."""
    return (
        pl.when(in_southern_california)
        .then(REGION.code("southern_california"))
        .when(pl.col("State").is_in(["AZ", "NM"]))
        .then(REGION.code("southwest"))
        .otherwise(REGION.code("other_western_us"))
    )


def read_volumes(data: Path) -> Dataset:
    """Read the USGS inventory of measured post-fire volumes. Each fire is a group."""
    table = pl.concat(
        [
            pl.read_csv(data / "debris_flow" / name, null_values="-9999", infer_schema_length=None)
            for name in _FILES
        ],
        how="vertical_relaxed",
    )
    inputs = table.select(
        region=region_code(pl.col("EPALevelIIIEcoregion").str.starts_with("Southern California")),
        basin_area_km2="Area_km2",
        basin_relief_km=pl.col("Relief_m") / 1e3,
        mean_slope_deg="MeanSlope_degrees",
        burned_area_km2="AreaModHigh_km2",
        rain_intensity_15min_mm_h="i15_mm/h",
    )
    columns = {column.name: column.to_numpy() for column in inputs.cast(pl.Float64)}
    measured = {VOLUME.name: table["Volume_m3"].cast(pl.Float64).to_numpy()}
    fires = table["FireName"].replace(_ONE_FIRE).to_numpy()
    return Dataset.of(POSTFIRE_VOLUME_TASK, columns, measured, fires, "fire")


def power_law(unread_regions: tuple[str, ...]) -> Estimator:
    """Build a law with no negative exponent: a steeper, wetter or more burned basin never gives less."""

    def without(*names: str) -> Estimator:
        unread = [YIELD.column_of(name) for name in (*names, *(f"in_{label}" for label in unread_regions))]
        read = [column for column in range(len(YIELD.features)) if column not in unread]
        return make_pipeline(
            ColumnTransformer([("read", "passthrough", read)]), LinearRegression(positive=True)
        )

    # Ruggedness says much the same as slope. The mean of a law with it and one without halves its exponent.
    return VotingRegressor([("without", without(RUGGEDNESS.name)), ("all", without())])


def _fewest_levels(predictions: Mapping[str, Array], training_set: TrainingSet) -> str:
    """Choose a candidate. Each replaces the simpler one before it only if it clearly does better."""
    return reduce(
        lambda kept, rival: first_unless_beaten(
            {name: predictions[name] for name in (kept, rival)}, training_set
        ),
        predictions,
    )


def train_postfire_volume(data: Path) -> Trained:
    """Train one head for all regions, and score it in each region separately."""
    volumes = read_volumes(data)
    fitted = fit_head(
        YIELD,
        volumes,
        {name: power_law(unread) for name, unread in _UNREAD_REGIONS.items()},
        {GARTNER.name: gartner_volume},
        # The candidates are nested, so each must beat the last one kept, and not just the first.
        replace(LEAVE_ONE_GROUP_OUT, choose=_fewest_levels),
    )
    columns = fitted.data.columns
    regions = {f"Rows in `{label}`": REGION.rows(columns, label) for label in REGION.labels}
    fitted = calibrate_on_each(fitted, regions).with_comparisons(
        fitted.compare("Basins with no moderate or high burn", columns[BURNED_AREA.name] == 0)
    )
    return Trained(
        task=POSTFIRE_VOLUME_TASK,
        name="western-us",
        evidence=Evidence.MEASURED,
        summary=f"The volume from each km2 of basin, as a {fitted.head.method}.",
        heads=[fitted],
        notes=[
            "It gives the volume if a flow occurs. `risk-grade-postfire` says whether one will.",
            FIRST_YEARS,
            "In southern California `gartner` is scored mostly on the rows that it was fitted on, and this "
            "model on fires that it had not seen.",
            "A region has a level of its own only where that clearly helps on held-out fires, as each fold "
            "judged for itself. Southern California's higher level may be partly one of method: its volumes "
            "often come from debris basins, which trap all of a storm's sediment.",
            "The interval is as wide as the worst region needs, so it is cautious in southern California. "
            "One fire's flows tend to err together, and a single new fire can fall well short of its level.",
            "The design was fixed before it was scored. Its inputs, though, were chosen among about 30 "
            "designs on 190 of these flows, and a level for the Southwest was already known to fail on the "
            "Pipeline fire, so the scores are slightly optimistic.",
            "The Grand Prix and Old fires burned into each other, and are held out as one.",
        ],
        credits=[
            "Post-fire debris-flow volumes in the western United States: U.S. Geological Survey, "
            "doi:10.5066/P13EZSWW. A public copy was used, and was not compared with the original."
        ],
    )
