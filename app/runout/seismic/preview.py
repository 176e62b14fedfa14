"""A trace small enough to draw."""

import numpy as np
from pydantic import BaseModel, Field

from runout.core.signals import Trace


class Preview(BaseModel):
    """The least and the greatest ground velocity in equal spans of a trace, so that no peak is lost."""

    channel: str
    start_s: float = Field(description="From the record's start.")
    end_s: float
    sampling_rate_hz: float
    min_m_s: list[float]
    max_m_s: list[float]


def preview(trace: Trace, spans: int) -> Preview:
    """The trace in at most `spans` spans, to three digits."""
    size = len(trace.velocity)
    starts = np.arange(min(spans, size)) * size // min(spans, size)
    least, greatest = (
        [float(f"{value:.3g}") for value in extreme.reduceat(trace.velocity, starts).tolist()]
        for extreme in (np.minimum, np.maximum)
    )
    return Preview(
        channel=trace.name,
        start_s=trace.start_s,
        end_s=round(trace.end_s, 6),
        sampling_rate_hz=trace.rate_hz,
        min_m_s=least,
        max_m_s=greatest,
    )
