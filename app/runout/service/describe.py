"""Describes tasks, models and single answers as plain data, from which clients build forms and pages."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from runout.core.catalog import Catalog
from runout.core.errors import NotFoundError
from runout.core.fields import LATITUDE, LONGITUDE, Input, Output
from runout.core.findings import Diagnostics, Findings
from runout.core.learned.manifest import Head, Validation
from runout.core.learned.model import LearnedModel
from runout.core.measures import predicting_outputs, served_output
from runout.core.model import Domain, Evidence, Model
from runout.core.scoring import score
from runout.core.signals import FeatureExtractor
from runout.core.target import Target
from runout.core.task import FromTerrain, Profile, Task, Value
from runout.hazards import hazard_titles
from runout.seismic.options import options_of
from runout.service.skill import measured_targets
from runout.terrain.options import files_of

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

# Each input that is traced costs one more prediction on the event loop.
_MOST_TRACED_INPUTS = 24


class InputDescription(BaseModel):
    """A number has a unit and limits; a choice has labels."""

    name: str
    meaning: str
    required: bool
    example: float | str | None
    limits: str
    unit: str | None = None
    minimum: float | None = None
    minimum_allowed: bool | None = None
    maximum: float | None = None
    labels: tuple[str, ...] | None = None


class OutputDescription(BaseModel):
    """A number has a unit; a class has labels."""

    name: str
    meaning: str
    optional: bool
    interval: bool = Field(False, description="Whether `<name>_low` and `<name>_high` come with it.")
    is_probability: bool = Field(False, description="Whether it is a probability, from 0 to 1.")
    unit: str | None = None
    labels: tuple[str, ...] | None = None
    probabilities: tuple[str, ...] = Field(
        (), description="The outputs that hold the probability of each of `labels`, in order, if any do."
    )
    sentences: tuple[str, ...] = Field(
        (), description="Each of `labels` in words. `{name}` stands for that input's or output's value."
    )


class TargetValidation(Validation):
    """A learned output's scores on held-out groups."""

    output: str
    when: dict[str, str]

    @classmethod
    def of(cls, head: Head) -> "TargetValidation":
        """Return the validation of one head, with the output and the choices that it answers."""
        return cls(output=head.target.name, when=head.target.when, **vars(head.validation))


class ModelDescription(BaseModel):
    name: str
    version: str
    evidence: Evidence
    evidence_meaning: str
    summary: str
    domains: tuple[Domain, ...]
    validation: list[TargetValidation]
    card: str | None = Field(description="In Markdown.")


class WaveformsDescription(BaseModel):
    """What a request with a seismic record may set, and what it gets beside the task's outputs."""

    options: list[InputDescription]
    extras: list[OutputDescription]


class TerrainDescription(BaseModel):
    """What `/v1/terrain` takes for a task, and what it works out."""

    files: tuple[str, ...] = Field(description="The files of its form.")
    inputs: tuple[str, ...] = Field(description="The inputs that terrain can give.")
    max_cell_m: float | None = Field(description="A coarser terrain model is refused.")


class MeasuredDescription(BaseModel):
    """A column of `/v1/observations`, and the outputs that it is compared with."""

    name: str
    labels: tuple[str, ...] | None = Field(description="Null for an amount, which is in its output's unit.")
    output: str = Field(description="The output that predicts it or, for an event, warns of it.")
    probability: str | None = Field(description="For an event, the output that gives its probability.")


class ProfileDescription(BaseModel):
    """What is given and said once, and what at each point of the ground."""

    summary: str
    inputs: list[InputDescription]
    outputs: list[OutputDescription]
    headline: tuple[str, ...]
    verdict: str | None
    stop: str = Field(description="The output that gives the distance at which the motion ends.")
    example: dict[str, float | str | None]
    place: list[InputDescription] = Field(description="What places a point: its distance and elevation.")
    point_outputs: list[OutputDescription]
    example_points: tuple[tuple[float, float], ...]


class TaskDescription(BaseModel):
    name: str
    title: str
    summary: str
    hazard: str = Field(description="The title of the group that it belongs to.")
    laboratory: bool = Field(description="Whether it describes an experiment, and not a site in the field.")
    inputs: list[InputDescription]
    outputs: list[OutputDescription]
    headline: tuple[str, ...] = Field(
        description="The amount that it is asked for: the first that is not null."
    )
    verdict: str | None = Field(
        description="The class to act on. Its labels run from the mildest to the worst."
    )
    example: dict[str, float | str | None]
    default_model: str | None = Field(description="Null if a model must be named.")
    models: list[ModelDescription]
    delegate: str | None = Field(description="The task whose models, and their cards, it answers through.")
    position: list[InputDescription] = Field(description="The optional inputs that place a site on the map.")
    trainable: bool = Field(description="Whether `runout train` can make a model for it.")
    waveforms: WaveformsDescription | None = Field(description="Null unless /v1/waveforms can ask it.")
    profile: ProfileDescription | None = Field(description="Null unless /v1/profile can ask it.")
    terrain: TerrainDescription | None = Field(description="Null unless /v1/terrain can ask it.")
    measured: list[MeasuredDescription] = Field(description="What can be observed, to score its models on.")


def describe(catalog: Catalog, task: Task, *, with_cards: bool) -> TaskDescription:
    """Describe a task and its models, with the default model first."""
    default = catalog.default_name(task)
    models = sorted(catalog.models(task).values(), key=lambda model: model.name != default)
    return TaskDescription(
        name=task.name,
        title=task.title,
        summary=task.summary,
        hazard=hazard_titles().get(task.name, task.title),
        laboratory=task.laboratory,
        inputs=_inputs(task.inputs),
        outputs=_outputs(task.outputs),
        headline=task.headline,
        verdict=task.verdict,
        example=task.example,
        default_model=default,
        models=[_model(model, with_cards) for model in models],
        delegate=task.delegation.delegate if task.delegation else None,
        position=_inputs((LATITUDE, LONGITUDE)),
        trainable=bool(task.targets),
        waveforms=_waveforms(task.extractor) if task.extractor else None,
        profile=_profile(task.profile) if task.profile else None,
        terrain=_terrain(task) if files_of(task) else None,
        measured=[_measured(task, target) for target in measured_targets(task)],
    )


def _measured(task: Task, target: Target) -> MeasuredDescription:
    return MeasuredDescription(
        name=target.name,
        labels=target.classes or None,
        output=served_output(task, target) or target.name,
        probability=predicting_outputs(task, target)[0] if target.trigger else None,
    )


def _waveforms(extractor: FeatureExtractor) -> WaveformsDescription:
    return WaveformsDescription(
        options=_inputs(options_of(extractor).values()), extras=_outputs(extractor.extras)
    )


def _terrain(task: Task) -> TerrainDescription:
    terrain = task.terrain or FromTerrain(())
    limit = terrain.max_cell_m if terrain.max_cell_m < float("inf") else None
    return TerrainDescription(files=files_of(task), inputs=terrain.inputs, max_cell_m=limit)


def _profile(profile: Profile) -> ProfileDescription:
    return ProfileDescription(
        summary=profile.whole.summary,
        inputs=_inputs(profile.whole.inputs),
        outputs=_outputs(profile.whole.outputs),
        headline=profile.whole.headline,
        verdict=profile.whole.verdict,
        stop=profile.stop,
        example=profile.whole.example,
        place=_inputs(profile.points.inputs),
        point_outputs=_outputs(profile.points.outputs),
        example_points=profile.example,
    )


def _inputs(fields: Iterable[Input]) -> list[InputDescription]:
    return [InputDescription.model_validate(field, from_attributes=True) for field in fields]


def _outputs(outputs: Iterable[Output]) -> list[OutputDescription]:
    return [OutputDescription.model_validate(output, from_attributes=True) for output in outputs]


def _model(model: Model, with_card: bool) -> ModelDescription:
    heads = model.manifest.heads if isinstance(model, LearnedModel) else []
    return ModelDescription(
        name=model.name,
        version=model.version,
        evidence=model.evidence,
        evidence_meaning=model.evidence.meaning,
        summary=model.summary,
        domains=model.domains,
        validation=[TargetValidation.of(head) for head in heads],
        card=model.card if with_card else None,
    )


class CheckedRange(BaseModel):
    """An input or a derived number, beside the span in which the model has evidence."""

    name: str
    value: float | None
    low: float | None
    high: float | None = Field(description="Null if there is no upper limit.")
    log: bool = Field(description="Whether distances beyond it are factors.")
    inside: bool
    inputs: list[str] = Field([], description="For a derived number outside its range, those that move it.")


class Explanation(BaseModel):
    ranges: list[CheckedRange]
    validation: list[TargetValidation] = Field(description="Of the learned parts that answered this case.")


def explain(task: Task, model: Model, inputs: Mapping[str, Value]) -> Explanation:
    """Return where one case lies in its model's ranges, and how the heads that answered it were validated.

    The case is scored again, alone, so that predictions which do not ask pay nothing for it.
    """
    diagnostics = _diagnose(task, model, inputs)
    sources = _sources_of_flagged(task, model, inputs, diagnostics)
    return Explanation(
        ranges=[
            CheckedRange(**reading._asdict(), inputs=sources.get(reading.name, []))
            for reading in dict.fromkeys(diagnostics.ranges)
            if not math.isnan(reading.value)
        ],
        validation=[TargetValidation.of(head) for head in diagnostics.heads],
    )


def _diagnose(task: Task, model: Model, inputs: Mapping[str, Value]) -> Diagnostics:
    diagnostics = Diagnostics()
    score(task, model, task.columns_of(inputs), findings=Findings(1, diagnostics))
    return diagnostics


def _sources_of_flagged(
    task: Task, model: Model, inputs: Mapping[str, Value], diagnostics: Diagnostics
) -> dict[str, list[str]]:
    """Return the inputs behind each derived number that is out of range, found by changing each a little."""
    flagged = {reading.name for reading in diagnostics.ranges if not reading.inside} - task.fields.keys()
    sources: dict[str, list[str]] = {name: [] for name in flagged}
    if not flagged or len(task.inputs) > _MOST_TRACED_INPUTS:
        return sources
    before = {reading.name: reading.value for reading in diagnostics.ranges}
    for field in task.inputs:
        if isinstance(value := inputs.get(field.name), int | float):
            changed = _diagnose(task, model, {**inputs, field.name: value * 0.999})
            after = {reading.name: reading.value for reading in changed.ranges}
            for name in flagged & after.keys():
                if not math.isclose(after[name], before[name], rel_tol=1e-6):
                    sources[name].append(field.name)
    return sources


class Element(BaseModel):
    """`target` is a link's address, or a picture's file."""

    tag: str
    children: list["Element | str"]
    target: str | None = None


def card_tree(model: Model) -> list[Element | str]:
    """Return a model's card as a tree of elements. It may hold a user's text, so it never becomes HTML."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return list(_content(SyntaxTreeNode(parser.parse(model.card))))


def card_plot(model: Model) -> bytes:
    """Return the SVG plot that a model's card shows, or raise `NotFoundError`."""
    if isinstance(model, LearnedModel) and model.plot:
        return model.plot
    raise NotFoundError(f"The model {model.name} has no plot.")


def _content(parent: "SyntaxTreeNode") -> Iterator[Element | str]:
    for node in parent.children:
        if node.type == "text":
            yield node.content
        elif node.type == "softbreak":
            yield " "
        elif node.type == "inline" or node.hidden:
            yield from _content(node)
        elif node.tag == "code":
            yield Element(tag="code" if node.type == "code_inline" else "pre", children=[node.content])
        else:
            target = node.attrs.get("href") or node.attrs.get("src")
            yield Element(tag=node.tag, children=list(_content(node)), target=str(target) if target else None)
