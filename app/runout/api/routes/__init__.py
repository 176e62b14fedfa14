"""The routes. Each module has a `router(service)`, which `api.app` lists.

Routes of the form `POST /v1/{kind}/{task}` are built on `TaskRouter`, which records every request.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi import APIRouter, Response
from pydantic import BaseModel

from runout.api.errors import problem_responses
from runout.api.query import QueryOptions, parameters
from runout.api.recording import IDEMPOTENCY_PARAMETER, REFUSALS, Handler, recorded
from runout.core.task import Task
from runout.service.app import Service


class Signature(NamedTuple):
    """What the OpenAPI page shows of a route: its query parameters, its bodies and its answer.

    `bodies` maps media types to OpenAPI. `answer` is a pydantic model, or OpenAPI responses by status.
    """

    options: type[QueryOptions]
    bodies: dict[str, Any]
    answer: type[BaseModel] | dict[int | str, dict[str, Any]]
    needs_body: bool = True


def _as_offered(bodies: dict[str, Any]) -> dict[str, Any]:
    """Put bodies with an example first. The page opens on the first, and cannot fill in a file."""
    offered = dict(sorted(bodies.items(), key=lambda body: "example" not in body[1]))
    if form := offered.get("multipart/form-data"):
        # Swagger UI takes a form that differs from its example for the user's edit, and keeps it as the
        # text of whichever body is chosen next. These are the values with which it starts a form.
        fields = form["schema"]["properties"]
        untouched = {name: ["string"] if field["type"] == "array" else "" for name, field in fields.items()}
        offered["multipart/form-data"] = form | {"example": untouched}
    return offered


class TaskRouter(APIRouter):
    """Serves `POST /v1/{kind}/{task}` for several tasks.

    Handlers parse their own requests, so signatures serve only the OpenAPI page. They are built on demand,
    because building them all would take a third of start-up.
    """

    def __init__(self, service: Service, kind: str, tag: str) -> None:
        super().__init__()
        self._service, self._kind, self._tag = service, kind, tag
        self._undescribed: list[tuple[Task, str, str, Callable[[], Signature]]] = []

    def add_task(
        self, task: Task, handle: Handler, title: str, description: str, signature: Callable[[], Signature]
    ) -> None:
        """Add a task's route, and record each request to it."""
        endpoint = recorded(self._service, self._kind, task, handle)
        self.add_api_route(self._path(task), endpoint, methods=["POST"], include_in_schema=False)
        self._undescribed.append((task, title, description, signature))

    def described(self) -> APIRouter:
        """Return a copy of the routes with their signatures, for the OpenAPI document."""
        shown = APIRouter(tags=[self._tag], responses=problem_responses(*REFUSALS))
        for task, title, description, signature in self._undescribed:
            options, bodies, answer, needs_body = signature()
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
                        *self._parameters(task, options),
                        IDEMPOTENCY_PARAMETER,
                    ],
                    "requestBody": {"required": needs_body, "content": _as_offered(bodies)},
                },
            )
        return shown

    def _parameters(self, task: Task, options: type[QueryOptions]) -> list[dict[str, Any]]:
        """Describe the query. Where the task has models but no default, the first is filled in."""
        catalog = self._service.catalog
        described = parameters(options, models := list(catalog.models(task)))
        for parameter in described:
            if parameter["name"] == "model" and models and not catalog.default_name(task):
                parameter["example"] = models[0]
        return described

    def _path(self, task: Task) -> str:
        return f"/v1/{self._kind}/{task.name}"
