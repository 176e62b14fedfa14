"""Trains `western-us`, the default model of `risk-grade-postfire`, on two inventories of storms."""

from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import polars.selectors as cs
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from runout.core.fields import Array, Columns
from runout.core.model import Evidence
from runout.hazards.debris_flow.fields import RAIN_INTENSITY, REGION, REGION_FEATURES
from runout.hazards.debris_flow.training.postfire import region_code
from runout.hazards.risk.fields import SOIL_KF, staley_likelihood
from runout.hazards.risk.postfire import OCCURRENCE, POSTFIRE_RISK_TASK, STALEY, SUSCEPTIBILITY, UNSCALED_DNBR
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import FittedHead, fit_head
from runout.learn.validation import EVERY_GROUP, Estimator, ValidationProtocol

CREDITS = (
    "Storms on burned basins of the western United States: Staley et al. 2016, USGS Open-File Report "
    "2016-1106, Appendix 1.",
    "Storms in Arizona and New Mexico: A. I. Fernandez Sirgo 2025, "
    "github.com/AnaIsabelFernandezSirgo/PFDF_likelihood_initiation_model (MIT).",
    "Public copies were used, and were not compared with the originals.",
)


def read_storms(data: Path, *, keep_repeats: bool = False) -> Dataset:
    """Read every complete and possible row of both inventories. Each fire is a group.

    A storm on a basin counts once, unless `keep_repeats` is set.
    """
    usgs, southwest = _usgs(data / "risk"), _southwest(data / "risk")
    if not keep_repeats:
        # A storm that sent several surges down a basin has a row for each; its peak is the storm's intensity.
        southwest = southwest.sort("rain_intensity_15min_mm_h", descending=True, maintain_order=True).unique(
            ["fire", "basin", "start"], keep="first", maintain_order=True
        )
        # The inventories name and outline basins differently, so a day in both is taken from the later one.
        usgs = usgs.join(southwest, on=["fire", "day"], how="anti", maintain_order="left")
    table = pl.concat([usgs, southwest.select(usgs.columns)], how="vertical_relaxed")
    # One basin, three quarters of it badly burned, has a dNBR that was divided by 1000 twice.
    table = table.filter(pl.col("soil_kf") <= SOIL_KF.maximum, pl.col("mean_dnbr") > UNSCALED_DNBR)
    columns = {column.name: column.to_numpy() for column in table.drop("fire", "day").cast(pl.Float64)}
    measured = {OCCURRENCE.name: columns.pop("flowed")}
    return Dataset.of(POSTFIRE_RISK_TASK, columns, measured, table["fire"].to_numpy(), "fire")


def _fire(column: str) -> pl.Expr:
    """Normalise a fire's name, however a file spaces or capitalises it."""
    return pl.col(column).str.to_lowercase().str.replace_all(r"[^a-z0-9]", "")


def _usgs(folder: Path) -> pl.DataFrame:
    workbook = openpyxl.load_workbook(folder / "postfire_occurrence_usgs.xlsx", data_only=True)
    columns = workbook["Appendix1_ModelData"].iter_cols(values_only=True)
    cells = {str(header): [None if cell == "NaN" else cell for cell in column] for header, *column in columns}
    table = pl.DataFrame(cells, strict=False).select(
        fire=_fire("Fire Name"),
        day=pl.col("StormStart").dt.date(),
        flowed="Response",
        region=region_code(pl.col("State") == "CA"),
        rain_intensity_15min_mm_h="Peak_I15_mm/h",
        steep_burned_fraction="PropHM23",
        mean_dnbr=pl.col("dNBR/1000") * 1000,
        soil_kf="KF",
    )
    return table.drop_nulls(cs.exclude("day"))


def _southwest(folder: Path) -> pl.DataFrame:
    start = pl.col("Storm Start Time (Local)").str.to_datetime()
    return pl.read_csv(folder / "postfire_occurrence_southwest.csv", infer_schema_length=None).select(
        fire=_fire("Fire"),
        basin="BasinName",
        start=start,
        day=start.dt.date(),
        flowed="Response",
        region=REGION.code("southwest"),
        rain_intensity_15min_mm_h="I15 (mm/h)",
        steep_burned_fraction="s23MH",
        mean_dnbr=pl.col("mdNBR/1000") * 1000,
        soil_kf="KF",
    )


def _logistic() -> Estimator:
    names = (RAIN_INTENSITY.name, SUSCEPTIBILITY.name, *(feature.name for feature in REGION_FEATURES))
    read = ColumnTransformer([("read", "passthrough", [OCCURRENCE.column_of(name) for name in names])])
    return make_pipeline(read, LogisticRegression(solver="newton-cholesky"))


def _staley(columns: Columns) -> Array:
    likelihood = staley_likelihood(columns)
    return np.column_stack([1 - likelihood, likelihood])


def fit_occurrence(storms: Dataset, inner_folds: int) -> FittedHead:
    """Fit the logistic model, and validate it with one fire held out at a time."""
    candidates = {"logistic in the logarithms of rain and susceptibility": _logistic()}
    # Fires differ greatly in their numbers of storms, so folds of several fires would be very uneven.
    protocol = ValidationProtocol(folds=EVERY_GROUP, inner_folds=inner_folds)
    return fit_head(OCCURRENCE, storms, candidates, {STALEY.name: _staley}, protocol)


def train_postfire_risk(data: Path) -> Trained:
    """Train without repeated storms, and score a refit with them, to show what leaving them out does."""
    storms = read_storms(data)
    # The served cuts come from one fire held out at a time, so each fold must find its own that way too.
    fitted = fit_occurrence(storms, inner_folds=EVERY_GROUP)
    repeated = fit_occurrence(read_storms(data, keep_repeats=True), inner_folds=2)
    fitted = fitted.with_comparisons(
        repeated.compare("Refitted with repeated storms left in", np.ones(len(repeated.data), dtype=np.bool_))
    )
    return Trained(
        task=POSTFIRE_RISK_TASK,
        name="western-us",
        evidence=Evidence.MEASURED,
        summary="A logistic model of rain and the basin's susceptibility, with a base rate for each region.",
        heads=[fitted],
        notes=[
            "Act on `warn`, not on a probability of 0.5, which would miss most flows.",
            "Most of its gain over `staley` is the regions' base rates. Within one region the two rank "
            "storms about equally well, and in `other_western_us` neither ranks them well.",
            "A probability is the share of flows among storms like those recorded. The two records sampled "
            "storms differently: the Southwest's lists many more for each basin, most without a flow, which "
            "lowers its rate and flatters the pooled scores.",
            "The susceptibility is M1's sum of its three basin terms, whose weights were fitted on southern "
            "Californian fires that are in this data. That favours both models there.",
            "Impossible rows are left out: four with a KF factor above 1, and the 20 of a badly burned "
            "basin with a dNBR of 0.44. A storm counts once on a basin, and a day on a fire that both "
            "records hold is taken from the later one.",
            "Twelve designs and five ways to set the cut were compared on these same fires, so the scores "
            "and the catch are slightly optimistic. A single new fire can fall well short of the catch.",
            "It knows the first years after a fire only, and does not model recovery.",
        ],
        credits=CREDITS,
    )
