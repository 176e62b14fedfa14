"""Some rows of a table, and their errors and warnings in words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.core.arrays import Columns
from runout.core.errors import InvalidInputError, Notice
from runout.core.findings import Finding, Findings
from runout.tables.grid import ROW, cell
from runout.tables.layout import Reading

# An error with one of these codes is about the cell itself, and quotes it where its message has {}.
_ABOUT_THE_CELL = ("impossible", "unreadable")
_LONGEST_QUOTE = 60
_MOST_FAULTS = 10


@dataclass(frozen=True)
class Chunk:
    """Rows that are not empty.

    Attributes:
        cells: `row`, as a spreadsheet numbers it, and the user's columns as text: `cell:0`, `cell:1` and so
            on. `number:0` and the like hold those cells that are numbers, in the user's unit.
        columns: An array for each Number or Choice that is given, in the field's unit, and NaN where empty.
        texts: A column for each Text field that is given.
        findings: The rows that could not be read. Pass it on to `score` or `prepare`, which check limits.
    """

    cells: pl.DataFrame
    columns: Columns
    texts: Mapping[str, pl.Series]
    findings: Findings
    readings: Mapping[str, Reading]

    def __len__(self) -> int:
        return self.cells.height

    def errors(self) -> pl.Series:
        """Each row's errors so far, or null."""
        return joined(len(self), ((f, self._sentences(f)) for f in self.findings.errors))

    def first_errors(self) -> list[Notice]:
        """The errors of the first few refused rows, in the order of the rows."""
        found = [
            (row, Notice(finding.code, finding.field, sentence))
            for finding in self.findings.errors
            for row, sentence in zip(finding.rows[:_MOST_FAULTS], self._sentences(finding), strict=False)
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
            place = f', column "{reading.header.strip()}": '
        else:
            place = f", {finding.field}: " if finding.field else ": "
        if reading and finding.code in _ABOUT_THE_CELL:
            message = _filled(finding.message, _quoted(pl.col("typed")))
        elif reading and finding.code == "missing":
            message = [pl.lit(f"The cell is empty. {finding.message}")]
        else:
            message = _message(finding)
        return rows.select(pl.concat_str(pl.lit("Row "), ROW, pl.lit(place), *message)).to_series()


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
    end = pl.when(text.str.len_chars() > _LONGEST_QUOTE).then(pl.lit('..."')).otherwise(pl.lit('"'))
    return pl.concat_str(pl.lit('"'), text.str.slice(0, _LONGEST_QUOTE), end)
