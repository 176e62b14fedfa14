"""One task asks another, as a hazard class asks for a volume."""

from collections.abc import Callable

import numpy as np

from runout.core.arrays import Band, Columns, Indices, Mask
from runout.core.findings import Finding, Findings
from runout.core.model import Outputs, Query
from runout.core.scoring import score


def ask(
    query: Query, task_name: str, inputs: Columns, rows: Mask | bool = True, model: str | None = None
) -> Outputs:
    """Another task's outputs for `rows`, null at the others, from its default model or the one named.

    Its errors, warnings and range flags become those of the asking rows. There are no outputs if no row
    asks, or if the asking model is not in a catalog, as during its training.
    """
    findings = query.findings
    asked = np.flatnonzero(~findings.refused & rows)
    if query.catalog is None or not len(asked):
        return {}
    task = query.catalog.task(task_name)
    given = {name: inputs[name][asked] for name in task.fields if name in inputs}
    level = query.level[asked] if isinstance(query.level, np.ndarray) else query.level
    answer = score(task, query.catalog.model(task, model), given, level, Findings(len(asked), findings.trail))

    size = len(findings.refused)
    for error in answer.findings.errors:
        _pass_on(error, task_name, asked, size, findings.refuse)
    for warning in answer.findings.warnings:
        _pass_on(warning, task_name, asked, size, findings.warn)
    findings.in_range[asked] &= answer.findings.in_range

    matrix = np.full((len(answer.matrix), size), np.nan)
    matrix[:, asked] = answer.matrix
    columns = dict(zip(task.output_columns, matrix, strict=True))
    parts = {output.name: [columns[name] for name in output.columns] for output in task.outputs}
    return {name: Band(*part) if len(part) > 1 else part[0] for name, part in parts.items()}


def _pass_on(finding: Finding, source: str, asked: Indices, size: int, note: Callable[..., None]) -> None:
    rows, values = np.zeros(size, dtype=np.bool_), None
    rows[asked[finding.rows]] = True
    if finding.values is not None:
        values = np.zeros(size)
        values[rows] = finding.values
    note(rows, finding.code, finding.field, f"From {source}: {finding.message}", values)
