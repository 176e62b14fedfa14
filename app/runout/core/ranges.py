"""Where a model has evidence, and how far beyond that a row lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.core.arrays import Array, Columns, Mask, some
from runout.core.findings import Findings, figure

# A row on the very edge must not be pushed over it by rounding in a derived number.
_EDGE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Range:
    """The span of an input or a derived number. With `log`, distances beyond it are factors."""

    name: str
    low: float
    high: float
    log: bool = True

    def excess(self, values: Array) -> Array:
        """How far values lie outside, in widths of the range."""
        low, high = self.low, self.high
        if self.log:
            values, low, high = np.log(values), np.log(low), np.log(high)
        beyond: Array = np.maximum(np.maximum(low - values, values - high), 0.0) / (high - low or 1.0)
        return beyond


class RangeCheck:
    """Several ranges, tested in one pass."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self.ranges = tuple(ranges)
        self._low = np.array([[r.low - abs(r.low) * _EDGE_TOLERANCE] for r in ranges])
        self._high = np.array([[r.high + abs(r.high) * _EDGE_TOLERANCE] for r in ranges])
        self._messages = [
            f"{r.name} is {{}}, outside the model's range of {figure(r.low)} to {figure(r.high)}."
            for r in ranges
        ]

    def flag(self, columns: Columns, findings: Findings, rows: Mask | bool = True) -> Array:
        """Flag those of `rows` that leave a range, and return their distance outside (0 for the rest)."""
        squared = np.zeros(len(findings.refused))
        if not self.ranges:
            return squared
        values = np.array([columns[r.name] for r in self.ranges])
        outside = ((values < self._low) | (values > self._high)) & rows
        if findings.trail and np.all(rows):
            inside = (~outside[:, 0]).tolist()
            findings.trail.ranges.extend(zip(self.ranges, values[:, 0].tolist(), inside, strict=True))
        if not some(outside):
            return squared
        for index in np.flatnonzero(outside.any(axis=1)).tolist():
            span, beyond = self.ranges[index], outside[index]
            findings.flag_out_of_range(beyond, span.name, self._messages[index], values[index])
            squared[beyond] += span.excess(values[index][beyond]) ** 2
        return np.sqrt(squared)


@dataclass(frozen=True)
class Envelope:
    """The ellipsoid around a model's training rows, for inputs that are each in range but never met so.

    `whitening` takes features, less their `centre`, to a space where its surface is the unit sphere.
    """

    centre: tuple[float, ...]
    whitening: tuple[tuple[float, ...], ...]


class EnvelopeCheck:
    """An envelope, ready for arrays."""

    def __init__(self, envelope: Envelope) -> None:
        self._centre = np.array(envelope.centre)
        self._whitening = np.array(envelope.whitening)

    def flag(self, features: Array, findings: Findings, rows: Mask) -> Array:
        """Flag those of `rows` that lie outside, and return their distance from it, in its diameters."""
        whitened = (features - self._centre) @ self._whitening
        squared = np.einsum("ij,ij->i", whitened, whitened)
        if not some(outside := (squared > (1 + _EDGE_TOLERANCE) ** 2) & rows):
            return np.zeros(len(rows))
        findings.flag_out_of_range(
            outside, None, "Taken together, these inputs are unlike any that the model was fitted on."
        )
        return np.where(outside, (np.sqrt(squared) - 1) / 2, 0.0)
