"""Reads a seismogram from CSV, with a row for each sample and a column for each channel.

The sampling rate comes from a column of times, or else the user states it.
"""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from runout.core.fields import Array
from runout.core.signals import shortened
from runout.seismic.segments import Clock, File, Intake, Segment
from runout.seismic.stations import (
    COUNTS,
    VOLTS,
    Codes,
    Station,
    is_counts,
    is_other_motion,
    metres_per_second,
    volts,
)
from runout.tables import delimited
from runout.tables.cells import Convention
from runout.tables.grid import ROW, Grid, cell
from runout.tables.options import Decimal

# A time of day, after a date in any spelling or none.
_TIME_OF_DAY = r"(?i)^\s*(?:\d[\w./-]*[T ] *)?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?) ?([AP]M)?[\w:+ -]*$"
_NUMBER = re.compile(r"\s*([-+]?[\d.,]*\d[.,]?(e[-+]?\d+)?|nan)\s*", re.I)
_TIME = re.compile(r"(t|times?|timestamp|datetime|utc|seconds?)([\s_(\[]+(s|sec|ms|utc)[)\]]?){0,2}", re.I)
# With no brackets, V is as likely to mean vertical as volts, so it is no unit there.
_UNIT = re.compile(
    r"(?P<name>.*?)\s*(?:[(\[](?P<unit>[^(\[]*)[)\]]|[_ ](?P<suffix>"
    r"(?:[cmun\u00b5\u03bc]?m|in)[_/]s(?:ec)?(?:\^?[2\u00b2])?|[mu\u00b5\u03bc]v|(?:milli)?volts?|counts))",
    re.I,
)
_DIRECTION = re.compile(r"[ZNEXY]|UD|NS|EW|up|north|east|vert\w*|horiz\w*|radial|tran\w*|long\w*", re.I)
_LONGEST_HEADER = 100
# Seconds since 1970 passed this in 1973; no seismogram runs for as long.
_DATED_S = 1e8
# They pass this in 2065. Larger numbers count from another year, as LabVIEW's do from 1904.
_OTHER_EPOCH_S = 3e9
_DAY_S = 86_400


def read_text(file: File, intake: Intake) -> Iterator[Segment]:
    """Yield a segment for each column of samples."""
    grid, skip, headers = _layout(file, intake.encoding)
    clock = next((at for at, header in enumerate(headers) if _TIME.fullmatch(header)), None)
    columns, rows = _columns(file, grid, skip, headers, clock, intake)
    # Ground motion never rises throughout, so such a first column is the time, or else the sample's number.
    counter = 0 if clock != 0 and len(headers) > 1 and (np.diff(columns[0]) > 0).all() else None
    start, rate_hz = 0.0, intake.rate_hz
    if clock is not None:
        in_ms = "ms" in re.split(r"[\W_]+", headers[clock].lower())
        times_s = columns[clock] / (1000 if in_ms else 1)
        if ":" in "".join(grid.first_rows[skip][clock : clock + 1]):
            times_s = np.unwrap(times_s, period=_DAY_S) if times_s[0] < _DAY_S else times_s
        start, rate_hz = _start_and_rate(file, times_s, rows, rate_hz)
    elif rate_hz is None:
        remedy = "Head one time_s, or give sampling_rate_hz."
        raise file.fault(f"has no column of times, so its sampling rate is not known. {remedy}")
    channels = [at for at in range(len(headers)) if at not in (clock, counter)]
    if not channels:
        raise file.fault("has times, but no column of samples.")
    for at in channels:
        yield _segment(headers[at], rate_hz, start, columns[at])


def _layout(file: File, encoding: str | None) -> tuple[Grid, int, list[str]]:
    """Return the grid with the widest rows of numbers, how many rows precede them, and their headers."""
    best: tuple[int, Grid, int] | None = None
    for grid in delimited.grids(io.BytesIO(file.content), encoding):
        first = next((at for at, row in enumerate(grid.first_rows) if _holds_numbers(row)), None)
        if first is not None and (best is None or len(grid.first_rows[first]) > best[0]):
            best = len(grid.first_rows[first]), grid, first
    if best is None:
        raise file.fault(
            "is not a seismic record: it is not miniSEED, SAC or SEG-2, and has no rows of numbers."
        )
    width, grid, first = best
    above = _headers(grid.first_rows[:first], width)
    width = max(len(_trimmed(above)), len(_trimmed(grid.first_rows[first])))
    return grid, first, [(above[at] if above else "") or f"column {at + 1}" for at in range(width)]


def _headers(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Return the last row above the numbers. If it holds only units, they join the row before it."""
    names, last = [
        [text.strip().lstrip("#% ")[:_LONGEST_HEADER] for text in row] for row in [[], [], *rows][-2:]
    ]
    if len(last) < width:
        return []
    units = [text.strip("()[]") for text in last]
    if len(names) >= width and all(map(_is_unit, units)):
        return [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=False)]
    return last


def _is_unit(text: str) -> bool:
    measures = (metres_per_second, volts, is_counts, is_other_motion)
    return text.upper() in ("", "S", "SEC", "MS") or any(measure(text) for measure in measures)


def _holds_numbers(row: Sequence[str]) -> bool:
    """Return whether the first cell and most others are numbers or times, as no header's are."""
    texts = [text[:60] for text in row if text.strip()]
    numeric = [_NUMBER.fullmatch(text) is not None for text in texts]
    found = [
        number or bool(re.match(_TIME_OF_DAY, text)) for number, text in zip(numeric, texts, strict=True)
    ]
    # A time with no number beside it is the title of a logger's file.
    return any(numeric) and found[0] and 2 * sum(found) > len(found)


def _trimmed(row: Sequence[str]) -> Sequence[str]:
    return row[:-1] if row and not row[-1].strip() else row


def _columns(
    file: File, grid: Grid, skip: int, headers: list[str], clock: int | None, intake: Intake
) -> tuple[list[Array], Array]:
    """Return every column as numbers, with NaN where a cell is not one, and the rows' own numbers."""
    has_comma = any("," in text for row in grid.first_rows[skip:] for text in row)
    decimal: Decimal = (
        "comma" if has_comma or (grid.dialect.separator == ";" and b"." not in file.content) else "point"
    )
    parts: list[list[Array]] = [[] for _ in headers]
    rows: list[Array] = []
    for block in grid.blocks(skip, len(headers)):
        block = block.filter(pl.any_horizontal(pl.col(pl.String).is_not_null()))
        for row in block.filter(pl.col(cell(len(headers))).str.strip_chars() != "")[ROW].head(1):
            raise file.fault(f"has more cells in row {row} than it has columns.")
        for at, header in enumerate(headers):
            if at != clock:
                intake.admit(header, block.height, segments=not rows)
            parts[at].append(_values(block[cell(at)], decimal))
        rows.append(block[ROW].to_numpy())
    columns = [np.concatenate(parts.pop(0)) for _ in headers]
    if len(columns[0]) < 2:
        raise file.fault("has only one row of samples.")
    if np.isnan(columns[-1][-1]) and not np.isnan(columns[-1][-2]) and not file.content.endswith(b"\n"):
        raise file.fault(f"is truncated: it ends inside row {rows[-1][-1]}.")
    return columns, np.concatenate(rows)


def _values(cells: pl.Series, decimal: Decimal) -> Array:
    """Parse numbers, or times as seconds: since 1970 if they are in ISO 8601, and else since midnight."""
    if not cells.head(1).str.contains(":").any():
        return np.asarray(Convention(frozenset([decimal])).parse(cells).to_numpy(), dtype=np.float64)
    if cells.head(1).str.contains(r"^\s*\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-][\d:]+)?\s*$").any():
        with suppress(pl.exceptions.PolarsError):
            times = cells.str.strip_chars().str.to_datetime(time_unit="us", time_zone="UTC", strict=False)
            return np.asarray(times.dt.epoch("us").to_numpy() / 1e6)
    hour, minute, second, half = cells.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    hours, minutes, seconds = (
        part.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        for part in (hour, minute, second)
    )
    afternoon = (half.str.to_uppercase() == "PM").fill_null(False).to_numpy()
    hours = np.where(half.is_null().to_numpy(), hours, hours % 12 + 12 * afternoon)
    return np.asarray((hours * 60 + minutes) * 60 + seconds)


def _start_and_rate(file: File, times_s: Array, rows: Array, stated_hz: float | None) -> tuple[float, float]:
    """Return the start in seconds and the rate in Hz. Times may be rounded, but must be even."""
    for row in rows[~(np.abs(times_s) < 1e12)][:1]:
        raise file.fault(f"has no time in row {row}. Write seconds, or a time as 2026-06-01T10:00:00.250Z.")
    steps = np.diff(times_s)
    interval = float(steps.mean())
    for row in rows[1:][np.abs(steps - interval) >= 0.6 * interval][:1] if interval > 0 else rows[1:2]:
        raise file.fault(f"is not evenly sampled: the time jumps, stands or goes back at row {row}.")
    # The last time is only known as well as it was rounded.
    doubt = float(np.abs(times_s - times_s[0] - interval * np.arange(len(times_s))).max()) / interval
    if doubt > 1:
        raise file.fault("is not evenly sampled: its sampling rate changes.")
    rate_hz = 1 / interval
    if math.isclose(rate_hz, round(rate_hz), rel_tol=2 * doubt / len(steps)):
        rate_hz = float(round(rate_hz))
    if stated_hz and not math.isclose(stated_hz, rate_hz, rel_tol=1e-3):
        raise file.fault(f"has times that give {rate_hz:g} Hz, but sampling_rate_hz is {stated_hz:g}.")
    return float(times_s[0]), rate_hz


def _segment(header: str, rate_hz: float, start: float, samples: Array) -> Segment:
    """Build a column's segment in the unit that its header states, as in `G1 (mm/s)` or `G1_mV`."""
    clock: Clock = "none" if start < _DATED_S else "utc" if start < _OTHER_EPOCH_S else "doubtful"
    match = _UNIT.fullmatch(header)
    stated = (match["unit"] or match["suffix"] or "").strip() if match else ""
    if match is None or _DIRECTION.fullmatch(stated):
        return Segment(header, Codes.in_name(header), rate_hz, start, samples, clock)
    name = match["name"] or header
    segment = Segment(name, Codes.in_name(name), rate_hz, start, samples, clock)
    if size := metres_per_second(stated):
        return replace(segment, station=Station(1 / size))
    if size := volts(stated):
        return replace(segment, unit=VOLTS, volts=size)
    if is_counts(stated):
        return replace(segment, unit=COUNTS)
    reason = f'"{shortened(stated)}" is not a unit of velocity, nor volts or counts'
    return replace(segment, name=header, station=Station(unusable=reason))
