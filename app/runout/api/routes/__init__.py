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
                        *parameters(options, list(self._service.catalog.models(task))),
                        IDEMPOTENCY_PARAMETER,
                    ],
                    "requestBody": {"required": needs_body, "content": bodies},
                },
            )
        return shown

    def _path(self, task: Task) -> str:
        return f"/v1/{self._kind}/{task.name}"
