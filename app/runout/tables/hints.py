"""Suggests which unused column may hold a missing field, a site's id or a position.

Users follow a hint without checking it, so a column is named only if its name, unit and values all fit.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import polars as pl

from runout.core.errors import Notice
from runout.core.fields import DIMENSIONLESS, LATITUDE, SITE_ID, Choice, Number
from runout.core.findings import Findings
from runout.tables.cells import Convention, marks_shown, read_choices, read_numbers
from runout.tables.grid import Grid, cell, with_text
from runout.tables.names import as_option, own_units, stem, words
from runout.tables.options import Field, Reading, Text, how_to_set, quoted
from runout.tables.units import factor_for, hemispheres, parse_unit

_LONGEST_HINTED = 100
_SAMPLE_ROWS = 200
_MOST_LISTED = 10
# Tables mark a missing value with -9999 and the like, so not every cell need be possible.
_SHARE_POSSIBLE = 0.8
# With no unit to go by, values this many times from a field's example are likely on another scale.
_MOST_TIMES_THE_EXAMPLE = 100
_MISSPELLING_SIMILARITY = 0.85
# A header that shares only one of these with a field could be anything.
_VAGUE = frozenset({"mean", "max", "angle", "height", "slide"})
_PLAIN = frozenset({"mean", "avg", "average", "value", "ratio", "fraction", "factor", "coefficient", "of"})
_TOLD_BY_THE_UNIT = frozenset({"area", "volume", "vol", "angle", "size", "value", "of", "the"})
_PLACES = frozenset({"basin", "catchment", "watershed", "gully", "site"})
_ID = re.compile(
    r"(.* )?(id|name|no|nr|code|label)|(site|basin|catchment|watershed|station|gully) (number|num)"
    r"|basin|catchment|watershed|station|location|locality|case|event|f?objectid|fid|.*(名称?|号)"
)
_PROJECTED = re.compile(r"(.* )?(easting|northing)( .*)?|utm ?[xyen]( m)?|[xy] (utm|lv ?\d+).*")
_POSITION = re.compile(
    r"(.* )?(lat|latitude|lon|lng|longitude|coords?|coordinates?|wkt|geom|geometry)( .*)?"
    r"|latitud(ine)?( .*)?|breitengrad|längengrad|широта|долгота"
    r"|.* long|(point |centroid )?[xy]|position|gps|.*[经纬]度.*|.*坐标.*"
)


class UnusedColumns:
    """The columns that no field is read from. Their cells are read only if a header gives cause."""

    def __init__(self, grid: Grid, skip: int, headers: Sequence[str], taken: Sequence[int]) -> None:
        self._grid, self._skip, self._width = grid, skip, len(headers)
        self._headers = {
            at: header for at, header in enumerate(headers) if header.strip() and at not in taken
        }
        self._words = {at: words(header[:_LONGEST_HINTED]) for at, header in self._headers.items()}
        # A unit or a symbol, as in "Basin relief H (km)", is no part of a name.
        self._symbols = {w for parts in self._words.values() for w in parts if len(w) == 1 or parse_unit(w)}

    @cached_property
    def _sample(self) -> pl.DataFrame:
        return with_text(next(self._grid.blocks(self._skip, self._width), pl.DataFrame()).head(_SAMPLE_ROWS))

    def absence(self, field: Field) -> Notice | None:
        """Return the error for a required field with no column, or a hint for an optional one."""
        question = self._question(field)
        if not field.required:
            return _unused(field.name, f"No column gives {field.name}. {question}") if question else None
        if isinstance(field, Choice):
            example = f"?{field.name}={field.labels[0]} (--set on the command line)"
            remedy = f"Add it, or give every row {field.limits}: {example}. {question}"
        else:
            remedy = question or f"Add it, or name its header: {mapping({field.name: 'HEADER'})}."
        return Notice("missing_column", field.name, f"The table has no such column. {remedy.strip()}")

    def unread(self, lacking: Sequence[str]) -> Notice | None:
        """Return a hint if inputs have no column while some columns were not recognised."""
        placing = {*self._named(_PROJECTED), *self._named(_POSITION)}
        if not (left := [at for at in self._headers if at not in placing and self._has_numbers(at)]):
            return None
        headers = ", ".join(quoted(self._headers[at]) for at in left[:_MOST_LISTED])
        message = (
            f"No column gives {', '.join(lacking)}, and these were not recognised: {headers}. "
            f"If one holds an input, name it: {mapping({lacking[0]: 'HEADER'})}."
        )
        return _unused(None, message)

    def _has_numbers(self, at: int) -> bool:
        return cell(at) in self._sample and self._sample[cell(at)].str.contains(r"^\W*\d").any()

    def unused_position(self) -> Notice | None:
        """Return a hint if the table places no site, but seems to hold positions."""
        if found := self._named(_PROJECTED)[:2]:
            remedy = f"head them easting and northing, and give {how_to_set('crs', 'EPSG:CODE')}"
            return _unused("easting", f"{self._listed(found)} placed no site. To use them, {remedy}.")
        if found := self._named(_POSITION)[:2]:
            remedy = "latitude and longitude (WGS84), or easting and northing with a crs"
            return _unused(LATITUDE.name, f"{self._listed(found)} placed no site. That takes {remedy}.")
        return None

    def _listed(self, positions: Sequence[int]) -> str:
        return " and ".join(quoted(self._headers[at]) for at in positions)

    def _named(self, pattern: re.Pattern[str]) -> list[int]:
        return [at for at, parts in self._words.items() if pattern.fullmatch(" ".join(parts))]

    def _question(self, field: Field) -> str:
        alike = self._named_like(field)
        if field.name == SITE_ID:
            alike += (at for at in self._named(_ID) if len(self._headers[at]) <= _LONGEST_HINTED)
        if (at := next((at for at in alike if self._fits(at, field)), None)) is not None:
            # One column cannot be the answer for two fields.
            header = self._headers.pop(at)
            del self._words[at]
            unit = ""
            if isinstance(field, Number) and field.unit != DIMENSIONLESS and not own_units(header, field):
                unit = f", in {field.unit}"
            return f'Is it "{header}"{unit}? Then use {mapping({field.name: header})}.'
        if alike and isinstance(field, Number) and not hemispheres(field):
            return (
                f"{self._listed(alike[:1])} has a like name, but its unit or its values do not fit: "
                f"it must be {field.limits}."
            )
        return ""

    def _named_like(self, field: Field) -> list[int]:
        names = [words(name) for name in (stem(field), *field.aliases)]
        symbols = self._symbols.difference(*names).union(words(field.name.removeprefix(stem(field))))
        symbols -= set(names[0])
        has_unit = isinstance(field, Number) and field.unit != DIMENSIONLESS
        return [
            at
            for at, parts in self._words.items()
            if len(self._headers[at]) <= _LONGEST_HINTED
            and (said := [word for word in parts if word not in symbols])
            and (_is_misspelling(said, names) or _says_no_more(set(said), names, has_unit))
        ]

    def _fits(self, at: int, field: Field) -> bool:
        if cell(at) not in self._sample:
            return False
        cells = self._sample[cell(at)]
        findings = Findings(len(cells))
        if isinstance(field, Text):
            # A column of a few labels, such as the fire's name, is no id.
            return field.name != SITE_ID or cells.drop_nulls().n_unique() > cells.count() / 2
        units: tuple[str, ...] = ()
        if isinstance(field, Choice):
            values = read_choices(field, cells, findings)
        else:
            units = own_units(self._headers[at], field)
            factors = {factor_for(unit, field) for unit in units or (field.unit,)}
            if len(factors) > 1 or (factor := factors.pop()) is None:
                return False
            reading, convention = Reading(at, "", factor=factor), Convention(marks_shown([cells]))
            values = read_numbers(field, reading, self._sample, convention, findings).to_numpy() * factor
        possible = values[(values >= field.bounds[0]) & (values <= field.bounds[1])]
        if len(possible) < max(1, _SHARE_POSSIBLE * np.sum(~np.isnan(values) | findings.refused)):
            return False
        if units or isinstance(field, Choice) or not field.example:
            return True
        times = np.abs(possible / field.example).max()
        return bool(1 / _MOST_TIMES_THE_EXAMPLE < times < _MOST_TIMES_THE_EXAMPLE)


def mapping(headers: Mapping[str, str]) -> str:
    """Return the `columns` option that reads these fields from these headers, for use in a message."""
    return how_to_set("columns", ",".join(f"{name}={as_option(header)}" for name, header in headers.items()))


def _is_misspelling(said: Sequence[str], names: Sequence[Sequence[str]]) -> bool:
    """Return whether a header misspells one of a field's names, or extends its first name."""
    spelt, spellings = "".join(said), ["".join(name) for name in names]
    if len(spellings[0]) > 7 and spelt.startswith(spellings[0]):
        return True
    # "altitude" is no slip for "latitude", nor "i30" for "i15".
    near = (name for name in spellings if name[:1] == spelt[0] and abs(len(name) - len(spelt)) < 2)
    return bool(
        get_close_matches(
            spelt, [n for n in near if _digits(n) == _digits(spelt)], cutoff=_MISSPELLING_SIMILARITY
        )
    )


def _says_no_more(said: set[str], names: Sequence[Sequence[str]], has_unit: bool) -> bool:
    """Return whether a header has enough words of a field's first name, and none foreign to it."""
    named, own = set(names[0]), {word for name in names for word in name}
    if not has_unit:
        # No unit vouches for the header: a burned fraction is not a steep burned fraction.
        return named - _PLAIN <= said <= own | _PLAIN
    if named <= said <= own | _PLACES:
        return True
    if not (said <= own | _TOLD_BY_THE_UNIT and (named & said) - _VAGUE):
        return False
    # A rain's intensity is of no use without its duration.
    return set(_digits(" ".join(named))) <= set(_digits(" ".join(said)))


def _digits(text: str) -> list[str]:
    return re.findall(r"\d+", text)


def _unused(name: str | None, message: str) -> Notice:
    return Notice("column_not_used", name, message)
