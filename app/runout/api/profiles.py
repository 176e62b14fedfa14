"""`POST /v1/profile/{task}`: a typed route for each task that can be asked along surveyed ground."""

import re
from functools import partial

import orjson
from fastapi import Request, Response
from starlette.types import Message

from runout.api.bodies import parse_json, read_body
from runout.api.options import AskOptions, read_options
from runout.api.profile_schemas import SurveyOptions, answer_schema, bodies, body_schema, options_schema
from runout.api.recording import Handler
from runout.api.schemas import provenance
from runout.api.task_routes import Signature, TaskRouter
from runout.api.uploads import Upload, received
from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import SITE_ID
from runout.core.profile import Profile
from runout.core.task import Task
from runout.service.profiles import MAX_POINTS, POINTS_LIMIT, Site, Survey, answer_profile
from runout.service.service import Service
from runout.store.record import Record

# Room for the most points, indented and in full precision.
MAX_BYTES = 200 * MAX_POINTS
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_DESCRIPTION = f"""
Send a JSON object, or a table (CSV, TSV or xlsx) with a row a point. A table takes its other inputs from
the parameters below, or from columns. Its position is that of the first point that has one.
{POINTS_LIMIT}
"""


def router(service: Service) -> TaskRouter:
    routes = TaskRouter(service, "profile", "Profile")
    for task in service.catalog.tasks.values():
        if profile := task.profile:
            handler, description = (
                _handler(service, task, profile),
                f"{profile.whole.summary}\n{_DESCRIPTION}",
            )
            routes.add_task(task, handler, profile.whole.title, description, partial(_signature, profile))
    return routes


def _signature(profile: Profile) -> Signature:
    return Signature(options_schema(profile, typed=True), bodies(profile), answer_schema(profile))


def _handler(service: Service, task: Task, profile: Profile) -> Handler:
    json_body, query = body_schema(profile), options_schema(profile, typed=False)

    def from_json(body: bytes, record: Record) -> tuple[Survey, SurveyOptions]:
        inputs = dict(parse_json(body, record, json_body))
        options = read_options(query, record.query)
        record.site_id = inputs[SITE_ID] or None
        for name in sorted(options.model_fields_set - set(AskOptions.model_fields)):
            message = "This parameter is for a table. A JSON object holds its own inputs."
            raise InvalidInputError.of(Notice("unknown", name, message))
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
        return orjson.dumps(known | answer_profile(profile, model, survey, options.level)._asdict())

    async def along_profile(request: Request, record: Record) -> Response:
        # Read first, so that this route's own limit stops a body long before the limit on uploads would.
        body = await read_body(request, MAX_BYTES, POINTS_LIMIT)

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        async with received(Request(request.scope, replay)) as [upload]:
            reply = await service.jobs.run(lambda: answer(upload, record))
        record.answer = reply.decode()
        return Response(reply, media_type="application/json")

    return along_profile
