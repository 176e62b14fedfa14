"""Refuses rows whose inputs are missing or physically impossible."""

from functools import cache

import numpy as np

from runout.core.arrays import Array, Columns, Mask, some
from runout.core.fields import LATITUDE, LONGITUDE, Input
from runout.core.findings import Findings
from runout.core.task import Task


def validate(task: Task, columns: Columns, findings: Findings) -> Columns:
    """A column for each of the task's fields, fit for a model to read.

    A refused row keeps its place, with the task's example in it, so that no later stage meets its values.
    """
    absent = np.full(len(findings.refused), np.nan)
    values = np.array([columns.get(name, absent) for name in task.fields])
    least, greatest, required, example = _limits(task)
    missing = np.isnan(values)
    if some((values < least) | (values > greatest) | (missing & required)):
        for field, column in zip(task.fields.values(), values, strict=True):
            check_limits(field, column, findings)
    no_latitude, no_longitude = missing[-2:]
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


@cache
def _limits(task: Task) -> tuple[Array, Array, Mask, Array]:
    """Column vectors, to compare with a matrix that has a row a field."""
    bounds = np.array([field.bounds for field in task.fields.values()])
    required = np.array([[field.required] for field in task.fields.values()])
    return bounds[:, :1], bounds[:, 1:], required, np.array(list(task.columns_of(task.example).values()))
