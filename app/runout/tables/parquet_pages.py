"""Reads the headers of a Parquet file's pages, to learn what the pages will unpack to.

The footer states that too, but may be wrong: a reader sizes its buffers by the headers, and pyarrow does not
show them. Each is a struct in Thrift's compact protocol, with the fields that `parquet.thrift` numbers.

One size stays unchecked: a page of text in a DELTA encoding counts its lengths inside its packed content.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow.parquet as pq

DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY = 6, 7
_KIND, _UNPACKED_SIZE, _PACKED_SIZE = 1, 2, 3
_DICTIONARY_PAGE = 2
# For each kind of data page: the field that holds its own header, and the field of that with its encoding.
_DATA_PAGES = {0: (5, 2), 3: (8, 4)}
_VALUE_COUNT = 1
# The types that a page's header has.
_TRUE, _FALSE, _INT32, _INT64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12
_MAX_DEPTH, _MAX_FIELD = 3, 100


@dataclass
class Pages:
    """What the pages of one column have, in all row groups together."""

    unpacked_bytes: int = 0
    has_dictionary: bool = False
    encodings: set[int] = field(default_factory=set)


def pages_by_column(file: IO[bytes], chunks: Iterable[pq.ColumnChunkMetaData]) -> dict[str, Pages]:
    """Walk each chunk's pages until they hold its values, as a reader does. Raise `ValueError` if damaged."""
    columns: dict[str, Pages] = defaultdict(Pages)
    unread = file.seek(0, 2)
    for chunk in chunks:
        pages, values, start = columns[chunk.path_in_schema], chunk.num_values, chunk.data_page_offset
        if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
            start = chunk.dictionary_page_offset
        file.seek(start)
        while values > 0:
            header = _struct(file, _MAX_DEPTH)
            kind = _count(header, _KIND)
            pages.unpacked_bytes += max(_count(header, _UNPACKED_SIZE), _count(header, _PACKED_SIZE))
            pages.has_dictionary |= kind == _DICTIONARY_PAGE
            if kind in _DATA_PAGES:
                own, encoding = _DATA_PAGES[kind]
                values -= _count(header.get(own), _VALUE_COUNT)
                pages.encodings.add(_count(header.get(own), encoding))
            file.seek(header[_PACKED_SIZE], 1)
        if (unread := unread - (file.tell() - start)) < 0:
            raise ValueError("The chunks overlap.")
    return columns


def _count(struct: Any, number: int) -> int:
    value = struct.get(number) if isinstance(struct, dict) else None
    if not isinstance(value, int) or not 0 <= value < 2**31:
        raise ValueError("A page's header lacks a count.")
    return value


def _struct(file: IO[bytes], depth: int) -> dict[int, Any]:
    """Return a struct's 32-bit integers and inner structs, by field number. Refuse what no writer writes."""
    fields: dict[int, Any] = {}
    number = 0
    while mark := _byte(file):
        step, kind = divmod(mark, 16)
        if not step or (number := number + step) > _MAX_FIELD:
            raise ValueError("A page's header has fields out of order.")
        if kind == _INT32:
            zigzag = _varint(file)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
        elif kind == _INT64:
            _varint(file)
        elif kind == _BINARY and (length := _varint(file)) < 2**31:
            file.seek(length, 1)
        elif kind == _STRUCT and depth > 1:
            fields[number] = _struct(file, depth - 1)
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("A page's header has a field of an unknown type.")
    return fields


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 64, 7):
        value |= ((byte := _byte(file)) & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("A number is too long.")


def _byte(file: IO[bytes]) -> int:
    if not (byte := file.read(1)):
        raise ValueError("The file ends in a page's header.")
    return byte[0]
