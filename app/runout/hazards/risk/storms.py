"""Reads the two records of storms on burned basins into one, with each storm on a basin counted once."""

from pathlib import Path

import openpyxl
import polars as pl
import polars.selectors as cs

from runout.hazards.debris_flow.burn import REGION
from runout.hazards.debris_flow.postfire_recipe import region_code
from runout.hazards.risk.postfire import OCCURRENCE, POSTFIRE_RISK_TASK, UNSCALED_DNBR
from runout.hazards.risk.postfire_fields import SOIL_KF
from runout.learn.dataset import Dataset

CREDITS = (
    "Storms on burned basins of the western United States: Staley et al. 2016, USGS Open-File Report "
    "2016-1106, Appendix 1.",
    "Storms in Arizona and New Mexico: A. I. Fernandez Sirgo 2025, "
    "github.com/AnaIsabelFernandezSirgo/PFDF_likelihood_initiation_model (MIT).",
    "Public copies were used, and were not compared with the originals.",
)


def read_storms(data: Path, *, keep_repeats: bool = False) -> Dataset:
    """Every complete and possible row, a fire a group."""
    usgs, southwest = _usgs(data / "risk"), _southwest(data / "risk")
    if not keep_repeats:
        # A storm that sent several surges down a basin has a row for each; its peak is the storm's intensity.
        southwest = southwest.sort("rain_intensity_15min_mm_h", descending=True, maintain_order=True).unique(
            ["fire", "basin", "start"], keep="first", maintain_order=True
        )
        # The records name and outline basins differently, so a day in both is taken from the later one.
        usgs = usgs.join(southwest, on=["fire", "day"], how="anti", maintain_order="left")
    table = pl.concat([usgs, southwest.select(usgs.columns)], how="vertical_relaxed")
    # One basin, three quarters of it badly burned, has a dNBR that was divided by 1000 twice.
    table = table.filter(pl.col("soil_kf") <= SOIL_KF.maximum, pl.col("mean_dnbr") > UNSCALED_DNBR)
    columns = {column.name: column.to_numpy() for column in table.drop("fire", "day").cast(pl.Float64)}
    measured = {OCCURRENCE.name: columns.pop("flowed")}
    return Dataset.of(POSTFIRE_RISK_TASK, columns, measured, table["fire"].to_numpy(), "fire")


def _fire(column: str) -> pl.Expr:
    """One name for a fire, however a file spaces or capitalises it."""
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
