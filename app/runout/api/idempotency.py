"""`Idempotency-Key`: a request that is sent again gets its first answer, and is recorded once.

The retry is worked out like any request. The database's unique index then decides which came first, so
the rule holds across workers and replicas, and for two copies in flight at once.
"""

import hashlib
from operator import attrgetter

import orjson
from fastapi import Response

from runout.api.results import replay
from runout.core.errors import InvalidInputError, Notice, UnavailableError
from runout.service.service import Service
from runout.store.record import Record

HEADER = b"idempotency-key"
PARAMETER = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": False,
    "description": "Any unique text. A retry that repeats it gets the first answer and no second record.",
    "schema": {"type": "string"},
}
_basis = attrgetter("model", "model_version", "answer")


def mark(record: Record, sent: bytes) -> None:
    """Key a finished record. Each API key has idempotency keys of its own."""
    record.fingerprint = _hash(record.kind, record.task, record.query, record.inputs)
    # A refusal does not use the key up: the corrected request may come under the same one.
    refusal = None if record.status == 200 else (record.fingerprint, record.answer)
    record.idempotency_key = _hash(record.key_name, sent.decode("latin-1"), refusal)


async def first_answer(service: Service, retry: Record, own_reply: Response) -> Response:
    """The reply to the request that holds this record's key."""
    first = await service.store.with_idempotency_key(retry.idempotency_key)
    if first is None:
        raise UnavailableError("The first request with this Idempotency-Key was just pruned. Send it again.")
    if first.fingerprint != retry.fingerprint:
        message = f"It was already used for a different request, {first.id}."
        raise InvalidInputError.of(Notice("reused", "Idempotency-Key", message))
    retry.id = first.id
    # The record keeps a table's rows, but not what came with them, such as a preview. The same file, read
    # the same way by the same model, has just given all of it again.
    if retry.parts is not None and _basis(first) == _basis(retry):
        response = own_reply
        response.headers["X-Request-Id"] = first.id
    else:
        response = await replay(service, first)
    response.headers["Idempotent-Replayed"] = "true"
    return response


def _hash(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()
