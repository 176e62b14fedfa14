"""What is built from a risk index: simulated gullies that it grades, and a model of an agency's own table.

The gullies' spreads are chosen to cover the index's classes, not taken from a survey.
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto
from pydantic import ValidationError
from scipy.special import expit

from runout.core.errors import InvalidInputError
from runout.core.fields import Array, Columns
from runout.core.learned.manifest import Head, Validation
from runout.core.model import Evidence
from runout.core.target import Feature, Target
from runout.hazards.risk.fields import INDICATORS, NAMES
from runout.hazards.risk.grade import GRADE, GRADE_TASK, INDEX_FACT, SCORE, basin_range, describe
from runout.hazards.risk.index import BUNDLED_INDEX, Index, indicator_matrix
from runout.learn.bundle import Trained
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, ExportableHead
from runout.learn.onnx import Graph, Tensor

_SCORE_TARGET = Target(SCORE.name, tuple(Feature(name, log=False) for name in NAMES), log=False)
_GULLIES_TO_CHECK = 500


def simulate_gullies(count: int, seed: int) -> Columns:
    """Draw gullies whose indicators are correlated through two hidden traits, size and activity."""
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
    """Move every value to its nearest class limit, which is the worst case of a survey in round numbers."""
    rounded = {}
    for name in NAMES:
        limits = np.array(BUNDLED_INDEX.indicators[name].limits)
        rounded[name] = limits[np.abs(np.log(gullies[name][:, None] / limits)).argmin(axis=1)]
    return rounded


def index_grades(gullies: Columns) -> Array:
    """Return the code of the bundled index's grade for each gully."""
    return BUNDLED_INDEX.grade(BUNDLED_INDEX.score(BUNDLED_INDEX.classes(indicator_matrix(gullies))))


def graded_by_index(gullies: Columns) -> Dataset:
    """Label gullies with the index's grades. They are independent, so each is its own group."""
    grades = index_grades(gullies)
    return Dataset.of(GRADE_TASK, gullies, {GRADE.name: grades}, np.arange(len(grades)), "gully")


def simulated_survey(count: int, seed: int) -> Dataset:
    """Return simulated gullies, labelled with the index's grades."""
    return graded_by_index(simulate_gullies(count, seed))


@dataclass(frozen=True)
class _Scorer:
    """An index's score, in the shape that the export asks of an estimator."""

    index: Index

    def predict(self, features: Array) -> Array:
        return self.index.score(self.index.classes(features.T))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        limits = self.index.limits
        owners = np.arange(len(NAMES)).repeat(limits.shape[1])
        reached = graph.op("GreaterOrEqual", graph.columns(features, owners.tolist()), limits.ravel())
        steps = graph.op("Cast", reached, to=TensorProto.DOUBLE)
        return graph.op("MatMul", steps, self.index.class_values[owners, None])


def read_index(path: Path) -> Index:
    """Read a TOML file of changes, and return the bundled index with those changes made."""
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"{path} is not a TOML file in UTF-8: {error}.") from None
    try:
        return Index.model_validate(_changed(BUNDLED_INDEX.model_dump(), changes))
    except ValidationError as error:
        faults = (
            (".".join(map(str, fault["loc"])) or "indicators", fault["msg"].removeprefix("Value error, "))
            for fault in error.errors()
        )
        causes = " ".join(f"{place}: {cause}." for place, cause in faults)
        raise InvalidInputError(f"{path}: {causes}") from None


def _changed(table: Any, changes: Any) -> Any:
    if not (isinstance(table, dict) and isinstance(changes, dict)):
        return changes
    return table | {key: _changed(table.get(key), change) for key, change in changes.items()}


def index_model(index: Index, name: str, source: str) -> Trained:
    """Build a model from an index. Its graph gives the score, and its manifest keeps the table."""
    head = Head(
        target=_SCORE_TARGET,
        method="weighted mean of class scores",
        ranges=(basin_range(index),),
        errors=None,
        validation=Validation(scheme="none", groups=0, coverage=None, comparisons=[]),
    )
    return Trained(
        task=GRADE_TASK,
        name=name,
        evidence=Evidence.EXPERT_INDEX,
        summary="A weighted mean of the ten indicators' class scores, with your own weights and limits.",
        heads=[],
        stated=[ExportableHead(head, _Scorer(index), simulated_survey(_GULLIES_TO_CHECK, SEED))],
        facts={INDEX_FACT: index.model_dump(mode="json")},
        notes=describe(index),
        credits=[f"The table in {source}, with the bundled index's values for whatever it leaves out."],
    )
