"""`POST /v1/profile/{task}`: a typed route for each task that can be asked along surveyed ground."""

from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, create_model

from runout.api.bodies import parse_json, read_body
from runout.api.options import AskOptions, parameters, read_options
from runout.api.problems import problem_responses
from runout.api.recording import REFUSALS, Handler, recorded
from runout.api.schemas import answer_schema, input_definition, inputs_schema, output_definitions, type_name
from runout.core.fields import SITE_ID
from runout.core.profile import DISTANCE, ELEVATION, Profile
from runout.core.task import Task
from runout.service.profiles import MAX_POINTS, answer_profile
from runout.service.service import Service
from runout.store.record import Record

# Room for the most points, indented and in full precision.
MAX_BYTES = 200 * MAX_POINTS


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Profile"])
    for task in service.catalog.tasks.values():
        if (profile := task.profile) is None:
            continue
        body, answer = _schemas(profile)
        points = [{DISTANCE.name: x, ELEVATION.name: z} for x, z in profile.example]
        described = body.model_json_schema()
        described["properties"]["points"]["items"] = described.pop("$defs").popitem()[1]
        content = {
            "application/json": {"schema": described, "example": profile.whole.example | {"points": points}}
        }
        routes.add_api_route(
            f"/v1/profile/{task.name}",
            recorded(service, "profile", task, _handler(service, task, profile, body)),
            methods=["POST"],
            operation_id=f"profile_{task.name.replace('-', '_')}",
            summary=profile.whole.title,
            description=f"{profile.whole.summary} A profile has from 2 to {MAX_POINTS:,} points.",
            response_model=answer,
            responses=problem_responses(*REFUSALS),
            openapi_extra={
                "parameters": parameters(AskOptions, list(service.catalog.models(task))),
                "requestBody": {"required": True, "content": content},
            },
        )
    return routes


def _schemas(profile: Profile) -> tuple[type[BaseModel], type[BaseModel]]:
    """The JSON body and the answer: those of a single request, each with its `points`."""
    place: dict[str, Any] = {
        field.name: input_definition(field, required=True) for field in profile.points.inputs
    }
    strict = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    surveyed: Any = create_model(type_name(profile.points, "Inputs"), __config__=strict, **place)
    answered: Any = create_model(
        type_name(profile.points, "Answer"), **place, **output_definitions(profile.points)
    )
    counts = {"minItems": 2, "maxItems": MAX_POINTS}
    survey = Field(description="The ground, from the top down.", json_schema_extra={**counts}, fail_fast=True)
    inputs, answer = inputs_schema(profile.whole), answer_schema(profile.whole)
    return (
        create_model(inputs.__name__, __base__=inputs, points=(list[surveyed], survey)),
        create_model(
            answer.__name__,
            __base__=answer,
            points=(list[answered], Field(description=profile.points.summary)),
        ),
    )


def _handler(service: Service, task: Task, profile: Profile, schema: type[BaseModel]) -> Handler:
    async def along_profile(request: Request, record: Record) -> Response:
        body = await read_body(request, MAX_BYTES, f"A profile has at most {MAX_POINTS:,} points.")

        def answer() -> bytes:
            inputs = dict(parse_json(body, record, schema))
            points = profile.points.columns_of(*map(vars, inputs.pop("points")))
            record.site_id = inputs[SITE_ID] or None
            options = read_options(AskOptions, record.query)
            model = options.choose_model(service.catalog, task, record)
            said = answer_profile(profile, model, inputs, points, options.level)
            provenance = {
                "id": record.id,
                "task": task.name,
                "model": model.name,
                "model_version": model.version,
                "evidence": model.evidence,
                "site_id": inputs[SITE_ID],
                "level": options.level,
            }
            return orjson.dumps(provenance | said._asdict())

        reply = await service.jobs.run(answer)
        record.answer = reply.decode()
        return Response(reply, media_type="application/json")

    return along_profile
