"""Extracts site results from a record whose answer is a table.

This module loads polars, so the indexer imports it only when it meets a table.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH, Category
from runout.core.task import Task
from runout.sites.extract import layer_of, name_from_position
from runout.sites.index import (
    SHAPES,
    TIME_FORMAT,
    VALID_AT,
    VALID_UNTIL,
    Constants,
    Progress,
    Row,
    SiteResult,
    declared_task,
)
from runout.store.history import FORECAST
from runout.store.record import Record
from runout.tables.cells import Convention
from runout.tables.grid import ROW, cell, number
from runout.tables.options import Layout, Reading

_SITE_COLUMNS = (SITE_ID, LONGITUDE.name, LATITUDE.name)
# These are the same for every row, and are read from the record.
_RECORD_COLUMNS = ("model", "model_version")
_SCORED = pl.col("error").is_null()
_HAS_POSITION = (pl.col(LONGITUDE.name).abs() <= 180) & (pl.col(LATITUDE.name).abs() <= 90)
# Twice the inverse hyperbolic sine of the largest float is less than this.
_SPAN_OF_AMOUNTS = 1500
_CELLS_PER_CHUNK = 12_000_000
_PARQUET_BYTES_PER_CHUNK = 128 * 2**20
# A narrower strip dirties fewer pages of the index by place, but every strip dirties the index by site again.
_ROWS_PER_STRIP = 35_000
# A shape's coordinates are kept to about a centimetre.
_SHAPE_DECIMALS = 7


class Chunk:
    """Successive parts of a stored table, held in memory so that their rows are indexed in a faster order.

    In a file's own order, nearly every row would dirty a page of its own in the index by site, and another
    in the index by place. So the rows go by strips of the map, and by site within a strip.

    `Progress` counts rows in this order. A release that changes it, or where a chunk ends, must set each
    waiting table's `rows_done` back to 0.
    """

    def __init__(self, record: Record, start: Progress) -> None:
        # A table whose rows were all refused has a problem document in place of its layout.
        self._record, self._layout = record, Layout.from_json(record.answer) or Layout(results=("error",))
        self._task = declared_task(record.task)
        self.start = self.end = start._replace(rows_done=0)
        self._places: list[pl.DataFrame] = []
        self._values: list[pl.DataFrame] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        """Whether the chunk has reached its limit of cells or of bytes."""
        cells = sum(values.height * values.width for values in self._values)
        return cells >= _CELLS_PER_CHUNK or self._bytes >= _PARQUET_BYTES_PER_CHUNK

    def add(self, parquet: bytes) -> None:
        """Add the table's next part, which is the one at `end`."""
        places = pl.selectors.by_name(_SITE_COLUMNS, require_all=False)
        height, *filled = pl.scan_parquet(parquet).select(pl.len(), places.count()).collect().row(0)
        if any(filled):
            part = pl.read_parquet(parquet)
            rows = _rows_with_sites(
                part if ROW in part else part.with_row_index(ROW, self.end.rows_before_part + 1)
            )
            if self._record.status != 200:
                # No caller was given these results.
                rows = rows.filter(~_SCORED)
            severity = pl.when(_SCORED).then(severity_of(self._task, rows)).alias("severity")
            is_trusted = _SCORED | (self._record.kind == FORECAST)
            position = pl.when(is_trusted & _HAS_POSITION).then(pl.col(_SITE_COLUMNS[1:]))
            shapes = (pl.when(_SCORED).then(name).alias(name) for name in SHAPES if name in rows)
            self._places.append(rows.select(ROW, severity, SITE_ID, position, *shapes))
            self._values.append(_row_values(self._layout, rows))
        self._bytes += len(parquet)
        self.end = Progress(self.end.part + 1, self.end.rows_before_part + height, 0)

    def results(self, done: int, limit: int) -> tuple[list[SiteResult], Progress]:
        """Return up to `limit` results after the first `done`, and the progress once they are written."""
        if not self._places:
            return [], self.end
        chosen = self._order[done : done + limit]
        places, values = (_concatenate(frames)[chosen] for frames in (self._places, self._values))
        # Every reader knows these columns, and takes a missing one for null.
        known = ("warnings", "error", *(self._task.output_columns if self._task else ()))
        values = values.drop(name for name in known if name in values and not values[name].count())
        request_id, names, layer = self._record.id, tuple(values.columns), layer_of(self._record)
        alike = self._record.kind, _constants(self._layout)
        results = [
            SiteResult(request_id, row, site, names, said, layer, None if x is None else (x, y), rank, *alike)
            for (row, rank, site, x, y), said in zip(places[:, :5].rows(), values.rows(), strict=True)
        ]
        for name in SHAPES.keys() & places.columns:
            for index, shape in _shape_rows(name, places[name]):
                results[index] = results[index]._replace(shapes=(*results[index].shapes, shape))
        done += len(results)
        return results, self.start._replace(rows_done=done) if done < len(self._order) else self.end

    @cached_property
    def _order(self) -> pl.Series:
        places = _concatenate(self._places)
        strip = (pl.col(LONGITUDE.name).fill_null(0).rank("min").cast(pl.Int64) - 1) // _ROWS_PER_STRIP
        return places.select(pl.arg_sort_by(strip, SITE_ID, ROW)).to_series()


def severity_of(task: Task | None, rows: pl.DataFrame) -> pl.Expr:
    """Return an expression that ranks rows by the task's verdict, and then by its headline output.

    A row with no verdict counts as the mildest class. Where the headline has alternatives, a row with a
    preferred one ranks above a row without it. An old answer may lack any of these columns.
    """
    if task is None:
        return pl.lit(0.0)
    names = [name for name in task.headline if name in rows]
    # The fraction rises with the amount, and stays between 0 and 1.
    amounts = (
        len(names) - index + 0.5 + pl.col(name).cast(pl.Float64).arcsinh() / _SPAN_OF_AMOUNTS
        for index, name in enumerate(names)
    )
    severity = pl.coalesce(*amounts, pl.lit(0.0))
    for output in task.outputs:
        if output.name == task.verdict and output.name in rows and isinstance(output, Category):
            ranks = {label: rank for rank, label in enumerate(output.labels)}
            rank = (
                pl.col(output.name).cast(pl.String).replace_strict(ranks, default=0, return_dtype=pl.Float64)
            )
            severity += rank.fill_null(0) * (len(names) + 1)
    return severity


def _shape_rows(name: str, column: pl.Series) -> Iterable[tuple[int, Row]]:
    """Return the index of each row that has a shape, with the shape's name, box and GeoJSON."""
    if not column.count():
        return ()
    # Whatever stored a shape had this optional library.
    import shapely

    shapes = shapely.transform(shapely.from_wkb(column.to_numpy()), lambda xy: xy.round(_SHAPE_DECIMALS))
    # A GIS layer has one type of geometry, and GeoJSON winds a polygon's outer ring anticlockwise.
    parts, owners = shapely.get_parts(shapes, return_index=True)
    filled = ~shapely.is_empty(parts)
    rows, groups = np.unique(owners[filled], return_inverse=True)
    if not len(rows):
        return ()
    collect = shapely.multipolygons if SHAPES[name] == "MultiPolygon" else shapely.multilinestrings
    shapes = collect(shapely.orient_polygons(parts[filled]), indices=groups)
    described = zip(shapely.bounds(shapes).tolist(), shapely.to_geojson(shapes), strict=True)
    return zip(rows.tolist(), ((name, *box, text) for box, text in described), strict=True)


def _concatenate(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Join frames without copying. A column that is empty in one frame may have no type there."""
    return pl.concat(frames, how="diagonal_relaxed", rechunk=False)


def _rows_with_sites(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the rows that have a valid site id or a position, and name those that have no id."""
    site_id = pl.col(SITE_ID)
    rows = rows.with_columns(site_id.str.strip_chars())
    # Such an id was the reason for its row's refusal, and the database could not hold it.
    invalid = (site_id.str.len_chars() > SITE_ID_MAX_LENGTH) | site_id.str.contains("\0", literal=True)
    rows = rows.filter(~invalid.fill_null(False), (site_id != "").fill_null(False) | _HAS_POSITION)
    unnamed = (rows[SITE_ID].fill_null("") == "").arg_true()
    names = pl.Series(map(name_from_position, rows[unnamed, _SITE_COLUMNS[1:]].rows()), dtype=pl.String)
    return rows.with_columns(rows[SITE_ID].scatter(unnamed, names))


def _row_values(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the values to store for each row: its results, and its inputs in the task's names and units."""
    inputs = {name: pl.lit(_fixed_input(given)) for name, given in layout.fixed.items()}
    for name, reading in layout.readings.items():
        if name not in _SITE_COLUMNS and cell(reading.position) in rows:
            inputs[name] = _column_input(reading, rows)
    results = {
        name: pl.col(name)
        for name in (LATITUDE.name, LONGITUDE.name, *layout.results)
        if name not in (SITE_ID, *_RECORD_COLUMNS, *SHAPES)
    }
    results |= {
        name: pl.col(name).dt.strftime(TIME_FORMAT) for name in (VALID_AT, VALID_UNTIL) if name in rows
    }
    return rows.select(**inputs | results).drop(dict(_constants(layout)), strict=False)


def _constants(layout: Layout) -> Constants:
    """Return the values that are stored once for all of a table's rows.

    Headings are never pruned, so an input is among them only if it is a label, of which a task has few.
    """
    varying = {*layout.readings, *layout.results}
    fixed = {name: _fixed_input(given) for name, given in layout.fixed.items() if name not in varying}
    labels = {name: value for name, value in fixed.items() if isinstance(value, str)}
    return tuple((labels | {"level": layout.level, "evidence": layout.evidence}).items())


def _fixed_input(given: float | str) -> float | str:
    value: float | None = Convention().parse(pl.Series([str(given)])).item()
    return given if value is None else value


def _column_input(reading: Reading, rows: pl.DataFrame) -> pl.Expr:
    if number(reading.position) not in rows:
        return pl.col(cell(reading.position))
    typed = pl.col(number(reading.position))
    return typed if reading.factor == 1 else (typed * reading.factor).round_sig_figs(14)
