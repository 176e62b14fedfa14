"""The one prediction path: validate, derive, infer, check, round. A single request is a batch of one row."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from runout.core.fields import LATITUDE, LONGITUDE, Array, Band, Category, Columns, Input, Mask, some
from runout.core.findings import Findings
from runout.core.model import DEFAULT_LEVEL, Level, Model, Outputs, Query
from runout.core.rounding import significant
from runout.core.task import Task, Value


@dataclass(frozen=True, slots=True)
class Scored:
    """A batch's answers. `matrix` has a row for each of the task's output columns, NaN where null.

    `columns` are the inputs and derived numbers; they mean nothing at a refused row.
    """

    task: Task
    columns: Columns
    matrix: Array
    findings: Findings

    @property
    def outputs(self) -> Columns:
        """The outputs by name."""
        return dict(zip(self.task.output_columns, self.matrix, strict=True))

    def rows(self) -> list[dict[str, Value]]:
        """Return each row's outputs, with classes as labels. A null number stays NaN."""
        rows = [dict(zip(self.task.output_columns, row, strict=True)) for row in self.matrix.T.tolist()]
        for name, labels in _labels(self.task).items():
            for row in rows:
                row[name] = labels.get(row[name])
        return rows


# NaN and overflow are expected on the way, and are caught once, on the outputs.
@np.errstate(all="ignore")
def score(
    task: Task,
    model: Model,
    inputs: Columns,
    level: Level = DEFAULT_LEVEL,
    findings: Findings | None = None,
    *,
    rounded: bool = True,
) -> Scored:
    """Answer every row that can be answered. Pass `findings` if a reader has already refused some.

    Outputs that only feed another model are not `rounded`, so that an answer is rounded once.
    """
    findings = findings or Findings(len(next(iter(inputs.values()))))
    columns = prepare(task, inputs, findings)
    outputs = model.answer(Query(columns, level, findings, model.catalog))
    return finish(task, model, columns, outputs, findings, rounded=rounded)


@np.errstate(all="ignore")
def prepare(task: Task, inputs: Columns, findings: Findings) -> Columns:
    """Return the validated inputs and their derived numbers, which models read in service and in training."""
    findings.settle()
    columns = validate(task, inputs, findings)
    findings.settle()
    columns |= task.derive(columns, findings)
    findings.settle()
    return columns


def validate(task: Task, columns: Columns, findings: Findings) -> Columns:
    """Refuse rows with a missing or impossible input, and return a column for each of the task's fields.

    A refused row keeps its place, with the task's example in it, so that no later stage meets its values.
    """
    absent = np.full(len(findings.refused), np.nan)
    values = np.array([columns.get(name, absent) for name in task.fields])
    least, greatest, required, example = _input_limits(task)
    missing = np.isnan(values)
    if some((values < least) | (values > greatest) | (missing & required)):
        for field, column in zip(task.fields.values(), values, strict=True):
            check_limits(field, column, findings)
    no_latitude, no_longitude = missing[-2], missing[-1]
    if some(half_placed := no_latitude ^ no_longitude):
        message = "A position needs both latitude and longitude."
        findings.refuse(half_placed & no_latitude, "missing", LATITUDE.name, message)
        findings.refuse(half_placed & no_longitude, "missing", LONGITUDE.name, message)
    if findings.errors:
        values[:, findings.refused] = example
    return dict(zip(task.fields, values, strict=True))


def check_limits(field: Input, values: Array, findings: Findings) -> None:
    """Refuse the rows where a field is impossible, or is required and missing."""
    if field.required:
        findings.refuse(np.isnan(values), "missing", field.name, f"A value is required, {field.limits}.")
    least, greatest = field.bounds
    message = f"{{}} is not possible: it must be {field.limits}."
    findings.refuse((values < least) | (values > greatest), "impossible", field.name, message, values)


def finish(
    task: Task, model: Model, columns: Columns, outputs: Outputs, findings: Findings, *, rounded: bool = True
) -> Scored:
    """Put a model's outputs in the task's order, refuse any row whose answer is not physical, and round."""
    matrix = _stack(task, outputs, len(findings.refused))
    findings.settle()
    _refuse_unphysical(task, model, matrix, findings)
    if findings.errors:
        matrix[:, findings.refused] = np.nan
        findings.drop_warnings_of_refused()
    return Scored(task, columns, significant(matrix) if rounded else matrix, findings)


def _stack(task: Task, outputs: Outputs, size: int) -> Array:
    null = np.full(size, np.nan)
    rows: list[Array] = []
    for output in task.outputs:
        given = outputs.get(output.name, null)
        parts = (given.value, given.low, given.high) if isinstance(given, Band) else (given, null, null)
        rows += parts[: len(output.columns)]
    return np.array(rows, dtype=np.float64)


def _refuse_unphysical(task: Task, model: Model, matrix: Array, findings: Findings) -> None:
    """Refuse the rows that have a negative or infinite output, or lack a required one."""
    negative = matrix < 0
    undefined = np.isinf(matrix) | (np.isnan(matrix) & _required_outputs(task))
    if not some(negative | undefined):
        return
    for index, name in enumerate(task.output_columns):
        message = (
            f"The model {model.name} gives a negative {name} ({{}}) for these inputs. Use another model."
        )
        findings.refuse(negative[index], "no_answer", None, message, matrix[index].clip(-1e300, 0).round(2))
        message = (
            f"The model {model.name} gives no finite {name}: these inputs are too far outside its range."
        )
        findings.refuse(undefined[index], "no_answer", None, message)
        findings.settle()


class _InputLimits(NamedTuple):
    """Column vectors, to compare with a matrix that has a row for each of a task's fields."""

    least: Array
    greatest: Array
    required: Mask
    example: Array


@cache
def _input_limits(task: Task) -> _InputLimits:
    bounds = np.array([field.bounds for field in task.fields.values()])
    return _InputLimits(
        least=bounds[:, :1],
        greatest=bounds[:, 1:],
        required=np.array([[field.required] for field in task.fields.values()]),
        example=np.array(list(task.columns_of(task.example).values())),
    )


@cache
def _required_outputs(task: Task) -> Mask:
    needed = {output.name for output in task.outputs if not output.optional}
    return np.array([[name in needed] for name in task.output_columns])


@cache
def _labels(task: Task) -> dict[str, dict[float, str]]:
    categories = (output for output in task.outputs if isinstance(output, Category))
    return {c.name: {float(code): label for code, label in enumerate(c.labels)} for c in categories}
