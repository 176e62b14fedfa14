"""Result frames as an xlsx workbook."""

from collections.abc import Iterable
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl
import xlsxwriter

from runout.core.errors import TooLargeError
from runout.tables.grid import cell, number
from runout.tables.layout import Layout
from runout.tables.options import MAX_SHEET_ROWS
from runout.tables.results import Parts

# Excel keeps 15 digits, so a longer whole number, such as an id, stays text.
_LONG_ID = r"^-?[0-9]{16,}$"


def write_xlsx(layout: Layout, frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Every cell is written with its type, so no text can become a formula or a link."""
    # Writing is slow, so the rows are counted first.
    parts, rows = Parts(), 0
    for frame in frames:
        if (rows := rows + parts.keep(frame).height) >= MAX_SHEET_ROWS:
            raise TooLargeError(
                f"An Excel sheet holds {MAX_SHEET_ROWS - 1:,} rows and a header. Ask for CSV."
            )
    with TemporaryDirectory(prefix="runout-") as folder:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet, bold = book.add_worksheet("Results"), book.add_format({"bold": True})

        def write_text(row: int, column: int, text: str, style: Any = None) -> None:
            # xlsxwriter would take this for rich text of its own making, and write it as raw XML.
            if text.startswith("<r>") and text.endswith("</r>"):
                sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
            else:
                sheet.write_string(row, column, text, style)

        for column, header in enumerate([*layout.headers.values(), *layout.results]):
            write_text(0, column, header, bold)
            sheet.set_column(column, column, min(max(len(header) + 2, 12), 40))
        sheet.freeze_panes(1, 0)
        writers = {
            str: write_text,
            bool: sheet.write_boolean,
            float: sheet.write_number,
            int: sheet.write_number,
        }
        row = 0
        for frame in parts.frames():
            columns, typed = zip(*_typed_columns(layout, frame), strict=True)
            for values in frame.select(series.alias(str(n)) for n, series in enumerate(typed)).iter_rows():
                row += 1
                for column, value in zip(columns, values, strict=True):
                    if value is not None:
                        writers[type(value)](row, column, value)
        book.close()


def _typed_columns(layout: Layout, frame: pl.DataFrame) -> Iterable[tuple[int, pl.Expr]]:
    """A user's column comes twice: its numbers, and its other cells."""
    for column, position in enumerate(layout.headers):
        text = pl.col(cell(position))
        if number(position) in frame:
            value = pl.col(number(position))
            is_number = (value.is_finite() & ~text.str.contains(_LONG_ID)).fill_null(False)
            yield column, pl.when(is_number).then(value)
            text = pl.when(~is_number).then(text)
        yield column, text
    yield from enumerate(map(pl.col, layout.results), len(layout.headers))
