"""A request's id is a UUID of version 7. It begins with the time, so a span of time is a span of ids."""

from datetime import UTC, datetime, timedelta
from random import getrandbits
from time import time_ns
from typing import NamedTuple

from sqlalchemy import ColumnElement

MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICKS_PER_MILLISECOND = 2**12
# Clocks differ, and are stepped, by less than this. A larger difference means that one was wrong.
_CLOCK_SLACK = timedelta(seconds=10)
_SLACK_TICKS = _CLOCK_SLACK // MILLISECOND * _TICKS_PER_MILLISECOND
_last_tick = 0


def new_id() -> str:
    """An id later than this process's last, unless the clock has since been set far back.

    An id is no secret: keys guard the record.

    It holds the fraction of the millisecond too (RFC 9562, section 6.2, method 3). With a counter there, as
    libraries have, two workers could put one caller's consecutive requests in the wrong order.
    """
    global _last_tick
    tick = time_ns() * _TICKS_PER_MILLISECOND // 10**6
    if 0 <= _last_tick - tick <= _SLACK_TICKS:
        tick = _last_tick + 1
    _last_tick = tick
    time, rest = f"{tick:015x}", f"{2**63 | getrandbits(62):x}"
    return f"{time[:8]}-{time[8:12]}-7{time[12:]}-{rest[:4]}-{rest[4:]}"


def time_of(request_id: str) -> datetime:
    """When the request was received, to the millisecond."""
    return _EPOCH + MILLISECOND * int(request_id[:8] + request_id[9:13], 16)


def id_prefix(time: datetime) -> str:
    """What the ids of that millisecond begin with. It sorts before each of them."""
    digits = f"{max((time - _EPOCH) // MILLISECOND, 0):012x}"
    return f"{digits[:8]}-{digits[8:]}"


def start_of_future() -> str:
    """An id that sorts after this came from a clock that was ahead of ours.

    It changes only every 4 seconds, so that a statement that holds it can be reused.
    """
    return id_prefix(_EPOCH + MILLISECOND * (time_ns() // 10**6) + _CLOCK_SLACK)[:10]


class Period(NamedTuple):
    """Both ends are included, and None leaves one open."""

    first: datetime | None = None
    last: datetime | None = None

    def includes(self, request_id: str) -> bool:
        """Whether a request is in the period."""
        is_early = self.first and request_id < id_prefix(self.first)
        is_late = self.last and request_id > f"{id_prefix(self.last)}~"
        return not (is_early or is_late)

    def holds(self, request_id: ColumnElement[str]) -> list[ColumnElement[bool]]:
        """The conditions that put a request in the period."""
        conditions = []
        if self.first:
            conditions.append(request_id > id_prefix(self.first))
        if self.last:
            conditions.append(request_id < f"{id_prefix(self.last)}~")
        return conditions
