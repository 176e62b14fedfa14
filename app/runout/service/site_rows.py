"""Finds what the rows of a recorded table say of sites. It loads polars, so import it where it is needed."""

import polars as pl

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH
from runout.service.site_results import layer_of, name_at
from runout.store.backlog import Progress
from runout.store.record import Record
from runout.store.site_index import SiteResult
from runout.tables.grid import ROW, cell, number
from runout.tables.layout import Layout, Reading
from runout.tables.numbers import Convention

_PLACE = (SITE_ID, LONGITUDE.name, LATITUDE.name)
_IN_THE_RECORD = ("model", "model_version")


def results_of_part(
    record: Record, parquet: bytes, progress: Progress, most: int
) -> tuple[list[SiteResult], Progress]:
    """The results among the next `most` rows of a table, and where to go on from."""
    part = pl.read_parquet(parquet)
    end = progress.rows_before_part + part.height
    next_part = Progress(progress.part + 1, end, end)
    if not any(part[name].count() for name in _PLACE if name in part):
        return [], next_part
    rows = part.slice(progress.rows_done - progress.rows_before_part, most)
    if ROW not in rows:
        rows = rows.with_row_index(ROW, progress.rows_done + 1)
    done = progress.rows_done + rows.height
    return _results(record, rows), next_part if done == end else progress._replace(rows_done=done)


def _results(record: Record, rows: pl.DataFrame) -> list[SiteResult]:
    site_id = pl.col(SITE_ID)
    # Such an id was the reason for its row's refusal, and the database could not hold it.
    unfit = (site_id.str.len_chars() > SITE_ID_MAX_LENGTH) | site_id.str.contains("\0", literal=True)
    rows = rows.filter(~unfit.fill_null(False))
    said = _said(Layout.from_json(record.answer) or Layout(results=()), rows)
    places = rows.select(ROW, pl.col("error").is_null(), *_PLACE)
    names, layer, results = tuple(said.columns), layer_of(record), []
    for (row, scored, given, longitude, latitude), values in zip(places.rows(), said.rows(), strict=True):
        position = (longitude, latitude) if scored and longitude is not None else None
        if site := given or name_at(position):
            results.append(
                SiteResult(record.id, row, site, names, values, layer if scored else None, position)
            )
    return results


def _said(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    """Each row's inputs under the task's names and in its units, and its results."""
    inputs = {name: _fixed(given) for name, given in layout.fixed.items()}
    for name, reading in layout.readings.items():
        if name not in _PLACE and cell(reading.position) in rows:
            inputs[name] = _input(reading, rows)
    results = {
        name: pl.col(name)
        for name in (LATITUDE.name, LONGITUDE.name, *layout.results)
        if name not in (SITE_ID, *_IN_THE_RECORD)
    }
    return rows.select(
        **inputs | results | {"level": pl.lit(layout.level), "evidence": pl.lit(layout.evidence)}
    )


def _fixed(given: float | str) -> pl.Expr:
    value = Convention().parse(pl.Series([str(given)])).item()
    return pl.lit(given if value is None else value)


def _input(reading: Reading, rows: pl.DataFrame) -> pl.Expr:
    if number(reading.position) not in rows:
        return pl.col(cell(reading.position))
    typed = pl.col(number(reading.position))
    return typed if reading.factor == 1 else (typed * reading.factor).round_sig_figs(14)
