"""Chooses among the rows of an answer that an observation may test.

The one whose inputs agree best with the observation's is taken, and then the worst, which is the one that the
map showed.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Row, case, select

from runout.core.fields import Category, Choice, Columns, Input, Output
from runout.core.findings import Findings
from runout.core.task import Task
from runout.sites.index import VALID_AT
from runout.store.blocks import values_in
from runout.store.schema import requests, result_blocks

Values = dict[str, Any]
# A block, and the number of one of its rows.
Place = tuple[int, int]

# Tables store numbers to about this share of their value.
_SAME_NUMBER = 1e-6
BLOCKS = select(
    *result_blocks.c["id", "data", "request_id"],
    *requests.c["kind", "model", "model_version"],
    # The index does not repeat the inputs of an answer that is not a table, whose block has one row.
    case((result_blocks.c.rows == 1, requests.c.inputs)).label("inputs"),
).join_from(result_blocks, requests, requests.c.id == result_blocks.c.request_id)


def _answer(kept: Sequence[str], block: Row[*tuple[Any, ...]], row: int) -> Values:
    """Return the inputs, outputs and provenance of one of the rows of a block, as `BLOCKS` selects it."""
    _, data, request_id, kind, model, version, inputs = block
    said = values_in(data, row) if row else (orjson.loads(inputs) or {}) | values_in(data, row)
    answer = {name: value for name in kept if (value := said.get(name)) is not None}
    return answer | {
        "kind": kind,
        "model": model,
        "model_version": version,
        "request_id": request_id,
        "row": row,
    }


def best_answers(
    task: Task,
    reported: Sequence[Values],
    places: Sequence[Sequence[Place]],
    blocks: Mapping[int, Row[*tuple[Any, ...]]],
) -> list[Values | None]:
    """Return the best row for each observation, given what it reported and where its candidates are kept."""
    import polars as pl

    from runout.sites.results import severity_of

    kept = (*(field.name for field in task.inputs), *task.output_columns, "level", "in_range", VALID_AT)
    read = cache(lambda block, row: _answer(kept, blocks[block], row))
    # A block may just have been pruned.
    candidates = [[read(block, row) for block, row in own if block in blocks] for own in places]
    best = [own[0] if own else None for own in candidates]
    if not (rivals := [(at, answer) for at, own in enumerate(candidates) if own[1:] for answer in own]):
        return best
    owners, answers = zip(*rivals, strict=True)
    differing = differing_inputs(task, [reported[at] for at in owners], answers)
    ranked = (*task.headline, *filter(None, [task.verdict]))
    frame = pl.DataFrame(
        {name: [answer.get(name) for answer in answers] for name in (*ranked, "request_id", "row")},
        strict=False,
    ).with_columns(differences=sum(differing.values(), np.zeros(len(answers))))
    order = pl.arg_sort_by(
        -pl.col("differences"), severity_of(task, frame).alias("severity"), "request_id", "row"
    )
    # The best comes last, and so stays.
    for rival in frame.select(order).to_series():
        best[owners[rival]] = answers[rival]
    return best


def as_columns(fields: Iterable[Input | Output], rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Return a column for each input or output, from rows of stored values. This imports polars."""
    import polars as pl

    from runout.tables.cells import read_choices

    columns = {}
    for field in fields:
        if isinstance(field, Choice | Category):
            # A table's labels are stored as they were typed.
            choice = Choice(field.name, field.labels, "", example=None, required=False)
            labels = pl.Series([row.get(field.name) for row in rows], dtype=pl.String, strict=False)
            columns[field.name] = read_choices(choice, labels, Findings(len(rows)))
        else:
            for name in getattr(field, "columns", (field.name,)):
                columns[name] = np.array([row.get(name) for row in rows], dtype=np.float64)
    return columns


def differing_inputs(task: Task, reported: Sequence[Values], answers: Sequence[Values]) -> Columns:
    """Return, for each input that is reported, 1 where the answer was given for another value, else 0."""
    named = {name for row in reported for name in row}
    fields = [field for field in task.inputs if field.name in named]
    own, asked = as_columns(fields, reported), as_columns(fields, answers)
    return {
        name: 1.0 * (~np.isnan(given) & ~np.isclose(given, asked[name], rtol=_SAME_NUMBER, atol=0))
        for name, given in own.items()
    }
