"""Finds what a recorded JSON answer says of a site."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from runout.core.fields import LATITUDE, LONGITUDE
from runout.store.history import UNCERTAINTY
from runout.store.record import Record
from runout.store.site_index import Layer, SiteResult


def flat_answer(answer: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON answer as a row of a table."""
    return {
        **answer["outputs"],
        **{name: answer[name] for name in ("in_range", "level", "evidence")},
        "warnings": " ".join(warning["message"] for warning in answer["warnings"]) or None,
    }


def results_of_answers(records: Iterable[Record]) -> list[SiteResult]:
    """A result for each request that concerns a site as a whole. Its row number is 0."""
    results = []
    for record in records:
        answer = orjson.loads(record.answer) or {}
        said, position, layer = {}, None, None
        if record.status == 200 and record.kind != UNCERTAINTY and "outputs" in answer:
            inputs = orjson.loads(record.inputs)
            said, layer = flat_answer(answer), layer_of(record)
            if inputs.get(LATITUDE.name) is not None:
                position = float(inputs[LONGITUDE.name]), float(inputs[LATITUDE.name])
        if site_id := record.site_id or name_at(position):
            results.append(SiteResult(record.id, 0, site_id, tuple(said), [*said.values()], layer, position))
    return results


def layer_of(record: Record) -> Layer:
    """The layer that a request's results go on."""
    return record.task, record.scenario or ""


def name_at(position: tuple[float, float] | None) -> str | None:
    """A site with no id is known by its place, to a tenth of a metre, as in 31.83N_104.46E."""
    if position is None:
        return None
    longitude, latitude = (round(degrees, 6) for degrees in position)
    return f"{_spelt(latitude, 'N', 'S')}_{_spelt(longitude, 'E', 'W')}"


def _spelt(degrees: float, positive: str, negative: str) -> str:
    return f"{abs(degrees):.6f}".rstrip("0").rstrip(".") + (negative if degrees < 0 else positive)
