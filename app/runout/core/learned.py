"""A trained model: an ONNX graph and its manifest. Loading one never runs code."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from runout.core.arrays import Indices
from runout.core.errors import ModelError
from runout.core.head_limits import HeadLimits
from runout.core.inference import Estimates, ServedGraph
from runout.core.manifest import CARD_FILE, GRAPH_FILE, MANIFEST_FILE, PLOT_FILE, Manifest
from runout.core.model import Domain, Outputs, Query
from runout.core.routing import NO_HEAD, Routing
from runout.core.target import feature_matrix
from runout.core.task import Task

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
        self.name, self.version = manifest.name, task.version_of(manifest.version)
        self.evidence, self.summary = manifest.evidence, manifest.summary
        self.domains = tuple(Domain(head.target.when, head.ranges) for head in manifest.heads)
        self.catalog: Catalog | None = None
        self._conclude = task.conclude
        self._routing = Routing(task, manifest)
        self._graph = ServedGraph(task, manifest, graph, self._routing.names)
        self._limits = HeadLimits(manifest, self._routing, task.exponents)
        choices = (name for head in manifest.heads for name in head.target.when)
        # The columns that `estimate` needs.
        self.reads = {*choices, *(feature.name for feature in manifest.inputs), *self._limits.names}
        self._uncovered = (self._routing.heads == NO_HEAD).all(axis=0)
        self._surely_calibrated = float(self._graph.calibration.highest_level.min())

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

    def estimate(self, query: Query) -> Estimates:
        """Run the graph once and flag the ranges."""
        columns, findings = query.columns, query.findings
        features = feature_matrix(columns, self.manifest.inputs)
        situations = self._routing.situations(columns, np.isnan(features.T))
        outside = self._limits.flag(columns, features.T, situations, findings)
        heads = self._routing.heads.take(situations, axis=1)
        if (query.level > self._surely_calibrated) is not False:
            self._warn_beyond_calibration(query, heads)
        findings.refuse(self._uncovered[situations], "not_covered", None, self._coverage)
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
    def _coverage(self) -> str:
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


_REMEDY = "Restore the model's folder, train it again, or remove it."
