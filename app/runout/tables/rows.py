"""The rows of a table: which of them are data, which are malformed, and how their errors are worded.

A `Chunk` holds rows that have been read, with what is needed to quote a faulty cell back to its author.
"""

import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import polars as pl

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Columns, Mask, Number, some
from runout.core.findings import Finding, Findings
from runout.tables.cells import mask
from runout.tables.delimited import occurrences
from runout.tables.grid import COUNT, ROW, all_start_within, as_text, cell, check_size, number, repeated
from runout.tables.headers import Heading
from runout.tables.names import squash
from runout.tables.options import LONGEST_QUOTE, MAX_SHEET_ROWS, Reading, is_expected, quoted
from runout.tables.units import is_fraction

_MOST_WORDY_ROWS = 100
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totale|合计|总计|平均值?)\s*:?\s*$"
_AXIS = "(gps)?(lat|latitude|lon|lng|long|longitude)"
_HEMISPHERE_HEADER = re.compile(f"({_AXIS})?(ns|ew|hem|hemi|hemisphere)|{_AXIS}(ref|dir|direction)")
_MINUTES_HEADER = re.compile(f"{_AXIS}(m|min|mins|minutes?)|min|minutes")


# An error with one of these codes is about the cell itself, and quotes it where its message has {}.
_ABOUT_THE_CELL = ("impossible", "unreadable", "unknown_site")
_MOST_FAULTS = 10
_MOST_FAULTS_IN_A_ROW = 5


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table, without the empty ones, read as fields.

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
        """Return each row's errors as one text, or null. Only the first few of a row are spelt out."""
        return _joined(len(self), self._worded())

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
        """Return the errors of the first few refused rows, in the order of the rows."""
        found = [
            (row, Notice(finding.code, finding.field, sentence))
            for finding in self.findings.errors
            for row, sentence in zip(
                finding.rows, self._sentences(_at(finding, slice(_MOST_FAULTS))), strict=False
            )
        ]
        return [notice for _, notice in sorted(found, key=lambda pair: pair[0])[:_MOST_FAULTS]]

    def raise_errors(self) -> None:
        """Refuse the whole table if any row has an error."""
        if notices := self.first_errors():
            raise InvalidInputError(" ".join(notice.message for notice in notices), notices)

    def _sentences(self, finding: Finding) -> pl.Series:
        reading = self.readings.get(finding.field or "")
        rows = self.cells.select(ROW, typed=cell(reading.position if reading else 0))[finding.rows]
        rows = rows.with_columns(as_text(rows["typed"]))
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
    """Return the finding for only some of its rows."""
    values = None if finding.values is None else finding.values[kept]
    return replace(finding, rows=finding.rows[kept], values=values)


def _limits(field: Number, reading: Reading, cells: pl.Series) -> str:
    """Word a field's limits in its column's unit, in which the user will correct the cell."""
    if reading.unit and 0 < reading.factor != 1:
        least, most = field.minimum / reading.factor, field.maximum / reading.factor
        # After a number, a unit such as 10^4 m3 would read as more digits.
        unit = f"(in units of {reading.unit})" if reading.unit[0].isdigit() else reading.unit
        return replace(field, minimum=least, maximum=most, unit=unit).limits
    if is_fraction(field) and cells.str.ends_with("%").any():
        return f"{field.limits}, which is {100 * field.maximum:g}%"
    return field.limits


def in_words(findings: Iterable[Finding], size: int, *, with_fields: bool = False) -> pl.Series:
    """Return each row's findings as one text, or null. `with_fields` puts the field's name first."""

    def sentences(finding: Finding) -> pl.Series:
        lead = f"{finding.field}: " if with_fields and finding.field else ""
        return pl.select(pl.concat_str(pl.lit(lead), *_message(finding))).to_series()

    return _joined(size, ((finding, sentences(finding)) for finding in findings))


def _joined(size: int, worded: Iterable[tuple[Finding, pl.Series]]) -> pl.Series:
    """Join each row's sentences. A finding comes with one sentence for each of its rows, or one for all."""
    # A table has many kinds of finding, but a row has few. So the rows' first sentences make one column,
    # their second sentences another, and so on. These hold positions in `texts`, which begins with a null.
    texts, counts = repeated(None, 1), np.zeros(size, np.intp)
    placed = []
    for finding, sentences in worded:
        placed.append((counts[finding.rows], finding.rows, len(texts) + np.arange(len(sentences))))
        counts[finding.rows] += 1
        texts.append(sentences)
    if not counts.any():
        return repeated(None, size)
    sources = np.zeros((counts.max(), size), np.uint32)
    for ranks, rows, positions in placed:
        sources[ranks, rows] = positions
    texts = texts.rechunk()
    columns = pl.DataFrame({str(rank): texts[pl.Series(source)] for rank, source in enumerate(sources)})
    if columns.width == 1:
        return columns.to_series()
    text = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)
    return columns.select(text).to_series().replace("", None)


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


def filled_blocks(heading: Heading, max_rows: int | None) -> Generator[pl.DataFrame, None, None]:
    """Yield the blocks without their empty rows. Refuse a table with no rows, or with too many."""
    width, count = len(heading.headers), 0
    texts = pl.col([cell(position) for position in range(width + 1)])
    for block in heading.grid.blocks(heading.skip, width):
        last_row = block[ROW][-1]
        # Only a row whose first cell is blank needs a closer look.
        if heading.grid.is_typed_by_hand and (blank := _is_blank(block[cell(0)])).any():
            filled = block.filter(blank).select(pl.any_horizontal(texts.str.strip_chars() != ""))
            block = block.filter((~blank).scatter(blank.arg_true(), filled.to_series()))
        count += block.height
        # Empty rows cost time too, but a sheet's worth of them is what Excel can leave behind.
        check_size(max(count, last_row - MAX_SHEET_ROWS), last_row * width, max_rows)
        if block.height:
            yield block
    if not count:
        raise InvalidInputError("The table has a header, but no rows below it.")


def _is_blank(cells: pl.Series) -> pl.Series:
    if not cells.has_nulls() and all_start_within(cells, "!~"):
        return pl.Series(np.zeros(len(cells), np.bool_))
    return cells.str.strip_chars_start().fill_null("") == ""


def check_length(heading: Heading, file: IO[bytes], max_rows: int | None) -> None:
    """Refuse text with too many rows before any is scored. It is split only if it has that many lines."""
    if max_rows and heading.grid.is_text and file.seek(0, 2) > max_rows:
        file.seek(0)
        if sum(occurrences("\n", piece) for piece in iter(lambda: file.read(2**20), b"")) > max_rows:
            deque(filled_blocks(heading, max_rows), maxlen=0)


def check_one_table(heading: Heading, block: pl.DataFrame, numeric: Sequence[int]) -> None:
    """Refuse a second table that is laid out otherwise: its rows would be read by the first one's header."""
    texts = [cell(position) for position in range(len(heading.headers))]
    wordy = block.filter(pl.all_horizontal(pl.col(number(position)).is_null() for position in numeric))
    suspects = wordy.unique(texts, keep="first", maintain_order=True).head(_MOST_WORDY_ROWS)
    for row, *cells in suspects.select(ROW, pl.col(texts).fill_null("")).iter_rows():
        if heading.is_contradicted_by(cells):
            raise InvalidInputError(
                f"Row {row} gives other units or another order of columns than the header does. "
                "Send each table by itself, with its units in its header or just below it."
            )


def check_split_positions(
    heading: Heading, block: pl.DataFrame, columns: Columns, findings: Findings
) -> None:
    """Refuse a position whose minutes or hemisphere stand in another column, and so would be lost."""
    for name, negative in (
        (LATITUDE.name, "^(?i)\\s*s(outh)?\\s*$"),
        (LONGITUDE.name, "^(?i)\\s*w(est)?\\s*$"),
    ):
        if name not in heading.readings:
            continue
        for position, header in enumerate(heading.headers):
            cells, key = block[cell(position)], squash(header[:40])
            if _HEMISPHERE_HEADER.fullmatch(key):
                lost = mask(as_text(cells).str.contains(negative)) & (columns[name] > 0)
            elif position == heading.readings[name].position + 1 and _MINUTES_HEADER.fullmatch(key):
                lost = mask(cells.is_not_null()) & (columns[name] % 1 == 0)
            else:
                continue
            message = f"{{}} goes on in the column {quoted(header)}. Put it all in one, as in 33°24'S."
            findings.refuse(lost, "unreadable", name, message)


def check_shapes(heading: Heading, block: pl.DataFrame, findings: Findings) -> None:
    """Refuse rows that are totals, or whose cells may have slipped into the wrong columns."""
    grid, width = heading.grid, len(heading.headers)
    if grid.is_typed_by_hand:
        labels = heading.readings[SITE_ID].position if SITE_ID in heading.readings else 0
        message = "It is labelled as a total or an average. Remove it, or rename it if it is a site."
        findings.refuse(mask(block[cell(labels)].str.contains(_TOTAL)), "total_row", None, message)
    extra = block[cell(width)]
    beyond = mask(extra.str.strip_chars() != "") if extra.count() else np.zeros(block.height, dtype=np.bool_)
    if not grid.is_text:
        findings.refuse(beyond, "ragged", None, f"It has a cell beyond the header's {width} columns.")
        return
    counts = block[COUNT].to_numpy()
    lengths = [len(row) for row in grid.first_rows[heading.skip :] if any(row)]
    written = max(len(grid.first_rows[heading.skip - 1]), width)
    usual = max(written, min(lengths, default=0))
    last = heading.last_field
    if not (last and last.required):
        # In "A,2,5,1.6," a decimal comma has pushed a number into a last column that was left empty.
        if some(long := counts > usual):
            beyond = beyond | (long & mask(block[cell(width - 1)].is_not_null()))
        message = f"It has fewer cells than the header's {width}. Check that none is missing in between."
        if last and is_expected(last):
            # The missing cell would pass for an unknown value, with those before it in the wrong columns.
            findings.refuse(counts < width, "ragged", None, f"{message} Leave an unknown one empty.")
        else:
            findings.warn(counts < width, "short_row", None, message)
    message = (
        f"It has more cells than the header's {width}. "
        "Quote a cell that holds the separator, or give the extra column a header."
    )
    findings.refuse(beyond, "ragged", None, message)
