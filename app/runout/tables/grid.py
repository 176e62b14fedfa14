"""A file as rows of cells, before anything is known of their meaning."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from runout.core.errors import TooLargeError
from runout.tables.options import MAX_COLUMNS, Dialect

# The header is looked for in this many rows.
HEAD_ROWS = 100
CELLS_PER_BLOCK = 1_000_000
ROW = "row"
COUNT = "count"
X, Y, IS_POINT = "x", "y", "is point"

# Bytes are a number that the file itself typed as one, spelt with a decimal point.
Cell = str | bytes | None


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a sheet of a workbook, or text split at one separator.

    Attributes:
        head: The first rows.
        blocks: Given how many rows to skip and a width, the remaining rows, afresh at each call. A block has
            `ROW`, a `cell` column for each position and a `number` column for those that hold typed numbers.
            The position after the width holds the first filled cell beyond it. A block of text also has
            `COUNT`, the number of cells that each row was written with.
        is_typed_by_hand: Whether it can have empty rows and totals. A JSON array cannot.
        has_geometry: Whether a block also has `X` and `Y`, a point on each row's geometry, and `IS_POINT`.
            They are NaN for a row that has none, and infinite for one whose geometry is malformed.
        crs: The system of that geometry, as in EPSG:2056, if the file states it.
    """

    head: list[list[str]]
    blocks: Callable[[int, int], Iterator[pl.DataFrame]]
    dialect: Dialect = Dialect()  # noqa: RUF009 (frozen)
    sheet: str | None = None
    is_text: bool = False
    is_typed_by_hand: bool = True
    is_split_at_spaces: bool = False
    has_geometry: bool = False
    crs: str | None = None


def cell(position: int) -> str:
    """The name of the column that holds a position's text."""
    return f"cell:{position}"


def number(position: int) -> str:
    """The name of the column that holds a position's numbers, in the user's unit."""
    return f"number:{position}"


def text_of(value: Cell) -> str:
    """A cell as it reads."""
    return value.decode() if isinstance(value, bytes) else value or ""


def check_width(width: int) -> None:
    """Refuse a table that is too wide."""
    if width > MAX_COLUMNS:
        raise TooLargeError(f"A table may have at most {MAX_COLUMNS:,} columns; this one has {width:,}.")


def numbered(block: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """The block with its rows' numbers."""
    return block.hstack([pl.Series(ROW, np.arange(first_row, first_row + block.height))])


def blocks_of(rows: Iterable[Sequence[Cell]], first_row: int, width: int) -> Iterator[pl.DataFrame]:
    """Rows of any length as blocks."""
    remaining = iter(rows)
    while batch := list(islice(map(partial(_fitted, width), remaining), CELLS_PER_BLOCK // (width + 10))):
        counts, fitted = zip(*batch, strict=True)
        columns = list(zip_longest(*fitted))
        columns += [(None,) * len(batch)] * (width + 1 - len(columns))
        yield block_of(columns, first_row).with_columns(pl.Series(COUNT, counts))
        first_row += len(batch)


def _fitted(width: int, row: Sequence[Cell]) -> tuple[int, Sequence[Cell]]:
    if len(row) <= width:
        return len(row), row
    return len(row), [*row[:width], next((value for value in row[width:] if value and value.strip()), None)]


def block_of(columns: Iterable[Sequence[Cell]], first_row: int) -> pl.DataFrame:
    """Columns of equal length as a block."""
    series = []
    for position, values in enumerate(columns):
        kinds = set(map(type, values))
        if bytes not in kinds:
            series.append(pl.Series(cell(position), values, pl.String).replace("", None))
            continue
        typed = [value if isinstance(value, bytes) else None for value in values] if str in kinds else values
        text = pl.Series(cell(position), typed, pl.Binary).cast(pl.String)
        series.append(text.cast(pl.Float64, strict=False).alias(number(position)))
        if str in kinds:
            text = pl.Series(cell(position), [text_of(value) or None for value in values], pl.String)
        series.append(text)
    return numbered(pl.DataFrame(series), first_row)
