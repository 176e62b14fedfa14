"""`/v1/requests` lists recorded requests, gives one in full, or withdraws it. `/v1/sites` retires a site."""

import asyncio
from datetime import datetime
from typing import Literal, Self
from urllib.parse import parse_qs

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from runout.api import KEY_NAME
from runout.api.errors import problem_responses
from runout.api.query import (
    Label,
    Moment,
    QueryOptions,
    in_order,
    page_link,
    parameters,
    query_of,
    read_options,
)
from runout.service.app import Service
from runout.service.history import as_csv, list_requests, retire_site
from runout.store.history import Selection
from runout.store.record import Period, Record, time_as_text

_PATH = "/v1/requests"
_TIME = "A time, a day (UTC), or milliseconds since 1970."


class HistoryOptions(QueryOptions):
    """The query parameters that filter, order and page the history."""

    task: Label | None = Field(None, description="Also adds the task's inputs and outputs as columns.")
    site_id: Label | None = Field(
        None, description="Gives a row for each result of the site, from single requests and tables alike."
    )
    model: Label | None = Field(None, description="The model that answered.")
    kind: Label | None = Field(None, description="The route that was asked: predict, batch and so on.")
    status: str | None = Field(
        None,
        pattern="^([1-5][0-9][0-9]|refused)$",
        description="An HTTP status, or `refused` for all but 200 and for the refused rows of tables.",
    )
    scenario: Label | None = Field(None, description="Only the what-ifs of this name.")
    what_if: bool | None = Field(None, description="False leaves out scenarios and uncertainty runs.")
    since: Moment | None = Field(None, description=f"From here on. {_TIME}")
    until: Moment | None = Field(None, description=f"Up to and including this. {_TIME}")
    order: Literal["newest", "oldest"] = Field("newest", description="Which come first.")
    limit: int = Field(100, ge=1, le=1000, description="The most rows on a page.")
    cursor: str | None = Field(
        None, pattern="^[0-9a-f-]{36}_[0-9]{1,9}$", description="From the Link header of the page before."
    )
    format: Literal["json", "csv"] = "json"

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        in_order(self.selection.period)
        return self

    @property
    def selection(self) -> Selection:
        """The filters, in the form that the store takes."""
        refused = self.status == "refused"
        return Selection(
            **self.model_dump(include={"task", "model", "kind", "scenario", "what_if"}),
            site_id=self.site_id and self.site_id.strip(),
            status=int(self.status) if self.status and not refused else None,
            refused=refused,
            period=Period(self.since and self.since.first, self.until and self.until.last),
        )

    @property
    def after(self) -> tuple[str, int] | None:
        """The request id and row number at which the previous page ended, if there was one."""
        request_id, _, row = (self.cursor or "").partition("_")
        return (request_id, int(row)) if self.cursor else None


class RetireOptions(QueryOptions):
    """The query parameters of retiring a site."""

    task: Label | None = Field(None, description="Retires it from this task only. Leave it out for all.")


class RequestSummary(BaseModel):
    """A recorded request, without what was asked and said."""

    id: str
    received_at: datetime
    kind: str = Field(description="The route that was asked: predict, batch and so on.")
    task: str
    model: str | None
    model_version: str | None
    release: str = Field(description="The version of Runout that answered.")
    key_name: str | None
    scenario: str | None
    site_id: str | None
    status: int = Field(description="The HTTP status of the reply.")
    duration_ms: float = Field(description="The time taken to answer, before the commit.")
    rows: int
    failed_rows: int
    withdrawn_at: datetime | None = Field(description="When it was withdrawn from the maps, if it was.")
    withdrawn_by: str | None = Field(description="The name of the key that withdrew it.")


class HistoryRow(RequestSummary):
    """With `task` or `site_id`, the task's inputs and outputs follow as further columns."""

    model_config = ConfigDict(extra="allow")

    row: int | None = Field(description="A site's row in a table, as the table's errors number it.")
    in_range: bool | None
    level: float | None
    evidence: str | None
    warnings: str | None
    error: str | None = Field(description="Why the request, or the site's row, was refused.")
    file_name: str | None = Field(description="The name of the first file that was uploaded.")


class RecordedRequest(RequestSummary):
    """A recorded request in full."""

    options: dict[str, str | list[str]] = Field(description="Its query parameters, with a list for a repeat.")
    inputs: JsonValue = Field(description="Its body, or a description of its upload.")
    answer: JsonValue = Field(
        description="The answer, the reason for its refusal, or a description of its table."
    )


def router(service: Service) -> APIRouter:
    """Return the routes that read the history, and those that correct the maps."""
    routes = APIRouter(tags=["Record"], responses=problem_responses(401, 403, 404, 422, 429, 503))

    @routes.get(
        _PATH,
        operation_id="list_requests",
        summary="List Requests",
        response_model=list[HistoryRow],
        responses={
            200: {
                "content": {"text/csv": {"schema": {"type": "string"}}},
                "headers": {
                    "Link": {"description": 'The page that is rel="next".', "schema": {"type": "string"}}
                },
            }
        },
        openapi_extra={"parameters": parameters(HistoryOptions)},
    )
    async def history(request: Request) -> Response:
        """The record as flat rows, or one site's results over time. The Link header gives the next page."""
        options = read_options(HistoryOptions, query_of(request))
        if options.task:
            service.catalog.task(options.task)
        page = await list_requests(
            service, options.selection, options.after, options.limit, newest_first=options.order == "newest"
        )
        headers = {}
        if page.last:
            cursor = "{}_{}".format(*page.last)
            headers["Link"] = f'<{page_link(request, _PATH, cursor=cursor)}>; rel="next"'
        if options.format == "csv":
            return Response(await asyncio.to_thread(as_csv, page), headers=headers, media_type="text/csv")
        return Response(orjson.dumps(page.rows), headers=headers, media_type="application/json")

    @routes.get("/v1/requests/{id}", response_model=RecordedRequest)
    async def get_request(id: str) -> Response:
        """What was asked and what was said."""
        record = await service.store.get(id)
        document = _summary(record) | {
            "options": {name: v if len(v) > 1 else v[0] for name, v in parse_qs(record.query).items()},
            "inputs": orjson.Fragment(record.inputs),
            "answer": orjson.Fragment(record.answer),
        }
        return _reply(document)

    @routes.delete("/v1/requests/{id}", response_model=RequestSummary)
    async def withdraw_request(id: str, request: Request) -> Response:
        """Maps and site histories fall back to what stood before. The record stays, and says who did this."""
        read_options(QueryOptions, query_of(request))
        return _reply(_summary(await service.indexer.withdraw(id, request.scope.get(KEY_NAME))))

    @routes.delete(
        "/v1/sites/{site_id:text}",
        operation_id="retire_site",
        summary="Retire Site",
        response_model=list[RequestSummary],
        openapi_extra={"parameters": parameters(RetireOptions)},
    )
    async def retire(site_id: str, request: Request) -> Response:
        """Takes a site off the maps and out of forecasts, until a new answer for it. Its history stays.

        The reply is a record for each layer that it left. Withdraw one to put the site back.
        """
        options = read_options(RetireOptions, query_of(request))
        task = options.task and service.catalog.task(options.task).name
        records = await retire_site(service, site_id.strip(), task, request.scope.get(KEY_NAME))
        return _reply([_summary(record) for record in records])

    return routes


def _summary(record: Record) -> dict[str, object]:
    summary = {name: getattr(record, name) for name in RequestSummary.model_fields}
    return summary | {"withdrawn_at": record.withdrawn_at and time_as_text(record.withdrawn_at)}


def _reply(document: object) -> Response:
    return Response(orjson.dumps(document, option=orjson.OPT_UTC_Z), media_type="application/json")
