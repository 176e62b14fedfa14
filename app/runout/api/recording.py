"""The rule of the record, kept in one place: no answer leaves before its request is committed."""

import logging
from collections.abc import Awaitable, Callable
from time import perf_counter

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runout.api import idempotency
from runout.api.problems import out_of_disk, problem, problem_of
from runout.api.scope import HEADERS, KEY_NAME, RECORD
from runout.core.errors import RunoutError, UnavailableError
from runout.core.task import Task
from runout.service.service import Service
from runout.service.site_results import scenario_of
from runout.store.database import DuplicateError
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
        scope = request.scope
        query = scope["query_string"].decode("latin-1")
        scope[RECORD] = record = Record(kind=kind, task=task.name, query=query, key_name=scope.get(KEY_NAME))
        try:
            response = await _reply(handle, request, record)
            if (sent := scope[HEADERS].get(idempotency.HEADER)) and record.status < 500:
                idempotency.mark(record, sent)
            try:
                await service.store.add(record)
            except DuplicateError:
                return await idempotency.first_answer(service, record, response)
        except RunoutError as error:
            return problem_of(error)
        response.raw_headers.append((b"x-request-id", record.id.encode()))
        return response

    return endpoint


async def _reply(handle: Handler, request: Request, record: Record) -> Response:
    """The answer or the refusal. Being too busy or out of disk is neither, and is raised."""
    started = perf_counter()
    try:
        return await handle(request, record)
    except UnavailableError:
        raise
    except (RunoutError, HTTPException) as error:
        return _refusal(problem_of(error), record)
    except ClientDisconnect:
        return _refusal(problem(400, "The caller hung up before the body was complete."), record)
    except OSError as error:
        raise out_of_disk(error, record.id) from None
    except Exception:
        _log.exception("The request failed.", extra={"request_id": record.id})
        return _refusal(problem(500, f"Runout failed. Its log has the cause, under {record.id}."), record)
    finally:
        record.duration_ms = round((perf_counter() - started) * 1e6) / 1e3


def _refusal(response: Response, record: Record) -> Response:
    record.status, record.answer = response.status_code, bytes(response.body).decode()
    if not record.has_only_refused_sites:
        record.parts = None
    record.failed_rows, record.scenario = record.rows, scenario_of(record)
    return response
