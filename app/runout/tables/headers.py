"""Which column holds which field, and in what unit. A header matches by name, never by likeness."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from runout.core.errors import InvalidInputError, Notice
from runout.core.fields import DIMENSIONLESS, Number
from runout.tables.layout import Reading
from runout.tables.options import Field, Text, how_to_set, refusal
from runout.tables.units import factor_between, parse_unit, plain

_LONGEST_HEADER = 200
_WORD = re.compile(r"[^\W_]+")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]\W*$")
_LEAD_IN = re.compile(r"^[\s_,:/*.-]*(in[ _](?=\S{2,}|m$))?", re.IGNORECASE)


def squash(text: str) -> str:
    """Text without case, spacing or punctuation."""
    return "".join(_WORD.findall(plain(text).casefold()))


def is_fraction(field: Field) -> bool:
    """Whether a percentage can stand for it."""
    return isinstance(field, Number) and field.unit == DIMENSIONLESS and field.maximum <= 1


class Match(NamedTuple):
    """A header that names a field. `rank` is 0 for the field's own name, and counts up through its aliases.

    `unit` is what the header says of it: None for nothing.
    """

    field: Field
    rank: int
    unit: str | None


@dataclass(frozen=True)
class Vocabulary:
    """The names that a list of fields go by, and the caller's own."""

    names: Mapping[str, Match]
    mapped: Mapping[str, Match]
    unread: frozenset[str]

    @classmethod
    def of(cls, fields: Sequence[Field], columns: Mapping[str, str]) -> "Vocabulary":
        """`columns` is as in `ReadOptions`."""
        names: dict[str, Match] = {}
        for field in reversed(fields):
            names |= {squash(name): Match(field, rank, None) for rank, name in enumerate(field.aliases, 1)}
        for field in fields:
            names[squash(_stem(field))] = Match(field, 0, None)
        for field in fields:
            names[squash(field.name)] = Match(field, 0, field.unit if isinstance(field, Number) else None)
        own, mapped, unread = cls(names, {}, frozenset()), {}, set()
        for name, header in columns.items():
            if (match := own.match(name)) is None:
                known = ", ".join(field.name for field in fields)
                raise refusal("unknown", "columns", f'"{name}" is not an input. Map INPUT=HEADER: {known}.')
            unread.add(match.field.name)
            if header:
                stated = None if _BRACKETED.search(name) else _unit_within(header, match.field)
                mapped[_key(header)] = Match(match.field, -1, stated or match.unit)
        return cls(names, mapped, frozenset(unread))

    def match(self, header: str) -> Match | None:
        """The field whose name the header is, with at most a unit after it."""
        if len(header) > _LONGEST_HEADER:
            return None
        if self.mapped and (mapped := self.mapped.get(_key(header))):
            return mapped
        text = plain(header)
        words = list(_WORD.finditer(text))
        for count in range(len(words), 0, -1):
            match = self.names.get("".join(word[0] for word in words[:count]).casefold())
            rest = text[words[count - 1].end() :]
            # The full name may end inside the brackets of a longer unit: "Distance (m/s)".
            if match is None or match.field.name in self.unread or (match.unit and _opens(text, rest)):
                continue
            if not re.search(r"[^\W_]|[%°]", rest):
                return match
            if isinstance(match.field, Number):
                unit = _LEAD_IN.sub("", rest)
                if bracketed := _BRACKETED.match(unit):
                    # A remark may follow a name that already has its unit: "slope_deg (mean)".
                    return match._replace(unit=bracketed[1])
                if (match.unit is None or _stem(match.field) == match.field.name) and parse_unit(unit):
                    return match._replace(unit=unit)
        return None

    def missing_headers(self, headers: Sequence[str]) -> list[str]:
        """The fields that were mapped to a header that is not there."""
        present = {_key(header) for header in headers}
        return [match.field.name for key, match in self.mapped.items() if key not in present]


def _key(header: str) -> str:
    return squash(header) or header.strip()


def _opens(text: str, rest: str) -> bool:
    return bool(re.search(r"[(\[]", text[: len(text) - len(rest)]))


def _stem(field: Field) -> str:
    """Its name without the unit at the end."""
    if isinstance(field, Number) and field.unit != DIMENSIONLESS:
        return field.name.removesuffix("_" + field.unit.lower().replace("1/", "per_").replace("/", "_"))
    return field.name


def _unit_within(header: str, field: Field) -> str | None:
    """The unit that ends a header of the user's own wording."""
    if not isinstance(field, Number):
        return None
    text = plain(header)[:_LONGEST_HEADER]
    if bracketed := _BRACKETED.search(text):
        return bracketed[1]
    endings = (text[gap.end() :] for gap in re.finditer(r"[ _,/]+", text))
    return next((unit for unit in endings if unit and _factor(unit, field) is not None), None)


def _factor(unit: str, field: Number) -> float | None:
    if unit == field.unit:
        return 1.0
    given, wanted = parse_unit(unit), parse_unit(field.unit)
    if given is None or wanted is None:
        return None
    if given == parse_unit("%") and not is_fraction(field):
        return None
    # A count's period is in its name, as in events_per_century.
    if not wanted.powers and given.powers and (period := re.search(r"_(per_\w+)$", field.name)):
        wanted = parse_unit(period[1]) or wanted
    return factor_between(given, wanted)


def read_headers(
    headers: Sequence[str], units: Sequence[str], vocabulary: Vocabulary
) -> tuple[dict[str, Reading], list[Notice]]:
    """Each field's column, and the faults of those that cannot be read. `units` is the row below, if any."""
    candidates: dict[str, list[tuple[int, Match]]] = defaultdict(list)
    for position, header in enumerate(headers):
        if match := vocabulary.match(header):
            candidates[match.field.name].append((position, match))
    readings = {}
    faults: list[Notice] = []
    for name, found in candidates.items():
        try:
            readings[name] = _choose(found, headers, units)
        except InvalidInputError as error:
            faults += error.notices
    return readings, faults


def _choose(found: list[tuple[int, Match]], headers: Sequence[str], units: Sequence[str]) -> Reading:
    field = found[0][1].field
    ranks = [match.rank if isinstance(field, Text) else min(match.rank, 1) for _, match in found]
    best = [pair for pair, rank in zip(found, ranks, strict=True) if rank == min(ranks)]
    if len(best) > 1:
        listed = " and ".join(f'{position + 1} ("{headers[position]}")' for position, _ in best[:5])
        raise refusal("repeated", field.name, f"It is given more than once, in columns {listed}. Keep one.")
    position, match = best[0]
    header = headers[position]
    if not isinstance(field, Number):
        return Reading(position, header)
    below = units[position].strip("()[] ") if position < len(units) else ""
    stated = [unit for unit in (match.unit, below) if unit]
    if not stated and field.unit not in (DIMENSIONLESS, "deg"):
        remedy = f'Head it "{header} ({field.unit})", or use {_mapping(field.name, header)}.'
        raise refusal("no_unit", field.name, f'The column "{header}" names no unit. {remedy}')
    factors = {unit: _factor(unit, field) for unit in stated}
    for unit, factor in factors.items():
        if factor is None:
            fault = "is not a known unit" if parse_unit(unit) is None else "measures something else"
            wanted = "It takes a plain number" if field.unit == DIMENSIONLESS else f"Give it in {field.unit}"
            raise refusal(
                "unknown_unit", field.name, f'In the column "{header}", "{unit}" {fault}. {wanted}.'
            )
    if len(set(factors.values())) > 1:
        raise refusal("unknown_unit", field.name, f'The column "{header}" has "{below}" under its header.')
    unit = stated[0] if stated else field.unit
    return Reading(position, header, unit, factors.get(unit) or 1.0)


def absences(absent: Sequence[Field], spare: Sequence[str]) -> Iterator[tuple[Field, str | None]]:
    """Each field that has no column, with a question about the likeliest of the `spare` headers."""
    by_key = {squash(header[:_LONGEST_HEADER]): header for header in spare}
    for field in absent:
        # A missing column deserves any hint; an optional one only a close one.
        cutoff = 0.5 if field.required else 0.8
        names = [squash(name) for name in (field.name, _stem(field), *field.aliases)]
        near = [key for name in names for key in get_close_matches(name, by_key, 1, cutoff)]
        near += [key for key in by_key if len(names[1]) > 7 and key.startswith(names[1])]
        header = by_key[near[0]] if near else None
        yield field, header and f'Is it "{header}"? Then use {_mapping(field.name, header)}.'


def _mapping(name: str, header: str) -> str:
    return how_to_set("columns", f"{name}={header}")
