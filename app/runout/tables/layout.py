"""What a stored answer needs beside its rows. Records hold it as JSON: add fields with defaults only."""

from dataclasses import dataclass, field

import orjson
from pydantic import TypeAdapter

from runout.core.errors import Notice
from runout.tables.options import Decimal, Format

_VERSION_KEY = "table_version"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a CSV file is written."""

    separator: str = ","
    decimal: Decimal = "point"
    byte_order_mark: bool = False


@dataclass(frozen=True)
class Reading:
    """The column that a field was read from. Its numbers were in `unit`, and were multiplied by `factor`."""

    position: int
    header: str
    unit: str | None = None
    factor: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Layout:
    """An answer's columns. It names no task or model, so it opens whatever becomes of them.

    Attributes:
        headers: The user's columns that the answer repeats, by their position in the upload.
        results: The frame's columns that follow them.
        format: The one that was first asked for.
        readings: Where each input came from, by name.
        fixed: The inputs that were given once for every row.
        notes: Remarks on the whole file, such as a converted unit or a column that was not used.
    """

    table_version: int = 1
    headers: dict[int, str] = field(default_factory=dict)
    results: tuple[str, ...]
    format: Format = "csv"
    dialect: Dialect = Dialect()
    sheet: str | None = None
    readings: dict[str, Reading] = field(default_factory=dict)
    fixed: dict[str, float | str] = field(default_factory=dict)
    notes: tuple[Notice, ...] = ()
    evidence: str | None = None
    level: float | None = None

    @property
    def header_length(self) -> int:
        """The characters of the user's headers, which JSON repeats in every row."""
        return sum(map(len, self.headers.values()))

    def to_json(self) -> str:
        """As a record's `answer`."""
        return orjson.dumps(self, option=orjson.OPT_NON_STR_KEYS).decode()

    @staticmethod
    def from_json(answer: str) -> "Layout | None":
        """None if a record's answer is not a table."""
        document = orjson.loads(answer)
        is_table = isinstance(document, dict) and _VERSION_KEY in document
        return _ADAPTER.validate_python(document) if is_table else None


_ADAPTER = TypeAdapter(Layout)
