"""Which factors an output's uncertainty comes from."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel, Field

from runout.core.arrays import Array
from runout.core.fields import Choice
from runout.core.uncertainty.sampling import Study

# Dropping refused cases makes the factors depend on each other, which Sobol's indices assume away.
LEAST_COMPLETE = 0.9


class SobolIndex(BaseModel):
    """A factor's shares of the output's variance."""

    factor: str = Field(description="An input, or `model_error`.")
    first_order: float = Field(description="The share that knowing this factor exactly would remove.")
    total: float = Field(description="The share that it takes part in, alone or with others.")
    sampling_error: float = Field(description="About how far another seed would move these two.")


class Curve(BaseModel):
    """The best estimate as one input crosses its range, with the others at their medians."""

    input: str
    share: float = Field(description="Its swing over the sum of all the inputs' swings.")
    swing: float = Field(description="The greatest output less the least.")
    values: list[float] | list[str]
    outputs: list[float | None] = Field(description="Null where the case was refused.")


def sobol_indices(
    study: Study, evaluate: Callable[[Array], Array], first: Array, second: Array, at_first: Array
) -> list[SobolIndex] | None:
    """Saltelli's design on two sets of points, largest first. None if too many cases have no answer."""
    swaps = np.eye(len(first), dtype=np.bool_)[:, :, None]
    results = np.array(
        [at_first, evaluate(second), *(evaluate(np.where(swap, second, first)) for swap in swaps)]
    )
    complete = np.isfinite(results).all(axis=0)
    if complete.mean() < LEAST_COMPLETE:
        return None
    results = results[:, complete]
    halves = [_indices(half) for half in np.array_split(results, 2, axis=1)]
    errors = np.abs(halves[0] - halves[1]).max(axis=0) / 2
    # An estimate can stray a little outside what a share can be.
    first_order, total = np.clip(_indices(results), 0, 1)
    indices = [
        SobolIndex(factor=factor, first_order=min(alone, whole), total=whole, sampling_error=error)
        for factor, alone, whole, error in zip(study.factors, first_order, total, errors, strict=True)
    ]
    return sorted(indices, key=lambda index: -index.total)


def _indices(results: Array) -> Array:
    """A row of first-order and a row of total indices, from the results at A, at B, and at each mix."""
    from scipy import stats

    factors, count = len(results) - 2, results.shape[1]
    if not (spread := np.ptp(results[:2])):
        return np.zeros((2, factors))
    # scipy takes only a power of two. Cases at the mean add nothing to either side of an index's ratio.
    size = 1 << (count - 1).bit_length()
    # It also fails on a lone factor, so it gets a spare one.
    padded = np.pad((results - results[:2].mean()) / spread, ((0, 1), (0, size - count)))
    found = stats.sobol_indices(
        func={"f_A": padded[:1], "f_B": padded[1:2], "f_AB": padded[2:, None]}, n=size
    )
    return np.array([found.first_order, found.total_order])[:, :factors]


def curves(study: Study, output: str) -> list[Curve]:
    """One input at a time, the largest swing first."""
    found = []
    for name, varied in study.varied.items():
        steps, field = varied.steps, study.task.fields[name]
        outputs = study.answer({name: steps}, len(steps)).outputs[output]
        answered = outputs[~np.isnan(outputs)]
        found.append(
            Curve(
                input=name,
                share=0.0,
                swing=np.ptp(answered) if len(answered) else 0.0,
                values=[field.labels[int(code)] for code in steps]
                if isinstance(field, Choice)
                else steps.tolist(),
                outputs=[None if np.isnan(value) else value for value in outputs.tolist()],
            )
        )
    total = sum(curve.swing for curve in found)
    for curve in found:
        curve.share = curve.swing / total if total else 0.0
    return sorted(found, key=lambda curve: -curve.swing)
