"""`GET /v1/requests/{id}/result`: an answer again, from the record."""

from fastapi import APIRouter, Response

from runout.api.problems import PROBLEM_JSON, problem_responses
from runout.service.service import Service
from runout.store.record import Record


async def replay(service: Service, record: Record) -> Response:
    """The reply that a request got, status and all."""
    media_type = "application/json" if record.status == 200 else PROBLEM_JSON
    return Response(record.answer, record.status, {"X-Request-Id": record.id}, media_type)


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Record"], responses=problem_responses(400, 401, 403, 404, 413, 422, 429, 503))

    @routes.get("/v1/requests/{id}/result")
    async def get_result(id: str) -> Response:
        """The answer as it was first given. No model runs."""
        return await replay(service, await service.store.get(id))

    return routes
