"""The one reader of tables: CSV and its kin, xlsx, or a JSON array, as any list of fields."""

import io
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from runout.core.arrays import Array, Columns
from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, Choice, Input, Number
from runout.core.findings import Findings
from runout.core.validation import check_limits
from runout.tables import cells, delimited, numbers, records
from runout.tables.chunk import Chunk
from runout.tables.grid import ROW, Grid, cell, number
from runout.tables.headers import squash
from runout.tables.heading import find_heading
from runout.tables.options import (
    MAX_CELL_LENGTH,
    MAX_SHEET_ROWS,
    Decimal,
    Field,
    ReadOptions,
    Text,
    how_to_set,
    refusal,
)
from runout.tables.positions import EASTING, NORTHING, Projection

# Bounds the memory that a model's work on one chunk takes.
ROWS_PER_CHUNK = 65_536
MAX_CELLS = 200_000_000


def read_table(
    source: bytes | Path | IO[bytes], fields: Iterable[Field], options: ReadOptions | None = None
) -> Chunk:
    """A whole table as one chunk, with each field's limits checked. `raise_errors` insists on every row."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return read_table(file, fields, options)
    return checked(Table(source, fields, options))


def checked(table: "Table") -> Chunk:
    """The same, for a caller that also wants the table's notes."""
    chunk = table.whole()
    chunk.findings.settle()
    for field in table.fields:
        if not isinstance(field, Text) and field.name in chunk.columns:
            check_limits(field, chunk.columns[field.name], chunk.findings)
    return chunk


class Table:
    """Making one reads the header, and refuses a file that lacks a column. Iterate once for its chunks.

    Attributes:
        headers: The user's own, in order.
        readings: The column of each field that has one.
        notes: What the user should know of the whole file, such as a conversion.
        dialect: How to write a CSV file like this one.
    """

    def __init__(
        self, source: bytes | IO[bytes], fields: Iterable[Field], options: ReadOptions | None = None
    ) -> None:
        self.fields, self._options = list(fields), options or ReadOptions()
        self._projection = Projection(self._options.crs) if self._options.crs else None
        if self._projection:
            self.fields = [f for f in self.fields if f not in (LATITUDE, LONGITUDE)]
            self.fields += self._projection.fields
        self._fixed = _fixed_values(self.fields, self._options)
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        heading = find_heading(_grids(file, self._options), self.fields, self._options)
        self._grid, self._skip = heading.grid, heading.skip
        self.headers, self.readings, self.sheet = heading.headers, heading.readings, heading.grid.sheet
        self._numeric = [f for f in self.fields if isinstance(f, Number) and f.name in self.readings]
        self._blocks = self._read_convention()
        self.notes = [*self._conversions(), *heading.notes, *self._unplaced()]

    def __iter__(self) -> Iterator[Chunk]:
        for block in self._blocks:
            yield from map(self._chunk, block.iter_slices(ROWS_PER_CHUNK))

    def whole(self) -> Chunk:
        """Every row at once."""
        return self._chunk(pl.concat(self._blocks, how="diagonal"))

    def _filled_blocks(self) -> Generator[pl.DataFrame, None, None]:
        """The rows that hold anything, within the limits."""
        most, width, count = self._options.max_rows, len(self.headers), 0
        texts = pl.col([cell(position) for position in range(width + 1)])
        for block in self._grid.blocks(self._skip, width):
            last_row = block[ROW][-1]
            if block.select(pl.any_horizontal(texts.str.len_bytes().max() > MAX_CELL_LENGTH)).item():
                long = block.filter(pl.any_horizontal(texts.str.len_chars() > MAX_CELL_LENGTH))
                for row in long[ROW].head(1):
                    raise TooLargeError(f"Row {row}: a cell may have at most {MAX_CELL_LENGTH:,} characters.")
            if block[cell(0)].has_nulls() or (block[cell(0)] < "!").any():
                block = block.filter(pl.any_horizontal(texts.str.strip_chars() != ""))
            count += block.height
            # Empty rows cost time too, but a sheet's worth of them is what Excel can leave behind.
            if most and (count > most or last_row > most + MAX_SHEET_ROWS):
                raise TooLargeError(
                    f"A table may have at most {most:,} rows (RUNOUT_MAX_ROWS). "
                    "Split it, or use runout predict, which has no limit."
                )
            if most and last_row * width > MAX_CELLS:
                raise TooLargeError(f"A table may have at most {MAX_CELLS:,} cells, empty ones included.")
            if block.height:
                yield block
        if not count:
            raise InvalidInputError("The table has a header, but no rows below it.")

    def _read_convention(self) -> Iterator[pl.DataFrame]:
        """Settle the decimal mark, from the first block that shows one. Returns all the blocks."""
        blocks = self._filled_blocks()
        first = next(blocks)
        shown = {self._options.decimal} if self._options.decimal else self._marks(first)
        rest: Iterator[pl.DataFrame] = chain([first], blocks)
        if not shown:
            with closing(blocks):
                shown = next(filter(None, map(self._marks, blocks)), set())
            rest = self._filled_blocks()
        self._decimal: Decimal | None = next(iter(shown)) if len(shown) == 1 else None
        separator = self._grid.dialect.separator
        # Whoever separates with commas writes decimal points, unless the file shows otherwise.
        self._bare_point = not shown and separator == "," and not self._grid.sheet
        comma = "comma" in shown if shown else separator == ";"
        is_comma = comma and self._grid.is_text and (separator != "," or len(shown) == 1)
        self.dialect = replace(self._grid.dialect, decimal="comma" if is_comma else "point")
        return rest

    def _marks(self, block: pl.DataFrame) -> set[Decimal]:
        """A typed number says nothing of how its author writes text."""
        positions = [self.readings[field.name].position for field in self._numeric]
        return numbers.marks_shown(
            block[cell(at)].filter(block[number(at)].is_null()) if number(at) in block else block[cell(at)]
            for at in positions
        )

    def _chunk(self, block: pl.DataFrame) -> Chunk:
        findings, width = Findings(block.height), len(self.headers)
        if block[cell(width)].null_count() < block.height:
            message = f"It has a cell beyond the header's {width} columns. Give that column a header"
            message += ", or quote the cell that holds the separator." if self._grid.is_text else "."
            findings.refuse(cells.mask(block[cell(width)].str.strip_chars() != ""), "ragged", None, message)
        if self._grid.has_titles:
            labels = self.readings[SITE_ID].position if SITE_ID in self.readings else 0
            cells.refuse_totals(block[cell(labels)], findings)
        findings.settle()
        columns: Columns = {}
        texts, read = {}, []
        for field in self.fields:
            if (reading := self.readings.get(field.name)) is None:
                continue
            column = block[cell(reading.position)]
            # A value that is given for every row replaces the column, faults and all.
            faults = Findings(block.height) if field.name in self._fixed else findings
            if isinstance(field, Text):
                texts[field.name] = column
                if field.name == SITE_ID:
                    cells.check_ids(SITE_ID, column, findings)
                if field.required:
                    findings.refuse(
                        cells.mask(column.is_null()), "missing", field.name, "A value is required."
                    )
            elif isinstance(field, Choice):
                columns[field.name] = cells.read_choices(field, column, faults)
            else:
                typed = block.get_column(number(reading.position), default=None)
                values = cells.read_numbers(
                    field, reading, column, typed, self._decimal, self._bare_point, faults
                )
                read.append(values.alias(number(reading.position)))
                columns[field.name] = _converted(values.to_numpy(), reading.factor)
        self._fill(columns, findings)
        if self._projection:
            columns |= self._projection.locate(columns[EASTING], columns[NORTHING], findings)
        block = block.drop(cell(width), number(width), strict=False).with_columns(read)
        readings = {name: reading for name, reading in self.readings.items() if name not in self._fixed}
        return Chunk(block, columns, texts, findings, readings)

    def _fill(self, columns: Columns, findings: Findings) -> None:
        for name, value in self._fixed.items():
            if (own := columns.get(name)) is not None:
                message = (
                    f"{name} is {self._options.fixed[name]}, as given for every row, not as in the column."
                )
                findings.warn(~np.isnan(own) & (own != value), "replaced", name, message)
            columns[name] = np.full(len(findings.refused), value)

    def _conversions(self) -> Iterator[Notice]:
        for field in self._numeric:
            if (reading := self.readings[field.name]).factor != 1 and field.name not in self._fixed:
                unit = "a plain number" if field.unit == "1" else field.unit
                change = f"from {reading.unit} to {unit} (x {reading.factor:.6g})"
                yield Notice("converted", field.name, f"{field.name} was converted {change}.")

    def _unplaced(self) -> Iterator[Notice]:
        projected = any(squash(header[:40]).startswith(EASTING) for header in self.headers)
        if projected and LATITUDE in self.fields and LATITUDE.name not in self.readings:
            message = f"Easting and northing place no site without {how_to_set('crs', 'EPSG:CODE')}."
            yield Notice("column_not_used", EASTING, message)


def _grids(file: IO[bytes], options: ReadOptions) -> Iterable[Grid]:
    """The content tells the kind: names and media types are often wrong."""
    file.seek(0)
    start = file.read(1024)
    if start.startswith(b"PK\x03\x04"):
        from runout.tables import workbook

        return workbook.grids(file, options.sheet)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidInputError(
            "The file is an old .xls workbook, or has a password. Save it as xlsx or CSV."
        )
    if options.sheet:
        raise refusal("invalid", "sheet", "The file is not a workbook, so it has no sheets.")
    if re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*([\[\]{]|$)|\{\s*["}]|\[[^\n]*\]\s*\Z)', start):
        return [records.grid(file, options.encoding)]
    return delimited.grids(file, options.encoding)


def _fixed_values(fields: Sequence[Field], options: ReadOptions) -> dict[str, float]:
    inputs: dict[str, Input] = {field.name: field for field in fields if not isinstance(field, Text)}
    values = {}
    for name, given in options.fixed.items():
        if (field := inputs.get(name)) is None:
            raise refusal("unknown", name, f"No such input. The inputs are: {', '.join(inputs)}.")
        if isinstance(field, Choice):
            value = cells.label_code(field, str(given))
        else:
            value = numbers.parse(pl.Series([str(given)]), None, bare_point=True).fill_null(np.nan).item()
        if not field.bounds[0] <= value <= field.bounds[1]:
            raise refusal("impossible", name, f'"{given}" is not possible: it must be {field.limits}.')
        values[name] = value
    return values


def _converted(values: Array, factor: float) -> Array:
    """Dividing by 1000 gives the very number that a clean file holds; multiplying by 0.001 may not."""
    if factor == 1:
        return values
    with np.errstate(over="ignore"):
        return values * factor if factor > 1 else values / float(f"{1 / factor:.14g}")
