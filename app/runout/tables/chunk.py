"""Some rows of a table, and their errors and warnings in words."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.core.arrays import Columns, Mask
from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import Number
from runout.core.findings import Finding, Findings
from runout.tables.grid import ROW, cell
from runout.tables.layout import Reading
from runout.tables.options import LONGEST_QUOTE, quoted
from runout.tables.units import is_fraction

# An error with one of these codes is about the cell itself, and quotes it where its message has {}.
_ABOUT_THE_CELL = ("impossible", "unreadable")
_MOST_FAULTS = 10
_MOST_FAULTS_IN_A_ROW = 5


@dataclass(frozen=True)
class Chunk:
    """Rows that are not empty.

    Attributes:
        cells: `row`, as a spreadsheet numbers it, and the user's columns as text: `cell:0`, `cell:1` and so
            on. `number:0` and the like hold those cells that are numbers, in the user's unit.
        columns: An array for each Number or Choice that is given, in the field's unit, and NaN where empty.
        texts: A column for each Text field that is given.
        findings: The rows that could not be read. Pass it on to `score` or `prepare`, which check limits.
        numbers: The Number fields that are read from a column, by name.
    """

    cells: pl.DataFrame
    columns: Columns
    texts: Mapping[str, pl.Series]
    findings: Findings
    readings: Mapping[str, Reading]
    numbers: Mapping[str, Number]

    def __len__(self) -> int:
        return self.cells.height

    def errors(self) -> pl.Series:
        """Each row's errors so far, or null. Only the first few are spelt out: a row may have hundreds."""
        return joined(len(self), self._worded())

    def _worded(self) -> Iterator[tuple[Finding, pl.Series]]:
        counts = np.zeros(len(self), np.intp)
        for finding in self.findings.errors:
            counts[finding.rows] += 1
            shown = _at(finding, counts[finding.rows] <= _MOST_FAULTS_IN_A_ROW)
            if len(shown.rows):
                yield shown, self._sentences(shown)
        if len(rows := np.flatnonzero(counts > _MOST_FAULTS_IN_A_ROW)):
            more = Finding("more", None, "Further errors in this row: {}.", rows, None, 0)
            left = pl.lit(pl.Series(counts[rows] - _MOST_FAULTS_IN_A_ROW))
            yield more, pl.select(pl.concat_str(_filled(more.message, left))).to_series()

    def first_errors(self) -> list[Notice]:
        """The errors of the first few refused rows, in the order of the rows."""
        found = [
            (row, Notice(finding.code, finding.field, sentence))
            for finding in self.findings.errors
            for row, sentence in zip(
                finding.rows, self._sentences(_at(finding, slice(_MOST_FAULTS))), strict=False
            )
        ]
        return [notice for _, notice in sorted(found, key=lambda pair: pair[0])[:_MOST_FAULTS]]

    def raise_errors(self) -> None:
        """For a table that is of no use unless every row is sound."""
        if notices := self.first_errors():
            raise InvalidInputError(" ".join(notice.message for notice in notices), notices)

    def _sentences(self, finding: Finding) -> pl.Series:
        reading = self.readings.get(finding.field or "")
        rows = self.cells.select(ROW, typed=cell(reading.position if reading else 0))[finding.rows]
        if reading:
            place = f", column {quoted(reading.header)}: "
            if field := self.numbers.get(finding.field or ""):
                limits = _limits(field, reading, rows["typed"])
                finding = replace(finding, message=finding.message.replace(field.limits, limits))
        else:
            place = f", {finding.field}: " if finding.field else ": "
        if reading and finding.code in _ABOUT_THE_CELL:
            message = _filled(finding.message, _quoted(pl.col("typed")))
        elif reading and finding.code == "missing":
            message = [pl.lit(f"The cell is empty. {finding.message}")]
        else:
            message = _message(finding)
        return rows.select(pl.concat_str(pl.lit("Row "), ROW, pl.lit(place), *message)).to_series()


def _at(finding: Finding, kept: Mask | slice) -> Finding:
    """The finding for some of its rows."""
    values = None if finding.values is None else finding.values[kept]
    return replace(finding, rows=finding.rows[kept], values=values)


def _limits(field: Number, reading: Reading, cells: pl.Series) -> str:
    """A field's limits in its column's unit, which is the one that the user will correct the cell in."""
    if reading.unit and 0 < reading.factor != 1:
        least, most = field.minimum / reading.factor, field.maximum / reading.factor
        # After a number, a unit such as 10^4 m3 would read as more digits.
        unit = f"(in units of {reading.unit})" if reading.unit[0].isdigit() else reading.unit
        return replace(field, minimum=least, maximum=most, unit=unit).limits
    if is_fraction(field) and cells.str.ends_with("%").any():
        return f"{field.limits}, which is {100 * field.maximum:g}%"
    return field.limits


def in_words(findings: Iterable[Finding], size: int, *, with_fields: bool = False) -> pl.Series:
    """Each row's findings as one text, or null. An error needs its field's name before it."""

    def sentences(finding: Finding) -> pl.Series:
        lead = f"{finding.field}: " if with_fields and finding.field else ""
        return pl.select(pl.concat_str(pl.lit(lead), *_message(finding))).to_series()

    return joined(size, ((finding, sentences(finding)) for finding in findings))


def joined(size: int, worded: Iterable[tuple[Finding, pl.Series]]) -> pl.Series:
    """A finding comes with a sentence for each of its rows, or one for all."""
    columns: list[pl.Series] = []
    for finding, sentences in worded:
        if len(finding.rows):
            source = np.full(size, len(sentences), dtype=np.uint32)
            source[finding.rows] = np.arange(len(sentences))
            columns.append(sentences.extend_constant(None, 1).gather(source).alias(str(len(columns))))
    if len(columns) < 2:
        return columns[0] if columns else pl.repeat(None, size, dtype=pl.String, eager=True)
    text = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)
    return pl.DataFrame(columns).select(text).to_series().replace("", None)


def _message(finding: Finding) -> list[pl.Expr]:
    if finding.values is None:
        return [pl.lit(finding.message)]
    rounded = pl.lit(pl.Series(finding.values)).round_sig_figs(finding.digits)
    return _filled(finding.message, rounded.cast(pl.String).str.strip_suffix(".0").fill_null("nan"))


def _filled(message: str, value: pl.Expr) -> list[pl.Expr]:
    before, gap, after = message.partition("{}")
    return [pl.lit(before), value, pl.lit(after)] if gap else [pl.lit(message)]


def _quoted(typed: pl.Expr) -> pl.Expr:
    text = typed.fill_null("")
    end = pl.when(text.str.len_chars() > LONGEST_QUOTE).then(pl.lit('..."')).otherwise(pl.lit('"'))
    return pl.concat_str(pl.lit('"'), text.str.slice(0, LONGEST_QUOTE), end)
