"""Times in a query string."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from runout.store.ids import Period

_FORMS = "Write a time as 2026-03-01T12:00:00Z, a day as 2026-03-01, or milliseconds since 1970"


def period_of(text: str) -> Period:
    """The day or the instant that a text names. A time with no zone is in UTC."""
    # Grafana's ${__from}. A shorter number is more likely a year, a date or seconds.
    if re.fullmatch(r"\d{12,13}|0", text, re.ASCII):
        instant = datetime.fromtimestamp(int(text) / 1000, UTC)
        return Period(instant, instant)
    # QGIS writes an open start as the year 0, which Python does not have. Nothing is dated in the year 1.
    text = re.sub(r"^0000-\d\d-\d\d", "0001-01-01", text)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            day = date.fromisoformat(text)
            return Period(datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC))
        if re.match(r"\d{4}-\d\d-\d\d[Tt ]", text):
            # The plus of a zone, typed into a URL, arrives as a space.
            instant = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? ", r"\1+", text.upper()))
            instant = instant if instant.tzinfo else instant.replace(tzinfo=UTC)
            return Period(instant, instant)
    except ValueError:
        pass
    raise ValueError(_FORMS)


def interval_of(text: str) -> Period:
    """A day, an instant, or two with a slash between them. `..` or nothing leaves an end open."""
    start, slash, end = text.partition("/")
    if not slash:
        return period_of(text)
    first, last = (Period() if part in ("", "..") else period_of(part) for part in (start, end))
    return in_order(Period(first.first, last.last))


def in_order(period: Period) -> Period:
    """The period, unless it ends before it begins."""
    if period.first and period.last and period.first > period.last:
        raise ValueError("The period ends before it begins")
    return period


_TEXT = WithJsonSchema({"type": "string"})
Moment = Annotated[Period, BeforeValidator(period_of), _TEXT]
Interval = Annotated[Period, BeforeValidator(interval_of), _TEXT]
