"""Which rows of a grid are data: its limits, its empty rows, and those whose shape is wrong."""

import re
from collections import deque
from collections.abc import Generator, Sequence
from typing import IO

import numpy as np
import polars as pl

from runout.core.arrays import Columns, some
from runout.core.errors import InvalidInputError, TooLargeError
from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID
from runout.core.findings import Findings
from runout.tables.cells import mask
from runout.tables.grid import COUNT, ROW, cell, number
from runout.tables.heading import Heading
from runout.tables.names import squash
from runout.tables.options import MAX_SHEET_ROWS, quoted

MAX_CELLS = 200_000_000
_MOST_WORDY_ROWS = 100
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totale|合计|总计|平均值?)\s*:?\s*$"
_AXIS = "(gps)?(lat|latitude|lon|lng|long|longitude)"
_HEMISPHERE_HEADER = re.compile(f"({_AXIS})?(ns|ew|hem|hemi|hemisphere)|{_AXIS}(ref|dir|direction)")
_MINUTES_HEADER = re.compile(f"{_AXIS}(m|min|mins|minutes?)|min|minutes")


def filled_blocks(heading: Heading, max_rows: int | None) -> Generator[pl.DataFrame, None, None]:
    """The rows that hold anything."""
    width, count = len(heading.headers), 0
    texts = pl.col([cell(position) for position in range(width + 1)])
    for block in heading.grid.blocks(heading.skip, width):
        last_row = block[ROW][-1]
        # Only a row whose first cell is blank needs a closer look.
        blank = block[cell(0)].str.strip_chars_start().fill_null("") == ""
        if heading.grid.is_typed_by_hand and blank.any():
            filled = block.filter(blank).select(pl.any_horizontal(texts.str.strip_chars() != ""))
            block = block.filter((~blank).scatter(blank.arg_true(), filled.to_series()))
        count += block.height
        # Empty rows cost time too, but a sheet's worth of them is what Excel can leave behind.
        if max_rows and (count > max_rows or last_row > max_rows + MAX_SHEET_ROWS):
            raise TooLargeError(
                f"A table may have at most {max_rows:,} rows (RUNOUT_MAX_ROWS). "
                "Split it, or use runout predict, which has no limit."
            )
        if max_rows and last_row * width > MAX_CELLS:
            raise TooLargeError(f"A table may have at most {MAX_CELLS:,} cells, empty ones included.")
        if block.height:
            yield block
    if not count:
        raise InvalidInputError("The table has a header, but no rows below it.")


def check_length(heading: Heading, file: IO[bytes], max_rows: int | None) -> None:
    """Refuse too long a text before any of it is scored. Only one with that many lines need be split."""
    if max_rows and heading.grid.is_text and file.seek(0, 2) > max_rows:
        file.seek(0)
        if sum(piece.count(b"\n") for piece in iter(lambda: file.read(2**20), b"")) > max_rows:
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
                lost = mask(cells.str.contains(negative)) & (columns[name] > 0)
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
    lengths = [len(row) for row in grid.head[heading.skip :] if any(row)]
    written = max(len(grid.head[heading.skip - 1]), width)
    usual = max(written, min(lengths, default=0))
    if not heading.ends_with_required:
        # In "A,2,5,1.6," a decimal comma has pushed a number into a last column that was left empty.
        if some(long := counts > usual):
            beyond = beyond | (long & mask(block[cell(width - 1)].is_not_null()))
        message = f"It has fewer cells than the header's {width}. Check that none is missing in between."
        findings.warn(counts < width, "short_row", None, message)
    message = (
        f"It has more cells than the header's {width}. "
        "Quote a cell that holds the separator, or give the extra column a header."
    )
    findings.refuse(beyond, "ragged", None, message)
