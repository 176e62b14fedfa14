"""Finds the answer that an observation tests.

That is the forecast for its time or, failing one, the site's last answer before it. What-ifs, refused rows
and withdrawn requests are never paired with. If several rows remain, `agreement` chooses among them.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Literal, NamedTuple, TypeVar

from sqlalchemy import (
    CTE,
    JSON,
    ColumnElement,
    Integer,
    and_,
    case,
    cast,
    column,
    func,
    literal,
    select,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.task import Task
from runout.sites.agreement import BLOCKS, Place, Values, best_answers
from runout.sites.index import TIME_FORMAT
from runout.store.database import is_among
from runout.store.history import RETIREMENT, UNCERTAINTY, follow_indexes
from runout.store.record import id_prefix, time_of
from runout.store.schema import request_of, requests, result_blocks, site_results, sites, task_key
from runout.store.store import Store

# An event may come a little before it is due, and a forecast may be sent only once a day.
EARLIEST, LATEST = timedelta(hours=6), timedelta(hours=24)

_OBSERVATIONS_PER_QUERY = 2000
_WHOLE_DAY = timedelta(days=1) - timedelta(microseconds=1)
_LONGEST_DAY = timedelta(hours=25)
_RESULTS = site_results.join(requests, requests.c.id == site_results.c.request_id)

Item = TypeVar("Item")


@dataclass(slots=True, kw_only=True)
class Observation:
    """What was measured at a site, and the answer that it is paired with.

    Attributes:
        id: A hash of what it says, so that sending it again gives the same id.
        request_id: The upload that brought it, as its row `row_number`.
        precision: Whether `observed_at` is an `instant`, the start of a `day`, or the time of the `upload`
            for want of any other.
        reported: Its measurements, and any inputs that came with them, in the task's names and units.
        answer_id: The request that gave the paired answer, or None if there is no such answer.
        answer: That answer's inputs, outputs, model and row, by the names of a site's history.
    """

    id: str
    request_id: str
    row_number: int
    site_id: str | None
    observed_at: datetime
    precision: Literal["instant", "day", "upload"]
    reported: Values
    answer_id: str | None = None
    answer: Values | None = None

    @property
    def end(self) -> datetime:
        """The last moment at which it can have been made."""
        return self.observed_at + _WHOLE_DAY if self.precision == "day" else self.observed_at

    @property
    def is_hindcast(self) -> bool:
        """Whether its answer is a forecast that was made after the event."""
        return self.answer_id is not None and time_of(self.answer_id) > self.end


class _Source(NamedTuple):
    """A site's rows in one request, for one time or day or, if `valid_at` is None, for none."""

    site_id: str
    request_id: str
    valid_at: str | None


async def pair(store: Store, task: Task, observations: Sequence[Observation]) -> None:
    """Set each observation's answer, or clear it if there is none. The index must be up to date."""
    found: list[tuple[list[Place], Observation]] = []
    for group in _groups([each for each in observations if each.site_id]):
        async with store.connect() as connection:
            await follow_indexes(connection)
            standing = await _standing_answers(connection, task, group)
            sources = await _forecasts(connection, task, group)
            sources |= await _last_answers(connection, task, group, sources, standing)
            places = await _places(connection, {s for own in sources.values() for s in own})
        for source, place in standing.values():
            places[source].add(place)
        found += (
            ([at for s in sources.get(n, ()) for at in places[s]], each) for n, each in enumerate(group)
        )
    # In the order of their blocks, each block is read about once.
    for some in _groups(sorted(found, key=lambda pair: pair[0][:1])):
        async with store.connect() as connection:
            await follow_indexes(connection)
            wanted = is_among(connection, result_blocks.c.id, {block for own, _ in some for block, _ in own})
            blocks = {row.id: row for row in await connection.execute(BLOCKS.where(wanted))}
        places_of_each, reported = [own for own, _ in some], [each.reported for _, each in some]
        answers = await asyncio.to_thread(best_answers, task, reported, places_of_each, blocks)
        for (_, each), answer in zip(some, answers, strict=True):
            each.answer_id, each.answer = answer["request_id"] if answer else None, answer


def _groups(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[at : at + _OBSERVATIONS_PER_QUERY] for at in range(0, len(items), _OBSERVATIONS_PER_QUERY))


def _is_real(task: Task) -> ColumnElement[bool]:
    return and_(
        ~site_results.c.refused,
        # Inside a CASE, these cannot draw the planner away from the site's own rows.
        case(
            (
                and_(
                    requests.c.task == task.name,
                    requests.c.status == 200,
                    requests.c.scenario.is_(None),
                    requests.c.kind.not_in((UNCERTAINTY, RETIREMENT)),
                    requests.c.withdrawn_at.is_(None),
                ),
                1,
            )
        )
        == 1,
    )


def _asked(names: Sequence[str], rows: Iterable[Sequence[str]]) -> CTE:
    """Return rows of text as a table to query, with their positions in the column `number`.

    They travel as one JSON value. A list of VALUES would be compiled afresh each time, on the event loop.
    """
    numbered = {str(number): list(row) for number, row in enumerate(rows)}
    each = func.json_each(literal(numbered, JSON)).table_valued("key", column("value", JSON))
    texts = (each.c.value[place].as_string().label(name) for place, name in enumerate(names))
    return select(cast(each.c.key, Integer).label("number"), *texts).cte("asked")


# The rows of an upload mostly share a few times.
@lru_cache(maxsize=1024)
def _after_all_ids(time: datetime) -> str:
    return f"{id_prefix(time)}~"


async def _forecasts(
    connection: AsyncConnection, task: Task, group: Sequence[Observation]
) -> dict[int, list[_Source]]:
    """Return the latest forecast for the time nearest each observation, or for every time of its day.

    A forecast that was made after the event counts only where none was made before it.
    """

    @cache
    def window(start: datetime, end: datetime) -> tuple[str, ...]:
        return *(
            time.strftime(TIME_FORMAT) for time in (start - _LONGEST_DAY, end + EARLIEST)
        ), _after_all_ids(end)

    asked = _asked(
        ("site_id", "earliest", "latest", "before"),
        ((str(each.site_id), *window(each.observed_at, each.end)) for each in group),
    )
    made, valid_at = site_results.c["request_id", "valid_at"]
    query = (
        select(asked.c.number, valid_at, func.max(case((made < asked.c.before, made))), func.max(made))
        .join_from(asked, _RESULTS, site_results.c.site_id == asked.c.site_id)
        .where(valid_at.between(asked.c.earliest, asked.c.latest), _is_real(task))
        .group_by(asked.c.number, valid_at)
    )
    timely: dict[int, list[_Source]] = defaultdict(list)
    late: dict[int, list[_Source]] = defaultdict(list)
    for number, time, made_before, made_last in await connection.execute(query):
        source = _Source(str(group[number].site_id), made_before or made_last, time)
        if _is_for(group[number], source):
            (timely if made_before else late)[number].append(source)

    def nearest(each: Observation, sources: list[_Source]) -> list[_Source]:
        if each.precision == "day":
            return sources
        return [min(sources, key=lambda source: (abs(_due(source) - each.end), _due(source)))]

    return {number: nearest(group[number], sources) for number, sources in (late | timely).items()}


def _span(source: _Source) -> tuple[datetime, datetime]:
    """Return the start and the end of a forecast's day, or else its time twice."""
    times = str(source.valid_at).split("/")
    return datetime.fromisoformat(times[0]), datetime.fromisoformat(times[-1])


def _due(source: _Source) -> datetime:
    """Return a forecast's time, or the middle of its day, which has the same date in most other zones."""
    start, end = _span(source)
    return start + (end - start) / 2


def _is_for(observation: Observation, source: _Source) -> bool:
    """Return whether a forecast is for an observation's time. One for a day is for no other day."""
    if observation.precision == "day":
        return observation.observed_at <= _due(source) <= observation.end
    start, end = _span(source)
    if start < end:
        return start <= observation.end < end
    return observation.end - LATEST <= start <= observation.end + EARLIEST


async def _standing_answers(
    connection: AsyncConnection, task: Task, group: Sequence[Observation]
) -> dict[str, tuple[_Source, Place]]:
    """Return the answer that each site has on the task's layer, which `site_results` may lack."""
    query = select(sites.c.site_id, request_of(sites.c.block), *sites.c["block", "row_number"]).where(
        is_among(connection, sites.c.site_id, {each.site_id for each in group}),
        sites.c.task_key == task_key(task.name),
        sites.c.scenario == "",
        sites.c.block.is_not(None),
    )
    found = await connection.execute(query)
    return {site: (_Source(site, made, None), (block, row)) for site, made, block, row in found}


async def _last_answers(
    connection: AsyncConnection,
    task: Task,
    group: Sequence[Observation],
    forecasts: Mapping[int, list[_Source]],
    standing: Mapping[str, tuple[_Source, Place]],
) -> dict[int, list[_Source]]:
    """Return the last answer before each observation, of those that are not for a time of their own.

    It replaces a forecast only if it came after that forecast was made and after its time had passed.
    """

    def earliest(number: int, each: Observation) -> str:
        if not (sources := forecasts.get(number)):
            return ""
        if each.precision == "day":
            return _after_all_ids(each.end)
        return max(sources[0].request_id, _after_all_ids(_span(sources[0])[1]))

    spans = [(str(each.site_id), earliest(n, each), _after_all_ids(each.end)) for n, each in enumerate(group)]
    asked, made = _asked(("site_id", "after", "before"), spans), site_results.c.request_id
    last = (
        select(made)
        .select_from(_RESULTS)
        .where(site_results.c.site_id == asked.c.site_id, made > asked.c.after, made < asked.c.before)
        .where(site_results.c.valid_at.is_(None), _is_real(task))
        .order_by(made.desc())
        .limit(1)
    )
    sources = {}
    for number, earlier in await connection.execute(select(asked.c.number, last.scalar_subquery())):
        site_id, after, before = spans[number]
        current = standing[site_id][0].request_id if site_id in standing else ""
        if request_id := max(earlier or "", current if after < current < before else ""):
            sources[number] = [_Source(site_id, request_id, None)]
    return sources


async def _places(connection: AsyncConnection, sources: set[_Source]) -> dict[_Source, set[Place]]:
    """Return where the values of each source's rows in `site_results` are kept."""
    asked = _asked(("site_id", "request_id"), sorted({source[:2] for source in sources}))
    # Given two equalities, SQLite builds an index of its own from every row of the table.
    same = (
        site_results.c.site_id == asked.c.site_id,
        site_results.c.request_id.between(asked.c.request_id, asked.c.request_id),
    )
    query = select(*site_results.c["site_id", "request_id", "valid_at", "block", "row_number", "refused"])
    places = defaultdict(set)
    for *source, block, row, refused in await connection.execute(
        query.join_from(asked, site_results, and_(*same))
    ):
        if not refused:
            places[_Source(*source)].add((block, row))
    return places
