"""Extracts a site's values from a record whose answer is JSON, whether a prediction or a refusal."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

from runout.core.fields import LATITUDE, LONGITUDE, SITE_ID, SITE_ID_MAX_LENGTH
from runout.sites.index import Layer
from runout.store.blocks import ROW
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


def site_values(record: Record) -> dict[str, Any] | None:
    """Return the values that the index keeps of a JSON answer, or None if it concerns no site."""
    if record.kind == RETIREMENT and record.site_id:
        return {SITE_ID: record.site_id, ROW: 0}
    answer, refused = orjson.loads(record.answer) or {}, record.status != 200
    inputs = _refused_inputs(record) if refused else orjson.loads(record.inputs) or {}
    values: dict[str, Any] = {}
    if refused:
        values = {"error": answer.get("detail") or ""}
    elif "outputs" in answer and record.kind != UNCERTAINTY:
        values = {**flat_answer(answer), "model": record.model, "model_version": record.model_version}
    if position := _position(inputs) if values and record.kind != UNCERTAINTY else None:
        values[LONGITUDE.name], values[LATITUDE.name] = position
    site_id = _site_id(record.site_id or inputs.get(SITE_ID)) or name_from_position(position)
    return {SITE_ID: site_id, ROW: 0, **values} if site_id else None


def is_mapped(record: Record, values: Mapping[str, Any]) -> bool:
    """Return whether one of a record's rows belongs on a layer, and not only in its site's history."""
    says_anything = bool(values.keys() - {SITE_ID, ROW})
    return record.kind == RETIREMENT or (record.kind != UNCERTAINTY and says_anything)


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
