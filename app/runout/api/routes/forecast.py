"""`POST /v1/forecast/{task}`: what changes at stored sites in, a batch's answer out."""

import re
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Request, Response
from pydantic import AfterValidator, Field

from runout.api.bodies import Upload, file_form, received
from runout.api.query import Label, ReadingOptions, SiteId, TimeOptions, read_options
from runout.api.recording import Handler
from runout.api.results import TABLE_RESPONSE, answer_with_table
from runout.api.routes import Signature, TaskRouter
from runout.api.routes.batch import described_in
from runout.api.schemas import with_inputs
from runout.core.fields import SITE_ID, Input
from runout.core.task import Task
from runout.service.app import Service
from runout.store.record import Record
from runout.tables.options import MEDIA_TYPES, Format

if TYPE_CHECKING:
    import polars as pl

_DESCRIPTION = """
Scores stored sites again. Send a table of `site_id`, an optional `valid_at`, and the inputs that change. The
rest comes from each site's latest real answer. With no body, every site of the task is scored with the inputs
that are filled in below. The answer is a batch's, with every input that was used.
To try the example, first send a prediction whose `site_id` is `example`.
"""

# The plus of an offset, typed into a URL, arrives as a space.
_Time = Annotated[
    Label, AfterValidator(partial(re.compile(r"(:\d\d(?:\.\d+)?) (?=\d\d:?\d\d$)").sub, r"\1+"))
]


class ForecastOptions(TimeOptions, ReadingOptions):
    """The query parameters of a forecast."""

    format: Format = Field("csv", description="The answer's format.")
    site_id: SiteId | None = Field(None, description="For a forecast of one site.")
    valid_at: _Time | None = Field(
        None,
        description="The time that every row is for, as in 2026-03-01T14:00Z. "
        "Without one, a row is for now, and goes stale after 3 hours.",
    )


def router(service: Service) -> TaskRouter:
    """Return a forecast route for each task."""
    routes = TaskRouter(service, "forecast", "Forecast")
    for task in service.catalog.tasks.values():
        description = f"{task.summary}\n{_DESCRIPTION}"
        routes.add_task(task, _handler(service, task), task.title, description, partial(_signature, task))
    return routes


def _inputs(task: Task) -> dict[str, Input]:
    """Return the inputs that a forecast may change. It never moves a site."""
    return {field.name: field for field in task.inputs}


def _signature(task: Task) -> Signature:
    example = {SITE_ID: "example"} | dict([next(reversed(task.example.items()))])
    bodies: dict[str, Any] = {
        "multipart/form-data": file_form(
            "A table of what changes. Leave it out for every site.", required=False
        ),
        MEDIA_TYPES["json"]: {"example": [example]},
        MEDIA_TYPES["csv"]: {
            "schema": {"type": "string"},
            "example": f"{','.join(example)}\n{','.join(map(str, example.values()))}\n",
        },
    }
    return Signature(with_inputs(ForecastOptions, _inputs(task)), bodies, TABLE_RESPONSE, needs_body=False)


@cache
def _options_schema(task: Task) -> type[ForecastOptions]:
    return with_inputs(ForecastOptions, _inputs(task), as_text=True)


def _has_table(upload: Upload, changes_inputs: bool) -> bool:
    """Return whether the caller meant to send a table, even if it is empty.

    A failed download leaves an empty file. Taken for no body, it would renew every site with its old inputs.
    """
    is_empty = upload.file.seek(0, 2) == 0
    upload.file.seek(0)
    return not is_empty or bool(upload.name) or bool(upload.content_type and not changes_inputs)


def _handler(service: Service, task: Task) -> Handler:
    def stored_inputs(site_ids: "pl.Series | None") -> "pl.DataFrame":
        from runout.sites.inputs import latest_inputs

        return service.jobs.on_loop(latest_inputs(service.indexer, task, site_ids)).result()

    def answer(upload: Upload, record: Record) -> Response:
        from runout.service.forecast import Forecast

        with described_in(record, upload):
            options = read_options(_options_schema(task), record.query)
            reading = options.reading(
                upload, [SITE_ID, "valid_at", *_inputs(task)], service.settings.max_rows
            )
            named = dict(parse_qsl(record.query, keep_blank_values=True)).keys() & _inputs(task)
            forecast = Forecast(
                task,
                options.choose_model(service.catalog, task, record),
                options.level,
                upload.file if _has_table(upload, bool(options.given(_inputs(task)))) else None,
                replace(reading, fixed={**dict.fromkeys(named, ""), **reading.fixed}),
                options.format,
                stored_inputs,
                timezone=options.timezone,
                date_order=options.date_order,
            )
            return answer_with_table(service, record, forecast.layout, forecast.frames())

    async def forecast(request: Request, record: Record) -> Response:
        record.rows = 0
        async with received(request, required=False) as [upload]:
            return await service.jobs.run(lambda: answer(upload, record))

    return forecast
