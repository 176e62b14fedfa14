"""Keeps a warning on the map until it is due, unless a later forecast is for that time too, or is worse.

Otherwise a calm forecast for five o'clock would hide the warning for four.
"""

import polars as pl
from sqlalchemy import and_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.sites.index import TIME_FORMAT, declared_task
from runout.sites.merge import KEY, frame_of
from runout.sites.results import least_warning_severity
from runout.store.database import is_among
from runout.store.history import FORECAST
from runout.store.record import time_of
from runout.store.schema import request_of, site_results, sites

_DUE = pl.Schema({SITE_ID: pl.String(), "valid_at": pl.String()})


async def held_back(connection: AsyncConnection, results: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Return the results, of which those that would hide a pending warning no longer change a map.

    `known` has their sites' stored rows. A forecast's results come as a batch of their own.
    """
    first = results.row(0, named=True)
    if first["kind"] != FORECAST or not (task := declared_task(first["task"])):
        return results
    now = time_of(first["request_id"]).strftime(TIME_FORMAT)
    warned = known.filter(
        pl.col("forecast_severity") >= least_warning_severity(task),
        pl.col("valid_until") > now,
        pl.col("forecast_id") < first["request_id"],
    )
    if warned.is_empty():
        return results
    is_shown = and_(
        site_results.c.site_id == sites.c.site_id,
        site_results.c.request_id == request_of(sites.c.forecast_block),
        site_results.c.row_number == sites.c.forecast_row,
    )
    query = select(sites.c.site_id, site_results.c.valid_at).join_from(sites, site_results, is_shown)
    query = query.where(
        is_among(connection, sites.c.site_id, warned[SITE_ID].to_list()),
        *(sites.c[name] == first[name] for name in KEY[1:]),
    )
    due = warned.join(frame_of((await connection.execute(query)).all(), _DUE), SITE_ID)
    start, end = _span(now)
    by_site = results.drop_nulls("severity").group_by(SITE_ID)
    later = by_site.agg(first=start.min(), last=end.max(), worst=pl.col("severity").max())
    held = due.join(later, SITE_ID).filter(
        end >= _instant(pl.lit(now)),
        (pl.col("first") > end) | (pl.col("last") < start),
        pl.col("worst") < pl.col("forecast_severity"),
    )
    hides = pl.col(SITE_ID).is_in(held[SITE_ID].implode()) & pl.col("severity").is_not_null()
    return results.with_columns(pl.when(~hides).then("scenario"))


def _span(now: str) -> tuple[pl.Expr, pl.Expr]:
    """Return the first and the last second that a row is for. One with no time runs from now."""
    times = pl.coalesce("valid_at", f"{now}/" + pl.col("valid_until")).str.split("/")
    start, end = _instant(times.list.first()), _instant(times.list.last())
    return start, pl.max_horizontal(start, end - pl.duration(seconds=1))


def _instant(text: pl.Expr) -> pl.Expr:
    return text.str.to_datetime(TIME_FORMAT, strict=False)
