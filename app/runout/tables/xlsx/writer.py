"""Writes result frames as an xlsx workbook.

xlsxwriter makes the workbook, and polars its rows: written a cell at a time, they take ten times as long.
"""

import io
import re
from collections.abc import Iterable, Iterator
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from runout.core.errors import TooLargeError
from runout.tables.grid import ROW, cell, number
from runout.tables.options import MAX_CELL_LENGTH, MAX_SHEET_ROWS, Layout
from runout.tables.results import Parts, map_ahead, slices

_SHEET = "xl/worksheets/sheet1.xml"
_MARKUP_BYTES_PER_CELL = 50
# Excel keeps 15 digits, so a longer whole number, such as an id, stays text.
_LONG_ID = r"^-?[0-9]{16,}$"
_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-9.]+)?$"
# Excel counts days from 1900, and is one out until the March of that year.
_DAYS_TO_1970, _FIRST_TRUE_DAY = 25_569, 61
# XML cannot hold most control characters; ECMA-376 spells them _xHHHH_.
_ESCAPES = {chr(code): f"_x{code:04X}_" for code in (*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF)}
_ESCAPES |= {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def write_xlsx(layout: Layout, frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the frames as one sheet. Every cell has a type, so no text can become a formula or a link.

    Each row keeps its number in the upload, which its errors quote. If the upload's numbers leave no room for
    a header, as a JSON array's do, or pass the end of a sheet, they go in a last column, if any row failed.
    """
    # A sheet states its size before its rows.
    parts, last_row, errors = Parts(), 1, 0
    numbered: list[pl.Series] = []
    for frame in frames:
        if (last_row := last_row + parts.keep(frame).height) > MAX_SHEET_ROWS:
            raise TooLargeError(
                f"An Excel sheet holds {MAX_SHEET_ROWS - 1:,} rows and a header. Ask for CSV."
            )
        errors += frame["error"].count() if "error" in frame else 0
        numbered += [frame[ROW]] if ROW in frame and frame.height else []
    place = _rows_in_upload(numbered)
    header_row, last_row = place or (1, last_row)
    needs_numbers = numbered and errors and not place and ROW not in layout.results
    results = (*layout.results, ROW) if needs_numbers else layout.results
    headers = [*layout.headers.values(), *results]

    def pieces() -> Iterator[tuple[pl.DataFrame, list[pl.Expr], pl.Series]]:
        row = 2
        for frame in parts.frames():
            cells = [_given(at, frame, has_dates=bool(layout.sheet)) for at in layout.headers]
            cells += [_result(name, frame[name].dtype) for name in results]
            for piece in slices(frame, _MARKUP_BYTES_PER_CELL * len(cells)):
                yield piece, cells, piece[ROW] if place else pl.int_range(row, row + piece.height, eager=True)
                row += piece.height

    with (
        _empty_workbook(headers, header_row, last_row) as empty,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in empty.namelist():
            if name != _SHEET:
                book.writestr(name, empty.read(name))
        before, after = re.split(b"<sheetData>.*</sheetData>", empty.read(_SHEET))
        with book.open(_SHEET, "w", force_zip64=last_row * len(headers) > 20_000_000) as sheet:
            sheet.write(before + b"<sheetData>")
            bold = [pl.lit(' s="1"') + _text(pl.lit(header)) for header in headers]
            sheet.write(_rows(pl.DataFrame({"header": [None]}), bold, pl.Series([header_row])))
            for rows in map_ahead(lambda piece: _rows(*piece), pieces()):
                sheet.write(rows)
            sheet.write(b"</sheetData>" + after)


def _rows_in_upload(numbered: list[pl.Series]) -> tuple[int, int] | None:
    """Return the header's row and the last row, or None if the rows cannot keep these numbers in a sheet."""
    if not numbered:
        return None
    numbers = pl.concat(numbered)
    rises = not numbers.has_nulls() and (numbers[1:] > numbers[:-1]).all()
    return (
        (numbers[0] - 1, numbers[-1]) if rises and numbers[0] > 1 and numbers[-1] <= MAX_SHEET_ROWS else None
    )


def _empty_workbook(headers: list[str], header_row: int, last_row: int) -> ZipFile:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("Results"), book.add_format({"bold": True})
        for column, header in enumerate(headers):
            sheet.set_column(column, column, min(max(len(header) + 2, 19), 40))
        sheet.freeze_panes(header_row, 0)
        # These cells give the sheet its size. Styles are numbered as they are first used: bold is style 1.
        day, moment = (
            book.add_format({"num_format": code}) for code in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        sheet.write_blank(last_row - 1, len(headers) - 1, None, bold)
        for column, style in enumerate((bold, day, moment)):
            sheet.write_blank(0, column, None, style)
    return ZipFile(file)


def _rows(frame: pl.DataFrame, cells: list[pl.Expr], numbers: pl.Series) -> bytes:
    """Return the frame's rows as XML. Each of `cells` gives what follows a cell's reference, or null."""
    row, buffer = pl.col("sheet row"), io.BytesIO()
    elements = (
        pl.concat_str(pl.lit(f'<c r="{xl_col_to_name(column)}'), row, pl.lit('"'), rest, pl.lit("</c>"))
        for column, rest in enumerate(cells)
    )
    frame.with_columns(numbers.cast(pl.String).alias("sheet row")).select(
        pl.concat_str(pl.lit('<row r="'), row, pl.lit('">'), *elements, pl.lit("</row>"), ignore_nulls=True)
    ).write_csv(buffer, include_header=False, quote_style="never")
    return buffer.getvalue()


def _given(position: int, frame: pl.DataFrame, *, has_dates: bool) -> pl.Expr:
    text = pl.col(cell(position))
    other = _text(text)
    if has_dates and frame[cell(position)].str.contains(_DATE).any():
        other = pl.coalesce(_date(text), other)
    if number(position) not in frame:
        return other
    value = pl.col(number(position))
    return pl.when(value.is_finite() & ~text.str.contains(_LONG_ID)).then(_number(value)).otherwise(other)


def _date(text: pl.Expr) -> pl.Expr:
    """Return a date that the workbook reader wrote as text as a date again, or null for any other text."""
    is_day = text.str.len_bytes() == len("2026-03-01")
    whole = pl.when(is_day).then(text + " 00:00:00").otherwise(text)
    moment = whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False)
    days = moment.dt.epoch("ms") / 86_400_000 + _DAYS_TO_1970
    style = pl.when(is_day).then(pl.lit(' s="2"')).otherwise(pl.lit(' s="3"'))
    return pl.when(text.str.contains(_DATE) & (days >= _FIRST_TRUE_DAY)).then(style + _number(days))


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
