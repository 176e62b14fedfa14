"""The sheets of an xlsx workbook as grids.

openpyxl is slower than the calamine readers, but fastexcel 0.22 and python-calamine 0.12 give an error cell
as an empty one and do not tell 48% from 0.48. In a column read as text, fastexcel also gives 1e-10 as 0.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from functools import partial
from itertools import islice
from typing import IO, Any

import openpyxl
import polars as pl

from runout.core.errors import InvalidInputError, RunoutError, TooLargeError
from runout.tables.grid import HEAD_ROWS, Cell, Grid, blocks_of, text_of
from runout.tables.merges import Merges, filled_down, find_merges
from runout.tables.options import MAX_SHEET_ROWS, refusal

MAX_UNPACKED_BYTES = 256 * 2**20
# A sheet is read a row at a time, but its shared text and other parts are held whole.
MAX_TEXT_BYTES = 64 * 2**20
MAX_PART_BYTES = 16 * 2**20
MAX_ROW_BYTES = 2 * 2**20
MAX_SHEET_CELLS = 20_000_000
MAX_SHEETS = 200
_CONTROL = re.compile("_x(00[01][0-9A-F]|005F)_")
# A formula that gives empty text has no value either, but is typed as "str".
_UNCALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')
_LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|\\.')

# Its warnings are of styles and extensions that would be lost on saving, and nothing is saved.
warnings.filterwarnings("ignore", module="openpyxl")


def grids(file: IO[bytes], name: str | None) -> Iterator[Grid]:
    """The named sheet, or else every visible one."""
    with _explained():
        archive = zipfile.ZipFile(file)
        _check_size(archive)
        # Scripts save formulas without their values. Shown as written, they cannot pass for empty cells.
        valued = not any(b"</f>" in piece and _UNCALCULATED.search(piece) for piece in _sheet_pieces(archive))
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=valued, keep_links=False).worksheets
    if len(sheets) > MAX_SHEETS:
        raise TooLargeError(f"A workbook may have at most {MAX_SHEETS} sheets.")
    if name is None:
        chosen = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    elif not (chosen := [s for s in sheets if s.title.strip().casefold() == name.strip().casefold()]):
        titles = ", ".join(f'"{sheet.title}"' for sheet in sheets)
        raise refusal("invalid", "sheet", f'The workbook has no sheet "{name}". It has {titles}.')
    for sheet in chosen:
        # Some programs state a wrong size, which would cut the table short.
        sheet.reset_dimensions()
        head = [[text_of(value) for value in row] for row in islice(_rows(sheet, {}), HEAD_ROWS)]
        yield Grid(head, partial(_blocks, archive, sheet), sheet=sheet.title)


def _check_size(archive: zipfile.ZipFile) -> None:
    """zipfile never unpacks more than a part's stated size."""
    parts = archive.infolist()
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"A workbook may unpack to at most {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV.")
    for part in parts:
        limit = MAX_TEXT_BYTES if "sharedStrings" in part.filename else MAX_PART_BYTES
        if part.file_size > limit and not re.search("/(worksheets|media)/|calcChain", part.filename):
            raise TooLargeError(f"A workbook's {part.filename} may unpack to at most {limit:,} bytes.")
    for piece in _sheet_pieces(archive):
        if len(piece) == MAX_ROW_BYTES and not re.search(rb"<(\w+:)?row[ >]", piece):
            raise TooLargeError(f"A sheet's row may unpack to at most {MAX_ROW_BYTES:,} bytes.")


def _sheet_pieces(archive: zipfile.ZipFile) -> Iterator[bytes]:
    for part in archive.infolist():
        if "/worksheets/" in part.filename:
            yield from _pieces(archive, part.filename)


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as part:
        yield from iter(partial(part.read, MAX_ROW_BYTES), b"")


def _blocks(archive: zipfile.ZipFile, sheet: Any, skip: int, width: int) -> Iterator[pl.DataFrame]:
    with _explained():
        merges = find_merges(_pieces(archive, sheet._worksheet_path), skip, width)
    return blocks_of(islice(_rows(sheet, merges), skip, None), skip + 1, width)


def _rows(sheet: Any, merges: Merges) -> Iterator[list[Cell]]:
    cells = length = 0
    with _explained():
        rows = ([None if cell.value is None else _shown(cell) for cell in row] for row in sheet.iter_rows())
        for count, values in enumerate(filled_down(rows, merges), 1):
            cells += len(values)
            if count > MAX_SHEET_ROWS or cells > MAX_SHEET_CELLS:
                raise TooLargeError(
                    f"A sheet may span at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_CELLS:,} cells, "
                    "empty ones included. Delete what lies beyond the table, or save it as CSV."
                )
            # Any number of cells can refer to one long shared text.
            if (length := length + sum(map(len, filter(None, values)))) > MAX_TEXT_BYTES:
                raise TooLargeError(
                    f"A sheet may hold at most {MAX_TEXT_BYTES:,} characters. Save it as CSV."
                )
            yield values


def _shown(cell: Any) -> Cell:
    """A cell as its user sees it, but with every digit."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        style = cell.number_format
        if "%" in style and "%" in _LITERAL_IN_FORMAT.sub("", style):
            return f"{value * 100:.15g}%"
        if isinstance(value, int) and len(style) > 1 and not style.strip("0"):
            return f"{value:0{len(style)}}"
        return repr(value).encode()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    # Excel spells a control character as _x000D_.
    return _CONTROL.sub(lambda code: chr(int(code[1], 16)), str(value))


@contextmanager
def _explained() -> Iterator[None]:
    """A damaged workbook raises whatever its zip, XML or style parser happens to meet."""
    try:
        yield
    except RunoutError:
        raise
    except Exception:
        raise InvalidInputError(
            "The file is not an xlsx workbook, or is damaged. Save it again as xlsx or CSV."
        ) from None
