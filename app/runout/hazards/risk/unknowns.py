"""Grades a gully of which some indicators are unknown, with any model that grades a complete survey.

The gully is graded six times, with its unknown indicators in each of their classes, from the mildest to the
worst. They move together, which gives the widest spread: a gully that flows often tends to flow large too.
Matrices have a row for each indicator and a column for each gully.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from runout.core.fields import Array, Mask
from runout.core.findings import Findings
from runout.hazards.risk.fields import INDICATORS, NAMES
from runout.hazards.risk.index import TOP_CLASS, Index

_BOUNDS = np.array([field.bounds for field in INDICATORS])
_BITS = 1 << np.arange(len(NAMES))
# A smaller fall in the score is rounding in the model's graph.
_LEAST_FALL = 1e-4


class Graded(NamedTuple):
    """A model's answer for complete surveys. `probabilities` has a row for each grade."""

    grade: Array
    score: Array
    probabilities: Array


class Span(NamedTuple):
    """What incomplete surveys could come to.

    Attributes:
        worst: The highest grade and score, with the probabilities averaged over the six cases.
        survey_next: The code of the unknown indicator that moves the score most.
    """

    worst: Graded
    lowest_grade: Array
    survey_next: Array


def span(
    values: Array, index: Index, graded: Callable[[Array], Graded], score: Callable[[Array], Array]
) -> Span:
    """Grade gullies whose unknown values are NaN, over the classes of `index`.

    `graded` and `score` answer a matrix of complete surveys.
    """
    unknown, typical = np.isnan(values), _class_values(index)
    swings = _swings(values, typical, score)
    # A model trained on few gullies may have learned that more of an indicator is milder.
    falls = swings < -_LEAST_FALL
    cases = [
        graded(np.where(unknown, np.where(falls, mirrored[:, None], value[:, None]), values))
        for value, mirrored in zip(typical, typical[::-1], strict=True)
    ]
    grades, scores, probabilities = map(np.array, zip(*cases, strict=True))
    return Span(
        Graded(grades.max(axis=0), scores.max(axis=0), probabilities.mean(axis=0)),
        grades.min(axis=0),
        np.where(unknown, np.abs(swings).round(9), -1).argmax(axis=0).astype(np.float64),
    )


def warn_of_unknowns(unknown: Mask, findings: Findings) -> None:
    """Give each incomplete gully one warning, which names the indicators that it lacks."""
    patterns = _BITS @ unknown
    for pattern in np.unique(patterns[patterns > 0]).tolist():
        names = ", ".join(name for name, bit in zip(NAMES, _BITS, strict=True) if pattern & bit)
        message = f"Unknown: {names}. risk_grade is the highest that the gully could have."
        findings.warn(patterns == pattern, "incomplete", None, message)


def _class_values(index: Index) -> Array:
    """Return a row of values for each class: its middle, or for the first and last, the physical limit."""
    middles = np.sqrt(index.limits[:, :-1] * index.limits[:, 1:]).clip(_BOUNDS[:, :1], _BOUNDS[:, 1:])
    return np.column_stack([_BOUNDS[:, 0], middles, _BOUNDS[:, 1]]).T


def _swings(values: Array, typical: Array, score: Callable[[Array], Array]) -> Array:
    """Return how far each unknown indicator moves the score, while the other unknown ones are middling."""
    unknown, swings = np.isnan(values), np.zeros(values.shape)
    middling = np.where(unknown, typical[TOP_CLASS // 2, :, None], values)
    for indicator in np.flatnonzero(unknown.any(axis=1)):
        least, most = middling[:, unknown[indicator]], middling[:, unknown[indicator]]
        least[indicator], most[indicator] = _BOUNDS[indicator]
        swings[indicator, unknown[indicator]] = score(most) - score(least)
    return swings
