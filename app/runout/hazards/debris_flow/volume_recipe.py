"""Trains `surveys`, the default model of `debris-flow-volume`."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from runout.core.arrays import Array, Columns
from runout.core.model import Evidence
from runout.hazards.debris_flow import beichuan
from runout.hazards.debris_flow.flow import VOLUME
from runout.hazards.debris_flow.volume import BASIN, SETTING, VOLUME_TASK, volume_target
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import fit_head
from runout.learn.methods.trend import TrendCorrected
from runout.learn.validation import Estimator

LONGMENSHAN_CREDIT = (
    "Longmenshan, 60 gullies: Huang et al. 2020, doi:10.1016/j.geomorph.2020.107333. A model-transcribed "
    "copy from github.com/zjusuge/TabPFNv2.5-DebrisFlow was used, and was not compared with the original."
)
KOREA_CREDIT = (
    "Korea, 63 flows: Lee et al. 2021, doi:10.1016/j.enggeo.2020.105979, from the same collection of copies."
)


def read_longmenshan(data: Path) -> Dataset:
    """The largest flow of 2008-2018 in each of 60 gullies shaken by the Wenchuan earthquake."""
    table = pl.read_csv(data / "debris_flow" / "longmenshan.csv").select(
        basin_area_km2=pl.col("A_km2"),
        basin_relief_km=pl.col("H_m") / 1e3,
        channel_length_km=pl.col("L_km"),
        landslide_deposit_m3=pl.col("V_landslide_1e4m3") * 1e4,
        volume_m3=pl.col("V0_1e4m3") * 1e4,
        region=pl.col("Region"),
    )
    return _dataset(table, "post_earthquake", "region")


def read_korea(data: Path) -> Dataset:
    """63 flows from four storms in three districts."""
    table = pl.read_csv(data / "debris_flow" / "korea.csv").select(
        basin_area_km2=pl.col("Aw_m2") / 1e6,
        basin_relief_km=pl.col("Rw_m") / 1e3,
        channel_length_km=pl.col("Lc_m") / 1e3,
        volume_m3=pl.col("V_m3"),
        district=pl.col("District"),
    )
    return _dataset(table, "rainfall", "district")


def _dataset(table: pl.DataFrame, setting: str, grouping: str) -> Dataset:
    columns = {column.name: column.cast(pl.Float64).to_numpy() for column in table.drop(grouping)}
    measured = {VOLUME.name: columns.pop(VOLUME.name)}
    columns[SETTING.name] = np.full(len(table), SETTING.code(setting))
    return Dataset.of(VOLUME_TASK, columns, measured, table[grouping].to_numpy(), grouping)


def beichuan_power(columns: Columns) -> Array:
    """The published baseline."""
    return beichuan.power_volume(*(columns[field.name] for field in BASIN))


def _candidates() -> dict[str, Estimator]:
    # A basin's measures rise together, so 60 rows cannot settle three exponents. The mean of a law in the
    # leading input alone and one in all of them, none negative, halves the doubtful ones.
    leading = make_pipeline(ColumnTransformer([("leading", "passthrough", [0])]), LinearRegression())
    power_law = VotingRegressor([("leading", leading), ("all", LinearRegression(positive=True))])
    kernel = make_pipeline(StandardScaler(), SVR(C=0.5, gamma=0.2))
    return {"power law": power_law, "power law with an SVR correction": TrendCorrected(kernel, power_law)}


def train_surveys(data: Path) -> Trained:
    """A head for each setting, and a sharper one for post-earthquake gullies of known deposit."""
    longmenshan, korea = read_longmenshan(data), read_korea(data)
    cases = (
        (volume_target("post_earthquake", with_deposit=True), longmenshan),
        (volume_target("post_earthquake"), longmenshan),
        (volume_target("rainfall"), korea),
    )
    baselines = {"beichuan-power": beichuan_power}
    return Trained(
        task=VOLUME_TASK,
        name="surveys",
        evidence=Evidence.MEASURED,
        summary="A corrected power law for each setting, from field surveys in Sichuan and Korea.",
        heads=[
            fit_head(target, dataset, _candidates(), baselines, inner_folds=10) for target, dataset in cases
        ],
        notes=[
            "`post_earthquake` gives the largest flow to expect in the decade after a great earthquake, "
            "not a typical one. Its gullies all lie in the Longmenshan, after the 2008 Wenchuan earthquake.",
            "`rainfall` rests on four extreme storms in Korea, in basins below 0.3 km2. Rain is no input.",
            "The error with a known deposit is so small that some surveyed volumes may have been estimated "
            "from the deposits. Treat that interval as optimistic.",
            "Without a deposit, the volume falls by up to a third as the relief rises above 1 km. That is "
            "in the data, and well inside the interval; it is no law.",
            "About a dozen designs were compared on these same folds before this one was fixed, so its "
            "scores are slightly optimistic.",
            "Models do not carry between regions. Where you have local volumes, train on them.",
        ],
        credits=[LONGMENSHAN_CREDIT, KOREA_CREDIT],
    )
