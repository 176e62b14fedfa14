"""A trained model: an ONNX graph and its manifest. Loading one never runs code."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from runout.core.arrays import Array, Columns, Mask, some
from runout.core.errors import ModelError
from runout.core.estimate import Estimate, Share
from runout.core.fields import Choice
from runout.core.manifest import CARD_FILE, GRAPH_FILE, MANIFEST_FILE, PLOT_FILE, Manifest
from runout.core.model import Domain, Outputs, Query
from runout.core.runtime import Runtime
from runout.core.served_head import Beyond, ServedHead
from runout.core.target import feature_matrix
from runout.core.task import Task
from runout.core.trigger import Response, Trigger

if TYPE_CHECKING:
    from runout.core.catalog import Catalog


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
        self.name, self.version = manifest.name, manifest.version
        self.evidence, self.summary = manifest.evidence, manifest.summary
        self.domains = tuple(Domain(head.target.when, head.ranges) for head in manifest.heads)
        self.catalog: Catalog | None = None
        self._conclude = task.conclude
        self._runtime = Runtime(graph)
        starts = np.cumsum([0] + [head.target.width for head in manifest.heads]).tolist()
        self._heads = [ServedHead(head, manifest, starts[i]) for i, head in enumerate(manifest.heads)]
        self._cases = {head.case for head in self._heads}

    @classmethod
    def load(cls, task: Task, folder: Path) -> "LearnedModel":
        """Read a model's folder, and refuse it unless it is whole."""
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
            graph = (folder / GRAPH_FILE).read_bytes()
            card = (folder / CARD_FILE).read_text(encoding="utf-8")
            # Read now: training again replaces the folder while this version is still served.
            plot = (folder / PLOT_FILE).read_bytes() if (folder / PLOT_FILE).exists() else b""
        except OSError as error:
            raise ModelError(f"Cannot read {error.filename}: {error.strerror}. {_REMEDY}") from error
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
        return self._conclude(query, self)

    def estimate(self, query: Query) -> dict[str, Estimate]:
        """Run the graph once, flag the ranges, and give an estimate for each of the task's targets."""
        matrix = feature_matrix(query.columns, self.manifest.inputs)
        estimates = self._runtime(matrix)
        shares: dict[str, list[Share]] = {target.name: [] for target in self.task.targets}
        distances: dict[tuple[str, bytes], Beyond] = {}
        answered = np.zeros(len(matrix), dtype=np.bool_)
        for head, rows in self._assign(query.columns, matrix):
            if (check := (head.limits, rows.tobytes())) not in distances:
                distances[check] = head.beyond(query, matrix, rows, self.task.exponents)
                answered |= rows
            share = head.share(query, estimates, rows, distances[check])
            if trigger := head.target.trigger:
                share = self._triggered(share, head, trigger, query, matrix)
            shares.setdefault(head.target.name, []).append(share)
        query.findings.refuse(~answered, "not_covered", None, self._coverage)
        return {name: Estimate(parts, query.columns, query.level) for name, parts in shares.items()}

    def _assign(self, columns: Columns, matrix: Array) -> Iterator[tuple[ServedHead, Mask]]:
        """Each head that is the first of its column to suit some rows, with those rows."""
        chosen = {case: made for case in self._cases if some(made := self.task.chose(dict(case), columns))}
        missing = np.isnan(matrix.T)
        incomplete = set(np.flatnonzero(missing.any(axis=1)).tolist()) if some(missing) else set()
        taken: dict[str, Mask] = {}
        for head in self._heads:
            if head.case not in chosen:
                continue
            rows = chosen[head.case]
            for column in incomplete.intersection(head.inputs):
                rows = rows & ~missing[column]
            if (earlier := taken.get(head.target.name)) is not None:
                rows = rows & ~earlier
            if some(rows):
                taken[head.target.name] = rows if earlier is None else rows | earlier
                yield head, rows

    def _triggered(
        self, share: Share, head: ServedHead, trigger: Trigger, query: Query, matrix: Array
    ) -> Share:
        """An event's share, read from its response to the trigger."""
        column = head.inputs[head.target.column_of(trigger.feature)]
        response = Response(trigger, matrix, column, lambda rows: self._runtime(rows)[:, head.last_output])
        choice = self.task.fields[trigger.by]
        assert isinstance(choice, Choice)
        cuts = np.array([head.cuts.get(label, np.nan) for label in choice.labels])
        probability = response.probability()
        return replace(
            share,
            learned=np.array([1 - probability, probability]).T,
            threshold=response.threshold(cuts[query.columns[choice.name].astype(np.intp)]),
        )

    @cached_property
    def _coverage(self) -> str:
        optional = {name for name, field in self.task.fields.items() if not field.required}
        cases = [
            [f"{name} is {label}" for name, label in head.target.when.items()]
            + [f"{feature.name} is given" for feature in head.target.features if feature.name in optional]
            for head in self._heads
        ]
        where = ", or where ".join(dict.fromkeys(" and ".join(case) for case in cases if case))
        return f"The model {self.name} was not trained for this case." + (
            f" It answers where {where}." if where else ""
        )


_REMEDY = "Restore the model's folder, train it again, or remove it."
