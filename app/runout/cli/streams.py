"""A command's input and output, each a file or a standard stream."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from runout.core.errors import InvalidInputError


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The reader goes back to a file's start, so a pipe is copied first."""
    with sys.stdin.buffer if path == Path("-") else path.open("rb") as source:
        if source.seekable():
            yield source
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            yield copy


@contextmanager
def written(path: Path | None) -> Iterator[IO[bytes]]:
    """Nothing appears until the answer is whole, so a failure leaves an earlier file as it was."""
    if path and (path.is_file() or not path.exists()):
        path = path.resolve()
        if not path.parent.is_dir():
            raise InvalidInputError(f"There is no folder {path.parent}.")
        with TemporaryDirectory(prefix=".runout-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                yield file
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        return
    with TemporaryFile() as file, path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)
        stream.flush()
