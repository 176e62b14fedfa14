"""A front's speed from mechanics: the heap collapses, then its grains slide or roll, whichever is easier."""

import numpy as np
from scipy.optimize import least_squares

from runout.core.arrays import Array
from runout.hazards.velocity.recipe.chute_runs import LENGTH, RESTITUTION, VOLUME, forces, write_forces
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor
from runout.learn.validation import Problem

_TERMS = ("1", "sin a", "-mu_r cos a", "-mu_s cos a", "ln(L / 2.2)", "ln(V / 0.075)", "e")
_PARTS = ("reach", "slide", "roll", "collapse")
_MIDDLE = np.array([2.2, 0.075])
# The export's check also probes impossible sizes.
_LEAST_SIZE = 1e-3

# A row a part and a column a term. The search starts near a lone grain, whose drives are
# sin a - mu_s cos a and 5/7 (sin a - mu_r cos a), and a collapse whose energy follows the heap's height.
_START = np.array(
    [
        [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        [0.0, 35.0, 0.0, 35.0, 0.0, 0.0, 0.0],
        [0.0, 25.0, 25.0, 0.0, 0.0, 0.0, 0.0],
        [-1.0, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0],
    ]
)
# These keep the trends in angle, both frictions and length, however far from the runs.
_LEAST = np.array([-np.inf, 0, 0, 0, 0, -np.inf, -np.inf])
# A slight pull towards the start settles coefficients that the runs leave free.
_PULL = 0.02


class SlideOrRoll(Regressor):
    """v^2 = exp(reach) ln(1 + exp(slide) + exp(roll)) + exp(collapse), each part linear in seven terms."""

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        self.weights_ = _best_weights(_terms(X), y, np.ones(len(y)), _START, len(_TERMS))

    def _predict(self, X: Array) -> Array:
        return _speed(_terms(X), self.weights_)[0]

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        sizes = graph.op("Max", graph.columns(features, [LENGTH, VOLUME]), _LEAST_SIZE)
        logs = graph.op("Log", graph.op("Div", sizes, _MIDDLE))
        terms = (*write_forces(graph, features), logs, graph.columns(features, [RESTITUTION]))
        parts = graph.op("Gemm", graph.op("Concat", *terms, axis=1), self.weights_.T[1:], self.weights_.T[0])
        reach, slide, roll, collapse = (graph.columns(graph.op("Exp", parts), [i]) for i in range(4))
        drive = graph.op("Log", graph.op("Sum", slide, roll, 1.0))
        return graph.op("Sqrt", graph.op("Add", graph.op("Mul", reach, drive), collapse))

    def formula(self) -> str:
        """The fitted formula, in Markdown."""
        parts = []
        for part, (constant, *weights) in zip(_PARTS, self.weights_.round(3), strict=True):
            products = (f" {w:+g} ({term})" for w, term in zip(weights, _TERMS[1:], strict=True) if w)
            parts.append(f"{part} = `{constant:g}{''.join(products)}`")
        return f"v^2 = exp(reach) ln(1 + exp(slide) + exp(roll)) + exp(collapse), with {'; '.join(parts)}"


class Refitted(SlideOrRoll):
    """The formula for runs that leave some effects open, which it takes from other runs, the `prior`.

    Those weigh `share` as much, all together, as the runs that it is given. Restitution keeps its
    coefficients in `start`, the fit to the prior alone: it has no sign to hold it, so it would take the
    blame for whatever the inputs that rise with it may not.
    """

    def __init__(self, prior: Problem, start: Array, share: float) -> None:
        self.prior = prior
        self.start = start
        self.share = share

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        count = len(self.prior.values)
        trust = np.append(np.full(len(y), count / (self.share * len(y))), np.ones(count))
        terms, speeds = _terms(np.vstack([X, self.prior.features])), np.append(y, self.prior.values)
        self.weights_ = _best_weights(terms, speeds, trust, self.start, _TERMS.index("e"))


def _best_weights(terms: Array, speeds: Array, trust: Array, start: Array, free: int) -> Array:
    """Least squares, weighted by `trust`, over the first `free` terms of each part."""
    origin, least, root = start[:, :free].ravel(), np.tile(_LEAST[:free], len(_PARTS)), np.sqrt(trust)

    def weights(flat: Array) -> Array:
        return np.hstack([flat.reshape(len(_PARTS), free), start[:, free:]])

    def misfit(flat: Array) -> Array:
        return np.append(root * (_speed(terms, weights(flat))[0] - speeds), _PULL * (flat - origin))

    def jacobian(flat: Array) -> Array:
        slopes = np.einsum("pr,rt->rpt", root * _speed(terms, weights(flat))[1], terms[:, :free])
        return np.vstack([slopes.reshape(len(terms), -1), _PULL * np.eye(len(flat))])

    inside = np.maximum(origin, least + 0.01)
    return weights(least_squares(misfit, inside, jacobian, bounds=(least, np.inf), ftol=1e-5).x)


def _terms(features: Array) -> Array:
    logs = np.log(np.maximum(features[:, [LENGTH, VOLUME]], _LEAST_SIZE) / _MIDDLE)
    return np.column_stack([np.ones(len(features)), *forces(features), logs, features[:, RESTITUTION]])


def _speed(terms: Array, weights: Array) -> tuple[Array, Array]:
    """Each run's speed, and its derivative by each part."""
    reach, slide, roll, collapse = weights @ terms.T
    drive = np.logaddexp(0, np.logaddexp(slide, roll))
    travelling, collapsing = np.exp(reach) * drive, np.exp(collapse)
    speed = np.sqrt(travelling + collapsing)
    slopes = [travelling, np.exp(reach + slide - drive), np.exp(reach + roll - drive), collapsing]
    return speed, np.array(slopes) / (2 * speed)
