"""Finds the head that answers each row, and checks the row against that head's evidence."""

from collections.abc import Mapping
from itertools import product
from operator import attrgetter

import numpy as np

from runout.core.fields import Array, Choice, Columns, Indices, Mask, some
from runout.core.findings import Findings
from runout.core.learned.intervals import Extrapolation, limit_widening
from runout.core.learned.manifest import Head, Manifest
from runout.core.ranges import Envelopes, RangeCheck, flag_unlike
from runout.core.target import feature_matrix
from runout.core.task import Task

# The head of a row that none suits. As an index it is the last, so a table by head ends with its entry.
NO_HEAD = -1


class Routing:
    """Picks each row's heads from its situation: the choices that it made, and the features that it lacks.

    Whatever depends only on the situation is worked out once, so a batch costs the same few array
    operations however many heads its rows need.

    Attributes:
        names: The measured columns.
        heads: For each of those and each situation, the first head that suits it.
    """

    def __init__(self, task: Task, manifest: Manifest) -> None:
        targets = [head.target for head in manifest.heads]
        self.names = list(dict.fromkeys(target.name for target in (*task.targets, *targets)))
        asked = {name for target in targets for name in target.when}
        choices = [field for field in task.inputs if isinstance(field, Choice) and field.name in asked]
        # Features that the same heads read make one group.
        read = [set(target.features) for target in targets]
        readers = [tuple(feature in own for own in read) for feature in manifest.inputs]
        groups = list(dict.fromkeys(readers))
        self._members = np.array([[own == group for own in readers] for group in groups])

        # A situation's digits: a label for each choice, or none, and whether each group is incomplete.
        digits = [(*choice.labels, None) for choice in choices] + [(False, True)] * len(groups)
        places = np.cumprod([1, *map(len, reversed(digits))])[-2::-1].astype(np.float64)
        self._choices = [(c.name, len(c.labels), places[i]) for i, c in enumerate(choices)]
        self._group_places = places[len(choices) :]

        def first_heads(situation: tuple[object, ...]) -> list[int]:
            chosen = {(choice.name, label) for choice, label in zip(choices, situation, strict=False)}
            lacking = [group for group, gap in zip(groups, situation[len(choices) :], strict=True) if gap]
            first = {
                target.name: head
                for head, target in reversed(list(enumerate(targets)))
                if chosen.issuperset(target.when.items()) and not any(group[head] for group in lacking)
            }
            return [first.get(name, NO_HEAD) for name in self.names]

        self.heads: Indices = np.array([first_heads(situation) for situation in product(*digits)]).T.copy()

    def situations(self, columns: Columns, missing: Mask) -> Indices:
        """Return the number of each row's situation. `missing` has a row for each of the graph's inputs."""
        number = (
            self._group_places @ (self._members @ missing) if some(missing) else np.zeros(missing.shape[1])
        )
        for name, unchosen, place in self._choices:
            number += np.fmin(columns[name], unchosen) * place
        return number.astype(np.intp)


class Applicability:
    """Checks rows against the ranges and envelopes of the heads that answer them.

    Most batches lie wholly inside, so all heads are screened at once before any distance is measured.

    Attributes:
        names: The inputs and derived numbers whose ranges are checked.
    """

    def __init__(self, manifest: Manifest, routing: Routing, exponents: Mapping[str, float]) -> None:
        heads = manifest.heads
        self._routing = routing
        self._heads = [_HeadCheck(head, manifest, exponents) for head in heads]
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
    ) -> Extrapolation | None:
        """Flag the rows that lie outside, and return how far for each measured column, or None if none does.

        `features` has a row for each of the graph's inputs.
        """
        suspect = self._screen(columns, features, situations)
        if not (some(suspect) or findings.diagnostics):
            return None
        heads = self._routing.heads.take(situations, axis=1)
        to_check = heads if findings.diagnostics else np.where(suspect.any(axis=0), heads, NO_HEAD)
        outside = Extrapolation.zeros(heads.shape)
        known: dict[tuple[int, bytes], Extrapolation | None] = {}
        for index in np.bincount(to_check[to_check != NO_HEAD]).nonzero()[0].tolist():
            limits = self._heads[index]
            column = self._routing.names.index(limits.head.target.name)
            [rows] = (to_check[column] == index).nonzero()
            if (check := (limits.key, rows.tobytes())) not in known:
                known[check] = limits.flag(columns, findings, rows)
            if own := known[check]:
                outside.put(column, rows, own)
            if findings.diagnostics:
                findings.diagnostics.heads.append(limits.head)
        return outside

    def _screen(self, columns: Columns, features: Array, situations: Indices) -> Mask:
        """Return a mask with a row for each range and envelope, true where a case may lie beyond it."""
        values = np.array([columns[name] for name in self.names]).reshape(-1, len(situations))
        suspect = (values < self._low.take(situations, axis=1)) | (
            values > self._high.take(situations, axis=1)
        )
        if not (self._envelopes and some(enveloped := self._enveloped.take(situations, axis=1))):
            return suspect
        return np.concatenate([suspect, (self._envelopes.squared_radii(features) > 1) & enveloped])


_evidence = attrgetter("ranges", "envelope", "target.features")


class _HeadCheck:
    """The range and envelope check of one head. Heads with the same `key` have the same evidence."""

    def __init__(self, head: Head, manifest: Manifest, exponents: Mapping[str, float]) -> None:
        self.head, self._exponents, features = head, exponents, head.target.features
        self.key = next(i for i, other in enumerate(manifest.heads) if _evidence(other) == _evidence(head))
        self.envelope = (head.envelope, features) if head.envelope else None
        self._reads = {span.name for span in head.ranges} | {feature.name for feature in features}
        self._ranges = RangeCheck(head.ranges)
        self._envelope = Envelopes([self.envelope], features) if self.envelope else None

    def flag(self, columns: Columns, findings: Findings, rows: Indices) -> Extrapolation | None:
        """Flag those of `rows` that lie outside. Return the extrapolation of `rows`, or None if none does."""
        own, found = {name: columns[name][rows] for name in self._reads}, findings.take(rows)
        distance = self._distance(own, found)
        findings.merge(found, rows)
        if not some(distance > 0):
            return None

        def unflagged(moved: Columns) -> Array:
            return self._distance(moved, Findings(len(rows)))

        return limit_widening(own, self.head.ranges, self._exponents, unflagged, distance)

    def _distance(self, columns: Columns, findings: Findings) -> Array:
        distance = self._ranges.flag(columns, findings)
        if self._envelope:
            radii = self._envelope.squared_radii(feature_matrix(columns, self.head.target.features).T)
            distance = np.maximum(distance, flag_unlike(radii[0], findings))
        return distance
