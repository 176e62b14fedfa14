"""A front's speed by multi-expression programming, from the terms of an energy balance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from runout.core.arrays import Array
from runout.core.constants import GRAVITY
from runout.hazards.velocity.recipe.chute_runs import LENGTH, VOLUME, forces, write_forces
from runout.hazards.velocity.simulation.rig import SOURCE_AREA_M2
from runout.learn.graph import Graph, Tensor
from runout.learn.methods.common import Groups, Regressor
from runout.learn.methods.expressions import PAPERS_FUNCTIONS, RISING_FUNCTIONS, Function
from runout.learn.methods.mep import MultiExpressionRegressor, Value

# A collapsing heap moves on a bed that would hold a lone grain, so each drive also comes rounded off.
_SOFTNESS = 0.05
# None is negative, and none falls on a steeper, longer or smoother chute, or for a larger heap.
TERMINALS = {
    "R": "L max(sin a - mu_r cos a, 0)",
    "S": "L max(sin a - mu_s cos a, 0)",
    "H": "the heap's height",
    "L": "the length",
    "z": "sin a",
    "r": f"{_SOFTNESS} L ln(1 + exp((sin a - mu_r cos a) / {_SOFTNESS}))",
    "s": f"{_SOFTNESS} L ln(1 + exp((sin a - mu_s cos a) / {_SOFTNESS}))",
}
_DROP = [list(TERMINALS).index(symbol) for symbol in "HLz"]
# A slight pull keeps a gain at 1 where the runs leave it free.
_PULL = 0.05
# A root's slope is infinite at zero.
_LEAST_HEAD_M = 1e-7


def search(functions: tuple[str, ...] = PAPERS_FUNCTIONS, seed: int = 0) -> MultiExpressionRegressor:
    """One evolution, as long as the chute's runs repay."""
    return MultiExpressionRegressor(
        code_length=30, generations=200, parsimony=0.002, functions=functions, random_state=seed
    )


@dataclass(frozen=True)
class EnergyHead:
    """v^2 / 2g, in metres: an offset, plus an evolved expression with a gain on it and on each terminal.

    Evolution finds a form, but builds poor constants from the few that it has. Gains are positive, so the
    expression still rises with every terminal.
    """

    evolved: MultiExpressionRegressor
    offset: float
    gains: Array

    @classmethod
    def tuned(cls, evolved: MultiExpressionRegressor, terminals: Array, speeds: Array) -> "EnergyHead":
        """With the offset and gains of least squared error in the speed itself."""
        count = evolved.fold(lambda _: 1, lambda _: 1, lambda _, counts: sum(counts))
        usual = np.append(abs(evolved.scale_), np.ones(count))

        def head(moves: Array) -> EnergyHead:
            return cls(evolved, evolved.offset_ + moves[0], usual * np.exp(moves[1:]))

        def misfit(moves: Array) -> Array:
            return np.append(head(moves).speed(terminals) - speeds, _PULL * moves)

        return head(least_squares(misfit, np.zeros(count + 2), max_nfev=60).x)

    def speed(self, terminals: Array) -> Array:
        """In m/s, and never more than a free fall from the top of the heap."""
        expression = self._fold(
            lambda column, gain: gain * terminals[:, column],
            lambda value: np.full(len(terminals), value),
            lambda function, operands: function.compute(*operands),
        )
        height, length, sine = terminals[:, _DROP].T
        head: Array = np.minimum(self.offset + self.gains[0] * expression, height + length * sine)
        return np.sqrt(2 * GRAVITY * np.maximum(head, _LEAST_HEAD_M))

    def to_graph(self, graph: Graph, terminals: Tensor) -> Tensor:
        expression = self._fold(
            lambda column, gain: graph.op("Mul", graph.columns(terminals, [column]), gain),
            lambda value: graph.op("Identity", value),
            lambda function, operands: function.write(graph, *operands),
        )
        height, length, sine = (graph.columns(terminals, [column]) for column in _DROP)
        head = graph.op("Add", graph.op("Mul", expression, self.gains[0]), self.offset)
        head = graph.op("Min", head, graph.op("Add", height, graph.op("Mul", length, sine)))
        return graph.op("Sqrt", graph.op("Mul", graph.op("Max", head, _LEAST_HEAD_M), 2 * GRAVITY))

    def formula(self) -> str:
        """In the symbols of `TERMINALS`."""
        text = self._fold(
            lambda column, gain: f"{gain:.4g} * {list(TERMINALS)[column]}",
            "{:.4g}".format,
            lambda function, parts: function.text.format(*parts),
        )
        return f"{self.offset:.4g} + {self.gains[0]:.4g} * {text}"

    def _fold(
        self,
        terminal: Callable[[int, float], Value],
        constant: Callable[[float], Value],
        apply: Callable[[Function, list[Value]], Value],
    ) -> Value:
        gains = iter(self.gains[1:].tolist())
        return self.evolved.fold(
            lambda column: terminal(column, next(gains)), lambda value: constant(value * next(gains)), apply
        )


class EvolvedSpeed(Regressor):
    """The mean speed of several evolutions, which seldom share their mistakes. It keeps every trend."""

    def __init__(self, evolutions: int = 5) -> None:
        self.evolutions = evolutions

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        terminals = _terminals(X)
        head = y**2 / (2 * GRAVITY)
        evolved = (search(RISING_FUNCTIONS, seed).fit(terminals, head) for seed in range(self.evolutions))
        self.heads_ = [EnergyHead.tuned(expression, terminals, y) for expression in evolved]

    def _predict(self, X: Array) -> Array:
        terminals = _terminals(X)
        return np.asarray(np.mean([head.speed(terminals) for head in self.heads_], axis=0))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        sine, held = write_forces(graph, features)
        drives, length = graph.op("Add", sine, held), graph.columns(features, [LENGTH])
        height = graph.op("Div", graph.columns(features, [VOLUME]), SOURCE_AREA_M2)
        soft = graph.op("Log", graph.op("Add", graph.op("Exp", graph.op("Div", drives, _SOFTNESS)), 1.0))
        soft = graph.op("Mul", graph.op("Mul", length, _SOFTNESS), soft)
        parts = (graph.op("Mul", drives, length), height, length, sine, soft)
        terminals = graph.op("Max", graph.op("Concat", *parts, axis=1), 0.0)
        speeds = graph.op("Sum", *(head.to_graph(graph, terminals) for head in self.heads_))
        return graph.op("Div", speeds, float(len(self.heads_)))


def _terminals(features: Array) -> Array:
    sine, held = forces(features)
    drives, length = sine + held, features[:, [LENGTH]]
    soft = length * _SOFTNESS * np.logaddexp(0, drives / _SOFTNESS)
    parts = [drives * length, features[:, [VOLUME]] / SOURCE_AREA_M2, length, sine, soft]
    return np.asarray(np.maximum(np.hstack(parts), 0.0))
