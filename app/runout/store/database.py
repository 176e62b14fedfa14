"""What the store needs of a database, and how one is chosen by its URL."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Table
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine


class Insert(NamedTuple):
    """Rows for a table, each with a value for every column, in the table's order.

    `on_conflict` is an ON CONFLICT clause, which both databases spell alike.
    """

    table: Table
    rows: Sequence[Sequence[Any]]
    on_conflict: str = ""


class DuplicateError(Exception):
    """An insert met a row with the same unique key. Nothing was written."""


class Database(Protocol):
    """Queries go through SQLAlchemy's `engine`. Inserts, which every request waits for, go to the driver."""

    @property
    def engine(self) -> AsyncEngine: ...

    @property
    def location(self) -> str:
        """Where it is, without the password."""

    @property
    def bulk_writers(self) -> int:
        """How many large commits may be under way at once, without making a prediction wait longer."""

    async def insert(self, insert: Insert) -> None:
        """Commit rows durably, in one statement."""

    async def insert_all(self, inserts: Iterable[Insert]) -> None:
        """Commit several inserts durably: all of them or none."""

    def exclusive(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """A transaction that no other Runout process holds at the same time."""

    def turn(self) -> AbstractAsyncContextManager[None]:
        """A lock between processes that ends with its holder, and that no insert waits for."""

    async def close(self) -> None: ...
