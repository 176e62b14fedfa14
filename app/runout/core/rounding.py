"""Rounds outputs to 7 significant digits, and keeps classes true to the rounded numbers.

No prediction is good to more, and the other ten digits would be most of an answer's bytes.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from runout.core.fields import Array

DIGITS = 7
# A power of ten is exact up to 10^22, so a number below 10^-16 keeps fewer digits, down to none.
_SHIFTS = range(22, -23, -1)
_DECADES = np.array([float(f"1e{DIGITS - shift}") for shift in _SHIFTS[:-1]] + [np.inf])
_DECADE_OF_EXPONENT = _DECADES.searchsorted((np.arange(2048) << 52).view(np.float64)).clip(
    max=len(_SHIFTS) - 1
)
# A negative power of ten is inexact, so each shift is a multiplication and a division, one of them by 1.
_UP = np.array([float(10 ** max(shift, 0)) for shift in _SHIFTS])
_DOWN = np.array([float(10 ** max(-shift, 0)) for shift in _SHIFTS])
# Longer rows are rounded one at a time, which keeps the working arrays inside the processor's cache.
_LONG_ROW = 2048


def significant(values: Array) -> Array:
    """Round numbers that are not negative, each to the very float that its 7 digits would be read as."""
    if values.ndim > 1 and values.shape[-1] > _LONG_ROW:
        return np.array([significant(row) for row in values])
    # A float's binary exponent leaves two decades to choose from, which is faster than a search of all.
    decade = _DECADE_OF_EXPONENT.take(values.view(np.int64) >> 52)
    decade += values > _DECADES.take(decade)
    up, down = _UP.take(decade), _DOWN.take(decade)
    result: Array = values * up
    result /= down
    np.rint(result, out=result)
    result *= down
    result /= up
    return result


def class_limits(limits: Iterable[float], on_limit: Literal["higher", "lower"]) -> Array:
    """Move limits by half a last digit, so that a number has the class that it would have once rounded.

    `on_limit` is the class of a number that equals a limit.
    """
    edges = significant(np.fromiter(limits, np.float64))
    decade = _DECADES.searchsorted(edges, side="left" if on_limit == "higher" else "right")
    half = _DOWN[decade] / _UP[decade] / 2
    return np.asarray(edges - half if on_limit == "higher" else edges + half)
