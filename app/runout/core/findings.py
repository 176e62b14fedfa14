"""The errors and warnings that rows collect on their way through a prediction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runout.core.errors import Notice, rounded
from runout.core.fields import Array, Indices, Mask, some

# An error quotes the user's own number in full; a warning often quotes a derived one.
ERROR_DIGITS = 12
WARNING_DIGITS = 4


class RangeReading(NamedTuple):
    """One row's value of an input or a derived number, beside the range that it was checked against."""

    name: str
    low: float
    high: float
    log: bool
    value: float
    inside: bool


@dataclass(frozen=True, slots=True)
class Diagnostics:
    """The steps behind one row's answer. They are collected only when a caller asks for an explanation.

    Attributes:
        heads: The manifest's entry for each learned head that answered.
    """

    heads: list[Any] = field(default_factory=list)
    ranges: list[RangeReading] = field(default_factory=list)


def figure(number: float, digits: int = WARNING_DIGITS) -> str:
    """Format a number for a message: rounded, and with no exponent at everyday sizes."""
    return f"{rounded(number, digits):.12g}"


@dataclass(frozen=True, slots=True)
class Finding:
    """One error or warning about many rows. Each row's entry of `values` replaces `{}` in the message."""

    code: str
    field: str | None
    message: str
    rows: Indices
    values: Array | None
    digits: int

    def notices(self) -> Iterator[Notice]:
        """Yield the notice for each of its rows, in order."""
        if self.values is None:
            yield from [Notice(self.code, self.field, self.message)] * len(self.rows)
            return
        for value in self.values.tolist():
            yield Notice(self.code, self.field, self.message.replace("{}", figure(value, self.digits), 1))


def notices_by_row(findings: Iterable[Finding]) -> dict[int, list[Notice]]:
    """Return the notices by row number, for the rows that have any."""
    by_row = defaultdict(list)
    for finding in findings:
        for row, notice in zip(finding.rows.tolist(), finding.notices(), strict=True):
            by_row[row].append(notice)
    return dict(by_row)


class Findings:
    """The errors, warnings and range flags of a batch. A finding about one row never affects another.

    A batch of one row may bring `diagnostics`, to have its range checks and heads noted there.
    """

    def __init__(self, size: int, diagnostics: Diagnostics | None = None) -> None:
        self.diagnostics = diagnostics
        self.errors: list[Finding] = []
        self.warnings: list[Finding] = []
        self.refused: Mask = np.zeros(size, dtype=np.bool_)
        self.in_range: Mask = ~self.refused
        self._open: Mask | bool = True
        self._warned: dict[tuple[str, str | None], Mask] = {}

    def refuse(
        self, rows: Mask, code: str, field: str | None, message: str, values: Array | None = None
    ) -> None:
        """Give these rows an error and no answer. The edges put the field's name before the message."""
        if some(rows) and some(rows := rows & self._open):
            self.refused |= rows
            self.errors.append(_finding(rows, code, field, message, values, ERROR_DIGITS))

    def warn(
        self, rows: Mask, code: str, field: str | None, message: str, values: Array | None = None
    ) -> None:
        """Give these rows a warning, once for each code and field. The message must stand on its own."""
        if not some(rows):
            return
        if (warned := self._warned.get((code, field))) is not None:
            self._warned[code, field] = rows | warned
            rows = rows & ~warned
        else:
            self._warned[code, field] = rows
        self.warnings.append(_finding(rows, code, field, message, values, WARNING_DIGITS))

    def flag_out_of_range(
        self, rows: Mask, field: str | None, message: str, values: Array | None = None
    ) -> None:
        """Warn that these rows lie beyond the model's evidence, and clear their `in_range`."""
        if some(rows):
            self.in_range &= ~rows
            self.warn(rows, "out_of_range", field, message, values)

    def settle(self) -> None:
        """End a stage: rows refused so far take no later error, which would only follow from the first."""
        if self.errors:
            self._open = ~self.refused

    def take(self, rows: Indices) -> "Findings":
        """Return new findings for some rows, which may repeat. They keep their flags, but no messages."""
        part = Findings(0, self.diagnostics)
        part.refused, part.in_range = self.refused[rows], self.in_range[rows]
        return part

    def merge(self, part: "Findings", rows: Indices, *, start: int = 0, prefix: str = "") -> None:
        """Add what was found about `rows` in another batch, where they lie in order from position `start`."""
        stop = start + len(rows)
        self.in_range[rows] &= part.in_range[start:stop]
        for found, note in ((part.errors, self.refuse), (part.warnings, self.warn)):
            for finding in found:
                own = slice(*finding.rows.searchsorted((start, stop)))
                places = rows[finding.rows[own] - start]
                marked, values = np.zeros(len(self.refused), dtype=np.bool_), None
                marked[places] = True
                if finding.values is not None:
                    values = np.zeros(len(marked))
                    values[places] = finding.values[own]
                note(marked, finding.code, finding.field, prefix + finding.message, values)

    def drop_warnings_of_refused(self) -> None:
        """Remove the warnings of refused rows, and clear their `in_range`."""
        self.in_range &= ~self.refused
        self.warnings = [
            Finding(
                w.code,
                w.field,
                w.message,
                w.rows[kept],
                None if w.values is None else w.values[kept],
                w.digits,
            )
            for w in self.warnings
            if (kept := ~self.refused[w.rows]).any()
        ]


def _finding(
    rows: Mask, code: str, field: str | None, message: str, values: Array | None, digits: int
) -> Finding:
    indices = rows.nonzero()[0]
    return Finding(code, field, message, indices, None if values is None else values[indices], digits)
