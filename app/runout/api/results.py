"""Sends and stores answers that are tables, and serves stored answers at `/v1/requests/{id}/result`."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, Self, cast

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from runout.api.errors import PROBLEM_JSON, out_of_disk, problem_responses
from runout.api.query import QueryOptions, parameters, query_of, read_options
from runout.core.errors import InvalidInputError, TooLargeError, UnavailableError, refusal
from runout.service.app import Service
from runout.store.record import Record
from runout.tables.options import HELP, MEDIA_TYPES, Format, Layout, Shape
from runout.tables.temporary import Outbox

if TYPE_CHECKING:
    import polars as pl

    from runout.tables.results import Parts


# Parts smaller than this in total wait for the request's own commit.
_BYTES_WORTH_A_COMMIT = 2**20
_FRAMES_WAITING = 2

_MAX_KEY_BYTES = 2**30
# A proxy holds all of a reply's headers in 4 KiB by default.
_MAX_NOTE_BYTES = 2000
_FILE = {"schema": {"type": "string", "format": "binary"}}

# The OpenAPI description of a reply that is a table.
TABLE_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "A row for each row asked. X-Rows and X-Failed-Rows count them. "
        "X-Notes is a JSON array of remarks on the whole file, such as a converted unit.",
        "content": {
            MEDIA_TYPES["csv"]: {"schema": {"type": "string"}},
            MEDIA_TYPES["json"]: {"schema": {"type": "array", "items": {"type": "object"}}},
            MEDIA_TYPES["geojson"]: {"schema": {"type": "object"}},
            MEDIA_TYPES["gpkg"]: _FILE,
            MEDIA_TYPES["parquet"]: _FILE,
            MEDIA_TYPES["xlsx"]: _FILE,
        },
    }
}


class _PartWriter:
    """Encodes and commits a table's parts in a thread, while the job computes and writes the answer.

    No transaction then holds the database for long. The parts count for nothing until their record is
    committed, and are removed if the job fails. A table whose every row was refused keeps its parts, so that
    the map can mark its sites.
    """

    def __init__(self, service: Service, record: Record) -> None:
        from runout.tables.parquet import PartEncoder

        self._encode, self._thread = PartEncoder(), ThreadPoolExecutor(1, "parts")
        self._waiting: deque[Future[None]] = deque()
        self._store, self._on_loop, self._record = service.store, service.jobs.on_loop, record
        self._held: list[bytes] = []
        self._committing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def add(self, frame: "pl.DataFrame") -> None:
        """Queue a frame as the next part. This blocks only while several are waiting."""
        self._waiting.append(self._thread.submit(self._keep, frame))
        if len(self._waiting) > _FRAMES_WAITING:
            self._waiting.popleft().result()

    def _keep(self, frame: "pl.DataFrame") -> None:
        self._held.append(self._encode(frame))
        if sum(map(len, self._held)) >= _BYTES_WORTH_A_COMMIT:
            self._wait()
            first, held, self._held = self._record.parts_ahead, self._held, []
            self._record.parts_ahead += len(held)
            self._committing = self._on_loop(self._store.add_parts(self._record.id, first, held))

    def __exit__(self, _kind: object, failure: object, _traceback: object) -> None:
        try:
            self._thread.shutdown()
            self._wait()
            for kept in self._waiting:
                kept.result()
            if not failure or (
                isinstance(failure, InvalidInputError) and self._record.has_only_refused_sites
            ):
                self._record.parts = self._held
        finally:
            if self._record.parts is None and self._record.parts_ahead:
                # Whatever cannot be removed now, pruning will find.
                with suppress(UnavailableError):
                    self._on_loop(self._store.remove_parts(self._record.id)).result()

    def _wait(self) -> None:
        if self._committing:
            self._committing.result()


class ResultOptions(QueryOptions):
    """The query parameters for fetching a stored answer."""

    format: Format | None = Field(None, description="For a table. Leave it out for the one first asked for.")
    geometry: Shape | None = Field(None, description=HELP["geometry"])


def answer_with_table(
    service: Service, record: Record, layout: Layout, frames: Iterable["pl.DataFrame"]
) -> Response:
    """Return a table as a response, and put its rows and counts in the record. Call this in a job."""
    from runout.tables.results import has_sites

    def kept() -> Iterator["pl.DataFrame"]:
        for frame in frames:
            record.rows += frame.height
            record.failed_rows += frame["error"].count()
            record.parts_have_sites |= has_sites(frame)
            parts.add(frame)
            yield frame

    record.rows, record.failed_rows, record.parts_have_sites = 0, 0, False
    with _PartWriter(service, record) as parts:
        response = _table_response(record, layout, layout.format, kept())
    record.answer = layout.to_json()
    return response


async def replay(
    service: Service, record: Record, format: Format | None = None, geometry: Shape | None = None
) -> Response:
    """Rebuild a request's reply, with its status, from the record. A table may take another `format`."""
    if record.status == 200 and (layout := Layout.from_json(record.answer)):
        layout = replace(layout, geometry=geometry or layout.geometry)
        parts = await service.jobs.run(_empty_parts)
        try:
            async for part in service.store.parts(record.id):
                parts.add(part)
            response = await service.jobs.run(
                lambda: _table_response(record, layout, format or layout.format, parts.frames())
            )
        except OSError as error:
            raise out_of_disk(error, record.id) from None
    elif record.status == 200 and format not in (None, "json"):
        raise refusal("invalid", "format", "This answer is not a table, so it comes only as json.")
    else:
        media_type = "application/json" if record.status == 200 else PROBLEM_JSON
        response = Response(record.answer, record.status, media_type=media_type)
    response.headers["X-Request-Id"] = record.id
    return response


def _empty_parts() -> "Parts":
    """Call this in a job, because the first import of polars would hold up the event loop."""
    from runout.tables.results import Parts

    return Parts()


def _table_response(
    record: Record, layout: Layout, format: Format, frames: Iterable["pl.DataFrame"]
) -> Response:
    from runout.tables.writers import write

    def within_limit() -> Iterator["pl.DataFrame"]:
        rows = 0
        for frame in frames:
            rows += frame.height
            if format.endswith("json") and rows * layout.header_length > _MAX_KEY_BYTES:
                raise TooLargeError(
                    f"JSON repeats the headers in every row, here past {_MAX_KEY_BYTES:,} bytes. Ask for CSV."
                )
            yield frame

    file = Outbox()
    write(format, layout, within_limit(), cast("IO[bytes]", file))
    size = file.tell()
    headers = {
        "Content-Length": str(size),
        "X-Rows": str(record.rows),
        "X-Failed-Rows": str(record.failed_rows),
    }
    if notes := [note.message for note in layout.notes]:
        while len(json.dumps(notes)) > _MAX_NOTE_BYTES:
            notes[-2:] = ["The record has more notes."]
        headers["X-Notes"] = json.dumps(notes)
    # The OpenAPI page shows a reply that it can, and would only offer an attachment as a download.
    disposition = "attachment" if format in ("gpkg", "parquet", "xlsx") or size > 2**20 else "inline"
    headers["Content-Disposition"] = f'{disposition}; filename="{record.task}.{format}"'
    return StreamingResponse(file.pieces(), headers=headers, media_type=MEDIA_TYPES[format])


def router(service: Service) -> APIRouter:
    """Return the route that serves a stored answer."""
    routes = APIRouter(tags=["Record"], responses=problem_responses(400, 401, 403, 404, 413, 422, 429, 503))
    tables = TABLE_RESPONSE[200]["content"] | {MEDIA_TYPES["json"]: {"schema": {}}}

    @routes.get(
        "/v1/requests/{id}/result",
        responses={200: {"content": tables}},
        openapi_extra={"parameters": parameters(ResultOptions)},
    )
    async def get_result(id: str, request: Request) -> Response:
        """The answer as it was first given, or a table in another format. No model runs."""
        options = read_options(ResultOptions, query_of(request))
        return await replay(service, await service.store.get(id), options.format, options.geometry)

    return routes
