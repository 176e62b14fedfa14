"""Reads a user's table as a dataset, with the same reader that scores tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from runout.core.errors import InvalidInputError
from runout.core.fields import SITE_ID, Columns
from runout.core.findings import Findings, notices_by_row
from runout.core.task import Task
from runout.learn.dataset import COMPLETE_ROWS, FEWEST_GROUPS, Dataset, own_targets, prepare_complete
from runout.tables.measured import measurement_fields, open_measured
from runout.tables.names import Vocabulary
from runout.tables.options import SITE, Field, ReadOptions, Text, is_expected
from runout.tables.reader import checked
from runout.tables.rows import Chunk

GROUP = "group"


@dataclass(frozen=True)
class TrainingTable:
    """A table's rows, with notes for the user on how they were read."""

    dataset: Dataset
    notes: list[str]


def read_training_table(
    task: Task, path: Path, options: ReadOptions, group: str | None = None, skip_bad_rows: bool = False
) -> TrainingTable:
    """Read a table of inputs and measurements. `group` names the column whose rows are held out together.

    A faulty row stops the reading unless `skip_bad_rows` is set, since what is left out can bias a model.
    """
    measurements = measurement_fields(task, own_targets(task))
    fields: list[Field] = [*task.inputs, *measurements, SITE]
    # A column is read as one field only, and an input such as the region may also be the group.
    match = Vocabulary([*fields, Text(GROUP)], options.columns).match(group or "")
    shared = match.field.name if match and match.field in task.inputs else None
    if group and not shared:
        options = replace(options, columns={**options.columns, GROUP: group})
    fields.append(Text(GROUP, required=bool(group) and not shared))
    with path.open("rb") as file:
        table, instead = open_measured(task, file, fields, measurements, options)
        chunk = checked(table)
    if lacking := [f.name for f in task.inputs if is_expected(f) and f.name not in chunk.columns]:
        hints = "".join(f" {note.message}" for note in table.notes if note.field in (*lacking, None))
        raise InvalidInputError(f"{COMPLETE_ROWS} The table has no column for {', '.join(lacking)}.{hints}")
    columns = prepare_complete(task, chunk.columns, chunk.findings)
    sound = ~chunk.findings.refused
    notes = [notice.message for notice in table.notes]
    if instead:
        notes.append(
            f"The table was scored before. Its predicted {' and '.join(instead)} was not learned from."
        )
    if errors := " ".join(notice.message for notice in chunk.first_errors()):
        if not (skip_bad_rows and sound.any()):
            advice = " Mend these rows, or leave them out with --skip-bad-rows." if sound.any() else ""
            raise InvalidInputError(errors + advice)
        notes.append(f"{(~sound).sum()} of {len(chunk)} rows were left out. {errors}")
    notes += _input_warnings(chunk)
    unmeasured = np.full(len(chunk), np.nan)
    measured = {field.name: chunk.columns.get(field.name, unmeasured) for field in measurements}
    inputs = {field.name: columns[field.name] for field in task.inputs}
    groups, grouping = (inputs[shared].astype(str), shared) if shared else _groups(chunk, inputs)
    if grouping == "row":
        notes.append(
            "Rows were validated as if independent. If some share a test series, a storm or a region, the "
            "scores and intervals are too good: name that column with --group."
        )
    return TrainingTable(Dataset(task, columns, measured, groups, grouping).where(sound), notes)


def recorded_table(
    task: Task, inputs: Columns, measured: Columns, groups: NDArray[Any], grouping: str
) -> TrainingTable:
    """Make a dataset of recorded observations, leaving out those whose inputs a request could not have.

    An observation that is paired with nothing has only the inputs that it reported.
    """
    if not len(groups):
        raise InvalidInputError(
            f"The record has no observations of {task.name}. Send some to /v1/observations/{task.name}, "
            "and check that RUNOUT_DATABASE_URL names the server's database."
        )
    findings = Findings(len(groups))
    columns = prepare_complete(task, inputs, findings)
    notes = []
    if faults := notices_by_row(findings.errors):
        notes.append(
            f"{len(faults)} of {len(groups)} observations were left out, since they are paired with "
            f"nothing or lack valid inputs. The first: {InvalidInputError.of(faults[min(faults)][0])}"
        )
        if findings.refused.all():
            raise InvalidInputError(notes[0])
    return TrainingTable(Dataset(task, columns, measured, groups, grouping).where(~findings.refused), notes)


def _input_warnings(chunk: Chunk) -> Iterator[str]:
    """Yield warnings about the inputs, such as a number that looks to be in another unit."""
    for finding in chunk.findings.warnings:
        if len(finding.rows):
            yield f"In {len(finding.rows)} of the rows: {next(finding.notices()).message}"


def _groups(chunk: Chunk, inputs: Columns) -> tuple[NDArray[Any], str]:
    """Return each row's group, and what a group is.

    Without a column of groups, repeats of the same inputs stay together, and so do the rows of a site.
    """
    if GROUP in chunk.texts:
        labels = chunk.texts[GROUP].fill_null("").str.strip_chars().str.to_lowercase()
        return labels.to_numpy().astype(str), chunk.readings[GROUP].header.strip()
    matrix = np.nan_to_num(np.column_stack(list(inputs.values())), nan=-np.inf)
    repeats = np.unique(matrix, axis=0, return_inverse=True)[1]
    sites = chunk.texts.get(SITE_ID)
    if sites is None or not FEWEST_GROUPS <= sites.drop_nulls().n_unique() < sites.count():
        return repeats, "row"
    named = sites.is_not_null().to_numpy()
    site = len(repeats) + sites.drop_nulls().rank("dense").to_numpy().astype(np.intp)
    links = coo_array((np.ones(len(site)), (repeats[named], site)), shape=(site.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][repeats], "site"
