"""A JSON array of flat objects as a grid. It is parsed a row at a time, so only its cells take memory."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import IO, Any, TextIO

import polars as pl

from runout.core.errors import InvalidInputError, TooLargeError
from runout.core.repeats import without_repeats
from runout.tables.delimited import decoded
from runout.tables.grid import Cell, Grid, block_of, cell, check_width
from runout.tables.options import MAX_LINE_LENGTH, refusal

MAX_JSON_BYTES = 128 * 2**20
MAX_JSON_CELLS = 12_000_000
_ROWS_PER_BLOCK = 20_000
_SHAPE = 'Send an array of flat objects, as in [{"site_id": "A", ...}].'
_PUNCTUATION = re.compile(r"\s*(\S?)\s*")
# Numbers stay as they were typed, so that a long id loses no digit.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str.encode, parse_int=str.encode, parse_constant=str
)
_FLAT = frozenset({str, bytes, bool, type(None)})

_Pairs = tuple[tuple[str, Any], ...]


def grid(file: IO[bytes], encoding: str | None) -> Grid:
    """Its columns are the keys in the order that they first appear. The first object is row 1."""
    if file.seek(0, 2) > MAX_JSON_BYTES:
        raise TooLargeError(f"A JSON table may have at most {MAX_JSON_BYTES:,} bytes. Send it as CSV.")
    keys: list[str] = []
    blocks: list[pl.DataFrame] = []
    count = 0
    with decoded(file, encoding) as stream:
        aligned = _aligned(_objects(stream), keys)
        while rows := list(islice(aligned, _ROWS_PER_BLOCK)):
            columns = list(zip_longest(*rows)) or [(None,) * len(rows)]
            blocks.append(block_of(map(partial(_cells, count + 1), keys or [""], columns), count + 1))
            count += len(rows)

    def widened(skip: int, width: int) -> Iterator[pl.DataFrame]:
        for block in blocks:
            absent = (cell(position) for position in range(width + 1) if cell(position) not in block)
            yield block.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)

    return Grid([list(keys)], widened, is_typed_by_hand=False)


def _aligned(objects: Iterable[_Pairs], keys: list[str]) -> Iterator[tuple[Any, ...]]:
    """Each object's values in the order of `keys`, to which it adds any that are new."""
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
        if not _FLAT.issuperset(map(type, values)):
            key = next(key for key, value in pairs if type(value) not in _FLAT)
            raise refusal("invalid", key, f"Row {count} is nested more than one level deep. {_SHAPE}")
        yield values


def _objects(stream: TextIO) -> Iterator[_Pairs]:
    text, at, count, ended = "", 0, 0, False
    while True:
        if not ended and len(text) - at < MAX_LINE_LENGTH:
            more = stream.read(2 * MAX_LINE_LENGTH)
            text, at, ended = text[at:] + more, 0, not more
        mark = _PUNCTUATION.match(text, at)
        assert mark
        at = mark.end()
        if (count and mark[1] == "]") or (not count and mark[1] == "[" and text[at : at + 1] == "]"):
            if (text[at + (not count) :] + stream.read(MAX_LINE_LENGTH)).strip():
                raise InvalidInputError(f"The JSON goes on after its array ends. {_SHAPE}")
            return
        if mark[1] != ("," if count else "["):
            fault = f"breaks off after row {count}" if count else "is not an array"
            raise InvalidInputError(f"The JSON {fault}. {_SHAPE}")
        count += 1
        try:
            row, at = _DECODER.raw_decode(text, at)
        except RecursionError:
            raise InvalidInputError(f"Row {count} is nested more than one level deep. {_SHAPE}") from None
        except json.JSONDecodeError as error:
            raise InvalidInputError(
                f"Row {count} is not valid JSON of at most {MAX_LINE_LENGTH:,} characters: {error.msg}."
            ) from None
        if not isinstance(row, tuple):
            raise InvalidInputError(f"Row {count} is not an object. {_SHAPE}")
        yield row


def _cells(first_row: int, key: str, values: Sequence[Any]) -> Sequence[Cell]:
    kinds = set(map(type, values))
    if bool in kinds:
        values = [json.dumps(value) if isinstance(value, bool) else value for value in values]
    for offset, value in enumerate([key, *values] if str in kinds else [key]):
        if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            row = first_row + max(offset - 1, 0)
            raise refusal("invalid", key, f"Row {row}: {json.dumps(value[:60])} is not valid Unicode.")
    return values
