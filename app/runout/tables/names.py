"""Tells which field a header names, and which unit it states. Headers match by name, never by likeness."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from runout.core.errors import refusal
from runout.core.fields import DIMENSIONLESS, LATITUDE, LONGITUDE, Number
from runout.tables.options import GIVEN, Field, quoted
from runout.tables.published import OTHER_NAMES, PUBLISHED
from runout.tables.units import HEMISPHERES, factor_for, hemisphere_in, hemispheres, parse_unit, plain

# The rank of a header from `published`, which gives way to every other.
LAST_RESORT = 1000
# Words that a header may add to a name without changing its meaning or its unit.
_FILLERS = frozenset(
    {"total", "mean", "avg", "average", "value", "measured", "observed", "size"}
    | {"area", "volume", "vol", "length", "height", "angle"}
)
# Inside a header these are more often words than units.
_NOT_UNITS = frozenset({"in", "min", "day", "days", "year", "years", "yr", "hour", "second", "dd"})
_LONGEST_HEADER = 200
_WORD = re.compile(r"[^\W_]+")
_BRACKETED = re.compile(r"[(\[](.*)[)\]]\W*$")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_LEAD_IN = re.compile(r"^[\s_,:/*.-]*(in (?=\S))?", re.IGNORECASE)
_CAMEL = r"(?<=[a-z]{2})(?=[A-Z])"
# Where a unit may begin. Chinese has no spaces, and its 度 and 方 also end ordinary words.
_GAP = re.compile(
    rf"[ _,/:.-]+(?:in )?|{_CAMEL}"
    r"|(?<=[\u4e00-\u9fff])(?=[a-zA-Z0-9万亿米]|[平立]方|公[里顷]|[千毫厘]米|[百千]万)"
)
# dNBR/1000 holds thousands of dNBR.
_DIVISOR = re.compile(r"\s*/\s*(10+|1e\d|10\^\d)$")
_SCALE = re.compile(
    r"(?i)[x\u00d7*] ?10+|(?<![\d.])(10\^-?\d|10?e[+-]?\d|1,?00+(?!\d)|10*k(?![a-z]))|[十百万萬亿]|千(?!米)"
    r"|(?<![a-z])(hundred|thousand|[mb]illion|lakh|wan|tsd|mio|mill?|log|ln|sqrt|scaled)s?(?![a-z])"
    r"|(?<![a-z])(mill?i?on[a-z]*|milh[õo]es|mln|mn|mila|tausend|tan|sin|cos)(?![a-z])|тыс|млн"
    r"|(?<![\d,.])000(?!\d)|(?<![\d.])10[ _][2-9](?!\d)|(?<![a-z])(?-i:(log|ln|Log|Ln)(?=[A-Z]))"
)
# A multiplier as a word of its own at the end of a header, as in dnbr_k, "Volume M" and dnbr_e3.
_MULTIPLIER = re.compile(rf"(?:^|[ _,.:/*-]|{_CAMEL}|(?<=[A-Z]{{2}})(?=k))((?i:k|mm?|bn|e[+-]?\d))$")
# Feet or inches, as in Relief', unless the mark closes a quotation.
_PRIME = re.compile("^[^'\"\u2018\u201c]+?(['\"\u2019\u201d\u2032]+)$")
# Names that are cut short or written in capitals run into their unit, as in SLOPEPCT.
_JOINED_UNIT = re.compile(r"(?i)(sq(k?m|mi|ft)|pct|percent|acres)$|acreage")
# O is both Ost and Oeste, and a southern latitude may be a box's edge.
_UNSURE_SIDES = frozenset({"o", "southern", "southing", "western", "westing", "юж", "ю", "зап", "з"})


def squash(text: str) -> str:
    """Return text without its case, spacing or punctuation."""
    return "".join(_WORD.findall(plain(text).casefold()))


def words(text: str) -> list[str]:
    """Return a header's words in lower case, whether spaces, punctuation or capitals separate them."""
    return _WORD.findall(re.sub(_CAMEL, " ", plain(text).replace("^", "")).casefold())


class Match(NamedTuple):
    """A header that names a field.

    Attributes:
        rank: 0 for the field's own name, and counting up through its aliases.
        units: Every unit that the header states.
        is_exact: Whether it is the field's full name, which needs no unit beside it.
        is_cut: Whether it is only the start of that name, whose lost end may have held another unit.
    """

    field: Field
    rank: int
    units: tuple[str, ...] = ()
    is_exact: bool = False
    is_cut: bool = False


class Vocabulary:
    """The names that some fields go by. `columns` adds the caller's own, as in `ReadOptions`."""

    def __init__(self, fields: Sequence[Field], columns: Mapping[str, str]) -> None:
        self.columns = columns
        self._names: dict[str, Match] = {}
        self._fields = {field.name: field for field in fields}
        self._published: dict[str, Match] = {}
        for field in fields:
            self._names |= _other_names(field)
        for field in reversed(fields):
            self._names |= {squash(name): Match(field, rank) for rank, name in enumerate(field.aliases, 1)}
        self._names |= {squash(stem(field)): Match(field, 0) for field in fields}
        for field in fields:
            units = (field.unit,) if isinstance(field, Number) and stem(field) != field.name else ()
            self._names[squash(field.name)] = Match(field, 0, units, is_exact=True)
        self._mapped: dict[str, Match] = {}
        self.mapped_fields: set[str] = set()
        for name, header in columns.items():
            if (match := self._by_name(name)) is None:
                known = ", ".join(field.name for field in fields)
                raise refusal(
                    "unknown", "columns", f"{quoted(name)} is not an input. Map INPUT=HEADER: {known}."
                )
            if match.field.name in self.mapped_fields or _key(header) in self._mapped:
                raise refusal("repeated", "columns", f"{name}={header} repeats an input or a header.")
            self.mapped_fields.add(match.field.name)
            if header:
                stated = match.units[-1:] if squash(name) != squash(match.field.name) or "(" in name else ()
                self._mapped[_key(header)] = match._replace(units=stated)

    def beside(self, row: Iterable[str]) -> "Vocabulary":
        """Return a copy that also knows the headers of each published table that fits this row."""
        present = {_published_key(header) for header in row if len(header) <= _LONGEST_HEADER}
        known = copy(self)
        known._published = {
            key: Match(self._fields[name], LAST_RESORT, (unit,) if unit else ())
            for marks, columns in _PUBLISHED
            if marks <= present
            for key, (name, unit) in columns.items()
            if key in present and name in self._fields
        }
        return known

    def cut_to(self, length: int | None) -> "Vocabulary":
        """Return a copy that also knows each name as cut to a length, unless two are then alike."""
        cut = [(squash(name[:length]), field) for name, field in self._fields.items()]
        counts, known = Counter(key for key, _ in cut), copy(self)
        starts = {key: Match(field, LAST_RESORT, is_cut=True) for key, field in cut if counts[key] == 1}
        known._names = starts | self._names
        return known

    def match(self, header: str) -> Match | None:
        """Return the field that a header names, or None."""
        if len(header) > _LONGEST_HEADER:
            return None
        if self._mapped and (mapped := self._mapped.get(_key(header))):
            return mapped._replace(units=self._mapped_units(header, mapped))
        match = self._by_name(header)
        if self._published and (published := self._published.get(_published_key(header))):
            # It may know the unit of a header that is also a name.
            if match and match.field == published.field:
                match = match._replace(units=published.units)
            match = match or published
        return None if match is None or match.field.name in self.mapped_fields else match

    def _mapped_units(self, header: str, mapped: Match) -> tuple[str, ...]:
        """Prefer the mapping's unit to the header's, but never let it cancel a hemisphere."""
        known = self._published.get(_published_key(header)) or self._by_name(header)
        field = mapped.field
        if known and known.field == field and all(_is_understood(unit, field) for unit in known.units):
            own = (*known.units, *_PRIME.findall(plain(header)))
        else:
            own = own_units(header, field)
        is_position = isinstance(field, Number) and hemispheres(field)
        if is_position and any(map(hemisphere_in, own)) and not any(map(hemisphere_in, mapped.units)):
            return own
        return mapped.units or own

    def unmet(self, headers: Sequence[str]) -> list[str]:
        """Return the fields that were mapped to a header that the table lacks."""
        present = {_key(header) for header in headers}
        return [match.field.name for key, match in self._mapped.items() if key not in present]

    def _by_name(self, header: str) -> Match | None:
        """Match a name with at most a unit after it. Text in brackets is taken for a unit."""
        text = plain(header)
        parts = list(_WORD.finditer(re.split(r"(?<=.)[(\[]", text, maxsplit=1)[0]))
        for count in range(len(parts), 0, -1):
            if (match := self._names.get("".join(part[0] for part in parts[:count]).casefold())) is None:
                continue
            after = text[parts[count - 1].end() :]
            if divisor := _DIVISOR.match(after):
                return match._replace(units=(*match.units, divisor[1]))
            rest = _LEAD_IN.sub("", after)
            if bracketed := _BRACKETED.match(rest):
                return match._replace(units=(*match.units, bracketed[1]))
            if not re.search(r"[^\W_]|[%‰°]", rest):
                return match
            if not match.units and is_unit_of(rest, match.field):
                # Beside a plain "Lat", a "Latitude_DMS" or a "Lat_NS" only repeats or completes it.
                return match._replace(units=(rest,), rank=match.rank if parse_unit(rest) else LAST_RESORT)
        return None


def _other_names(field: Field) -> dict[str, Match]:
    """Return the names that the field does not declare, such as "South latitude"."""
    names = enumerate(OTHER_NAMES.get(field.name, ()), LAST_RESORT)
    matches = {squash(name): Match(field, rank) for rank, name in names}
    if field in (LATITUDE, LONGITUDE) and isinstance(field, Number):
        for side in hemispheres(field):
            letter, word, chinese, *_ = HEMISPHERES[side]
            spellings = [
                chinese,
                *(lead + name for lead in (letter, word) for name in (field.name, *field.aliases)),
            ]
            matches |= dict.fromkeys(spellings, Match(field, LAST_RESORT, (side,)))
    return matches


def _published_key(header: str) -> str:
    """Keep a header's letters, digits and marks of scale: dNBR/1000 is not dNBR*1000."""
    return squash(re.sub(r"/\s*(?=\d)", "over", header).replace("%", "percent"))


_PUBLISHED = [
    (set(map(_published_key, marks)), {_published_key(header): held for header, held in columns.items()})
    for marks, columns in PUBLISHED
]


def as_option(header: str) -> str:
    """Spell a header so that it still matches, and neither a URL nor a shell takes it apart."""
    return "_".join(_WORD.findall(plain(header))) or header


def _key(header: str) -> str:
    return squash(header) or header.strip()


def stem(field: Field) -> str:
    """Return a field's name without the unit at its end."""
    if isinstance(field, Number) and field.unit != DIMENSIONLESS:
        return field.name.removesuffix("_" + field.unit.lower().replace("1/", "per_").replace("/", "_"))
    return field.name


def is_unit_of(text: str, field: Field) -> bool:
    """Return whether text is a unit of the field, as in `relief_m` but not in `relief_ratio`."""
    if not isinstance(field, Number) or not text.strip():
        return False
    unit = parse_unit(text)
    return bool(hemispheres(field) or (unit and unit.powers)) and factor_for(text, field) is not None


def _is_understood(unit: str, field: Field) -> bool:
    return isinstance(field, Number) and factor_for(unit, field) is not None


def own_units(header: str, field: Field) -> tuple[str, ...]:
    """Return whatever a header in the user's own words says of its unit and scale, understood or not.

    The caller refuses what is not understood. To pass over it would be to guess the field's own unit.
    """
    if not isinstance(field, Number):
        return ()
    text = plain(header)[:_LONGEST_HEADER].removesuffix(GIVEN)
    bracketed = _BRACKETS.findall(text)
    if hemispheres(field):
        # LATS is south, but "lats" is only a plural.
        said = words(re.sub(r"(LAT(?:ITUDE)?(?=[NS])|LON(?:G|GITUDE)?(?=[EW]))(.)\b", r"\1 \2", text))
        sides = {side for word in (*said, *re.findall("[北南东西]", text)) if (side := hemisphere_in(word))}
        # "N/S" leaves the hemisphere to the cells.
        if sides:
            return () if sides == set(hemispheres(field)) else tuple(sorted(sides))
        if unsure := _UNSURE_SIDES.intersection(said):
            return tuple(sorted(unsure))
    outside = _BRACKETS.sub(" ", text).strip()
    if units := [unit for unit in bracketed if is_unit_of(unit, field)]:
        # A scale may stand apart from its unit, as in "Volume x 10^4 (m3)".
        rest = " ".join([outside, *(remark for remark in bracketed if remark not in units)])
        ending = _ending(outside, field)
        others = [ending] if is_unit_of(ending, field) else [scale[0] for scale in _SCALE.finditer(rest)]
        remarks = [remark.strip() for remark in bracketed if remark not in units]
        others = others or [_multiplier(outside, field), *filter(_MULTIPLIER.fullmatch, remarks)]
        return (*units, *filter(None, others), *_PRIME.findall(text))
    if bracketed:
        return tuple(bracketed)
    ending = _ending(outside, field) or _multiplier(outside, field)
    return (ending,) if ending else tuple(_PRIME.findall(text))


def _multiplier(text: str, field: Number) -> str:
    """Return a trailing k, M or the like, unless it is a symbol, as in "Slide mass M", or names the field."""
    if not (found := _MULTIPLIER.search(text)) or not found.start():
        return ""
    is_symbol = found[0] in (f" {word[0].upper()}" for word in words(text[: found.start()])[-1:])
    is_name = any(found[1].lower() in words(name) for name in (stem(field), *field.aliases))
    return "" if is_symbol or is_name else found[1]


def _ending(text: str, field: Number) -> str:
    """Return the part of a header, usually its end, that is or could be a unit or a scale."""
    if divisor := _DIVISOR.search(text):
        return divisor[1]
    own = {word for name in (field.name, *field.aliases) for word in words(name)} | _FILLERS
    starts = [0, *(gap.end() for gap in _GAP.finditer(text))] if len(text) > 1 else []
    # As in AREASQKM.
    starts += [len(word) for word in own if len(word) > 3 and text.lower().startswith(word)]
    for start in sorted(starts):
        if is_unit_of(text[start:], field):
            before = text[:start].rstrip(" _")
            scale = _SCALE.search(before) or re.search(r"(?<=[ _])([kKM]|e\d|sq|cu|per)$", before)
            return text[scale.start() if scale else start :].strip(" _")
    if scale := _SCALE.search(text):
        # dNBR*1000 may have been multiplied, or may be waiting to be.
        return text if field.unit == DIMENSIONLESS else text[scale.start() :]
    if symbol := re.search("[%‰°]|[亩里丈尺]$", text):
        return symbol[0]
    for word in words(text):
        if len(word) > 1 and word not in _NOT_UNITS and (unit := parse_unit(word)) and unit.powers:
            return word
    if joined := _JOINED_UNIT.search(text):
        return joined[0]
    if field.unit == DIMENSIONLESS or hemispheres(field):
        return ""
    # A year or a copy's number may follow the unit, as in relief_m_1.
    if label := re.search(r"[ _]\d+$", text):
        return _ending(text[: label.start()], field)
    return _unknown_ending(text, field, own) or "".join(re.findall(r"^m(?=_)|^[A-Z]m$", text))


def _unknown_ending(text: str, field: Number, own: set[str]) -> str:
    """Return a last word that stands where a unit would, as in `Area_mu`, and is not in `own`."""
    gaps = [gap for gap in _GAP.finditer(text) if gap.start() and gap.end() < len(text)]
    if not gaps:
        return ""
    name, gap, ending = text[: gaps[-1].start()], gaps[-1][0], text[gaps[-1].end() :]
    # A capital after a space is a symbol, as in "Channel length L", and a bare number is a label.
    if re.fullmatch(r" [A-Z]|.*\b_?\d+", gap + ending):
        return ""
    if ending.lower() in _FILLERS.union(*map(words, (stem(field), *field.aliases))):
        return ""
    return ending if gap.strip() or len(ending) <= 3 or own.issuperset(words(name)) else ""
