"""Takes a withdrawn request out of the index, so that its sites fall back to what stood before.

Each site that rests on the request is merged again from its history, newest first and only as far back as
is needed. This module loads polars, so the indexer imports it only when it meets a withdrawal.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import polars as pl
from sqlalchemy import Row, case, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import LATITUDE, LONGITUDE
from runout.sites.extract import layer_of, results_of_answers
from runout.sites.extract_table import severity_of
from runout.sites.index import (
    BY_ANSWER,
    NOWHERE,
    PLACED_LIKE,
    SiteResult,
    declared_task,
    merge_sites,
    named_values,
)
from runout.store.history import FORECAST, HEADING_NAMES, RETIREMENT, follow_indexes
from runout.store.record import Record, start_of_future
from runout.store.schema import (
    class_sets,
    extents,
    points_at,
    requests,
    site_results,
    site_shapes,
    sites,
    task_key,
)
from runout.store.store import record_of

Site = dict[str, Any]

_ROWS_PER_STEP = 1000
# Each search of a site's history goes this many times as far back as the one before.
_WIDENING = 8
_ANSWER = ("request_id", "severity", "row_number")
_PLACE = (*PLACED_LIKE, "longitude", "latitude")
_POINTERS = ("request_id", "forecast_id", "placed_by", "refused_by", "retired_by")


async def unindex_some(connection: AsyncConnection, record: Record) -> bool:
    """Take some of a withdrawn record's sites out of the index. Return False once none are left."""
    await follow_indexes(connection)
    own = points_at(site_results.c.request_id, [record.id])
    some = select(site_results.c.site_id).where(own).limit(_ROWS_PER_STEP)
    if not (site_ids := sorted(set(await connection.scalars(some)))):
        await _fit_extent(connection, record)
        return False
    found = await connection.execute(select(sites).where(*_on_layer(record), sites.c.site_id.in_(site_ids)))
    held = map(_spelt_out, found.mappings())
    old = {row["site_id"]: row for row in held if any(_is_by(row[by], record) for by in _POINTERS)}
    results = await _read_back(connection, record, old)
    rows, used = await asyncio.to_thread(_fallen_back, record, old, results)
    # A request that an earlier release indexed may never have had its classes noted.
    known = set(await connection.scalars(select(class_sets.c.id).where(class_sets.c.task == record.task)))
    if missing := [dict(zip(class_sets.c.keys(), row, strict=True)) for row in used if row[0] not in known]:
        await connection.execute(insert(class_sets), missing)
    await connection.execute(delete(sites).where(*_on_layer(record), sites.c.site_id.in_(old)))
    if rows:
        await connection.execute(insert(sites), rows)
    for table in (site_results, site_shapes):
        its_rows = table.c.request_id == record.id, table.c.site_id.in_(site_ids)
        await connection.execute(delete(table).where(*its_rows))
    return True


def _on_layer(record: Record) -> tuple[Any, ...]:
    task, scenario = layer_of(record)
    return sites.c.task_key == task_key(task), sites.c.scenario == scenario


def _spelt_out(row: Mapping[Any, Any]) -> Site:
    """Return a row of `sites` that says what placed it, even if that was its answer."""
    is_implied = row["placed_by"] == BY_ANSWER
    return {**row, **{name: row[like] for name, like in PLACED_LIKE.items() if is_implied}}


def _is_by(pointer: str | None, record: Record) -> bool:
    """Return whether a column of `sites` points at a record. A forecast's `placed_by` has a prefix."""
    return pointer is not None and pointer.endswith(record.id)


async def _read_back(
    connection: AsyncConnection, record: Record, old: Mapping[str, Site]
) -> list[SiteResult]:
    """Return enough of each site's other results to replace all that the record gave it."""
    results: list[SiteResult] = []
    lacks_result = set(old)
    lacks_answer = {site for site, row in old.items() if row["request_id"] == record.id}
    lacks_place = {site for site, row in old.items() if row["placed_by"] == record.id}
    pending, earlier = set(old), site_results.alias()
    for search in count(1):
        if not pending:
            break
        history = select(earlier.c.request_id).where(earlier.c.site_id == sites.c.site_id)
        oldest = history.order_by(earlier.c.request_id.desc()).offset(_WIDENING**search).limit(1)
        floor, chosen = oldest.scalar_subquery(), (*_on_layer(record), sites.c.site_id.in_(pending))
        query = _HISTORY.where(
            *chosen, site_results.c.request_id >= func.coalesce(floor, ""), requests.c.task == record.task
        )
        if pending.isdisjoint(lacks_result):
            query = query.where(requests.c.kind != FORECAST)
        found = await asyncio.to_thread(_results_of, record, (await connection.execute(query)).all())
        results += found
        scored = [each for each in found if each.severity is not None and each.kind != RETIREMENT]
        lacks_result -= {each.site_id for each in scored}
        lacks_answer -= {each.site_id for each in scored if each.kind != FORECAST}
        lacks_place -= {each.site_id for each in scored if each.kind != FORECAST and each.position}
        has_more = await connection.scalars(select(sites.c.site_id).where(*chosen, floor.is_not(None)))
        pending = set(has_more) & (lacks_result | lacks_answer | lacks_place)
    return results


_IS_JSON = site_results.c.row_number == 0
_HISTORY = (
    select(
        *requests.c["id", "kind", "task", "scenario", "status"],
        *(case((_IS_JSON, json), else_="null").label(json.name) for json in requests.c["inputs", "answer"]),
        requests.c.query,
        *site_results.c["site_id", "row_number", "said"],
        HEADING_NAMES.label("names"),
    )
    .join_from(sites, site_results, site_results.c.site_id == sites.c.site_id)
    .join(requests, requests.c.id == site_results.c.request_id)
    .where(requests.c.withdrawn_at.is_(None))
)


def _results_of(withdrawn: Record, rows: Sequence[Row[*tuple[Any, ...]]]) -> list[SiteResult]:
    """Turn rows of `_HISTORY` back into the results that they were, keeping those on the record's layer."""
    layer, task = layer_of(withdrawn), declared_task(withdrawn.task)
    results = results_of_answers(record_of(row) for row in rows if not row.row_number)
    tables = defaultdict(list)
    for row in rows:
        if row.row_number:
            tables[row.id].append(row)
    for its_rows in tables.values():
        record = record_of(its_rows[0])
        stored = [named_values(row.names, row.said) for row in its_rows]
        frame = pl.DataFrame(stored, infer_schema_length=None)
        severities = frame.with_columns(severity_of(task, frame).alias("severity"))["severity"]
        for row, values, severity in zip(its_rows, stored, severities, strict=True):
            is_scored = values.get("error") is None
            x, y = values[LONGITUDE.name], values[LATITUDE.name]
            is_placed = x is not None and y is not None and abs(x) <= 180 and abs(y) <= 90
            results.append(
                SiteResult(
                    record.id,
                    row.row_number,
                    row.site_id,
                    tuple(values),
                    [*values.values()],
                    layer_of(record),
                    (x, y) if is_placed and (is_scored or record.kind == FORECAST) else None,
                    severity if is_scored else None,
                    record.kind,
                )
            )
    return [result for result in results if result.layer == layer]


def _fallen_back(
    record: Record, old: Mapping[str, Site], results: list[SiteResult]
) -> tuple[list[Site], set[tuple[Any, ...]]]:
    """Return the new rows of `sites`, and those of `class_sets` that they refer to."""
    # A later forecast only repeated the position that is being withdrawn.
    trusted = (
        each._replace(position=None)
        if each.kind == FORECAST and old[each.site_id]["placed_by"] == record.id
        else each
        for each in sorted(results, key=lambda result: result.request_id)
    )
    merged, rows = merge_sites(layer_of(record), trusted, start_of_future()), []
    for values in merged.sites:
        row = _spelt_out(dict(zip(sites.c.keys(), values, strict=True)))
        before = old[row["site_id"]]
        # These may be older than the search went, and the request that placed a site may have been pruned.
        for columns in (_ANSWER, _PLACE):
            if before[columns[0]] and not _is_by(before[columns[0]], record):
                row |= {name: before[name] for name in columns}
        # Forecasts of a site that has no real answer left rest on the withdrawn inputs alone.
        if row["scenario"] or row["request_id"] or not row["forecast_id"]:
            rows.append(row)
    return rows, merged.class_sets


async def _fit_extent(connection: AsyncConnection, record: Record) -> None:
    """Shrink the layer's extent to its sites, since wrong positions are a common reason to withdraw."""
    x, y = sites.c["longitude", "latitude"]
    sides = func.min(x), func.min(y), func.max(x), func.max(y)
    placed = select(*sides).where(*_on_layer(record), x.is_not(None), x < NOWHERE[0])
    box, (task, scenario) = (await connection.execute(placed)).one(), layer_of(record)
    await connection.execute(delete(extents).where(extents.c.task == task, extents.c.scenario == scenario))
    if box[0] is not None:
        await connection.execute(insert(extents).values((task, scenario, *box)))
