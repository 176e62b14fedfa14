"""A head of a trained model, ready to serve."""

from collections.abc import Mapping

import numpy as np

from runout.core.arrays import Array, Columns, Mask, some
from runout.core.calibration import Calibration
from runout.core.estimate import Share
from runout.core.findings import Findings
from runout.core.manifest import Head, Manifest
from runout.core.model import Query
from runout.core.ranges import EnvelopeCheck, RangeCheck
from runout.core.target import feature_matrix
from runout.core.tether import Tether, tether

# How far rows lie outside a head's evidence, and what holds their bounds there.
Beyond = tuple[Array, Tether | None]


class ServedHead:
    """A head with its checks prepared, and its place in the graph's input and output."""

    def __init__(self, head: Head, manifest: Manifest, first_output: int) -> None:
        self.head, self.target, self.cuts = head, head.target, head.cuts
        self.case = tuple(head.target.when.items())
        self.inputs = [manifest.inputs.index(feature) for feature in head.target.features]
        self.last_output = first_output + head.target.width - 1
        self._outputs = slice(first_output, self.last_output + 1) if head.target.classes else first_output
        self._calibration = Calibration(head.errors) if head.errors else None
        # Heads with the same limits share one check of them.
        self.limits = repr((head.ranges, head.envelope, head.target.features))
        self._ranges = RangeCheck(head.ranges)
        self._envelope = EnvelopeCheck(head.envelope) if head.envelope else None

    def beyond(self, query: Query, matrix: Array, rows: Mask, exponents: Mapping[str, float]) -> Beyond:
        """Flag those of its rows that lie beyond its evidence, and say how far."""
        features = matrix.T.take(self.inputs, axis=0).T if self._envelope else matrix
        distance = self._distance(query.columns, features, query.findings, rows)
        if not (exponents and some(distance > 0)):
            return distance, None

        def unflagged(columns: Columns) -> Array:
            features = feature_matrix(columns, self.target.features)
            return self._distance(columns, features, Findings(len(rows)), rows)

        return distance, tether(query.columns, self.head.ranges, exponents, unflagged, distance)

    def _distance(self, columns: Columns, features: Array, findings: Findings, rows: Mask) -> Array:
        distance = self._ranges.flag(columns, findings, rows)
        if self._envelope:
            distance = np.maximum(distance, self._envelope.flag(features, findings, rows))
        return distance

    def share(self, query: Query, estimates: Array, rows: Mask, outside: Beyond) -> Share:
        """Its part of the graph's output."""
        if query.findings.trail:
            query.findings.trail.heads.append(self.head)
        if self._calibration and (beyond := query.level > self._calibration.highest_level) is not False:
            query.findings.warn(
                rows & beyond,
                "level_beyond_calibration",
                "level",
                f"The model has too few held-out cases to calibrate a level above "
                f"{self._calibration.highest_level:.3f}; these bounds are extrapolated.",
            )
        return Share(self.target, self._calibration, rows, estimates[:, self._outputs], *outside)
