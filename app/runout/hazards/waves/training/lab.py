"""Reads the flume tests as requests to `wave-height`, in water one metre deep."""

from pathlib import Path

import numpy as np
import polars as pl

from runout.core.fields import GRAVITY
from runout.hazards.waves.fields import AMPLITUDE, DISTANT_HEIGHT, HEIGHT, PERIOD, SLIDE_TYPE, WATER_BODY
from runout.hazards.waves.height import WAVE_HEIGHT
from runout.hazards.waves.impact import ASSUMED_IMPACT_ANGLE_DEG, ASSUMED_RELATIVE_WIDTH
from runout.hazards.waves.manual import WATER_DENSITY
from runout.learn.dataset import Dataset

CREDITS = (
    "Flume tests of Heller and Hager 2010, Heller and Spinneken 2013 and 2015, and Huber 1980, as compiled "
    "by Jenkins, Heller and Giannakidis 2024 (github.com/davjenko/Ocean_Engineering_VSI, no licence "
    "stated). The compilation's scaling was undone and its series were inferred; it was not compared with "
    "the originals.",
    "Trends that the tests do not show, the source in a basin, and run-up: Evers, Heller, Fuchs, Hager and "
    "Boes 2019, doi:10.3929/ethz-b-000413216.",
)
# In water depths. What the compilation calls a basin's maximum is this gauge's reading.
FIRST_GAUGE = {"block": 3.0, "granular": 5.0}

_IN_BASIN = pl.col("geometry") == "3D"
_MEASURED = (HEIGHT, AMPLITUDE, PERIOD, DISTANT_HEIGHT)


def read_maxima(data: Path) -> Dataset:
    """Read a row for each test: the highest wave in a channel, or the height at a basin's first gauge."""
    return _dataset(_maxima(data))


def read_gauges(data: Path) -> Dataset:
    """Read every height at a known distance: the basins' first gauges, and the series that follow a wave."""
    maxima = _maxima(data)
    decay = pl.read_csv(data / "waves" / "lab_decay.csv", infer_schema_length=None)
    # A series of gauges repeats a test of the other table, and must be held out with it.
    mismatch = sum(
        np.abs(np.log(decay[name].to_numpy()[:, None] / maxima[name].to_numpy())) for name in ("F", "S", "M")
    ) + sum(decay[name].to_numpy()[:, None] != maxima[name].to_numpy() for name in ("series", "gamma_deg"))
    tests = maxima[np.argmin(mismatch, axis=1)]
    readings = tests.with_columns(
        decay["distance_over_h"].alias("distance_m"), decay["H_over_h"].alias(DISTANT_HEIGHT.name)
    )
    further = ~_IN_BASIN | (pl.col("distance_m") > pl.col("slide").replace_strict(FIRST_GAUGE))
    return _dataset(pl.concat([maxima.filter(_IN_BASIN), readings.filter(further)]))


def _maxima(data: Path) -> pl.DataFrame:
    table = pl.read_csv(data / "waves" / "lab_maximum.csv", infer_schema_length=None)
    return table.with_columns(
        distance_m=pl.when(_IN_BASIN).then(pl.col("slide").replace_strict(FIRST_GAUGE)),
        wave_height_m=pl.when(~_IN_BASIN).then("HM_over_h"),
        wave_amplitude_m=pl.when(~_IN_BASIN).then("aM_over_h"),
        wave_period_s=pl.when(~_IN_BASIN).then(pl.col("TM_sqrt_g_over_h") / GRAVITY**0.5),
        wave_height_at_distance_m=pl.when(_IN_BASIN).then("HM_over_h"),
    )


def _dataset(table: pl.DataFrame) -> Dataset:
    # Only the product of density and volume was recorded, so the slide is given the density of water.
    inputs = table.select(
        "distance_m",
        impact_velocity_m_s=pl.col("F") * GRAVITY**0.5,
        slide_thickness_m="S",
        slide_width_m=ASSUMED_RELATIVE_WIDTH,
        slide_volume_m3=pl.col("M") * ASSUMED_RELATIVE_WIDTH,
        slide_density_kg_m3=WATER_DENSITY,
        impact_angle_deg=pl.col("alpha_deg").fill_null(ASSUMED_IMPACT_ANGLE_DEG),
        water_depth_m=1.0,
        slide_type=pl.col("slide").replace_strict({label: SLIDE_TYPE.code(label) for label in FIRST_GAUGE}),
        water_body=pl.when(_IN_BASIN).then(WATER_BODY.code("basin")).otherwise(WATER_BODY.code("channel")),
        direction_deg="gamma_deg",
    )
    columns = {column.name: column.cast(pl.Float64).to_numpy() for column in inputs}
    measured = {output.name: table[output.name].to_numpy() for output in _MEASURED}
    return Dataset.of(WAVE_HEIGHT, columns, measured, table["test_group"].to_numpy(), "test with its repeats")
