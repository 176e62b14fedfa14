"""The formats that change what a number means to its reader: percentages, dates, and codes such as 007."""

import re
from collections.abc import Callable
from datetime import datetime, time
from functools import cache, partial
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

# Gives None for a number that stays one.
Shown = Callable[[float], str | None]

_LONGEST_FORMAT = 255  # Excel's own
_LITERAL = re.compile(r'"[^"]*"|\\.')
# The dates and times of Chinese, Japanese and Korean Excel, which a file names only by number.
_BUILT_IN = BUILTIN_FORMATS | dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd")


def telling_styles(styles: Element, epoch: datetime) -> dict[int, Shown]:
    """By a style's index, how it shows a number. The styles that only round are left out."""
    codes = _BUILT_IN | {
        int(own.attrib["numFmtId"]): own.get("formatCode", "")[:_LONGEST_FORMAT]
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    shown_by = cache(partial(_shown_by, epoch))
    return {
        index: shown
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (shown := shown_by(codes.get(int(style.get("numFmtId", 0)), "")))
    }


def moment_text(moment: object) -> str:
    """A date, a time or a duration."""
    at_midnight = isinstance(moment, datetime) and moment.time() == time()
    return str(moment).removesuffix(" 00:00:00" if at_midnight else "")


def _shown_by(epoch: datetime, code: str) -> Shown | None:
    if is_date_format(code):
        return partial(_moment, epoch, is_timedelta_format(code))
    if "%" in _LITERAL.sub("", code):
        return lambda value: f"{value * 100:.15g}%"
    if len(code) > 1 and not code.strip("0"):
        return lambda value: f"{value:0{len(code)}.0f}" if value.is_integer() and abs(value) < 1e15 else None
    return None


def _moment(epoch: datetime, is_duration: bool, days: float) -> str:
    try:
        return moment_text(from_excel(days, epoch, is_duration))
    except (OverflowError, ValueError):
        return "#VALUE!"
