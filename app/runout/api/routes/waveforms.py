"""`POST /v1/waveforms/{task}`: a seismogram in, and a row for each of its events out."""

import io
import json
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import orjson
from fastapi import Request, Response
from pydantic import Field

from runout.api.bodies import FILE, Upload, received
from runout.api.errors import printable
from runout.api.query import AskOptions, SiteId, read_options
from runout.api.recording import Handler
from runout.api.results import TABLE_RESPONSE, answer_with_table
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import with_inputs
from runout.core.errors import refusal
from runout.core.signals import FeatureExtractor
from runout.core.task import Task
from runout.seismic.formats.json_traces import JsonRecord, example_record
from runout.seismic.options import STATIONS_HELP, WINDOWS_HELP, options_of
from runout.seismic.segments import REQUEST_LIMITS, File
from runout.service.app import Service
from runout.store.record import Record
from runout.tables.options import HELP, MEDIA_TYPES, Format, Layout

if TYPE_CHECKING:
    import polars as pl

    from runout.service.waveforms import WaveformAnalysis


STATIONS, WINDOWS = "stations", "windows"
_MAX_NAME_LENGTH = 100
_DESCRIPTION = """
Finds the events in a seismic record and answers for each: miniSEED, SAC, SEG-2 or CSV, in one file or
several, or JSON traces. A row has the event's `start_s` and `end_s` from the record's start, the outputs,
and what was measured. Counts need a `sensitivity`, or a `stations` file.
"""


class WaveformOptions(AskOptions):
    """The query parameters for reading a seismogram and writing the answer."""

    format: Format | None = Field(None, description="The answer's format: csv, or json with a preview.")
    features_only: bool = Field(False, description="Only measure. A model, if named, sets the sampling rate.")
    preview: int | None = Field(
        None,
        ge=1,
        le=4000,
        description="Answer with an object of `rows`, `warnings` and `traces`, which holds each channel's "
        "least and greatest velocity in this many spans. For each row, `left_out` lists the places in "
        "`traces` of those that it did not use.",
    )
    site_id: SiteId | None = Field(None, description="The site of every row.")
    encoding: str | None = Field(None, description=HELP["encoding"])


def router(service: Service) -> TaskRouter:
    """Return a route for each task that has a feature extractor."""
    routes = TaskRouter(service, "waveforms", "Seismic records")
    for task in service.catalog.tasks.values():
        if task.extractor is None:
            continue
        schema = with_inputs(WaveformOptions, options_of(task.extractor))
        handler = _handler(service, task, task.extractor, schema)
        description = f"{task.summary}\n{_DESCRIPTION}"
        routes.add_task(task, handler, task.title, description, partial(_signature, schema))
    return routes


def _signature(options: type[WaveformOptions]) -> Signature:
    return Signature(options, _bodies(regional="distance_km" in options.model_fields), TABLE_RESPONSE)


def _bodies(regional: bool) -> dict[str, Any]:
    binary = {"type": "string", "format": "binary"}
    files = {
        FILE: {"type": "array", "items": binary, "description": "miniSEED, SAC, SEG-2 or CSV."},
        STATIONS: binary | {"description": STATIONS_HELP},
        WINDOWS: binary | {"description": WINDOWS_HELP},
    }
    return {
        "multipart/form-data": {"schema": {"type": "object", "properties": files, "required": [FILE]}},
        MEDIA_TYPES["json"]: {
            "schema": JsonRecord.model_json_schema(ref_template="#/components/schemas/{model}"),
            "example": example_record(regional=regional),
        },
        "application/octet-stream": {"schema": binary},
    }


def _handler(
    service: Service, task: Task, extractor: FeatureExtractor, schema: type[WaveformOptions]
) -> Handler:
    def answer(uploads: Sequence[Upload], record: Record) -> Response:
        from runout.service.waveforms import Submission, WaveformAnalysis

        described: dict[str, Any] = {"files": [{"field": u.field, **u.describe()} for u in uploads]}
        try:
            options = read_options(schema, record.query)
            if options.preview and options.format not in (None, "json"):
                raise refusal("invalid", "preview", "A preview comes only with format=json.")
            unnamed = options.features_only and not options.model
            model = None if unnamed else options.choose_model(service.catalog, task, record)
            submission = Submission(
                files=(_read(upload) for upload in uploads if upload.field == FILE),
                stations=_optional_file(uploads, STATIONS),
                windows=_optional_file(uploads, WINDOWS),
                given=options.given(options_of(extractor)),
                site_id=options.site_id,
                encoding=options.encoding,
            )
            analysis = WaveformAnalysis(task, model, submission)
            described[WINDOWS] = [[event.window.start_s, event.window.end_s] for event in analysis.events]
        finally:
            record.inputs = orjson.dumps(described).decode()
        format = options.format or ("json" if options.preview else "csv")
        layout, frame = analysis.table(options.level, format, options.features_only)
        response = answer_with_table(service, record, layout, [frame])
        if options.preview:
            return _with_preview(analysis, layout, frame, options.preview, record)
        if analysis.notes and not frame.height:
            # A quiet seismogram has no row to carry them, and a dead array must not pass for a quiet slope.
            response.headers["X-Warnings"] = json.dumps([note.message[:300] for note in analysis.notes[:5]])
        return response

    async def waveforms(request: Request, record: Record) -> Response:
        record.rows = 0
        async with received(request, (FILE, STATIONS, WINDOWS), REQUEST_LIMITS.files + 2) as uploads:
            return await service.jobs.run(lambda: answer(uploads, record))

    return waveforms


def _read(upload: Upload) -> File:
    name = "".join(filter(str.isprintable, printable(upload.name or "")))[-_MAX_NAME_LENGTH:]
    return File(name or "file", upload.file.read())


def _optional_file(uploads: Sequence[Upload], field: str) -> File | None:
    found = [upload for upload in uploads if upload.field == field]
    if len(found) > 1:
        raise refusal("repeated", field, "It is given twice.")
    # A browser sends an empty file with no name for one that was not picked.
    return next((file for upload in found if (file := _read(upload)).content or upload.name), None)


def _with_preview(
    analysis: "WaveformAnalysis", layout: Layout, frame: "pl.DataFrame", spans: int, record: Record
) -> Response:
    from runout.seismic.reader import previews
    from runout.tables.writers import write

    rows = io.BytesIO()
    write("json", layout, [frame], rows)
    document = {
        "rows": orjson.Fragment(rows.getvalue()),
        "warnings": analysis.notes,
        "traces": previews(analysis.seismogram, spans),
        "left_out": analysis.left_out(),
    }
    headers = {"X-Rows": str(record.rows), "X-Failed-Rows": str(record.failed_rows)}
    return Response(orjson.dumps(document), headers=headers, media_type=MEDIA_TYPES["json"])
