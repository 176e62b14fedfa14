"""Errors as RFC 9457 problem documents."""

import logging
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from runout.api.faults import invalid
from runout.core.errors import (
    InvalidInputError,
    NotFoundError,
    Notice,
    RunoutError,
    TooLargeError,
    UnavailableError,
)

_log = logging.getLogger(__name__)

PROBLEM_JSON = "application/problem+json"
_STATUSES: dict[type[RunoutError], int] = {
    NotFoundError: 404,
    TooLargeError: 413,
    InvalidInputError: 422,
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
    """A problem document."""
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
    """The document that explains an expected failure."""
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, headers=error.headers)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    headers = {"Retry-After": _RETRY_AFTER_SECONDS} if status == 503 else None
    return problem(status, str(error), error.notices if isinstance(error, InvalidInputError) else (), headers)


def out_of_disk(error: OSError, request_id: str) -> UnavailableError:
    """Logs why a temporary file failed, and gives the error for the caller."""
    _log.error("A temporary file failed: %s", error, extra={"request_id": request_id})
    return UnavailableError("The server cannot use its temporary files. Its disk may be full.")


def printable(text: str) -> str:
    """Text that quotes a caller, with any lone surrogate spelt out so that it can be encoded."""
    return text.encode(errors="backslashreplace").decode()


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI description of these refusals."""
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
