"""Reads the sheets of an xlsx workbook as grids.

No library's reader serves. fastexcel 0.22 and python-calamine 0.12 give an error cell as an empty one and do
not tell 48% from 0.48. openpyxl 3.1 silently drops rows that are out of order, reads East Asian dates as
numbers, cannot open Excel's strict format, and takes three times as long once it is guarded against entities.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from runout.core.errors import InvalidInputError, RunoutError, TooLargeError, refusal
from runout.tables.grid import CELLS_PER_BLOCK, HEADER_SEARCH_ROWS, ROW, Grid, cell, number
from runout.tables.xlsx.cells import (
    NUMBER,
    POSITION,
    TEXT,
    Workbook,
    filled_cells,
    number_formats,
    shared_strings,
    within_text_limit,
)
from runout.tables.xlsx.package import Link, Package

MAX_MERGES = 500_000
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')
_LONGEST_MERGE = 40
_LAST = "last row"


MAX_SHEETS = 200
_SEARCH_BYTES = 2**21
# A formula that gives empty text has no value either, but is typed as "str".
_UNCALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')
# xlsxwriter saves this in place of a formula's value, and asks for the workbook to be calculated on opening.
_STAND_IN = b"</f><v>0</v>"


class _Sheet(NamedTuple):
    title: str
    is_visible: bool


def grids(file: IO[bytes], name: str | None) -> Iterator[Grid]:
    """Yield a grid for the named sheet, or for every visible one if none is named."""
    with _explained():
        book, sheets = _opened(Package(file))
        # The search for the header holds the first rows of every sheet, so they share one limit.
        size = 0
        for part in _chosen(sheets, name):
            rows = _first_rows(book, part, size)
            size += sum(len(text) for row in rows for text in row)
            yield Grid(rows, partial(_blocks, book, part), sheet=sheets[part].title)


def _chosen(sheets: dict[str, _Sheet], name: str | None) -> list[str]:
    if name is None:
        return [part for part, sheet in sheets.items() if sheet.is_visible]
    wanted = name.strip().casefold()
    if named := [part for part, sheet in sheets.items() if sheet.title.strip().casefold() == wanted]:
        return named
    titles = ", ".join(f'"{sheet.title}"' for sheet in sheets.values())
    raise refusal("invalid", "sheet", f'The workbook has no sheet "{name}". It has {titles}.')


def _opened(package: Package) -> tuple[Workbook, dict[str, _Sheet]]:
    main = dict(package.links("").values())["officeDocument"]
    workbook, links = package.tree(main), package.links(main)
    sheets, parts = _sheets(workbook, links), dict(links.values())
    epoch = MAC_EPOCH if _is_set(workbook, "workbookPr", "date1904") else WINDOWS_EPOCH
    styles = number_formats(package.tree(parts["styles"]), epoch) if "styles" in parts else {}
    strings = pl.Series(dtype=pl.String)
    if "sharedStrings" in parts:
        strings = shared_strings(package, parts["sharedStrings"])
    # Where a script left one formula without its value, the values of the others may be out of date.
    may_stand_in = _is_set(workbook, "calcPr", "fullCalcOnLoad")
    is_uncalculated = any(
        b"</f>" in piece and ((may_stand_in and _STAND_IN in piece) or _UNCALCULATED.search(piece))
        for part in sheets
        for piece in package.pieces(part, _SEARCH_BYTES)
    )
    return Workbook(package, strings, styles, is_uncalculated), sheets


def _sheets(workbook: Element, links: dict[str, Link]) -> dict[str, _Sheet]:
    """Return the worksheets by their parts. A chart's sheet has no cells, and is left out."""
    sheets = {}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        link = next((links.get(value) for key, value in sheet.items() if key.endswith("}id")), None)
        if link and link.kind == "worksheet":
            sheets[link.part] = _Sheet(sheet.attrib["name"], sheet.get("state", "visible") == "visible")
    if len(sheets) > MAX_SHEETS:
        raise TooLargeError(f"A workbook may have at most {MAX_SHEETS} sheets.")
    return sheets


def _is_set(workbook: Element, tag: str, flag: str) -> bool:
    return any(element.get(flag) in ("1", "true") for element in workbook.iterfind(f"{{*}}{tag}"))


def _first_rows(book: Workbook, part: str, size: int) -> list[list[str]]:
    rows: list[list[str]] = []
    for cells in within_text_limit(filled_cells(book, part, HEADER_SEARCH_ROWS), book, size):
        for row, position, text in cells.select(ROW, POSITION, TEXT).iter_rows():
            rows += ([] for _ in range(row - len(rows)))
            rows[-1] += [""] * (position - len(rows[-1])) + [text]
    return rows


def _blocks(book: Workbook, part: str, skip: int, width: int) -> Iterator[pl.DataFrame]:
    with _explained():
        merges = _find_merges(book.package.pieces(part, _SEARCH_BYTES), skip, width)
        below = (cells.filter(pl.col(ROW) > skip) for cells in filled_cells(book, part))
        filled = _filled_down(_sliced(below, CELLS_PER_BLOCK // (width + 10)), merges)
        for cells in within_text_limit(filled, book):
            yield _block(cells, width)


def _sliced(frames: Iterable[pl.DataFrame], most_rows: int) -> Iterator[pl.DataFrame]:
    """Limit the rows of each frame, since a few cells that lie far apart can make a large block."""
    for cells in frames:
        yield from cells.with_columns(slice=pl.col(ROW).rle_id() // most_rows).partition_by(
            "slice", include_key=False
        )


def _block(cells: pl.DataFrame, width: int) -> pl.DataFrame:
    rows, lines = np.unique(cells[ROW].to_numpy(), return_inverse=True)
    # For each position and row, which of the cells stands there. The one after the last is empty.
    sources = np.full((width + 1, len(rows)), cells.height, np.uint32)
    positions = cells[POSITION].to_numpy()
    inside, beyond = np.flatnonzero(positions < width), np.flatnonzero(positions >= width)
    sources[positions[inside], lines[inside]] = inside
    beyond = beyond[(cells[TEXT].gather(beyond).str.strip_chars() != "").to_numpy()]
    np.minimum.at(sources[width], lines[beyond], beyond.astype(np.uint32))
    texts, numbers = (cells[name].extend_constant(None, 1).rechunk() for name in (TEXT, NUMBER))
    columns = [pl.Series(ROW, rows)]
    for position, source in enumerate(sources):
        if (typed := numbers.gather(source)).count():
            columns.append(typed.alias(number(position)))
        columns.append(texts.gather(source).alias(cell(position)))
    return pl.DataFrame(columns)


@contextmanager
def _explained() -> Iterator[None]:
    """Turn whatever the zip, XML or number parser raises on a damaged workbook into one clear error."""
    try:
        yield
    except RunoutError:
        raise
    except Exception:
        raise InvalidInputError(
            "The file is not an xlsx workbook, or is damaged. Save it again as xlsx or CSV."
        ) from None


def _find_merges(pieces: Iterable[bytes], skip: int, width: int) -> pl.DataFrame:
    """Return the cells that are merged down a column, below the header.

    They follow the rows in the XML, and a search is far quicker than a parse.
    """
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


def _filled_down(frames: Iterable[pl.DataFrame], merges: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Copy a merged cell's value, which only its first row holds, to its other rows that are not empty."""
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
