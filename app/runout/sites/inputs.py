"""Reads the inputs of each site's latest real answer, from which a forecast starts.

This module loads polars, so import it only when a forecast is asked for.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Row, Select, case, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Choice, Input
from runout.core.findings import Findings
from runout.core.task import Task
from runout.sites.index import LOWEST_ID
from runout.sites.indexer import Indexer
from runout.sites.merge import frame_of
from runout.store.history import TERRAIN, follow_indexes
from runout.store.schema import request_of, requests, sites, task_key
from runout.store.store import Store
from runout.tables.cells import converted, fixed_value, read_choices
from runout.tables.grid import ROW, cell, number
from runout.tables.options import Layout

_IDS_PER_QUERY = 5000
_REQUEST = "request_id"
TERRAIN_WARNINGS = "terrain_warnings"
_POINTER = pl.Schema(
    {
        SITE_ID: pl.String(),
        LATITUDE.name: pl.Float64(),
        LONGITUDE.name: pl.Float64(),
        _REQUEST: pl.String(),
        ROW: pl.Int64(),
    }
)


async def latest_inputs(indexer: Indexer, task: Task, site_ids: pl.Series | None) -> pl.DataFrame:
    """Return the inputs of these sites, or of all the task's, with a row for each site in the order of ids.

    The columns are `site_id`, `latitude`, `longitude` and the task's inputs: numbers in their own units,
    labels as text, and null where not given. They come from a site's latest real answer, which is never a
    what-if, a forecast, a refused row or a withdrawn request. Unknown and retired sites are absent.
    If any came from terrain, the column `TERRAIN_WARNINGS` has that answer's warnings.
    """
    await indexer.catch_up(task.name)
    pointers = await _read_pointers(indexer.store, task, site_ids)
    of_tables = pointers[ROW] > 0
    frames = [await _inputs_of_answers(indexer.store, task, pointers.filter(~of_tables))]
    for (request_id,), wanted in pointers.filter(of_tables).partition_by(_REQUEST, as_dict=True).items():
        frames += await _inputs_of_table(indexer.store, task, request_id, wanted)
    return await asyncio.to_thread(
        lambda: pl.concat(frames, how="diagonal").drop(_REQUEST, ROW).sort(SITE_ID)
    )


async def _read_pointers(store: Store, task: Task, site_ids: pl.Series | None) -> pl.DataFrame:
    """Return each site's position, and the request and row of its latest real answer."""
    is_real = func.coalesce(sites.c.placed_by > LOWEST_ID, True)
    position = (case((is_real, axis)) for axis in sites.c["latitude", "longitude"])
    query = select(sites.c.site_id, *position, request_of(sites.c.block), sites.c.row_number).where(
        sites.c.task_key == task_key(task.name),
        sites.c.scenario == "",
        sites.c.block.is_not(None),
        sites.c.retired_by.is_(None),
    )
    rows: list[Row[*tuple[Any, ...]]] = []
    async with store.connect() as connection:
        await follow_indexes(connection)
        if site_ids is None or await _is_most_of(connection, query, len(site_ids)):
            rows += (await connection.execute(query)).all()
        else:
            ids = site_ids.cast(pl.String).drop_nulls().unique().sort()
            # Postgres refuses to compare text that holds a NUL.
            for group in (
                ids.filter(~ids.str.contains("\0", literal=True)).to_frame().iter_slices(_IDS_PER_QUERY)
            ):
                wanted = sites.c.site_id.in_(group.to_series().to_list())
                rows += (await connection.execute(query.where(wanted))).all()
    pointers = await asyncio.to_thread(frame_of, rows, _POINTER)
    return (
        pointers
        if site_ids is None
        else pointers.filter(pl.col(SITE_ID).is_in(site_ids.cast(pl.String).implode()))
    )


async def _is_most_of(connection: AsyncConnection, layer: Select[Any], count: int) -> bool:
    """Return whether `count` sites are many, and half of a layer or more. Reading it all is then quicker."""
    if count <= _IDS_PER_QUERY:
        return False
    return (
        await connection.scalar(layer.with_only_columns(sites.c.row_number).offset(2 * count).limit(1))
        is None
    )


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
    inputs = (pl.Series(f.name, [row.get(f.name) for row in rows], _type_of(f)) for f in task.inputs)
    return pl.DataFrame([pl.Series(_REQUEST, [body.id for body in bodies], pl.String), *inputs])


async def _inputs_of_table(
    store: Store, task: Task, request_id: str, pointers: pl.DataFrame
) -> list[pl.DataFrame]:
    """Add the inputs to pointers at the rows of one table, reading its parts one at a time."""
    record = await store.get(request_id)
    layout = Layout.from_json(record.answer) or Layout(results=())
    frames, rows_before = [], 0

    def read(parquet: bytes) -> int:
        part = pl.read_parquet(parquet)
        part = part if ROW in part else part.with_row_index(ROW, rows_before + 1)
        rows = part.filter(pl.col(ROW).cast(pl.Int64).is_in(pointers[ROW].implode()))
        inputs = [_stored_input(field, layout, rows).alias(field.name) for field in task.inputs]
        if record.kind == TERRAIN:
            inputs.append(rows["warnings"].cast(pl.String).alias(TERRAIN_WARNINGS))
        frames.append(pointers.join(pl.DataFrame([rows[ROW].cast(pl.Int64), *inputs]), on=ROW))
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
