"""Reads a JSON array of flat objects as a grid. It is parsed row by row, so only its cells take memory."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import IO, Any, TextIO

import polars as pl

from runout.core.errors import InvalidInputError, TooLargeError, refusal, without_repeats
from runout.tables.delimited import decoded
from runout.tables.grid import Cell, Grid, block_of, cell, check_width
from runout.tables.options import MAX_LINE_LENGTH

MAX_JSON_BYTES = 128 * 2**20
MAX_JSON_CELLS = 12_000_000
_ROWS_PER_BLOCK = 20_000
_SHAPE = 'Send an array of flat objects, as in [{"site_id": "A", ...}].'
# In Python, this also matches 0x1E, which separates the features of a GeoJSON text sequence.
_SPACES = re.compile(r"\s+")
_BETWEEN_OBJECTS = re.compile(r",\s*")
# Numbers stay as they were typed, so that a long id loses no digit.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str.encode, parse_int=str.encode, parse_constant=str
)
FLAT = frozenset({str, bytes, bool, type(None)})

# An object's members. Its numbers are bytes.
Pairs = tuple[tuple[str, Any], ...]


class Scanner:
    """A cursor in JSON text. It holds little more than one value, of at most `longest` characters."""

    def __init__(self, stream: TextIO, longest: int) -> None:
        self._stream, self._longest = stream, longest
        self._text, self._at, self._has_ended = "", 0, False

    def skip(self, mark: str) -> bool:
        """Move past this punctuation if it comes next, and return whether it did."""
        self._advance()
        found = self._text.startswith(mark, self._at)
        self._at += found
        return found

    def is_at_end(self) -> bool:
        """Return whether only spaces are left."""
        self._advance()
        return self._at == len(self._text)

    def value(self, place: str) -> Any:
        """Read the next value, with objects as `Pairs`. `place` names the value in an error."""
        self._advance()
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            raise InvalidInputError(
                f"{place} is not valid JSON of at most {self._longest:,} characters: {error.msg}."
            ) from None
        return value

    def objects(self) -> Iterator[Pairs]:
        """Yield the objects of the array that comes next."""
        if not self.skip("["):
            raise InvalidInputError(f"The JSON is not an array. {_SHAPE}")
        count = 0
        while True:
            if count and (gap := _BETWEEN_OBJECTS.match(self._text, self._at)):
                self._at = gap.end()
            elif self.skip("]"):
                return
            elif count and not self.skip(","):
                raise InvalidInputError(f"The JSON breaks off after row {count}. {_SHAPE}")
            count += 1
            if not isinstance(row := self.value(f"Row {count}"), tuple):
                raise InvalidInputError(f"Row {count} is not an object. {_SHAPE}")
            yield row

    def _advance(self) -> None:
        """Pass any spaces, and read ahead by the longest value."""
        while True:
            if not self._has_ended and len(self._text) - self._at < self._longest:
                kept = self._text[self._at :]
                more = self._stream.read(self._longest + MAX_LINE_LENGTH - len(kept))
                self._text, self._at, self._has_ended = kept + more, 0, not more
            if not (spaces := _SPACES.match(self._text, self._at)):
                return
            self._at = spaces.end()


def grid(file: IO[bytes], encoding: str | None) -> Grid:
    """Read an array of flat objects. The first object is row 1."""

    def rows(scanner: Scanner) -> Iterator[Pairs]:
        yield from scanner.objects()
        if not scanner.is_at_end():
            raise InvalidInputError(f"The JSON goes on after its array ends. {_SHAPE}")

    return grid_of(file, encoding, rows, MAX_LINE_LENGTH)


def grid_of(
    file: IO[bytes], encoding: str | None, objects: Callable[[Scanner], Iterable[Pairs]], longest: int
) -> Grid:
    """Read the rows that `objects` finds in the file. The columns are their keys, as they appear."""
    if file.seek(0, 2) > MAX_JSON_BYTES:
        raise TooLargeError(f"A JSON table may have at most {MAX_JSON_BYTES:,} bytes. Send it as CSV.")
    keys: list[str] = []
    blocks: list[pl.DataFrame] = []
    count = 0
    with decoded(file, encoding) as stream:
        aligned = _aligned(_shallow(objects(Scanner(stream, longest))), keys)
        while rows := list(islice(aligned, _ROWS_PER_BLOCK)):
            columns = list(zip_longest(*rows)) or [(None,) * len(rows)]
            blocks.append(block_of(map(partial(_cells, count + 1), keys or [""], columns), count + 1))
            count += len(rows)

    def widened(skip: int, width: int) -> Iterator[pl.DataFrame]:
        for block in blocks:
            absent = (cell(position) for position in range(width + 1) if cell(position) not in block)
            yield block.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)

    return Grid([list(keys)], widened, is_typed_by_hand=False)


def _shallow(objects: Iterable[Pairs]) -> Iterator[Pairs]:
    try:
        yield from objects
    except RecursionError:
        raise InvalidInputError(f"The JSON is nested too deeply. {_SHAPE}") from None


def _aligned(objects: Iterable[Pairs], keys: list[str]) -> Iterator[tuple[Any, ...]]:
    """Yield each object's values in the order of `keys`, and add any new key to `keys`."""
    known: tuple[str, ...] = ()
    for count, pairs in enumerate(objects, 1):
        own, values = zip(*pairs, strict=True) if pairs else ((), ())
        if own != known:
            members = without_repeats(list(pairs), "It is given twice in one row.")
            known = tuple(dict.fromkeys(known + own))
            check_width(len(known))
            keys[:], values = known, tuple(map(members.get, known))
        if count * max(len(known), 4) > MAX_JSON_CELLS:
            raise TooLargeError(f"A JSON table may have at most {MAX_JSON_CELLS:,} cells. Send it as CSV.")
        if not FLAT.issuperset(map(type, values)):
            key = next(key for key, value in pairs if type(value) not in FLAT)
            raise refusal("invalid", key, f"Row {count} is nested more than one level deep. {_SHAPE}")
        yield values


def _cells(first_row: int, key: str, values: Sequence[Any]) -> Sequence[Cell]:
    kinds = set(map(type, values))
    if bool in kinds:
        values = [json.dumps(value) if isinstance(value, bool) else value for value in values]
    texts = [value for value in values if type(value) is str] if str in kinds else []
    if "".join([key, *texts]).isascii():
        return values
    for offset, value in enumerate([key, *values]):
        if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            row = first_row + max(offset - 1, 0)
            raise refusal("invalid", key, f"Row {row}: {json.dumps(value[:60])} is not valid Unicode.")
    return values
