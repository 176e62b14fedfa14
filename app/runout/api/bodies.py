"""Reads a small JSON body, and notes it in the record whether or not it is sound.

Receives files, as a multipart form or as the raw body, without holding them in memory.
"""

import hashlib
import json
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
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


FILE = "file"
# For all of a request's files together.
_BYTES_IN_MEMORY = 4 * 2**20
_MOST_TEXTS = 20


@dataclass(frozen=True)
class Upload:
    """One file. A raw body counts as the field `file`."""

    field: str
    name: str | None
    content_type: str | None
    file: IO[bytes]

    @property
    def charset(self) -> str | None:
        """The encoding that its content type names."""
        return parse_options_header(self.content_type)[1].get(b"charset", b"").decode("latin-1") or None

    def describe(self) -> dict[str, Any]:
        """What the record keeps of it. This reads the whole file, so it belongs in a job."""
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
    request: Request, fields: Collection[str] = (FILE,), most: int = 1
) -> AsyncIterator[list[Upload]]:
    """The request's files, at least one of them under `file`. They are deleted on the way out."""
    content_type = request.headers.get("content-type")
    if parse_options_header(content_type)[0].lower() != b"multipart/form-data":
        with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
            # This writes from a thread once the file is on disk.
            body = UploadFile(file)  # type: ignore[arg-type]
            async for piece in request.stream():
                await body.write(piece)
            file.seek(0)
            yield [Upload(FILE, None, content_type, file)]
        return
    parser = MultiPartParser(
        request.headers,
        request.stream(),
        max_files=most,
        max_fields=_MOST_TEXTS,
        max_part_size=_BYTES_IN_MEMORY // _MOST_TEXTS,
    )
    parser.spool_max_size = _BYTES_IN_MEMORY // most
    try:
        form = await parser.parse()
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            raise TooLargeError(f"This route takes at most {most:,} file(s) in a form.") from None
        raise InvalidInputError(f"The body is not a valid multipart form. {error.message}") from None
    except (LookupError, UnicodeError):
        raise InvalidInputError("The body is not a valid multipart form.") from None
    try:
        # A browser sends an empty text for a file that was not picked.
        uploads = [_upload(field, part, fields) for field, part in form.multi_items() if part != ""]
        if not any(upload.field == FILE for upload in uploads):
            raise refusal("missing", FILE, "The form has no file under this name.")
        yield uploads
    finally:
        await form.close()


def _upload(field: str, part: UploadFile | str, fields: Collection[str]) -> Upload:
    if field not in fields:
        message = f"The form takes only {' and '.join(fields)}. Options go in the URL, after a question mark."
        raise refusal("unknown", field[:60], message)
    if isinstance(part, str):
        message = f"It is text, not a file. With curl, write -F {field}=@PATH."
        raise refusal("invalid", field, message)
    return Upload(field, part.filename, part.content_type, part.file)
