"""Cells as numbers. Only `1,234` and `1.234` can be read two ways; those go by the file's convention."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from runout.tables.options import Decimal

_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_GAP = "[ '\u2019\u00a0\u202f\u2009]"
# As R, pandas and people mark a value that they do not have.
NO_VALUE = ("", "-", "--", "\u2013", "\u2014", "na", "n/a", "n.a.", "nan", "null", "none", "#n/a")


def _pattern(decimal: str, thousands: str) -> str:
    """Groups of three, or in India of two before the last."""
    grouped = (rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+" for mark in (thousands, _GAP))
    whole = "|".join([*grouped, rf"[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}", "[0-9]*"])
    return rf"^[+-]?(?:{whole})(?:{decimal}[0-9]*)?{_EXPONENT}$"


_PATTERNS: dict[Decimal, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


@dataclass(frozen=True)
class Convention:
    """How a file writes its numbers.

    Attributes:
        shown: The decimal marks that its cells can only be read with.
        points_by_default: Whoever separates cells with commas writes decimal points, unless shown otherwise.
    """

    shown: frozenset[Decimal] = frozenset()
    points_by_default: bool = True

    @property
    def decimal(self) -> Decimal | None:
        """None if the file shows neither mark, or both."""
        return next(iter(self.shown)) if len(self.shown) == 1 else None

    def parse(self, cells: pl.Series) -> pl.Series:
        """Null where a cell is not a number, or is in doubt."""
        if self.decimal == "comma":
            # A point left in the cell would be read as a decimal one.
            simple = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        else:
            simple = cells
        values = simple.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            rest = (values.is_null() & cells.is_not_null()).arg_true()
            values = values.scatter(rest, self._parse_marked(cells.gather(rest)))
        return values if self.decimal else values.set(self.in_doubt(cells), None)

    def in_doubt(self, cells: pl.Series) -> pl.Series:
        """Whether each cell's one mark could be of either kind."""
        marks = "," if self.points_by_default else "[.,]"
        doubtful = _plain(cells).str.contains(rf"^[+-]?[1-9][0-9]{{0,2}}{marks}[0-9]{{3}}%?$")
        return doubtful.fill_null(False) & (self.decimal is None)

    def _parse_marked(self, cells: pl.Series) -> pl.Series:
        """A cell that only the other mark can explain is read with that."""
        text, is_comma = _plain(cells), self.decimal == "comma"
        values = _with_mark(text, "comma" if is_comma else "point")
        if values.has_nulls():
            values = values.fill_null(_with_mark(text, "point" if is_comma else "comma"))
        return values


def marks_shown(columns: Iterable[pl.Series], known: frozenset[Decimal] = frozenset()) -> frozenset[Decimal]:
    """`known`, and the decimal marks that these cells can only be read with."""
    cells = pl.concat([pl.Series(dtype=pl.String), *columns])
    # A few cells nearly always show one mark, and only a cell with the other character can add to that.
    known = known or _marks(cells.gather_every(len(cells) // 100 + 1))
    if len(known) == 1:
        [mark] = known
        other = "," if mark == "point" else "."
        # One search of all the text is three times as fast as one of each cell.
        if other not in cells.str.join().item():
            return known
        cells = cells.filter(cells.str.contains(other, literal=True))
        cells = cells.filter(~cells.str.contains(_PATTERNS[mark]))
    return known | _marks(cells) if len(known) < 2 else known


def _marks(cells: pl.Series) -> frozenset[Decimal]:
    text = cells.str.strip_chars(" \t%")
    point, comma = (text.str.contains(pattern) for pattern in _PATTERNS.values())
    alone = ((point & ~comma & (text != ".")).any(), (comma & ~point & (text != ",")).any())
    return frozenset(mark for mark, found in zip(_PATTERNS, alone, strict=True) if found)


def _plain(cells: pl.Series) -> pl.Series:
    """Full-width forms and the minus sign only: normalising all would turn 10² into 102."""
    text = cells.str.strip_chars()
    if text.str.contains("[\u2212\uff0b-\uff19]").any():
        wide = [chr(code) for code in range(0xFF0B, 0xFF1A)]
        return text.str.replace_many([*wide, "\u2212"], [*"+,-./0123456789", "-"])
    return text


def _with_mark(text: pl.Series, decimal: Decimal) -> pl.Series:
    marks = dict.fromkeys(_GAP[1:-1], "") | ({",": ""} if decimal == "point" else {".": "", ",": "."})
    values = text.str.replace_many(marks).cast(pl.Float64, strict=False)
    return values.set(~text.str.contains(_PATTERNS[decimal]).fill_null(False), None)
