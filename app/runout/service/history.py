"""The record as flat rows, for dashboards."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from runout.core.task import Task
from runout.service.service import Service
from runout.service.site_results import flat_answer
from runout.store.history import SUMMARY, Selection, read_page
from runout.store.ids import time_of
from runout.store.site_index import said_in

_COLUMNS = ("received_at", *SUMMARY, "row", "in_range", "level", "evidence", "warnings", "error")


class Page(NamedTuple):
    """Every row has every column. `last` is where the next page begins, if there is one."""

    columns: list[str]
    rows: list[dict[str, Any]]
    last: tuple[str, int] | None


async def list_requests(
    service: Service, selection: Selection, after: tuple[str, int] | None, limit: int, *, newest_first: bool
) -> Page:
    """Inputs and outputs are columns once a task or a site is chosen: all tasks have hundreds."""
    if selection.site_id is not None:
        await service.indexer.catch_up(selection.task)
    async with service.store.connect() as connection:
        found = await read_page(connection, selection, after, limit + 1, newest_first=newest_first)
    rows = [_flat(dict(row)) for row in found[:limit]]
    columns = list(_COLUMNS)
    if selection.task or selection.site_id:
        names = {selection.task, *(row["task"] for row in rows)}
        tasks = [task for name, task in service.catalog.tasks.items() if name in names]
        columns = _columns(tasks, rows)
    last = (rows[-1]["id"], rows[-1]["row"] or 0) if len(found) > limit else None
    return Page(columns, [{name: row.get(name) for name in columns} for row in rows], last)


def as_csv(page: Page) -> bytes:
    """It loads polars, so call it off the event loop."""
    import polars as pl

    from runout.tables.layout import Layout
    from runout.tables.writers import write

    file = io.BytesIO()
    frame = pl.DataFrame({name: [row[name] for row in page.rows] for name in page.columns}, strict=False)
    write("csv", Layout(results=tuple(page.columns)), [frame], file)
    return file.getvalue()


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    inputs, answer = (orjson.loads(row.pop(name) or "{}") for name in ("inputs", "answer"))
    said = said_in(row.pop("names"), row.pop("said"))
    if row["status"] != 200:
        said = {"error": answer["detail"]}
    elif answer:
        said = flat_answer(answer)
    number = row.pop("row_number") or None
    return {**inputs, **said, **row, "row": number, "received_at": timestamp(row["id"])}


def timestamp(request_id: str) -> str:
    """A request's time as RFC 3339 text."""
    return time_of(request_id).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _columns(tasks: Sequence[Task], rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """An old record may hold columns that its task no longer has. They come last."""
    declared = (name for task in tasks for name in (*task.fields, *task.output_columns))
    return list(dict.fromkeys((*_COLUMNS, *declared, *(name for row in rows for name in row))))
