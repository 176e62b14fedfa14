"""Reads a column of times, as people and spreadsheets write them, as instants in UTC.

Two things are never guessed. The order of day and month in `03/04/2026` comes from the caller, or from
another cell of the column that can be read in only one way. The zone comes from the cell, its header or the
caller, in that order. A cell that is still in doubt refuses its row, and the error says how to settle it.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from runout.core.errors import refusal
from runout.tables.cells import NO_VALUE, mask
from runout.tables.options import Text, quoted
from runout.tables.rows import Chunk
from runout.tables.units import plain

INSTANT = pl.Datetime("us", "UTC")

_ORDERS = ("dmy", "mdy", "ymd")
_LONGEST_TIME = 80
_ONE_DAY = timedelta(days=1)
# Hours east of UTC. Abbreviations with several meanings, such as CST, IST and PST, are left out.
_ABBREVIATIONS = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2},
    **{"eest": 3, "npt": 5.75, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"edt": -4, "mdt": -6, "pdt": -7, "akdt": -8, "akst": -9, "hst": -10},
}
# English, German, French, Italian and Spanish. A name may be cut to three letters or more.
_MONTHS = (
    "january januar jänner janvier gennaio enero",
    "february februar février febbraio febrero",
    "march märz mrz mars marzo",
    "april avril aprile abril",
    "may mai maggio mayo",
    "june juni juin giugno junio",
    "july juli juillet luglio julio",
    "august août agosto",
    "september septembre settembre septiembre",
    "october oktober octobre ottobre octubre",
    "november novembre noviembre",
    "december dezember décembre dicembre diciembre",
)
_MONTH_NUMBERS = {
    name[:length]: str(month)
    for month, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}

_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d(\.\d+)?)?(z|[+-]\d\d:\d\d)?")
_COMPACT = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d)(\d\d)?(\d\d)?)?(?=z?$|[ +-])")
_SINCE_1970 = re.compile(r"(1[0-8]\d{8})(\d{3})?(?:\.0+)?")
_WEEKDAY = re.compile(r"^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b[.,]* *")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er)\b|\b(at|of|de|um|uhr|à|hrs)\b")
_OFFSET = r"(?:utc|gmt)? ?([+-])(\d\d?)(?::?([0-5]\d))?"
_ZONE = rf"\(?(?P<zone>{_OFFSET}|[a-z]+(?:/[a-z_-]+)+|z|[a-z]{{3,4}})\)?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:h.](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?|h|(?= ?[ap]\.?m))"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_WORD = r"(?:\d{1,4}|[^\W\d_]{3,10})"
_DAY = rf"(?P<a>{_WORD})(?P<mark>[ ,./-]+)(?P<b>{_WORD})[ ,./-]+(?P<c>\d{{1,4}})\.?"
_FORMS = (
    re.compile(rf"{_DAY}(?:(?:[t_]|[ ,-]+){_CLOCK})?(?:(?: +|(?<!\d-\d\d)|(?=z)){_ZONE})?"),
    re.compile(rf"{_CLOCK}(?: ?{_ZONE})??[ ,]+{_DAY}"),
)

_NOT_A_TIME = "{} is not a time. Write it as 2026-03-01 14:00 UTC, or as 2026-03-01T14:00+01:00."
_DAY_NUMBER = "{} may be a spreadsheet's count of days. Format the column as dates, and save it again."
_NO_DAY = "{} is not a time without its date. Put both in one column, as in 2026-03-01 14:00."
_NO_ORDER = (
    "{} does not show which number is the day and which the month. "
    "Use ?date_order=dmy, mdy or ymd, or write it as 2026-03-01."
)
_OTHER_ORDER = "{} is not a date in the order that date_order gives."
_NO_ZONE = (
    "{} names no time zone. Use ?timezone=UTC or a zone such as ?timezone=Europe/Zurich, "
    "or end the time with Z or an offset such as +01:00."
)
_UNKNOWN_ZONE = (
    "{} ends in a time zone that is unknown or has several meanings. "
    "Write an offset such as -08:00, or name its zone, as in ?timezone=America/Los_Angeles."
)
_CLOCK_CHANGE = "{} is skipped or comes twice when the clocks change. Add its offset, such as +01:00."


class Times(NamedTuple):
    """A column of times.

    Attributes:
        instants: Each row's time as an `INSTANT`, or null where the cell is empty or cannot be read.
        are_days: Whether the column has dates alone. Each instant is then the start of its day.
        dates: The text of each cell that has no time of day.
        ends: The end of each row's day, if the column has dates alone.
    """

    instants: pl.Series
    are_days: bool
    dates: frozenset[str] = frozenset()
    ends: pl.Series | None = None


class _Written(NamedTuple):
    """What one cell says: its day in each order that it can be read in, its time of day and its zone."""

    days: dict[str, date]
    clock: timedelta | None
    zone: str | tzinfo | None


def time_field(name: str, *, required: bool, aliases: tuple[str, ...] = ()) -> Text:
    """Return the field for a column of times. Its header may end in a zone, as `valid_at_utc` does."""
    zoned = (f"{header} {zone}" for header in (name, *aliases) for zone in (*_ABBREVIATIONS, "local"))
    return Text(name, required=required, aliases=(*aliases, *zoned))


def read_times(name: str, chunk: Chunk, timezone: str | None = None, date_order: str | None = None) -> Times:
    """Read the chunk's `time_field` of this name, and refuse the rows whose time cannot be read.

    Pass a whole table, since any of its cells may show the order of day and month. A column of dates alone
    needs no zone: its days are those of UTC unless one is given.

    Raises:
        InvalidInputError: `timezone` is not a time zone.
    """
    return read_times_together(name, [chunk], timezone, date_order)[0]


def read_times_together(
    name: str, chunks: Sequence[Chunk], timezone: str | None = None, date_order: str | None = None
) -> list[Times]:
    """Do as `read_times` does for all the chunks of one table, and return the times of each."""
    zone = zone_named(timezone) if timezone else None
    if name not in chunks[0].texts:
        return [Times(pl.Series(name, dtype=INSTANT).extend_constant(None, len(c)), False) for c in chunks]
    if reading := chunks[0].readings.get(name):
        zone = _zone_in(reading.header) or zone
    cells = pl.concat([chunk.texts[name] for chunk in chunks])
    texts = {cell: plain(cell[: _LONGEST_TIME + 1]).lower().strip() for cell in cells.drop_nulls().unique()}
    written = {cell: _parse(text) for cell, text in texts.items() if text not in NO_VALUE}
    readable = [time for time in written.values() if time]
    orders = {date_order} if date_order else _orders_shown(readable)
    # A spreadsheet drops the time of day at midnight, so a date among times is a time too.
    are_days = bool(readable) and all(time.clock is None for time in readable)
    zone = zone or (UTC if are_days else None)
    instants: dict[str, datetime] = {}
    ends: dict[str, datetime] = {}
    faults: dict[str, list[str]] = {}
    for cell, time in written.items():
        read = _instant(time, orders, zone) if time else _fault(texts[cell])
        if isinstance(read, str):
            faults.setdefault(read, []).append(cell)
            continue
        instants[cell] = read
        if time and are_days:
            # A day on which the clocks change does not have 24 hours.
            following = time._replace(days={order: day + _ONE_DAY for order, day in time.days.items()})
            end = _instant(following, orders, zone)
            ends[cell] = read + _ONE_DAY if isinstance(end, str) else end
    for message, faulty in faults.items():
        if not reading:
            raise refusal("unreadable", name, message.replace("{}", quoted(faulty[0])))
        for chunk in chunks:
            chunk.findings.refuse(mask(chunk.texts[name].is_in(faulty)), "unreadable", name, message)

    def column(chunk: Chunk, by_cell: dict[str, datetime]) -> pl.Series:
        known = pl.Series(list(by_cell), dtype=pl.String), pl.Series(list(by_cell.values()), dtype=INSTANT)
        return chunk.texts[name].replace_strict(*known, default=None, return_dtype=INSTANT).alias(name)

    dates = frozenset(cell for cell, time in written.items() if time and time.clock is None)
    return [
        Times(column(c, instants), are_days, dates, column(c, ends) if are_days else None) for c in chunks
    ]


def is_time(text: str) -> bool:
    """Return whether a cell is written as a date or a time."""
    return _parse(plain(text[: _LONGEST_TIME + 1]).lower().strip()) is not None


def zone_named(name: str) -> tzinfo:
    """Return the zone of a `timezone` option: a name such as Europe/Zurich, or an offset such as +08:00."""
    # The plus of an offset, typed into a URL, arrives as a space.
    zone = _zone(re.sub(r"^(utc|gmt)? ?(?=\d)", "+", name.lower()).strip())
    if zone is None:
        message = f"{quoted(name)} is not a time zone. Give UTC, a name such as Europe/Zurich, or +08:00."
        raise refusal("invalid", "timezone", message)
    return zone


@lru_cache(maxsize=1)
def _zone_names() -> dict[str, str]:
    # Etc/GMT+8 lies west of Greenwich, against what nearly everyone means by it.
    return {name.lower(): name for name in available_timezones() if "/" in name and "GMT" not in name}


@lru_cache(maxsize=256)
def _zone(text: str) -> tzinfo | None:
    if text in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[text]))
    if offset := re.fullmatch(_OFFSET, text):
        sign, hours, minutes = offset.groups("0")
        east = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        return timezone(east) if abs(east) <= timedelta(hours=14) else None
    return ZoneInfo(_zone_names()[text]) if "/" in text and text in _zone_names() else None


def _zone_in(header: str) -> tzinfo | None:
    """Return the zone that ends a header, as in `valid_at (UTC+8)` or `time_utc`."""
    ending = re.search(rf"[ _(\[]{_ZONE}\]?$", plain(header).lower().strip())
    return _zone(ending["zone"].strip()) if ending else None


def _parse(text: str) -> _Written | None:
    """Split a cell, in lower case, into its parts. Return None if it is not a time."""
    if _ISO.fullmatch(text):
        with suppress(ValueError):
            return _split(datetime.fromisoformat(text.upper()))
    if since := _SINCE_1970.fullmatch(text):
        return _split(datetime.fromtimestamp(int(since[1]), UTC) + timedelta(milliseconds=int(since[2] or 0)))
    if len(text) > _LONGEST_TIME:
        return None
    text = _standard(text)
    parts = _FORMS[0].fullmatch(text) or _FORMS[1].fullmatch(text)
    if not parts or not (days := _days(parts["a"], parts["b"], parts["c"], parts["mark"])):
        return None
    zone = parts["zone"] and parts["zone"].strip()
    if parts["hour"] is None:
        return _Written(days, None, zone)
    hour, second = int(parts["hour"]), float((parts["second"] or "0").replace(",", "."))
    if parts["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (parts["half"] == "p")
    clock = timedelta(hours=hour, minutes=int(parts["minute"] or 0), seconds=second)
    return _Written(days, clock, zone) if clock <= timedelta(days=1) else None


def _fault(text: str) -> str:
    """Return the message for a cell that is not a time."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _DAY_NUMBER
    return _NO_DAY if re.fullmatch(_CLOCK, text) else _NOT_A_TIME


def _split(moment: datetime) -> _Written:
    midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    return _Written(dict.fromkeys(_ORDERS, moment.date()), moment - midnight, moment.tzinfo)


def _standard(text: str) -> str:
    """Rewrite noon and compact and Chinese times with the usual marks, and drop words that say nothing."""
    if compact := _COMPACT.match(text):
        year, month, day, hour, minute, second = compact.groups("00")
        clock = f" {hour}:{minute}:{second}" if compact[4] else ""
        return f"{year}-{month}-{day}{clock}{text[compact.end() :]}"
    text = re.sub(r"(\d+) ?[时時点](?:(\d+)分?)?", lambda clock: f"{clock[1]}:{clock[2] or '':0>2}", text)
    text = re.sub("日", " ", re.sub(" ?[年月] ?", "-", text))
    text = re.sub(r"\b(12(:00)? ?)?noon\b", "12:00", text)
    # JavaScript repeats the zone's name in brackets after its offset.
    text = re.sub(r"(?<=[+-]\d{4}) \(.*\)$", "", text)
    return " ".join(_FILLER.sub("", _WEEKDAY.sub("", text)).split())


def _days(a: str, b: str, c: str, mark: str) -> dict[str, date]:
    """Return the date in each order that gives one. A form that has one meaning gives it for every order."""
    if len(a) == 4 and a.isdecimal():
        only = _date(a, _MONTH_NUMBERS.get(b, b), c)
    elif a in _MONTH_NUMBERS:
        only = _date(c, _MONTH_NUMBERS[a], b)
    elif b in _MONTH_NUMBERS:
        only = _date(c, _MONTH_NUMBERS[b], a)
    else:
        days = {"dmy": _date(c, b, a), "mdy": _date(c, a, b)}
        if "." in mark and days["dmy"]:
            # Wherever dates are written with points and end in the year, they begin with the day.
            return {"dmy": days["dmy"]}
        if len(a) == len(b) == len(c) == 2:
            days["ymd"] = _date(a, b, c)
        return {order: day for order, day in days.items() if day}
    return dict.fromkeys(_ORDERS, only) if only else {}


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) == 2:
        # POSIX's rule for a year of two digits.
        year = ("19" if year >= "69" else "20") + year
    try:
        return date(int(year), int(month), int(day)) if 1000 <= int(year) < 3000 else None
    except ValueError:
        return None


def _orders_shown(times: Iterable[_Written]) -> set[str]:
    """Return the orders that fit every cell, or all of them if the cells contradict each other."""
    return set(_ORDERS).intersection(*(time.days for time in times)) or set(_ORDERS)


def _instant(time: _Written, orders: set[str], zone: tzinfo | None) -> datetime | str:
    """Return a cell's instant in UTC, or the message that says why it has none."""
    days = {day for order, day in time.days.items() if order in orders}
    if len(days) != 1:
        return _NO_ORDER if days else _OTHER_ORDER
    day = days.pop()
    local = datetime(day.year, day.month, day.day) + (time.clock or timedelta())
    own = _zone(time.zone) if isinstance(time.zone, str) else time.zone
    if (zone := own or zone) is None:
        return _UNKNOWN_ZONE if time.zone else _NO_ZONE
    readings = [local.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    if isinstance(time.zone, str) and not own:
        # An abbreviation with several meanings is clear in a zone that uses it at that time.
        readings = [moment for moment in readings if str(moment.tzname()).lower() == time.zone]
        if not readings:
            return _UNKNOWN_ZONE
    if time.clock is not None and readings[0].utcoffset() != readings[-1].utcoffset():
        return _CLOCK_CHANGE
    return readings[0].astimezone(UTC)
