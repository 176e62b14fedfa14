"""A request's id is a UUID of version 7. It begins with the time, so a span of time is a span of ids."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement

MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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
