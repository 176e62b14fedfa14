"""Extracts a site's result from a record whose answer is JSON, whether a prediction or a refusal."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH
from runout.sites.index import Layer, SiteResult
from runout.store.history import RETIREMENT, UNCERTAINTY
from runout.store.record import Record

# Postgres cannot store a NUL, and UTF-8 has no lone surrogates.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def flat_answer(answer: Mapping[str, Any]) -> dict[str, Any]:
    """Return a JSON answer's values under the column names that a table of results would have.

    Warnings about converted units are left out, because they concern the request and not the site.
    """
    warnings = (warning["message"] for warning in answer["warnings"] if warning["code"] != "converted")
    return {
        **answer["outputs"],
        **{name: answer[name] for name in ("in_range", "level", "evidence")},
        "warnings": " ".join(warnings) or None,
    }


def results_of_answers(records: Iterable[Record]) -> list[SiteResult]:
    """Return a result, with row number 0, for each record that names or locates a site."""
    return [result for record in records if (result := _site_result(record))]


def layer_of(record: Record) -> Layer:
    """Return the map layer that a record's results go on."""
    return record.task, scenario_of(record) or ""


def scenario_of(record: Record) -> str | None:
    """Return a record's scenario, from its query if it was refused before its options were read."""
    if record.scenario or record.status == 200:
        return record.scenario
    return _UNSTORABLE.sub("?", _query(record).get("scenario", ""))[:SITE_ID_MAX_LENGTH] or None


def name_from_position(position: tuple[float, float] | None) -> str | None:
    """Name a site that has no id after its position, to about 0.1 m, as in 31.83N_104.46E."""
    if position is None:
        return None
    longitude, latitude = (round(degrees, 6) for degrees in position)
    return f"{_coordinate_text(latitude, 'N', 'S')}_{_coordinate_text(longitude, 'E', 'W')}"


def _site_result(record: Record) -> SiteResult | None:
    if record.kind == RETIREMENT and record.site_id:
        return SiteResult(record.id, 0, record.site_id, (), (), layer_of(record), None, 0.0, record.kind)
    answer, refused = orjson.loads(record.answer) or {}, record.status != 200
    inputs = _refused_inputs(record) if refused else orjson.loads(record.inputs) or {}
    values, position, layer = {}, None, None
    if refused:
        values = {"error": answer.get("detail")}
    elif "outputs" in answer and record.kind != UNCERTAINTY:
        values = flat_answer(answer)
    if values and record.kind != UNCERTAINTY:
        position, layer = _position(inputs), layer_of(record)
    site_id = _site_id(record.site_id or inputs.get(SITE_ID)) or name_from_position(position)
    if not site_id:
        return None
    position, severity = (None, None) if refused else (position, 0.0)
    names = tuple(values)
    return SiteResult(
        record.id, 0, site_id, names, [*values.values()], layer, position, severity, record.kind
    )


def _refused_inputs(record: Record) -> dict[str, Any]:
    """Return whatever can be read of a refused request's inputs, from its query and its body."""
    body = orjson.loads(record.inputs)
    if isinstance(body, str):
        # A body that failed validation is kept as text. Unlike orjson, this parser reads a gauge's NaN.
        with suppress(ValueError, RecursionError):
            body = json.loads(body.removeprefix("\ufeff"))
    return _query(record) | (body if isinstance(body, dict) else {})


def _query(record: Record) -> dict[str, Any]:
    return dict(parse_qsl(record.query))


def _site_id(value: object) -> str | None:
    """Return a string or an integer as a site's id without surrounding spaces, or None if it is invalid."""
    text = str(value) if type(value) in (str, int) else ""
    invalid = len(text) > SITE_ID_MAX_LENGTH or _UNSTORABLE.search(text)
    return None if invalid else text.strip() or None


def _position(inputs: Mapping[str, Any]) -> tuple[float, float] | None:
    try:
        longitude, latitude = float(inputs[LONGITUDE.name]), float(inputs[LATITUDE.name])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return (longitude, latitude) if abs(longitude) <= 180 and abs(latitude) <= 90 else None


def _coordinate_text(degrees: float, positive: str, negative: str) -> str:
    return f"{abs(degrees):.6f}".rstrip("0").rstrip(".") + (negative if degrees < 0 else positive)
