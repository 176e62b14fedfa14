"""The only door to ObsPy.

Left to itself, ObsPy treats a string as a URL or a pattern, unpacks archives, and may guess its way to
`pickle.load`. So it gets bytes and one of three formats. Its C libraries are not safe in threads.
"""

import io
import threading
import warnings
from typing import Any, Literal

_ONE_AT_A_TIME = threading.Lock()


class UndecodableError(Exception):
    """The bytes could not be read, or they fail their own checksum."""


def decode(content: bytes, format: Literal["MSEED", "SAC", "SEG2"], **options: Any) -> list[Any]:
    """ObsPy's traces."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        import obspy

        try:
            traces = list(obspy.read(io.BytesIO(content), format=format, check_compression=False, **options))
        # Its parsers raise whatever they run into, down to bare `Exception`.
        except Exception as error:
            raise UndecodableError from error
    if any("integrity check" in str(remark.message) for remark in remarks):
        raise UndecodableError
    return traces


def channel_name(*codes: str) -> str:
    """Network, station, location and channel as SEED joins them, without the empty ends."""
    name = ".".join(code.strip() for code in codes).strip(".")
    return "".join(letter if letter.isprintable() else "?" for letter in name)
