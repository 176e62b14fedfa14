"""Filters and counts the sites of a layer by their classes and their status.

The index gives each site the id of its combination of classes. A task has few of those, so a filter is
decided once for each combination, and the database only compares ids.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from itertools import product
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, and_, case, false, func, literal_column, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.task import Task
from runout.sites.index import TIME_FORMAT, class_outputs
from runout.sites.indexer import Indexer
from runout.store.blocks import first_id, time_of_block
from runout.store.record import start_of_future
from runout.store.schema import class_sets, sites, task_key

# A label, or a boolean for `in_range` and `stale`.
Class = str | bool
# The classes that a filter accepts, by the name of their property.
Wanted = Mapping[str, Collection[Class]]

REFUSED, STALE = "refused", "stale"
# A seismogram that is measured without a model is neither in range nor out of it.
_STATUS_BY_RANGE = {True: "in_range", False: "out_of_range", None: "unscored"}
STATUSES = (*_STATUS_BY_RANGE.values(), STALE, REFUSED)
LATEST_BLOCK = func.coalesce(sites.c.forecast_block, sites.c.block)


class SiteCounts(NamedTuple):
    """The sites of one task, with or without a position. What-ifs and retired sites are left out.

    Attributes:
        by_class: For each class output, the sites with each of its labels, as a layer's filter finds them.
            The rest are counted as `stale`, `refused` or `unknown`.
        by_status: The sites with each status.
        newest: When the newest of their results was asked for, or None if they have none.
    """

    by_class: dict[str, Counter[str]]
    by_status: Counter[str]
    newest: datetime | None


def filterable(task: Task) -> dict[str, tuple[Class, ...]]:
    """Return the properties that filter a task's layer, with the values that each can have."""
    return {**class_outputs(task), "status": STATUSES, "in_range": (True, False), STALE: (True, False)}


def now_as_text() -> str:
    """Return the time, in the form that `sites.valid_until` has."""
    return datetime.now(UTC).strftime(TIME_FORMAT)


def status_of(in_range: bool | None, *, stale: bool, refused: bool) -> str:
    """Return the one word that says how far a site's result can be relied on."""
    return REFUSED if refused else STALE if stale else _STATUS_BY_RANGE[in_range]


def without_calm(task: Task, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return an outdated result's values, with null classes unless its verdict is above the mildest.

    An outdated warning stands until something replaces it, but an outdated all-clear says nothing.
    """
    classes = class_outputs(task)
    is_warning = task.verdict and values.get(task.verdict) in classes[task.verdict][1:]
    return {**values, **({} if is_warning else dict.fromkeys(classes))}


async def filter_condition(
    connection: AsyncConnection, task: Task, wanted: Wanted, now: str
) -> ColumnElement[bool]:
    """Return the SQL condition that a row of `sites` has one of the wanted values of every property."""
    known = await _read_class_sets(connection, task)
    is_stale, is_refused = _is_stale(now), sites.c.refused_block.is_not(None)
    alternatives = []
    for stale, refused in product((False, True), repeat=2):
        states = {key: _state(task, classes, stale=stale, refused=refused) for key, classes in known.items()}
        ids = [key for key, state in states.items() if all(state.get(n) in wanted[n] for n in wanted)]
        if ids:
            state = (is_stale if stale else ~is_stale, is_refused if refused else ~is_refused)
            alternatives.append(and_(_CLASS_SET.in_(ids), *state))
    return or_(false(), *alternatives)


async def site_counts(indexer: Indexer, tasks: Iterable[Task]) -> dict[str, SiteCounts]:
    """Count each task's sites by class and by status. Every label is present, even with a count of 0."""
    await indexer.catch_up()
    state = select(
        sites.c.task_key,
        _CLASS_SET.label("class_set"),
        _is_stale(now_as_text()).label(STALE),
        sites.c.refused_block.is_not(None).label(REFUSED),
        case((first_id(start_of_future()) > LATEST_BLOCK, LATEST_BLOCK)).label("latest"),
    ).where(sites.c.scenario == "", sites.c.retired_by.is_(None))
    *key, latest = state.subquery().c
    counts = {}
    async with indexer.store.connect() as connection:
        groups = (await connection.execute(select(*key, func.count(), func.max(latest)).group_by(*key))).all()
        for task in tasks:
            own = [group[1:] for group in groups if group.task_key == task_key(task.name)]
            counts[task.name] = _tally(task, await _read_class_sets(connection, task), own)
    return counts


# A site that has only been refused has no classes, and gets the id 0.
_CLASS_SET = func.coalesce(sites.c.class_set, literal_column("0"))


def _is_stale(now: str) -> ColumnElement[bool]:
    return and_(sites.c.valid_until.is_not(None), sites.c.valid_until < now)


def _state(task: Task, classes: Mapping[str, Any], *, stale: bool, refused: bool) -> dict[str, Any]:
    """Return the values by which a site is filtered and counted."""
    shown = without_calm(task, classes) if stale or refused else classes
    return {**shown, STALE: stale, "status": status_of(classes.get("in_range"), stale=stale, refused=refused)}


def _tally(task: Task, known: Mapping[int, Mapping[str, Any]], groups: list[Any]) -> SiteCounts:
    by_class = {
        name: Counter(dict.fromkeys((*labels, STALE, REFUSED, "unknown"), 0))
        for name, labels in class_outputs(task).items()
    }
    by_status = Counter(dict.fromkeys(STATUSES, 0))
    for class_set, stale, refused, count, _ in groups:
        state = _state(task, known[class_set], stale=bool(stale), refused=bool(refused))
        by_status[state["status"]] += count
        for name, counter in by_class.items():
            counter[state.get(name) or (state["status"] if stale or refused else "unknown")] += count
    newest = max(filter(None, (group[-1] for group in groups)), default=None)
    return SiteCounts(by_class, by_status, time_of_block(newest) if newest else None)


async def _read_class_sets(connection: AsyncConnection, task: Task) -> dict[int, dict[str, Any]]:
    query = select(*class_sets.c["id", "classes"]).where(class_sets.c.task == task.name)
    return {0: {}} | {key: orjson.loads(classes) for key, classes in await connection.execute(query)}
