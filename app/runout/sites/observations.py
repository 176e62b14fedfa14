"""Stores observations, reads them back and withdraws them.

Every row that is sent is stored, so one observation may have several copies under the same id. The first
copy that stands is the one that counts. So two uploads at once need no lock, and withdrawing one upload does
not take away what another also reported. A copy stands once its upload's record is committed, until it or
that upload is withdrawn.
"""

from collections.abc import AsyncGenerator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from sqlalchemy import (
    ColumnElement,
    FromClause,
    Row,
    and_,
    bindparam,
    case,
    exists,
    or_,
    select,
    tuple_,
    update,
)

from runout.core.errors import NotFoundError
from runout.core.task import Task
from runout.sites.indexer import Indexer
from runout.sites.pairing import Observation, pair
from runout.store.database import Insert, is_among
from runout.store.history import PageKey, follow_indexes
from runout.store.record import Period, id_prefix
from runout.store.schema import answers, observations, requests, site_results
from runout.store.store import Store

_ROWS_PER_COMMIT = 1000
_ROWS_PER_READ = 5000
# An answer is dated when it is asked for, and may be committed this much later.
_SLOWEST_ANSWER = timedelta(minutes=10)
_KEY = observations.c["request_id", "row_number"]
_READ = select(
    *_KEY, *observations.c["id", "site_id", "observed_at", "precision", "reported", "answer_id", "answer"]
)


def _withdrawal_of(request_id: ColumnElement[str]) -> ColumnElement[bool]:
    """Return whether a request is withdrawn, or null if it has no record."""
    withdrawn = select(requests.c.withdrawn_at.is_not(None)).where(requests.c.id == request_id)
    return withdrawn.correlate_except(requests).scalar_subquery()


def _stands(copy: FromClause) -> ColumnElement[bool]:
    return and_(copy.c.withdrawn_at.is_(None), ~_withdrawal_of(copy.c.request_id))


_earlier = observations.alias("earlier")
_COUNTS = _stands(observations) & ~exists().where(
    _earlier.c.id == observations.c.id,
    tuple_(*_earlier.c["request_id", "row_number"]) < tuple_(*_KEY),
    _stands(_earlier),
)
_NEEDS_PAIRING = or_(
    _withdrawal_of(observations.c.answer_id),
    observations.c.answer_id.is_(None)
    & or_(
        *(
            exists().where(
                source.c.site_id == observations.c.site_id, source.c.request_id > observations.c.searched_to
            )
            for source in (answers, site_results)
        )
    ),
)


async def add(indexer: Indexer, task: Task, sent: Sequence[Observation]) -> list[Observation]:
    """Pair and store an upload's observations, and return others that they may repeat or contradict.

    Those include every one that counts and has the id, or the site and time, of one that is sent.
    """
    store, searched_to = indexer.store, _searched_to()
    await update_pairs(indexer, task)
    await pair(store, task, sent)
    others: dict[str, Observation] = {}
    # In this order, each group's sites and span of time hold few observations besides its own.
    ordered = sorted(sent, key=lambda each: (each.site_id or "", each.observed_at))
    for start in range(0, len(ordered), _ROWS_PER_COMMIT):
        group = ordered[start : start + _ROWS_PER_COMMIT]
        times = [each.observed_at for each in group]
        async with store.connect() as connection:
            for alike in (
                is_among(connection, observations.c.id, [each.id for each in group]),
                is_among(connection, observations.c.site_id, {each.site_id for each in group if each.site_id})
                & observations.c.observed_at.between(min(times), max(times)),
            ):
                # Inside a CASE, the task cannot draw the planner away from those indexes.
                own = case((observations.c.task == task.name, 1)) == 1
                found = await connection.execute(_READ.where(alike, own, _COUNTS))
                others |= {each.id: each for each in map(_observation, found)}
        rows = [
            (
                *(each.request_id, each.row_number, each.id, task.name, each.site_id),
                *(each.observed_at, each.precision, _json(each.reported)),
                *(each.answer_id, _json(each.answer), searched_to, None, None),
            )
            for each in group
        ]
        await store.insert_all([Insert(observations, rows)])
    return list(others.values())


async def update_pairs(indexer: Indexer, task: Task) -> None:
    """Pair again the observations whose answer was withdrawn, or that have none while their site has news.

    Any other pair is final, so that a model which has learned from an event is never scored on it.
    """
    store, searched_to = indexer.store, _searched_to()
    await indexer.catch_up(task.name)
    change = update(observations).where(*(column == bindparam(f"own_{column.name}") for column in _KEY))
    async for group in _pages(store, task, _ROWS_PER_COMMIT, _stands(observations), _NEEDS_PAIRING):
        await pair(store, task, group)
        changes = [
            {"own_request_id": each.request_id, "own_row_number": each.row_number}
            | {"answer_id": each.answer_id, "answer": _json(each.answer), "searched_to": searched_to}
            for each in group
        ]
        async with store.index_lock(), store.connect() as connection:
            await connection.execute(change, changes)


async def counted(
    indexer: Indexer,
    task: Task,
    period: Period,
    *,
    site_id: str | None = None,
    paired: bool | None = None,
    after: PageKey | None = None,
    page_size: int = _ROWS_PER_READ,
) -> AsyncGenerator[list[Observation], None]:
    """Yield the observations that count, a page at a time, in the order in which they were sent."""
    await update_pairs(indexer, task)
    columns = observations.c
    conditions: list[ColumnElement[bool]] = [_COUNTS]
    if period.first:
        conditions.append(columns.observed_at >= _in_utc(period.first))
    if period.last:
        conditions.append(columns.observed_at <= _in_utc(period.last))
    if site_id is not None:
        conditions.append(columns.site_id == site_id)
    if paired is not None:
        conditions.append(columns.answer_id.is_not(None) if paired else columns.answer_id.is_(None))
    async for page in _pages(indexer.store, task, page_size, *conditions, after=after):
        yield page


async def withdraw(store: Store, task: Task, observation_id: str, key_name: str | None) -> Row[Any]:
    """Withdraw every copy of an observation, and return its `id`, `withdrawn_at` and `withdrawn_by`.

    Withdrawing it again changes nothing. Raises `NotFoundError` if the task has no such observation.
    """
    own = observations.c.id == observation_id, observations.c.task == task.name
    change = update(observations).where(*own, observations.c.withdrawn_at.is_(None))
    query = select(*observations.c["id", "withdrawn_at", "withdrawn_by"]).where(*own)
    # Postgres refuses to compare text that holds a NUL.
    if observation_id.isprintable():
        async with store.connect() as connection:
            await connection.execute(change.values(withdrawn_at=datetime.now(UTC), withdrawn_by=key_name))
            if row := (await connection.execute(query.order_by(observations.c.withdrawn_at.desc()))).first():
                return row
    raise NotFoundError(f"{task.name} has no observation with that id.")


async def _pages(
    store: Store, task: Task, size: int, *conditions: ColumnElement[bool], after: PageKey | None = None
) -> AsyncGenerator[list[Observation], None]:
    query = _READ.where(observations.c.task == task.name, *conditions).order_by(*_KEY)
    while True:
        async with store.connect() as connection:
            await follow_indexes(connection)
            rows = await connection.execute(query.where(tuple_(*_KEY) > (after or ("", 0))).limit(size))
            page = [_observation(row) for row in rows]
        if page:
            yield page
        if len(page) < size:
            return
        after = page[-1].request_id, page[-1].row_number


def _observation(row: Row[*tuple[Any, ...]]) -> Observation:
    request_id, row_number, own_id, site_id, observed_at, precision, reported, answer_id, answer = row
    return Observation(
        id=own_id,
        request_id=request_id,
        row_number=row_number,
        site_id=site_id,
        # SQLite keeps no zone.
        observed_at=observed_at.replace(tzinfo=UTC),
        precision=precision,
        reported=orjson.loads(reported),
        answer_id=answer_id,
        answer=orjson.loads(answer or "null"),
    )


def _in_utc(time: datetime) -> datetime:
    """Convert a time to UTC, as SQLite compares it. The calendar's first and last days would overflow."""
    return min(max(time, datetime(2, 1, 1, tzinfo=UTC)), datetime(9999, 1, 1, tzinfo=UTC)).astimezone(UTC)


def _json(values: dict[str, Any] | None) -> str | None:
    return None if values is None else orjson.dumps(values).decode()


def _searched_to() -> str:
    """Return an id prefix before which every answer is in the index, once that has caught up."""
    return id_prefix(datetime.now(UTC) - _SLOWEST_ANSWER)
