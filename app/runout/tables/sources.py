"""Tells what kind of file a table is. Only the content is asked: names and media types are often wrong."""

import re
from collections.abc import Iterable
from typing import IO

from runout.core.errors import InvalidInputError
from runout.tables import delimited, records
from runout.tables.grid import Grid
from runout.tables.options import ReadOptions, refusal

_ZIP, _OFFICE_97 = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A CSV file's title or first header may open with a bracket too.
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*([\[\]{]|$)|\{\s*["}]|\[[^\n]*\]\s*\Z)')


def grids(file: IO[bytes], options: ReadOptions) -> Iterable[Grid]:
    """The ways in which the file could hold a table."""
    file.seek(0)
    start = file.read(1024)
    if start.startswith(_ZIP):
        from runout.tables import workbook

        return workbook.grids(file, options.sheet)
    if start.startswith(_OFFICE_97):
        raise InvalidInputError(
            "The file is an old .xls workbook, or has a password. Save it as xlsx or CSV."
        )
    if options.sheet:
        raise refusal("invalid", "sheet", "The file is not a workbook, so it has no sheets.")
    if _JSON.match(start):
        return [records.grid(file, options.encoding)]
    return delimited.grids(file, options.encoding)
