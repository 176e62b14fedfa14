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
from runout.store.cells import Box
from runout.store.ids import Period
from runout.store.site_index import said_in

Document = dict[str, Any]

_PROVENANCE: dict[str, Document] = {
    "in_range": {"type": "boolean", "description": "False if the model has no evidence for such inputs."},
    "warnings": {"type": "string"},
    "level": {"type": "number", "description": "The probability that the truth lies between the bounds."},
    "evidence": {"type": "string", "description": "What stands behind the model."},
    "model": {"type": "string"},
    "model_version": {"type": "string"},
    "received_at": {"type": "string", "format": "date-time", "description": "When the result was asked for."},
    "request_id": {"type": "string", "description": "The record's id, for /v1/requests/{id}."},
}


class Features(NamedTuple):
    """`last` is where the next page begins, if there is one."""

    features: list[Document]
    last: tuple[int, str] | None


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
    after: tuple[int, str] | None,
    limit: int,
) -> Features:
    """The sites in a box whose latest result falls in a period."""
    await service.indexer.catch_up(task.name)
    async with service.store.connect() as connection:
        rows = await layers.read_sites(connection, (task.name, scenario or ""), box, period, after, limit + 1)
    last = (rows[limit - 1]["cell"], rows[limit - 1][SITE_ID]) if len(rows) > limit else None
    return Features(await asyncio.to_thread(lambda: [_feature(task, row) for row in rows[:limit]]), last)


async def get_feature(service: Service, task: Task, scenario: str | None, site_id: str) -> Document:
    """One site."""
    await service.indexer.catch_up(task.name)
    async with service.store.connect() as connection:
        # Postgres refuses to compare text that holds a NUL.
        row = (
            None
            if "\0" in site_id
            else await layers.read_site(connection, (task.name, scenario or ""), site_id)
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
