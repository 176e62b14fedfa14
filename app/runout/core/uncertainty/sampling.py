"""Samples cases from uncertain inputs, answers them, and finds which factors an output is sensitive to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from runout.core.fields import Array, Choice, Columns, Mask, Quantity
from runout.core.model import DEFAULT_LEVEL, Level, Model
from runout.core.scoring import Scored, score
from runout.core.task import Task
from runout.core.uncertainty.distributions import Varied

MODEL_ERROR = "model_error"
# The highest level that a request may ask for. Beyond it, no model's tail means anything.
_HIGHEST_LEVEL = 0.999
# These refusals find no fault with a case: it could happen, but it lies beyond the model.
_BEYOND_THE_MODEL = ("no_answer", "not_covered")
# Dropping refused cases makes the factors depend on each other, which Sobol's indices assume away.
LEAST_COMPLETE = 0.9


@dataclass(frozen=True)
class Draws:
    """Sampled cases.

    Attributes:
        values: Each output with the model's error added, where it has bounds.
        at_worst: The refused cases that count as the worst outcome, since leaving them out would look safe.
    """

    scored: Scored
    values: Columns
    at_worst: Mask


@dataclass(frozen=True)
class Sampler:
    """A model, the inputs that are known (as columns of one row), and those that vary."""

    task: Task
    model: Model
    fixed: Columns
    varied: Mapping[str, Varied]

    @property
    def factors(self) -> tuple[str, ...]:
        """The sources of uncertainty: each varied input, then the model's own error."""
        return (*self.varied, MODEL_ERROR)

    def points(self, samples: int, seed: int) -> tuple[Array, Array]:
        """Return two independent sets of scrambled Sobol points, each with a row for each factor."""
        from scipy.stats import qmc

        count = len(self.factors)
        points = qmc.Sobol(2 * count, rng=seed).random_base2((samples - 1).bit_length())[:samples].T
        return points[:count], points[count:]

    def draw(self, points: Array) -> Draws:
        """Answer the cases at these points. The last row of `points` places each within the model's error.

        An error's quantile u is the bound of the interval of level |2u - 1|, on the side where u lies.
        """
        inputs = {
            name: varied.at(row) for (name, varied), row in zip(self.varied.items(), points, strict=False)
        }
        error = 2 * points[-1] - 1
        scored = self.answer(inputs, len(error), np.clip(np.abs(error), 1e-9, _HIGHEST_LEVEL))
        outputs = scored.outputs
        values: Columns = {}
        beyond, at_worst = _beyond_the_model(scored), np.zeros(len(error), dtype=np.bool_)
        for output in self.task.outputs:
            value, *bounds = (outputs[name] for name in output.columns)
            if isinstance(output, Quantity) and output.compute:
                value = output.compute(values)
            elif bounds:
                # Beside another bound, a null one is a case with no such output: a slide that never arrives.
                value = np.where(np.isnan(bounds).all(axis=0), value, np.where(error < 0, *bounds))
            if isinstance(output, Quantity) and output.worst is not None and not np.isnan(value).all():
                value, at_worst = np.where(beyond, output.worst, value), beyond
            values[output.name] = value
        return Draws(scored, values, at_worst)

    def answer(self, inputs: Columns, size: int, level: Level = DEFAULT_LEVEL) -> Scored:
        """Score cases that have `inputs` and the known inputs, with every other input at its centre."""
        held = self.fixed | {
            name: np.array([varied.centre]) for name, varied in self.varied.items() if name not in inputs
        }
        columns = {name: np.broadcast_to(value, size) for name, value in held.items()}
        return score(self.task, self.model, columns | inputs, level)


def _beyond_the_model(scored: Scored) -> Mask:
    rows = np.zeros_like(scored.findings.refused)
    for error in scored.findings.errors:
        if error.code in _BEYOND_THE_MODEL:
            rows[error.rows] = True
    return rows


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
    sampler: Sampler, evaluate: Callable[[Array], Array], first: Array, second: Array, at_first: Array
) -> list[SobolIndex] | None:
    """Return Sobol indices by Saltelli's design, largest first, or None if too many cases have no answer."""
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
        for factor, alone, whole, error in zip(sampler.factors, first_order, total, errors, strict=True)
    ]
    return sorted(indices, key=lambda index: -index.total)


def _indices(results: Array) -> Array:
    """Return a row of first-order and a row of total indices, from the results at A, at B and at each mix."""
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


def curves(sampler: Sampler, output: str) -> list[Curve]:
    """Vary one input at a time, and return the output's curves, with the largest swing first."""
    found = []
    for name, varied in sampler.varied.items():
        steps, field = varied.steps, sampler.task.fields[name]
        outputs = sampler.answer({name: steps}, len(steps)).outputs[output]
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
