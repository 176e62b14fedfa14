"""Reads SEG-2, which engineering seismographs write. A channel has no name, so it goes by its number."""

import calendar
import io
import math
import re
import struct
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import pairwise
from typing import Any

from runout.core.signals import shortened
from runout.seismic.segments import Clock, File, Intake, Segment, UndecodableError, calling_obspy
from runout.seismic.stations import COUNTS, Codes, Station, is_counts, metres_per_second, volts

# A header's keywords and their values, both in upper case.
Keywords = Mapping[str, str]

_BYTE_ORDERS = {b"\x55\x3a\x01\x00": "<", b"\x3a\x55\x00\x01": ">"}
_DESCRIPTOR_BYTES = 32
_TRACE_MARK = 0x4422
_BYTES_PER_SAMPLE = {1: 2, 2: 4, 3: 2.5, 4: 4, 5: 8}
# The file's free text is parsed in Python, and copied to every trace.
_MOST_TEXT_BYTES = 16_384
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_ZONE = r"(?:UTC|GMT|Z)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_TIME = re.compile(r"(\d\d?)[:. -]?(\d\d)(?:[:. -]?(\d\d?(?:[.,]\d+)?))? ?(AM|PM)? ?(.*)")


def is_seg2(content: bytes) -> bool:
    """Return whether the content starts with the mark of SEG-2, revision 1."""
    return content[:4] in _BYTE_ORDERS


def read_seg2(file: File, intake: Intake) -> Iterator[Segment]:
    """Yield a segment for each channel."""
    for number, samples in enumerate(_sample_counts(file), 1):
        intake.admit(str(number), samples)
    try:
        traces = _decoded(file.content)
        numbers = [[float(keys.get(key) or 0) for key in ("DELAY", "DESCALING_FACTOR")] for keys, _ in traces]
    except (UndecodableError, ValueError):
        raise file.fault("is damaged: its SEG-2 headers cannot be read.") from None
    names = [keys.get("CHANNEL_NUMBER", "") for keys, _ in traces]
    if len(set(names)) < len(names) or not all(name.isdecimal() and len(name) < 9 for name in names):
        names = [str(number) for number in range(1, len(traces) + 1)]
    for name, (keys, trace), (delay_s, factor) in zip(names, traces, numbers, strict=True):
        trigger, clock = _trigger(keys)
        # The standard's descaling factor gives millivolts, summed over the stacked shots.
        stack = int(shots[0]) if (shots := re.match(r"\d{1,9}", keys.get("STACK", ""))) else 1
        unit, scale = keys.get("SCALE_UNIT") or "mV", abs(factor) / max(stack, 1)
        in_volts, in_m_s = (
            size * scale if size and scale > 0 else None for size in (volts(unit), metres_per_second(unit))
        )
        yield Segment(
            name,
            Codes(station=name),
            trace.stats.sampling_rate,
            trigger + delay_s,
            trace.data,
            clock,
            Station(unusable=_other_quantity(keys), dip_deg=_dip_deg(keys)),
            COUNTS,
            volts=in_volts,
            gain=factor or 1.0,
            scaled_sensitivity=1 / in_m_s if in_m_s else None,
            geophone=True,
        )


def _decoded(content: bytes) -> list[tuple[Keywords, Any]]:
    """Return each trace's keywords, including the file's own, with ObsPy's trace."""
    with calling_obspy():
        from obspy.io.seg2.seg2 import SEG2

        headers: list[Keywords] = []

        def parse(text: bytes, for_obspy: dict[str, str]) -> None:
            headers.append(keys := dict(_keywords(text, _BYTE_ORDERS[content[:4]], reader.string_terminator)))
            for_obspy["SAMPLE_INTERVAL"] = keys.get("SAMPLE_INTERVAL") or headers[0].get(
                "SAMPLE_INTERVAL", ""
            )

        # ObsPy's own parser of keywords fails on a tab, and it misreads or fails on most spellings of a date.
        reader = SEG2()
        reader.parse_free_form = parse
        traces = reader.read_file(io.BytesIO(content))
    return [({**headers[0], **own}, trace) for own, trace in zip(headers[1:], traces, strict=True)]


def _keywords(text: bytes, order: str, terminator: bytes) -> Iterator[tuple[str, str]]:
    """Yield keywords and values. Each string holds its length, a keyword, blanks or tabs, and a value."""
    offset = 0
    while offset + 2 < len(text) and (length := struct.unpack_from(f"{order}H", text, offset)[0]):
        string = text[offset + 2 : offset + length].partition(terminator)[0].decode("latin-1")
        if words := string.replace("\0", " ").replace("\xb5", "u").upper().split():
            yield words[0], " ".join(words[1:])
        offset += length


def _dip_deg(keys: Keywords) -> float | None:
    """Return the dip that the kind of receiver implies, or a three-component recorder's direction."""
    if direction := keys.get("REGISTRATION_DIRECTION"):
        return -90.0 if re.fullmatch(r"[+-]?(Z|V|UP?|U-?D|VERT\w*)", direction) else 0.0
    return 0.0 if re.search(r"HORIZ|RADIAL|TRANSVERSE|LONGITUDINAL", keys.get("RECEIVER", "")) else None


def _other_quantity(keys: Keywords) -> str | None:
    kind, unit = keys.get("TRACE_TYPE") or "SEISMIC_DATA", keys.get("SCALE_UNIT")
    if not kind.startswith("SEISMIC"):
        return f'its TRACE_TYPE is "{shortened(kind)}", not seismic data'
    if sensor := re.search(r"ACCELEROMETER|HYDROPHONE|MICROPHONE", keys.get("RECEIVER", "")):
        return f"its receiver is not a geophone ({sensor[0].lower()})"
    if unit and not (metres_per_second(unit) or volts(unit) or is_counts(unit)):
        return f'its SCALE_UNIT "{shortened(unit)}" is not a unit of velocity'
    return None


def _trigger(keys: Keywords) -> tuple[float, Clock]:
    """Return when recording was triggered. A time with no zone is taken as UTC."""
    in_utc = "_UTC" if "ACQUISITION_TIME_UTC" in keys else ""
    day, time = keys.get(f"ACQUISITION_DATE{in_utc}", ""), keys.get(f"ACQUISITION_TIME{in_utc}", "")
    if not (day or time):
        return 0.0, "none"
    midnight, sure_day = _midnight(day or keys.get("ACQUISITION_DATE", ""))
    seconds, zone = _time_of_day(time)
    if seconds is None:
        return midnight, "doubtful"
    if (microseconds := keys.get(f"ACQUISITION_TIME_MICROSECONDS{in_utc}", "")).isdecimal():
        seconds += int(microseconds[:6]) / 1e6 if seconds.is_integer() else 0.0
    if in_utc and not day:
        # The date is the local one, which is UTC's too unless midnight lies between the two times.
        local_s, _ = _time_of_day(keys.get("ACQUISITION_TIME", ""))
        sure_day &= local_s is not None and abs(local_s - seconds) < 10 * 3600
    # A zone's name does not say whether summer time held, and several zones share each of many names.
    offset = re.fullmatch(_ZONE, "" if in_utc else zone or keys.get("TIME_ZONE", ""))
    if offset and offset["sign"]:
        seconds -= int(f"{offset['sign']}1") * (
            int(offset["hours"]) * 3600 + int(offset["minutes"] or 0) * 60
        )
    return midnight + seconds, "utc" if sure_day and offset else "doubtful"


def _time_of_day(text: str) -> tuple[float | None, str]:
    """Return the seconds since midnight, or None if the text is no time, and whatever follows it."""
    if (match := _TIME.fullmatch(text)) is None:
        return None, ""
    hour, minute, second = int(match[1]), int(match[2]), float((match[3] or "0").replace(",", "."))
    if match[4] and hour <= 12:
        hour = hour % 12 + 12 * (match[4] == "PM")
    return (hour * 60 + minute) * 60 + second if hour < 24 and minute < 60 and second < 61 else None, match[5]


def _midnight(text: str) -> tuple[float, bool]:
    """Return the start of the likeliest day that a date stands for, and whether it is the only one."""
    parts = re.findall(r"\d+|[A-Z]+", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text[:40]))
    if len(parts) != 3:
        return 0.0, False
    # The places of the year, the month and the day.
    orders = [(0, 1, 2)] if len(parts[0]) == 4 else [(2, 1, 0), (2, 0, 1)]
    days = []
    for year, month, day in ([parts[place] for place in order] for order in orders):
        number = _MONTHS.index(month[:3]) + 1 if month[:3] in _MONTHS else month
        try:
            days.append(date(int(year) + 2000 * (len(year) <= 2), int(number), int(day)))
        except (ValueError, OverflowError):
            continue
    if not days or not 1900 <= days[0].year <= 2100:
        return 0.0, False
    return float(calendar.timegm(days[0].timetuple())), len(set(days)) == 1 and any(
        re.fullmatch(r"\d{4}", part) for part in parts
    )


def _sample_counts(file: File) -> list[int]:
    """Return each trace's length, after checking that the traces lie apart and inside the file."""
    content, order = file.content, _BYTE_ORDERS[file.content[:4]]
    truncated = file.fault(
        f"is truncated: it ends at byte {len(content):,}, before its last SEG-2 trace does."
    )
    try:
        room, count = struct.unpack_from(f"{order}HH", content, 4)
        starts = struct.unpack_from(f"{order}{count}L", content, _DESCRIPTOR_BYTES)
        traces = [struct.unpack_from(f"{order}HH4xLB", content, start) for start in starts]
    except struct.error:
        raise truncated from None
    if not count:
        raise file.fault("is empty: it is a SEG-2 file with no traces.")
    damaged = file.fault("is damaged: its SEG-2 traces are not where or what its header says.")
    if not 0 <= starts[0] - _DESCRIPTOR_BYTES - room <= _MOST_TEXT_BYTES:
        raise damaged
    spans = []
    for start, (mark, header, samples, kind) in zip(starts, traces, strict=True):
        if (
            mark != _TRACE_MARK
            or kind not in _BYTES_PER_SAMPLE
            or not _DESCRIPTOR_BYTES <= header <= _MOST_TEXT_BYTES
        ):
            raise damaged
        spans.append((start, start + header + math.ceil(samples * _BYTES_PER_SAMPLE[kind])))
    if any(end > start for (_, end), (start, _) in pairwise(sorted(spans))):
        raise damaged
    if max(spans)[1] > len(content):
        raise truncated
    return [samples for _, _, samples, _ in traces]
