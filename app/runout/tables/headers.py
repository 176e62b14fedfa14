"""Finds the table in a file: its sheet or separator, its header row, and each field's column and unit."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from runout.core.errors import InvalidInputError, Notice, TooLargeError, refusal
from runout.core.fields import DIMENSIONLESS, LATITUDE, LONGITUDE, Number
from runout.tables.grid import Grid, check_width
from runout.tables.hints import UnusedColumns, mapping
from runout.tables.names import LAST_RESORT, Match, Vocabulary, as_option, is_unit_of
from runout.tables.options import (
    LONGEST_QUOTE,
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    Field,
    Reading,
    ReadOptions,
    Text,
    how_to_set,
    is_expected,
    quoted,
)
from runout.tables.units import factor_for, hemisphere_in, hemispheres, parse_unit

_MOST_FAULTS = 20
_SAMPLES = 3
_NUMERIC = re.compile(r"[\d\s.,+\-eE]*\d[\d\s.,%]*")


@dataclass(frozen=True)
class Heading:
    """A table's header row, and what it says of the rows below.

    Attributes:
        skip: The number of rows above the first row of data.
        readings: The column of each field that has one, by the field's name.
        notes: Remarks on columns that were not used.
        last_field: The field that the last column holds, if any.
    """

    grid: Grid
    skip: int
    headers: list[str]
    readings: dict[str, Reading]
    notes: list[Notice]
    last_field: Field | None
    vocabulary: Vocabulary

    def is_contradicted_by(self, row: Sequence[str]) -> bool:
        """Return whether a later row of headers or units moves a field or changes its unit."""
        matches = {name: self.vocabulary.match(at.header) for name, at in self.readings.items()}
        fields = {name: m.field for name, m in matches.items() if m and isinstance(m.field, Number)}
        for name, field in fields.items():
            reading = self.readings[name]
            unit = _bare(row[reading.position][:40])
            if is_unit_of(unit, field) and factor_for(unit, field) != reading.factor:
                return True
        readings, faults = read_headers(row, [], self.vocabulary)
        unknown = {fault.field for fault in faults if fault.code == "unknown_unit"} & fields.keys()
        named = fields.keys() & readings.keys()
        # One name alone is more likely a footnote.
        return len(named | unknown) >= min(2, len(fields)) and (
            bool(unknown) or any(_place(readings[name]) != _place(self.readings[name]) for name in named)
        )


def _place(reading: Reading) -> tuple[int, float]:
    return reading.position, reading.factor


def find_heading(grids: Iterable[Grid], fields: Sequence[Field], options: ReadOptions) -> Heading:
    """Take the row that names the most fields as the header. Refuse a table that lacks a column."""
    vocabulary = Vocabulary(fields, options.columns)
    needed = {f.name for f in fields if (f.required or is_expected(f)) and f.name not in options.fixed}
    grid, index = _header_row(grids, vocabulary, needed)
    headers = _trimmed(grid.first_rows[index])
    vocabulary = vocabulary.beside(headers).cut_to(grid.longest_header)
    if not grid.is_text:
        # In a sheet no cell can have slipped sideways, so a column with no header is only a remark.
        width = max(len(_trimmed(row)) for row in grid.first_rows[index:])
        headers += [""] * (width - len(headers))
    check_width(len(headers))
    if max(map(len, headers)) > MAX_CELL_LENGTH:
        raise TooLargeError(f"Row {index + 1}: a header may have at most {MAX_CELL_LENGTH:,} characters.")
    units, skip = _units_row(grid, index, vocabulary)
    readings, faults = read_headers(headers, units, vocabulary)
    settled = {*readings, *options.fixed, *(fault.field for fault in faults)}
    unused = UnusedColumns(
        grid, skip, headers, [at for at, header in enumerate(headers) if vocabulary.match(header)]
    )
    notes: list[Notice] = []
    if grid.has_geometry:
        settled |= {LATITUDE.name, LONGITUDE.name}
    expected = {field.name for field in fields if is_expected(field)}
    # The needed fields have the first pick of the unused columns.
    for field in sorted(fields, key=lambda field: field.name not in needed):
        is_open = field.name not in settled and (field.required or field.name not in vocabulary.mapped_fields)
        if is_open and len(faults) < _MOST_FAULTS and (notice := unused.absence(field)):
            (faults if field.required else notes).append(notice)
    accounted_for = {*settled, *vocabulary.mapped_fields, *(note.field for note in notes)}
    lacking = [field.name for field in fields if field.name in expected - accounted_for]
    if lacking and (notice := unused.unread(lacking)):
        notes.append(notice)
    if LATITUDE in fields and LATITUDE.name not in accounted_for and (notice := unused.unused_position()):
        notes.append(notice)
    if faults:
        error = InvalidInputError.of(*faults[:_MOST_FAULTS])
        found = ", ".join(f'"{header[:60]}"' for header in headers[:_MOST_FAULTS])
        where = f' of the sheet "{grid.sheet}"' if grid.sheet else ""
        raise InvalidInputError(f"{error} The headers in row {index + 1}{where} are {found}.", error.notices)
    headers = _with_units(headers, units, vocabulary)
    last = next((name for name, reading in readings.items() if reading.position == len(headers) - 1), None)
    last_field = next((field for field in fields if field.name == last), None)
    return Heading(grid, skip, headers, readings, notes, last_field, vocabulary)


@dataclass(frozen=True)
class Preview:
    """The start of a table, from which a user can choose each field's column.

    Attributes:
        samples: The first few filled cells of each column.
        columns: The position of each field's column, even if its unit could not be read.
        units: The unit in which each number would be read.
        faults: Why a field's column cannot be read.
    """

    headers: list[str]
    samples: list[list[str]]
    columns: dict[str, int]
    units: dict[str, str]
    faults: list[Notice]


def preview(grids: Iterable[Grid], fields: Sequence[Field], options: ReadOptions) -> Preview:
    """Match headers as `find_heading` does, but report what is missing instead of refusing it."""
    vocabulary = Vocabulary(fields, options.columns)
    grid, index = _header_row(
        grids, vocabulary, {field.name for field in fields if field.required or is_expected(field)}
    )
    headers = _trimmed(grid.first_rows[index])
    check_width(len(headers))
    vocabulary = vocabulary.beside(headers).cut_to(grid.longest_header)
    units, skip = _units_row(grid, index, vocabulary)
    readings, faults = read_headers(headers, units, vocabulary)
    named = {match.field.name: at for at, match in enumerate(map(vocabulary.match, headers)) if match}
    below = grid.first_rows[skip:]
    filled = ([row[at] for row in below if at < len(row) and row[at].strip()] for at in range(len(headers)))
    return Preview(
        headers=[header[:MAX_CELL_LENGTH] for header in headers],
        samples=[[text[:LONGEST_QUOTE] for text in cells[:_SAMPLES]] for cells in filled],
        columns=named | {name: reading.position for name, reading in readings.items()},
        units={name: reading.unit for name, reading in readings.items() if reading.unit},
        faults=faults,
    )


def read_headers(
    headers: Sequence[str], units: Sequence[str], vocabulary: Vocabulary
) -> tuple[dict[str, Reading], list[Notice]]:
    """Return each field's column, and the errors of the fields whose column cannot be read.

    `units` is the table's row of units, or is empty.
    """
    candidates: dict[str, list[tuple[int, Match]]] = defaultdict(list)
    for position, header in enumerate(headers):
        if match := vocabulary.match(header):
            candidates[match.field.name].append((position, match))
    readings = {}
    message = "The table has no column of the name that it was mapped to."
    faults = [Notice("missing_column", name, message) for name in vocabulary.unmet(headers)]
    unitless = {}
    for name, found in candidates.items():
        try:
            position, match = _only(found, headers)
            readings[name] = _reading(
                position, headers[position], match, "".join(units[position : position + 1])
            )
        except InvalidInputError as error:
            faults += error.notices
            if faults[-1].code == "no_unit":
                unitless[name] = headers[position]
    if unitless:
        # The option is given once, so its one value must mend every column.
        option = mapping({**vocabulary.columns, **unitless})
        message = f"Or keep the headers, and use {option}, with each name ending in its column's unit."
        faults.append(Notice("no_unit", None, message))
    return readings, faults


def _only(found: list[tuple[int, Match]], headers: Sequence[str]) -> tuple[int, Match]:
    """Choose among columns that name one field, or refuse a tie.

    A field's own name wins over an alias, and a known unit over a remark in brackets.
    """
    field = found[0][1].field
    ranks = [
        (
            match.rank if isinstance(field, Text) or match.rank >= LAST_RESORT else min(match.rank, 1),
            not all(map(parse_unit, match.units)),
        )
        for _, match in found
    ]
    least = min(ranks)
    best = [pair for pair, rank in zip(found, ranks, strict=True) if rank == least]
    if len(best) > 1:
        listed = " and ".join(f'{position + 1} ("{headers[position]}")' for position, _ in best[:5])
        raise refusal("repeated", field.name, f"It is given more than once, in columns {listed}. Keep one.")
    return best[0]


def _reading(position: int, header: str, match: Match, below: str) -> Reading:
    field = match.field
    if not isinstance(field, Number):
        return Reading(position, header)
    stated = [unit for unit in (*match.units, below) if unit.strip()]
    if not stated:
        if match.is_cut:
            raise refusal(
                "no_unit", field.name, f'The name "{header}" was cut short, so its unit is unknown.'
            )
        if match.is_exact or field.unit == DIMENSIONLESS or field in (LATITUDE, LONGITUDE):
            return Reading(position, header, field.unit)
        remedy = f'Add the one that it is in, as in "{header} ({field.unit})".'
        raise refusal("no_unit", field.name, f'The column "{header}" names no unit. {remedy}')
    if hemispheres(field):
        # Beside a hemisphere, a plain "degrees" does not mean north.
        stated = [unit for unit in stated if hemisphere_in(unit) != ""] or stated
    factors = set()
    for unit in stated:
        if (factor := factor_for(unit, field)) is None:
            fault = "is not a known unit" if parse_unit(unit) is None else "measures something else"
            wanted = "It takes a plain number" if field.unit == DIMENSIONLESS else f"Give it in {field.unit}"
            message = f'In the column "{header}", {quoted(unit)} {fault}. {wanted}.'
            if not parse_unit(unit):
                option = how_to_set("columns", f"{field.name}(UNIT)={as_option(header)}")
                message += f" Or state its unit, with any scale: {option}."
            raise refusal("unknown_unit", field.name, message)
        factors.add(factor)
    if len(factors) > 1:
        raise refusal("unknown_unit", field.name, f'The column "{header}" is in both {" and ".join(stated)}.')
    return Reading(position, header, re.sub(r"^10(?=[2-9])", "10^", stated[0]), factors.pop())


def _header_row(grids: Iterable[Grid], vocabulary: Vocabulary, needed: set[str]) -> tuple[Grid, int]:
    best: tuple[tuple[int, ...], Grid, int] | None = None
    complete: list[Grid] = []
    for grid in grids:
        for index, row in enumerate(grid.first_rows):
            filled = [text for text in row[: MAX_COLUMNS + 1] if text.strip()]
            if grid.is_split_at_spaces and any(re.search("[,;\t|]", text) for text in filled):
                continue
            texts = [text for text in filled if not _NUMERIC.fullmatch(text[:40])]
            matches = map(vocabulary.beside(texts).match, texts)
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


def _units_row(grid: Grid, index: int, vocabulary: Vocabulary) -> tuple[list[str], int]:
    """Return the units that stand below or above the header, and how many rows precede the data."""
    matches = enumerate(map(vocabulary.match, _trimmed(grid.first_rows[index])))
    fields = {at: match.field for at, match in matches if match and isinstance(match.field, Number)}

    def filled(row: list[str]) -> dict[int, str]:
        return {at: row[at].strip() for at in fields if at < len(row) and row[at].strip()}

    below = next((at for at in range(index + 1, len(grid.first_rows)) if _trimmed(grid.first_rows[at])), None)
    if below and _are_units(filled(grid.first_rows[below]).values()):
        return [_bare(text) for text in grid.first_rows[below]], below + 1
    # Above the header stand titles too, so there only a unit of its column's own kind counts.
    above = filled(grid.first_rows[index - 1]) if index else {}
    units = {at: _bare(text) for at, text in above.items() if is_unit_of(text[:40], fields[at])}
    return [units.get(at, "") for at in range(max(units, default=-1) + 1)], index + 1


def _are_units(texts: Collection[str]) -> bool:
    """Return whether these cells of numeric columns hold no number, and at least one unit."""
    if any(_NUMERIC.fullmatch(text[:40]) and text != "1" for text in texts):
        return False
    units = (parse_unit(text[:40]) for text in texts)
    return any(unit and unit.powers for unit in units) or any(
        text[0] + text[-1] in ("()", "[]") for text in texts
    )


def _bare(unit: str) -> str:
    """Strip the brackets from a unit. A lone dash states no unit, so it becomes empty."""
    return unit.strip("()[] -\u2013\u2014")


def _with_units(headers: list[str], units: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    """Move each unit into its header, unless that names one, since an answer has no row of units."""
    merged = list(headers)
    for position, (header, unit) in enumerate(zip(headers, units, strict=False)):
        match = vocabulary.match(header)
        lacks_one = isinstance(match.field, Number) and not match.units if match else unit not in header
        if unit and lacks_one:
            merged[position] = f"{header} ({unit})"
    return merged
