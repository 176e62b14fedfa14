"""Reads a seismogram that is sent as JSON traces."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from runout.core.errors import TooLargeError
from runout.seismic.options import place_of, window_of
from runout.seismic.segments import File, Intake, Segment
from runout.seismic.stations import Codes, Station

# Parsed, a number takes some twenty times the room of its text.
MOST_BYTES = 16 * 2**20

Positive = Annotated[float, Field(gt=0, le=1e18)]
Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Placed(_Strict):
    x_m: Coordinate | None = None
    y_m: Coordinate | None = None
    z_m: Coordinate | None = None
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)


class JsonTrace(_Placed):
    """One vertical channel, and where its station is."""

    name: str | None = Field(None, max_length=100, validation_alias=AliasChoices("name", "id", "station"))
    samples: list[float | None] = Field(fail_fast=True, validation_alias=AliasChoices("samples", "data"))
    sampling_rate_hz: Positive | None = None
    sensitivity: Positive | None = Field(None, description="Counts per m/s; 1 if the samples are in m/s.")
    start_s: float = Field(0.0, description="On a clock that all the traces share.")
    distance_km: Positive | None = Field(None, description="To the source.")


class JsonWindow(_Placed):
    """A span to measure, from the record's start, and where its event happened."""

    start_s: float = Field(ge=0, le=1e10)
    end_s: float = Field(ge=0, le=1e10)


class JsonRecord(_Strict):
    """Traces. The rate and the sensitivity hold for each that does not give its own."""

    traces: list[JsonTrace] = Field(fail_fast=True, min_length=1)
    sampling_rate_hz: Positive | None = None
    sensitivity: Positive | None = None
    windows: list[JsonWindow] | None = Field(None, fail_fast=True, description="Leave out to pick them.")


def example_record(*, regional: bool) -> dict[str, Any]:
    """Return a short simulated record of one event, at a distant station or else at a geophone beside it."""
    rate_hz, sensitivity, place = (20, 1e9, {"distance_km": 20}) if regional else (1000, 1e6, {})
    sample = np.arange(1500)
    # After a quiet spell, two tones swell and die away.
    age = np.maximum(sample - 700, 0) / 60
    counts = 2000 * age * np.exp(-age) * (np.sin(0.6 * sample) + 0.5 * np.sin(0.23 * sample))
    counts += np.random.default_rng(0).normal(0, 3, len(sample))
    trace = {"name": "simulated", **place, "samples": counts.round().astype(int).tolist()}
    return {"sampling_rate_hz": rate_hz, "sensitivity": sensitivity, "traces": [trace]}


def is_json(content: bytes) -> bool:
    """Return whether the content opens a JSON object or array."""
    return content[:100].removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))


def read_json(file: File, intake: Intake) -> Iterator[Segment]:
    """Yield a segment for each trace, and add the file's windows to `intake`."""
    if len(file.content) > MOST_BYTES:
        raise TooLargeError(f"JSON traces may have at most {MOST_BYTES:,} bytes. Send miniSEED.")
    try:
        record = JsonRecord.model_validate_json(file.content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"]))[:100] or "the top"
        shape = '{"sampling_rate_hz": 1000, "traces": [{"name": "G1", "samples": [...]}]}'
        raise file.fault(f"is not JSON traces, at {place}: {fault['msg']}. Write {shape}.") from None
    intake.windows += [window_of(window.model_dump()) for window in record.windows or ()]
    for number, trace in enumerate(record.traces, 1):
        name = "".join(filter(str.isprintable, trace.name or "")) or str(number)
        intake.admit(name, len(trace.samples))
        if (rate_hz := trace.sampling_rate_hz or record.sampling_rate_hz or intake.rate_hz) is None:
            raise file.fault(f"gives no sampling_rate_hz for the trace {name}.")
        place_given = place_of(trace.model_dump(exclude={"samples"}))
        distance_m = trace.distance_km and trace.distance_km * 1000
        station = Station(trace.sensitivity or record.sensitivity, place_given, distance_m)
        samples = np.array(trace.samples, dtype=np.float64)
        yield Segment(name, Codes.in_name(name), rate_hz, trace.start_s, samples, "none", station)
