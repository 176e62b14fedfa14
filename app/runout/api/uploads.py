"""Receives files, as a multipart form or as the raw body, without holding them in memory."""

import hashlib
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from runout.api.problems import printable
from runout.core.errors import InvalidInputError, Notice, TooLargeError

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
            raise InvalidInputError.of(Notice("missing", FILE, "The form has no file under this name."))
        yield uploads
    finally:
        await form.close()


def _upload(field: str, part: UploadFile | str, fields: Collection[str]) -> Upload:
    if field not in fields:
        message = f"The form takes only {' and '.join(fields)}. Options go in the URL, after a question mark."
        raise InvalidInputError.of(Notice("unknown", field[:60], message))
    if isinstance(part, str):
        message = f"It is text, not a file. With curl, write -F {field}=@PATH."
        raise InvalidInputError.of(Notice("invalid", field, message))
    return Upload(field, part.filename, part.content_type, part.file)
