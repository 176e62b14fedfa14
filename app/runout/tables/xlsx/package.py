"""Reads the XML parts of an xlsx file within limits. ECMA-376 is the format's standard."""

import posixpath
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple, NoReturn
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser
from xml.parsers import expat
from zipfile import ZipFile

from runout.core.errors import TooLargeError

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_PART_BYTES = 16 * 2**20
MAX_ROW_BYTES = 2 * 2**20
# Few enough elements to stay in the processor's cache, and to be gone before the garbage collector looks.
PIECE_BYTES = 2**14


class Link(NamedTuple):
    """A reference to a part. `kind` is the last word of the relationship's type, such as "styles"."""

    kind: str
    part: str


class Package:
    """A workbook's zip archive. zipfile never unpacks past a stated size, so sizes are checked first."""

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
        """Return the parts that a part refers to, by their ids. The package itself has an empty name."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self.tree(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join(folder, part_name(link.attrib["Target"]))).lstrip("/")
            if target in self._parts:
                links[link.attrib["Id"]] = Link(posixpath.basename(link.attrib["Type"]), target)
        return links

    def pieces(self, part: str, size: int) -> Iterator[bytes]:
        """Yield a part's unpacked bytes, `size` at a time."""
        with self._archive.open(self._parts[part]) as file:
            yield from iter(partial(file.read, size), b"")

    def tree(self, part: str) -> Element:
        """Parse a small part whole, and return its root."""
        self.check_size(part, MAX_PART_BYTES)
        return deque(self._growing(part), maxlen=1)[0][0]

    def children(self, part: str, path: str) -> Iterator[list[Element]]:
        """Yield the children of the element at `path` in batches, without keeping them in memory."""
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
        """Yield the document so far after each piece is parsed. `iterparse` is a third slower."""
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
    """Normalise a part's name. Names ignore case and percent-encoding, and .NET writes backslashes."""
    return unquote(written).replace("\\", "/").lower()


def namespace_of(element: Element) -> str:
    """Return an element's namespace, with its braces. Excel's strict format has its own."""
    return element.tag[: element.tag.find("}") + 1]


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("The standard forbids a DOCTYPE, whose entities would unpack past every limit.")
