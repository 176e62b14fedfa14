"""What the readers of all formats share: their input and output, their limits, and the guard around ObsPy."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.signals import Dropped, Window
from runout.seismic.stations import UNDESCRIBED, Codes, Station, Stations, Unit

# A recorder whose clock was never set counts from 1970, and a date after 2100 is a damaged one.
UNSET_CLOCK_S = 30 * 86_400
_FIRST_DATE_S, _LAST_DATE_S = -2.2e9, 4.1e9

# A time in UTC; a date that cannot be trusted; or a file that never had one.
Clock = Literal["utc", "doubtful", "none"]

# Python's filters of warnings are shared by all threads.
_ONE_AT_A_TIME = threading.Lock()


class File(NamedTuple):
    """An uploaded file. Its name is never used as a path."""

    name: str
    content: bytes

    @classmethod
    def of(cls, path: Path) -> "File":
        """Read a local file."""
        return cls(path.name, path.read_bytes())

    def fault(self, message: str) -> InvalidInputError:
        """Return the error for a file that cannot be read. The message follows the file's name."""
        text = f'"{self.name}" {message}'
        return InvalidInputError(text, [Notice("unreadable_file", "file", text)])


@dataclass
class Segment:
    """Evenly spaced samples of one channel, as the file holds them.

    Attributes:
        start: Seconds since 1970. Unless `clock` is "utc", it only serves to put segments in order.
        station: What the file itself says of the channel.
        unit: What the file says that the samples are in.
        volts: The size of one unit of the samples in volts, if the file gives it.
        gain: The recorder's own scale for this channel, which shows whether channels differ.
        scaled_sensitivity: The sensitivity that this scale implies, for use if the user gives none.
        geophone: Whether its format is one that is made for geophones.
    """

    name: str
    codes: Codes
    rate_hz: float
    start: float
    counts: NDArray[Any]
    clock: Clock = "utc"
    station: Station = UNDESCRIBED
    unit: Unit | None = None
    volts: float | None = None
    gain: float | None = None
    scaled_sensitivity: float | None = None
    geophone: bool = False

    def __post_init__(self) -> None:
        if self.clock == "utc" and not (
            _FIRST_DATE_S < self.start < _LAST_DATE_S and abs(self.start) > UNSET_CLOCK_S
        ):
            self.clock = "doubtful"

    def listed_in(self, stations: Stations) -> Station:
        """Return what the user's stations say of this channel."""
        return stations.find(self.codes, self.start if self.clock == "utc" else None)

    @property
    def end(self) -> float:
        """The time at which the last sample's interval ends, on the clock of `start`."""
        return self.start + len(self.counts) / self.rate_hz


@dataclass(frozen=True)
class Limits:
    """The most that one request may hold. An hour of 14 channels at 1000 Hz is 50.4 million samples."""

    files: int = 256
    channels: int = 256
    segments: int = 5_000
    samples: int = 64_000_000
    samples_per_channel: int = 10_000_000


REQUEST_LIMITS = Limits()
# For files on the user's own machine, where only its memory is at stake.
LOCAL_LIMITS = Limits(files=20_000, segments=100_000, samples=1_000_000_000, samples_per_channel=100_000_000)


class Intake:
    """The state of one upload as it is read: its limits, its options, and the channels that were dropped."""

    def __init__(
        self, limits: Limits, stations: Stations, rate_hz: float | None, encoding: str | None
    ) -> None:
        self.limits, self.stations, self.rate_hz, self.encoding = limits, stations, rate_hz, encoding
        self.dropped = Dropped()
        self.windows: list[Window] = []
        self._samples: dict[str, int] = {}
        self._total = self._segments = 0
        self._channels: set[str] = set()

    def count_channel(self, name: str) -> None:
        """Count a channel that may never be decoded, and refuse the request if there are too many."""
        self._channels.add(name)
        # Three components and some housekeeping for each channel that may be used.
        if len(self._channels) > 8 * self.limits.channels:
            raise TooLargeError(f"The record has more than {self.limits.channels:,} channels.")

    def admit(self, name: str, samples: int, segments: int = 1) -> None:
        """Count samples before they are decoded, and refuse the request if they pass a limit."""
        self._samples[name] = self._samples.get(name, 0) + samples
        self._total += samples
        self._segments += segments
        for count, limit, what in (
            (len(self._samples), self.limits.channels, "channels"),
            (self._total, self.limits.samples, "samples"),
            (self._samples[name], self.limits.samples_per_channel, "samples in one channel"),
            (self._segments, self.limits.segments, "separate stretches of samples"),
        ):
            if count > limit:
                raise TooLargeError(f"The record has more than {limit:,} {what}. Send it in smaller parts.")


class UndecodableError(Exception):
    """The bytes could not be read, or they fail their own checksum."""


@contextmanager
def calling_obspy() -> Iterator[None]:
    """Silence ObsPy's warnings, and turn whatever it raises into an `UndecodableError`.

    Left to itself, ObsPy treats a string as a URL or a pattern, unpacks archives, and may guess its way to
    `pickle.load`. So call only its readers of SAC and SEG-2, and only with bytes.
    """
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        try:
            yield
        # Its parsers raise whatever they run into, down to bare `Exception`.
        except Exception as error:
            raise UndecodableError from error


def channel_name(*codes: str) -> str:
    """Join network, station, location and channel as SEED does, without the empty ends."""
    name = ".".join(code.strip() for code in codes).strip(".")
    return "".join(letter if letter.isprintable() else "?" for letter in name)
