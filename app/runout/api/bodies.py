"""Reads request bodies: JSON, which is kept in the record, and uploads, which spill to disk when large."""

import hashlib
import json
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel, ValidationError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from runout.api.errors import invalid, printable
from runout.core.errors import InvalidInputError, TooLargeError, refusal, without_repeats
from runout.store.record import Record

Body = TypeVar("Body", bound=BaseModel)

# Ten times the largest real request, which is a rockfall's 114 features.
MAX_JSON_BYTES = 64 * 1024

FILE = "file"
# For all of a request's files together.
_BYTES_IN_MEMORY = 4 * 2**20
_MAX_TEXT_FIELDS = 20

# Unlike faster parsers, the standard one reads NaN and lone surrogates, so their errors can name the field.
_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


async def read_json(
    request: Request, record: Record, schema: type[Body], limit: int = MAX_JSON_BYTES
) -> Body:
    """Read a JSON body of at most `limit` bytes, keep it in the record, and validate it against `schema`."""
    return parse_json(await read_body(request, limit, "Send many rows to /v1/batch."), record, schema)


async def read_body(request: Request, limit: int, advice: str) -> bytes:
    """Return the body, or refuse it with `advice` as soon as it passes `limit` bytes."""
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
    """Validate a JSON body against `schema`, and keep it in the record even if it is refused.

    Parse a long body in a job, off the event loop.
    """
    try:
        text = body.decode().removeprefix("\ufeff")
        parsed = schema.model_validate(_DECODER.decode(text))
    except (ValueError, RecursionError, InvalidInputError) as error:
        # What was refused may not be JSON at all, so the record keeps it as a string.
        record.inputs = orjson.dumps(body.decode(errors="backslashreplace")).decode()
        raise _explain(error, schema) from None
    record.inputs = text
    return parsed


def _explain(error: Exception, schema: type[BaseModel]) -> InvalidInputError:
    if isinstance(error, InvalidInputError):
        return error
    if isinstance(error, ValidationError):
        return invalid(error.errors(), schema.model_fields)
    if isinstance(error, RecursionError):
        return InvalidInputError("The body is nested too deeply.")
    return InvalidInputError(f"The body is not valid JSON in UTF-8: {error}.")


@dataclass(frozen=True)
class Upload:
    """An uploaded file. A raw body counts as the form's first field."""

    field: str
    name: str | None
    content_type: str | None
    file: IO[bytes]

    @property
    def charset(self) -> str | None:
        """The encoding that the file's content type names, if any."""
        return parse_options_header(self.content_type)[1].get(b"charset", b"").decode("latin-1") or None

    def describe(self) -> dict[str, Any]:
        """Return its name, type, size and hash for the record. This reads it all, so call it in a job."""
        self.file.seek(0)
        digest = hashlib.sha256()
        while piece := self.file.read(2**20):
            digest.update(piece)
        size = self.file.tell()
        self.file.seek(0)
        return {
            "file_name": self.name and printable(self.name),
            "content_type": self.content_type,
            "bytes": size,
            "sha256": digest.hexdigest(),
        }


@asynccontextmanager
async def received(
    request: Request, fields: Sequence[str] = (FILE,), max_files: int = 1, *, required: bool = True
) -> AsyncIterator[list[Upload]]:
    """Yield the files of a multipart form, or the raw body as one file, and delete them afterwards.

    A form may use only `fields`, and must have at least one file under the first. If that is not
    `required`, a form with no file gives an empty one, as an empty body does.
    """
    content_type = request.headers.get("content-type")
    if parse_options_header(content_type)[0].lower() != b"multipart/form-data":
        with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
            # This writes from a thread once the file is on disk.
            body = UploadFile(file)  # type: ignore[arg-type]
            async for piece in request.stream():
                await body.write(piece)
            file.seek(0)
            yield [Upload(fields[0], None, content_type, file)]
        return
    parser = MultiPartParser(
        request.headers,
        request.stream(),
        max_files=max_files,
        max_fields=_MAX_TEXT_FIELDS,
        max_part_size=_BYTES_IN_MEMORY // _MAX_TEXT_FIELDS,
    )
    parser.spool_max_size = _BYTES_IN_MEMORY // max_files
    try:
        form = await parser.parse()
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            raise TooLargeError(f"This route takes at most {max_files:,} file(s) in a form.") from None
        raise InvalidInputError(f"The body is not a valid multipart form. {error.message}") from None
    except (LookupError, UnicodeError):
        raise InvalidInputError("The body is not a valid multipart form.") from None
    try:
        # A browser sends an empty text for a file that was not picked.
        uploads = [_upload(field, part, fields) for field, part in form.multi_items() if part != ""]
        if not (uploads or required):
            uploads = [Upload(fields[0], None, None, BytesIO())]
        if not any(upload.field == fields[0] for upload in uploads):
            raise refusal("missing", fields[0], "The form has no file under this name.")
        yield uploads
    finally:
        await form.close()


def file_form(description: str, *, required: bool = True) -> dict[str, Any]:
    """Return the OpenAPI description of a multipart form that holds one file."""
    file = {"type": "string", "format": "binary", "description": description}
    return {
        "schema": {"type": "object", "properties": {FILE: file}} | ({"required": [FILE]} if required else {})
    }


def _upload(field: str, part: UploadFile | str, fields: Collection[str]) -> Upload:
    if field not in fields:
        message = f"The form takes only {' and '.join(fields)}. Options go in the URL, after a question mark."
        raise refusal("unknown", field[:60], message)
    if isinstance(part, str):
        message = f"It is text, not a file. With curl, write -F {field}=@PATH."
        raise refusal("invalid", field, message)
    return Upload(field, part.filename, part.content_type, part.file)
