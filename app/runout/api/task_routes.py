"""The routes that ask a task: `POST /v1/{kind}/{task}`, each one recorded."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi import APIRouter, Response
from pydantic import BaseModel

from runout.api import idempotency
from runout.api.options import QueryOptions
from runout.api.parameters import parameters
from runout.api.problems import problem_responses
from runout.api.recording import REFUSALS, Handler, recorded
from runout.core.task import Task
from runout.service.service import Service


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
