"""Trains `western-us`, the default model of `debris-flow-volume-postfire`."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from runout.core.model import Evidence
from runout.hazards.debris_flow.burn import BURNED_AREA, REGION
from runout.hazards.debris_flow.flow import VOLUME
from runout.hazards.debris_flow.gartner import GARTNER, gartner_volume
from runout.hazards.debris_flow.postfire import POSTFIRE_VOLUME_TASK, RUGGEDNESS, YIELD
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head
from runout.learn.methods.trend import TrendCorrected
from runout.learn.validation import Estimator

# These two fires of 2003 burned into each other and shared their storms.
_ONE_FIRE = {"Grand Prix": "Grand Prix - Old", "Old": "Grand Prix - Old"}


def region_code(in_southern_california: pl.Expr) -> pl.Expr:
    """The region of a USGS table's rows, which have a `State`."""
    return (
        pl.when(in_southern_california)
        .then(REGION.code("southern_california"))
        .when(pl.col("State").is_in(["AZ", "NM"]))
        .then(REGION.code("southwest"))
        .otherwise(REGION.code("other_western_us"))
    )


def read_volumes(data: Path) -> Dataset:
    """The USGS inventory of measured post-fire volumes, a fire a group."""
    table = pl.read_csv(
        data / "debris_flow" / "postfire_usgs.csv", null_values="-9999", infer_schema_length=None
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


def power_law() -> Estimator:
    """No exponent is negative, so a steeper, wetter or more burned basin never gives less."""
    # Ruggedness says much the same as slope. The mean of a law with it and one without halves its exponent.
    without = ColumnTransformer(
        [("out", "drop", [YIELD.column_of(RUGGEDNESS.name)])], remainder="passthrough"
    )
    return VotingRegressor(
        [
            ("without", make_pipeline(without, LinearRegression(positive=True))),
            ("all", LinearRegression(positive=True)),
        ]
    )


def _candidates() -> dict[str, Estimator]:
    kernel = make_pipeline(StandardScaler(), SVR(C=0.5, gamma=0.2))
    return {"power law": power_law(), "power law with an SVR correction": TrendCorrected(kernel, power_law())}


def train_postfire_volume(data: Path) -> Trained:
    """One head for all regions, scored in each apart."""
    volumes = read_volumes(data)
    fires = len(np.unique(volumes.groups))
    fitted = fit_head(
        YIELD, volumes, _candidates(), {GARTNER.name: gartner_volume}, folds=fires, inner_folds=10
    )
    columns = fitted.data.columns
    fitted = fitted.with_comparisons(
        *(fitted.compare(f"Rows in `{label}`", REGION.rows(columns, label)) for label in REGION.labels),
        fitted.compare("Basins with no moderate or high burn", columns[BURNED_AREA.name] == 0),
    )
    return Trained(
        task=POSTFIRE_VOLUME_TASK,
        name="western-us",
        evidence=Evidence.MEASURED,
        summary="A power law for the volume from each km2 of basin, with a level for each region.",
        heads=[fitted],
        notes=[
            "It gives the volume if a flow occurs. `risk-grade-postfire` says whether one will.",
            "In southern California `gartner` is scored mostly on the rows that it was fitted on, and this "
            "model on fires that it had not seen.",
            "The regions differ tenfold in level. Part of that may be method: southern Californian volumes "
            "often come from debris basins, which trap all of a storm's sediment.",
            "`other_western_us` pools unlike places, from the Californian coast to the Rockies, and its "
            "errors are the largest. One interval width serves all regions.",
            "About 30 designs were compared on these same folds before this one was fixed, so its scores are "
            "slightly optimistic. Most scored between 1.14 and 1.23 in RMSE of ln. With a fifth of the "
            "fires held out at once, this one scores 1.14 to 1.24.",
            "The Grand Prix and Old fires burned into each other, and are held out as one.",
        ],
        credits=[
            "Post-fire debris-flow volumes in the western United States: U.S. Geological Survey, "
            "doi:10.5066/P13EZSWW. A public copy was used, and was not compared with the original."
        ],
    )
