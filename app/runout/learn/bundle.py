"""Gathers fitted heads into a model, writes its folder, and installs that folder whole or not at all."""

import hashlib
import itertools
import json
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from pydantic import JsonValue

from runout.core.errors import InvalidInputError
from runout.core.learned.manifest import (
    CARD_FILE,
    EARLIER_VERSIONS,
    GRAPH_FILE,
    MANIFEST_FILE,
    MODEL_NAME_PATTERN,
    PLOT_FILE,
    Comparison,
    Manifest,
)
from runout.core.learned.model import LearnedModel
from runout.core.model import Evidence
from runout.core.target import Feature
from runout.core.task import Task
from runout.learn.fitting import SEED, ExportableHead, FittedHead
from runout.learn.onnx import Part, export
from runout.learn.report.card import write_card
from runout.learn.report.plots import main_plot

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "skl2onnx", "onnx", "onnxruntime")


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A model before it is written. `notes` are what a user must know; `credits` name its data.

    `stated` heads were given, not learned, so they have no held-out scores to show. With `by_case`, the
    graph reads the choices too, and computes a head only for its own rows: faster where heads are costly.
    `plotted_as` titles the plot of a target whose measurements were published as ratios, without its unit.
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
    plotted_as: Mapping[str, str] = field(default_factory=dict)
    seed: int = SEED

    def model(self) -> LearnedModel:
        """Return the model as it would be served, without writing anything."""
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
            (folder / PLOT_FILE).write_text(main_plot(self.heads, self.plotted_as), encoding="utf-8")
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
    """How a bundled model is made. `train` is given the folder of training data."""

    task: Task
    name: str
    train: Callable[[Path], Trained]


@dataclass
class ModelFolder:
    """The places of a model being installed: written in `draft`, then moved to `folder`.

    `retired` is where the version that it replaced was kept, if there was one.
    """

    draft: Path
    folder: Path
    retired: Path | None = None


@contextmanager
def install_model(models_dir: Path, task: str, name: str, reserved: Collection[str]) -> Iterator[ModelFolder]:
    """Yield a draft folder, and publish it on success, keeping any version that it replaces.

    A bad name or a folder that cannot be written fails on entry, before the work of training.
    """
    if not re.fullmatch(MODEL_NAME_PATTERN, name):
        raise InvalidInputError(
            f'"{name}" cannot name a model. Use up to 64 lower-case letters, digits, "-" and "_", '
            "starting with a letter or a digit."
        )
    if name in reserved:
        raise InvalidInputError(f'"{name}" is a model that comes with {task}. Choose another name.')
    home = models_dir / task
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".training-", dir=home) as scratch:
        slot = ModelFolder(Path(scratch) / name, home / name)
        yield slot
        with FileLock(home / ".lock"):
            _publish(slot)


def _publish(slot: ModelFolder) -> None:
    if slot.folder.exists():
        slot.retired = slot.folder.rename(_archive_folder(slot.folder))
    try:
        slot.draft.rename(slot.folder)
    except BaseException:
        if slot.retired:
            slot.retired.rename(slot.folder)
        raise


def _archive_folder(folder: Path) -> Path:
    """Return an unused folder named for the model's version, which the records of its answers quote."""
    try:
        version = re.sub(r"\W", "", json.loads((folder / MANIFEST_FILE).read_bytes())["version"])
    except (OSError, ValueError, LookupError, TypeError):
        version = "damaged"
    archive = folder.parent / EARLIER_VERSIONS / folder.name
    archive.mkdir(parents=True, exist_ok=True)
    places = (archive / (f"{version}-{copy}" if copy > 1 else version) for copy in itertools.count(1))
    return next(place for place in places if not place.exists())
