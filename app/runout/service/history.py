"""The history of recorded requests: listing it as flat rows, retiring a site, and pruning what is old."""

import asyncio
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import orjson
from sqlalchemy import select

from runout.core.catalog import Catalog
from runout.core.errors import NotFoundError
from runout.core.fields import SITE_ID
from runout.hazards import all_tasks
from runout.service.app import Service
from runout.sites.extract import flat_answer
from runout.sites.indexer import Indexer
from runout.sites.observations import update_pairs
from runout.store.blocks import values_in
from runout.store.history import RETIREMENT, SUMMARY, Selection, read_page
from runout.store.pruning import (
    delete_requests,
    delete_stray_parts,
    forget_empty_layers,
    old_requests,
    unmap_old_sites,
)
from runout.store.record import Record, time_as_text, timestamp
from runout.store.schema import sites, task_key
from runout.store.store import Store

Row = dict[str, Any]

_COLUMNS = ("received_at", *SUMMARY, "row", "in_range", "level", "evidence", "warnings", "error", "file_name")
_FILE_NAME = re.compile(r'"file_name":("(?:[^"\\]|\\.)*")')


class Page(NamedTuple):
    """One page of the history. Every row has every column, and the next page, if any, begins after `last`."""

    columns: list[str]
    rows: list[Row]
    last: tuple[str, int] | None


async def list_requests(
    service: Service, selection: Selection, after: tuple[str, int] | None, limit: int, *, newest_first: bool
) -> Page:
    """Return a page of the selected requests.

    Inputs and outputs become columns only if a task or a site is selected, since all tasks together have
    hundreds.
    """
    if selection.site_id is not None or selection.refused:
        await service.indexer.catch_up(selection.task)
    async with service.store.connect() as connection:
        found, last = await read_page(connection, selection, after, limit, newest_first=newest_first)
    return Page(*await asyncio.to_thread(_table, service.catalog, selection, found), last)


def as_csv(page: Page) -> bytes:
    """Return a page as CSV. This imports polars, so call it off the event loop."""
    import polars as pl

    from runout.tables.options import Layout
    from runout.tables.writers import write

    file = io.BytesIO()
    frame = pl.DataFrame({name: [row[name] for row in page.rows] for name in page.columns}, strict=False)
    write("csv", Layout(results=tuple(page.columns)), [frame], file)
    return file.getvalue()


def _table(
    catalog: Catalog, selection: Selection, found: Sequence[Mapping[str, Any]]
) -> tuple[list[str], list[Row]]:
    rows = [_flat(dict(row)) for row in found]
    columns = list(_COLUMNS)
    if selection.task or selection.site_id:
        asked = {selection.task, *(row["task"] for row in rows)}
        tasks = (task for task in catalog.tasks.values() if task.name in asked)
        columns += (name for task in tasks for name in (*task.fields, *task.output_columns))
        # An old record, or one of another kind of request, may hold columns that the task does not declare.
        columns = list(dict.fromkeys(chain(columns, *rows)))
    return columns, [{name: row.get(name) for name in columns} for row in rows]


def _flat(row: Row) -> Row:
    inputs, answer = (orjson.loads(row.pop(name) or "{}") for name in ("inputs", "answer"))
    said = values_in(row.pop("data", None), row.get("row_number"))
    if row["status"] != 200:
        said = {"error": said.get("error") or answer["detail"]}
    elif answer:
        said = flat_answer(answer)
    named = _FILE_NAME.search(row.pop("upload") or "")
    row["file_name"] = orjson.loads(named[1]) if named else None
    number = row.pop("row_number", None) or None
    row["withdrawn_at"] = row["withdrawn_at"] and time_as_text(row["withdrawn_at"])
    return {**inputs, **said, **row, "row": number, "received_at": timestamp(row["id"])}


async def retire_site(service: Service, site_id: str, task: str | None, key_name: str | None) -> list[Record]:
    """Take a site off its layers, or off those of one task, and return a new record for each of them.

    A layer from which it has already been retired gets none.
    """
    await service.indexer.catch_up(task)
    tasks = {task_key(each.name): each.name for each in all_tasks() if task in (None, each.name)}
    query = select(*sites.c["task_key", "scenario", "retired_by"]).where(sites.c.site_id == site_id)
    async with service.store.connect() as connection:
        # Postgres refuses to compare text that holds a NUL.
        found = [] if "\0" in site_id else (await connection.execute(query)).all()
    if not (layers := [layer for layer in found if layer.task_key in tasks]):
        raise NotFoundError(f"No site of {task} has that id." if task else "No site has that id.")
    site = orjson.dumps({SITE_ID: site_id}).decode()
    alike: Row = {"site_id": site_id, "key_name": key_name, "rows": 0, "inputs": site, "answer": site}
    records = [
        Record(kind=RETIREMENT, task=tasks[layer.task_key], scenario=layer.scenario or None, **alike)
        for layer in layers
        if not layer.retired_by
    ]
    await asyncio.gather(*map(service.store.add, records))
    return records


@dataclass
class Tally:
    """Counts by task: the old requests to delete, the rows in them, and the old requests kept for a map."""

    requests: Counter[str] = field(default_factory=Counter)
    rows: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)


async def prune(store: Store, before: datetime, *, keep_maps: bool, delete: bool) -> Tally:
    """Count the requests received before a time, and with `delete` remove them.

    A request stays while a site on a map needs it: a site that vanished from a hazard map would look safe,
    and one that stayed without its record could not be accounted for. Without `keep_maps`, the sites that
    have no result since that time leave the maps.
    """
    indexer = Indexer(store)
    await indexer.catch_up()
    # An observation whose answer was withdrawn needs the one before it.
    for task in all_tasks():
        await update_pairs(indexer, task)
    tally = Tally()
    async for group in old_requests(store, before, keep_maps=keep_maps):
        going = [old for old in group if not old.kept]
        tally.kept.update(old.task for old in group if old.kept)
        for old in going:
            tally.requests[old.task] += 1
            tally.rows[old.task] += old.rows
        if delete and going:
            await delete_requests(store, [old.id for old in going])
        if delete and not keep_maps and (kept := [old.id for old in group if old.kept]):
            await unmap_old_sites(store, kept, before)
    if delete:
        await delete_stray_parts(store)
        await forget_empty_layers(store)
    return tally
