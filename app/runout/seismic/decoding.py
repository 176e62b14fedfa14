"""The only door to ObsPy, which reads SAC and SEG-2.

Left to itself, ObsPy treats a string as a URL or a pattern, unpacks archives, and may guess its way to
`pickle.load`. So only the readers of those two formats are called, and only with bytes.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Python's filters of warnings are shared by all threads.
_ONE_AT_A_TIME = threading.Lock()


class UndecodableError(Exception):
    """The bytes could not be read, or they fail their own checksum."""


@contextmanager
def calling_obspy() -> Iterator[None]:
    """Silence ObsPy's warnings, and turn whatever it raises into an `UndecodableError`."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        try:
            yield
        # Its parsers raise whatever they run into, down to bare `Exception`.
        except Exception as error:
            raise UndecodableError from error


def channel_name(*codes: str) -> str:
    """Network, station, location and channel as SEED joins them, without the empty ends."""
    name = ".".join(code.strip() for code in codes).strip(".")
    return "".join(letter if letter.isprintable() else "?" for letter in name)
