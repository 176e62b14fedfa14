"""`GET /v1/requests/{id}`: one record."""

from datetime import datetime
from urllib.parse import parse_qsl

import orjson
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, JsonValue

from runout.api.problems import problem_responses
from runout.service.service import Service


class RequestSummary(BaseModel):
    """A recorded request, without what was asked and said."""

    id: str
    received_at: datetime
    kind: str = Field(description="The route that was asked: predict, batch and so on.")
    task: str
    model: str | None
    model_version: str | None
    key_name: str | None
    scenario: str | None
    site_id: str | None
    status: int = Field(description="The HTTP status of the reply.")
    duration_ms: float = Field(description="The time taken to answer, before the commit.")
    rows: int
    failed_rows: int


class RecordedRequest(RequestSummary):
    """A recorded request in full."""

    options: dict[str, str] = Field(description="Its query parameters.")
    inputs: JsonValue = Field(description="Its body, or a description of its upload.")
    answer: JsonValue = Field(
        description="The answer, the reason for its refusal, or a description of its table."
    )


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Record"], responses=problem_responses(401, 403, 404, 422, 429, 503))

    @routes.get("/v1/requests/{id}", response_model=RecordedRequest)
    async def get_request(id: str) -> Response:
        """What was asked and what was said."""
        record = await service.store.get(id)
        document = {name: getattr(record, name) for name in RequestSummary.model_fields} | {
            "options": dict(parse_qsl(record.query)),
            "inputs": orjson.Fragment(record.inputs),
            "answer": orjson.Fragment(record.answer),
        }
        return Response(orjson.dumps(document, option=orjson.OPT_UTC_Z), media_type="application/json")

    return routes
