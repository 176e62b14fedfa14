"""Words pydantic's findings as Runout words its own: the field, the value, and what is wrong with it."""

import json
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from runout.core.errors import InvalidInputError, Notice

_MOST_FAULTS = 20
_LONGEST_QUOTE = 60
_WORDING = {
    "float_type": "{value} is not a number.",
    "float_parsing": "{value} is not a number.",
    "finite_number": "{value} is not a finite number.",
    "string_type": "{value} is not text. Put it in quotes.",
    "string_unicode": "{value} is not valid Unicode.",
    "model_type": "{value} is not a JSON object.",
    "missing": "A value is required.",
}


def invalid(
    faults: Iterable[Mapping[str, Any]], known: Collection[str] = (), skip: int = 0
) -> InvalidInputError:
    """`known` are the names to suggest for a misspelt one. `skip` drops leading parts of each location."""
    return InvalidInputError.of(*[_notice(fault, known, skip) for fault in list(faults)[:_MOST_FAULTS]])


def quote(value: object) -> str:
    """A caller's value as JSON spells it, cut short."""
    if isinstance(value, list | dict):
        return "An array" if isinstance(value, list) else "An object"
    return _cut(json.dumps(value, ensure_ascii=False, default=str))


def _notice(fault: Mapping[str, Any], known: Collection[str], skip: int) -> Notice:
    field = _cut(".".join(str(part) for part in fault["loc"][skip:])) or None
    if fault["type"] == "extra_forbidden":
        nearest = get_close_matches(field or "", known, n=1)
        return Notice("unknown", field, "No such name." + (f" Did you mean {nearest[0]}?" if nearest else ""))
    value = quote(fault.get("input"))
    if fault["type"] in _WORDING:
        message = _WORDING[fault["type"]].format(value=value)
    elif fault["type"] == "string_pattern_mismatch" and "\0" in fault["input"]:
        message = f"{value} holds a NUL character."
    else:
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".")
        message = f"{value} is not allowed. {reason}."
    return Notice("missing" if fault["type"] == "missing" else "invalid", field, message)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
