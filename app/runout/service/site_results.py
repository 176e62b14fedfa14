"""Finds what a recorded answer says of sites."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID
from runout.store.backlog import Progress
from runout.store.history import UNCERTAINTY
from runout.store.record import Record
from runout.store.site_index import Layer, SiteResult

# A tenth of a metre.
_DECIMALS = 6


def flat_answer(answer: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON answer as a row of a table."""
    warnings = (f"{w['field']}: {w['message']}" if w["field"] else w["message"] for w in answer["warnings"])
    return {
        **answer["outputs"],
        **{name: answer[name] for name in ("in_range", "level", "evidence")},
        "warnings": " ".join(warnings) or None,
    }


def results_of_answers(records: Iterable[Record]) -> list[SiteResult]:
    """A result for each request that concerns a site as a whole. Its row number is 0."""
    results = []
    for record in records:
        answer = orjson.loads(record.answer)
        said, position, layer = {}, None, None
        if record.status == 200 and record.kind != UNCERTAINTY and "outputs" in answer:
            inputs = orjson.loads(record.inputs)
            said, layer = flat_answer(answer), _layer(record)
            position = _position(inputs.get(LONGITUDE.name), inputs.get(LATITUDE.name))
        if site_id := record.site_id or _named_by(position):
            results.append(SiteResult(record.id, 0, site_id, tuple(said), [*said.values()], layer, position))
    return results


def results_of_part(
    record: Record, parquet: bytes, progress: Progress, most: int
) -> tuple[list[SiteResult], Progress]:
    """The results among the next rows of a table, which count from 1, and where to go on from."""
    import polars as pl

    part = pl.read_parquet(parquet)
    rows = part.slice(progress.rows_done - progress.rows_before_part, most)
    results = []
    for number, row in enumerate(rows.iter_rows(named=True), progress.rows_done + 1):
        position = _position(row.get(LONGITUDE.name), row.get(LATITUDE.name))
        if site_id := row.get(SITE_ID) or _named_by(position):
            layer = None if row.get("error") else _layer(record)
            results.append(
                SiteResult(record.id, number, site_id, tuple(row), [*row.values()], layer, position)
            )
    done = progress.rows_done + rows.height
    if done < progress.rows_before_part + part.height:
        return results, progress._replace(rows_done=done)
    return results, Progress(progress.part + 1, done, done)


def _layer(record: Record) -> Layer:
    return record.task, record.scenario or ""


def _position(longitude: float | None, latitude: float | None) -> tuple[float, float] | None:
    return None if longitude is None or latitude is None else (float(longitude), float(latitude))


def _named_by(position: tuple[float, float] | None) -> str | None:
    """A site with no id is known by its place, as in @31.83,104.46."""
    if position is None:
        return None
    longitude, latitude = (f"{degrees:z.{_DECIMALS}f}".rstrip("0").rstrip(".") for degrees in position)
    return f"@{latitude},{longitude}"
