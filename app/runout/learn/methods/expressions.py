"""The chromosomes of multi-expression programming, and their values, a whole population at a time.

A chromosome is a list of genes. Each is a terminal, or a function of earlier genes, so every gene ends an
expression of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runout.core.fields import Array, Indices, Mask
from runout.learn.onnx import Graph, Tensor

# The velocity paper's Table 5, by numpy's names.
PAPERS_FUNCTIONS = ("add", "subtract", "multiply", "divide", "power", "sqrt", "exp", "log10", "tan", "arctan")
# Of numbers that are not negative, each gives another, and never a smaller one for a larger argument.
RISING_FUNCTIONS = ("add", "multiply", "sqrt", "arctan", "maximum", "minimum")

_LARGEST = 1e12
# Rounding elsewhere must not tip a row on the range's edge into the root of a negative number.
_MARGIN = 1e-9
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], dtype=np.uint64)


@dataclass(frozen=True)
class Function:
    """A function that a gene can apply: its printed form, its NumPy ufunc and its ONNX writer.

    `regular` says whether it is continuous over the (low, high) bounds of its arguments.
    """

    text: str
    compute: np.ufunc
    write: Callable[..., Tensor]
    regular: Callable[..., Mask | bool] = lambda *spans: True


def _op(kind: str) -> Callable[..., Tensor]:
    return lambda graph, *operands: graph.op(kind, *operands)


def _write_log10(graph: Graph, x: Tensor) -> Tensor:
    return graph.op("Div", graph.op("Log", x), np.log(10))


def _write_tan(graph: Graph, x: Tensor) -> Tensor:
    # onnxruntime has a sine in double precision, but no tangent.
    return graph.op("Div", graph.op("Sin", x), graph.op("Sin", graph.op("Add", x, np.pi / 2)))


def _write_atan(graph: Graph, x: Tensor) -> Tensor:
    """Write an arctangent. onnxruntime's is single precision, so a Newton step on sin y - x cos y follows."""
    rough = graph.op("Cast", graph.op("Atan", graph.op("Cast", x, to=1)), to=11)
    sine, cosine = graph.op("Sin", rough), graph.op("Sin", graph.op("Add", rough, np.pi / 2))
    miss = graph.op("Sub", sine, graph.op("Mul", x, cosine))
    return graph.op("Sub", rough, graph.op("Div", miss, graph.op("Add", cosine, graph.op("Mul", x, sine))))


def _between_poles(x: Array) -> Mask:
    branch = np.floor(x / np.pi + 0.5)
    return np.asarray(branch[:, 0] == branch[:, 1])


FUNCTIONS = (
    Function("({} + {})", np.add, _op("Add")),
    Function("({} - {})", np.subtract, _op("Sub")),
    Function("({} * {})", np.multiply, _op("Mul")),
    Function("({} / {})", np.divide, _op("Div"), lambda _, divisor: divisor[:, 0] * divisor[:, 1] > 0),
    Function("({} ^ {})", np.power, _op("Pow"), lambda base, _: base[:, 0] > 0),
    Function("sqrt({})", np.sqrt, _op("Sqrt"), lambda x: x[:, 0] >= 0),
    Function("exp({})", np.exp, _op("Exp")),
    Function("log10({})", np.log10, _write_log10, lambda x: x[:, 0] > 0),
    Function("tan({})", np.tan, _write_tan, _between_poles),
    Function("atan({})", np.arctan, _write_atan),
    Function("max({}, {})", np.maximum, _op("Max")),
    Function("min({}, {})", np.minimum, _op("Min")),
)
# A gene is three integers: a function's position (or after those a terminal's), and two earlier genes.
FIRST_TERMINAL = len(FUNCTIONS)
_ARITY = np.array([function.compute.nin for function in FUNCTIONS] + [0])


@dataclass(frozen=True)
class Expressions:
    """A population's distinct expressions.

    Attributes:
        of_gene: The expression that each gene ends, by chromosome and gene.
        values: Each expression's value at each row of the data.
        spans: Each one's bounds (low, high) over the whole input range, or NaN if it may be singular there.
        sizes: The number of symbols in each expression.
    """

    of_gene: Indices
    values: Array
    spans: Array
    sizes: Indices


def evaluate(population: Indices, terminals: Array) -> Expressions:
    """Evaluate each distinct expression once. `terminals` has the shape (terminals, rows of data)."""
    keys, depths, sizes = _identify(population)
    _, first, of_gene = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    of_gene = of_gene.reshape(keys.shape)
    chromosome, gene = np.divmod(first, keys.shape[1])
    symbols, arguments = population[chromosome, gene, 0], population[chromosome, gene, 1:]
    arguments = of_gene[chromosome[:, None], arguments]

    values, spans = np.empty((len(first), terminals.shape[1])), np.empty((len(first), 2))
    # Expressions of one depth and function depend only on shallower ones, so they make one array call.
    stages = depths[chromosome, gene] * FIRST_TERMINAL + np.where(symbols < FIRST_TERMINAL, symbols, 0)
    order = np.argsort(stages, kind="stable")
    leaves, *batches = np.split(order, np.flatnonzero(np.diff(stages[order])) + 1)
    values[leaves] = terminals[symbols[leaves] - FIRST_TERMINAL]
    spans[leaves] = np.column_stack([values[leaves].min(axis=1), values[leaves].max(axis=1)])
    spans[leaves] += np.abs(spans[leaves]) * [-_MARGIN, _MARGIN]
    with np.errstate(all="ignore"):
        for batch in batches:
            function = FUNCTIONS[symbols[batch[0]]]
            operands = arguments[batch].T[: function.compute.nin]
            spans[batch] = bounds = _spans(function, spans[operands], operands[0] == operands[-1])
            regular = ~np.isnan(bounds[:, 0])
            values[batch[regular]] = function.compute(*values[operands[:, regular]])
    return Expressions(of_gene, values, spans, sizes[chromosome, gene])


def _identify(population: Indices) -> tuple[np.ndarray, Indices, Indices]:
    """Return, for each gene, a hash that equal expressions share, its depth and its size."""
    count, length, _ = population.shape
    symbols = population[..., 0].T
    # An argument that a gene does not use points at a last row, of zeros.
    used = _ARITY[np.minimum(symbols, FIRST_TERMINAL)][:, None] > np.arange(2)[:, None]
    arguments = np.where(used, population[..., 1:].transpose(1, 2, 0), length) * count + np.arange(count)
    keys = np.zeros((length + 1, count), dtype=np.uint64)
    depths, sizes = np.zeros((2, length + 1, count), dtype=np.intp)
    own = (symbols + 1).astype(np.uint64) * _HASH_FACTORS[0]
    for gene, places in enumerate(arguments):
        mixed = own[gene] + _HASH_FACTORS[1:] @ keys.take(places)
        keys[gene] = mixed ^ (mixed >> np.uint64(29))
        depths[gene] = depths.take(places).max(axis=0) + used[gene, 0]
        sizes[gene] = sizes.take(places).sum(axis=0) + 1
    return keys[:-1].T, depths[:-1].T, sizes[:-1].T


def _spans(function: Function, operands: Array, twice: Mask) -> Array:
    """Bound a function by interval arithmetic: where it is regular, its extremes are at its arguments'."""
    if len(operands) == 2:
        corners = function.compute(operands[0][:, :, None], operands[1][:, None, :]).reshape(-1, 4)
    else:
        corners = function.compute(operands[0])
    corners.sort(axis=1)
    bounds: Array = corners[:, [0, -1]]
    if function.compute is np.multiply:
        bounds[twice] = np.maximum(bounds[twice], 0.0)  # A square is never negative.
    finite = np.abs(bounds).sum(axis=1) + 0 * operands.sum(axis=(0, 2)) < _LARGEST
    bounds[~(finite & function.regular(*operands))] = np.nan
    return bounds
