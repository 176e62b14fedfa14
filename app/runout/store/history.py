"""Reads pages of the request history. A page follows one index, and reads a bounded number of its entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    and_,
    case,
    func,
    literal,
    literal_column,
    select,
    text,
    true,
    tuple_,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.record import Period, start_of_future
from runout.store.schema import (
    ANY_REFUSAL,
    NOT_ANSWERED,
    NOT_SINGLE,
    REFUSED_ROW,
    WHAT_IF,
    answers,
    data_of,
    requests,
    site_results,
)

# A request's id and a row's number, which is 0 for a request as a whole.
PageKey = tuple[str, int]
Row = Mapping[Any, Any]

# The columns of `requests` that every row of a page has.
SUMMARY = (
    *("id", "kind", "task", "model", "model_version", "release", "key_name", "scenario", "site_id"),
    *("status", "duration_ms", "rows", "failed_rows", "withdrawn_at", "withdrawn_by"),
)
# This kind of request asks how the answer would vary, so its numbers are not a result of the site.
UNCERTAINTY = "uncertainty"
# This kind scores stored sites again. Its results go on the map, but never change a site's inputs.
FORECAST = "forecast"
# This kind finds its sites on a terrain model.
TERRAIN = "terrain"
# This kind takes a site off the map.
RETIREMENT = "retirement"
# How many entries of an index are searched for a page whose filters no one index serves. The narrow window
# fills most pages, and the wide one bounds the work of any.
_WINDOWS = (2000, 100_000)
_MOST_SCENARIOS = 200

# Each of these lets Postgres do something slower than reading an index in order.
_PLANNER_SETTINGS = (
    "enable_sort",
    "enable_incremental_sort",
    "enable_mergejoin",
    "enable_seqscan",
    "jit",
)
_DISABLE_PLANNER_SETTINGS = select(*(func.set_config(name, "off", True) for name in _PLANNER_SETTINGS))

# A page includes only JSON that is sure to be small: that of a single prediction, and a refusal's reason.
_SINGLE = (requests.c.kind == "predict") & (requests.c.status == 200)
_JSON = (
    case((_SINGLE, requests.c.inputs)).label("inputs"),
    case((_SINGLE | (requests.c.status != 200), requests.c.answer)).label("answer"),
    # An upload's description names its first file near the start.
    case((requests.c.kind != "predict", func.substr(requests.c.inputs, 1, 600))).label("upload"),
)
_REQUESTS = select(*requests.c[SUMMARY], *_JSON)


def _site_rows(source: FromClause) -> Select[Any]:
    return select(
        *(requests.c[name] for name in SUMMARY if name != "site_id"),
        *_JSON,
        *source.c["site_id", "row_number"],
        data_of(source.c.block).label("data"),
    ).join_from(source, requests, requests.c.id == source.c.request_id)


_SITE_ROWS, _ANSWER_ROWS = _site_rows(site_results), _site_rows(answers)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The filters of a history. A filter that is None accepts every request.

    `what_if` counts uncertainty runs as what-ifs.
    """

    task: str | None
    model: str | None
    kind: str | None
    site_id: str | None
    scenario: str | None
    what_if: bool | None
    status: int | None
    refused: bool
    period: Period


class RowPage(NamedTuple):
    """A page of rows. The next page starts after the key `last`, which is None if there are no more."""

    rows: Sequence[Row]
    last: PageKey | None


class _Filter(NamedTuple):
    """A condition, and whether an index holds just the rows that meet it, in the order of a page."""

    condition: ColumnElement[bool]
    is_indexed: bool


@dataclass(frozen=True)
class _Scan:
    """The order of a page, and where it begins. `key` is an id's column, with or without a row number's."""

    key: Sequence[ColumnElement[Any]]
    period: Period
    after: PageKey | None
    newest_first: bool

    def apply(self, query: Select[Any], up_to: PageKey | None = None) -> Select[Any]:
        """Order the query, and limit it to the scan's range, up to and including the key `up_to`."""
        key, (first, last) = tuple_(*self.key), self.period
        # SQLite seeks to only one bound on each side, so a key replaces the period's end that it is within.
        if self.after and self.period.includes(self.after[0]):
            first, last = (first, None) if self.newest_first else (None, last)
        if up_to:
            first, last = (None, last) if self.newest_first else (first, None)
            query = query.where(key >= self._bound(up_to) if self.newest_first else key <= self._bound(up_to))
        if self.after:
            start = self._bound(self.after)
            query = query.where(key < start if self.newest_first else key > start)
        query = query.where(*Period(first, last).holds(self.key[0]))
        return query.order_by(*(column.desc() if self.newest_first else column for column in self.key))

    def _bound(self, key: PageKey) -> ColumnElement[Any]:
        return tuple_(*map(literal, key[: len(self.key)]))


async def read_page(
    connection: AsyncConnection,
    selection: Selection,
    after: PageKey | None,
    limit: int,
    *,
    newest_first: bool,
) -> RowPage:
    """Return a page with a row for each request or, if one site is selected, for each of its results.

    When refusals are selected, a request with refused sites is listed as one row for each of them.
    """
    await follow_indexes(connection)
    of_rows = _Scan([*site_results.c["request_id", "row_number"]], selection.period, after, newest_first)
    filters = _filters(selection)
    if selection.site_id is not None:
        return await _site_page(connection, selection.site_id, of_rows, filters, limit)
    of_requests = _Scan([requests.c.id], selection.period, after, newest_first)
    found = await _search(connection, _REQUESTS, of_requests, filters, limit)
    if not selection.refused:
        return found

    # The page before may have ended within a table.
    ids = [row["id"] for row in found.rows] + ([after[0]] if after and after[1] else [])
    query = _SITE_ROWS.where(text(REFUSED_ROW), site_results.c.request_id.in_(ids))
    refused = (await connection.execute(of_rows.apply(query).limit(limit + 1))).mappings().all()
    itemised = {row["id"] for row in refused}
    rows = [*refused, *(row for row in found.rows if row["id"] not in itemised)]
    return _page(sorted(rows, key=_key_of, reverse=newest_first), limit, found.last)


async def _site_page(
    connection: AsyncConnection, site_id: str, scan: _Scan, filters: list[_Filter], limit: int
) -> RowPage:
    """Return a page of one site's results.

    Its answers are read first, so that one which is replaced meanwhile is found among the others.
    """
    # Adding nothing to the key keeps Postgres from reading every request in order, to avoid a sort.
    of_answers = replace(scan, key=[answers.c.request_id + "", answers.c.row_number])
    passes = case((and_(true(), *(each.condition for each in filters)), 1)) == 1
    query = of_answers.apply(_ANSWER_ROWS.where(answers.c.site_id == site_id, passes))
    current = (await connection.execute(query.limit(limit + 1))).mappings().all()
    own = _Filter(site_results.c.site_id == site_id, True)
    others = (_Filter(each.condition, False) for each in filters)
    found = await _search(connection, _SITE_ROWS, scan, [own, *others], limit)
    rows = {_key_of(row): row for row in (*current, *found.rows)}
    keys = sorted(rows, reverse=scan.newest_first)
    if last := found.last:
        keys = [key for key in keys if (key >= last if scan.newest_first else key <= last)]
    return _page([rows[key] for key in keys], limit, found.last)


async def _search(
    connection: AsyncConnection, query: Select[Any], scan: _Scan, filters: list[_Filter], limit: int
) -> RowPage:
    """Return a page of the rows that pass every filter.

    The page is short if such rows are too rare for the widest window to fill it.
    """
    if len(filters) < 2 and all(each.is_indexed for each in filters):
        query = scan.apply(query.where(*(each.condition for each in filters)))
        return _page((await connection.execute(query.limit(limit + 1))).mappings().all(), limit, None)
    indexed = [each.condition for each in filters if each.is_indexed] or [true()]
    for window in _WINDOWS:
        leading, end = await _most_selective(connection, scan, indexed, window)
        # Inside a CASE, the other filters cannot draw the planner away from the chosen index.
        others = and_(*(each.condition for each in filters if each.condition is not leading))
        within = scan.apply(query.where(leading, case((others, 1)) == 1), end)
        rows = (await connection.execute(within.limit(limit + 1))).mappings().all()
        if len(rows) > limit or end is None:
            break
    return _page(rows, limit, end)


async def _most_selective(
    connection: AsyncConnection, scan: _Scan, indexed: list[ColumnElement[bool]], window: int
) -> tuple[ColumnElement[bool], PageKey | None]:
    """Return the condition whose next `window` rows reach furthest, and the key of the last of them.

    The key is None if the condition has fewer rows than that.
    """
    ends = []
    for condition in indexed:
        keys = scan.apply(select(*scan.key).where(condition))
        if (end := (await connection.execute(keys.offset(window - 1).limit(1))).first()) is None:
            return condition, None
        ends.append((condition, (end[0], end._mapping.get("row_number", 0))))
    return (min if scan.newest_first else max)(ends, key=lambda pair: pair[1])


def _page(rows: Sequence[Row], limit: int, end: PageKey | None) -> RowPage:
    return RowPage(rows[:limit], _key_of(rows[limit - 1]) if len(rows) > limit else end)


def _key_of(row: Row) -> PageKey:
    return row["id"], row.get("row_number", 0)


def _filters(selection: Selection) -> list[_Filter]:
    filters = [
        _Filter(requests.c[name] == value, True)
        for name in ("task", "model", "scenario")
        if (value := getattr(selection, name)) is not None
    ]
    # An ordinary prediction is left out of these indexes, so that its commit need not write to them.
    for name, ordinary, others in (("kind", "predict", NOT_SINGLE), ("status", 200, NOT_ANSWERED)):
        if (value := getattr(selection, name)) == ordinary:
            filters.append(_Filter(requests.c[name] == value, False))
        elif value is not None:
            filters.append(_Filter(and_(requests.c[name] == value, text(others)), True))
    if selection.what_if is not None:
        filters.append(_Filter(_sql(WHAT_IF if selection.what_if else f"NOT {WHAT_IF}"), selection.what_if))
    if selection.refused:
        filters.append(_Filter(_sql(ANY_REFUSAL if selection.site_id is None else REFUSED_ROW), True))
    return filters


def _sql(condition: str) -> ColumnElement[bool]:
    return literal_column(condition)


async def scenario_names(connection: AsyncConnection, task: str | None) -> list[str]:
    """Return the names of the scenarios that were answered, the most recently used first."""
    names = select(requests.c.scenario).where(requests.c.scenario.is_not(None), requests.c.status == 200)
    names = names.where(requests.c.task == task) if task else names
    newest = names.group_by(requests.c.scenario).order_by(func.max(requests.c.id).desc())
    return list(await connection.scalars(newest.limit(_MOST_SCENARIOS)))


async def newest_id(connection: AsyncConnection) -> str | None:
    """Return the id of the newest record, leaving out any that is dated in the future."""
    newest: str | None = await connection.scalar(
        select(func.max(requests.c.id)).where(requests.c.id < start_of_future())
    )
    return newest


async def follow_indexes(connection: AsyncConnection) -> None:
    """Make this transaction's queries read an index in order and stop at their limit.

    After a large upload, and until it has counted the new rows, Postgres would rather read and sort them all.
    """
    if connection.dialect.name == "postgresql":
        await connection.execute(_DISABLE_PLANNER_SETTINGS)
