"""Describes results by what the index needs to know of them, and packs their values into blocks.

A result is one row of an answer that concerns a site. A frame of results has these columns:

    site_id, request_id, row_number    its key; the number is 0 for a JSON answer
    kind, task, task_key               its request's
    scenario                           empty except for a what-if; null if it must not change a map
    block                              the block that holds its values
    severity                           of a site's rows in one request, the map shows the one with the
                                       highest; null if the row was refused
    longitude, latitude                null for a refused row, since they may be what was wrong with it,
                                       unless it is a forecast's or a terrain's
    class_set                          the id of its classes
    valid_at, valid_until              a forecast's time or `start/end`, and the last moment of that
    outline, line                      only from terrain: its shapes as WKB

This module loads polars, so the indexer imports it only when it has work to do.
"""

import asyncio
import hashlib
import io
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import polars as pl
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Category
from runout.core.task import Task
from runout.sites.extract import is_mapped, layer_of, site_values
from runout.sites.index import SHAPES, VALID_AT, VALID_UNTIL, class_outputs, declared_task
from runout.store.blocks import ROW, compressed, values_in
from runout.store.database import is_among
from runout.store.history import FORECAST, TERRAIN
from runout.store.record import Record
from runout.store.schema import requests, result_blocks, task_key
from runout.store.store import record_of

RESULT_KEY = (SITE_ID, "request_id", "row_number")
SCORED = pl.col("error").is_null()
HAS_POSITION = (pl.col(LONGITUDE.name).abs() <= 180) & (pl.col(LATITUDE.name).abs() <= 90)

# Reading one row unpacks its whole block, and a smaller block compresses less.
_ROWS_PER_BLOCK = 32
# A block's rows are neighbours in latitude within a strip of this many, so a box or a page opens few blocks.
_ROWS_PER_STRIP = 64 * _ROWS_PER_BLOCK
# Twice the inverse hyperbolic sine of the largest float is less than this.
_SPAN_OF_AMOUNTS = 1500
# Unpacked rows are Python objects, and many times the size of their results.
_ROWS_PER_READ = 10_000
_RECORDS = select(*requests.c["id", "kind", "task", "scenario", "status", "query"])


class Results(NamedTuple):
    """A frame of results in the order of their sites, and the rows of `class_sets` that it refers to."""

    frame: pl.DataFrame
    class_sets: list[tuple[int, str, str]]


class Batch(NamedTuple):
    """Results that are ready to be written. Those of one site are in the order of their records' commits.

    Each of `blocks` is a row of `result_blocks` without its id. A result's `block` is a place in that list.
    """

    results: Results
    blocks: list[tuple[str, int, bytes]]


def batch_of_answers(records: Sequence[Record]) -> Batch | None:
    """Return the results of JSON answers, each in a block of its own, or None if none concerns a site."""
    found = [(record, values) for record in records if (values := site_values(record))]
    if not found:
        return None
    blocks = [(record.id, 1, compressed(orjson.dumps(values))) for record, values in found]
    return Batch(results_of_rows([(*each, block) for block, each in enumerate(found)]), blocks)


def batch_of_table(record: Record, rows: pl.DataFrame, shared: Mapping[str, Any]) -> Batch:
    """Return the results of a table's rows, which run from west to east and also have the `shared` values."""
    place = pl.int_range(pl.len())
    rows = rows.sort(place // _ROWS_PER_STRIP, LATITUDE.name)
    block = pl.int_range(rows.height, eager=True).alias("#") // _ROWS_PER_BLOCK
    arrays = rows.drop(SHAPES, strict=False).group_by(block.set_sorted(), maintain_order=True).all()
    arrays = arrays.with_columns(
        pl.lit(value).alias(name) for name, value in shared.items() if name not in rows
    )
    arrays.drop(block.name).write_ndjson(lines := io.BytesIO())
    blocks = [
        (record.id, size, compressed(line))
        for size, line in zip(arrays[ROW].list.len(), lines.getvalue().splitlines(), strict=True)
    ]
    origin = {"request_id": record.id, "kind": record.kind, "scenario": layer_of(record)[1]}
    origins = block.to_frame("block").with_columns(pl.lit(text).alias(name) for name, text in origin.items())
    return Batch(_described(record.task, rows, origins), blocks)


def results_of_rows(rows: Sequence[tuple[Record, Mapping[str, Any], int]]) -> Results:
    """Return the results of one or more rows, given the record, the values and the block of each."""
    by_task = defaultdict(list)
    for row in rows:
        by_task[row[0].task].append(row)
    described = []
    for task, own in by_task.items():
        types = _types(declared_task(task))
        values = pl.DataFrame(
            {name: [row[1].get(name) for row in own] for name in types}, types, strict=False
        )
        origins = pl.DataFrame(
            [
                (block, record.id, record.kind, layer_of(record)[1] if is_mapped(record, said) else None)
                for record, said, block in own
            ],
            {"block": pl.Int64, "request_id": pl.String, "kind": pl.String, "scenario": pl.String},
            orient="row",
        )
        described.append(_described(task, values, origins))
    frames, class_sets = zip(*described, strict=True)
    return Results(
        pl.concat(frames).sort(SITE_ID, maintain_order=True), [row for rows in class_sets for row in rows]
    )


async def read_results(connection: AsyncConnection, wanted: pl.DataFrame) -> AsyncIterator[pl.DataFrame]:
    """Yield the stored results that have these values of `request_id`, `block` and `row_number`, in parts."""
    # In this order, a block is fetched and unpacked once for all its rows.
    for some in wanted.select("request_id", "block", "row_number").sort("block").iter_slices(_ROWS_PER_READ):
        own = is_among(connection, requests.c.id, set(some["request_id"]))
        records = {row.id: record_of(row) for row in await connection.execute(_RECORDS.where(own))}
        own = is_among(connection, result_blocks.c.id, set(some["block"]))
        found = await connection.execute(select(*result_blocks.c["id", "data"]).where(own))
        blocks = {row.id: row.data for row in found}
        yield await asyncio.to_thread(_unpacked, some, records, blocks)


def _unpacked(rows: pl.DataFrame, records: Mapping[str, Record], blocks: Mapping[int, bytes]) -> pl.DataFrame:
    read = [(records[own], values_in(blocks.get(block), row), block) for own, block, row in rows.iter_rows()]
    return results_of_rows(read).frame


def _types(task: Task | None) -> dict[str, type[pl.DataType]]:
    """Return the type of each value that a result is described by."""
    return (
        dict.fromkeys((SITE_ID, "error", VALID_AT, VALID_UNTIL, *class_outputs(task)), pl.String)
        | dict.fromkeys((LONGITUDE.name, LATITUDE.name, *(task.headline if task else ())), pl.Float64)
        | {ROW: pl.Int64, "in_range": pl.Boolean}
    )


def _described(task_name: str, values: pl.DataFrame, origins: pl.DataFrame) -> Results:
    """Describe rows of one task's values. `origins` has each one's block, request, kind and scenario."""
    task = declared_task(task_name)
    shapes = [name for name in SHAPES if name in values]
    typed = (
        (pl.col(name) if name in values else pl.lit(None)).cast(kind).alias(name)
        for name, kind in _types(task).items()
    )
    rows = values.select(*typed, *shapes).hstack(origins)
    classes = rows.select(*class_outputs(task), "in_range")
    distinct = classes.unique()
    class_sets = [_class_set(task_name, row) for row in distinct.iter_rows(named=True)]
    ids = distinct.with_columns(class_set=pl.Series([row[0] for row in class_sets]))
    is_trusted = SCORED | pl.col("kind").is_in([FORECAST, TERRAIN])
    frame = rows.select(
        SITE_ID,
        *origins.columns,
        pl.when(is_trusted & HAS_POSITION).then(pl.col(LONGITUDE.name, LATITUDE.name)),
        # A refused basin's channel is real, but its outline may be cut short.
        *(pl.when(SCORED | (name == "line")).then(name).alias(name) for name in shapes),
        row_number=ROW,
        task=pl.lit(task_name),
        task_key=pl.lit(task_key(task_name), pl.Int64),
        severity=pl.when(SCORED).then(severity_of(task, rows)),
        class_set=classes.join(ids, classes.columns, "left", nulls_equal=True, maintain_order="left")[
            "class_set"
        ],
        valid_at=pl.concat_str(VALID_AT, VALID_UNTIL, separator="/").fill_null(pl.col(VALID_AT)),
        valid_until=pl.coalesce(VALID_UNTIL, VALID_AT),
    )
    return Results(frame.sort(SITE_ID, maintain_order=True), class_sets)


def _class_set(task: str, classes: Mapping[str, Any]) -> tuple[int, str, str]:
    """Return the row of `class_sets` for these classes. Its id is a hash, on which all processes agree."""
    text = orjson.dumps(classes).decode()
    return int.from_bytes(hashlib.sha256((task + text).encode()).digest()[:8], signed=True), task, text


def least_warning_severity(task_name: str) -> float:
    """Return the severity from which a result's verdict is above the mildest."""
    task = declared_task(task_name)
    return len(task.headline if task else ()) + 1


def severity_of(task: Task | None, rows: pl.DataFrame) -> pl.Expr:
    """Return an expression that ranks rows by the task's verdict, and then by its headline output.

    A row with no verdict counts as the mildest class. Where the headline has alternatives, a row with a
    preferred one ranks above a row without it. An old answer may lack any of these columns.
    """
    if task is None:
        return pl.lit(0.0)
    names = [name for name in task.headline if name in rows]
    # The fraction rises with the amount, and stays between 0 and 1.
    amounts = (
        len(names) - index + 0.5 + pl.col(name).cast(pl.Float64).arcsinh() / _SPAN_OF_AMOUNTS
        for index, name in enumerate(names)
    )
    severity = pl.coalesce(*amounts, pl.lit(0.0))
    for output in task.outputs:
        if output.name == task.verdict and output.name in rows and isinstance(output, Category):
            ranks = {label: rank for rank, label in enumerate(output.labels)}
            rank = (
                pl.col(output.name).cast(pl.String).replace_strict(ranks, default=0, return_dtype=pl.Float64)
            )
            severity += rank.fill_null(0) * (len(names) + 1)
    return severity
