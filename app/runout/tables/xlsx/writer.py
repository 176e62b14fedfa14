"""Writes result frames as an xlsx workbook.

xlsxwriter makes the workbook, and polars its rows: written a cell at a time, they take ten times as long.
"""

import io
import re
from collections.abc import Iterable
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from runout.core.errors import TooLargeError
from runout.tables.grid import cell, number
from runout.tables.options import MAX_CELL_LENGTH, MAX_SHEET_ROWS, Layout
from runout.tables.results import Parts, slices

_SHEET = "xl/worksheets/sheet1.xml"
_MARKUP_BYTES_PER_CELL = 50
# Excel keeps 15 digits, so a longer whole number, such as an id, stays text.
_LONG_ID = r"^-?[0-9]{16,}$"
# XML cannot hold most control characters; ECMA-376 spells them _xHHHH_.
_ESCAPES = {chr(code): f"_x{code:04X}_" for code in (*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF)}
_ESCAPES |= {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def write_xlsx(layout: Layout, frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the frames as one sheet. Every cell has a type, so no text can become a formula or a link."""
    # A sheet states its size before its rows.
    parts, last_row = Parts(), 1
    for frame in frames:
        if (last_row := last_row + parts.keep(frame).height) > MAX_SHEET_ROWS:
            raise TooLargeError(
                f"An Excel sheet holds {MAX_SHEET_ROWS - 1:,} rows and a header. Ask for CSV."
            )
    headers = [*layout.headers.values(), *layout.results]
    with (
        _empty_workbook(headers, last_row) as empty,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in empty.namelist():
            if name != _SHEET:
                book.writestr(name, empty.read(name))
        before, after = re.split(b"<sheetData>.*</sheetData>", empty.read(_SHEET))
        with book.open(_SHEET, "w", force_zip64=last_row * len(headers) > 20_000_000) as sheet:
            sheet.write(before + b"<sheetData>")
            bold = [pl.lit(' s="1"') + _text(pl.lit(header)) for header in headers]
            sheet.write(_rows(pl.DataFrame({"header": [None]}), bold, 1))
            row = 2
            for frame in parts.frames():
                cells = [_given(at, frame) for at in layout.headers]
                cells += [_result(name, frame.schema[name]) for name in layout.results]
                for piece in slices(frame, _MARKUP_BYTES_PER_CELL * len(cells)):
                    sheet.write(_rows(piece, cells, row))
                    row += piece.height
            sheet.write(b"</sheetData>" + after)


def _empty_workbook(headers: list[str], last_row: int) -> ZipFile:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("Results"), book.add_format({"bold": True})
        for column, header in enumerate(headers):
            sheet.set_column(column, column, min(max(len(header) + 2, 12), 40))
        sheet.freeze_panes(1, 0)
        # The two corners give the sheet its size, and make bold its style 1.
        sheet.write_blank(0, 0, None, bold)
        sheet.write_blank(last_row - 1, len(headers) - 1, None, bold)
    return ZipFile(file)


def _rows(frame: pl.DataFrame, cells: list[pl.Expr], first_row: int) -> bytes:
    """Return the frame's rows as XML. Each of `cells` gives what follows a cell's reference, or null."""
    row, buffer = pl.col("sheet row"), io.BytesIO()
    elements = (
        pl.concat_str(pl.lit(f'<c r="{xl_col_to_name(column)}'), row, pl.lit('"'), rest, pl.lit("</c>"))
        for column, rest in enumerate(cells)
    )
    numbers = pl.int_range(first_row, first_row + frame.height, eager=True).cast(pl.String)
    frame.with_columns(numbers.alias("sheet row")).select(
        pl.concat_str(pl.lit('<row r="'), row, pl.lit('">'), *elements, pl.lit("</row>"), ignore_nulls=True)
    ).write_csv(buffer, include_header=False, quote_style="never")
    return buffer.getvalue()


def _given(position: int, frame: pl.DataFrame) -> pl.Expr:
    text = pl.col(cell(position))
    if number(position) not in frame:
        return _text(text)
    value = pl.col(number(position))
    return (
        pl.when(value.is_finite() & ~text.str.contains(_LONG_ID)).then(_number(value)).otherwise(_text(text))
    )


def _result(name: str, kind: pl.DataType) -> pl.Expr:
    if kind == pl.Boolean:
        return pl.lit(' t="b"') + _number(pl.col(name).cast(pl.Int8))
    return _number(pl.col(name).fill_nan(None)) if kind.is_numeric() else _text(pl.col(name).cast(pl.String))


def _number(value: pl.Expr) -> pl.Expr:
    return pl.concat_str(pl.lit("><v>"), value.cast(pl.String).str.strip_suffix(".0"), pl.lit("</v>"))


def _text(text: pl.Expr) -> pl.Expr:
    literal = text.str.head(MAX_CELL_LENGTH).str.replace_all("_(x[0-9A-Fa-f]{4}_)", "_x005F_${1}")
    opening = pl.lit(' t="inlineStr"><is><t xml:space="preserve">')
    return pl.concat_str(opening, literal.str.replace_many(_ESCAPES), pl.lit("</t></is>"))
