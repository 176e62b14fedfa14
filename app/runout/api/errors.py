"""Turns errors into RFC 9457 problem documents that name the field, the value and what is wrong with it."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from runout.core.errors import (
    InvalidInputError,
    NotFoundError,
    Notice,
    NotInstalledError,
    RunoutError,
    TooLargeError,
    UnavailableError,
)

_log = logging.getLogger(__name__)

_MAX_FAULTS = 20
_MAX_QUOTE_LENGTH = 60
# Runout's wording for each type of pydantic error.
_WORDING = {
    "float_type": "{value} is not a number.",
    "float_parsing": "{value} is not a number.",
    "finite_number": "{value} is not a finite number.",
    "string_type": "{value} is not text. Put it in quotes.",
    "string_unicode": "{value} is not valid Unicode.",
    "model_type": "{value} is not a JSON object.",
    "missing": "A value is required.",
}

PROBLEM_JSON = "application/problem+json"
_STATUSES: dict[type[RunoutError], int] = {
    NotFoundError: 404,
    TooLargeError: 413,
    InvalidInputError: 422,
    NotInstalledError: 501,
    UnavailableError: 503,
}
_RETRY_AFTER_SECONDS = "2"


class Problem(BaseModel):
    """Why a request was not answered."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, in words.")
    errors: list[Notice] = Field(description="Each fault of the input, with its field.")


def problem(
    status: int, detail: str, errors: Iterable[Notice] = (), headers: Mapping[str, str] | None = None
) -> Response:
    """Return a response that holds a problem document."""
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": printable(detail),
        "errors": [
            {"code": e.code, "field": e.field and printable(e.field), "message": printable(e.message)}
            for e in errors
        ],
    }
    return Response(orjson.dumps(document), status, headers, PROBLEM_JSON)


def problem_of(error: RunoutError | HTTPException) -> Response:
    """Return the problem response for an expected error, with the status that its type calls for."""
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, headers=error.headers)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    headers = {"Retry-After": _RETRY_AFTER_SECONDS} if status == 503 else None
    return problem(status, str(error), error.notices if isinstance(error, InvalidInputError) else (), headers)


def out_of_disk(error: OSError, request_id: str) -> UnavailableError:
    """Log why a temporary file failed, and return the error to show the caller."""
    _log.error("A temporary file failed: %s", error, extra={"request_id": request_id})
    return UnavailableError("The server cannot use its temporary files. Its disk may be full.")


def printable(text: str) -> str:
    """Escape any lone surrogate in a caller's text, so that it can be encoded as UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI description of problem responses with these statuses."""
    content = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def explain_errors(app: FastAPI) -> None:
    """Make every failure a problem document. FastAPI's own 422 cannot even quote a NaN."""

    async def expected(request: Request, error: Any) -> Response:
        return problem_of(
            invalid(error.errors(), skip=1) if isinstance(error, RequestValidationError) else error
        )

    async def unexpected(request: Request, error: Exception) -> Response:
        return problem(500, "Runout failed. Its log has the cause.")

    for kind in (RunoutError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, expected)
    app.add_exception_handler(Exception, unexpected)


def invalid(
    faults: Iterable[Mapping[str, Any]], known: Collection[str] = (), skip: int = 0
) -> InvalidInputError:
    """Convert pydantic's validation errors into one error in Runout's wording.

    `known` are the names to suggest for a misspelt one. `skip` drops leading parts of each location.
    """
    return InvalidInputError.of(*[_notice(fault, known, skip) for fault in list(faults)[:_MAX_FAULTS]])


def _quote(value: object) -> str:
    """Spell a caller's value as JSON, shortened to fit in a message."""
    if isinstance(value, list | dict):
        return "An array" if isinstance(value, list) else "An object"
    return _shorten(json.dumps(value, ensure_ascii=False, default=str))


def _notice(fault: Mapping[str, Any], known: Collection[str], skip: int) -> Notice:
    field = _shorten(".".join(str(part) for part in fault["loc"][skip:])) or None
    if fault["type"] == "extra_forbidden":
        nearest = get_close_matches(field or "", known, n=1)
        return Notice("unknown", field, "No such name." + (f" Did you mean {nearest[0]}?" if nearest else ""))
    value = _quote(fault.get("input"))
    if fault["type"] in _WORDING:
        message = _WORDING[fault["type"]].format(value=value)
    elif fault["type"] == "string_pattern_mismatch" and "\0" in fault["input"]:
        message = f"{value} holds a NUL character."
    else:
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".")
        message = f"{value} is not allowed. {reason}."
    return Notice("missing" if fault["type"] == "missing" else "invalid", field, message)


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_QUOTE_LENGTH else f"{text[:_MAX_QUOTE_LENGTH]}..."
