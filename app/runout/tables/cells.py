"""A column of cells as a field's values. A cell that cannot be read refuses its row."""

import numpy as np
import polars as pl

from runout.core.arrays import Array, Mask
from runout.core.fields import SITE_ID, SITE_ID_MAX_LENGTH, Choice, Input, Number
from runout.core.findings import Findings
from runout.core.rounding import rounded
from runout.tables.grid import cell, number
from runout.tables.layout import Reading
from runout.tables.names import squash
from runout.tables.numbers import NO_VALUE, Convention
from runout.tables.options import MAX_VALUE_LENGTH, Text, how_to_set, quoted, refusal
from runout.tables.positions import read_degrees
from runout.tables.units import hemispheres, is_fraction

# Records of events seldom spell out no and yes.
_EVENTS = {"0": 0.0, "0.0": 0.0, "false": 0.0, "1": 1.0, "1.0": 1.0, "true": 1.0}


def mask(flags: pl.Series) -> Mask:
    """A boolean column as an array, with null as false."""
    return (flags.fill_null(False) if flags.has_nulls() else flags).to_numpy()


def read_numbers(
    field: Number,
    reading: Reading,
    block: pl.DataFrame,
    convention: Convention,
    findings: Findings,
) -> pl.Series:
    """In the column's own unit."""
    cells, typed = block[cell(reading.position)], block.get_column(number(reading.position), default=None)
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
    if np.count_nonzero(np.isfinite(values.to_numpy())) == len(cells) - cells.null_count():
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


def _with_degrees(
    field: Number, reading: Reading, cells: pl.Series, values: pl.Series, findings: Findings
) -> pl.Series:
    """A position's plain numbers, and those cells that have minutes or a hemisphere."""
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
    """Dividing by 1000 gives the very number that a clean file holds; multiplying by 0.001 may not."""
    if factor == 1:
        return values
    with np.errstate(over="ignore"):
        return values * factor if factor > 1 else values / rounded(1 / factor, 14)


def fixed_value(field: Input, given: float | str) -> float:
    """A value for every row, read as a cell would be."""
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
    """The labels' codes."""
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
    """The cells as they stand. Only a site's id loses the spaces around it, which nobody can see."""
    if field.name != SITE_ID:
        return cells
    ids = cells.str.strip_chars()
    return ids.set(blank, None) if (blank := ids == "").any() else ids


def check_text(field: Text, cells: pl.Series, findings: Findings) -> None:
    """A site's id has the limits that it has in a single request."""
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
    """Where a value is required, "n/a" is quoted back like any other word."""
    text = cells.str.strip_chars().fill_null("")
    return text == "" if required else text.str.to_lowercase().is_in(NO_VALUE)
