"""Reads a Parquet file as a grid, whose columns keep their types, and writes frames as Parquet.

A few kilobytes of Parquet can hold billions of cells. So its sizes are checked before any page is unpacked,
and the rows come a block at a time, with each repeated text held only once.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from runout.core.errors import InvalidInputError, TooLargeError
from runout.tables.grid import CELLS_PER_BLOCK, ROW, Grid, check_size, check_width, is_plain, typed_grid
from runout.tables.options import MAX_LINE_LENGTH, ReadOptions
from runout.tables.parquet_pages import DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY, pages_by_column

# Its pages, and its text with every repeat spelt out, may each take this much and a multiple of its size.
_FREE_BYTES = 64 * 2**20
_PAGES_PER_BYTE, _TEXT_PER_BYTE = 30, 300
_MAX_FOOTER_ITEMS = 100_000
# About as many as a block of delimited text has.
_MAX_BLOCK_ROWS = 24_576
# A sample of this size has this share of distinct values when its column has about 10,000 of them.
_SAMPLE_ROWS, _MOST_DISTINCT = 1024, 0.95


def grid(file: IO[bytes], options: ReadOptions) -> Grid:
    """Read the columns of plain values. The first row is row 1."""
    size = file.seek(0, 2)
    with _readable():
        footer = pq.ParquetFile(file, thrift_container_size_limit=_MAX_FOOTER_ITEMS)
        about, schema = footer.metadata, footer.schema_arrow
        check_width(about.num_columns)
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    rows = max(about.num_rows, sum(group.num_rows for group in groups))
    check_size(rows, rows * len(schema), options.max_rows)
    names = [field.name for field in schema if _is_plain(field.type)]
    if len(set(names)) < len(names):
        raise InvalidInputError("The Parquet file has two columns of the same name. Rename one.")
    with _readable():
        columns = pages_by_column(file, (chunk for chunk in chunks if chunk.path_in_schema in names))
    if options.max_rows:
        _check_expansion(sum(pages.unpacked_bytes for pages in columns.values()), size, _PAGES_PER_BYTE)
    repeated, copied = [], 0
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    for name in texts.intersection(columns):
        pages = columns[name]
        if pages.has_dictionary and pages.encodings.isdisjoint([DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY]):
            repeated.append(name)
        elif pages.has_dictionary or DELTA_BYTE_ARRAY in pages.encodings:
            # Each of these texts is spelt out as it is read, and may be as long as all of its pages.
            copied += pages.unpacked_bytes
    rows_per_block = min(CELLS_PER_BLOCK // (len(names) + 1), _MAX_BLOCK_ROWS)
    rows_per_read = max(1, min(rows_per_block, 4 * _FREE_BYTES // max(1, copied)))

    def frames() -> Iterator[pl.DataFrame]:
        text_bytes = 0
        with _readable():
            source = pq.ParquetFile(file, metadata=about, read_dictionary=repeated, pre_buffer=False)
            batches = source.iter_batches(rows_per_read, columns=names, use_threads=False)
            for table in _gathered(batches, rows_per_block):
                frame = pl.DataFrame(map(_series, names, table.columns))
                lengths = [
                    cells.str.len_bytes().cast(pl.Int64) for cells in frame if cells.dtype == pl.String
                ]
                if any((length > MAX_LINE_LENGTH).any() for length in lengths):
                    raise TooLargeError(f"A cell may have at most {MAX_LINE_LENGTH:,} characters.")
                text_bytes += sum(int(length.sum()) for length in lengths)
                if options.max_rows:
                    _check_expansion(text_bytes, size, _TEXT_PER_BYTE)
                yield frame

    return typed_grid(names, frames, left_out=[name for name in schema.names if name not in names])


def write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write frames of one schema, each as a row group."""
    rest = iter(frames)
    first = next(rest)
    schema = first.clear().to_arrow().schema
    with pq.ParquetWriter(file, schema, **_encodings(first)) as writer:
        for frame in chain([first], rest):
            writer.write_table(frame.to_arrow().cast(schema))


class PartEncoder:
    """Encodes each of a table's frames as a Parquet file of its own, as the record stores them."""

    def __init__(self) -> None:
        self._encodings: dict[str, Any] = {}

    def __call__(self, frame: pl.DataFrame) -> bytes:
        self._encodings = self._encodings or _encodings(frame)
        # Only polars reads a part, so its text need not be copied into the form that every reader knows.
        table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
        counting = {} if ROW in self._encodings["use_dictionary"] else {ROW: "DELTA_BINARY_PACKED"}
        pq.write_table(table, part := io.BytesIO(), column_encoding=counting, **self._encodings)
        return part.getvalue()


def _encodings(frame: pl.DataFrame) -> dict[str, Any]:
    """Choose how to write each of a table's columns, from the start of its first frame.

    Values that repeat get a dictionary. Floats that do not are left as they are: packing them takes longer
    than all else, and saves a tenth.
    """
    sample = frame.head(_SAMPLE_ROWS)
    distinct = [cells for cells in sample if cells.n_unique() > _MOST_DISTINCT * len(cells)]
    floats = {cells.name for cells in distinct if cells.dtype.is_float()}
    return {
        "use_dictionary": list({*frame.columns} - {cells.name for cells in distinct}),
        "compression": {name: "none" if name in floats else "snappy" for name in frame.columns},
        "write_statistics": False,
    }


def _is_plain(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_plain(kind.value_type)
    is_odd = (
        pa.types.is_nested(kind) or pa.types.is_decimal256(kind) or isinstance(kind, pa.BaseExtensionType)
    )
    return not is_odd and is_plain(pl.Series(pa.array([], kind)).dtype)


def _gathered(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Join small batches, such as those of a file with many row groups, into blocks."""
    held: list[pa.RecordBatch] = []
    count = size = 0
    for batch in batches:
        held.append(batch)
        count, size = count + len(batch), size + batch.get_total_buffer_size()
        if 2 * count > rows or size > _FREE_BYTES:
            yield pa.Table.from_batches(held)
            held, count, size = [], 0, 0
    if count:
        yield pa.Table.from_batches(held)


def _series(name: str, column: pa.ChunkedArray) -> pl.Series:
    """Convert a column. Polars keeps one copy of a text that it gathers into many rows."""
    # The reader does not check that text is UTF-8, and polars relies on it.
    column.validate(full=True)
    if not pa.types.is_dictionary(column.type):
        return pl.Series(column).alias(name)
    parts = [pl.Series(part.dictionary)[pl.Series(part.indices).cast(pl.UInt32)] for part in column.chunks]
    return reduce(pl.Series.append, parts).alias(name)


def _check_expansion(unpacked: int, size: int, times: int) -> None:
    if unpacked > _FREE_BYTES + times * size:
        raise TooLargeError(
            f"The Parquet file unpacks to over {_FREE_BYTES // 2**20} MiB and {times} times its own size. "
            "Split it, or use runout predict, which has no limit."
        )


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, pl.exceptions.PolarsError):
        raise InvalidInputError(
            "The Parquet file is damaged, cut short or encrypted. Save it again."
        ) from None
