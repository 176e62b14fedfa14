"""A file as rows of cells, before anything is known of their meaning. Each format is read as a `Grid`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from runout.core.errors import Notice, TooLargeError
from runout.tables.options import MAX_COLUMNS, Dialect, quoted

# The header is looked for in this many rows.
HEADER_SEARCH_ROWS = 100
CELLS_PER_BLOCK = 1_000_000
MAX_CELLS = 200_000_000
ROW = "row"
COUNT = "count"
X, Y, IS_POINT = "x", "y", "is point"

# Bytes are a number that the file itself typed as one, spelt with a decimal point.
Cell = str | bytes | None


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a sheet of a workbook, or text split at one separator.

    Attributes:
        first_rows: The rows in which to look for the header.
        blocks: Given how many rows to skip and a width, the remaining rows, afresh at each call. A block has
            `ROW`, a `cell` column for each position and a `number` column for those that hold typed numbers.
            The position after the width holds the first filled cell beyond it. A block of text also has
            `COUNT`, the number of cells that each row was written with. In a file of typed columns, a `cell`
            column keeps its type and has no `number` column: see `as_text` and `with_text`.
        is_typed_by_hand: Whether it can have empty rows and totals. A JSON array cannot.
        has_geometry: Whether a block also has `X` and `Y`, a point on each row's geometry, and `IS_POINT`.
            They are NaN for a row that has none, and infinite for one whose geometry is malformed.
        crs: The system of that geometry, as in EPSG:2056, if the file states it.
        longest_header: The number of characters to which the format cuts a header, if it does.
        notes: What the user should know of the file, such as a column that was left out.
    """

    first_rows: list[list[str]]
    blocks: Callable[[int, int], Iterator[pl.DataFrame]]
    dialect: Dialect = Dialect()  # noqa: RUF009 (frozen)
    sheet: str | None = None
    is_text: bool = False
    is_typed_by_hand: bool = True
    is_split_at_spaces: bool = False
    has_geometry: bool = False
    crs: str | None = None
    longest_header: int | None = None
    notes: tuple[Notice, ...] = ()


def cell(position: int) -> str:
    """Return the name of a block's column that holds the text at a position, counted from 0."""
    return f"cell:{position}"


def number(position: int) -> str:
    """Return the name of a block's column that holds the numbers at a position, in the user's unit."""
    return f"number:{position}"


def text_of(value: Cell) -> str:
    """Return a cell as text, which is empty for an empty cell."""
    return value.decode() if isinstance(value, bytes) else value or ""


def check_width(width: int) -> None:
    """Refuse a table that has more than `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise TooLargeError(f"A table may have at most {MAX_COLUMNS:,} columns; this one has {width:,}.")


def check_size(rows: int, cells: int, max_rows: int | None) -> None:
    """Refuse a table that has too many rows or cells. With no `max_rows` there is no limit."""
    if max_rows and rows > max_rows:
        raise TooLargeError(
            f"A table may have at most {max_rows:,} rows (RUNOUT_MAX_ROWS). "
            "Split it, or use runout predict, which has no limit."
        )
    if max_rows and cells > MAX_CELLS:
        raise TooLargeError(f"A table may have at most {MAX_CELLS:,} cells, empty ones included.")


def numbered(block: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """Return the block with a `ROW` column that counts up from `first_row`."""
    return block.hstack([pl.Series(ROW, np.arange(first_row, first_row + block.height))])


def repeated(value: str | None, size: int, kind: type[pl.DataType] = pl.String) -> pl.Series:
    """Return a column of one value. Unlike `pl.repeat`, this waits for none of polars's threads."""
    return pl.Series([value], dtype=kind).new_from_index(0, size)


def without(block: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Return the block without these columns. Unlike `drop`, this waits for none of polars's threads."""
    return pl.DataFrame([column for column in block if column.name not in names])


def blocks_of(rows: Iterable[Sequence[Cell]], first_row: int, width: int) -> Iterator[pl.DataFrame]:
    """Gather rows of any length into blocks, as `Grid.blocks` describes them."""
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
    """Build one block from columns of equal length."""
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


def is_plain(kind: pl.DataType) -> bool:
    """Return whether a type's values fit in a cell, which lists, records, bytes and durations do not."""
    return kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Null)


def typed_grid(
    headers: Sequence[str], frames: Callable[[], Iterable[pl.DataFrame]], left_out: Sequence[str] = ()
) -> Grid:
    """Return the grid of a file whose columns have types, such as Parquet. The first row is row 1.

    `frames` gives the rows afresh at each call. `left_out` names the columns that are not plain.
    """

    def blocks(skip: int, width: int) -> Iterator[pl.DataFrame]:
        first_row = 1
        for frame in frames():
            cells = [_with_nulls(column).alias(cell(at)) for at, column in enumerate(frame[:, :width])]
            beyond = repeated(None, frame.height).alias(cell(width))
            yield numbered(pl.DataFrame([*cells, beyond]), first_row)
            first_row += frame.height

    listed = ", ".join(map(quoted, left_out[:10]))
    note = Notice("column_not_used", None, f"Columns that hold no plain values were left out: {listed}.")
    return Grid([list(headers)], blocks, is_typed_by_hand=False, notes=(note,) if left_out else ())


def _with_nulls(column: pl.Series) -> pl.Series:
    """Mark every missing value as null: pandas and GIS programs also write NaN and empty text."""
    if column.dtype == pl.String and (empty := column == "").any():
        return column.set(empty, None)
    if column.dtype.is_float() and np.isnan(column.to_numpy()).any():
        return column.fill_nan(None)
    return column.cast(pl.String) if column.dtype == pl.Null else column


def all_start_within(cells: pl.Series, *ranges: str) -> bool:
    """Return whether one range of characters, such as "az", holds the first character of every text.

    This is far quicker than a pattern.
    """
    if not cells.count():
        return True
    least, greatest = str(cells.min()), str(cells.max())
    return any(span[0] <= least and greatest[0] <= span[1] for span in ranges)


def as_text(cells: pl.Series) -> pl.Series:
    """Return a column as text, as a CSV file would hold it. A whole number has no decimal point."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def as_numbers(cells: pl.Series) -> pl.Series:
    """Return a numeric column as floats. A single-precision 0.7 is 0.7, and not 0.699999988."""
    is_exact = cells.dtype == pl.Float64 or cells.dtype.is_integer()
    return (cells if is_exact else cells.cast(pl.String)).cast(pl.Float64)


def with_text(block: pl.DataFrame) -> pl.DataFrame:
    """Turn a block's typed cells into text, with a `number` column for those that were numbers."""
    columns = []
    for name, kind in zip(block.columns, block.dtypes, strict=True):
        if kind != pl.String and (position := name.removeprefix("cell:")) != name:
            columns.append(as_text(block[name]))
            if kind.is_numeric() and number(int(position)) not in block:
                columns.append(as_numbers(block[name]).alias(number(int(position))))
    return block.with_columns(columns) if columns else block
