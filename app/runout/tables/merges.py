"""Cells that are merged down a column. A sheet keeps their value only in the first row."""

import re
from collections.abc import Iterable, Iterator

import polars as pl
from openpyxl.utils import column_index_from_string

from runout.core.errors import TooLargeError
from runout.tables.grid import ROW
from runout.tables.sheet_cells import POSITION

MAX_MERGES = 500_000
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')
_LONGEST_MERGE = 40
_LAST = "last row"


def find_merges(pieces: Iterable[bytes], skip: int, width: int) -> pl.DataFrame:
    """Those below the header. They follow the rows in the XML, and a search is far quicker than a parse."""
    merges, tail = {}, b""
    for piece in pieces:
        for match in _MERGE.finditer(tail + piece):
            position, first, last = (
                column_index_from_string(match[1].decode()) - 1,
                int(match[2]),
                int(match[3]),
            )
            if skip < first < last and position < width:
                merges[first, position] = first, position, last
        if len(merges) > MAX_MERGES:
            raise TooLargeError(f"A sheet may have at most {MAX_MERGES:,} merged cells.")
        tail = piece[-_LONGEST_MERGE:]
    frame = pl.DataFrame(
        sorted(merges.values()), dict.fromkeys((ROW, POSITION, _LAST), pl.Int64), orient="row"
    )
    # Merges that overlapped would fill each cell many times over.
    return frame.with_columns(pl.min_horizontal(_LAST, pl.col(ROW).shift(-1).over(POSITION) - 1))


def filled_down(frames: Iterable[pl.DataFrame], merges: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The cells, each row with the value of every merged cell that spans it. An empty row stays empty."""
    spanning: list[pl.DataFrame] = []
    for cells in frames:
        if merges.is_empty() and not spanning:
            yield cells
            continue
        rows, place = cells[ROW].unique(maintain_order=True), (ROW, POSITION)
        begun = merges[ROW].search_sorted(rows[-1], "right")
        tops = pl.concat([*spanning, merges[:begun].join(cells, place, how="left")])
        merges, spanning = merges[begun:], [tops.filter(pl.col(_LAST) > rows[-1])]
        below = pl.int_ranges(*(rows.search_sorted(tops[end], "right") for end in (ROW, _LAST)))
        copies = tops.with_columns(below.alias(ROW)).explode(ROW, empty_as_null=False).drop(_LAST)
        copies = copies.with_columns(pl.lit(rows).gather(pl.col(ROW)).alias(ROW))
        # LibreOffice keeps what a merge hides.
        yield pl.concat([cells.join(copies, place, how="anti", maintain_order="left"), copies])
