"""What a learned model says about one measured column: a value, its bounds, and the odds beyond a limit."""

from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array, Band, Columns, Mask
from runout.core.calibration import Calibration, Level, widening
from runout.core.target import Target
from runout.core.tether import Tether


@dataclass(slots=True)
class Share:
    """One head's part of an estimate. The arrays span the batch, but hold only at `rows`.

    `threshold` is a triggered event's: the value of its trigger at which to warn.
    """

    target: Target
    calibration: Calibration | None
    rows: Mask
    learned: Array
    distance: Array
    tether: Tether | None = None
    threshold: Array | float = np.nan


@dataclass(slots=True)
class Estimate:
    """The heads' shares, all on one scale, joined. Every result is NaN at rows that no head suits."""

    shares: list[Share]
    columns: Columns
    level: Level

    def band(self) -> Band:
        """The value and its interval, which widens outside the fitted range."""
        band = np.full((3, self._size), np.nan)
        if not self.shares:
            return Band(*band)
        learned, width, distance = band
        for share in self.shares:
            np.copyto(learned, share.learned, where=share.rows)
            if share.calibration:
                np.copyto(width, share.calibration.half_width(self.level), where=share.rows)
                np.copyto(distance, share.distance, where=share.rows)
        reach = width * widening(distance)
        for share in self.shares:
            if tether := share.tether:
                tied = np.minimum(reach, width * widening(tether.distance) + tether.leeway)
                reach = np.where(share.rows, tied, reach)
        band[1:] = learned + _SIDES * reach
        return Band(*self.shares[0].target.from_learned(band, self.columns))

    def exceedance(self, limit: Array) -> Array:
        """The probability that the truth is above `limit`, from the same errors as the interval."""
        probability = np.full(self._size, np.nan)
        if self.shares:
            limit = self.shares[0].target.to_learned(limit, self.columns)
        for share in self.shares:
            if share.calibration:
                margin = (gap := limit - share.learned) / widening(share.distance)
                if tether := share.tether:
                    below, above = (_SIDES * gap - tether.leeway) / widening(tether.distance)
                    margin = np.where(gap < 0, np.minimum(margin, -below), np.maximum(margin, above))
                probability[share.rows] = share.calibration.exceedance(margin[share.rows])
        return probability

    def probabilities(self, classes: int) -> Array:
        """For a class, a row a case and a column a label."""
        probabilities = np.full((self._size, classes), np.nan)
        for share in self.shares:
            np.copyto(probabilities, share.learned.reshape(-1, classes), where=share.rows[:, None])
        return probabilities

    def threshold(self) -> Array:
        """For a triggered event, the trigger's value at which to warn. NaN if there is no cut to reach."""
        threshold = np.full(self._size, np.nan)
        for share in self.shares:
            np.copyto(threshold, share.threshold, where=share.rows)
        return threshold

    def distance(self) -> Array:
        """How far outside the fitted range each row lies, in widths of that range."""
        distance = np.full(self._size, np.nan)
        for share in self.shares:
            np.copyto(distance, share.distance, where=share.rows)
        return distance

    @property
    def _size(self) -> int:
        return len(next(iter(self.columns.values())))


_SIDES = np.array([[-1.0], [1.0]])
