"""Merges results into one row of `sites` for each site of a layer.

Merging a result twice, or results out of order, changes nothing. The exception is a request that a wrong
clock dated in the future. It gives way to whichever request comes next, so that it cannot hold its sites
until its date comes.

A merged row has its site's newest forecast. Before it is stored, `pending` may put an earlier forecast's
warning in that place. It finds those in the site's history, so the order of forecasts does not matter
there either. But the row is then as old as the warning, and a late answer that is newer than that
replaces it.

A frame of sites has the columns of `sites`, and beside each block the id of its request.
"""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl
from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.sites.index import BY_FORECAST, NOWHERE
from runout.store.database import is_among
from runout.store.history import FORECAST, RETIREMENT
from runout.store.record import start_of_future
from runout.store.schema import request_of, sites

KEY = (SITE_ID, "task_key", "scenario")
PLACE = ("placed_by", "placed_by_severity", "placed_by_row", "longitude", "latitude")

_ANSWER = ("request_id", "severity", "row_number")
_REQUESTS = {"request_id": "block", "forecast_id": "forecast_block", "refused_by": "refused_block"}
_STORED = select(sites, *(request_of(sites.c[block]).label(name) for name, block in _REQUESTS.items()))
_TYPES = pl.Schema({column.name: column.type.python_type for column in _STORED.selected_columns})

_LATEST = pl.coalesce("forecast_id", "request_id")
# Each group of columns is taken from the row that ranks highest by these keys, of which the first is a
# request. A later result clears a forecast, a refusal and a retirement, since it has nulls for them.
_RANKS: dict[tuple[str, ...], Sequence[pl.Expr]] = {
    (*_ANSWER, "block"): [*map(pl.col, _ANSWER)],
    PLACE: [*map(pl.col, PLACE[:3])],
    ("forecast_id", "forecast_severity", "forecast_row", "forecast_block", "class_set"): [
        _LATEST,
        pl.coalesce("forecast_severity", "severity"),
        pl.coalesce("forecast_row", "row_number"),
    ],
    ("valid_until",): [_LATEST, pl.col("valid_until")],
    ("refused_by", "refused_row", "refused_block"): [
        pl.coalesce("refused_by", _LATEST),
        pl.col("refused_row"),
    ],
    ("retired_by",): [pl.coalesce("retired_by", _LATEST)],
}


def as_sites(results: pl.DataFrame) -> pl.DataFrame:
    """Return, for each result that is on a layer, the row that its site would have if it had no other."""
    kind, request, severity, row, block = map(pl.col, ("kind", *_ANSWER, "block"))
    is_forecast, is_placed = kind == FORECAST, pl.col("longitude").is_not_null()
    is_scored = severity.is_not_null() & (kind != RETIREMENT)
    answer, forecast = pl.when(is_scored & ~is_forecast), pl.when(is_scored & is_forecast)
    refusal, placement = pl.when(severity.is_null()), pl.when(is_placed | is_forecast)
    is_provisional = is_forecast | severity.is_null()
    provisional = pl.when(is_placed).then(BY_FORECAST + request).otherwise(pl.lit(""))
    return results.drop_nulls("scenario").select(
        *KEY,
        answer.then(pl.col(*_ANSWER, "block")),
        placed_by=placement.then(pl.when(is_provisional).then(provisional).otherwise(request)),
        placed_by_severity=placement.then(pl.when(is_provisional).then(0.0).otherwise(severity)),
        placed_by_row=placement.then(row),
        longitude=placement.then(pl.col("longitude").fill_null(NOWHERE[0])),
        latitude=placement.then(pl.col("latitude").fill_null(NOWHERE[1])),
        forecast_id=forecast.then(request),
        forecast_severity=forecast.then(severity),
        forecast_row=forecast.then(row),
        forecast_block=forecast.then(block),
        class_set=pl.when(is_scored).then("class_set"),
        valid_until=forecast.then("valid_until"),
        refused_by=refusal.then(request),
        refused_row=refusal.then(row),
        refused_block=refusal.then(block),
        retired_by=pl.when(kind == RETIREMENT).then(request),
    )


def merged(*frames: pl.DataFrame) -> pl.DataFrame:
    """Merge frames of sites, whose rows are in the order of their arrival, into one row for each site."""
    rows = pl.concat(frames, how="diagonal")
    if rows[SITE_ID].n_unique() == rows.height:
        return rows
    is_last = pl.any_horizontal(pl.col(KEY).ne_missing(pl.col(KEY).shift(-1)))
    site = is_last.shift(fill_value=False).cum_sum()
    rows = rows.sort(KEY, maintain_order=True).with_columns(is_last=is_last, site=site)
    future, requests = start_of_future(), (keys[0] for keys in _RANKS.values())
    # Asking whether a request still stands costs more than all the rest, and is seldom needed.
    has_future = rows.select(pl.any_horizontal(request > future for request in requests).any()).item()

    def highest(request: pl.Expr, *others: pl.Expr) -> pl.Expr:
        """Return the position of each site's highest row."""
        stands = (request <= future) | (request == request.last(ignore_nulls=True).over("site"))
        keys = (pl.col("site"), *([stands] if has_future else []), request, *others)
        return pl.arg_sort_by(key.alias(str(at)) for at, key in enumerate(keys)).filter("is_last")

    places = rows.select(highest(*keys).alias(names[0]) for names, keys in _RANKS.items())
    groups = rows[KEY].filter(rows["is_last"]), *(rows[names][places[names[0]]] for names in _RANKS)
    return pl.DataFrame([column for group in groups for column in group])


def as_stored(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a frame of sites with just the columns of `sites`, which does not repeat an answer's rank."""
    is_apart = pl.col("placed_by").ne_missing(pl.col("request_id"))
    is_apart |= pl.col("placed_by_row").ne_missing(pl.col("row_number"))
    return rows.with_columns(pl.when(is_apart).then(pl.col(PLACE[:3]))).select(sites.c.keys())


async def read_sites(connection: AsyncConnection, *keys: Collection[Any]) -> pl.DataFrame:
    """Return the stored sites that have one of the given values in each column of `KEY`."""
    wanted = (is_among(connection, sites.c[name], own) for name, own in zip(KEY, keys, strict=True))
    rows = frame_of((await connection.execute(_STORED.where(*wanted))).all(), _TYPES)
    by_answer = pl.when(pl.col("placed_by").is_null() & pl.col("longitude").is_not_null())
    return rows.with_columns(
        by_answer.then(like).otherwise(name).alias(name) for name, like in zip(PLACE, _ANSWER, strict=False)
    )


def frame_of(rows: Sequence[Row[*tuple[Any, ...]]], types: pl.Schema) -> pl.DataFrame:
    """Return a query's rows as a frame."""
    return pl.DataFrame(list(zip(*rows, strict=True)) or None, types, orient="col")
