"""Gathers fitted heads into a model, and writes its folder."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from pydantic import JsonValue

from runout.core.learned import LearnedModel
from runout.core.manifest import CARD_FILE, GRAPH_FILE, MANIFEST_FILE, PLOT_FILE, Comparison, Manifest
from runout.core.model import Evidence
from runout.core.target import Feature
from runout.core.task import Task
from runout.learn.card import write_card
from runout.learn.export import Part, export
from runout.learn.fitting import SEED, ExportableHead, FittedHead
from runout.learn.plots import main_plot

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "skl2onnx", "onnx", "onnxruntime")


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A model before it is written. `notes` are what a user must know; `credits` name its data.

    `stated` heads were given, not learned, so they have no held-out scores to show. With `by_case`, the
    graph reads the choices too, and computes a head only for its own rows: faster where heads are costly.
    """

    task: Task
    name: str
    evidence: Evidence
    summary: str
    heads: Sequence[FittedHead]
    stated: Sequence[ExportableHead] = ()
    notes: Sequence[str]
    credits: Sequence[str]
    overall: Sequence[Comparison] = ()
    facts: dict[str, JsonValue] = field(default_factory=dict)
    by_case: bool = False
    seed: int = SEED

    def model(self) -> LearnedModel:
        """The model as it would answer, with nothing written."""
        manifest, graph = self._exported()
        return LearnedModel(self.task, manifest, graph, write_card(manifest))

    def write(self, folder: Path) -> LearnedModel:
        """Export the model into a folder, and load it back as the service would."""
        manifest, graph = self._exported()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / GRAPH_FILE).write_bytes(graph)
        (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        (folder / CARD_FILE).write_text(write_card(manifest), encoding="utf-8")
        if self.heads:
            (folder / PLOT_FILE).write_text(main_plot(self.heads), encoding="utf-8")
        return LearnedModel.load(self.task, folder)

    def _exported(self) -> tuple[Manifest, bytes]:
        heads = [*self.heads, *self.stated]
        inputs = tuple(dict.fromkeys(feature for fitted in heads for feature in fitted.head.target.features))
        choices = dict.fromkeys(name for fitted in heads for name in fitted.head.target.when if self.by_case)
        places = {name: place for place, name in enumerate(choices, len(inputs))}
        inputs += tuple(Feature(name, log=False) for name in choices)
        parts = []
        for fitted in heads:
            target = fitted.head.target
            columns = [inputs.index(feature) for feature in target.features]
            when = {places[name]: fitted.data.columns[name][0] for name in target.when if name in places}
            parts.append(
                Part(fitted.estimator, columns, fitted.data.features(target), len(target.classes), when)
            )
        graph = export(parts)
        manifest = Manifest(
            task=self.task.name,
            name=self.name,
            version="",
            evidence=self.evidence,
            summary=self.summary,
            sha256=hashlib.sha256(graph).hexdigest(),
            inputs=inputs,
            heads=[fitted.head for fitted in heads],
            overall=list(self.overall),
            facts=self.facts,
            notes=list(self.notes),
            credits=list(self.credits),
            seed=self.seed,
            libraries={library: version(library) for library in _LIBRARIES},
        )
        # The version changes exactly when something that shapes an answer does.
        decisive = manifest.model_dump_json(include={"sha256", "inputs", "heads", "facts"})
        manifest = manifest.model_copy(update={"version": hashlib.sha256(decisive.encode()).hexdigest()[:12]})
        return manifest, graph


@dataclass(frozen=True)
class Recipe:
    """How a bundled model is made from the data folder."""

    task: Task
    name: str
    train: Callable[[Path], Trained]
