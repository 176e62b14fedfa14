"""`/v1/observations/{task}` records and lists what happened. `/v1/tasks/{task}/skill` scores models on it."""

import asyncio
from contextlib import aclosing
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, Literal, Self

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from runout.api import KEY_NAME
from runout.api.bodies import Upload, file_form, received
from runout.api.errors import problem_responses
from runout.api.query import (
    Label,
    Moment,
    QueryOptions,
    SiteId,
    TimeOptions,
    UploadOptions,
    in_order,
    page_link,
    parameters,
    query_of,
    read_options,
)
from runout.api.recording import Handler
from runout.api.results import TABLE_RESPONSE, answer_with_table
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import with_inputs
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.service.app import Service
from runout.service.history import Page, as_csv
from runout.service.skill import measured_targets, read_observed, skill_columns, skill_rows
from runout.sites import observations
from runout.sites.pairing import Observation
from runout.store.record import OBSERVATIONS, Period, Record
from runout.tables.options import HELP, MEDIA_TYPES, Format

MOST_ROWS = 100_000

_DESCRIPTION = """
Records what happened: a table of `site_id`, `observed_at` and {measured}, with any inputs that were measured
too. Each row is paired with the forecast for its time, or else with the site's last answer before it. The
answer says whether each row was `recorded`, `repeated`, `unmeasured` or `refused`, and its pair.
"""
_AS_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}


class ObservationOptions(UploadOptions, TimeOptions):
    """The query parameters of an upload of observations."""

    format: Format = Field("json", description="The answer's format.")
    crs: str | None = Field(None, description=HELP["crs"])
    site_id: SiteId | None = Field(None, description="For a table whose rows are all of one site.")
    observed_at: Label | None = Field(None, description="For a table whose rows are all of one time.")


class SkillOptions(QueryOptions):
    """The query parameters that select observations."""

    site_id: SiteId | None = Field(None, description="Only this site's observations.")
    since: Moment | None = Field(None, description="Only those observed from this time or day on.")
    until: Moment | None = Field(None, description="Only those observed up to and including this.")
    format: Literal["json", "csv"] = "json"

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        in_order(self.period)
        return self

    @property
    def period(self) -> Period:
        """The period in which the observations were made."""
        return Period(self.since and self.since.first, self.until and self.until.last)


class ListOptions(SkillOptions):
    """The query parameters that select and page a list of observations."""

    paired: bool | None = Field(None, description="False lists those that are paired with nothing.")
    limit: int = Field(1000, ge=1, le=10_000, description="The most rows on a page.")
    cursor: str | None = Field(
        None, pattern="^[0-9a-f-]{36}_[0-9]{1,9}$", description="From the Link header of the page before."
    )


class ObservationRow(BaseModel):
    """An observation. Its measurements, its inputs and the `predicted_` outputs follow as further columns."""

    model_config = ConfigDict(extra="allow")

    id: str
    site_id: str | None
    observed_at: datetime
    paired: bool
    model: str | None
    model_version: str | None
    answer_id: str | None = Field(description="The request that gave the answer that it is paired with.")
    hindcast: bool | None = Field(description="Whether that answer is a forecast made after the event.")
    request_id: str = Field(description="The upload that brought it.")
    warnings: str | None


class SkillRow(BaseModel):
    """One model version's scores on one measured column. Its measures, and its card's as `card_`, follow."""

    model_config = ConfigDict(extra="allow")

    model: str
    model_version: str
    output: str = Field(description="The measured column.")
    default: bool = Field(description="Whether this version now answers when no model is named.")
    observations: int
    flagged: bool = Field(description="Whether its coverage, bias or catch is worse than chance explains.")
    warning: str | None = Field(description="Why it is flagged.")
    level: float | None
    coverage: float | None = Field(description="The share of measurements that lay within their bounds.")
    bias: float | None = Field(description="Positive if the model predicts too much.")


class WithdrawnObservation(BaseModel):
    """When an observation was withdrawn, and with which key."""

    id: str
    withdrawn_at: datetime
    withdrawn_by: str | None


def upload_router(service: Service) -> TaskRouter:
    """Return the route that records observations, for each task that has a measured column."""
    routes = TaskRouter(service, OBSERVATIONS, "Outcomes")
    for task in filter(measured_targets, service.catalog.tasks.values()):
        measured = " or ".join(f"`{target.name}`" for target in measured_targets(task))
        description = _DESCRIPTION.format(measured=measured)
        routes.add_task(task, _handler(service, task), task.title, description, partial(_signature, task))
    return routes


def _signature(task: Task) -> Signature:
    target = measured_targets(task)[0]
    value = target.classes[-1] if target.classes else 1
    row = {SITE_ID: "example", "observed_at": "2026-03-01T14:00Z", target.name: value}
    example = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"
    bodies = {
        "multipart/form-data": file_form("Any table that a batch takes."),
        MEDIA_TYPES["json"]: {"example": [row]},
        MEDIA_TYPES["csv"]: {"schema": {"type": "string"}, "example": example},
    }
    return Signature(with_inputs(ObservationOptions, task.fields), bodies, TABLE_RESPONSE)


@cache
def _options_schema(task: Task) -> type[ObservationOptions]:
    return with_inputs(ObservationOptions, task.fields, as_text=True)


def _handler(service: Service, task: Task) -> Handler:
    def answer(upload: Upload, record: Record) -> Response:
        from runout.service.observations import ObservationTable

        record.inputs = orjson.dumps(upload.describe()).decode()
        options = read_options(_options_schema(task), record.query)
        given, most = [SITE_ID, "observed_at", *task.fields], min(service.settings.max_rows, MOST_ROWS)
        reading = options.reading(upload, given, most, options.crs)
        table = ObservationTable(task, record.id, upload.file, reading, options.timezone, options.date_order)
        others = service.jobs.on_loop(observations.add(service.indexer, task, table.sound)).result()
        layout, frame = table.answer(others, options.format)
        return answer_with_table(service, record, layout, [frame])

    async def observe(request: Request, record: Record) -> Response:
        record.rows = 0
        async with received(request) as [upload]:
            return await service.jobs.run(lambda: answer(upload, record))

    return observe


def router(service: Service) -> APIRouter:
    """Return the routes that list and withdraw observations, and the one that scores models on them."""
    routes = APIRouter(tags=["Outcomes"], responses=problem_responses(401, 403, 404, 422, 429, 503))

    @routes.get(
        "/v1/observations/{task}",
        response_model=list[ObservationRow],
        responses=_AS_CSV,
        openapi_extra={"parameters": parameters(ListOptions)},
    )
    async def list_observations(task: str, request: Request) -> Response:
        """The observations that count, in the order sent. The Link header gives the next page."""
        declared, options = service.catalog.task(task), read_options(ListOptions, query_of(request))
        request_id, _, row = (options.cursor or "_0").partition("_")
        pages = observations.counted(
            service.indexer,
            declared,
            options.period,
            site_id=options.site_id,
            paired=options.paired,
            after=(request_id, int(row)),
            page_size=options.limit + 1,
        )
        async with aclosing(pages):
            found: list[Observation] = await anext(pages, [])
        shown, headers = found[: options.limit], {}
        if len(found) > len(shown):
            cursor = f"{shown[-1].request_id}_{shown[-1].row_number}"
            link = page_link(request, f"/v1/observations/{declared.name}", cursor=cursor)
            headers["Link"] = f'<{link}>; rel="next"'

        def reply() -> Response:
            from runout.service.observations import column_names, flat_rows

            return _flat(column_names(declared), list(flat_rows(declared, shown)), options.format, headers)

        return await asyncio.to_thread(reply)

    @routes.delete("/v1/observations/{task}/{id}")
    async def withdraw_observation(task: str, id: str, request: Request) -> WithdrawnObservation:
        """Stop counting a mistaken observation. The record keeps it, and who withdrew it."""
        row = await observations.withdraw(
            service.store, service.catalog.task(task), id, request.scope.get(KEY_NAME)
        )
        at = row.withdrawn_at.replace(tzinfo=UTC)
        return WithdrawnObservation(id=row.id, withdrawn_at=at, withdrawn_by=row.withdrawn_by)

    @routes.get(
        "/v1/tasks/{task}/skill",
        response_model=list[SkillRow],
        responses=_AS_CSV,
        openapi_extra={"parameters": parameters(SkillOptions)},
    )
    async def get_skill(task: str, request: Request) -> Response:
        """How each model version did, beside its card. X-Unpaired counts the observations with no answer."""
        catalog = service.catalog
        declared, options = catalog.task(task), read_options(SkillOptions, query_of(request))
        observed = await read_observed(service.indexer, declared, options.period, options.site_id)

        def reply() -> Response:
            rows = list(skill_rows(catalog, service.settings.models_dir, declared, observed))
            headers = {"X-Unpaired": str(observed.models.count(None))}
            return _flat(skill_columns(declared), rows, options.format, headers)

        return await asyncio.to_thread(reply)

    return routes


def _flat(columns: list[str], rows: list[dict[str, Any]], format: str, headers: dict[str, str]) -> Response:
    if format == "csv":
        return Response(as_csv(Page(columns, rows, None)), headers=headers, media_type="text/csv")
    return Response(orjson.dumps(rows), headers=headers, media_type="application/json")
