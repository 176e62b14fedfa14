"""The shapes that data takes inside Runout.

Every column is a float64 array with one entry a row. NaN means "not given", and a choice or a
class is the position of its label. Only the edges (JSON, tables) see text.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Columns = dict[str, Array]

# True if a mask has any row. `Mask.any` takes several times as long, dozens of times in each request.
some: Callable[[Mask], int | np.intp] = np.count_nonzero


@dataclass(slots=True)
class Band:
    """Values with the bounds of their interval. The bounds are NaN where none is known."""

    value: Array
    low: Array
    high: Array

    def through(self, rising: Callable[[Array], Array]) -> "Band":
        """The band of a quantity that never falls as this one rises."""
        value, low, high = rising(np.array([self.value, self.low, self.high]))
        return Band(value, low, high)
