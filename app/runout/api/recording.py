"""Records each request, and lets no answer leave before its record is committed.

A request that repeats an `Idempotency-Key` gets its first answer, and is recorded once. The retry is computed
like any request, and the database's unique index then decides which came first. So the rule holds across
workers and replicas, and for two copies in flight at once.
"""

import hashlib
import logging
from collections.abc import Awaitable, Callable
from operator import attrgetter
from time import perf_counter

import orjson
from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runout.api import HEADERS, KEY_NAME, RECORD
from runout.api.errors import out_of_disk, problem, problem_of
from runout.api.results import replay
from runout.core.errors import RunoutError, UnavailableError, refusal
from runout.core.task import Task
from runout.service.app import Service
from runout.sites.extract import scenario_of
from runout.store.database import DuplicateError
from runout.store.record import Record

_log = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]
# Answers a request, and fills in its record: the model, the inputs, the answer and any parts.
Handler = Callable[[Request, Record], Awaitable[Response]]

# The statuses with which any recorded route may refuse a request.
REFUSALS = (400, 401, 403, 413, 422, 429, 503)

_IDEMPOTENCY_HEADER = b"idempotency-key"
IDEMPOTENCY_PARAMETER = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": False,
    "description": "Any unique text. A retry that repeats it gets the first answer and no second record.",
    "schema": {"type": "string"},
}
_model_and_answer = attrgetter("model", "model_version", "answer")


def recorded(service: Service, kind: str, task: Task, handle: Handler) -> Endpoint:
    """Wrap a handler in an endpoint that commits each request, answered or refused, before it replies."""

    async def endpoint(request: Request) -> Response:
        scope = request.scope
        query = scope["query_string"].decode("latin-1")
        scope[RECORD] = record = Record(kind=kind, task=task.name, query=query, key_name=scope.get(KEY_NAME))
        try:
            response = await _reply(handle, request, record)
            if (sent := scope[HEADERS].get(_IDEMPOTENCY_HEADER)) and record.status < 500:
                _set_idempotency_key(record, sent)
            try:
                await service.store.add(record)
            except DuplicateError:
                return await _first_reply(service, record, response)
        except RunoutError as error:
            return problem_of(error)
        response.raw_headers.append((b"x-request-id", record.id.encode()))
        return response

    return endpoint


async def _reply(handle: Handler, request: Request, record: Record) -> Response:
    """Return the answer or the refusal. A server that is busy or out of disk raises, and records nothing."""
    started = perf_counter()
    try:
        return await handle(request, record)
    except UnavailableError:
        raise
    except (RunoutError, HTTPException) as error:
        return _record_refusal(problem_of(error), record)
    except ClientDisconnect:
        return _record_refusal(problem(400, "The caller hung up before the body was complete."), record)
    except OSError as error:
        raise out_of_disk(error, record.id) from None
    except Exception:
        _log.exception("The request failed.", extra={"request_id": record.id})
        return _record_refusal(
            problem(500, f"Runout failed. Its log has the cause, under {record.id}."), record
        )
    finally:
        record.duration_ms = round((perf_counter() - started) * 1e6) / 1e3


def _record_refusal(response: Response, record: Record) -> Response:
    record.status, record.answer = response.status_code, bytes(response.body).decode()
    if not record.has_only_refused_sites:
        record.parts = None
    record.failed_rows, record.scenario = record.rows, scenario_of(record)
    return response


def _set_idempotency_key(record: Record, sent: bytes) -> None:
    """Give a finished record its fingerprint and idempotency key. API keys do not share idempotency keys."""
    record.fingerprint = _hash(record.kind, record.task, record.query, record.inputs)
    # A refusal does not use the key up: the corrected request may come under the same one.
    refused = None if record.status == 200 else (record.fingerprint, record.answer)
    record.idempotency_key = _hash(record.key_name, sent.decode("latin-1"), refused)


async def _first_reply(service: Service, retry: Record, own_reply: Response) -> Response:
    """Return the reply that the first request with this idempotency key got."""
    first = await service.store.with_idempotency_key(retry.idempotency_key)
    if first is None:
        raise UnavailableError("The first request with this Idempotency-Key was just pruned. Send it again.")
    if first.fingerprint != retry.fingerprint:
        message = f"It was already used for a different request, {first.id}."
        raise refusal("reused", "Idempotency-Key", message)
    retry.id = first.id
    # The record keeps a table's rows, but not what came with them, such as a preview. The same file, read
    # the same way by the same model, has just given all of it again.
    if retry.parts is not None and _model_and_answer(first) == _model_and_answer(retry):
        response = own_reply
        response.headers["X-Request-Id"] = first.id
    else:
        response = await replay(service, first)
    response.headers["Idempotent-Replayed"] = "true"
    return response


def _hash(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()
