"""A trained model (an ONNX graph and its manifest) and its estimates. Loading one runs no code."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from runout.core.errors import ModelError
from runout.core.fields import Array, Choice, Indices, Mask, some
from runout.core.learned.applicability import NO_HEAD, Applicability, Routing
from runout.core.learned.intervals import Calibration, Estimate, Extrapolation, Odds
from runout.core.learned.manifest import CARD_FILE, GRAPH_FILE, MANIFEST_FILE, PLOT_FILE, Manifest
from runout.core.learned.runtime import Runtime
from runout.core.model import Domain, OtherTasks, Outputs, Query
from runout.core.target import Feature, Response, feature_matrix
from runout.core.task import Task

MODEL_FILES = (MANIFEST_FILE, GRAPH_FILE, CARD_FILE, PLOT_FILE)
_REMEDY = "Restore the model's folder, train it again, or remove it."


def read_model_files(folder: Path) -> dict[str, bytes]:
    """Return the files of a model's folder by name. Raise `ModelError` if any but the plot is absent."""
    try:
        names = (name for name in MODEL_FILES if name != PLOT_FILE or (folder / name).exists())
        return {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise ModelError(f"Cannot read {error.filename or folder}: {error.strerror}. {_REMEDY}") from error


class ServedGraph:
    """A loaded graph, with each head's place in its output and its errors."""

    def __init__(self, task: Task, manifest: Manifest, graph: bytes, names: Sequence[str]) -> None:
        targets = [head.target for head in manifest.heads]
        self.task, self.manifest, self.run = task, manifest, Runtime(graph)
        self.places = {name: place for place, name in enumerate(names)}
        self.scales = {target.name: target for target in (*task.targets, *targets)}
        self.calibration = Calibration(*(head.errors or None for head in manifest.heads), None)
        self.held_out_groups = np.array([*(head.validation.groups for head in manifest.heads), np.inf])
        self.first_outputs = np.cumsum([0, *(target.width for target in targets)])
        self.width = int(self.first_outputs[-1])
        # Added to what is read, so that a row with no head gets NaN.
        self.blanks = np.array([*(0.0 for _ in targets), np.nan])


class Estimates:
    """The graph's outputs for a query. The graph runs when they are first read.

    `heads` has a row for each measured column, with the head that answers each case.
    """

    def __init__(
        self, graph: ServedGraph, query: Query, features: Array, heads: Indices, outside: Extrapolation | None
    ) -> None:
        self._graph, self._query, self._features = graph, query, features
        self._heads, self._outside = heads, outside
        self._row_starts = np.arange(0, len(features) * graph.width, graph.width)
        self._outputs: Array | None = None

    def run_with(self, other: "Estimates") -> None:
        """Share one run of the graph, which costs as much for one row as for dozens."""
        outputs = self._graph.run(np.concatenate([self._features, other._features]))
        self._outputs, other._outputs = outputs[: len(self._features)], outputs[len(self._features) :]

    def unanswered(self, name: str) -> Mask:
        """Return a mask of the rows that no head of that column suits."""
        rows: Mask = self._heads[self._graph.places[name]] == NO_HEAD
        return rows

    def __getitem__(self, name: str) -> Estimate:
        """Return the estimate of a measured amount."""
        return self._estimate(name, self._graph.places[name])

    def together(self, *names: str) -> Estimate:
        """Return one estimate, with a row for each of several amounts that are learned on one scale."""
        return self._estimate(names[0], np.array([self._graph.places[name] for name in names]))

    def fewest_groups(self, several: Estimate) -> Array:
        """Return, for each case, the fewest held-out groups behind any amount of a joint estimate."""
        return np.asarray(np.minimum.reduce(self._graph.held_out_groups[several.heads]))

    def rows_without(self, name: str, feature: Feature) -> Mask:
        """Return a mask of the rows whose head for that column does not read a feature."""
        blind = [feature not in head.target.features for head in self._graph.manifest.heads]
        return np.asarray(np.take([*blind, False], self._heads[self._graph.places[name]]))

    def odds(self, name: str) -> Odds:
        """Return the probabilities of a class's labels and, for a triggered event, its warning threshold."""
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
        outside = self._outside and self._outside.take(place)
        return Estimate(self._query, graph.scales[name], graph.calibration, heads, self._read(heads), outside)

    def _read(self, heads: Indices, labels: Indices | None = None) -> Array:
        if self._outputs is None:
            self._outputs = self._graph.run(self._features)
        places = self._graph.first_outputs[heads] + self._row_starts
        values: Array = self._outputs.take(places if labels is None else places + labels, mode="clip")
        values += self._graph.blanks[heads]
        return values

    def _triggered(self, index: int) -> tuple[Array, Array]:
        """Return an event's probability and threshold, from its response to the trigger."""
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


class LearnedModel:
    """Answers a task from a graph, through the task's own `conclude`."""

    def __init__(
        self,
        task: Task,
        manifest: Manifest,
        graph: bytes,
        card: str,
        folder: Path | None = None,
        plot: bytes = b"",
    ) -> None:
        if task.conclude is None:
            raise ModelError(f"The task {task.name} takes no trained models.")
        self.task, self.manifest, self.card, self.folder, self.plot = task, manifest, card, folder, plot
        self.name, self.version = manifest.name, task.version_of(manifest.version)
        self.evidence, self.summary = manifest.evidence, manifest.summary
        self.domains = tuple(Domain(head.target.when, head.ranges) for head in manifest.heads)
        self.catalog: OtherTasks | None = None
        self._conclude = task.conclude
        self._routing = Routing(task, manifest)
        self._graph = ServedGraph(task, manifest, graph, self._routing.names)
        self._applicability = Applicability(manifest, self._routing, task.exponents)
        choices = (name for head in manifest.heads for name in head.target.when)
        # The columns that `estimate` needs.
        self.reads = {*choices, *(feature.name for feature in manifest.inputs), *self._applicability.names}
        self._uncovered = (self._routing.heads == NO_HEAD).all(axis=0)
        self._surely_calibrated = float(self._graph.calibration.highest_level.min())

    @classmethod
    def load(cls, task: Task, folder: Path) -> "LearnedModel":
        """Read a model's folder. Raise `ModelError` if it is incomplete, damaged or misplaced."""
        return cls.from_files(task, folder, read_model_files(folder))

    @classmethod
    def from_files(cls, task: Task, folder: Path, files: Mapping[str, bytes]) -> "LearnedModel":
        """Make a model from the files that were read from its folder, with the checks of `load`."""
        graph, plot = files[GRAPH_FILE], files.get(PLOT_FILE, b"")
        card = files[CARD_FILE].decode(errors="replace").replace("\r\n", "\n")
        try:
            manifest = Manifest.model_validate_json(files[MANIFEST_FILE])
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "the file"
            raise ModelError(
                f"{folder / MANIFEST_FILE} is not valid at {place}: {fault['msg']}. {_REMEDY}"
            ) from error
        if hashlib.sha256(graph).hexdigest() != manifest.sha256:
            raise ModelError(
                f"{folder / GRAPH_FILE} does not match the hash in its manifest: "
                f"the file was changed or damaged. {_REMEDY}"
            )
        if (manifest.task, manifest.name) != (task.name, folder.name):
            raise ModelError(
                f"{folder} holds a model that belongs in {manifest.task}/{manifest.name}. Move it there."
            )
        return cls(task, manifest, graph, card, folder, plot)

    def answer(self, query: Query, /) -> Outputs:
        """Return the task's outputs for the query's rows."""
        return self._conclude(query, self)

    def estimate(self, query: Query) -> Estimates:
        """Route each row to its heads, flag those out of range, and refuse those that no head suits."""
        columns, findings = query.columns, query.findings
        features = feature_matrix(columns, self.manifest.inputs)
        situations = self._routing.situations(columns, np.isnan(features.T))
        outside = self._applicability.flag(columns, features.T, situations, findings)
        heads = self._routing.heads.take(situations, axis=1)
        if (query.level > self._surely_calibrated) is not False:
            self._warn_beyond_calibration(query, heads)
        findings.refuse(self._uncovered[situations], "not_covered", None, self._not_covered_message)
        return Estimates(self._graph, query, features, heads, outside)

    def _warn_beyond_calibration(self, query: Query, heads: Indices) -> None:
        for head, highest in enumerate(self._graph.calibration.highest_level.tolist()):
            if (beyond := query.level > highest) is not False:
                query.findings.warn(
                    (heads == head).any(axis=0) & beyond,
                    "level_beyond_calibration",
                    "level",
                    f"The model has too few held-out cases to calibrate a level above {highest:.3f}; "
                    "these bounds are extrapolated.",
                )

    @cached_property
    def _not_covered_message(self) -> str:
        optional = {name for name, field in self.task.fields.items() if not field.required}
        cases = [
            [f"{name} is {label}" for name, label in head.target.when.items()]
            + [f"{feature.name} is given" for feature in head.target.features if feature.name in optional]
            for head in self.manifest.heads
        ]
        where = ", or where ".join(dict.fromkeys(" and ".join(case) for case in cases if case))
        return f"The model {self.name} was not trained for this case." + (
            f" It answers where {where}." if where else ""
        )
