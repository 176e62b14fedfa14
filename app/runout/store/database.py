"""The interface that Postgres and SQLite both implement, what crosses it, and SQL in which they differ."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import orjson
from sqlalchemy import BigInteger, ColumnElement, Table, Text, any_, func, literal, select
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from runout.core.errors import RunoutError

if TYPE_CHECKING:
    import polars as pl

# A stalled server or a runaway query must end in a 503, not a hang. No sound statement is near this long.
STATEMENT_SECONDS = 15


@dataclass(frozen=True)
class PostgresTarget:
    """A parsed Postgres URL.

    Attributes:
        dsn: The URL for asyncpg, which holds the password.
        location: The URL for people, which does not.
        numbers: libpq's time limits and keepalive options, by name.
        replaces_channel_binding: Whether the certificate is verified because channel binding was demanded.
    """

    dsn: str = field(repr=False)
    location: str
    numbers: Mapping[str, int]
    replaces_channel_binding: bool


class Insert(NamedTuple):
    """Rows for a table, each with a value for every column, in the table's order.

    `on_conflict` is an ON CONFLICT clause, which both databases spell alike.
    """

    table: Table
    rows: Sequence[Sequence[Any]]
    on_conflict: str = ""


class Load(NamedTuple):
    """An insert of many rows, from a frame of numbers, booleans and text whose columns are the table's."""

    table: Table
    frame: "pl.DataFrame"
    on_conflict: str = ""

    def columns(self) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Return the value of each column that never varies, and the values of each of the others.

        Handing a value to a driver costs more than storing it, so a constant is best handed over once. The
        first column always counts as varying, since something must give the number of rows.
        """
        first, *others = self.frame
        constant, varying = {}, {first.name: first.to_list()}
        for column in others:
            # Most columns are settled by their ends, or by being empty.
            if column[0] == column[-1] and (not column.count() or column.n_unique() == 1):
                constant[column.name] = column[0]
            else:
                varying[column.name] = column.to_list()
        return constant, varying


class DuplicateError(Exception):
    """An insert met a row with the same unique key. Nothing was written."""


class RejectedError(RunoutError):
    """The database is up, but refused an insert because of what a row holds. Nothing was written."""

    def __init__(self) -> None:
        super().__init__("The database refused this request's record. Runout's log has the cause.")


class Database(Protocol):
    """A database backend.

    Queries go through SQLAlchemy. Inserts go straight to the driver, because every request waits for one.
    """

    @property
    def reserved(self) -> AsyncEngine:
        """A pool of connections reserved for the small queries that predictions and probes wait for."""

    @property
    def location(self) -> str:
        """The database's URL or path, without the password."""

    @property
    def bulk_writers(self) -> int:
        """How many large commits may be under way at once, without making a prediction wait longer."""

    @property
    def bulk_seconds(self) -> float:
        """How long a large commit may take, since a prediction may have to wait for it."""

    def transaction(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """Open a transaction for queries. Each statement may take up to `STATEMENT_SECONDS`."""

    async def insert(self, insert: Insert) -> None:
        """Commit rows durably, in one statement."""

    async def insert_all(self, inserts: Iterable[Insert | Load]) -> None:
        """Commit several inserts durably: all of them or none."""

    def exclusive(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """Open a transaction for migrations, which no other Runout process holds at the same time."""

    def index_lock(self) -> AbstractAsyncContextManager[None]:
        """Lock the index of sites against other processes.

        The lock is released if its holder dies, and no insert waits for it.
        """

    async def close(self) -> None:
        """Close every connection."""


def is_among(
    connection: AsyncConnection, column: ColumnElement[Any], values: Collection[Any]
) -> ColumnElement[bool]:
    """Return the condition that a column holds one of many values, which travel as a single parameter."""
    if connection.dialect.name == "postgresql":
        return column == any_(_array(column, values))
    return column.in_(select(listed(connection, column, values)))


def listed(
    connection: AsyncConnection, like: ColumnElement[Any], values: Collection[Any]
) -> ColumnElement[Any]:
    """Return values as the column of a table to select from."""
    if connection.dialect.name == "postgresql":
        return func.unnest(_array(like, values)).table_valued("value").render_derived().c.value
    return func.json_each(orjson.dumps(list(values)).decode()).table_valued("value").c.value


def _array(like: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[Any]:
    return literal(list(values), ARRAY(BigInteger if like.type.python_type is int else Text))
