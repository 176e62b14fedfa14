"""Writes heads as one ONNX graph, and refuses it unless it answers as the estimators do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from runout.core.arrays import Array
from runout.core.errors import ModelError
from runout.core.manifest import GRAPH_INPUT
from runout.core.runtime import Runtime
from runout.learn.graph import Graph, Tensor
from runout.learn.validation import Estimator, predict

# On the learned scale, which is mostly a logarithm: 0.01% of the answer.
PARITY_TOLERANCE = 1e-4
_PROBES = 500


@dataclass(frozen=True)
class Part:
    """A fitted estimator, the graph's input columns that it reads, and the rows that it was fitted on.

    It is computed only for rows that hold the codes of `when`, by input column.
    """

    estimator: Estimator
    inputs: list[int]
    features: Array
    classes: int = 0
    when: Mapping[int, float] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many columns of the output it fills."""
        return self.classes or int(getattr(self.estimator, "n_outputs_", 1))

    def to_graph(self, graph: Graph, matrix: Tensor) -> Tensor:
        """Its columns of the output."""
        output = graph.estimator(self.estimator, graph.columns(matrix, self.inputs))
        if self.classes and len(self.estimator.classes_) < self.classes:
            output = graph.op("MatMul", output, np.eye(self.classes)[self.estimator.classes_])
        return output


def export(parts: Sequence[Part]) -> bytes:
    """One graph whose output holds each part's columns in turn."""
    graph = Graph()
    outputs = [
        graph.where(GRAPH_INPUT, part.when, partial(part.to_graph, graph), part.width)
        if part.when
        else part.to_graph(graph, GRAPH_INPUT)
        for part in parts
    ]
    inputs = max(column for part in parts for column in (*part.inputs, *part.when)) + 1
    joined = graph.op("Concat", *outputs, axis=1)
    serialised = graph.serialise(inputs, joined, sum(part.width for part in parts))
    _check_parity(Runtime(serialised), parts, inputs)
    return serialised


def _check_parity(runtime: Runtime, parts: Sequence[Part], inputs: int) -> None:
    first = 0
    for part in parts:
        probes = _probes(part.features)
        matrix = np.zeros((len(probes), inputs))
        matrix[:, part.inputs] = probes
        matrix[:, list(part.when)] = list(part.when.values())
        expected = predict(part.estimator, probes, part.classes).reshape(len(probes), -1)
        exported = runtime(matrix)[:, first : first + expected.shape[1]]
        first += expected.shape[1]
        agree = np.isclose(
            exported, expected, rtol=PARITY_TOLERANCE / 10, atol=PARITY_TOLERANCE, equal_nan=True
        )
        if not agree.all():
            raise ModelError(
                f"The ONNX export of {type(part.estimator).__name__} was refused: it differs "
                f"by up to {np.abs(exported - expected)[~agree].max():.3g}, on {(~agree).any(axis=1).sum()} "
                f"of {len(probes)} test rows."
            )


def _probes(features: Array) -> Array:
    """The training rows, then random rows inside their range, then up to one range beyond each side."""
    low, high = features.min(axis=0), features.max(axis=0)
    random, shape = np.random.default_rng(0), (_PROBES, features.shape[1])
    return np.vstack(
        [features, random.uniform(low, high, shape), random.uniform(2 * low - high, 2 * high - low, shape)]
    )
