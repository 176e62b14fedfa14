"""Finds what a recorded JSON answer or refusal says of a site."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH
from runout.sites.index import Layer, SiteResult
from runout.store.history import UNCERTAINTY
from runout.store.record import Record

# Postgres cannot store a NUL, and UTF-8 has no lone surrogates.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def flat_answer(answer: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON answer as a row of a table. A conversion of units concerns the request, not the site."""
    warnings = (warning["message"] for warning in answer["warnings"] if warning["code"] != "converted")
    return {
        **answer["outputs"],
        **{name: answer[name] for name in ("in_range", "level", "evidence")},
        "warnings": " ".join(warnings) or None,
    }


def results_of_answers(records: Iterable[Record]) -> list[SiteResult]:
    """A result for each request that concerns a site as a whole. Its row number is 0."""
    return [result for record in records if (result := _result(record))]


def layer_of(record: Record) -> Layer:
    """The layer that a request's rows go on."""
    return record.task, scenario_of(record) or ""


def scenario_of(record: Record) -> str | None:
    """A request's scenario. One that was refused before its options were read has it only in its query."""
    if record.scenario or record.status == 200:
        return record.scenario
    return _UNSTORABLE.sub("?", _query(record).get("scenario", ""))[:SITE_ID_MAX_LENGTH] or None


def _result(record: Record) -> SiteResult | None:
    answer, refused = orjson.loads(record.answer) or {}, record.status != 200
    asked = _asked_in_refusal(record) if refused else orjson.loads(record.inputs) or {}
    said, position, layer = {}, None, None
    if refused:
        said = {"error": answer.get("detail")}
    elif "outputs" in answer and record.kind != UNCERTAINTY:
        said = flat_answer(answer)
    if said and record.kind != UNCERTAINTY:
        position, layer = _position(asked), layer_of(record)
    site_id = _label(record.site_id or asked.get(SITE_ID)) or name_at(position)
    if not site_id:
        return None
    position, severity = (None, None) if refused else (position, 0.0)
    return SiteResult(record.id, 0, site_id, tuple(said), [*said.values()], layer, position, severity)


def _asked_in_refusal(record: Record) -> dict[str, Any]:
    """Whatever can be read of a refused request's inputs, from its query and its body."""
    body = orjson.loads(record.inputs)
    if isinstance(body, str):
        # A body that failed validation is kept as text. Unlike orjson, this parser reads a gauge's NaN.
        with suppress(ValueError, RecursionError):
            body = json.loads(body.removeprefix("\ufeff"))
    return _query(record) | (body if isinstance(body, dict) else {})


def _query(record: Record) -> dict[str, Any]:
    return dict(parse_qsl(record.query))


def _label(value: object) -> str | None:
    """A site's id without the spaces round it, or None if it could not be one. A number may stand for it."""
    text = str(value) if type(value) in (str, int) else ""
    unfit = len(text) > SITE_ID_MAX_LENGTH or _UNSTORABLE.search(text)
    return None if unfit else text.strip() or None


def _position(asked: Mapping[str, Any]) -> tuple[float, float] | None:
    try:
        longitude, latitude = float(asked[LONGITUDE.name]), float(asked[LATITUDE.name])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return (longitude, latitude) if abs(longitude) <= 180 and abs(latitude) <= 90 else None


def name_at(position: tuple[float, float] | None) -> str | None:
    """A site with no id is known by its place, to a tenth of a metre, as in 31.83N_104.46E."""
    if position is None:
        return None
    longitude, latitude = (round(degrees, 6) for degrees in position)
    return f"{_spelt(latitude, 'N', 'S')}_{_spelt(longitude, 'E', 'W')}"


def _spelt(degrees: float, positive: str, negative: str) -> str:
    return f"{abs(degrees):.6f}".rstrip("0").rstrip(".") + (negative if degrees < 0 else positive)
