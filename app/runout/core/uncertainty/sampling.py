"""Draws cases from uncertain inputs, and answers them through the one prediction path."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array, Columns, Mask
from runout.core.calibration import DEFAULT_LEVEL, Level
from runout.core.fields import Quantity
from runout.core.model import Model
from runout.core.scoring import Scored, score
from runout.core.task import Task
from runout.core.uncertainty.distributions import Varied

MODEL_ERROR = "model_error"
# The highest level that a request may ask for. Beyond it, no model's tail means anything.
_HIGHEST_LEVEL = 0.999
# These refusals find no fault with a case: it could happen, but it lies beyond the model.
_BEYOND_THE_MODEL = ("no_answer", "not_covered")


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
class Study:
    """A model, the inputs that are known (as columns of one row), and those that vary."""

    task: Task
    model: Model
    fixed: Columns
    varied: Mapping[str, Varied]

    @property
    def factors(self) -> tuple[str, ...]:
        """What makes the answer uncertain."""
        return (*self.varied, MODEL_ERROR)

    def points(self, samples: int, seed: int) -> tuple[Array, Array]:
        """Two independent sets of scrambled Sobol points, each with a row a factor."""
        from scipy.stats import qmc

        count = len(self.factors)
        points = qmc.Sobol(2 * count, rng=seed).random_base2((samples - 1).bit_length())[:samples].T
        return points[:count], points[count:]

    def draw(self, points: Array) -> Draws:
        """The cases at these points. The last row places each within the model's own error.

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
        """Cases that have `inputs`, the known inputs, and any other at its centre."""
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
