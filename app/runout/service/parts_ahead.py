"""Commits a large answer's parts while the later ones are still being worked out.

No transaction then holds the database for long. The parts count for nothing until their request is committed.
"""

from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from runout.core.errors import InvalidInputError, UnavailableError
from runout.service.service import Service
from runout.store.record import Record

# Less than this waits for the request's own commit.
_BYTES_WORTH_A_COMMIT = 2**20


class PartsAhead:
    """Takes a record's parts, in a job's thread. If the job fails, those that were committed are removed.

    A table whose every row was refused keeps its parts, so that the map can mark its sites.
    """

    def __init__(self, service: Service, record: Record) -> None:
        self._store, self._on_loop, self._record = service.store, service.jobs.on_loop, record
        self._held: list[bytes] = []
        self._committing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def add(self, part: bytes) -> None:
        """Waits only if the database has fallen behind."""
        self._held.append(part)
        if sum(map(len, self._held)) >= _BYTES_WORTH_A_COMMIT:
            self._wait()
            first, held, self._held = self._record.parts_ahead, self._held, []
            self._record.parts_ahead += len(held)
            self._committing = self._on_loop(self._store.add_parts(self._record.id, first, held))

    def __exit__(self, _kind: object, failure: object, _traceback: object) -> None:
        try:
            self._wait()
            if not failure or (
                isinstance(failure, InvalidInputError) and self._record.has_only_refused_sites
            ):
                self._record.parts = self._held
        finally:
            if self._record.parts is None and self._record.parts_ahead:
                # Whatever cannot be removed now, pruning will find.
                with suppress(UnavailableError):
                    self._on_loop(self._store.remove_parts(self._record.id)).result()

    def _wait(self) -> None:
        if self._committing:
            self._committing.result()
