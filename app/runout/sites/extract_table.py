"""Extracts the values of each site's rows from a record whose answer is a table."""

from functools import cached_property
from typing import Any

import polars as pl

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH
from runout.sites.extract import name_from_position
from runout.sites.index import SHAPES, TIME_FORMAT, VALID_AT, VALID_UNTIL, Progress, declared_task
from runout.sites.results import HAS_POSITION, SCORED, Batch, batch_of_table
from runout.store.record import Record
from runout.tables.cells import Convention
from runout.tables.grid import ROW, cell, number
from runout.tables.options import Layout, Reading

_SITE_COLUMNS = (SITE_ID, LONGITUDE.name, LATITUDE.name)
# These are the same for every row, and are read from the record.
_RECORD_COLUMNS = ("model", "model_version", "level", "evidence")
_CELLS_PER_CHUNK = 18_000_000
_PARQUET_BYTES_PER_CHUNK = 128 * 2**20
# A narrower strip dirties fewer pages of the index by place, but every strip dirties the index by site again.
# A reader may have to wait for one.
_ROWS_PER_BATCH = 50_000


class Chunk:
    """Successive parts of a stored table, held in memory so that their rows are indexed in a faster order.

    In a file's own order, nearly every row would dirty a page of its own in the index by site, and another
    in the index by place. So each batch is a strip of the map, and is written in the order of its sites.

    `Progress` counts rows in this order. A release that changes it, or where a chunk ends, must set each
    waiting table's `rows_done` back to 0.
    """

    def __init__(self, record: Record, start: Progress) -> None:
        # A table whose rows were all refused has a problem document in place of its layout.
        self._record, self._layout = record, Layout.from_json(record.answer) or Layout(results=("error",))
        self._task = declared_task(record.task)
        self.start = self.end = start._replace(rows_done=0)
        self._values: list[pl.DataFrame] = []
        self._prepared: dict[int, tuple[Batch, Progress]] = {}
        self._rows = self._bytes = 0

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
                rows = rows.filter(~SCORED)
            values = _row_values(self._layout, rows)
            self._rows += rows.height
            # Every reader knows these columns, and takes a missing one for null.
            known = ("warnings", "error", *(self._task.output_columns if self._task else ()))
            self._values.append(values.drop(n for n in known if n in values and not values[n].count()))
        self._bytes += len(parquet)
        self.end = Progress(self.end.part + 1, self.end.rows_before_part + height, 0)

    def batch(self, done: int) -> tuple[Batch | None, Progress]:
        """Return the batch that follows the first `done` rows, if any, and the progress once it is written.

        The last one is remembered, so that it can be prepared ahead.
        """
        if not self._rows:
            return None, self.end
        if done not in self._prepared:
            rows, end = self._all_values[self._order[done : done + _ROWS_PER_BATCH]], done + _ROWS_PER_BATCH
            progress = self.start._replace(rows_done=end) if end < self._rows else self.end
            self._prepared = {done: (batch_of_table(self._record, rows, self._shared_values()), progress)}
        return self._prepared[done]

    @cached_property
    def _all_values(self) -> pl.DataFrame:
        # A column that is empty in one part may have no type there.
        return pl.concat(self._values, how="diagonal_relaxed", rechunk=False)

    @cached_property
    def _order(self) -> pl.Series:
        """The rows from west to east, and before them those without a position, by site."""
        rows = self._all_values.lazy().select(_SITE_COLUMNS[:2]).with_row_index()
        is_placed = pl.col(LONGITUDE.name).is_not_null()
        unplaced = rows.filter(~is_placed).sort(SITE_ID, maintain_order=True)
        placed = rows.filter(is_placed).sort(LONGITUDE.name, maintain_order=True)
        return pl.concat([unplaced, placed]).select("index").collect().to_series()

    def _shared_values(self) -> dict[str, Any]:
        record, layout = self._record, self._layout
        of_record = record.model, record.model_version, layout.level, layout.evidence
        fixed = {name: _fixed_input(given) for name, given in layout.fixed.items()}
        return fixed | dict(zip(_RECORD_COLUMNS, of_record, strict=True))


def _rows_with_sites(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the rows that have a valid site id or a position, and name those that have no id."""
    site_id = pl.col(SITE_ID)
    rows = rows.with_columns(site_id.str.strip_chars())
    # Such an id was the reason for its row's refusal, and the database could not hold it.
    invalid = (site_id.str.len_chars() > SITE_ID_MAX_LENGTH) | site_id.str.contains("\0", literal=True)
    rows = rows.filter(~invalid.fill_null(False), (site_id != "").fill_null(False) | HAS_POSITION)
    unnamed = (rows[SITE_ID].fill_null("") == "").arg_true()
    names = pl.Series(map(name_from_position, rows[unnamed, _SITE_COLUMNS[1:]].rows()), dtype=pl.String)
    return rows.with_columns(rows[SITE_ID].scatter(unnamed, names))


def _row_values(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the values to store for each row: its results, and its inputs in the task's names and units."""
    inputs = {
        name: _column_input(reading, rows)
        for name, reading in layout.readings.items()
        if name not in _SITE_COLUMNS and cell(reading.position) in rows
    }
    own = (
        SITE_ID,
        ROW,
        LATITUDE.name,
        LONGITUDE.name,
        *layout.results,
        *(name for name in SHAPES if name in rows),
    )
    results = {name: pl.col(name) for name in own if name not in _RECORD_COLUMNS}
    results |= {
        name: pl.col(name).dt.strftime(TIME_FORMAT) for name in (VALID_AT, VALID_UNTIL) if name in rows
    }
    return rows.select(**inputs | results)


def _fixed_input(given: float | str) -> float | str:
    value: float | None = Convention().parse(pl.Series([str(given)])).item()
    return given if value is None else value


def _column_input(reading: Reading, rows: pl.DataFrame) -> pl.Expr:
    if number(reading.position) not in rows:
        return pl.col(cell(reading.position))
    typed = pl.col(number(reading.position))
    return typed if reading.factor == 1 else (typed * reading.factor).round_sig_figs(14)
