"""A name that is given twice is refused: keeping either value would be a guess."""

from collections import Counter
from typing import Any

from runout.core.errors import InvalidInputError, Notice


def without_repeats(pairs: list[tuple[str, Any]], message: str = "It is given twice.") -> dict[str, Any]:
    """The members of a JSON object or a query, or an error that names the most repeated."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInputError.of(Notice("repeated", name, message))
    return members
