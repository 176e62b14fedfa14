"""A front's speed from mechanics: the heap collapses, then its grains slide or roll, whichever is easier."""

import numpy as np
from scipy.optimize import least_squares

from runout.core.arrays import Array
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor

TERMS = ("1", "sin a", "-mu_s cos a", "-mu_r cos a", "ln(L / 2.2)", "ln(V / 0.075)", "e")
PARTS = ("reach", "slide", "roll", "collapse")
_MIDDLE = np.array([2.2, 0.075])
# The export's check also probes impossible sizes.
_LEAST_SIZE = 1e-3

# A row a part and a column a term. The search starts near a lone grain, whose drives are
# sin a - mu_s cos a and 5/7 (sin a - mu_r cos a), and a collapse whose energy follows the heap's height.
_START = np.array(
    [
        [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 35.0, 35.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 25.0, 0.0, 25.0, 0.0, 0.0, 0.0],
        [-1.0, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0],
    ]
)
# These keep the trends in angle, both frictions and length, however far from the runs.
_LEAST = np.tile([-np.inf, 0, 0, 0, 0, -np.inf, -np.inf], len(PARTS))
# A slight pull towards the start settles coefficients that the runs leave free.
_PULL = 0.02


class SlideOrRoll(Regressor):
    """v^2 = exp(reach) ln(1 + exp(slide) + exp(roll)) + exp(collapse), each part linear in `TERMS`."""

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        terms, start = _terms(X), _START.ravel()

        def misfit(flat: Array) -> Array:
            return np.append(_speed(terms, flat.reshape(_START.shape)) - y, _PULL * (flat - start))

        found = least_squares(misfit, np.maximum(start, _LEAST + 0.01), bounds=(_LEAST, np.inf), ftol=1e-5)
        self.weights_ = found.x.reshape(_START.shape)

    def _predict(self, X: Array) -> Array:
        return _speed(_terms(X), self.weights_)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        angle = graph.op("Mul", graph.columns(features, [0]), np.pi / 180)
        held = graph.op("Mul", graph.columns(features, [5, 4]), graph.op("Neg", graph.op("Cos", angle)))
        sizes = graph.op("Div", graph.op("Max", graph.columns(features, [1, 2]), _LEAST_SIZE), _MIDDLE)
        terms = (graph.op("Sin", angle), held, graph.op("Log", sizes), graph.columns(features, [3]))
        parts = graph.op("Gemm", graph.op("Concat", *terms, axis=1), self.weights_.T[1:], self.weights_.T[0])
        reach, slide, roll, collapse = (graph.columns(graph.op("Exp", parts), [i]) for i in range(len(PARTS)))
        drive = graph.op("Log", graph.op("Sum", slide, roll, 1.0))
        return graph.op("Sqrt", graph.op("Add", graph.op("Mul", reach, drive), collapse))


def _terms(features: Array) -> Array:
    angle = np.radians(features[:, :1])
    held = -features[:, [5, 4]] * np.cos(angle)
    sizes = np.log(np.maximum(features[:, 1:3], _LEAST_SIZE) / _MIDDLE)
    return np.hstack([np.ones_like(angle), np.sin(angle), held, sizes, features[:, 3:4]])


def _speed(terms: Array, weights: Array) -> Array:
    reach, slide, roll, collapse = weights @ terms.T
    drive = np.logaddexp(0, np.logaddexp(slide, roll))
    return np.asarray(np.sqrt(np.exp(reach) * drive + np.exp(collapse)))
