"""The rule of the record, kept in one place: no answer leaves before its request is committed."""

import logging
from collections.abc import Awaitable, Callable
from time import perf_counter

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from runout.api.problems import problem, problem_of
from runout.core.errors import RunoutError, UnavailableError
from runout.core.task import Task
from runout.service.service import Service
from runout.store.record import Record

_log = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]
# Answers a request, and fills in its record: the model, the inputs, the answer and any parts.
Handler = Callable[[Request, Record], Awaitable[Response]]

# What any recorded route may reply instead of an answer.
REFUSALS = (400, 401, 403, 413, 422, 429, 503)


def recorded(service: Service, kind: str, task: Task, handle: Handler) -> Endpoint:
    """An endpoint that commits each request, answered or refused, and only then replies."""

    async def endpoint(request: Request) -> Response:
        started = perf_counter()
        record = Record(kind=kind, task=task.name, query=request.scope["query_string"].decode("latin-1"))
        try:
            response = await handle(request, record)
        except UnavailableError as error:
            return problem_of(error)
        except (RunoutError, HTTPException) as error:
            response = _refusal(problem_of(error), record)
        except Exception:
            _log.exception("Request %s failed.", record.id)
            response = _refusal(
                problem(500, f"Runout failed. Its log has the cause, under {record.id}."), record
            )
        record.duration_ms = round((perf_counter() - started) * 1e3, 3)
        try:
            await service.store.add(record)
        except UnavailableError as error:
            return problem_of(error)
        response.raw_headers.append((b"x-request-id", record.id.encode()))
        return response

    return endpoint


def _refusal(response: Response, record: Record) -> Response:
    record.status, record.answer = response.status_code, bytes(response.body).decode()
    record.failed_rows, record.parts = record.rows, None
    return response
