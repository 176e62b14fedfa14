"""Pages of the record. Each filter has an index that already holds its rows in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, RowMapping, case, func, literal, null, select, text, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.store.ids import Period
from runout.store.schema import NOT_SINGLE, REFUSED, headings, requests, site_results

SUMMARY = (
    *("id", "kind", "task", "model", "model_version", "release", "key_name", "scenario", "site_id"),
    *("status", "duration_ms", "rows", "failed_rows"),
)
# Asks how the answer would vary, so its numbers are no result of the site.
UNCERTAINTY = "uncertainty"

_DETOURS = ("enable_sort", "enable_incremental_sort", "enable_mergejoin", "enable_seqscan", "jit")
_NO_DETOURS = select(*(func.set_config(name, "off", True) for name in _DETOURS))


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which requests to list. None takes any. `what_if` counts uncertainty runs among the what-ifs."""

    task: str | None
    model: str | None
    kind: str | None
    site_id: str | None
    scenario: str | None
    what_if: bool | None
    status: int | None
    refused: bool
    period: Period


async def read_page(
    connection: AsyncConnection,
    selection: Selection,
    after: tuple[str, int] | None,
    limit: int,
    *,
    newest_first: bool,
) -> Sequence[RowMapping]:
    """A row a request or, for one site, a row for each of its results. `after` is an id and a row number."""
    # Only a single prediction's JSON is surely small, and a refusal's reason.
    single = (requests.c.kind == "predict") & (requests.c.status == 200)
    columns: dict[str, ColumnElement[Any]] = {name: requests.c[name] for name in SUMMARY} | {
        "inputs": case((single, requests.c.inputs)),
        "answer": case((single | (requests.c.status != 200), requests.c.answer)),
    }
    conditions = _conditions(selection)
    if selection.site_id is None:
        source: Any = requests
        order = [requests.c.id]
        columns |= {"row_number": null(), "names": null(), "said": null()}
    else:
        source = site_results.join(requests, requests.c.id == site_results.c.request_id)
        order = [site_results.c.request_id, site_results.c.row_number]
        columns |= {name: site_results.c[name] for name in ("site_id", "row_number", "said")}
        columns["names"] = heading_names()
        conditions.append(site_results.c.site_id == selection.site_id)
    conditions += selection.period.holds(order[0])
    if after:
        key, bound = tuple_(*order), tuple_(*map(literal, after[: len(order)]))
        conditions.append(key < bound if newest_first else key > bound)
    query = select(*(column.label(name) for name, column in columns.items())).select_from(source)
    query = query.where(*conditions).order_by(*(key.desc() if newest_first else key for key in order))
    await follow_indexes(connection)
    return (await connection.execute(query.limit(limit))).mappings().all()


async def newest_id(connection: AsyncConnection) -> str | None:
    """The id of the last request in the record."""
    newest: str | None = await connection.scalar(select(func.max(requests.c.id)))
    return newest


def heading_names() -> ColumnElement[str]:
    """The names of the values in `site_results.said`."""
    return select(headings.c.names).where(headings.c.id == site_results.c.heading_id).scalar_subquery()


async def follow_indexes(connection: AsyncConnection) -> None:
    """Make this transaction walk an index and stop at its limit.

    After a large upload, and until it has counted the new rows, Postgres would rather read and sort them all.
    """
    if connection.dialect.name == "postgresql":
        await connection.execute(_NO_DETOURS)


def _conditions(selection: Selection) -> list[Any]:
    refused = selection.refused or selection.status not in (None, 200)
    conditions: list[Any] = [text(REFUSED)] if refused else []
    for name in ("task", "model", "kind", "scenario", "status"):
        if (value := getattr(selection, name)) is not None:
            # Refusals are few, but SQLite would rather walk a whole task. An expression hides that index.
            hidden = refused and name in ("task", "model")
            conditions.append((requests.c[name] + "" if hidden else requests.c[name]) == value)
    if selection.kind not in (None, "predict"):
        conditions.append(text(NOT_SINGLE))
    if selection.what_if is not None:
        what_if = requests.c.scenario.is_not(None) | (requests.c.kind == UNCERTAINTY)
        conditions.append(what_if if selection.what_if else ~what_if)
    return conditions
