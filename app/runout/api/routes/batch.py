"""`POST /v1/batch/{task}`: a table in, the same table out with its answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import orjson
from fastapi import Request, Response
from pydantic import Field

from runout.api.bodies import Upload, file_form, received
from runout.api.query import ReadingOptions, SiteId, read_options
from runout.api.recording import Handler
from runout.api.results import TABLE_RESPONSE, answer_with_table
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import with_inputs
from runout.core.errors import RunoutError
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.service.app import Service
from runout.store.record import Record
from runout.tables.options import HELP, MEDIA_TYPES, Format

# A refused file has no stored rows, so the record keeps its start.
_REFUSED_BYTES = 4096
_DESCRIPTION = """
Scores a table: CSV, TSV, xlsx, Parquet, a GIS layer or a JSON array of flat rows. The answer is your own
columns, then the outputs. A bad row gets an `error`, and the others are still scored. An input that is filled
in below holds for every row.
"""


class TableOptions(ReadingOptions):
    """The query parameters of a batch: how to read the upload and write the answer."""

    format: Format = Field("csv", description="The answer's format.")
    crs: str | None = Field(None, description=HELP["crs"])
    site_id: SiteId | None = Field(None, description="For a table whose rows are all of one site.")


def router(service: Service) -> TaskRouter:
    """Return a batch route for each task."""
    routes = TaskRouter(service, "batch", "Batch")
    for task in service.catalog.tasks.values():
        description = f"{task.summary}\n{_DESCRIPTION}"
        routes.add_task(task, _handler(service, task), task.title, description, partial(_signature, task))
    return routes


def _signature(task: Task) -> Signature:
    return Signature(with_inputs(TableOptions, task.fields), _bodies(task), TABLE_RESPONSE)


def _bodies(task: Task) -> dict[str, Any]:
    """Describe each kind of body, by media type. The OpenAPI page offers the first."""
    example = f"{','.join(task.example)}\n{','.join(map(str, task.example.values()))}\n"
    return {
        "multipart/form-data": file_form("A CSV, TSV, xlsx or Parquet file, or a GIS layer."),
        # With an array's schema here, openapi-python-client makes a function that fails for every body.
        MEDIA_TYPES["json"]: {"example": [task.example]},
        MEDIA_TYPES["csv"]: {"schema": {"type": "string"}, "example": example},
    }


@cache
def _options_schema(task: Task) -> type[TableOptions]:
    return with_inputs(TableOptions, task.fields, as_text=True)


@contextmanager
def described_in(record: Record, upload: Upload) -> Iterator[None]:
    """Describe an uploaded table in its record, whether it is answered or refused."""
    described = upload.describe()
    try:
        yield
    except RunoutError:
        upload.file.seek(0)
        described["start"] = upload.file.read(_REFUSED_BYTES).decode(errors="backslashreplace")
        raise
    finally:
        record.inputs = orjson.dumps(described).decode()


def _handler(service: Service, task: Task) -> Handler:
    def answer(upload: Upload, record: Record) -> Response:
        from runout.service.batch import Batch

        with described_in(record, upload):
            options = read_options(_options_schema(task), record.query)
            model = options.choose_model(service.catalog, task, record)
            reading = options.reading(upload, [SITE_ID, *task.fields], service.settings.max_rows, options.crs)
            batch = Batch(task, model, options.level, upload.file, reading, options.format)
            return answer_with_table(service, record, batch.layout, batch.frames())

    async def batch(request: Request, record: Record) -> Response:
        record.rows = 0
        async with received(request) as [upload]:
            return await service.jobs.run(lambda: answer(upload, record))

    return batch
