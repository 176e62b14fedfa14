"""Which channels are worth using: vertical, of velocity, and neither dead, clipped nor spiked."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.core.signals import Dropped

# A SEED code is a band, an instrument and an orientation.
_NORTH_OR_EAST = re.compile(r"[A-Z]{2}[NE]")
_OTHER_INSTRUMENT = re.compile(r"[A-Z][NDKM][A-Z]")
_SHORT_PERIOD = re.compile(r"[GDES][HLP][A-Z0-9]")
_HORIZONTAL_LETTERS = "NE12RTXY"

_CLIPPED_RUN = 3
# The step onto a clipped crest, against its height and the digitiser's own step. A smooth crest that only
# rounding has flattened is entered far more gently.
_CLIPPED_SHARE, _CLIPPED_COUNTS = 0.01, 10
# Anti-alias filters spread any real pulse over several samples.
_SPIKE_OVER_NEIGHBOURS = 30.0
# A logger that loses its signal often writes one value until it returns.
_STUCK_S = 0.5


def vertical_velocity(codes: Mapping[str, str], dropped: Dropped) -> list[str]:
    """Of channels' names and SEED codes, the names to use. A horizontal one is left out without a warning."""
    names, kept = {name.upper() for name in codes}, []
    for name, code in codes.items():
        beside_vertical = name[-1:].upper() in _HORIZONTAL_LETTERS and f"{name[:-1].upper()}Z" in names
        if beside_vertical or _NORTH_OR_EAST.fullmatch(code):
            dropped.add(name, "it is horizontal, and only vertical channels are used", quietly=True)
        elif _OTHER_INSTRUMENT.fullmatch(code):
            dropped.add(name, "its channel code is not that of a seismometer or a geophone")
        else:
            kept.append(name)
    return kept


def is_short_period(code: str) -> bool:
    """Whether a SEED code names a sensor whose corner period is under 10 s."""
    return _SHORT_PERIOD.fullmatch(code) is not None


def flaw(counts: NDArray[Any], rate_hz: float) -> str | None:
    """Why these samples cannot be trusted, if they cannot."""
    lowest, highest = float(counts.min()), float(counts.max())
    if not np.isfinite(highest - lowest):
        return "it has gaps (missing or infinite samples)"
    if lowest == highest:
        return "it is dead (every sample is the same)"
    centre = float(np.median(counts[:: len(counts) // 10_000 + 1]))
    if any(_is_clipped(counts, rail, abs(rail - centre)) for rail in (lowest, highest)):
        return "it is clipped"
    peak = int(counts.argmax() if highest - centre > centre - lowest else counts.argmin())
    near = np.sort(np.abs(counts[max(0, peak - 5) : peak + 6].astype(np.float64) - centre))
    if len(near) > 5 and near[-1] > _SPIKE_OVER_NEIGHBOURS * near[-2] and _is_noisy(counts):
        return "it has a spike of one sample, as a faulty connection gives"
    if _is_stuck(counts, max(20, round(_STUCK_S * rate_hz))):
        return "it has a gap that was filled with one value"
    return None


def _is_clipped(counts: NDArray[Any], rail: float, reach: float) -> bool:
    at_rail = np.flatnonzero(counts == rail)
    flat = at_rail[: 1 - _CLIPPED_RUN][
        at_rail[_CLIPPED_RUN - 1 :] - at_rail[: 1 - _CLIPPED_RUN] < _CLIPPED_RUN
    ]
    if not len(flat) or not reach:
        return False
    entry = np.abs(counts[np.maximum(flat - 1, 0)].astype(np.float64) - rail).max()
    steps = np.abs(np.diff(counts[:10_000].astype(np.float64)))
    resolution = steps[steps > 0].min() if steps.any() else 0.0
    return bool(entry > max(_CLIPPED_SHARE * reach, _CLIPPED_COUNTS * resolution))


def _is_noisy(counts: NDArray[Any]) -> bool:
    """Whether samples mostly differ from the one before, as those of a real channel with enough gain do."""
    return bool(np.mean(counts[1:] != counts[:-1]) > 0.5)


def _is_stuck(counts: NDArray[Any], length: int) -> bool:
    """Whether a noisy channel holds one value for a while, between stretches of noise."""
    frames = counts[: len(counts) // length * length].reshape(-1, length)
    still = frames.min(axis=1) == frames.max(axis=1)
    return bool(still[1:-1].any() and not still[0] and _is_noisy(frames[0]))
