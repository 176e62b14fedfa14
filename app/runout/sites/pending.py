"""Keeps a warning on the map until it is due, so that a calm five o'clock cannot hide a warning for four.

A warning that is still to come stands until a later forecast scores its time again, or the site gets a new
answer. A site shows the worst of its newest forecast's rows and the warnings that stand.

`standing` and `with_warnings` are that rule. They start from a site's history and not from what it showed
before, so the writer and a withdrawal reach the same map. The rest finds the little history that matters.
"""

import asyncio
from datetime import datetime, timedelta
from typing import Any

import polars as pl
from sqlalchemy import (
    ColumnElement,
    Row,
    Select,
    and_,
    case,
    func,
    select,
    union,
    union_all,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.fields import SITE_ID
from runout.sites.index import NOW_LASTS, TIME_FORMAT, Layer, declared_task
from runout.sites.merge import KEY, as_sites, frame_of, merged
from runout.sites.results import RESULT_KEY, least_warning_severity, read_results
from runout.store.database import is_among, listed
from runout.store.history import FORECAST
from runout.store.record import id_prefix, start_of_future, time_of
from runout.store.schema import requests, site_results

_HISTORY = pl.Schema({column.name: column.type.python_type for column in site_results.c})
# The day on which the clocks go back is the longest that a row can be for.
_LONGEST_DAY = timedelta(hours=26)


def standing(history: pl.DataFrame) -> pl.DataFrame:
    """Return the scored rows of each site's newest forecast, and the earlier ones that still stand.

    `history` has forecasts' rows on one layer, with the columns of `site_results`. An earlier row stands if
    it had not passed when the newest forecast was made, and no later one has scored all that was left of it.
    """
    request = pl.col("request_id")
    rows = _with_times(history)
    scored = rows.filter(~pl.col("refused"))
    is_newest = request == request.max().over(SITE_ID)
    earlier = scored.filter(~is_newest, pl.col("until") >= pl.col("made").max().over(SITE_ID))
    lifted = (
        earlier.lazy()
        .join(_scored_spans(rows).lazy(), SITE_ID, suffix="_later")
        .filter(
            pl.col("request_id_later") > request,
            pl.col("first_later") <= pl.max_horizontal("first", "made_later"),
            pl.col("last_later") >= pl.max_horizontal("last", "made_later"),
        )
        .select(RESULT_KEY)
        .unique()
        .collect(engine="streaming")
    )
    return pl.concat([scored.filter(is_newest), earlier.join(lifted, RESULT_KEY, "anti")])


def _with_times(history: pl.DataFrame) -> pl.DataFrame:
    """Add when each row was `made`, the `first` and `last` second that it is for, and `until` when it holds.

    A row with no time is for the moment at which it was made, and holds for `NOW_LASTS`.
    """
    request, made = pl.col("request_id"), pl.col("made")
    times = {each: time_of(each).replace(microsecond=0, tzinfo=None) for each in set(history["request_id"])}
    ends = pl.col("valid_at").str.head(20), pl.col("valid_at").str.tail(20)
    start, end = (text.str.to_datetime(TIME_FORMAT, strict=False) for text in ends)
    last = pl.max_horizontal(start, end - pl.duration(seconds=1))
    return history.with_columns(made=request.replace_strict(times, return_dtype=pl.Datetime)).with_columns(
        first=start.fill_null(made), last=last.fill_null(made), until=last.fill_null(made + NOW_LASTS)
    )


def _scored_spans(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the spans of time that each forecast scored: its rows, and the gaps with no refused row in them.

    A refused row whose time is unknown may belong in any gap.
    """
    forecast, refused = (SITE_ID, "request_id"), pl.col("refused")
    ends_span = refused | (refused & pl.col("valid_at").is_null()).any().over(forecast)
    spans = rows.sort(*forecast, "first", "refused").with_columns(span=ends_span.cum_sum()).filter(~refused)
    return spans.group_by(*forecast, "made", "span").agg(pl.col("first").min(), pl.col("last").max())


def with_warnings(rows: pl.DataFrame, results: pl.DataFrame | None) -> pl.DataFrame:
    """Return merged sites, each showing the worst that it should of the results from `read_standing`."""
    if results is None:
        return rows
    request, answer = pl.col("request_id"), pl.col("answer")
    answers = rows.drop_nulls("forecast_id").select(*KEY, answer=request)
    # As in `merged`, an answer that a wrong clock dated in the future holds nothing back.
    follows_answer = ((request > answer) | (answer > start_of_future())).fill_null(True)
    is_warning = pl.col("severity") >= least_warning_severity(results["task"][0])
    shown = results.join(answers, KEY).filter(
        (request == request.max().over(SITE_ID)) | (is_warning & follows_answer)
    )
    worst = as_sites(
        shown.with_columns(pl.col("valid_until").max().over(SITE_ID))
        .sort("severity", "request_id", "row_number")
        .unique(SITE_ID, keep="last")
    )
    return rows.update(worst.select(*KEY, "^forecast_.*$", "class_set", "valid_until"), KEY)


async def read_standing_for_batch(
    connection: AsyncConnection, results: pl.DataFrame, known: pl.DataFrame
) -> pl.DataFrame | None:
    """Call `read_standing` for just those `known` sites whose warnings some new results could affect."""
    # A forecast's results come as a batch of their own.
    kind, task, scenario, request = results.select("kind", "task", "scenario", "request_id").row(0)
    if kind != FORECAST:
        return None
    least = least_warning_severity(task)
    is_warned = (pl.col("forecast_severity") >= least) & (pl.col("valid_until") >= _as_text(time_of(request)))
    # These rows may have been overtaken by a later forecast, or by the rest of their own.
    not_calm = results.filter((pl.col("severity") >= least).fill_null(True))[SITE_ID]
    is_late = (pl.col("forecast_id") >= request) & pl.col(SITE_ID).is_in(not_calm.implode())
    if (affected := known.filter(is_warned | is_late)).is_empty():
        return None
    new = results.join(affected, SITE_ID, "semi")
    return await read_standing(connection, (task, scenario), merged(affected, as_sites(new)), new)


async def read_standing(
    connection: AsyncConnection, layer: Layer, rows: pl.DataFrame, new: pl.DataFrame | None = None
) -> pl.DataFrame | None:
    """Return the results that are `standing` at merged sites, or None if there are none.

    `new` has results that are not in the sites' histories yet.
    """
    task, rows = declared_task(layer[0]), rows.filter(pl.col("forecast_id") < start_of_future())
    if not (task and task.verdict and rows.height):
        return None
    found: list[Row[Any]] = []
    for forecast, site_ids in rows.group_by("forecast_id").agg(SITE_ID).iter_rows():
        found += await connection.execute(_history(connection, layer, site_ids, time_of(forecast)))
    history = frame_of(found, _HISTORY)
    if new is not None:
        unwritten = new.with_columns(refused=pl.col("severity").is_null()).select(*_HISTORY)
        history = pl.concat([history, unwritten]).unique(RESULT_KEY)
    if history.is_empty():
        return None
    wanted, frames = await asyncio.to_thread(standing, history), []
    if new is not None:
        frames.append(new.join(wanted, RESULT_KEY, "semi"))
        wanted = wanted.join(new, RESULT_KEY, "anti")
    frames += [some async for some in read_results(connection, wanted)]
    return pl.concat(frames, how="diagonal") if any(map(len, frames)) else None


def _history(connection: AsyncConnection, layer: Layer, site_ids: list[str], now: datetime) -> Select[Any]:
    """Select the sites' rows in every forecast that could hold a standing row, or have lifted one.

    Those are the newest, the recent ones, and those with a time to come. But none matters that is older than
    every time's last forecast, so a feed that repeats the same hours has only its newest read.
    """
    site_id, request, valid_at = site_results.c["site_id", "request_id", "valid_at"]
    other, each, recent = (
        site_results.alias(),
        listed(connection, site_id, site_ids),
        id_prefix(now - NOW_LASTS),
    )

    def last_forecast(site: ColumnElement[str], *conditions: ColumnElement[bool]) -> ColumnElement[str]:
        scored = other.c.site_id == site, ~other.c.refused, _is_forecast(other.c.request_id, layer)
        newest_first = (
            select(other.c.request_id).where(*scored, *conditions).order_by(other.c.request_id.desc())
        )
        return newest_first.limit(1).correlate_except(other).scalar_subquery().label("request_id")

    # The end of a day follows its start and a slash.
    is_to_come = (valid_at >= _as_text(now - _LONGEST_DAY)) & (
        (valid_at >= _as_text(now)) | (func.substr(valid_at, 22) >= _as_text(now))
    )
    times = select(site_id, valid_at).where(is_among(connection, site_id, site_ids), is_to_come)
    time = times.distinct().subquery().c
    newest = select(each, last_forecast(each))
    last = union_all(
        select(time.site_id, last_forecast(time.site_id, other.c.valid_at == time.valid_at)),
        select(each, last_forecast(each, other.c.valid_at.is_(None), other.c.request_id >= recent)),
        newest,
    ).subquery()
    oldest = select(last.c.site_id, func.min(last.c.request_id).label("id")).group_by(last.c.site_id).cte()
    since = select(site_id, request).join_from(oldest, site_results, site_id == oldest.c.site_id)
    forecasts = union(
        # Adding "" makes the planner search by time, since a row for a far year keeps `oldest` far back.
        since.where(is_to_come, request + "" >= oldest.c.id),
        since.where(request >= case((oldest.c.id > recent, oldest.c.id), else_=recent)),
        newest,
    ).subquery()
    same = and_(site_id == forecasts.c.site_id, request == forecasts.c.request_id)
    rows = select(site_results).join_from(forecasts, site_results, same)
    return rows.where(_is_forecast(forecasts.c.request_id, layer))


def _is_forecast(request_id: ColumnElement[str], layer: Layer) -> ColumnElement[bool]:
    """Return the condition that a request is a forecast on the layer, and is not withdrawn."""
    is_wanted = and_(
        requests.c.kind == FORECAST,
        requests.c.task == layer[0],
        func.coalesce(requests.c.scenario, "") == layer[1],
        requests.c.withdrawn_at.is_(None),
        requests.c.id < start_of_future(),
    )
    # As a scalar, so that Postgres looks up each result's request, and not each request's results.
    return select(is_wanted).where(requests.c.id == request_id).correlate_except(requests).scalar_subquery()


def _as_text(time: datetime) -> str:
    return time.strftime(TIME_FORMAT)
