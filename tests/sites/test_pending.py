"""Warnings that are still to come, under later forecasts and withdrawals."""

from datetime import UTC, datetime, timedelta
from random import Random
from urllib.parse import quote

import polars as pl
import pytest

from runout.sites import extract_table, layers
from runout.sites.indexer import retry_set_aside
from runout.sites.pending import standing
from runout.store.record import id_prefix
from tests.support.records import with_store
from tests.support.sites import hours_from_now

TASK, RAIN = "risk-grade-postfire", "rain_intensity_15min_mm_h"
BASIN = {"region": "southern_california", "steep_burned_fraction": 0.55, "mean_dnbr": 420, "soil_kf": 0.24}
REFUSED, CALM, WARNING, WORSE = -1, 2, 40, 60
DAY = str(datetime.now(UTC).date() + timedelta(days=3))


def survey(api, site="A"):
    inputs = BASIN | {RAIN: CALM, "site_id": site, "latitude": 34, "longitude": -118}
    return api.post(f"/v1/predict/{TASK}", json=inputs).raise_for_status().json()["id"]


def forecast(api, rains, site="A", query=""):
    """The id of a forecast of the rain at each time: hours from now, text, or None for now."""
    table = [
        {"site_id": site, "valid_at": hours_from_now(time) if isinstance(time, int) else time, RAIN: rain}
        for time, rain in rains.items()
    ]
    return api.post(f"/v1/forecast/{TASK}{query}", json=table).headers["X-Request-Id"]


def shown(api, site="A"):
    return api.get(f"/ogc/collections/{TASK}/items/{site}").raise_for_status().json()["properties"]


def warned_for(api):
    site = shown(api)
    return site["valid_at"] or "now" if site["warn"] == "yes" else None


def withdraw(api, request):
    api.delete(f"/v1/requests/{request}").raise_for_status()


@pytest.mark.parametrize(
    ("forecasts", "due"),
    [
        ([{4: WARNING}, {5: CALM}], 4),
        ([{4: WARNING}, {3: CALM}, {5: CALM}], 4),
        ([{4: WARNING}, {3: CALM, 5: CALM}], None),
        ([{4: WARNING}, {3: CALM, 5: CALM}, {3: WARNING}, {5: CALM}, {3: CALM}], None),
        ([{4: WORSE}, {3: CALM, 5: CALM}, {3: WARNING}, {5: CALM}], 3),
        ([{4: WARNING}, {3: CALM, 4: REFUSED, 5: CALM}], 4),
        ([{4: WARNING}, {3: CALM, 4: REFUSED, 5: CALM}, {9: CALM}], 4),
        ([{4: WARNING}, {3: CALM, "soon": CALM, 5: CALM}, {9: CALM}], 4),
        ([{4: WARNING}, {3: CALM, 5: CALM, 6: REFUSED}, {9: CALM}], None),
        ([{4: WORSE}, {9: WARNING}, {4: CALM}], 9),
        ([{4: WARNING}, {9: WORSE}, {9: CALM}], 4),
        ([{4: WORSE, 9: WARNING}, {4: CALM}], 9),
        ([{4: WORSE, 9: WARNING}, {4: CALM}, {9: CALM}], None),
        ([{4: WORSE}, {4: WARNING}, {4: CALM}], None),
        ([{2: WARNING}, {None: CALM}], 2),
        ([{None: WARNING}, {4: CALM}], "now"),
        ([{None: WORSE}, {None: CALM}, {9: WARNING}, {4: CALM}], 9),
        ([{None: WARNING}, {-1: CALM, 2: CALM}], None),
        ([{-1: WORSE, 4: WARNING}, {5: CALM}], 4),
        ([{DAY: WARNING}, {f"{DAY}T06:00Z": CALM}], f"{DAY}T00:00:00Z"),
        ([{DAY: WARNING}, {DAY: CALM}], None),
    ],
)
def test_a_warning_stands_until_its_time_is_scored_again(api, forecasts, due):
    survey(api)
    for rains in forecasts:
        forecast(api, rains)
    assert warned_for(api) == (hours_from_now(due) if isinstance(due, int) else due)


@pytest.mark.parametrize(("last", "stands"), [(4, True), (6, False)])
def test_a_forecast_that_is_indexed_in_parts_counts_as_a_whole(api, monkeypatch, last, stands):
    monkeypatch.setattr(extract_table, "_ROWS_PER_BATCH", 1)
    survey(api)
    forecast(api, {4: WARNING})
    forecast(api, {3: CALM + 1, 5: CALM, last: REFUSED})
    assert shown(api)["valid_at"] == hours_from_now(4 if stands else 3)


def test_a_warning_outlasts_the_withdrawal_of_any_other_request(api):
    answers = survey(api), survey(api)
    forecast(api, {4: WARNING})
    forecast(api, {5: CALM})
    before = shown(api)
    assert before["warn"] == "yes"
    for rain in (WORSE, CALM, REFUSED):
        request = forecast(api, {4: rain})
        assert shown(api) != before
        withdraw(api, request)
        assert shown(api) == before
    withdraw(api, answers[1])
    assert shown(api) == before


def test_a_warning_returns_when_what_lifted_it_is_withdrawn(api):
    survey(api)
    forecast(api, {4: WARNING})
    lifting = forecast(api, {4: CALM}), survey(api)
    forecast(api, {9: CALM})
    for request in reversed(lifting):
        assert warned_for(api) is None
        withdraw(api, request)
    assert warned_for(api) == hours_from_now(4)


def test_a_warning_for_today_stands_through_the_day(api):
    now = datetime.now(UTC)
    survey(api)
    forecast(api, {str(now.date()): WARNING}, query=f"?timezone={quote(f'{12 - now.hour:+03}:00')}")
    for hour in (30, 31):
        forecast(api, {hour: CALM})
    assert shown(api)["warn"] == "yes"


@pytest.mark.parametrize(
    ("valid_at", "hours"),
    [(None, 3), ("2040-01-09T04:00:00Z", 4), ("2040-01-09T00:00:00Z/2040-01-10T00:00:00Z", 24)],
)
def test_a_warning_ends_with_the_first_forecast_after_its_time(valid_at, hours):
    def stands_after(**later):
        made = [datetime(2040, 1, 9, tzinfo=UTC) + timedelta(**each) for each in ({}, later)]
        rows = {"request_id": [*map(id_prefix, made)], "valid_at": [valid_at, "2041-01-01T00:00:00Z"]}
        return len(standing(pl.DataFrame(rows | {"site_id": "A", "row_number": 1, "refused": False}))) == 2

    assert stands_after(hours=hours, minutes=-1)
    assert not stands_after(hours=hours, minutes=1)


def test_a_what_if_neither_lifts_a_warning_nor_gives_one(api):
    survey(api)
    forecast(api, {4: WARNING})
    forecast(api, {4: CALM, 6: WORSE}, query="?scenario=other")
    forecast(api, {9: CALM})
    assert warned_for(api) == hours_from_now(4)


@pytest.mark.parametrize("later", [{2: CALM}, {2: WORSE}])
def test_a_site_is_not_stale_before_its_last_warning_is_due(api, monkeypatch, later):
    survey(api)
    forecast(api, {9: WARNING})
    forecast(api, later)
    for hours, stale in ((8, False), (10, True)):
        monkeypatch.setattr(layers, "now_as_text", lambda hours=hours: hours_from_now(hours))
        assert (shown(api)["warn"], shown(api)["stale"]) == ("yes", stale)


def test_a_warning_stands_though_it_is_indexed_after_a_later_forecast(api, monkeypatch):
    survey(api)
    with monkeypatch.context() as failing:
        failing.setattr(extract_table.Chunk, "batch", None)
        forecast(api, {4: WARNING})
        shown(api)
    forecast(api, {5: CALM})
    assert warned_for(api) is None

    async def retry(store):
        async with store.connect() as connection:
            await retry_set_aside(connection)

    with_store(api.database_url, retry)
    assert warned_for(api) == hours_from_now(4)


def test_withdrawing_forecasts_gives_the_map_of_those_that_are_left(api):
    random, sent = Random(0), []
    survey(api)
    for _ in range(12):
        hours = random.sample([None, -1, *range(2, 12)], random.choice([1, 1, 2]))
        rains = {hour: random.choice([REFUSED, CALM, CALM, random.randint(WARNING, WORSE)]) for hour in hours}
        sent.append((forecast(api, rains), rains))
    for turn in range(4):
        shown(api)
        for _ in range(2):
            withdraw(api, sent.pop(random.randrange(len(sent)))[0])
        survey(api, str(turn))
        for _, rains in sent:
            forecast(api, rains, str(turn))
        left, afresh = shown(api), shown(api, str(turn))
        assert all(left[name] == afresh[name] for name in ("warn", "valid_at", "status"))
