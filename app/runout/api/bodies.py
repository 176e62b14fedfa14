"""Reads a small JSON body, and notes it in the record whether or not it is sound."""

import json
from typing import TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from runout.api.faults import invalid
from runout.core.errors import InvalidInputError, TooLargeError
from runout.core.repeats import without_repeats
from runout.store.record import Record

Body = TypeVar("Body", bound=BaseModel)

# Ten times the largest real request, which is a rockfall's 114 features.
MAX_JSON_BYTES = 64 * 1024


async def read_json(
    request: Request, record: Record, schema: type[Body], limit: int = MAX_JSON_BYTES
) -> Body:
    """The body, as `schema` validates it."""
    return parse_json(await read_body(request, limit, "Send many rows to /v1/batch."), record, schema)


async def read_body(request: Request, limit: int, advice: str) -> bytes:
    """The body, refused with `advice` as soon as it passes `limit` bytes."""
    # `request.stream()` would cost as much as parsing a small body.
    body, more = bytearray(), True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limit:
            raise TooLargeError(f"This route takes at most {limit:,} bytes. {advice}")
    return bytes(body)


def parse_json(body: bytes, record: Record, schema: type[Body]) -> Body:
    """A body that has been read. A long one belongs in a heavy job."""
    try:
        text = body.decode().removeprefix("\ufeff")
        parsed = schema.model_validate(_DECODER.decode(text))
    except (ValueError, RecursionError, InvalidInputError) as error:
        # What was refused may not be JSON at all, so the record keeps it as a string.
        record.inputs = orjson.dumps(body.decode(errors="backslashreplace")).decode()
        raise _explain(error, schema) from None
    record.inputs = text
    return parsed


# Unlike faster parsers, this one reads NaN and lone surrogates, so their errors can name the field.
_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


def _explain(error: Exception, schema: type[BaseModel]) -> InvalidInputError:
    if isinstance(error, InvalidInputError):
        return error
    if isinstance(error, ValidationError):
        return invalid(error.errors(), schema.model_fields)
    if isinstance(error, RecursionError):
        return InvalidInputError("The body is nested too deeply.")
    return InvalidInputError(f"The body is not valid JSON in UTF-8: {error}.")
