"""What a learned model says about measured columns: a value, its bounds, and the odds beyond a limit."""

from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array, Band, Indices
from runout.core.calibration import Calibration, widening
from runout.core.model import Query
from runout.core.target import Target
from runout.core.tether import Outside


@dataclass(slots=True)
class Estimate:
    """One measured column, or several on one scale with a row each. It is NaN where no head suits.

    Attributes:
        scale: A target that is learned on that scale.
        heads: Which of the model's heads answers each row.
        outside: None if every row lies within its head's evidence.
    """

    query: Query
    scale: Target
    calibration: Calibration
    heads: Indices
    learned: Array
    outside: Outside | None

    def distance(self) -> Array:
        """How far outside the fitted range each row lies, in widths of that range."""
        return self.outside.distance if self.outside else np.zeros(self.heads.shape)

    def bounded(self) -> Array:
        """The value, then its lower and upper bound, which widen outside the fitted range."""
        below = above = width = self.calibration.half_width(self.query.level, self.heads)
        if outside := self.outside:
            tied = width * widening(outside.tied_distance) + outside.leeway
            below, above = np.minimum(width * widening(outside.distance), tied)
        learned = self.learned
        return self.scale.from_learned(
            np.array([learned, learned - below, learned + above]), self.query.columns
        )

    def band(self) -> Band:
        """The same, as an output."""
        value, low, high = self.bounded()
        return Band(value, low, high)

    def exceedance(self, limit: Array) -> Array:
        """The probability that the truth is above `limit`, from the same errors as the interval."""
        margin = gap = self.scale.to_learned(limit, self.query.columns) - self.learned
        if outside := self.outside:
            margin = gap / widening(outside.distance)
            below, above = (np.array([-gap, gap]) - outside.leeway) / widening(outside.tied_distance)
            margin = np.where(gap < 0, np.minimum(margin, -below), np.maximum(margin, above))
        return self.calibration.exceedance(margin, self.heads)

    def take_over(self, column: int, rows: Indices, other: "Estimate") -> None:
        """Answer some rows of one column with another estimate of the same model, made for just those."""
        self.heads[column, rows], self.learned[column, rows] = other.heads, other.learned
        if other.outside:
            self.outside = self.outside or Outside.nowhere(self.heads.shape)
            self.outside.parts[:, column, rows] = other.outside.parts


@dataclass(slots=True)
class Odds:
    """What a learned model says about a class.

    Attributes:
        probabilities: A row a case and a column a label.
        threshold: For a triggered event, the trigger's value at which to warn. NaN if no cut can be reached.
    """

    probabilities: Array
    threshold: Array
