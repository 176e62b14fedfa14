"""Exports fitted estimators as one ONNX graph, and refuses a graph that does not predict as they do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, numpy_helper
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from runout.core.errors import ModelError
from runout.core.fields import Array
from runout.core.learned.manifest import GRAPH_INPUT, GRAPH_OUTPUT
from runout.core.learned.runtime import Runtime
from runout.learn.validation import Estimator, predict

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 9
# Weights that sum to less keep a float32 exponential's error far inside the parity check.
_LIGHT_WEIGHTS = 50

# The name of a tensor in the graph. Between estimators it is always a float64 matrix with a row a case.
Tensor = str

# On the learned scale, which is mostly a logarithm: 0.01% of the answer.
PARITY_TOLERANCE = 1e-4
_RANDOM_ROWS = 500


class Graph:
    """An ONNX graph under construction.

    An estimator joins it through its own `to_graph(graph, features) -> Tensor`, or else through skl2onnx.
    What is added twice is computed once, so heads that share a part do not pay for it again.
    """

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._added: dict[bytes, Tensor] = {}
        self._selections: dict[Tensor, tuple[Tensor, list[int]]] = {}

    def op(self, kind: str, *operands: Tensor | NDArray[Any] | float, **attributes: Any) -> Tensor:
        """Add one operator. An operand that is not a tensor becomes a constant of its own dtype."""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        node = helper.make_node(kind, inputs, [], **attributes)
        if (key := node.SerializeToString()) not in self._added:
            self._added[key] = f"{kind}_{len(self._nodes)}"
            node.output.append(self._added[key])
            self._nodes.append(node)
        return self._added[key]

    def columns(self, matrix: Tensor, indices: list[int]) -> Tensor:
        """Select columns of a matrix by their positions."""
        if matrix in self._selections:
            matrix, selected = self._selections[matrix]
            indices = [selected[index] for index in indices]
        selection = self.op("Gather", matrix, np.array(indices, dtype=np.int64), axis=1)
        self._selections[selection] = matrix, indices
        return selection

    def clip(self, matrix: Tensor, low: Array, high: Array) -> Tensor:
        """Clip each column of a matrix to its own bounds."""
        return self.op("Min", self.op("Max", matrix, low), high)

    def estimator(self, fitted: Estimator, features: Tensor) -> Tensor:
        """Add a regressor's predictions, a classifier's probabilities, or a transformer's output."""
        if hasattr(fitted, "to_graph"):
            return str(fitted.to_graph(self, features))
        if _is_affine(fitted):
            return self._affine(fitted, features)
        if isinstance(fitted, Pipeline):
            for _, step in fitted.steps:
                features = self.estimator(step, features)
            return features
        if isinstance(fitted, SVR) and fitted.kernel == "rbf":
            # ONNX's own SVMRegressor is float32 only, and 3 to 5 times slower.
            weights = fitted.dual_coef_.T
            single = bool(np.abs(weights).sum() < _LIGHT_WEIGHTS)
            kernel_sum = self.gaussian_sum(
                features, fitted.support_vectors_, fitted._gamma, weights, single=single
            )
            return self.op("Add", kernel_sum, fitted.intercept_)
        return self._converted(fitted, features)

    def gaussian_sum(
        self, features: Tensor, centres: Array, gamma: float | Array, weights: Array, *, single: bool = False
    ) -> Tensor:
        """Add exp(-sum(gamma (x - centre)^2)) of each centre, times `weights`. Gamma may vary by feature.

        With `single`, the exponential alone is float32: several times faster, and right to 1e-7 of a weight.
        """
        gamma = np.broadcast_to(gamma, centres.shape[1])
        terms = self.op("Concat", features, self.op("Mul", features, features), axis=1)
        factors = np.vstack([(2 * gamma * centres).T, np.repeat(-gamma[:, None], len(centres), axis=1)])
        exponent = self.op("Gemm", terms, factors, -(gamma * centres**2).sum(axis=1))
        if not single:
            return self.op("MatMul", self.op("Exp", exponent), weights)
        # The floor keeps clear of float32's subnormal numbers, which are slow.
        narrow = self.op("Clip", self.op("Cast", exponent, to=TensorProto.FLOAT), np.array(-60, np.float32))
        return self.op("MatMul", self.op("Cast", self.op("Exp", narrow), to=TensorProto.DOUBLE), weights)

    def where(
        self, matrix: Tensor, codes: Mapping[int, float], work: Callable[[Tensor], Tensor], width: int
    ) -> Tensor:
        """Apply `work` to only the rows whose columns hold these codes. The other rows get zeros."""
        matches = (
            self.op("Equal", self.op("Gather", matrix, np.array(column), axis=1), code)
            for column, code in codes.items()
        )
        chosen = reduce(partial(self.op, "And"), matches)
        count = self.op("Shape", matrix, end=1)
        zeros = self.op("Expand", 0.0, self.op("Concat", count, np.array([width]), axis=0))
        rows = self.op("Transpose", self.op("NonZero", chosen))
        return self.op("ScatterND", zeros, rows, work(self.op("GatherND", matrix, rows)))

    def serialise(self, inputs: int, output: Tensor, outputs: int) -> bytes:
        """Return the checked ONNX file, which maps a matrix of `inputs` columns to one of `outputs`."""
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [output], [GRAPH_OUTPUT])],
            "runout",
            [helper.make_tensor_value_info(GRAPH_INPUT, TensorProto.DOUBLE, ["rows", inputs])],
            [helper.make_tensor_value_info(GRAPH_OUTPUT, TensorProto.DOUBLE, ["rows", outputs])],
            self._constants,
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="runout")
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())

    def _constant(self, value: NDArray[Any] | float) -> Tensor:
        constant = numpy_helper.from_array(np.asarray(value))
        if (key := constant.SerializeToString()) not in self._added:
            constant.name = self._added[key] = f"constant_{len(self._constants)}"
            self._constants.append(constant)
        return self._added[key]

    def _affine(self, fitted: Estimator, features: Tensor) -> Tensor:
        """Add an affine estimator as one operator, where skl2onnx would write a dozen."""
        width = fitted.n_features_in_
        apply = fitted.predict if hasattr(fitted, "predict") else fitted.transform
        values = apply(np.vstack([np.zeros(width), np.eye(width)])).reshape(width + 1, -1)
        return self.op("Gemm", features, values[1:] - values[0], values[0])

    def _converted(self, fitted: Estimator, features: Tensor) -> Tensor:
        # Slow to import, and most small tables end in a line, which does not need it.
        from skl2onnx import to_onnx

        # Trees compare float32 values, in scikit-learn as in ONNX.
        single = hasattr(fitted, "apply")
        sample = np.zeros((1, fitted.n_features_in_), dtype=np.float32 if single else np.float64)
        options = {"zipmap": False} if is_classifier(fitted) else None
        converted = to_onnx(fitted, sample, options=options, target_opset=OPSETS)
        part = compose.add_prefix(converted, f"part_{len(self._nodes)}_").graph
        source = self.op("Cast", features, to=TensorProto.FLOAT) if single else features
        self._nodes += [helper.make_node("Identity", [source], [part.input[0].name]), *part.node]
        self._constants += part.initializer
        # A classifier gives its labels first and its probabilities last.
        return self.op("Cast", part.output[-1].name, to=TensorProto.DOUBLE)


def _is_affine(fitted: Estimator) -> bool:
    if isinstance(fitted, Pipeline):
        return all(_is_affine(step) for _, step in fitted.steps)
    if isinstance(fitted, VotingRegressor):
        return all(map(_is_affine, fitted.estimators_))
    if isinstance(fitted, ColumnTransformer):
        return all(step == "passthrough" for _, step, _ in fitted.transformers)
    return isinstance(fitted, LinearRegression | StandardScaler)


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
        """The number of output columns that the part fills."""
        return self.classes or int(getattr(self.estimator, "n_outputs_", 1))

    def to_graph(self, graph: Graph, matrix: Tensor) -> Tensor:
        """Add the part to the graph, and return its columns of the output."""
        output = graph.estimator(self.estimator, graph.columns(matrix, self.inputs))
        if self.classes and len(self.estimator.classes_) < self.classes:
            output = graph.op("MatMul", output, np.eye(self.classes)[self.estimator.classes_])
        return output


def export(parts: Sequence[Part]) -> bytes:
    """Return one ONNX file whose output holds each part's columns in turn. Raise if it fails parity."""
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
        rows = _parity_rows(part.features)
        matrix = np.zeros((len(rows), inputs))
        matrix[:, part.inputs] = rows
        matrix[:, list(part.when)] = list(part.when.values())
        expected = predict(part.estimator, rows, part.classes).reshape(len(rows), -1)
        exported = runtime(matrix)[:, first : first + expected.shape[1]]
        first += expected.shape[1]
        agree = np.isclose(
            exported, expected, rtol=PARITY_TOLERANCE / 10, atol=PARITY_TOLERANCE, equal_nan=True
        )
        if not agree.all():
            raise ModelError(
                f"The ONNX export of {type(part.estimator).__name__} was refused: it differs "
                f"by up to {np.abs(exported - expected)[~agree].max():.3g}, on {(~agree).any(axis=1).sum()} "
                f"of {len(rows)} test rows."
            )


def _parity_rows(features: Array) -> Array:
    """Return the training rows, random rows inside their range, and rows up to one range beyond it."""
    low, high = features.min(axis=0), features.max(axis=0)
    random, shape = np.random.default_rng(0), (_RANDOM_ROWS, features.shape[1])
    return np.vstack(
        [features, random.uniform(low, high, shape), random.uniform(2 * low - high, 2 * high - low, shape)]
    )
