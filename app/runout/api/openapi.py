"""The routes that ask a task: `POST /v1/{kind}/{task}`, each one recorded.

The OpenAPI document: what FastAPI derives from the routes, and what it cannot see.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from starlette.routing import Route

from runout.api import recording as idempotency
from runout.api.errors import Problem, problem_responses
from runout.api.middleware.auth import SECURITY_SCHEMES
from runout.api.query import QueryOptions, parameters
from runout.api.recording import REFUSALS, Handler, recorded
from runout.core.task import Task
from runout.service.app import Service


class Signature(NamedTuple):
    """What a route takes and gives. `bodies`, and an `answer` that is no model, are OpenAPI."""

    options: type[QueryOptions]
    bodies: dict[str, Any]
    answer: type[BaseModel] | dict[int | str, dict[str, Any]]


class TaskRouter(APIRouter):
    """One kind of route, for several tasks.

    Their handlers read requests themselves, so signatures serve only the OpenAPI page. Working them all
    out would take a third of start-up.
    """

    def __init__(self, service: Service, kind: str, tag: str) -> None:
        super().__init__()
        self._service, self._kind, self._tag = service, kind, tag
        self._undescribed: list[tuple[Task, str, str, Callable[[], Signature]]] = []

    def add_task(
        self, task: Task, handle: Handler, title: str, description: str, signature: Callable[[], Signature]
    ) -> None:
        """Serve a task."""
        endpoint = recorded(self._service, self._kind, task, handle)
        self.add_api_route(self._path(task), endpoint, methods=["POST"], include_in_schema=False)
        self._undescribed.append((task, title, description, signature))

    def described(self) -> APIRouter:
        """The same routes, as the OpenAPI page shows them."""
        shown = APIRouter(tags=[self._tag], responses=problem_responses(*REFUSALS))
        for task, title, description, signature in self._undescribed:
            options, bodies, answer = signature()
            reply: dict[str, Any] = {"response_model": answer}
            if isinstance(answer, dict):
                reply = {"response_class": Response, "responses": answer}
            shown.add_api_route(
                self._path(task),
                lambda: None,
                methods=["POST"],
                operation_id=f"{self._kind}_{task.name.replace('-', '_')}",
                summary=title,
                description=description,
                **reply,
                openapi_extra={
                    "parameters": [
                        *parameters(options, list(self._service.catalog.models(task))),
                        idempotency.PARAMETER,
                    ],
                    "requestBody": {"required": True, "content": bodies},
                },
            )
        return shown

    def _path(self, task: Task) -> str:
        return f"/v1/{self._kind}/{task.name}"


DESCRIPTION = """
Landslide hazard predictions: impulse waves, front velocity, debris-flow volume and risk, and rockfall.

Open a route under **Predict** and press **Execute**; each is filled with an example. A task with no default
model says which to name, or how to train one. An answer has bounds (`_low`, `_high`) where data can calibrate
them, says whether the model has seen such inputs (`in_range`) and what stands behind it (`evidence`), and is
recorded before it is sent.
"""

PAGE_OPTIONS = {
    "tryItOutEnabled": True,
    "defaultModelExpandDepth": 2,
    "defaultModelsExpandDepth": 0,
    "displayRequestDuration": True,
    # The default sends the document's address to a validator on the internet.
    "validatorUrl": None,
}


def describe(app: FastAPI, routers: Sequence[APIRouter]) -> None:
    """Give the application its document, which is worked out when it is first asked for."""

    @cache
    def document() -> dict[str, Any]:
        shown = APIRouter(generate_unique_id_function=lambda route: route.name)
        for router in routers:
            shown.include_router(router.described() if isinstance(router, TaskRouter) else router)
        whole = get_openapi(
            title=app.title, version=app.version, description=DESCRIPTION, routes=shown.routes
        )
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        whole["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        whole["components"]["securitySchemes"] = SECURITY_SCHEMES
        # The empty alternative is a server on loopback with no keys.
        whole["security"] = [{name: []} for name in SECURITY_SCHEMES] + [{}]
        for path in whole["paths"].values():
            if "post" in path:
                # A body that a route declares by hand brings along the types that it refers to.
                for body in path["post"].get("requestBody", {}).get("content", {}).values():
                    whole["components"]["schemas"] |= body.get("schema", {}).pop("$defs", {})
        return whole

    def serve_document(request: Request) -> Response:
        prefix = request.scope.get("root_path")
        servers = {"servers": [{"url": prefix}]} if prefix else {}
        return Response(orjson.dumps(document() | servers), media_type="application/json")

    # Ahead of FastAPI's own route, which would work the document out on the event loop.
    app.router.routes.insert(0, Route("/openapi.json", serve_document))
