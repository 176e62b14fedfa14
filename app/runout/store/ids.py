"""A request's id is a UUID of version 7. It begins with the time, so a span of time is a span of ids."""

from datetime import UTC, datetime, timedelta
from random import getrandbits
from time import time_ns
from typing import NamedTuple

from sqlalchemy import ColumnElement

MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICKS_PER_MILLISECOND = 2**12
_last_tick = 0


def new_id() -> str:
    """Later than any that this process has made. It is no secret: keys guard the record.

    It holds the fraction of the millisecond too (RFC 9562, section 6.2, method 3). With a counter there, as
    libraries have, two workers could put one caller's consecutive requests in the wrong order.
    """
    global _last_tick
    _last_tick = tick = max(time_ns() * _TICKS_PER_MILLISECOND // 10**6, _last_tick + 1)
    time, rest = f"{tick:015x}", f"{2**63 | getrandbits(62):x}"
    return f"{time[:8]}-{time[8:12]}-7{time[12:]}-{rest[:4]}-{rest[4:]}"


def time_of(request_id: str) -> datetime:
    """When the request was received, to the millisecond."""
    return _EPOCH + MILLISECOND * int(request_id[:8] + request_id[9:13], 16)


def id_prefix(time: datetime) -> str:
    """What the ids of that millisecond begin with. It sorts before each of them."""
    digits = f"{max((time - _EPOCH) // MILLISECOND, 0):012x}"
    return f"{digits[:8]}-{digits[8:]}"


class Period(NamedTuple):
    """Both ends are included, and None leaves one open."""

    first: datetime | None = None
    last: datetime | None = None

    def holds(self, request_id: ColumnElement[str]) -> list[ColumnElement[bool]]:
        """The conditions that put a request in the period."""
        conditions = []
        if self.first:
            conditions.append(request_id > id_prefix(self.first))
        if self.last:
            conditions.append(request_id < f"{id_prefix(self.last)}~")
        return conditions
