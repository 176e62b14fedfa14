"""Converts columns of cells to a field's values. A cell that cannot be read refuses its row.

Only numbers such as `1,234` and `1.234` can be read in two ways. Those follow the file's `Convention`.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.core.errors import refusal, rounded
from runout.core.fields import SITE_ID, SITE_ID_MAX_LENGTH, Array, Choice, Input, Mask, Number
from runout.core.findings import Findings
from runout.tables.grid import as_numbers, as_text, cell, number
from runout.tables.names import squash
from runout.tables.options import MAX_VALUE_LENGTH, Decimal, Reading, Text, how_to_set, quoted
from runout.tables.positions import read_degrees
from runout.tables.units import hemispheres, is_fraction

_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_GAP = "[ '\u2019\u00a0\u202f\u2009]"
# As R, pandas and people mark a value that they do not have.
NO_VALUE = ("", "-", "--", "\u2013", "\u2014", "na", "n/a", "n.a.", "nan", "null", "none", "#n/a")

# Inventories of events seldom spell out no and yes.
_EVENTS = {"0": 0.0, "0.0": 0.0, "false": 0.0, "n": 0.0, "1": 1.0, "1.0": 1.0, "true": 1.0, "y": 1.0}


def _pattern(decimal: str, thousands: str) -> str:
    """Return the pattern of a number with digits in groups of three, or in India's groups of two."""
    grouped = (rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+" for mark in (thousands, _GAP))
    whole = "|".join([*grouped, rf"[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}", "[0-9]*"])
    return rf"^[+-]?(?:{whole})(?:{decimal}[0-9]*)?{_EXPONENT}$"


_PATTERNS: dict[Decimal, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


@dataclass(frozen=True)
class Convention:
    """The way in which a file writes its numbers.

    Attributes:
        shown: The decimal marks that some cell of the file proves to be in use.
        points_by_default: Whether `1.234` has a decimal point when no cell shows the mark, as is the case
            in a file that separates its cells with commas.
    """

    shown: frozenset[Decimal] = frozenset()
    points_by_default: bool = True

    @property
    def decimal(self) -> Decimal | None:
        """The file's decimal mark, or None if it shows neither mark or both."""
        return next(iter(self.shown)) if len(self.shown) == 1 else None

    def parse(self, cells: pl.Series) -> pl.Series:
        """Return the cells as floats, with null where a cell is not a number or is ambiguous."""
        values = self.parse_simple(cells)
        if values.null_count() > cells.null_count():
            rest = (values.is_null() & cells.is_not_null()).arg_true()
            values = values.scatter(rest, self._parse_marked(cells.gather(rest)))
        return values if self.decimal else values.set(self.in_doubt(cells), None)

    def parse_simple(self, cells: pl.Series) -> pl.Series:
        """Return the cells as floats, with null where one has any mark but the file's decimal mark."""
        if self.decimal == "comma":
            # A point left in the cell would be read as a decimal one.
            cells = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        return cells.cast(pl.Float64, strict=False)

    def in_doubt(self, cells: pl.Series) -> pl.Series:
        """Return whether each cell's only mark could be a decimal mark or a thousands mark."""
        marks = "," if self.points_by_default else "[.,]"
        doubtful = _plain(cells).str.contains(rf"^[+-]?[1-9][0-9]{{0,2}}{marks}[0-9]{{3}}%?$")
        return doubtful.fill_null(False) & (self.decimal is None)

    def _parse_marked(self, cells: pl.Series) -> pl.Series:
        """Parse cells by the file's decimal mark, or by the other if only that fits."""
        text, is_comma = _plain(cells), self.decimal == "comma"
        values = _with_mark(text, "comma" if is_comma else "point")
        if values.has_nulls():
            values = values.fill_null(_with_mark(text, "point" if is_comma else "comma"))
        return values


def marks_shown(columns: Iterable[pl.Series], known: frozenset[Decimal] = frozenset()) -> frozenset[Decimal]:
    """Return the `known` decimal marks, and any other that these cells prove to be in use."""
    cells = pl.concat([pl.Series(dtype=pl.String), *columns])
    if cells.null_count() == len(cells):
        return known
    # A few cells nearly always show one mark, and only a cell with the other character can add to that.
    known = known or _marks(cells.gather_every(len(cells) // 100 + 1))
    if len(known) == 1:
        [mark] = known
        other = "," if mark == "point" else "."
        # One search of all the text is three times as fast as one of each cell.
        if other not in cells.str.join().item():
            return known
        cells = cells.filter(cells.str.contains(other, literal=True))
        cells = cells.filter(~cells.str.contains(_PATTERNS[mark]))
    return known | _marks(cells) if len(known) < 2 else known


def _marks(cells: pl.Series) -> frozenset[Decimal]:
    text = cells.str.strip_chars(" \t%")
    point, comma = (text.str.contains(pattern) for pattern in _PATTERNS.values())
    alone = ((point & ~comma & (text != ".")).any(), (comma & ~point & (text != ",")).any())
    return frozenset(mark for mark, found in zip(_PATTERNS, alone, strict=True) if found)


def _plain(cells: pl.Series) -> pl.Series:
    """Replace full-width forms and the minus sign. Unicode's normalisation would turn 10² into 102."""
    text = cells.str.strip_chars()
    if text.str.contains("[\u2212\uff0b-\uff19]").any():
        wide = [chr(code) for code in range(0xFF0B, 0xFF1A)]
        return text.str.replace_many([*wide, "\u2212"], [*"+,-./0123456789", "-"])
    return text


def _with_mark(text: pl.Series, decimal: Decimal) -> pl.Series:
    marks = dict.fromkeys(_GAP[1:-1], "") | ({",": ""} if decimal == "point" else {".": "", ",": "."})
    values = text.str.replace_many(marks).cast(pl.Float64, strict=False)
    return values.set(~text.str.contains(_PATTERNS[decimal]).fill_null(False), None)


def mask(flags: pl.Series) -> Mask:
    """Return a boolean column as an array, with null as false."""
    return (flags.fill_null(False) if flags.has_nulls() else flags).to_numpy()


def read_numbers(
    field: Number,
    reading: Reading,
    block: pl.DataFrame,
    convention: Convention,
    findings: Findings,
) -> pl.Series:
    """Return a field's numbers in the column's own unit, and refuse the rows that cannot be read."""
    cells, typed = block[cell(reading.position)], block.get_column(number(reading.position), default=None)
    if cells.dtype.is_numeric():
        typed = as_numbers(cells)
        # Only a fault, or a position that may be in minutes and seconds, needs the cells as text.
        if _all_finite(typed, cells) and not (hemispheres(field) and reading.unit != field.unit):
            return typed
    cells = as_text(cells)
    if typed is None:
        values = convention.parse(cells)
    elif typed.null_count() == cells.null_count():
        values = typed
    else:
        values = typed.fill_null(convention.parse(cells.set(typed.is_not_null(), None)))
    if is_fraction(field) and (in_percent := cells.str.ends_with("%")).any():
        percent = convention.parse(cells.str.strip_suffix("%").str.strip_chars())
        values = (percent / (100 * reading.factor)).zip_with(in_percent.fill_null(False), values)
    if hemispheres(field):
        values = _with_degrees(field, reading, cells, values, findings)
    if _all_finite(values, cells):
        return values
    values = values.set(~values.is_finite().fill_null(True), None)
    unread = mask(values.is_null() & ~_is_empty(cells, field.required))
    if convention.decimal is None:
        doubtful = unread & mask(convention.in_doubt(cells))
        message = "{} could have a decimal mark or a thousands mark, and the file does not show which. "
        remedy = f"Use {how_to_set('decimal', 'point')} or comma."
        findings.refuse(doubtful, "unreadable", field.name, message + remedy)
        unread = unread & ~doubtful
    wanted = "a number"
    if sides := hemispheres(field):
        wanted += f", nor degrees, minutes and seconds such as 31°49'48\"{sides[reading.factor < 0]}"
    findings.refuse(unread, "unreadable", field.name, f"{{}} is not {wanted}.")
    return values


def _all_finite(values: pl.Series, cells: pl.Series) -> bool:
    """Return whether every cell that is filled gave a finite number."""
    return bool(np.count_nonzero(np.isfinite(values.to_numpy())) == len(cells) - cells.null_count())


def _with_degrees(
    field: Number, reading: Reading, cells: pl.Series, values: pl.Series, findings: Findings
) -> pl.Series:
    """Add to a position's plain numbers those cells that have minutes or a hemisphere."""
    if "dm" in squash(reading.unit or ""):
        message = "{} could be decimal degrees, or minutes and seconds with no marks. Write it as 31°49'48\"."
        findings.refuse(mask(values % 1 != 0), "unreadable", field.name, message)
    rest = (values.is_null() & cells.is_not_null()).arg_true()
    if len(rest):
        read = read_degrees(field, cells.gather(rest), reading.factor)
        values = values.clone().scatter(rest, read)
    if reading.factor < 0:
        message = f"{{}} has a minus under a header that says {hemispheres(field)[1]}. Keep one of the two."
        findings.refuse(mask(values < 0), "unreadable", field.name, message)
    return values


def converted(values: Array, factor: float) -> Array:
    """Return the values multiplied by a unit's factor.

    A factor below 1 is applied as a division: dividing by 1000 gives the very number that a file in the
    field's unit would hold, and multiplying by 0.001 may not.
    """
    if factor == 1:
        return values
    with np.errstate(over="ignore"):
        return values * factor if factor > 1 else values / rounded(1 / factor, 14)


def fixed_value(field: Input, given: float | str) -> float:
    """Read a value that is given for every row as a cell would be read, and check its limits."""
    if len(str(given)) > MAX_VALUE_LENGTH:
        message = f"{quoted(str(given))} has more than {MAX_VALUE_LENGTH} characters."
        raise refusal("invalid", field.name, message)
    cells = pl.Series([str(given)])
    if isinstance(field, Choice):
        value = float(read_choices(field, cells, Findings(1))[0])
    else:
        value = float(Convention().parse(cells).to_numpy()[0])
        if np.isnan(value) and hemispheres(field):
            value = float(read_degrees(field, cells, 1).to_numpy()[0])
    if not field.bounds[0] <= value <= field.bounds[1]:
        raise refusal("impossible", field.name, f'"{given}" is not possible: it must be {field.limits}.')
    return value


def read_choices(field: Choice, cells: pl.Series, findings: Findings) -> Array:
    """Return the code of each cell's label, or NaN, and refuse the rows with an unknown label."""
    if (exact := cells.cast(pl.Enum(field.labels), strict=False)).null_count() == cells.null_count():
        return exact.to_physical().to_numpy().astype(np.float64)
    codes = {squash(label): field.code(label) for label in field.labels}
    spellings = cells.drop_nulls().unique().to_list()
    known = {text: codes[key] for text in spellings if (key := squash(text)) in codes}
    if field.labels == ("no", "yes"):
        # Unsquashed, or -1 would read as yes.
        known |= {text: _EVENTS[key] for text in spellings if (key := text.strip().lower()) in _EVENTS}
    values = cells.replace_strict(known, default=None, return_dtype=pl.Float64)
    if len(known) < len(spellings):
        unread = mask(values.is_null() & ~_is_empty(cells, field.required))
        findings.refuse(unread, "unreadable", field.name, f"{{}} is not {field.limits}.")
    return values.cast(pl.Float64).to_numpy()


def read_text(field: Text, cells: pl.Series) -> pl.Series:
    """Return the cells unchanged, except that a site's id loses the spaces around it."""
    if field.name != SITE_ID:
        return cells
    ids = cells.str.strip_chars()
    return ids.set(blank, None) if (blank := ids == "").any() else ids


def check_text(field: Text, cells: pl.Series, findings: Findings) -> None:
    """Refuse the rows that lack a required text, or whose site id a single request would refuse."""
    name = field.name
    if field.required:
        findings.refuse(mask(_is_empty(cells, required=True)), "missing", name, "A value is required.")
    if name != SITE_ID:
        return
    if (cells.str.len_bytes() > SITE_ID_MAX_LENGTH).any():
        message = f"{{}} has more than {SITE_ID_MAX_LENGTH} characters."
        findings.refuse(mask(cells.str.len_chars() > SITE_ID_MAX_LENGTH), "unreadable", name, message)
    findings.refuse(
        mask(cells.str.contains("\0", literal=True)), "unreadable", name, "It holds a NUL character."
    )


def _is_empty(cells: pl.Series, required: bool) -> pl.Series:
    """Return whether each cell has no value. In a required column, "n/a" is a word like any other."""
    text = cells.str.strip_chars().fill_null("")
    return text == "" if required else text.str.to_lowercase().is_in(NO_VALUE)
