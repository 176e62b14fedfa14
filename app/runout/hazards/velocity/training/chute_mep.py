"""Trains the chute's `mep`: multi-expression programming on the terms of an energy balance.

It is evolved from Runout's own simulations, and scored beside the other methods on them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from runout.core.fields import GRAVITY, Array
from runout.core.learned.manifest import Comparison
from runout.core.measures import THIS_MODEL
from runout.core.model import Evidence
from runout.hazards.velocity.chute import CHUTE_SPEED, FRONT_VELOCITY_CHUTE, SOURCE_AREA
from runout.hazards.velocity.training.chute import (
    CREDITS,
    LENGTH,
    LIMITS,
    VOLUME,
    SlideOrRoll,
    box_runs,
    forces,
    printed_runs,
    repeated_runs,
    write_forces,
)
from runout.hazards.velocity.training.rig import SOURCE_AREA_M2
from runout.learn.bundle import Trained
from runout.learn.candidates import MethodSettings, candidates
from runout.learn.dataset import Dataset
from runout.learn.fitting import SEED, compare, fit_head
from runout.learn.inspection import physical_line
from runout.learn.methods.common import Groups, Regressor
from runout.learn.methods.expressions import PAPERS_FUNCTIONS, RISING_FUNCTIONS, Function
from runout.learn.methods.mep import MultiExpressionRegressor, Value
from runout.learn.methods.wrappers import TrendCorrected
from runout.learn.onnx import Graph, Tensor
from runout.learn.validation import STANDARD, Estimator, ValidationProtocol, cross_predict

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
# A slight penalty keeps a gain at 1 where the runs leave it free.
_RIDGE_PENALTY = 0.05
# A root's slope is infinite at zero.
_LEAST_HEAD_M = 1e-7

_FORMULA = "formula from mechanics"
_CORRECTIONS = ("mep", "ann", "svr", "forest")


def search(functions: tuple[str, ...] = PAPERS_FUNCTIONS, seed: int = 0) -> MultiExpressionRegressor:
    """Build the estimator for one evolution, with as many generations as the chute's runs repay."""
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
        """Fit the offset and the gains by least squares on the speed itself."""
        count = evolved.fold(lambda _: 1, lambda _: 1, lambda _, counts: sum(counts))
        usual = np.append(abs(evolved.scale_), np.ones(count))

        def head(moves: Array) -> EnergyHead:
            return cls(evolved, evolved.offset_ + moves[0], usual * np.exp(moves[1:]))

        def misfit(moves: Array) -> Array:
            return np.append(head(moves).speed(terminals) - speeds, _RIDGE_PENALTY * moves)

        return head(least_squares(misfit, np.zeros(count + 2), max_nfev=60).x)

    def speed(self, terminals: Array) -> Array:
        """Return the speed in m/s, which is at most that of a free fall from the top of the heap."""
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
        """Return the formula, in the symbols of `TERMINALS`."""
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
        self.energy_heads_ = [EnergyHead.tuned(expression, terminals, y) for expression in evolved]

    def _predict(self, X: Array) -> Array:
        terminals = _terminals(X)
        return np.asarray(np.mean([head.speed(terminals) for head in self.energy_heads_], axis=0))

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        sine, held = write_forces(graph, features)
        drives, length = graph.op("Add", sine, held), graph.columns(features, [LENGTH])
        height = graph.op("Div", graph.columns(features, [VOLUME]), SOURCE_AREA_M2)
        soft = graph.op("Log", graph.op("Add", graph.op("Exp", graph.op("Div", drives, _SOFTNESS)), 1.0))
        soft = graph.op("Mul", graph.op("Mul", length, _SOFTNESS), soft)
        parts = (graph.op("Mul", drives, length), height, length, sine, soft)
        terminals = graph.op("Max", graph.op("Concat", *parts, axis=1), 0.0)
        speeds = graph.op("Sum", *(head.to_graph(graph, terminals) for head in self.energy_heads_))
        return graph.op("Div", speeds, float(len(self.energy_heads_)))


def _terminals(features: Array) -> Array:
    sine, held = forces(features)
    drives, length = sine + held, features[:, [LENGTH]]
    soft = length * _SOFTNESS * np.logaddexp(0, drives / _SOFTNESS)
    parts = [drives * length, features[:, [VOLUME]] / SOURCE_AREA_M2, length, sine, soft]
    return np.asarray(np.maximum(np.hstack(parts), 0.0))


def train_mep() -> Trained:
    """Train the model. Every fold evolves and tunes expressions of its own."""
    runs = box_runs()
    # Evolution is slow, and with one candidate the inner folds only serve to measure the coverage.
    fitted = fit_head(CHUTE_SPEED, runs, {"mep": EvolvedSpeed()}, {}, ValidationProtocol(inner_folds=2))
    final = {THIS_MODEL: fitted.estimator, _FORMULA: runs.training_set(CHUTE_SPEED).fit(SlideOrRoll())}
    fitted = fitted.with_comparisons(
        compare("Other methods, on the same folds", fitted.observed, _rivals(runs)),
        _unseen("Runout's runs of the paper's designs, used in no fit", repeated_runs(), final),
        _unseen("The paper's velocities for the same designs", printed_runs(), final),
    )
    heads = "; ".join(f"`{head.formula()}`" for head in fitted.estimator.energy_heads_)
    symbols = "; ".join(f"{symbol} = {meaning}" for symbol, meaning in TERMINALS.items())
    return Trained(
        task=FRONT_VELOCITY_CHUTE,
        name="mep",
        evidence=Evidence.SIMULATED,
        summary=f"Formulas evolved by multi-expression programming from {len(runs)} of Runout's simulations.",
        heads=[fitted],
        facts={SOURCE_AREA: SOURCE_AREA_M2},
        notes=[
            *LIMITS,
            "The bounds hold the error against Runout's simulations, with their source box, their front and "
            "one pack of grains. The paper's differ by several times as much: see the last scores below.",
            "The runs fill the box of inputs but not its corners, which are out of range. For a large heap "
            "on a gentle, smooth bed, further runs were faster than this model's bounds allow.",
            "This is not plain MEP. It evolves v^2 / 2g from terms of mechanics, with rising functions only "
            "(among them max and min), tunes the constants, and averages five evolutions. So it keeps every "
            "trend. It does not read restitution, which hardly moves these runs.",
            f"The speed is the mean of sqrt(2 g h) over five heads h, each held between 0 and H + L z: "
            f"{heads}. In metres, {symbols}.",
            "Each fold evolved and tuned its own expressions. But 26 designs of MEP were scored on these "
            "runs, so that score is optimistic. Runout's runs of the paper's designs are a harder test, "
            "as many lie on the box's edges, but not a fresh one: the design before this one was scored on "
            "them too, with an RMSE of 0.114 m/s.",
            "`plain mep` is one evolution from the six inputs, with the paper's functions. The other methods "
            "are those of `runout train`, as corrections to a line or to the formula of `slide-or-roll`, "
            "here fitted to these runs alone. Its form was the better of two, compared on 65 of them.",
        ],
        credits=CREDITS,
    )


def _rivals(runs: Dataset) -> dict[str, Array]:
    line = physical_line(CHUTE_SPEED, runs, None)
    offered = candidates(MethodSettings(target=CHUTE_SPEED, line=line), _CORRECTIONS, len(runs))
    methods = {
        "plain mep": search(),
        "line": line,
        **{f"line + {name}": offered[name] for name in _CORRECTIONS},
        _FORMULA: SlideOrRoll(),
        **{f"formula + {n}": TrendCorrected(offered[n].correction, SlideOrRoll()) for n in _CORRECTIONS},
    }
    training_set = runs.training_set(CHUTE_SPEED)
    return {
        name: CHUTE_SPEED.from_learned(
            cross_predict(method, training_set, STANDARD.folds, SEED), runs.columns
        )
        for name, method in methods.items()
    }


def _unseen(title: str, runs: Dataset, models: dict[str, Estimator]) -> Comparison:
    training_set = runs.training_set(CHUTE_SPEED)
    return compare(
        title, training_set.values, {name: m.predict(training_set.features) for name, m in models.items()}
    )
