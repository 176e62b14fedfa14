"""Reads a sheet's filled cells as frames, each cell as its user sees it, but with every digit.

A frame has one row for each cell, in the sheet's order: `ROW`, `POSITION`, `TEXT`, and `NUMBER` where the
cell is one. Python only copies strings out of the XML. polars does the rest, a column at a time.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from functools import cache, partial
from itertools import chain, islice
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import from_excel, from_ISO8601

from runout.core.errors import TooLargeError
from runout.tables.grid import ROW
from runout.tables.options import MAX_LINE_LENGTH, MAX_SHEET_ROWS
from runout.tables.xlsx.package import PIECE_BYTES, Package, namespace_of

POSITION, TEXT, NUMBER = "position", "text", "number"
MAX_SHEET_CELLS = 20_000_000
MAX_TEXT_BYTES = 64 * 2**20
# A row packs to some 30 bytes, so every row may repeat a remark of 900 characters.
_FREE_TEXT_BYTES, _TEXT_BYTES_PER_BYTE = 8 * 2**20, 30
_COLUMNS = 16_384  # Excel's own
_COLUMN_LETTERS = pl.Enum([get_column_letter(position + 1) for position in range(_COLUMNS)])
_PIECES_PER_FRAME = 4 * 2**20 // PIECE_BYTES
# Any character may be spelt by its UTF-16 code, as in _x000D_ (ECMA-376 part 1, ST_Xstring).
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
_TRUTHS = {"0": "FALSE", "1": "TRUE", "false": "FALSE", "true": "TRUE"}

# Gives a number's text, or None if it stays a plain number.
NumberFormat = Callable[[float], str | None]

_LONGEST_FORMAT = 255  # Excel's own
_LITERAL = re.compile(r'"[^"]*"|\\.')
# The dates and times of Chinese, Japanese and Korean Excel, which a file names only by number.
_BUILT_IN = BUILTIN_FORMATS | dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd")


@dataclass(frozen=True)
class Workbook:
    """What all the sheets of a workbook share. If `is_uncalculated`, every formula is shown as written."""

    package: Package
    strings: pl.Series
    styles: Mapping[int, NumberFormat]
    is_uncalculated: bool


def shared_strings(package: Package, part: str) -> pl.Series:
    """Return the texts that cells refer to by their index."""
    package.check_size(part, MAX_TEXT_BYTES)
    batches = package.children(part, "*")
    texts = (
        pl.Series([_text(item, namespace_of(item)) for item in batch], dtype=pl.String) for batch in batches
    )
    return _unescaped(pl.concat(texts, rechunk=True))


def _unescaped(texts: pl.Series) -> pl.Series:
    def characters(codes: re.Match[str]) -> str:
        return bytes.fromhex(re.sub("[_x]", "", codes[0])).decode("utf-16-be", errors="replace")

    escaped = texts.str.contains(_ESCAPES.pattern).arg_true()
    if escaped.is_empty():
        return texts
    return texts.scatter(escaped, [_ESCAPES.sub(characters, text) for text in texts.gather(escaped)])


def within_text_limit(
    frames: Iterable[pl.DataFrame], book: Workbook, size: int = 0
) -> Iterator[pl.DataFrame]:
    """Yield the frames, and refuse too much text in them, since many cells can share a long one.

    `size` is the number of bytes that already count towards the limit.
    """
    for cells in frames:
        _check_text_size(size := size + _size(cells[TEXT]), book)
        if _size(cells[TEXT]) > MAX_LINE_LENGTH:
            lengths = cells.group_by(ROW).agg(pl.col(TEXT).str.len_chars().sum())
            if row := lengths.filter(pl.col(TEXT) > MAX_LINE_LENGTH)[ROW].min():
                raise TooLargeError(f"Row {row!s}: a row may have at most {MAX_LINE_LENGTH:,} characters.")
        yield cells


def _check_text_size(size: int, book: Workbook) -> None:
    limit = min(_FREE_TEXT_BYTES + _TEXT_BYTES_PER_BYTE * book.package.size, MAX_TEXT_BYTES)
    if size > limit:
        raise TooLargeError(
            f"A workbook of this size may show at most {limit:,} bytes of text in its cells. Save it as CSV."
        )


def _size(texts: pl.Series) -> int:
    return int(texts.str.len_bytes().cast(pl.Int64).sum())


def filled_cells(book: Workbook, part: str, up_to_row: int | None = None) -> Iterator[pl.DataFrame]:
    """Yield the filled cells of the sheet in `part`. No row is split between two frames."""
    batches, span = _numbered(book.package.children(part, "*/{*}sheetData"), up_to_row), 0
    for first in batches:
        written = _written(chain([first], islice(batches, _PIECES_PER_FRAME - 1)), book)
        cells = _placed(written)
        span += cells.select(
            (pl.col(POSITION) + 1).filter(_starts_row().shift(-1, fill_value=True)).sum()
        ).item()
        if span > MAX_SHEET_CELLS:
            raise _spans_too_far()
        yield _shown(cells.filter(pl.col("value") != ""), book)


def _numbered(batches: Iterable[list[Element]], up_to_row: int | None) -> Iterator[dict[int, Element]]:
    """Key the rows by number. A row that does not state its number follows the one before."""
    last = 0
    for batch in batches:
        rows: dict[int, Element] = {}
        for row in batch:
            if (number := int(float(row.get("r", last + 1)))) <= last:
                raise ValueError("The rows are out of order.")
            if up_to_row and number > up_to_row:
                yield rows
                return
            if number > MAX_SHEET_ROWS:
                raise _spans_too_far()
            rows[last := number] = row
        yield rows


def _written(batches: Iterable[dict[int, Element]], book: Workbook) -> pl.DataFrame:
    """Return each cell's reference, style, kind and value as the XML spells them."""
    is_uncalculated = book.is_uncalculated
    numbers: list[int] = []
    counts: list[int] = []
    columns: dict[str, list[str | None]] = {"reference": [], "style": [], "kind": [], "value": []}
    for rows in filter(None, batches):
        space = namespace_of(next(iter(rows.values())))
        cell_tag, value_tag = f"{space}c", f"{space}v"
        by_row = [row.findall(cell_tag) for row in rows.values()]
        numbers += rows
        counts += map(len, by_row)
        cells = [cell for row in by_row for cell in row]
        kinds, values = [cell.get("t") for cell in cells], [cell.findtext(value_tag) for cell in cells]
        if is_uncalculated or not all(values) or "inlineStr" in kinds:
            for at, cell in enumerate(cells):
                is_open = len(cell) and (is_uncalculated or not values[at] or kinds[at] == "inlineStr")
                if is_open and (text := _in_place_of(values[at], cell, space, is_uncalculated)):
                    kinds[at], values[at] = "str", text
        columns["reference"] += [cell.get("r") for cell in cells]
        columns["style"] += [cell.get("s") for cell in cells] if book.styles else [None] * len(cells)
        columns["kind"] += kinds
        columns["value"] += values
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return frame.with_columns(
        pl.Series(ROW, np.repeat(np.array(numbers, np.int64), np.array(counts, np.intp)))
    )


def _in_place_of(value: str | None, cell: Element, space: str, is_uncalculated: bool) -> str | None:
    """Return a cell's inline text, or its formula if that has no value, lest it pass for empty."""
    formula = cell.findtext(f"{space}f")
    has_value = bool(value) or (value, cell.get("t")) == ("", "str")
    if formula is not None and (is_uncalculated or not has_value):
        return f"={formula}"
    inline = cell.find(f"{space}is")
    return None if inline is None else _text(inline, space)


def _text(item: Element, space: str) -> str:
    """Return a string item's text, without its phonetic guide."""
    plain = item.findtext(f"{space}t", "")
    runs = item.findall(f"{space}r")
    return plain + "".join(run.findtext(f"{space}t", "") for run in runs) if runs else plain


def _starts_row() -> pl.Expr:
    return pl.col(ROW).ne_missing(pl.col(ROW).shift())


def _placed(cells: pl.DataFrame) -> pl.DataFrame:
    """Add each cell's position. A cell that does not state its column follows the one before."""
    letters = pl.col("reference").str.strip_chars_end("0123456789")
    stated = letters.cast(_COLUMN_LETTERS).to_physical().cast(pl.Int64)
    index = pl.int_range(pl.len())
    position = index + (stated.fill_null(pl.when(_starts_row()).then(0)) - index).forward_fill()
    cells = cells.with_columns(position.alias(POSITION))
    in_order = _starts_row() | (pl.col(POSITION).diff() > 0)
    if not cells.select((in_order & (pl.col(POSITION) < _COLUMNS)).all()).item():
        raise ValueError("A cell is out of order, or beyond the last column.")
    return cells


def _shown(cells: pl.DataFrame, book: Workbook) -> pl.DataFrame:
    kinds = (
        cells.with_row_index().with_columns(pl.col("kind").fill_null("n")).partition_by("kind", as_dict=True)
    )
    texts = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
    numbers = texts.cast(pl.Float64)
    for (kind,), alike in kinds.items():
        if kind == "n":
            text, number = _numbers(alike["value"], alike["style"], book.styles)
            numbers.scatter(alike["index"], number)
        else:
            text = _words(kind, alike["value"], book)
        texts.scatter(alike["index"], text)
    shown = cells.select(ROW, POSITION, texts.alias(TEXT), numbers.alias(NUMBER))
    return shown.filter(pl.col(TEXT).str.len_bytes() > 0)


def _words(kind: str, values: pl.Series, book: Workbook) -> pl.Series:
    match kind:
        case "s":
            # These only point to the shared texts, so they are measured before anything copies them.
            texts = book.strings.gather(values.str.strip_chars().cast(pl.UInt32))
            _check_text_size(_size(texts), book)
            return texts
        case "b":
            return values.str.strip_chars().replace_strict(_TRUTHS)
        case "d":
            return values.replace({value: _moment_text(from_ISO8601(value)) for value in values.unique()})
    return _unescaped(values)


def _numbers(
    values: pl.Series, styles: pl.Series, formats: Mapping[int, NumberFormat]
) -> tuple[pl.Series, pl.Series]:
    """Return the text of numeric cells, and their numbers, with null where a format changes the meaning."""
    values = values.str.strip_chars()
    numbers = values.cast(pl.Float64)
    # Excel saves 1.1 as 1.1000000000000001. A whole number may be an id, with more digits than a float has.
    texts = values.cast(pl.Int128, strict=False).cast(pl.String).fill_null(numbers.cast(pl.String))
    if not formats:
        return texts, numbers
    indices = styles.cast(pl.Int64).fill_null(0)
    styled = indices.is_in(list(formats)).arg_true()
    pairs = list(zip(indices.gather(styled), numbers.gather(styled), strict=True))
    looks = {pair: formats[pair[0]](pair[1]) for pair in set(pairs)}
    shown = texts.clear(len(texts)).scatter(
        styled, pl.Series([looks[pair] for pair in pairs], dtype=pl.String)
    )
    return shown.fill_null(texts), numbers.set(shown.is_not_null(), None)


def _spans_too_far() -> TooLargeError:
    return TooLargeError(
        f"A sheet may span at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_CELLS:,} cells, "
        "empty ones included. Delete what lies beyond the table, or save it as CSV."
    )


def number_formats(styles: Element, epoch: datetime) -> dict[int, NumberFormat]:
    """Return, by a style's index, the formats that change what a number means to its reader.

    Those are percentages, dates, and codes such as 007. Formats that only round are left out.
    """
    codes = _BUILT_IN | {
        int(own.attrib["numFmtId"]): own.get("formatCode", "")[:_LONGEST_FORMAT]
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    format_of = cache(partial(_number_format, epoch))
    return {
        index: shown
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (shown := format_of(codes.get(int(style.get("numFmtId", 0)), "")))
    }


def _moment_text(moment: object) -> str:
    """Return a date, a time or a duration as text. A date at midnight loses its time."""
    at_midnight = isinstance(moment, datetime) and moment.time() == time()
    return str(moment).removesuffix(" 00:00:00" if at_midnight else "")


def _number_format(epoch: datetime, code: str) -> NumberFormat | None:
    if is_date_format(code):
        return partial(_moment, epoch, is_timedelta_format(code))
    if "%" in _LITERAL.sub("", code):
        return lambda value: f"{value * 100:.15g}%"
    if len(code) > 1 and not code.strip("0"):
        return lambda value: f"{value:0{len(code)}.0f}" if value.is_integer() and abs(value) < 1e15 else None
    return None


def _moment(epoch: datetime, is_duration: bool, days: float) -> str:
    try:
        return _moment_text(from_excel(days, epoch, is_duration))
    except (OverflowError, ValueError):
        return "#VALUE!"
