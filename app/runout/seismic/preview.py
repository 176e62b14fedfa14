"""Traces small enough to draw."""

from dataclasses import dataclass

import numpy as np

from runout.core.rounding import rounded
from runout.core.signals import Seismogram, Trace

_MOST_SPANS = 250_000


@dataclass(frozen=True)
class Preview:
    """The least and the greatest ground velocity in equal spans of a trace, so that no peak is lost."""

    channel: str
    start_s: float
    end_s: float
    sampling_rate_hz: float
    min_m_s: list[float]
    max_m_s: list[float]


def previews(seismogram: Seismogram, spans: int) -> list[Preview]:
    """Each trace in at most `spans` spans, or fewer if there are very many traces."""
    traces = [trace for take in seismogram.takes for trace in take]
    return [_preview(trace, min(spans, len(trace.velocity), _MOST_SPANS // len(traces))) for trace in traces]


def _preview(trace: Trace, spans: int) -> Preview:
    starts = np.arange(spans) * len(trace.velocity) // spans
    least, greatest = (
        [rounded(value, 3) for value in extreme.reduceat(trace.velocity, starts).tolist()]
        for extreme in (np.minimum, np.maximum)
    )
    return Preview(trace.name, trace.start_s, round(trace.end_s, 6), trace.rate_hz, least, greatest)
