"""A column of cells as a field's values. A cell that cannot be read refuses its row."""

import numpy as np
import polars as pl

from runout.core.arrays import Array, Mask
from runout.core.fields import SITE_ID_MAX_LENGTH, Choice, Number
from runout.core.findings import Findings
from runout.tables import numbers
from runout.tables.headers import is_fraction, squash
from runout.tables.layout import Reading
from runout.tables.options import Decimal, how_to_set

_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totale|合计|总计|平均值?)\s*:?\s*$"
# Records of events seldom spell out no and yes.
_EVENTS = {"0": 0.0, "0.0": 0.0, "false": 0.0, "1": 1.0, "1.0": 1.0, "true": 1.0}


def mask(flags: pl.Series) -> Mask:
    """A boolean column as an array, with null as false."""
    return flags.fill_null(False).to_numpy()


def read_numbers(
    field: Number,
    reading: Reading,
    cells: pl.Series,
    typed: pl.Series | None,
    decimal: Decimal | None,
    bare_point: bool,
    findings: Findings,
) -> pl.Series:
    """In the column's own unit. `typed` are the cells that the file itself holds as numbers."""
    if typed is None:
        values = numbers.parse(cells, decimal, bare_point=bare_point)
    else:
        text = cells.set(typed.is_not_null(), None)
        values = typed.fill_null(numbers.parse(text, decimal, bare_point=bare_point))
    if is_fraction(field) and (in_percent := cells.str.ends_with("%")).any():
        percent = numbers.parse(cells.str.strip_suffix("%"), decimal, bare_point=bare_point)
        values = (percent / (100 * reading.factor)).zip_with(in_percent.fill_null(False), values)
    if values.is_finite().sum() == len(cells) - cells.null_count():
        return values
    values = values.set(~values.is_finite().fill_null(True), None)
    unread = mask(values.is_null() & ~_is_empty(cells, field.required))
    if decimal is None:
        doubtful = unread & mask(numbers.is_ambiguous(cells))
        message = "{} could have a decimal mark or a thousands mark, and the file does not show which. "
        remedy = f"Use {how_to_set('decimal', 'point')} or comma."
        findings.refuse(doubtful, "unreadable", field.name, message + remedy)
        unread = unread & ~doubtful
    findings.refuse(unread, "unreadable", field.name, "{} is not a number.")
    return values


def label_code(field: Choice, text: str) -> float:
    """The code of a label in any case or spacing, or NaN."""
    codes = {squash(label): field.code(label) for label in field.labels}
    return codes.get(squash(text), np.nan)


def read_choices(field: Choice, cells: pl.Series, findings: Findings) -> Array:
    """The labels' codes."""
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


def check_ids(name: str, cells: pl.Series, findings: Findings) -> None:
    """The limits of a single request's id."""
    if (cells.str.len_bytes() > SITE_ID_MAX_LENGTH).any():
        message = f"{{}} has more than {SITE_ID_MAX_LENGTH} characters."
        findings.refuse(mask(cells.str.len_chars() > SITE_ID_MAX_LENGTH), "unreadable", name, message)
    findings.refuse(
        mask(cells.str.contains("\0", literal=True)), "unreadable", name, "It holds a NUL character."
    )


def refuse_totals(labels: pl.Series, findings: Findings) -> None:
    """A row of sums would pass for one very large site."""
    message = "It is labelled as a total or an average. Remove it, or rename it if it is a site."
    findings.refuse(mask(labels.str.contains(_TOTAL)), "total_row", None, message)


def _is_empty(cells: pl.Series, required: bool) -> pl.Series:
    """Where a value is required, "n/a" is quoted back like any other word."""
    text = cells.str.strip_chars().fill_null("")
    return text == "" if required else text.str.to_lowercase().is_in(numbers.NO_VALUE)
