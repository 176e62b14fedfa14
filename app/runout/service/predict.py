"""Single predictions. Those that arrive together are scored together, as one batch."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from runout.core.coalescing import Coalescer
from runout.core.errors import InvalidInputError, Notice
from runout.core.findings import notices_by_row
from runout.core.model import Model
from runout.core.scoring import score
from runout.core.task import Task, Value

# Bounds how long one inference holds the event loop.
_QUESTIONS_PER_BATCH = 256


class Question(NamedTuple):
    """One row to predict, whose values already have the right types."""

    task: Task
    model: Model
    inputs: Mapping[str, Value]
    level: float


class Answer(NamedTuple):
    """One row's outputs. A null number is NaN."""

    outputs: dict[str, Value]
    in_range: bool
    warnings: list[Notice]


def shared_inference() -> Coalescer[Question, Answer]:
    """Return a queue that scores concurrent questions together. A refused one raises `InvalidInputError`."""
    return Coalescer(_answer_all, _QUESTIONS_PER_BATCH)


async def _answer_all(questions: list[Question]) -> list[Answer | Exception]:
    # By identity, not by name: two versions of a model meet here while one replaces the other.
    by_model: dict[int, list[int]] = defaultdict(list)
    for index, question in enumerate(questions):
        by_model[id(question.model)].append(index)
    answers: dict[int, Answer | Exception] = {}
    for indices in by_model.values():
        answers.update(zip(indices, _answer_alike([questions[index] for index in indices]), strict=True))
    return [answers[index] for index in range(len(questions))]


def _answer_alike(questions: list[Question]) -> list[Answer | Exception]:
    """Score questions for one task and model as a batch."""
    task, model, _, level = questions[0]
    levels = [question.level for question in questions]
    columns = task.columns_of(*[question.inputs for question in questions])
    try:
        scored = score(task, model, columns, level if len(set(levels)) == 1 else np.array(levels))
    except Exception as fault:
        # A fault that one row provokes must not fail the rows that happened to arrive with it.
        return [fault] if len(questions) == 1 else [_answer_alike([question])[0] for question in questions]
    findings = scored.findings
    errors, warnings = notices_by_row(findings.errors), notices_by_row(findings.warnings)
    return [
        InvalidInputError.of(*errors[row])
        if row in errors
        else Answer(outputs, in_range, warnings.get(row, []))
        for row, (outputs, in_range) in enumerate(zip(scored.rows(), findings.in_range.tolist(), strict=True))
    ]
