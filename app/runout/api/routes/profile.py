"""`POST /v1/profile/{task}`: a surveyed ground profile in, as JSON or a table, and answers along it out."""

import re
from functools import partial
from typing import Any

import orjson
from fastapi import Request, Response
from pydantic import BaseModel, Field, create_model
from starlette.types import Message

from runout.api.bodies import Upload, file_form, parse_json, read_body, received
from runout.api.query import AskOptions, ReadingOptions, SiteId, read_options
from runout.api.recording import Handler
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import (
    answer_schema,
    input_definition,
    inputs_schema,
    output_definitions,
    provenance,
    type_name,
    with_inputs,
)
from runout.core.errors import refusal
from runout.core.fields import SITE_ID
from runout.core.task import DISTANCE, ELEVATION, Profile, Task
from runout.service.app import Service
from runout.service.profile import MAX_POINTS, POINTS_LIMIT, Site, Survey, answer_profile, curve_of
from runout.store.record import Record
from runout.tables.options import HELP

# Room for the most points, indented and in full precision.
_MAX_BYTES = 200 * MAX_POINTS
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_DESCRIPTION = f"""
Send a JSON object, or a table (CSV, TSV or xlsx) with a row a point. A table takes its other inputs from
the parameters below, or from columns. Its position is that of the first point that has one.
{POINTS_LIMIT}
"""


class SurveyOptions(ReadingOptions):
    """The query parameters of a profile. Those for reading a table are refused with a JSON body."""

    site_id: SiteId | None = Field(None, description="Your name for the site of a table.")
    crs: str | None = Field(None, description=HELP["crs"])
    curve: bool = Field(False, description="Adds `curve`: answers between the points too, to draw from.")


def router(service: Service) -> TaskRouter:
    """Return a route for each task that can be asked along a profile."""
    routes = TaskRouter(service, "profile", "Profile")
    for task in service.catalog.tasks.values():
        if profile := task.profile:
            handler = _handler(service, task, profile)
            description = f"{profile.whole.summary}\n{_DESCRIPTION}"
            routes.add_task(task, handler, profile.whole.title, description, partial(_signature, profile))
    return routes


def _signature(profile: Profile) -> Signature:
    return Signature(
        with_inputs(SurveyOptions, profile.whole.fields), _bodies(profile), _answer_schema(profile)
    )


def _handler(service: Service, task: Task, profile: Profile) -> Handler:
    json_body = _body_schema(profile)
    query = with_inputs(SurveyOptions, profile.whole.fields, as_text=True)

    def from_json(body: bytes, record: Record) -> tuple[Survey, SurveyOptions]:
        inputs = dict(parse_json(body, record, json_body))
        options = read_options(query, record.query)
        record.site_id = inputs[SITE_ID] or None
        for name in sorted(options.model_fields_set - {*AskOptions.model_fields, "curve"}):
            message = "This parameter is for a table. A JSON object holds its own inputs."
            raise refusal("unknown", name, message)
        return Survey.of(profile, inputs, [vars(point) for point in inputs["points"]]), options

    def from_table(upload: Upload, record: Record) -> tuple[Survey, SurveyOptions]:
        record.inputs = orjson.dumps(upload.describe()).decode()
        options = read_options(query, record.query)
        record.site_id = options.site_id

        def note_site(site: Site) -> None:
            record.site_id = site.site_id
            record.inputs = orjson.dumps(orjson.loads(record.inputs) | site.position).decode()

        given = [SITE_ID, *profile.whole.fields]
        reading = options.reading(upload, given, service.settings.max_rows, options.crs)
        return Survey.read(profile, upload.file, reading, note_site), options

    def answer(upload: Upload, record: Record) -> bytes:
        body = upload.file.read()
        survey, options = from_json(body, record) if _JSON_OBJECT.match(body) else from_table(upload, record)
        model = options.choose_model(service.catalog, task, record)
        known = provenance(record, model, record.site_id, options.level)
        answered = answer_profile(profile, model, survey, options.level)
        drawn = {"curve": curve_of(profile, model, survey, options.level, answered)} if options.curve else {}
        return orjson.dumps(known | answered._asdict() | drawn)

    async def along_profile(request: Request, record: Record) -> Response:
        # Read first, so that this route's own limit stops a body long before the limit on uploads would.
        body = await read_body(request, _MAX_BYTES, POINTS_LIMIT)

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        async with received(Request(request.scope, replay)) as [upload]:
            reply = await service.jobs.run(lambda: answer(upload, record))
        record.answer = reply.decode()
        return Response(reply, media_type="application/json")

    return along_profile


def _body_schema(profile: Profile) -> type[BaseModel]:
    """Return the model of the JSON body, which is that of a single prediction with `points` added."""
    inputs = inputs_schema(profile.whole)
    point: Any = create_model(
        type_name(profile.points, "Inputs"), __config__=inputs.model_config, **_point_inputs(profile)
    )
    points = Field(
        description="The ground, from the top down.",
        json_schema_extra={"minItems": 2, "maxItems": MAX_POINTS},
        fail_fast=True,
    )
    return create_model(inputs.__name__, __base__=inputs, points=(list[point], points))


def _answer_schema(profile: Profile) -> type[BaseModel]:
    point: Any = create_model(
        type_name(profile.points, "Answer"), **_point_inputs(profile), **output_definitions(profile.points)
    )
    return answer_schema(
        profile.whole,
        points=(list[point], Field(description=profile.points.summary)),
        curve=(list[point] | None, Field(None, description="Only with `?curve=true`.")),
    )


def _bodies(profile: Profile) -> dict[str, Any]:
    """Describe each kind of body, by media type. The OpenAPI page offers the first."""
    described = _body_schema(profile).model_json_schema()
    # A reference would be looked up from the root of the whole document.
    [described["properties"]["points"]["items"]] = described.pop("$defs").values()
    points = [{DISTANCE.name: x, ELEVATION.name: z} for x, z in profile.example]
    once = profile.whole.example
    rows = [point | once for point in points]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    return {
        "application/json": {"schema": described, "example": once | {"points": points}},
        "multipart/form-data": file_form("A CSV, TSV or xlsx file."),
        "text/csv": {
            "schema": {"type": "string"},
            "example": "\n".join(lines) + "\n",
        },
    }


def _point_inputs(profile: Profile) -> dict[str, Any]:
    return {field.name: input_definition(field, required=True) for field in profile.points.inputs}
