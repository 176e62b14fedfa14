"""Finds the table in a file: its sheet or separator, its header row, and what its columns hold."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.fields import Number
from runout.tables.grid import Grid, check_width
from runout.tables.headers import absence, read_headers
from runout.tables.layout import Reading
from runout.tables.names import Vocabulary
from runout.tables.options import MAX_CELL_LENGTH, MAX_COLUMNS, Field, ReadOptions, how_to_set, refusal
from runout.tables.units import parse_unit

_MOST_FAULTS = 20
_NUMERIC = re.compile(r"[\d\s.,+\-eE]*\d[\d\s.,%]*")


@dataclass(frozen=True)
class Heading:
    """`skip` counts the rows above the first of data."""

    grid: Grid
    skip: int
    headers: list[str]
    readings: dict[str, Reading]
    notes: list[Notice]
    ends_with_required: bool


def find_heading(grids: Iterable[Grid], fields: Sequence[Field], options: ReadOptions) -> Heading:
    """The row that names most of the fields is the header."""
    vocabulary = Vocabulary(fields, options.columns)
    needed = {field.name for field in fields if field.required and field.name not in options.fixed}
    grid, index = _header_row(grids, vocabulary, needed)
    headers = _trimmed(grid.head[index])
    if not grid.is_text:
        # In a sheet no cell can have slipped sideways, so a column with no header is only a remark.
        width = max(len(_trimmed(row)) for row in grid.head[index:])
        headers += [""] * (width - len(headers))
    check_width(len(headers))
    if max(map(len, headers)) > MAX_CELL_LENGTH:
        raise TooLargeError(f"Row {index + 1}: a cell may have at most {MAX_CELL_LENGTH:,} characters.")
    below = grid.head[index + 1] if index + 1 < len(grid.head) else []
    units = [_bare(text) for text in below] if _is_units_row(below, headers, vocabulary) else []
    readings, faults = read_headers(headers, units, vocabulary)
    settled = {*readings, *options.fixed, *(fault.field for fault in faults)}
    spare = [header for header in headers if header and not vocabulary.match(header)]
    notes: list[Notice] = []
    for field in fields:
        is_open = field.name not in settled and (field.required or field.name not in vocabulary.mapped_fields)
        if is_open and len(faults) < _MOST_FAULTS and (notice := absence(field, spare)):
            (faults if field.required else notes).append(notice)
    if faults:
        error = InvalidInputError.of(*faults[:_MOST_FAULTS])
        found = ", ".join(f'"{header[:60]}"' for header in headers[:_MOST_FAULTS])
        where = f' of the sheet "{grid.sheet}"' if grid.sheet else ""
        raise InvalidInputError(f"{error} The headers in row {index + 1}{where} are {found}.", error.notices)
    headers = _with_units(headers, units, vocabulary)
    last = next((name for name, reading in readings.items() if reading.position == len(headers) - 1), None)
    ends_with_required = any(field.name == last and field.required for field in fields)
    return Heading(grid, index + 1 + bool(units), headers, readings, notes, ends_with_required)


def _header_row(grids: Iterable[Grid], vocabulary: Vocabulary, needed: set[str]) -> tuple[Grid, int]:
    best: tuple[tuple[int, ...], Grid, int] | None = None
    complete: list[Grid] = []
    for grid in grids:
        for index, row in enumerate(grid.head):
            filled = [text for text in row[: MAX_COLUMNS + 1] if text.strip()]
            matches = (vocabulary.match(text) for text in filled if not _NUMERIC.fullmatch(text[:40]))
            named = {match.field.name for match in matches if match}
            # With nothing to go by, the first row of several cells is the one to show in the error.
            merit = (len(named & needed), len(named), len(filled) > 1)
            if filled and (best is None or merit > best[0]):
                best = merit, grid, index
            if needed and needed <= named:
                complete.append(grid)
                break
        if complete and grid.is_text:
            break
    if len(complete) > 1:
        sheets = " and ".join(f'"{grid.sheet}"' for grid in complete)
        remedy = how_to_set("sheet", str(complete[0].sheet))
        raise refusal("ambiguous", "sheet", f"The sheets {sheets} each have the columns. Name one: {remedy}.")
    if best is None:
        raise InvalidInputError("The table is empty.")
    return best[1:]


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((position + 1 for position, text in enumerate(row) if text.strip()), default=0)]


def _is_units_row(row: Sequence[str], headers: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Under the numeric columns it has no number, and some unit."""
    matches = ((vocabulary.match(header), text.strip()) for header, text in zip(headers, row, strict=False))
    texts = [text for match, text in matches if match and isinstance(match.field, Number) and text]
    if any(_NUMERIC.fullmatch(text[:40]) and text != "1" for text in texts):
        return False
    units = (parse_unit(text[:40]) for text in texts)
    return any(unit and unit.powers for unit in units) or any(
        text[0] + text[-1] in ("()", "[]") for text in texts
    )


def _bare(unit: str) -> str:
    """A dash says nothing."""
    return unit.strip("()[] -\u2013\u2014")


def _with_units(headers: list[str], units: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    """An answer has no row of units, so each moves into its header, unless that names one."""
    merged = list(headers)
    for position, (header, unit) in enumerate(zip(headers, units, strict=False)):
        match = vocabulary.match(header)
        lacks_one = isinstance(match.field, Number) and not match.units if match else unit not in header
        if unit and lacks_one:
            merged[position] = f"{header} ({unit})"
    return merged
