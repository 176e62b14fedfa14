"""Reads any list of fields from a table: delimited text, xlsx, JSON, Parquet or a GIS layer.

`sources` chooses the format's reader, which gives a `Grid`. `headers` finds each field's column, `rows` picks
the rows of data, and `cells` converts their values. `Table` runs these steps.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from runout.core.errors import Notice, refusal
from runout.core.fields import DIMENSIONLESS, LATITUDE, LONGITUDE, Choice, Columns, Number
from runout.core.findings import Findings
from runout.core.scoring import check_limits
from runout.tables import cells
from runout.tables.cells import Convention, marks_shown
from runout.tables.grid import COUNT, IS_POINT, Grid, X, Y, as_text, cell, number, with_text, without
from runout.tables.headers import find_heading
from runout.tables.names import as_option, squash
from runout.tables.options import Decimal, Field, ReadOptions, Text, how_to_set
from runout.tables.positions import EASTING, NORTHING, Geometry, Projection
from runout.tables.rows import (
    Chunk,
    check_length,
    check_one_table,
    check_shapes,
    check_split_positions,
    filled_blocks,
)
from runout.tables.sources import grids
from runout.tables.units import is_fraction
from runout.tables.writers import without_guard

# Bounds the memory that a model's work on one chunk takes.
ROWS_PER_CHUNK = 32_768


def read_table(
    source: bytes | Path | IO[bytes], fields: Iterable[Field], options: ReadOptions | None = None
) -> Chunk:
    """Read a whole table as one chunk, and check each field's limits.

    A faulty row is only marked. Call the chunk's `raise_errors` to insist on every row.
    """
    if isinstance(source, Path):
        with source.open("rb") as file:
            return read_table(file, fields, options)
    return checked(Table(source, fields, options))


def checked(table: "Table") -> Chunk:
    """Read an open table as `read_table` does, for a caller that also wants the table's notes."""
    chunk = table.whole()
    chunk.findings.settle()
    for field in table.fields:
        if not isinstance(field, Text) and field.name in chunk.columns:
            check_limits(field, chunk.columns[field.name], chunk.findings)
    return chunk


class Table:
    """An open table, which can be iterated once for its chunks.

    Opening it reads the header, and refuses a file that lacks a required column. With `keep_types`, the
    cells of a typed column, as in Parquet, keep their type and are not turned into text.

    Attributes:
        headers: The user's own, in order.
        readings: The column of each field that is read from one.
        notes: What the user should know of the whole file, such as a conversion.
        dialect: How to write a CSV file like this one.
    """

    def __init__(
        self,
        source: bytes | IO[bytes],
        fields: Iterable[Field],
        options: ReadOptions | None = None,
        *,
        keep_types: bool = False,
    ) -> None:
        self.fields, self._options = list(fields), options or ReadOptions()
        self._keep_types = keep_types
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        found = iter(grids(file, self._options))
        first = list(islice(found, 1))
        self._geometry = _geometry(first[0], self._options) if first and LATITUDE in self.fields else None
        self._projection = Projection(self._options.crs) if self._options.crs and not self._geometry else None
        if self._projection:
            self.fields = [field for field in self.fields if field not in (LATITUDE, LONGITUDE)]
            self.fields += self._projection.fields
        self._fixed = fixed_values(self.fields, self._options)
        self._heading = heading = find_heading(chain(first, found), self.fields, self._options)
        check_length(heading, file, self._options.max_rows)
        self.headers, self.sheet = heading.headers, heading.grid.sheet
        self.readings = {name: at for name, at in heading.readings.items() if name not in self._fixed}
        self._numeric = [f for f in self.fields if isinstance(f, Number) and f.name in self.readings]
        self._blocks = self._settle_convention()
        # The columns of an earlier answer that are not recognised are its outputs.
        hints = (note for note in heading.notes if note.field or not self.is_an_answer)
        self.notes = [*self._conversions(), *heading.grid.notes, *hints]

    @property
    def works_out_positions(self) -> bool:
        """Whether its rows have a latitude and a longitude that none of its columns shows."""
        return bool(self._projection or (self._geometry and LATITUDE.name not in self.readings))

    @property
    def is_an_answer(self) -> bool:
        """Whether the table is one of Runout's own answers, sent again."""
        return {"in_range", "model", "model_version"} <= {name.strip().casefold() for name in self.headers}

    def __iter__(self) -> Iterator[Chunk]:
        for block in self._blocks:
            yield from map(self._chunk, self._watch_convention(block).iter_slices(ROWS_PER_CHUNK))

    def whole(self) -> Chunk:
        """Return every row in one chunk."""
        return self._chunk(self._watch_convention(pl.concat(self._blocks, how="diagonal")))

    def _settle_convention(self) -> Iterator[pl.DataFrame]:
        """Read on until a block shows the decimal mark, then return all the blocks."""
        grid, given = self._heading.grid, self._options.decimal
        blocks = filled_blocks(self._heading, self._options.max_rows)
        first = next(blocks)
        every: Iterator[pl.DataFrame] = chain([first], blocks)
        shown = frozenset([given]) if given else self._marks(first)
        if grid.is_text and not shown:
            with closing(blocks):
                shown = next(filter(None, map(self._marks, blocks)), shown)
            every = filled_blocks(self._heading, self._options.max_rows)
        separator = grid.dialect.separator
        self._convention = Convention(shown, points_by_default=separator == "," and not grid.sheet)
        decimal = self._convention.decimal or ("comma" if separator == ";" else "point")
        self.dialect = replace(grid.dialect, decimal=decimal if grid.is_text else "point")
        self._check_percentages(first)
        return every

    def _watch_convention(self, block: pl.DataFrame) -> pl.DataFrame:
        """Note any new decimal mark, as joined files have. From there on `1,234` is ambiguous.

        A simple number shows no new mark, so those are parsed first, and only the other cells are searched.
        """
        known, parsed = self._convention, block
        if self._options.decimal:
            return block
        if known.decimal and self._heading.grid.is_text:
            positions = {self.readings[field.name].position for field in self._numeric}
            parsed = block.hstack(
                [known.parse_simple(block[cell(at)]).alias(number(at)) for at in sorted(positions)]
            )
        self._convention = replace(known, shown=self._marks(parsed, known.shown))
        return parsed if self._convention == known else block

    def _marks(self, block: pl.DataFrame, known: frozenset[Decimal] = frozenset()) -> frozenset[Decimal]:
        """Return the decimal marks in a block's text. Cells that are typed as numbers show none."""
        texts = []
        for at in (self.readings[field.name].position for field in self._numeric):
            text, typed = block[cell(at)], block.get_column(number(at), default=None)
            if text.dtype == pl.String and (typed is None or typed.null_count() > text.null_count()):
                texts.append(text if typed is None else text.filter(typed.is_null()))
        return marks_shown(texts, known)

    def _check_percentages(self, block: pl.DataFrame) -> None:
        """Refuse what seem to be fractions under a header that says percent, as papers print."""
        for field in filter(is_fraction, self._numeric):
            reading = self.readings[field.name]
            if reading.factor >= 1 or f"{field.name}(%)" in self._options.columns:
                continue
            values = self._convention.parse(as_text(block[cell(reading.position)]))
            if (values > 0).any() and not (values > 1).any():
                mapping = how_to_set("columns", f"{field.name}(-)={as_option(reading.header)}")
                message = (
                    f'The column "{reading.header}" is in percent, but has no value above 1. If these are '
                    f"fractions, use {mapping}. If they are percentages, write (%) for (-)."
                )
                raise refusal("ambiguous", field.name, message)

    def _chunk(self, block: pl.DataFrame) -> Chunk:
        findings = Findings(block.height)
        check_shapes(self._heading, block, findings)
        findings.settle()
        width = len(self.headers)
        block = without(block, cell(width), number(width), COUNT)
        if self._heading.grid.is_text and self.is_an_answer:
            block = block.with_columns(without_guard(pl.col(pl.String)))
        columns: Columns = {}
        texts, numbers = {}, []
        for field in self.fields:
            reading = self._heading.readings.get(field.name)
            # A value that is given for every row replaces the column, faults and all.
            faults = Findings(block.height) if field.name in self._fixed else findings
            if isinstance(field, Text):
                if field.name in self._fixed:
                    texts[field.name] = pl.repeat(self._fixed[field.name], block.height, eager=True)
                elif reading:
                    texts[field.name] = as_text(block[cell(reading.position)])
                if field.name in texts:
                    texts[field.name] = cells.read_text(field, texts[field.name])
                    cells.check_text(field, texts[field.name], findings)
            elif reading and isinstance(field, Choice):
                labels = as_text(block[cell(reading.position)])
                columns[field.name] = cells.read_choices(field, labels, faults)
            elif reading and isinstance(field, Number):
                values = cells.read_numbers(field, reading, block, self._convention, faults)
                numbers.append(values.alias(number(reading.position)))
                columns[field.name] = cells.converted(values.to_numpy(), reading.factor)
        block = without(block, *(column.name for column in numbers)).hstack(numbers)
        if findings.errors and self._numeric and self._heading.grid.is_typed_by_hand:
            check_one_table(self._heading, block, [self.readings[f.name].position for f in self._numeric])
        self._fill(columns, findings)
        if self._projection:
            columns |= self._projection.locate(columns[EASTING], columns[NORTHING], findings)
        if self._geometry:
            columns |= self._geometry.locate(block, columns, findings)
        check_split_positions(self._heading, block, columns, findings)
        block = without(block, X, Y, IS_POINT)
        block = block if self._keep_types else with_text(block)
        return Chunk(block, columns, texts, findings, self.readings, {f.name: f for f in self._numeric})

    def _fill(self, columns: Columns, findings: Findings) -> None:
        for name, value in self._fixed.items():
            if isinstance(value, str):
                continue
            if (own := columns.get(name)) is not None:
                message = (
                    f"{name} is {self._options.fixed[name]}, as given for every row, not as in its column."
                )
                findings.warn(~np.isnan(own) & (own != value), "replaced", name, message)
            columns[name] = np.full(len(findings.refused), value)

    def _conversions(self) -> Iterator[Notice]:
        for field in self._numeric:
            if (reading := self.readings[field.name]).factor < 0:
                message = f"{field.name} was read as negative, since its header says {reading.unit}."
                yield Notice("converted", field.name, message)
            elif reading.factor != 1:
                unit = "a plain number" if field.unit == DIMENSIONLESS else field.unit
                yield Notice(
                    "converted", field.name, f"{field.name} was converted from {reading.unit} to {unit}."
                )


def _geometry(grid: Grid, options: ReadOptions) -> Geometry | None:
    """Return what places the rows by geometry, unless `crs` is meant for easting and northing columns."""
    if not grid.has_geometry:
        return None
    has_easting = any(
        squash(name[:40]).startswith(EASTING) for name in (*grid.first_rows[0], *options.columns)
    )
    return None if options.crs and has_easting else Geometry(grid.crs, options.crs)


def fixed_values(fields: Sequence[Field], options: ReadOptions) -> dict[str, float | str]:
    """Return the values that are given for every row: texts as they are, and inputs as in a column."""
    known = {field.name: field for field in fields}
    values: dict[str, float | str] = {}
    for name, given in options.fixed.items():
        if (field := known.get(name)) is None:
            raise refusal("unknown", name, f"No such input. The inputs are: {', '.join(known)}.")
        values[name] = str(given) if isinstance(field, Text) else cells.fixed_value(field, given)
    return values
