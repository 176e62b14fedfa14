"""A user's map file, and the coordinate system that it states."""

import hashlib
import re
from dataclasses import dataclass
from io import BufferedIOBase, BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError

from runout.core.errors import InvalidInputError, TooLargeError

# Shapely's geometries, with None for a row that has none.
Geometries = NDArray[np.object_]

WGS84 = CRS.from_epsg(4326)
# A definition can name grids and other files for PROJ to open. Web Mercator's "@null" grid is no file.
_NAMES_A_FILE = re.compile(r"(init|grids|file)\s*=\s*(?!@null\s)|PARAMETERFILE|_GRIDS", re.IGNORECASE)
_GEOID_GRID = re.compile(r'VERT_DATUM\["[^"]*",\d+,EXTENSION\["PROJ4_GRIDS"')


@dataclass(frozen=True)
class File:
    """An upload's bytes, or the path of a file on this machine. Its name, if any, is only shown."""

    name: str
    content: bytes | Path

    @classmethod
    def of(cls, path: Path) -> "File":
        return cls(path.name, path.absolute())

    def open(self) -> BufferedIOBase:
        return self.content.open("rb") if isinstance(self.content, Path) else BytesIO(self.content)

    def sha256(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def fault(self, message: str) -> InvalidInputError:
        """The error for a file that cannot be used. The message follows its name."""
        return InvalidInputError(self._about(message))

    def too_large(self, message: str) -> TooLargeError:
        return TooLargeError(self._about(message))

    def _about(self, message: str) -> str:
        return f'"{self.name}" {message}' if self.name else f"The file {message}"


def refuse_references(file: File, definition: str) -> None:
    """Refuse a definition of a coordinate system that would make PROJ open a file.

    A vertical datum may name its geoid grid, which is never opened because heights are never transformed.
    """
    if _NAMES_A_FILE.search(_GEOID_GRID.sub("", definition)):
        raise file.fault(
            "has a coordinate system that refers to another file. Save it in a system with an EPSG code."
        )


def coordinate_system(file: File, stated: str | None, assumed: CRS | None) -> CRS:
    """The system that the file states in well-known text, or else the one that the user gave for it."""
    crs = assumed
    if stated:
        refuse_references(file, stated)
        try:
            declared = CRS.from_wkt(stated)
        except CRSError:
            raise file.fault("has a coordinate system that cannot be read.") from None
        # GeoPackage marks an unknown system as "Undefined geographic SRS", and CAD exports as a local one.
        if (declared.is_projected or declared.is_geographic) and not declared.name.startswith("Undefined"):
            crs = declared
    if crs is None:
        raise file.fault("has no coordinate system. Save it with one, or give its code as crs.")
    return crs
