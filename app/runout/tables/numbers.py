"""Cells as numbers. Only `1,234` and `1.234` can be read two ways; those go by the file's convention."""

from collections.abc import Iterable

import polars as pl

from runout.tables.options import Decimal

_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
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


def marks_shown(columns: Iterable[pl.Series]) -> set[Decimal]:
    """The decimal marks that these cells can only be read with."""
    shown: set[Decimal] = set()
    for cells in columns:
        # A few cells nearly always settle it, and a search for one character shows whether more could.
        sample, has_comma = _marks(cells.head(50)), cells.str.contains(",", literal=True).any()
        if (sample == {"point"} and not has_comma) or (
            sample == {"comma"} and not cells.str.contains(".", literal=True).any()
        ):
            shown |= sample
        else:
            shown |= _marks(cells)
    return shown


def _marks(cells: pl.Series) -> set[Decimal]:
    text = pl.first().str.strip_chars(" \t%")
    point, comma = (text.str.contains(pattern) for pattern in _PATTERNS.values())
    found = cells.to_frame().select(point=(point & ~comma).any(), comma=(comma & ~point).any())
    return {mark for mark in _PATTERNS if found[mark].item()}


def parse(cells: pl.Series, decimal: Decimal | None, *, bare_point: bool = False) -> pl.Series:
    """Null where a cell is not a number, or is ambiguous and `decimal` is None.

    With `bare_point`, 1.234 is not ambiguous even then.
    """
    if decimal == "comma":
        # A point left in the cell would be read as a decimal one.
        simple = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        values = simple.cast(pl.Float64, strict=False)
    elif decimal == "point" or bare_point:
        values = cells.cast(pl.Float64, strict=False)
    else:
        values = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    if values.null_count() > cells.null_count():
        rest = (values.is_null() & cells.is_not_null()).arg_true()
        values = values.scatter(rest, _parse_marked(cells.gather(rest), decimal, bare_point))
    return values


def is_ambiguous(cells: pl.Series) -> pl.Series:
    """Whether each cell's one mark could be of either kind."""
    return cells.str.strip_chars().str.contains(_AMBIGUOUS).fill_null(False)


def _parse_marked(cells: pl.Series, decimal: Decimal | None, bare_point: bool) -> pl.Series:
    text = cells.str.strip_chars()
    if text.str.contains("[\u2212\uff0b-\uff19]").any():
        # Full-width forms only: normalising all would turn 10² into 102.
        wide = [chr(code) for code in range(0xFF0B, 0xFF1A)]
        text = text.str.replace_many([*wide, "\u2212"], [*"+,-./0123456789", "-"])
    order: tuple[Decimal, Decimal] = ("comma", "point") if decimal == "comma" else ("point", "comma")
    values = _with_mark(text, order[0])
    if values.has_nulls():
        values = values.fill_null(_with_mark(text, order[1]))
    if decimal is None:
        doubtful = is_ambiguous(text)
        values = values.set(doubtful & text.str.contains(",") if bare_point else doubtful, None)
    return values


def _with_mark(text: pl.Series, decimal: Decimal) -> pl.Series:
    marks = dict.fromkeys(_GAP[1:-1], "") | ({",": ""} if decimal == "point" else {".": "", ",": "."})
    values = text.str.replace_many(marks).cast(pl.Float64, strict=False)
    return values.set(~text.str.contains(_PATTERNS[decimal]).fill_null(False), None)
