"""Runs a trained model's graph, and reads each row's estimates from the heads that answer it."""

from collections.abc import Sequence

import numpy as np

from runout.core.arrays import Array, Indices, Mask, some
from runout.core.calibration import Calibration
from runout.core.estimate import Estimate, Odds
from runout.core.fields import Choice
from runout.core.manifest import Manifest
from runout.core.model import Query
from runout.core.routing import NO_HEAD
from runout.core.runtime import Runtime
from runout.core.target import Feature
from runout.core.task import Task
from runout.core.tether import Outside
from runout.core.trigger import Response


class ServedGraph:
    """A loaded graph, with each head's place in its output and its errors."""

    def __init__(self, task: Task, manifest: Manifest, graph: bytes, names: Sequence[str]) -> None:
        targets = [head.target for head in manifest.heads]
        self.task, self.manifest, self.run = task, manifest, Runtime(graph)
        self.places = {name: place for place, name in enumerate(names)}
        self.scales = {target.name: target for target in (*task.targets, *targets)}
        self.calibration = Calibration(*(head.errors or None for head in manifest.heads), None)
        self.first_outputs = np.cumsum([0, *(target.width for target in targets)])
        # Added to what is read, so that a row with no head gets NaN.
        self.blanks = np.array([*(0.0 for _ in targets), np.nan])


class Estimates:
    """The graph's answer to a query. It runs when first read. `heads` has a row for each measured column."""

    def __init__(
        self, graph: ServedGraph, query: Query, features: Array, heads: Indices, outside: Outside | None
    ) -> None:
        self._graph, self._query, self._features = graph, query, features
        self._heads, self._outside = heads, outside
        self._row_starts = np.arange(len(features)) * graph.first_outputs[-1]
        self._outputs: Array | None = None

    def run_with(self, other: "Estimates") -> None:
        """Share one run of the graph, which costs as much for one row as for dozens."""
        outputs = self._graph.run(np.concatenate([self._features, other._features]))
        self._outputs, other._outputs = outputs[: len(self._features)], outputs[len(self._features) :]

    def unanswered(self, name: str) -> Mask:
        """The rows that no head of that column suits."""
        rows: Mask = self._heads[self._graph.places[name]] == NO_HEAD
        return rows

    def __getitem__(self, name: str) -> Estimate:
        """An amount."""
        return self._estimate(name, self._graph.places[name])

    def together(self, *names: str) -> Estimate:
        """Amounts that are learned on one scale, a row each."""
        return self._estimate(names[0], np.array([self._graph.places[name] for name in names]))

    def rows_without(self, name: str, feature: Feature) -> Mask:
        """The rows whose head for that column does not read a feature."""
        blind = [feature not in head.target.features for head in self._graph.manifest.heads]
        return np.asarray(np.take([*blind, False], self._heads[self._graph.places[name]]))

    def odds(self, name: str) -> Odds:
        """A class."""
        heads, target = self._heads[self._graph.places[name]], self._graph.scales[name]
        odds = Odds(self._read(heads, np.arange(target.width)[:, None]).T, np.full(len(heads), np.nan))
        for index, head in enumerate(self._graph.manifest.heads):
            if head.target.trigger and some(rows := heads == index):
                probability, threshold = self._triggered(index)
                np.copyto(odds.probabilities.T, [1 - probability, probability], where=rows)
                np.copyto(odds.threshold, threshold, where=rows)
        return odds

    def _estimate(self, name: str, place: int | Indices) -> Estimate:
        graph, heads = self._graph, self._heads.take(place, axis=0)
        outside = self._outside and Outside(self._outside.parts.take(place, axis=1))
        return Estimate(self._query, graph.scales[name], graph.calibration, heads, self._read(heads), outside)

    def _read(self, heads: Indices, labels: Indices | None = None) -> Array:
        if self._outputs is None:
            self._outputs = self._graph.run(self._features)
        places = self._graph.first_outputs[heads] + self._row_starts
        values: Array = self._outputs.take(places if labels is None else places + labels, mode="clip")
        values += self._graph.blanks[heads]
        return values

    def _triggered(self, index: int) -> tuple[Array, Array]:
        """An event's probability and threshold, read from its response to the trigger."""
        graph, head = self._graph, self._graph.manifest.heads[index]
        trigger, output = head.target.trigger, graph.first_outputs[index] + head.target.width - 1
        assert trigger
        column = graph.manifest.inputs.index(head.target.features[head.target.column_of(trigger.feature)])
        response = Response(trigger, self._features, column, lambda rows: graph.run(rows)[:, output])
        choice = graph.task.fields[trigger.by]
        assert isinstance(choice, Choice)
        cuts = np.array([head.cuts.get(label, np.nan) for label in choice.labels])
        return response.probability(), response.threshold(
            cuts[self._query.columns[choice.name].astype(np.intp)]
        )
