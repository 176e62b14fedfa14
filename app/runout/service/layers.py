"""Map layers as GeoJSON: for each task, the latest result of every site that has a position."""

import asyncio
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import RowMapping

from runout.core.errors import NotFoundError
from runout.core.fields import DIMENSIONLESS, SITE_ID, Category
from runout.core.task import Task
from runout.service.history import timestamp
from runout.service.service import Service
from runout.store import layers
from runout.store.ids import Period
from runout.store.layers import Box, SiteKey
from runout.store.site_index import said_in

Document = dict[str, Any]

# A seismic record that is measured with no model has no range.
_STATUS_BY_RANGE = {True: "in_range", False: "out_of_range", None: "unscored"}
_PROVENANCE: dict[str, Document] = {
    # It is text and never null, so that a tool that types its fields from a few features always has it.
    "status": {
        "type": "string",
        "enum": (*_STATUS_BY_RANGE.values(), "refused"),
        "description": "`refused` if the site's newest request had a refused row: the result may be stale.",
    },
    "in_range": {"type": "boolean", "description": "False if the model has no evidence for such inputs."},
    "warnings": {"type": "string"},
    "level": {"type": "number", "description": "The probability that the truth lies between the bounds."},
    "evidence": {"type": "string", "description": "What stands behind the model."},
    "model": {"type": "string"},
    "model_version": {"type": "string"},
    "received_at": {"type": "string", "format": "date-time", "description": "When the result was asked for."},
    "request_id": {"type": "string", "description": "The record's id, for /v1/requests/{id}."},
    "error": {"type": "string", "description": "Why the site's newest row was refused."},
    "refused_at": {"type": "string", "format": "date-time", "description": "When that row was sent."},
    "refused_request_id": {"type": "string", "description": "The id of that row's record."},
}


class Cursor(NamedTuple):
    """Where a page begins, and how many sites the first page counted, so that they are counted once."""

    after: SiteKey
    matched: int


class Features(NamedTuple):
    """A page of sites, the number on all pages, and where the next page begins if there is one."""

    features: list[Document]
    matched: int
    next: Cursor | None


@cache
def property_schemas(task: Task) -> dict[str, Document]:
    """The JSON Schema of each property of a task's features."""
    site = {"type": "string", "description": "The site's id or, if it was given none, its position."}
    return {SITE_ID: site, **dict(_output_schemas(task)), **_PROVENANCE}


async def list_features(
    service: Service,
    task: Task,
    scenario: str | None,
    *,
    box: Box,
    period: Period,
    cursor: Cursor | None,
    offset: int,
    limit: int,
) -> Features:
    """The sites in a box whose latest result or refusal falls in a period. A cursor overrides `offset`."""
    layer = task.name, scenario or ""
    after, offset = (cursor.after, 0) if cursor else (None, offset)
    await service.indexer.catch_up(task.name)
    async with service.store.connect() as connection:
        rows = await layers.read_sites(connection, layer, box, period, after, limit + 1, offset)
        if cursor:
            matched = cursor.matched
        elif offset or len(rows) > limit:
            matched = await layers.count_sites(connection, layer, box, period)
        else:
            matched = len(rows)
    page = rows[:limit]
    following = Cursor((page[-1]["longitude"], page[-1][SITE_ID]), matched) if len(rows) > limit else None
    return Features(
        await asyncio.to_thread(lambda: [_feature(task, row) for row in page]), matched, following
    )


async def get_feature(service: Service, task: Task, scenario: str | None, site_id: str) -> Document:
    """One site."""
    await service.indexer.catch_up(task.name)
    async with service.store.connect() as connection:
        # Postgres refuses to compare text that holds a NUL.
        row = (
            None
            if "\0" in site_id
            else await layers.read_site(connection, (task.name, scenario or ""), site_id.strip())
        )
    if row is None:
        raise NotFoundError(f"No site with that id has both a result of {task.name} and a position.")
    return _feature(task, row)


async def list_extents(service: Service, task: Task | None, scenario: str | None) -> dict[str, Box]:
    """The box round each layer that has had a site. With `task`, only its own is sure to be up to date."""
    await service.indexer.catch_up(task.name if task else None)
    async with service.store.connect() as connection:
        return await layers.read_extents(connection, scenario or "")


def _feature(task: Task, row: RowMapping) -> Document:
    known = {**said_in(row["names"], row["said"]), **row, "received_at": timestamp(row["request_id"])}
    known["status"] = _STATUS_BY_RANGE[known.get("in_range")]
    if refused_by := row["refused_by"]:
        known |= {
            "status": "refused",
            "error": said_in(row["refusal_names"], row["refusal_said"]).get("error"),
            "refused_at": timestamp(refused_by),
            "refused_request_id": refused_by,
        }
    return {
        "type": "Feature",
        "id": row[SITE_ID],
        "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
        "properties": {name: known.get(name) for name in property_schemas(task)},
    }


def _output_schemas(task: Task) -> Iterator[tuple[str, Document]]:
    for output in task.outputs:
        if isinstance(output, Category):
            yield output.name, {"type": "string", "enum": output.labels, "description": output.meaning}
            continue
        unit = {} if output.unit == DIMENSIONLESS else {"x-unit": output.unit}
        for name, meaning in output.meanings.items():
            yield name, {"type": "number", "description": meaning, **unit}
