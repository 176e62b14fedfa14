"""Checks whether rows lie within a model's evidence, and measures how far beyond it they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runout.core.fields import Array, Columns, Mask, some
from runout.core.findings import Findings, RangeReading, figure
from runout.core.target import Feature

# A row on the very edge must not be pushed over it by rounding in a derived number.
_EDGE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Range:
    """The span of an input or a derived number. With `log`, distances beyond it are factors."""

    name: str
    low: float
    high: float
    log: bool = True

    @cached_property
    def warning(self) -> str:
        """The warning for a row outside this range, with `{}` in place of the row's value."""
        return f"{self.name} is {{}}, outside the model's range of {figure(self.low)} to {figure(self.high)}."

    def excess(self, values: Array) -> Array:
        """Return how far each value lies outside, in widths of the range, or 0 if it lies inside."""
        low, high = self.low, self.high
        if self.log:
            values, low, high = np.log(values), np.log(low), np.log(high)
        beyond: Array = np.maximum(np.maximum(low - values, values - high), 0.0) / (high - low or 1.0)
        return beyond


class RangeCheck:
    """Tests rows against several ranges in one pass."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self.ranges = tuple(ranges)
        self._low = np.array([[r.low - abs(r.low) * _EDGE_TOLERANCE] for r in ranges])
        self._high = np.array([[r.high + abs(r.high) * _EDGE_TOLERANCE] for r in ranges])

    def flag(self, columns: Columns, findings: Findings, rows: Mask | bool = True) -> Array:
        """Flag those of `rows` that leave a range, and return their distance outside (0 for the rest)."""
        squared = np.zeros(len(findings.refused))
        if not self.ranges:
            return squared
        values = np.array([columns[r.name] for r in self.ranges])
        outside = ((values < self._low) | (values > self._high)) & rows
        if findings.diagnostics:
            # The one case that is explained may be answered as several rows.
            for row in np.flatnonzero(np.broadcast_to(rows, len(squared))):
                findings.diagnostics.ranges.extend(
                    RangeReading(span.name, span.low, span.high, span.log, float(value), not beyond)
                    for span, value, beyond in zip(self.ranges, values[:, row], outside[:, row], strict=True)
                )
        if not some(outside):
            return squared
        for index in np.flatnonzero(outside.any(axis=1)).tolist():
            span, beyond = self.ranges[index], outside[index]
            findings.flag_out_of_range(beyond, span.name, span.warning, values[index])
            squared[beyond] += span.excess(values[index][beyond]) ** 2
        return np.sqrt(squared)


@dataclass(frozen=True)
class Envelope:
    """The ellipsoid around a model's training rows, for inputs that are each in range but never met so.

    `whitening` takes features, less their `centre`, to a space where its surface is the unit sphere.
    """

    centre: tuple[float, ...]
    whitening: tuple[tuple[float, ...], ...]


class Envelopes:
    """Tests rows against several envelopes in one matrix product.

    Each envelope comes with the features that it spans, which are some of `inputs`.
    """

    def __init__(
        self, envelopes: Sequence[tuple[Envelope, Sequence[Feature]]], inputs: Sequence[Feature]
    ) -> None:
        places = {feature: place for place, feature in enumerate(inputs)}
        whitenings, offsets = [], []
        for envelope, features in envelopes:
            own = np.array(envelope.whitening)
            whitenings.append(own.T @ np.eye(len(inputs))[[places[feature] for feature in features]])
            offsets.append(np.array(envelope.centre) @ own)
        self._whitening, self._offset = np.vstack(whitenings), np.concatenate(offsets)[:, None]
        self._members = np.eye(len(envelopes)).repeat([len(offset) for offset in offsets], axis=1)

    def squared_radii(self, features: Array) -> Array:
        """Return each case's squared radius in each envelope, which is 1 on the surface.

        `features` has a row for each input, and the result a row for each envelope. A radius means nothing
        where one of that envelope's features is missing.
        """
        # A missing feature that an envelope does not read would still spoil the product.
        whitened = self._whitening @ np.where(np.isfinite(features), features, 0.0)
        whitened -= self._offset
        squared: Array = self._members @ np.square(whitened, out=whitened)
        return squared


def flag_unlike(squared_radius: Array, findings: Findings) -> Array:
    """Flag the rows that lie outside an envelope, and return their distance, in its diameters."""
    outside = squared_radius > (1 + _EDGE_TOLERANCE) ** 2
    findings.flag_out_of_range(
        outside, None, "Taken together, these inputs are unlike any that the model was fitted on."
    )
    return np.where(outside, (np.sqrt(squared_radius) - 1) / 2, 0.0)
