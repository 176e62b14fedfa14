"""Reads the inputs of each site's latest real answer, from which a forecast starts.

This module loads polars, so import it only when a forecast is asked for.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Row, Select, Text, case, cast, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Choice, Input
from runout.core.findings import Findings
from runout.core.task import Task
from runout.sites.index import LOWEST_ID
from runout.sites.indexer import Indexer
from runout.sites.merge import frame_of
from runout.sites.results import HAS_POSITION
from runout.store.database import is_among
from runout.store.history import TERRAIN, follow_indexes
from runout.store.schema import requests, result_blocks, sites, task_key
from runout.store.store import Store
from runout.tables.cells import converted, fixed_value, read_choices
from runout.tables.grid import ROW, cell, number
from runout.tables.options import Layout

TERRAIN_WARNINGS = "terrain_warnings"

_IDS_PER_QUERY = 5000
_REQUEST = "request_id"
_POSITION = (LATITUDE, LONGITUDE)
_POINTER = pl.Schema({SITE_ID: pl.String, "block": pl.Int64, ROW: pl.Int64, "is_placed_apart": pl.Int8})
_OWNER = pl.Schema({"block": pl.Int64, _REQUEST: pl.String})
_PLACE = pl.Schema({SITE_ID: pl.String, LATITUDE.name: pl.Float64, LONGITUDE.name: pl.Float64})


async def latest_inputs(indexer: Indexer, task: Task, site_ids: pl.Series | None) -> pl.DataFrame:
    """Return the inputs of these sites, or of all the task's, with a row for each site in the order of ids.

    The columns are `site_id`, `latitude`, `longitude` and the task's inputs: numbers in their own units,
    labels as text, and null where not given. They come from a site's latest real answer, which is never a
    what-if, a forecast, a refused row or a withdrawn request. Unknown and retired sites are absent.
    If any came from terrain, the column `TERRAIN_WARNINGS` has that answer's warnings.
    """
    await indexer.catch_up(task.name)
    async with indexer.store.connect() as connection:
        pointers, places = await _read_pointers(connection, task, site_ids)
    of_tables = pointers[ROW] > 0
    frames = [await _inputs_of_answers(indexer.store, task, pointers.filter(~of_tables))]
    for (request_id,), wanted in pointers.filter(of_tables).partition_by(_REQUEST, as_dict=True).items():
        frames += await _inputs_of_table(indexer.store, task, request_id, wanted)

    def joined() -> pl.DataFrame:
        rows = pl.concat(frames, how="diagonal").drop(_REQUEST, ROW)
        rows = rows.with_columns(pl.when(HAS_POSITION).then(pl.col(LATITUDE.name, LONGITUDE.name)))
        return rows.update(places, on=SITE_ID).sort(SITE_ID)

    return await asyncio.to_thread(joined)


async def _read_pointers(
    connection: AsyncConnection, task: Task, site_ids: pl.Series | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the request and row of each site's answer, and the positions that other rows gave."""
    is_placed_apart = case((sites.c.placed_by > LOWEST_ID, 1), else_=0)
    query = layer = select(*sites.c["site_id", "block", "row_number"], is_placed_apart).where(
        sites.c.task_key == task_key(task.name),
        sites.c.scenario == "",
        sites.c.block.is_not(None),
        sites.c.retired_by.is_(None),
    )
    if site_ids is not None:
        site_ids = site_ids.cast(pl.String).drop_nulls()
        if not await _is_most_of(connection, layer, len(site_ids)):
            # Postgres refuses to compare text that holds a NUL.
            ids = site_ids.filter(~site_ids.str.contains("\0", literal=True)).to_list()
            query = layer.where(is_among(connection, sites.c.site_id, ids))
            await follow_indexes(connection)
    pointers = await _read_columns(connection, query, _POINTER)
    if site_ids is not None:
        pointers = pointers.filter(pl.col(SITE_ID).is_in(site_ids.implode()))
    # Only now, since a whole layer is read fastest from the table itself.
    await follow_indexes(connection)
    blocks = pointers["block"].unique().to_list()
    owners = select(*result_blocks.c["id", "request_id"]).where(
        is_among(connection, result_blocks.c.id, blocks)
    )
    if len(found := await _read_columns(connection, owners, _OWNER)) < len(blocks):
        # An answer has just been withdrawn or pruned.
        return await _read_pointers(connection, task, site_ids)
    apart = is_among(connection, sites.c.site_id, pointers.filter(is_placed_apart=1)[SITE_ID].to_list())
    placed = await connection.execute(
        layer.with_only_columns(*sites.c["site_id", "latitude", "longitude"]).where(apart)
    )
    return pointers.join(found, on="block").select(SITE_ID, _REQUEST, ROW), frame_of(placed.all(), _PLACE)


async def _read_columns(connection: AsyncConnection, query: Select[Any], types: pl.Schema) -> pl.DataFrame:
    """Return a query's text and integers, which come far faster as JSON. SQLite would round a float."""
    as_array = func.json_agg if connection.dialect.name == "postgresql" else func.json_group_array
    arrays = query.with_only_columns(*(cast(as_array(column), Text) for column in query.selected_columns))
    texts = (await connection.execute(arrays)).one()
    return await asyncio.to_thread(
        lambda: pl.DataFrame([orjson.loads(text or "[]") for text in texts], types, orient="col")
    )


async def _is_most_of(connection: AsyncConnection, layer: Select[Any], count: int) -> bool:
    """Return whether `count` sites are many, and over a quarter of a layer. Reading it all is quicker."""
    if count <= _IDS_PER_QUERY:
        return False
    return await connection.scalar(layer.with_only_columns(sites.c.block).offset(4 * count).limit(1)) is None


async def _inputs_of_answers(store: Store, task: Task, pointers: pl.DataFrame) -> pl.DataFrame:
    """Add the inputs to pointers at JSON answers, whose records hold their inputs as they were sent."""
    bodies: list[Row[Any]] = []
    async with store.connect() as connection:
        for group in pointers.iter_slices(_IDS_PER_QUERY):
            query = select(*requests.c["id", "inputs"]).where(requests.c.id.in_(group[_REQUEST].to_list()))
            bodies += (await connection.execute(query)).all()
    return pointers.join(await asyncio.to_thread(_parse_bodies, task, bodies), on=_REQUEST)


def _parse_bodies(task: Task, bodies: Sequence[Row[Any]]) -> pl.DataFrame:
    rows = [orjson.loads(body.inputs) for body in bodies]
    inputs = (
        pl.Series(f.name, [row.get(f.name) for row in rows], _type_of(f)) for f in (*_POSITION, *task.inputs)
    )
    return pl.DataFrame([pl.Series(_REQUEST, [body.id for body in bodies], pl.String), *inputs])


async def _inputs_of_table(
    store: Store, task: Task, request_id: str, pointers: pl.DataFrame
) -> list[pl.DataFrame]:
    """Add the inputs to pointers at the rows of one table, reading its parts one at a time."""
    record = await store.get(request_id)
    layout = Layout.from_json(record.answer) or Layout(results=())
    frames, rows_before = [], 0
    needed = [ROW, *task.fields, *(["warnings"] if record.kind == TERRAIN else [])]
    for field in task.inputs:
        if reading := layout.readings.get(field.name):
            needed.append((cell if isinstance(field, Choice) else number)(reading.position))

    def read(parquet: bytes) -> int:
        part = pl.scan_parquet(parquet).select(pl.selectors.by_name(needed, require_all=False)).collect()
        part = part if ROW in part else part.with_row_index(ROW, rows_before + 1)
        rows = part.filter(pl.col(ROW).cast(pl.Int64).is_in(pointers[ROW].implode()))
        position = (rows[field.name].cast(pl.Float64) for field in _POSITION)
        inputs = [_stored_input(field, layout, rows).alias(field.name) for field in task.inputs]
        if record.kind == TERRAIN:
            inputs.append(rows["warnings"].cast(pl.String).alias(TERRAIN_WARNINGS))
        frames.append(pointers.join(pl.DataFrame([rows[ROW].cast(pl.Int64), *position, *inputs]), on=ROW))
        return part.height

    async for parquet in store.parts(request_id):
        rows_before += await asyncio.to_thread(read, parquet)
        if sum(map(len, frames)) == pointers.height:
            break
    return frames


def _stored_input(field: Input, layout: Layout, rows: pl.DataFrame) -> pl.Series:
    """Return one input of a table's stored rows, exactly as it was scored."""
    reading = layout.readings.get(field.name)
    if field.name in layout.fixed:
        values = pl.repeat(fixed_value(field, layout.fixed[field.name]), rows.height, eager=True)
    elif reading and isinstance(field, Choice):
        values = pl.Series(read_choices(field, rows[cell(reading.position)], Findings(rows.height)))
    elif reading:
        values = pl.Series(converted(rows[number(reading.position)].to_numpy(), reading.factor))
    elif field.name in rows:
        # It was derived, from terrain or from a seismogram.
        return rows[field.name].cast(_type_of(field))
    else:
        values = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
    values = values.fill_nan(None)
    return pl.Series(field.labels).gather(values.cast(pl.UInt32)) if isinstance(field, Choice) else values


def _type_of(field: Input) -> pl.DataType:
    return pl.String() if isinstance(field, Choice) else pl.Float64()
