"""What every format's reader gives, and the limits that it keeps to before it decodes anything."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from runout.core.errors import InvalidInputError, Notice, TooLargeError
from runout.core.signals import NOWHERE, Dropped, Place, Window

# The units of velocity that headers and StationXML state.
METRES_PER_SECOND = {"M/S": 1.0, "M/SEC": 1.0, "CM/S": 1e-2, "MM/S": 1e-3, "UM/S": 1e-6, "NM/S": 1e-9}


def metres_per_second(unit: str) -> float | None:
    """The size of a unit of velocity as people type it, or None if it is not one."""
    return METRES_PER_SECOND.get(re.sub("[\u00b5\u03bc]", "u", unit).strip().upper().replace("_", "/"))


class File(NamedTuple):
    """An upload. Its name is only ever shown."""

    name: str
    content: bytes

    @classmethod
    def of(cls, path: Path) -> "File":
        """A file on this machine."""
        return cls(path.name, path.read_bytes())

    def fault(self, message: str) -> InvalidInputError:
        """The error for a file that cannot be read. The message follows its name."""
        text = f'"{self.name}" {message}'
        return InvalidInputError(text, [Notice("unreadable_file", "file", text)])


@dataclass(frozen=True)
class Station:
    """What is known of a channel. `sensitivity` is in counts per m/s; `unusable` says why it has none."""

    sensitivity: float | None = None
    place: Place = NOWHERE
    distance_m: float | None = None
    unusable: str | None = None


@dataclass
class Segment:
    """Evenly spaced samples of one channel, as the file holds them.

    Attributes:
        start: Seconds since 1970, or on the file's own clock unless `dated`.
        station: What the file itself says of the channel.
        code: Its SEED channel code, if it has one.
        gain: The recorder's own scale for this channel, which only shows whether channels differ.
    """

    name: str
    rate_hz: float
    start: float
    counts: NDArray[Any]
    dated: bool = True
    station: Station = Station()
    code: str = ""
    gain: float | None = None

    @property
    def end(self) -> float:
        """When the last sample's interval ends."""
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
    """What the readers of one upload share: its limits, what the user said of it, and what they set aside."""

    def __init__(self, limits: Limits, rate_hz: float | None = None, encoding: str | None = None) -> None:
        self.limits, self.rate_hz, self.encoding = limits, rate_hz, encoding
        self.dropped = Dropped()
        self.windows: list[Window] = []
        self._samples: dict[str, int] = {}
        self._total = self._segments = 0

    def admit(self, name: str, samples: int, segments: int = 1) -> None:
        """Refuse the request if this much more of a channel passes a limit."""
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
