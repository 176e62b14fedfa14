"""The record of one request, and the id that dates it.

An id is a UUID of version 7. It begins with the time, so a period of time is a range of ids.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from random import getrandbits
from time import time_ns
from typing import NamedTuple

from sqlalchemy import ColumnElement

RELEASE = version("runout")
# This kind of request reports what happened. It is no answer, so it never changes a map.
OBSERVATIONS = "observations"
MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICKS_PER_MILLISECOND = 2**12
# Clocks differ, and are stepped, by less than this. A larger difference means that one was wrong.
_CLOCK_SLACK = timedelta(seconds=10)
_SLACK_TICKS = _CLOCK_SLACK // MILLISECOND * _TICKS_PER_MILLISECOND
_last_tick = 0


def new_id() -> str:
    """Return an id that sorts after this process's last, unless the clock has since been set far back.

    The id holds the fraction of the millisecond too (RFC 9562, section 6.2, method 3). With a counter there,
    as libraries have, two workers could put one caller's consecutive requests in the wrong order.

    Ids need not be unguessable, because API keys guard the records.
    """
    global _last_tick
    tick = time_ns() * _TICKS_PER_MILLISECOND // 10**6
    if 0 <= _last_tick - tick <= _SLACK_TICKS:
        tick = _last_tick + 1
    _last_tick = tick
    time, rest = f"{tick:015x}", f"{2**63 | getrandbits(62):x}"
    return f"{time[:8]}-{time[8:12]}-7{time[12:]}-{rest[:4]}-{rest[4:]}"


def time_of(request_id: str) -> datetime:
    """Return the time at which a request was received, to the millisecond."""
    return _EPOCH + MILLISECOND * int(request_id[:8] + request_id[9:13], 16)


def timestamp(request_id: str) -> str:
    """Return the time at which a request was received, as RFC 3339 text."""
    return time_as_text(time_of(request_id))


def time_as_text(time: datetime) -> str:
    """Return a time in UTC as RFC 3339 text. SQLite gives such a time back without its zone."""
    return f"{time.replace(tzinfo=None).isoformat(timespec='milliseconds')}Z"


def id_prefix(time: datetime) -> str:
    """Return the prefix that all the ids of one millisecond share. It sorts before each of them."""
    digits = f"{max((time - _EPOCH) // MILLISECOND, 0):012x}"
    return f"{digits[:8]}-{digits[8:]}"


def start_of_future() -> str:
    """Return an id prefix such that any later id must have come from a clock that was ahead of ours.

    It changes only every 4 seconds, so that a statement that holds it can be reused.
    """
    return id_prefix(_EPOCH + MILLISECOND * (time_ns() // 10**6) + _CLOCK_SLACK)[:10]


class Period(NamedTuple):
    """A period of time that includes both its ends. An end that is None is open."""

    first: datetime | None = None
    last: datetime | None = None

    def includes(self, request_id: str) -> bool:
        """Return whether a request was received in the period."""
        is_early = self.first and request_id < id_prefix(self.first)
        is_late = self.last and request_id > f"{id_prefix(self.last)}~"
        return not (is_early or is_late)

    def holds(self, request_id: ColumnElement[str]) -> list[ColumnElement[bool]]:
        """Return the SQL conditions that a column of ids lies in the period."""
        conditions = []
        if self.first:
            conditions.append(request_id > id_prefix(self.first))
        if self.last:
            conditions.append(request_id < f"{id_prefix(self.last)}~")
        return conditions


@dataclass(slots=True, kw_only=True)
class Record:
    """One request and its answer, as a row of `requests`.

    A route fills it in as it works, and nothing is answered until it is committed.

    Attributes:
        id: A UUID of version 7, so ids sort by time.
        kind: The route that was asked: predict, batch and so on.
        release: The version of Runout that answered.
        query: The URL's query string.
        inputs: JSON: the request's body, or a description of its upload.
        answer: JSON: the answer, the problem document, or a description of the table in `parts`.
        fingerprint: A hash of the request, kept with an idempotency key to notice the key's reuse.
        withdrawn_at: When the request was withdrawn, if it was. `withdrawn_by` names the key that did it.
        parts: The answer's rows as Parquet files, in order, after the `parts_ahead` that are in the
            database already.
        parts_have_sites: False if no row of the parts has a site's id or a position.
    """

    id: str = field(default_factory=new_id)
    kind: str
    task: str
    model: str | None = None
    model_version: str | None = None
    release: str = RELEASE
    key_name: str | None = None
    scenario: str | None = None
    site_id: str | None = None
    status: int = 200
    duration_ms: float = 0.0
    rows: int = 1
    failed_rows: int = 0
    query: str = ""
    inputs: str = "null"
    answer: str = "null"
    idempotency_key: str | None = None
    fingerprint: str | None = None
    withdrawn_at: datetime | None = None
    withdrawn_by: str | None = None
    parts: Iterable[bytes] | None = None
    parts_ahead: int = 0
    parts_have_sites: bool = True

    @property
    def received_at(self) -> datetime:
        """The time of receipt. It is read from the id, so that the two always sort alike."""
        return time_of(self.id)

    @property
    def has_only_refused_sites(self) -> bool:
        """Whether the answer is a table of sites in which every row so far was refused."""
        return self.parts_have_sites and 0 < self.rows == self.failed_rows

    @property
    def may_have_sites(self) -> bool:
        """Whether the indexer must look at this record.

        It errs towards True: JSON that holds an escape, for example, may spell "latitude" with it.
        """
        if self.kind == OBSERVATIONS:
            return False
        if self.parts is not None:
            return self.parts_have_sites
        if self.status != 200 and ("site_id" in self.inputs or self.query):
            return True
        return bool(self.site_id or "latitude" in self.inputs or "\\u" in self.inputs)
