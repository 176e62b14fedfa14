"""Writes result frames as CSV, JSON, GeoJSON, GeoPackage, Parquet or xlsx.

In CSV, a user's text is guarded so that it does not run as a formula when a spreadsheet opens the file.
"""

import codecs
import io
import shutil
from collections.abc import Iterable, Iterator
from typing import IO

import orjson
import polars as pl

from runout.core.errors import TooLargeError, needing_extra
from runout.core.fields import LATITUDE, LONGITUDE
from runout.tables.grid import ROW, all_start_within, cell, number, with_text, without
from runout.tables.options import Format, Layout
from runout.tables.results import map_ahead, slices, text_bytes
from runout.tables.temporary import spool

_FORMULA_START = r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]"
# A signed number, or a dash, computes nothing.
_HARMLESS = r"^\s*[+-][0-9.,' \u00a0\u202f]*([eE][+-]?[0-9]+)?%?\s*$"

_FREE_KEY_BYTES = 32 * 2**20
_KEY_BYTES_PER_CELL_BYTE = 50
_JSON_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$"


def write(format: Format, layout: Layout, frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the frames as they come, holding a few at a time. The file need not be able to seek."""
    if format == "parquet":
        from runout.tables.parquet import write_parquet

        write_parquet(_with_types(layout, frames), file)
        return
    frames = map(with_text, frames)
    if format == "csv":
        _write_csv(layout, frames, file)
    elif format == "xlsx":
        from runout.tables.xlsx.writer import write_xlsx

        with spool() as book:
            write_xlsx(layout, frames, book)
            book.seek(0)
            shutil.copyfileobj(book, file)
    elif format == "gpkg":
        with needing_extra("terrain", "A GeoPackage"):
            from runout.tables.geopackage import geopackage_of

        file.write(geopackage_of(layout, _keys(layout), frames))
    else:
        _write_array(format, layout, frames, file)


def _with_types(layout: Layout, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the answer's columns under their own names, with the same types in every frame.

    A typed column keeps its type. Of the columns of text, those that were read as numbers become numbers,
    with null for a cell that its row's error quotes.
    """
    keys = _keys(layout)
    read = {reading.position for reading in layout.readings.values() if reading.unit}
    for frame in frames:
        numeric = {at for at in read if number(at) in frame and frame[cell(at)].dtype == pl.String}
        own = [frame[number(at) if at in numeric else cell(at)].alias(key) for at, key in keys.items()]
        yield pl.DataFrame([*own, *(frame[name] for name in (*layout.results, *layout.along))])


def _within_key_limit(layout: Layout, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the frames in slices. Refuse headers that, repeated in every row, dwarf the cells."""
    per_row, spare = len(orjson.dumps(list(layout.headers.values()))), _FREE_KEY_BYTES
    for frame in frames:
        spare += _KEY_BYTES_PER_CELL_BYTE * int(text_bytes(frame, map(cell, layout.headers)).sum())
        if (spare := spare - per_row * frame.height) < 0:
            raise TooLargeError(
                f"JSON repeats the headers in every row, where they may take {_FREE_KEY_BYTES:,} bytes and "
                f"{_KEY_BYTES_PER_CELL_BYTE} times the size of the cells. Ask for CSV, or shorten them."
            )
        yield from slices(frame, per_row + 1000)


def _write_csv(layout: Layout, frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    dialect, names = layout.dialect, [*map(cell, layout.headers), *layout.results]

    def put(frame: pl.DataFrame, safe: Iterable[str] = ()) -> None:
        buffer = io.BytesIO()
        guarded(frame, safe).write_csv(
            buffer,
            include_header=False,
            separator=dialect.separator,
            decimal_comma=dialect.decimal == "comma",
        )
        file.write(buffer.getvalue())

    file.write(codecs.BOM_UTF8 if dialect.byte_order_mark else b"")
    headers = [header or None for header in (*layout.headers.values(), *layout.results)]
    put(pl.DataFrame([headers], dict.fromkeys(names, pl.String), orient="row"))
    # A plain number computes nothing, but a position such as -33°24' would be taken for a formula.
    plain = layout.headers.keys() - {
        reading.position
        for name, reading in layout.readings.items()
        if name in (LATITUDE.name, LONGITUDE.name)
    }
    for frame in frames:
        numeric = (at for at in plain if number(at) in frame and not frame[number(at)].has_nulls())
        put(frame[names], map(cell, numeric))


def _write_array(format: Format, layout: Layout, frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    opening, element, closing = _ARRAYS[format]

    def encoded(piece: pl.DataFrame) -> bytes:
        buffer = io.BytesIO()
        piece.select(element(layout, piece)).write_csv(
            buffer, include_header=False, quote_style="never", line_terminator=",\n"
        )
        buffer.truncate(buffer.tell() - 2)
        return buffer.getvalue()

    file.write(opening)
    for count, elements in enumerate(map_ahead(encoded, filter(len, _within_key_limit(layout, frames)))):
        file.write(b",\n" if count else b"\n")
        file.write(elements)
    file.write(b"\n" + closing)


def _object(layout: Layout, frame: pl.DataFrame) -> pl.Expr:
    pieces = [pl.lit("{")]
    for position, key in _keys(layout).items():
        pieces += [pl.lit(f"{orjson.dumps(key).decode()}:"), _value(position, frame), pl.lit(",")]
    return pl.concat_str(*pieces, pl.struct(*layout.results, *layout.along).struct.json_encode().str.slice(1))


def _keys(layout: Layout) -> dict[int, str]:
    """Return a distinct JSON key for each column, since a table may repeat a header."""
    keys, taken = {}, set(layout.results)
    for position, header in layout.headers.items():
        key = header or f"column {position + 1}"
        while key in taken:
            key = f"{key} (column {position + 1})"
        keys[position] = key
        taken.add(key)
    return keys


def _value(position: int, frame: pl.DataFrame) -> pl.Expr:
    """Return a cell as JSON: a number if it was read as one, in its own digits if possible, or else text."""
    text = pl.col(cell(position))
    quoted = pl.struct(text.alias("v")).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    if number(position) not in frame:
        return quoted
    value = pl.col(number(position))
    verbatim = (text.str.contains(_JSON_NUMBER) & (text.cast(pl.Float64, strict=False) == value)).fill_null(
        False
    )
    if frame.select((verbatim & value.is_finite()).all(ignore_nulls=False)).item():
        return text
    return (
        pl.when(value.is_finite())
        .then(pl.when(verbatim).then(text).otherwise(value.cast(pl.String)))
        .otherwise(quoted)
    )


def _feature(layout: Layout, frame: pl.DataFrame) -> pl.Expr:
    latitude, longitude = pl.col(LATITUDE.name), pl.col(LONGITUDE.name)
    placed = latitude.is_between(*LATITUDE.bounds) & longitude.is_between(*LONGITUDE.bounds)
    point = pl.concat_str(
        pl.lit('{"type":"Point","coordinates":['), longitude, pl.lit(","), latitude, pl.lit("]}")
    )
    geometry = pl.when(placed).then(point).otherwise(pl.lit("null"))
    if layout.geometry in frame:
        geometry = pl.lit(_shapes_as_json(frame[layout.geometry])).fill_null(geometry)
    return pl.concat_str(
        pl.lit('{"type":"Feature",'),
        *((pl.lit('"id":'), pl.col(ROW), pl.lit(",")) if ROW in frame else ()),
        pl.lit('"geometry":'),
        geometry,
        pl.lit(',"properties":'),
        _object(layout, frame),
        pl.lit("}"),
    )


def _shapes_as_json(wkb: pl.Series) -> pl.Series:
    with needing_extra("terrain", "An outline or a line"):
        import shapely

    return pl.Series(shapely.to_geojson(shapely.from_wkb(wkb.to_numpy())).tolist(), dtype=pl.String)


_ARRAYS = {
    "json": (b"[", _object, b"]\n"),
    "geojson": (b'{"type":"FeatureCollection","features":[', _feature, b"]}\n"),
}


def guarded(frame: pl.DataFrame, safe: Iterable[str] = ()) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. The `safe` columns are not searched."""
    kinds = (pl.String, pl.Categorical, pl.Enum)
    texts = (cells.cast(pl.String) for cells in without(frame, *safe) if cells.dtype in kinds)
    risky = [_guard(pl.lit(text)).alias(text.name) for text in texts if _may_run(text)]
    return frame.with_columns(risky) if risky else frame


def _may_run(texts: pl.Series) -> bool:
    return not all_start_within(texts, "Az", "09") and texts.str.contains(f"^{_FORMULA_START}").any()


def _guard(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(f"^{_FORMULA_START}") & ~text.str.contains(_HARMLESS)
    return pl.when(runs).then("'" + text).otherwise(text)


def without_guard(text: pl.Expr) -> pl.Expr:
    """Remove the apostrophe that `guarded` gave to a cell of an earlier answer."""
    return text.str.replace(f"^'({_FORMULA_START})", "${1}")
