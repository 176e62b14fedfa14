"""The XML parts of an xlsx file, read within limits. ECMA-376 is the format's standard.

The formats that change what a number means to its reader: percentages, dates, and codes such as 007.
"""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime, time
from functools import cache, partial
from typing import IO, NamedTuple, NoReturn
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser
from xml.parsers import expat
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from runout.core.errors import TooLargeError

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_PART_BYTES = 16 * 2**20
MAX_ROW_BYTES = 2 * 2**20
# Few enough elements to stay in the processor's cache, and to be gone before the garbage collector looks.
PIECE_BYTES = 2**14


class Link(NamedTuple):
    """`kind` is the last word of a relationship's type, such as "styles"."""

    kind: str
    part: str


class Package:
    """zipfile never unpacks more than a part's stated size, so sizes can be checked beforehand."""

    def __init__(self, file: IO[bytes]) -> None:
        self.size = file.seek(0, 2)
        self._archive = ZipFile(file)
        self._parts = {part_name(part.filename): part for part in self._archive.infolist()}
        if sum(part.file_size for part in self._parts.values()) > MAX_UNPACKED_BYTES:
            raise TooLargeError(
                f"A workbook may unpack to at most {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV."
            )

    def check_size(self, part: str, limit: int) -> None:
        """Refuse a part that is too large to be held whole."""
        if self._parts[part].file_size > limit:
            raise TooLargeError(f"A workbook's {part} may unpack to at most {limit:,} bytes.")

    def links(self, part: str) -> dict[str, Link]:
        """The parts that one refers to, by their ids. The package itself has an empty name."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self.tree(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join(folder, part_name(link.attrib["Target"]))).lstrip("/")
            if target in self._parts:
                links[link.attrib["Id"]] = Link(posixpath.basename(link.attrib["Type"]), target)
        return links

    def pieces(self, part: str, size: int) -> Iterator[bytes]:
        """A part's bytes."""
        with self._archive.open(self._parts[part]) as file:
            yield from iter(partial(file.read, size), b"")

    def tree(self, part: str) -> Element:
        """A small part, whole."""
        self.check_size(part, MAX_PART_BYTES)
        return deque(self._growing(part), maxlen=1)[0][0]

    def children(self, part: str, path: str) -> Iterator[list[Element]]:
        """Those of the element at a path, in a list for each piece of a large part. None is kept."""
        unfinished = 0
        for document in self._growing(part):
            parent = document.find(path)
            # Once something follows the element, it has ended.
            if parent is not None and parent is not document[0] and parent is not document[0][-1]:
                break
            finished: list[Element] = []
            if parent is not None:
                # The last may go on in the next piece.
                finished, parent[:-1] = parent[:-1], []
            if (unfinished := 0 if finished else unfinished + PIECE_BYTES) > MAX_ROW_BYTES:
                raise TooLargeError(f"A sheet's row may unpack to at most {MAX_ROW_BYTES:,} bytes.")
            yield finished
        yield document.findall(f"{path}/*")

    def _growing(self, part: str) -> Iterator[Element]:
        """After each piece, an element that holds all that has been read. `iterparse` is a third slower."""
        builder = TreeBuilder()
        document, parser = builder.start("document", {}), XMLParser(target=builder)
        prolog = expat.ParserCreate()
        prolog.StartDoctypeDeclHandler = _refuse_doctype
        for piece in self.pieces(part, PIECE_BYTES):
            if not len(document):
                prolog.Parse(piece)
            parser.feed(piece)
            yield document
        parser.close()
        yield document


def part_name(written: str) -> str:
    """One spelling of a part's name. Names ignore case and percent-encoding, and .NET writes backslashes."""
    return unquote(written).replace("\\", "/").lower()


def namespace_of(element: Element) -> str:
    """With its braces. Excel's strict format has another than its usual one."""
    return element.tag[: element.tag.find("}") + 1]


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("The standard forbids a DOCTYPE, whose entities would unpack past every limit.")


# Gives None for a number that stays one.
Shown = Callable[[float], str | None]

_LONGEST_FORMAT = 255  # Excel's own
_LITERAL = re.compile(r'"[^"]*"|\\.')
# The dates and times of Chinese, Japanese and Korean Excel, which a file names only by number.
_BUILT_IN = BUILTIN_FORMATS | dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd")


def telling_styles(styles: Element, epoch: datetime) -> dict[int, Shown]:
    """By a style's index, how it shows a number. The styles that only round are left out."""
    codes = _BUILT_IN | {
        int(own.attrib["numFmtId"]): own.get("formatCode", "")[:_LONGEST_FORMAT]
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    shown_by = cache(partial(_shown_by, epoch))
    return {
        index: shown
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (shown := shown_by(codes.get(int(style.get("numFmtId", 0)), "")))
    }


def moment_text(moment: object) -> str:
    """A date, a time or a duration."""
    at_midnight = isinstance(moment, datetime) and moment.time() == time()
    return str(moment).removesuffix(" 00:00:00" if at_midnight else "")


def _shown_by(epoch: datetime, code: str) -> Shown | None:
    if is_date_format(code):
        return partial(_moment, epoch, is_timedelta_format(code))
    if "%" in _LITERAL.sub("", code):
        return lambda value: f"{value * 100:.15g}%"
    if len(code) > 1 and not code.strip("0"):
        return lambda value: f"{value:0{len(code)}.0f}" if value.is_integer() and abs(value) < 1e15 else None
    return None


def _moment(epoch: datetime, is_duration: bool, days: float) -> str:
    try:
        return moment_text(from_excel(days, epoch, is_duration))
    except (OverflowError, ValueError):
        return "#VALUE!"
