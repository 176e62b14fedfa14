"""Reads CSV and other delimited text as grids."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO, TextIO

import numpy as np
import polars as pl

from runout.core.errors import InvalidInputError, TooLargeError, refusal
from runout.core.fields import Indices
from runout.tables.grid import CELLS_PER_BLOCK, COUNT, HEADER_SEARCH_ROWS, Grid, blocks_of, cell, numbered
from runout.tables.options import MAX_LINE_LENGTH, Dialect, how_to_set

SEPARATORS = ",;\t|"
# Each block has a fixed cost, but the memory that a table takes grows with the size of its blocks.
BLOCK_LENGTH = 1_500_000
_OPENING_LENGTH = 2**16
# Excel obeys this first line, and does not count it as a row.
_SEPARATOR_LINE = re.compile(r'"?sep=([,;\t|:])"?[,;\t]*\s*', re.IGNORECASE)
# Python's own codecs, which no file is saved in. Some take quadratic time.
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7")
# The module's own limit is 131,072 characters, which a basin's outline as WKT can pass.
csv.field_size_limit(MAX_LINE_LENGTH)


@contextmanager
def decoded(file: IO[bytes], encoding: str | None) -> Iterator[TextIO]:
    """Open the file as text from its start, with its line ends unchanged. The default is UTF-8."""
    file.seek(0)
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        if codec in _NOT_FOR_FILES:
            raise LookupError
        text = io.TextIOWrapper(file, "utf-8-sig" if codec == "utf-8" else codec, newline="")
    except (LookupError, ValueError):
        raise refusal("invalid", "encoding", f'"{encoding}" is not a known text encoding.') from None
    try:
        yield text
    except UnicodeError:
        raise InvalidInputError(_not_in(encoding)) from None
    finally:
        # Otherwise the wrapper would close the file.
        if not file.closed:
            text.detach()


def _not_in(encoding: str | None) -> str:
    return (
        f"The file is not {encoding or 'UTF-8'} text. Save it as CSV UTF-8, or name its encoding, as in "
        f"{how_to_set('encoding', 'windows-1252')}. Other common ones are gbk, shift_jis and utf-16."
    )


def grids(file: IO[bytes], encoding: str | None) -> Iterator[Grid]:
    """Yield a grid for each separator that the text may use, the likeliest first."""
    file.seek(0)
    # Excel reads an answer as UTF-8 only if it has the mark.
    marked = file.read(3) == codecs.BOM_UTF8
    with decoded(file, encoding) as stream:
        if marked and stream.encoding != "utf-8-sig":
            raise refusal("invalid", "encoding", f"The file is marked as UTF-8, so it is not {encoding}.")
        marked |= stream.encoding != "utf-8-sig"
        first = _line(stream)
        if first.count("\0") > len(first) // 4:
            raise InvalidInputError(_not_in(encoding))
        declared = _SEPARATOR_LINE.fullmatch(first)
        opening = ("" if declared else first) + stream.read(_OPENING_LENGTH) + _line(stream)
    # The likeliest first, since the search ends with the first that gives a whole header.
    for separator in declared[1] if declared else [*sorted(SEPARATORS, key=opening.count, reverse=True), " "]:
        if separator != "," and separator not in opening:
            continue
        padded = separator == " " or opening.count(f"{separator} ") > 0.9 * opening.count(separator)
        reader = csv.reader(io.StringIO(opening, newline=""), delimiter=separator, skipinitialspace=padded)
        try:
            rows = list(islice(reader, HEADER_SEARCH_ROWS))
        except csv.Error:
            rows = [[opening]]
        splitter = _Splitter(file, encoding, separator, padded, bool(declared))
        dialect = Dialect(separator=separator.replace(" ", ","), byte_order_mark=marked)
        yield Grid(rows, splitter.blocks, dialect, is_text=True, is_split_at_spaces=separator == " ")


class _Splitter:
    """Splits text into blocks at one separator.

    polars splits regular text. The csv module takes the rest: stray quotes, ragged rows and CR line ends.
    """

    def __init__(
        self, file: IO[bytes], encoding: str | None, separator: str, padded: bool, declared: bool
    ) -> None:
        self._open = partial(decoded, file, encoding)
        self._separator, self._padded, self._declared = separator, padded, declared
        self._row = 1
        field = rf'(?:"(?:[^"]|"")*"|[^"\r\n{separator}]*)'
        self._regular = rf"\A(?:{field}(?:[{separator}]|\r?\n))*\z"

    def blocks(self, skip: int, width: int) -> Iterator[pl.DataFrame]:
        """Yield the rows after the first `skip`, as `Grid.blocks` describes."""
        with self._open() as stream:
            if self._declared:
                _line(stream)
            self._row = 1
            for _ in islice(self._rows("", stream, strict=False), skip):
                pass
            while text := stream.read(BLOCK_LENGTH) + _line(stream):
                if (block := self._split_regular(text, width)) is None:
                    yield from blocks_of(self._rows(text, stream), self._row, width)
                else:
                    yield numbered(block, self._row)
                    self._row += block.height

    def _split_regular(self, text: str, width: int) -> pl.DataFrame | None:
        text = text if text.endswith("\n") else f"{text}\n"
        # The first line tells polars how wide a row may be.
        data = f"{self._separator * width}\n{text}".encode()
        if self._separator == " " or (width > 8 and occurrences("\n", data) * width > 4 * CELLS_PER_BLOCK):
            return None
        if ('"' in text or "\r" in text) and not pl.Series([text]).str.contains(self._regular).item():
            return None
        schema = {cell(position): pl.String for position in range(width + 1)}
        try:
            block = pl.read_csv(data, has_header=False, separator=self._separator, schema=schema).slice(1)
        except pl.exceptions.PolarsError:
            return None
        # If every row reaches the last column and no separator is left over, each has exactly `width` cells.
        is_even = not block[cell(width - 1)].has_nulls()
        is_even = is_even and occurrences(self._separator, data) == width + (width - 1) * block.height
        counts = np.full(block.height, width) if is_even else _cell_counts(data, self._separator)
        if self._padded:
            block = block.select(pl.all().str.strip_chars_start(" "))
        if self._padded or '"' in text:
            block = block.select(pl.all().replace("", None))
        return block.hstack([pl.Series(COUNT, counts)])

    def _rows(self, text: str, stream: TextIO, *, strict: bool = True) -> Iterator[list[str]]:
        """Yield the rows that begin in `text`, or all the stream's if `text` is empty.

        The last row of `text` may end in the stream.
        """
        lines = io.StringIO(text, newline="")
        source = chain(lines, iter(partial(_line, stream), ""))
        try:
            for row in csv.reader(
                source, delimiter=self._separator, skipinitialspace=self._padded, strict=strict
            ):
                self._row += 1
                yield row
                if text and lines.tell() == len(text):
                    return
        except csv.Error as error:
            if "field limit" in str(error):
                raise TooLargeError(
                    f"Row {self._row}: a cell may have at most {MAX_LINE_LENGTH:,} characters. "
                    "Is a closing quote missing?"
                ) from None
            raise InvalidInputError(
                f'Row {self._row}: a cell opens with a quote (") but does not end with one. '
                "Quote the whole cell, and double any quote inside it."
            ) from None


def occurrences(character: str, data: bytes) -> int:
    """Count an ASCII character, several times as fast as `bytes.count` does."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _cell_counts(data: bytes, separator: str) -> Indices:
    """Count the cells of each row after the first. polars gives missing and empty cells alike."""
    codes = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((codes == ord(separator)) | (codes == ord("\n")))
    if b'"' in data:
        marks = marks[~np.logical_xor.accumulate(codes == ord('"'))[marks]]
    return np.diff(np.flatnonzero(codes[marks] == ord("\n")))


def _line(stream: TextIO) -> str:
    line = stream.readline(MAX_LINE_LENGTH + 1)
    if len(line) > MAX_LINE_LENGTH:
        raise TooLargeError(f"A line may have at most {MAX_LINE_LENGTH:,} characters.")
    return line
