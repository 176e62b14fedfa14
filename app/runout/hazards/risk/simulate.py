"""Simulated gullies. Their spreads are chosen to cover the index's classes, not taken from a survey."""

import numpy as np
from scipy.special import expit

from runout.core.arrays import Array, Columns
from runout.hazards.risk.grade import GRADE, GRADE_TASK
from runout.hazards.risk.index import BUNDLED_INDEX, indicator_matrix
from runout.hazards.risk.indicators import INDICATORS, NAMES
from runout.learn.dataset import Dataset


def simulate_gullies(count: int, seed: int) -> Columns:
    """Gullies whose indicators follow two hidden traits, size and activity, as real ones go together."""
    random = np.random.default_rng(seed)
    size, activity = random.normal(size=(2, count))
    activity = 0.5 * size + 0.85 * activity

    def around(median: float, trend: Array, scatter: float) -> Array:
        return median * np.exp(trend + random.normal(0, scatter, count))

    area = around(3.2, 1.4 * size, 0.3).clip(max=BUNDLED_INDEX.largest_basin_km2)
    gullies = {
        "max_outflow_m3": around(8e4, 1.2 * size + 0.8 * activity, 1.0),
        "events_per_century": around(18, activity, 0.8),
        "basin_area_km2": area,
        "channel_length_km": around(1.2, 0.6 * np.log(area), 0.4),
        "basin_relief_km": around(0.65, 0.5 * size, 0.35),
        "drainage_density_km_km2": around(8, 0.5 * activity, 0.7),
        "channel_sinuosity": 0.9 + around(0.35, 0.25 * size, 0.5),
        "sediment_supply_ratio": expit(np.log(around(0.45, 0.8 * activity, 0.8))),
        "max_daily_rain_mm": around(90, 0.25 * activity, 0.35),
        "population_per_km2": around(70, 0.3 * size, 1.0),
    }
    return {field.name: gullies[field.name].clip(*field.bounds) for field in INDICATORS}


def on_class_limits(gullies: Columns) -> Columns:
    """The same gullies with every value moved to its nearest class limit: round numbers at their worst."""
    rounded = {}
    for name in NAMES:
        limits = np.array(BUNDLED_INDEX.indicators[name].limits)
        rounded[name] = limits[np.abs(np.log(gullies[name][:, None] / limits)).argmin(axis=1)]
    return rounded


def index_grades(gullies: Columns) -> Array:
    """The code of the bundled index's grade for each gully."""
    return BUNDLED_INDEX.grade(BUNDLED_INDEX.score(BUNDLED_INDEX.classes(indicator_matrix(gullies))))


def graded_by_index(gullies: Columns) -> Dataset:
    """Gullies with the index's grades. They are independent, so each is its own group."""
    grades = index_grades(gullies)
    return Dataset.of(GRADE_TASK, gullies, {GRADE.name: grades}, np.arange(len(grades)), "gully")


def simulated_survey(count: int, seed: int) -> Dataset:
    """Simulated gullies with the index's grades."""
    return graded_by_index(simulate_gullies(count, seed))
