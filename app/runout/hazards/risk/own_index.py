"""Turns an agency's own weights and limits into a model folder."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto
from pydantic import ValidationError

from runout.core.arrays import Array
from runout.core.errors import InvalidInputError
from runout.core.manifest import Head, Validation
from runout.core.model import Evidence
from runout.core.target import Feature, Target
from runout.hazards.risk.grade import GRADE_TASK, INDEX_FACT, SCORE, basin_range, describe
from runout.hazards.risk.index import BUNDLED_INDEX, Index
from runout.hazards.risk.indicators import NAMES
from runout.hazards.risk.simulate import simulated_survey
from runout.learn.bundle import Trained
from runout.learn.fitting import SEED, ExportableHead
from runout.learn.graph import Graph, Tensor

_SCORE_TARGET = Target(SCORE.name, tuple(Feature(name, log=False) for name in NAMES), log=False)
_GULLIES_TO_CHECK = 500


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
    """The bundled index, with whatever a TOML file changes."""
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
    """The graph gives the score. The manifest keeps the table, for the grades' probabilities."""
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
