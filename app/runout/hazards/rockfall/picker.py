"""Finds impacts: STA/LTA on each channel, and coincidence across the array.

Channels are filtered one at a time and reduced to frames of energy, so time and memory grow linearly.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from runout.core.fields import Array
from runout.core.signals import Trace, Window

FRAME_S = 0.01
SHORT_S = 0.05
LONG_S = 0.4
TRIGGER_RATIO = 8.0
# Triggers this close belong together: a surface wave in soil takes about as long to reach the next stations.
COINCIDENCE_S = 0.25
COINCIDENT_SHARE = 0.25
# A hard impact triggers the near stations well ahead of its main wave, so the far ones follow after a pause.
# It may last this many times `COINCIDENCE_S`.
FRONT_PAUSE = 2
LEAD_S = 0.05
SHORTEST_S = 0.3
LONGEST_S = 20.0
# An impact ends when the array's typical energy is down to this share of its peak, or back at the noise.
END_SHARE = 0.003
END_OVER_NOISE = 2.5
# Ocean microseism and drift lie below, and carry nothing of an impact.
HIGH_PASS_HZ = 4.0
_LEAST_HISTORY_S = 0.1


def pick(traces: Sequence[Trace]) -> list[Window]:
    """Return the window of each impact. The traces must overlap in time and share a sampling rate."""
    rate_hz, origin_s = traces[0].rate_hz, min(trace.start_s for trace in traces)
    per_frame = max(1, round(FRAME_S * rate_hz))
    frame_s = per_frame / rate_hz
    size = math.ceil((max(trace.end_s for trace in traces) - origin_s) / frame_s) + 1
    short, long, hold = (max(2, round(span / frame_s)) for span in (SHORT_S, LONG_S, COINCIDENCE_S))

    live_channels, loudness = np.zeros((2, size))
    triggers: list[tuple[int, int]] = []
    for channel, trace in enumerate(traces):
        energy = frame_energy(trace, per_frame)
        recent = _trailing_mean(energy, short)
        earlier = np.roll(_trailing_mean(energy, long), short)
        noise = background(energy, long)
        # The floor keeps a chance lull in the noise from passing for the quiet before an impact.
        triggered = recent > TRIGGER_RATIO * np.maximum(earlier, noise)
        triggered[: short + round(_LEAST_HISTORY_S / frame_s)] = False
        span = slice(first := round((trace.start_s - origin_s) / frame_s), first + len(energy))
        live_channels[span] += 1
        fired = first + np.flatnonzero(triggered)
        triggers += [
            (frame, channel) for frame in fired[np.diff(fired, prepend=-size - hold) > hold].tolist()
        ]
        loudness[span] += np.log1p(recent / noise)
    # A geometric mean, so that the nearest station does not alone decide when an impact is over.
    level = np.expm1(loudness / np.maximum(live_channels, 1))
    needed = np.maximum(np.ceil(COINCIDENT_SHARE * live_channels), min(2, len(traces)))

    onsets = _onsets(sorted(triggers), needed, hold, round(SHORTEST_S / frame_s))
    starts = [max(0, onset - round(LEAD_S / frame_s)) for onset in onsets]
    limits = [*starts[1:], int(np.flatnonzero(live_channels)[-1]) + 1]
    return [
        Window(
            round(origin_s + start * frame_s, 6),
            round(origin_s + (start + _length(level[start:limit], frame_s)) * frame_s, 6),
        )
        for start, limit in zip(starts, limits, strict=False)
        if limit - start >= round(SHORTEST_S / frame_s)
    ]


def frame_energy(trace: Trace, per_frame: int) -> Array:
    """Return the mean square of the high-passed trace in each frame of `per_frame` samples."""
    from scipy.signal import butter, sosfilt, sosfilt_zi

    sections = butter(2, HIGH_PASS_HZ, "highpass", fs=trace.rate_hz, output="sos")
    filtered, _ = sosfilt(sections, trace.velocity, zi=sosfilt_zi(sections) * trace.velocity[0])
    frames = filtered[: len(filtered) // per_frame * per_frame].reshape(-1, per_frame)
    return np.asarray(np.einsum("ij,ij->i", frames, frames) / per_frame)


def background(energy: Array, frames: int) -> float:
    """Return the energy between events. It is a low quantile, as a triggered seismogram is mostly signal."""
    quiet = float(np.quantile(_trailing_mean(energy, frames), 0.15))
    # A noiseless seismogram still needs a scale.
    return max(quiet, 1e-10 * float(energy.max()), 1e-100)


def _trailing_mean(values: Array, frames: int) -> Array:
    """Return the mean of each frame and those before it, of which there are fewer at the start."""
    # Not a difference of running sums, which would lose the quiet that follows a loud impact.
    summed = np.convolve(values, np.ones(frames))[: len(values)]
    return np.asarray(summed / np.minimum(np.arange(1, len(values) + 1), frames))


def _onsets(triggers: list[tuple[int, int]], needed: Array, hold: int, dead: int) -> list[int]:
    """Return the first frame of each coincidence among triggers, given as (frame, channel) in time order.

    An impact claims one trigger from each channel for as long as its front keeps crossing the array. So its
    late arrival at far stations is no second impact, and does not hide the next one at the near stations.
    Nor is a coincidence soon afterwards an impact, if it holds only stations that the front had not reached.
    """
    onsets: list[int] = []
    waiting: deque[tuple[int, int]] = deque()
    reached: set[int] = set()
    front = 0
    for frame, channel in triggers:
        if reached and channel not in reached and frame - front <= hold:
            reached.add(channel)
            front = frame
            continue
        waiting.append((frame, channel))
        while frame - waiting[0][0] > hold:
            waiting.popleft()
        if len(waiting) < needed[frame]:
            continue
        onset, channels = waiting[0][0], {channel for _, channel in waiting}
        if reached and reached.isdisjoint(channels) and onset - front <= FRONT_PAUSE * hold:
            channels |= reached
        elif not onsets or onset - onsets[-1] >= dead:
            onsets.append(onset)
        reached, front = channels, frame
        waiting.clear()
    return onsets


def _length(level: Array, frame_s: float) -> int:
    """Count the frames until the signal has died away. `level` ends where the next impact starts."""
    level = level[: round(LONGEST_S / frame_s)]
    loud = level > np.maximum(END_SHARE * np.maximum.accumulate(level), END_OVER_NOISE)
    calm = _trailing_mean(loud.astype(np.float64), pause := round(COINCIDENCE_S / frame_s)) == 0
    shortest = round(SHORTEST_S / frame_s)
    over = np.flatnonzero(calm[shortest + pause - 1 :])
    if len(over):
        return shortest + int(over[0])
    return max(shortest, int(np.flatnonzero(loud)[-1]) + 1 if loud.any() else 0)
