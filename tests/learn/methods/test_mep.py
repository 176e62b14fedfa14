import numpy as np
import pytest

from runout.core.learned.manifest import GRAPH_INPUT
from runout.core.learned.runtime import Runtime
from runout.learn.methods.expressions import FIRST_TERMINAL, FUNCTIONS, RISING_FUNCTIONS, evaluate
from runout.learn.methods.mep import MultiExpressionRegressor
from runout.learn.onnx import Graph

SYMBOLS = {function.compute: symbol for symbol, function in enumerate(FUNCTIONS)}


@pytest.mark.parametrize(
    ("function", "rows", "regular"),
    [
        (np.divide, [-1, 2], False),
        (np.divide, [-2, -1], True),
        (np.log10, [0, 2], False),
        (np.sqrt, [-1, 2], False),
        (np.sqrt, [0, 2], True),
        (np.tan, [1, 2], False),
        (np.tan, [2, 4], True),
        (np.power, [-2, 2], False),
        (np.exp, [1, 800], False),
    ],
)
def test_an_expression_that_is_singular_between_the_rows_is_rejected(function, rows, regular):
    chromosome = np.array([[[FIRST_TERMINAL, 0, 0], [SYMBOLS[function], 0, 0], [SYMBOLS[np.arctan], 1, 0]]])

    found = evaluate(chromosome, np.array([rows], dtype=float))

    assert np.isfinite(found.spans[found.of_gene[0, -1]]).all() == regular


def test_a_whole_population_has_the_values_of_its_chromosomes_read_one_gene_at_a_time():
    random = np.random.default_rng(0)
    terminals = random.uniform(-0.5, 2, (4, 30)) + np.arange(4)[:, None] / 2
    population = MultiExpressionRegressor(1, 200, 12)._random_genes(np.full(4, 0.25), random)[0]

    found = evaluate(population, terminals)

    compared = 0
    for chromosome, expressions in zip(population, found.of_gene, strict=True):
        values = []
        for (symbol, *arguments), expression in zip(chromosome, expressions, strict=True):
            if symbol >= FIRST_TERMINAL:
                values.append(terminals[symbol - FIRST_TERMINAL])
                continue
            compute = FUNCTIONS[symbol].compute
            with np.errstate(all="ignore"):
                values.append(compute(*(values[earlier] for earlier in arguments[: compute.nin])))
            low, high = found.spans[expression]
            if not np.isnan(low):
                compared += 1
                np.testing.assert_allclose(found.values[expression], values[-1])
                assert low - 1e-9 <= values[-1].min() <= values[-1].max() <= high + 1e-9
    assert compared > 500


def test_a_pole_that_would_fit_the_rows_exactly_is_not_chosen():
    X = np.r_[np.linspace(-2, -0.2, 20), np.linspace(0.2, 2, 20)][:, None]

    fitted = MultiExpressionRegressor(generations=20).fit(X, 1 / X[:, 0])

    assert np.abs(fitted.predict(np.linspace(-2, 2, 100_001)[:, None])).max() < 50


def test_the_printed_formula_gives_the_predictions():
    X = np.random.default_rng(0).uniform(1, 3, (60, 2))
    fitted = MultiExpressionRegressor(generations=20).fit(X, X[:, 0] ** X[:, 1] + np.log10(X[:, 1]))
    names = {"a": X[:, 0], "b": X[:, 1]} | {
        f: getattr(np, f) for f in ("sqrt", "exp", "log10", "tan", "atan")
    }

    printed = eval(fitted.formula(["a", "b"]).replace("^", "**"), names)

    np.testing.assert_allclose(printed, fitted.predict(X), rtol=1e-4)
    assert fitted.convergence_[-1] == pytest.approx(
        np.abs(printed - X[:, 0] ** X[:, 1] - np.log10(X[:, 1])).mean(), abs=1e-3
    )


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.text)
def test_every_function_is_exported_in_double_precision(function):
    X = np.random.default_rng(0).uniform(0.01, 20, (200, 2))
    graph = Graph()
    output = function.write(graph, *(graph.columns(GRAPH_INPUT, [i]) for i in range(function.compute.nin)))

    exported = Runtime(graph.serialise(2, output, 1))(X)

    np.testing.assert_allclose(exported[:, 0], function.compute(*X.T[: function.compute.nin]), rtol=1e-10)


def test_an_expression_of_rising_functions_does_not_follow_a_hump():
    X = np.linspace(1, 3.5, 40)[:, None]
    hump = np.sin(X[:, 0] - 1)

    free = MultiExpressionRegressor(generations=10).fit(X, hump)
    bound = MultiExpressionRegressor(generations=10, functions=RISING_FUNCTIONS).fit(X, hump)

    assert np.diff(free.predict(X)).min() < 0 <= np.diff(bound.predict(X)).min()


def test_a_kink_is_found_exactly_once_max_is_allowed():
    X = np.random.default_rng(0).uniform(1, 3, (60, 2))

    fitted = MultiExpressionRegressor(generations=5, functions=RISING_FUNCTIONS).fit(X, X.max(axis=1))

    np.testing.assert_allclose(fitted.predict(X), X.max(axis=1))


def test_rounding_in_the_last_bits_does_not_change_what_a_seed_evolves():
    """Processors differ so, in their sums and their exponentials."""
    random = np.random.default_rng(0)
    X = random.uniform(0.5, 3, (150, 3))
    y = X[:, 0] * np.sqrt(X[:, 1]) + 2 / X[:, 1] + random.normal(0, 0.1, 150)

    def formulas(X):
        searches = (MultiExpressionRegressor(generations=50, random_state=seed) for seed in range(6))
        return [search.fit(X, y).genes_.tolist() for search in searches]

    assert formulas(X) == formulas(X * (1 + random.uniform(-1e-15, 1e-15, X.shape)))
