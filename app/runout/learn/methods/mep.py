"""Multi-expression programming: evolves a formula, as the velocity paper does."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from runout.core.fields import Array, Indices
from runout.learn.methods.common import Groups, Regressor, varies
from runout.learn.methods.expressions import FIRST_TERMINAL, FUNCTIONS, PAPERS_FUNCTIONS, Function, evaluate
from runout.learn.onnx import Graph, Tensor

Value = TypeVar("Value")

CONSTANTS = (0.5, 1.0, 2.0, 3.0, 5.0, 10.0)
_CONSTANT_SHARE = 0.2
_OPERATOR_SHARE = 0.6
# An expression that could pass the data by more than this many of its ranges is as bad as a singular one.
_MOST_OVERSHOOT = 10.0
_MOST_SYMBOLS = 60
_MIGRATION_INTERVAL = 10


class MultiExpressionRegressor(Regressor):
    """Evolves chromosomes in a ring of sub-populations, by tournament, uniform crossover and mutation.

    A chromosome is as fit as its best expression, by mean absolute error. Beyond the paper, an expression
    is scored after the best offset and scale, may use a few constants, pays `parsimony` of its error for
    each symbol, and is rejected unless interval arithmetic proves it regular over the whole input range.
    Nothing is proven beyond that range, so a model uses it as the correction of a `TrendCorrected`.

    Args:
        functions: The members of `FUNCTIONS` that it may use, by numpy's names.
        until: Called after each generation; evolution ends when it returns true.

    Attributes:
        convergence_: The best expression's mean absolute error after each generation.
    """

    def __init__(
        self,
        subpopulations: int = 4,
        subpopulation_size: int = 100,
        code_length: int = 24,
        generations: int = 100,
        tournament_size: int = 10,
        crossover: float = 0.9,
        mutation: float = 0.03,
        parsimony: float = 0.005,
        functions: tuple[str, ...] = PAPERS_FUNCTIONS,
        until: Callable[[], bool] | None = None,
        random_state: int = 0,
    ) -> None:
        self.subpopulations = subpopulations
        self.subpopulation_size = subpopulation_size
        self.code_length = code_length
        self.generations = generations
        self.tournament_size = tournament_size
        self.crossover = crossover
        self.mutation = mutation
        self.parsimony = parsimony
        self.functions = functions
        self.until = until
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, groups: Groups) -> None:
        random = np.random.default_rng(self.random_state)
        terminals = np.vstack([X.T, np.outer(CONSTANTS, np.ones(len(X)))])
        features = varies(X) * (1 - _CONSTANT_SHARE) / max(varies(X).sum(), 1)
        odds = np.append(features, np.full(len(CONSTANTS), (1 - features.sum()) / len(CONSTANTS)))

        population = self._random_genes(odds, random)
        fitness, _, _ = self._assess(population, terminals, y)
        history = []
        for generation in range(1, self.generations + 1):
            offspring = self._breed(population, fitness, self._random_genes(odds, random), random)
            population, fitness = _survivors(
                np.concatenate([population, offspring], axis=1),
                np.concatenate([fitness, self._assess(offspring, terminals, y)[0]], axis=1),
            )
            if generation % _MIGRATION_INTERVAL == 0:
                population[:, -1] = np.roll(population[:, 0], 1, axis=0)
                fitness[:, -1] = np.roll(fitness[:, 0], 1)
            history.append(population[fitness[:, 0].argmin(), 0].copy())
            if self.until and self.until():
                break

        _, errors, ends = self._assess(np.array([history]), terminals, y)
        self.convergence_ = errors[0]
        self.genes_ = history[-1][: ends[0, -1] + 1]
        self.scale_, self.offset_ = 0.0, float(y.mean())
        if np.isfinite(errors[0, -1]) and varies(values := self._expression(X)):
            self.scale_ = float(np.cov(values, y, bias=True)[0, 1] / values.var())
            self.offset_ -= self.scale_ * float(values.mean())
        else:
            self.genes_ = np.array([[FIRST_TERMINAL, 0, 0]])

    def _random_genes(self, odds: Array, random: np.random.Generator) -> Indices:
        shape = (self.subpopulations, self.subpopulation_size, self.code_length)
        allowed = np.array([function.compute.__name__ in self.functions for function in FUNCTIONS])
        shares = np.append(allowed * _OPERATOR_SHARE / len(self.functions), odds * (1 - _OPERATOR_SHARE))
        symbols = random.choice(len(shares), shape, p=shares)
        symbols[..., 0] = FIRST_TERMINAL + random.choice(len(odds), shape[:2], p=odds)
        arguments = random.random((*shape, 2)) * np.arange(self.code_length)[:, None]
        return np.concatenate([symbols[..., None], arguments.astype(np.intp)], axis=-1)

    def _breed(
        self, population: Indices, fitness: Array, mutants: Indices, random: np.random.Generator
    ) -> Indices:
        """Return two offspring from each pair of tournament winners, within each sub-population."""
        islands, size = fitness.shape
        pairs, island = -(-size // 2), np.arange(islands)[:, None]
        entrants = random.integers(size, size=(self.tournament_size, 2, islands, pairs))
        winners = np.take_along_axis(entrants, fitness[island, entrants].argmin(axis=0)[None], axis=0)[0]
        mothers, fathers = population[island, winners]
        crossed = random.random((islands, pairs, 1, 1)) < self.crossover
        swapped = crossed & (random.random((islands, pairs, self.code_length, 1)) < 0.5)
        offspring = np.concatenate(
            [np.where(swapped, fathers, mothers), np.where(swapped, mothers, fathers)], axis=1
        )[:, :size]
        return np.where(random.random(offspring.shape) < self.mutation, mutants, offspring)

    def _assess(self, population: Indices, terminals: Array, y: Array) -> tuple[Array, Array, Indices]:
        """Return each chromosome's fitness (less is better), its error, and its best expression's gene."""
        found = evaluate(population.reshape(-1, self.code_length, 3), terminals)
        usable = np.flatnonzero(~np.isnan(found.spans[:, 0]) & (found.sizes <= _MOST_SYMBOLS))
        values, centred = found.values[usable], y - y.mean()
        means = values.mean(axis=1, keepdims=True)
        values -= means
        power = np.einsum("ij,ij->i", values, values)
        # Variation at the level of rounding would be scaled up into a fit that no other machine repeats.
        distinct = power > len(y) * (1e-6 * np.maximum(np.abs(means[:, 0]), 1e-3)) ** 2
        scales = np.divide(values @ centred, power, out=np.zeros(len(power)), where=distinct)[:, None]
        values *= scales
        values -= centred
        tame = np.abs((found.spans[usable] - means) * scales).max(axis=1) <= _MOST_OVERSHOOT * np.ptp(y)
        errors = np.full(len(found.sizes), np.inf)
        errors[usable] = np.where(tame, np.abs(values, out=values).mean(axis=1), np.inf)
        fitness = (errors + 1e-9 * y.std()) * (1 + self.parsimony * found.sizes)
        # Equivalent expressions differ in their last bits, and differently on each processor. Rounded, they
        # tie everywhere, so that a seed takes one path.
        fitness = fitness.astype(np.float32).astype(np.float64)
        ends = fitness[found.of_gene].argmin(axis=1)
        best = found.of_gene[np.arange(len(ends)), ends].reshape(population.shape[:2])
        return fitness[best], errors[best], ends.reshape(best.shape)

    def fold(
        self,
        feature: Callable[[int], Value],
        constant: Callable[[float], Value],
        apply: Callable[[Function, list[Value]], Value],
    ) -> Value:
        """Build the evolved expression, without its offset and scale, from its terminals upwards.

        `feature` and `constant` make a terminal's value, and `apply` combines values by a function.
        """

        def build(gene: int) -> Value:
            symbol, *arguments = self.genes_[gene].tolist()
            if symbol < FIRST_TERMINAL:
                function = FUNCTIONS[symbol]
                return apply(function, [build(earlier) for earlier in arguments[: function.compute.nin]])
            terminal = symbol - FIRST_TERMINAL
            beyond = terminal - self.n_features_in_
            return feature(terminal) if beyond < 0 else constant(CONSTANTS[beyond])

        return build(len(self.genes_) - 1)

    def _expression(self, X: Array) -> Array:
        return self.fold(
            lambda column: X[:, column],
            lambda value: np.full(len(X), value),
            lambda function, operands: function.compute(*operands),
        )

    def _predict(self, X: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.offset_ + self.scale_ * self._expression(X)

    def to_graph(self, graph: Graph, features: Tensor) -> Tensor:
        expression = self.fold(
            lambda column: graph.columns(features, [column]),
            lambda value: graph.op("Identity", value),
            lambda function, operands: function.write(graph, *operands),
        )
        return graph.op("Add", graph.op("Mul", expression, self.scale_), self.offset_)

    def formula(self, names: list[str]) -> str:
        """Return the formula, given a name for each feature. Angles inside tan and atan are radians."""
        text = self.fold(
            names.__getitem__, "{:g}".format, lambda function, parts: function.text.format(*parts)
        )
        return f"{self.offset_:.6g} {'-' if self.scale_ < 0 else '+'} {abs(self.scale_):.6g} * {text}"


def _survivors(population: Indices, fitness: Array) -> tuple[Indices, Array]:
    """Return the better half of each sub-population, best first. Duplicates go last, for variety."""
    island = np.arange(len(fitness))[:, None]
    # Reversed, so that a newcomer displaces its equal, and unused genes keep drifting.
    order = fitness.shape[1] - 1 - np.argsort(fitness[:, ::-1], axis=1, kind="stable")
    ranked = fitness[island, order]
    repeated = np.zeros(ranked.shape, dtype=np.bool_)
    repeated[:, 1:] = ranked[:, 1:] <= ranked[:, :-1] * (1 + 1e-9)
    kept = order[island, np.argsort(repeated, axis=1, kind="stable")[:, : fitness.shape[1] // 2]]
    return population[island, kept], fitness[island, kept]
