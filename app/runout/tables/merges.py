"""Cells that are merged down a column. A sheet keeps their value only in the first row."""

import re
from collections.abc import Iterable, Iterator

from openpyxl.utils import column_index_from_string

from runout.core.errors import TooLargeError
from runout.tables.grid import Cell

MAX_MERGES = 500_000
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')
_LONGEST_MERGE = 40

# By first row and column's position, the last row.
Merges = dict[tuple[int, int], int]


def find_merges(pieces: Iterable[bytes], skip: int, width: int) -> Merges:
    """Those below the header, from a sheet's XML: openpyxl lists them only if it holds the whole sheet."""
    merges, tail = {}, b""
    for piece in pieces:
        for match in _MERGE.finditer(tail + piece):
            position, first, last = (
                column_index_from_string(match[1].decode()) - 1,
                int(match[2]),
                int(match[3]),
            )
            if skip < first < last and position < width:
                merges[first, position] = last
        if len(merges) > MAX_MERGES:
            raise TooLargeError(f"A sheet may have at most {MAX_MERGES:,} merged cells.")
        tail = piece[-_LONGEST_MERGE:]
    return merges


def filled_down(rows: Iterable[list[Cell]], merges: Merges) -> Iterator[list[Cell]]:
    """The rows, each with the value of every merged cell that spans it. An empty row stays empty."""
    spanning: dict[int, tuple[int, Cell]] = {}
    for count, row in enumerate(rows, 1):
        if merges and any(row):
            spanning = {position: span for position, span in spanning.items() if span[0] >= count}
            row += [None] * (max(spanning, default=-1) + 1 - len(row))
            for position, value in enumerate(row):
                if last := merges.get((count, position)):
                    spanning[position] = last, value
                elif position in spanning:
                    row[position] = spanning[position][1]
        yield row
