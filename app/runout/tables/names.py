"""Which field a header names. It matches by name, never by likeness."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from runout.core.fields import DIMENSIONLESS, Number
from runout.tables.options import GIVEN, Field, refusal
from runout.tables.units import factor_for, parse_unit, plain

_LONGEST_HEADER = 200
_WORD = re.compile(r"[^\W_]+")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]\W*$")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_LEAD_IN = re.compile(r"^[\s_,:/*.-]*(in (?=\S))?", re.IGNORECASE)


def squash(text: str) -> str:
    """Text without case, spacing or punctuation."""
    return "".join(_WORD.findall(plain(text).casefold()))


class Match(NamedTuple):
    """A header that names a field.

    Attributes:
        rank: 0 for the field's own name, and counting up through its aliases.
        units: Every unit that the header states.
        is_exact: Whether it is the field's full name, which needs no unit beside it.
    """

    field: Field
    rank: int
    units: tuple[str, ...] = ()
    is_exact: bool = False


class Vocabulary:
    """The names that some fields go by. `columns` adds the caller's own, as in `ReadOptions`."""

    def __init__(self, fields: Sequence[Field], columns: Mapping[str, str]) -> None:
        self.columns = columns
        self._names: dict[str, Match] = {}
        for field in reversed(fields):
            self._names |= {squash(name): Match(field, rank) for rank, name in enumerate(field.aliases, 1)}
        self._names |= {squash(_stem(field)): Match(field, 0) for field in fields}
        for field in fields:
            units = (field.unit,) if isinstance(field, Number) and _stem(field) != field.name else ()
            self._names[squash(field.name)] = Match(field, 0, units, is_exact=True)
        self._mapped: dict[str, Match] = {}
        self.mapped_fields: set[str] = set()
        for name, header in columns.items():
            if (match := self._by_name(name)) is None:
                known = ", ".join(field.name for field in fields)
                raise refusal("unknown", "columns", f'"{name}" is not an input. Map INPUT=HEADER: {known}.')
            if match.field.name in self.mapped_fields or _key(header) in self._mapped:
                raise refusal("repeated", "columns", f"{name}={header} repeats an input or a header.")
            self.mapped_fields.add(match.field.name)
            if header:
                stated = match.units[-1:] if squash(name) != squash(match.field.name) or "(" in name else ()
                self._mapped[_key(header)] = match._replace(units=stated)

    def match(self, header: str) -> Match | None:
        """The field that a column holds."""
        if len(header) > _LONGEST_HEADER:
            return None
        if self._mapped and (mapped := self._mapped.get(_key(header))):
            # The caller's word on the unit comes first, and then the header's.
            return mapped._replace(units=mapped.units or _own_unit(header, mapped.field))
        match = self._by_name(header)
        return None if match is None or match.field.name in self.mapped_fields else match

    def unmet(self, headers: Sequence[str]) -> list[str]:
        """The fields that were mapped to a header that is not there."""
        present = {_key(header) for header in headers}
        return [match.field.name for key, match in self._mapped.items() if key not in present]

    def _by_name(self, header: str) -> Match | None:
        """A name, with at most a unit after it. What stands in brackets is taken for one."""
        text = plain(header)
        words = list(_WORD.finditer(re.split(r"(?<=.)[(\[]", text, maxsplit=1)[0]))
        for count in range(len(words), 0, -1):
            if (match := self._names.get("".join(word[0] for word in words[:count]).casefold())) is None:
                continue
            rest = _LEAD_IN.sub("", text[words[count - 1].end() :])
            if bracketed := _BRACKETED.match(rest):
                return match._replace(units=(*match.units, bracketed[1]))
            if not re.search(r"[^\W_]|[%°]", rest):
                return match
            if not match.units and is_unit_of(rest, match.field):
                return match._replace(units=(rest,))
        return None


def nearest(field: Field, headers: Sequence[str]) -> str | None:
    """The header most like a field's name. A required field gets any hint, an optional one a close one."""
    by_key = {squash(header[:_LONGEST_HEADER]): header for header in headers}
    stem = squash(_stem(field))
    near = [key for key in by_key if len(stem) > 7 and key.startswith(stem)]
    for name in (squash(field.name), stem, *map(squash, field.aliases)):
        # "altitude" is no slip for "latitude".
        keys = [key for key in by_key if field.required or key[:1] == name[:1]]
        near += get_close_matches(name, keys, 1, 0.5 if field.required else 0.8)
    words = {word for word in _stem(field).split("_") if len(word) > 3}
    near += [
        key
        for key, header in by_key.items()
        if words.intersection(_WORD.findall(header[:_LONGEST_HEADER].casefold()))
        and any(is_unit_of(unit, field) for unit in _own_unit(header, field))
    ]
    return by_key[near[0]] if near else None


def as_option(header: str) -> str:
    """A spelling that still names the header, and that neither a URL nor a shell takes apart."""
    return "_".join(_WORD.findall(plain(header))) or header


def _key(header: str) -> str:
    return squash(header) or header.strip()


def _stem(field: Field) -> str:
    """Its name without the unit at the end."""
    if isinstance(field, Number) and field.unit != DIMENSIONLESS:
        return field.name.removesuffix("_" + field.unit.lower().replace("1/", "per_").replace("/", "_"))
    return field.name


def is_unit_of(text: str, field: Field) -> bool:
    """`relief_m` is the relief, but `relief_ratio` and `relief_min` are other things."""
    unit = parse_unit(text)
    return isinstance(field, Number) and bool(unit and unit.powers) and factor_for(text, field) is not None


def _own_unit(header: str, field: Field) -> tuple[str, ...]:
    """The unit in a header of the user's own wording: in brackets, or at its end."""
    text = plain(header)[:_LONGEST_HEADER].removesuffix(GIVEN)
    if units := [unit for unit in _BRACKETS.findall(text) if is_unit_of(unit, field)]:
        return tuple(units)
    if bracketed := _BRACKETED.search(text):
        return (bracketed[1],)
    endings = (text[gap.end() :] for gap in re.finditer(r"[ _,/]+", text))
    return next(((ending,) for ending in endings if is_unit_of(ending, field)), ())
