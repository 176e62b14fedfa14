"""Holds rows against the evidence of the heads that answer them."""

from collections.abc import Mapping
from operator import attrgetter

import numpy as np

from runout.core.arrays import Array, Columns, Indices, Mask, some
from runout.core.findings import Findings
from runout.core.manifest import Head, Manifest
from runout.core.ranges import Envelopes, RangeCheck, flag_unlike
from runout.core.routing import NO_HEAD, Routing
from runout.core.target import feature_matrix
from runout.core.tether import Outside, tether


class HeadLimits:
    """Most batches lie wholly inside, so every head is screened at once before any is asked how far.

    Attributes:
        names: The inputs and derived numbers whose ranges are checked.
    """

    def __init__(self, manifest: Manifest, routing: Routing, exponents: Mapping[str, float]) -> None:
        heads = manifest.heads
        self._routing = routing
        self._heads = [_Limits(head, manifest, exponents) for head in heads]
        self.names = list(dict.fromkeys(span.name for head in heads for span in head.ranges))
        used = np.array([(routing.heads == index).any(axis=0) for index in range(len(heads))])
        # For each situation, the span that all its heads share.
        self._high = np.full((len(self.names), used.shape[1]), np.inf)
        self._low = -self._high
        for head, situations in zip(heads, used, strict=True):
            for span in head.ranges:
                low, high = self._low[self.names.index(span.name)], self._high[self.names.index(span.name)]
                np.maximum(low, span.low, out=low, where=situations)
                np.minimum(high, span.high, out=high, where=situations)
        enveloped = {index: limits.envelope for index, limits in enumerate(self._heads) if limits.envelope}
        self._envelopes = Envelopes(list(enveloped.values()), manifest.inputs) if enveloped else None
        self._enveloped = used[list(enveloped)]

    def flag(
        self, columns: Columns, features: Array, situations: Indices, findings: Findings
    ) -> Outside | None:
        """Flag the rows that lie beyond, and say how far, for each measured column. None if no row does.

        `features` has a row for each of the graph's inputs.
        """
        doubts = self._screen(columns, features, situations)
        if not (some(doubts) or findings.trail):
            return None
        heads = self._routing.heads.take(situations, axis=1)
        doubted = heads if findings.trail else heads[:, doubts.any(axis=0)]
        outside = Outside.nowhere(heads.shape)
        known: dict[tuple[int, bytes], Outside | None] = {}
        for index, (limits, count) in enumerate(
            zip(self._heads, np.bincount(doubted[doubted != NO_HEAD]).tolist(), strict=False)
        ):
            if count:
                column = self._routing.names.index(limits.head.target.name)
                rows = heads[column] == index
                if (check := (limits.key, rows.tobytes())) not in known:
                    known[check] = limits.flag(columns, features, findings, rows)
                if own := known[check]:
                    np.copyto(outside.parts[:, column], own.parts, where=rows)
                if findings.trail:
                    findings.trail.heads.append(limits.head)
        return outside

    def _screen(self, columns: Columns, features: Array, situations: Indices) -> Mask:
        """A row for each range and envelope, true wherever a case may lie beyond it."""
        values = np.array([columns[name] for name in self.names]).reshape(-1, len(situations))
        doubts = (values < self._low.take(situations, axis=1)) | (
            values > self._high.take(situations, axis=1)
        )
        if not self._envelopes:
            return doubts
        unlike = (self._envelopes.squared_radii(features) > 1) & self._enveloped.take(situations, axis=1)
        return np.concatenate([doubts, unlike])


_evidence = attrgetter("ranges", "envelope", "target.features")


class _Limits:
    """One head's. Heads with the same `key` share one check."""

    def __init__(self, head: Head, manifest: Manifest, exponents: Mapping[str, float]) -> None:
        self.head, self._exponents, self._inputs = head, exponents, manifest.inputs
        self.key = next(i for i, other in enumerate(manifest.heads) if _evidence(other) == _evidence(head))
        self.envelope = (head.envelope, head.target.features) if head.envelope else None
        self._ranges = RangeCheck(head.ranges)
        self._envelope = Envelopes([self.envelope], manifest.inputs) if self.envelope else None

    def flag(self, columns: Columns, features: Array, findings: Findings, rows: Mask) -> Outside | None:
        distance = self._distance(columns, features, findings, rows)
        if not some(distance > 0):
            return None

        def unflagged(moved: Columns) -> Array:
            own = feature_matrix(moved, self._inputs).T if self._envelope else features
            return self._distance(moved, own, Findings(len(rows)), rows)

        return tether(columns, self.head.ranges, self._exponents, unflagged, distance)

    def _distance(self, columns: Columns, features: Array, findings: Findings, rows: Mask) -> Array:
        distance = self._ranges.flag(columns, findings, rows)
        if self._envelope:
            distance = np.maximum(
                distance, flag_unlike(self._envelope.squared_radii(features)[0], findings, rows)
            )
        return distance
