"""Keeps a user's text from running as a formula when a spreadsheet opens a CSV file."""

from collections.abc import Iterable

import polars as pl

_START = r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]"
# A signed number, or a dash, computes nothing.
_HARMLESS = r"^\s*[+-][0-9.,' \u00a0\u202f]*([eE][+-]?[0-9]+)?%?\s*$"


def guarded(frame: pl.DataFrame, safe: Iterable[str] = ()) -> pl.DataFrame:
    """A leading apostrophe is how a spreadsheet is told that a cell is text. `safe` columns need no look."""
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    risky = frame.select(pl.col(pl.String).exclude(list(safe)).str.contains(f"^{_START}").any())
    return frame.with_columns(
        _guard(pl.col(name)).alias(name) for name in risky.columns if risky[name].item()
    )


def _guard(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(f"^{_START}") & ~text.str.contains(_HARMLESS)
    return pl.when(runs).then("'" + text).otherwise(text)


def without_guard(text: pl.Expr) -> pl.Expr:
    """A cell of an earlier answer, as it was first given."""
    return text.str.replace(f"^'({_START})", "${1}")
