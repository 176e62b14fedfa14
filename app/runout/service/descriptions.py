"""A task and its models as plain data, for clients that build forms from it."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from runout.core.catalog import Catalog
from runout.core.fields import LATITUDE, LONGITUDE, Input, Output
from runout.core.learned import LearnedModel
from runout.core.manifest import Head, Validation
from runout.core.model import Domain, Evidence, Model
from runout.core.profile import Profile
from runout.core.signals import Listener
from runout.core.task import Task
from runout.seismic.options import options_of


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
    unit: str | None = None
    labels: tuple[str, ...] | None = None


class TargetValidation(Validation):
    """A learned output's scores on held-out groups."""

    output: str
    when: dict[str, str]

    @classmethod
    def of(cls, head: Head) -> "TargetValidation":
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


class ProfileDescription(BaseModel):
    """What is given and said once, and what at each point of the ground."""

    summary: str
    inputs: list[InputDescription]
    outputs: list[OutputDescription]
    example: dict[str, float | str | None]
    place: list[InputDescription] = Field(description="What places a point: its distance and elevation.")
    point_outputs: list[OutputDescription]
    example_points: tuple[tuple[float, float], ...]


class TaskDescription(BaseModel):
    name: str
    title: str
    summary: str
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
    position: list[InputDescription] = Field(description="The optional inputs that place a site on the map.")
    trainable: bool = Field(description="Whether `runout train` can make a model for it.")
    waveforms: WaveformsDescription | None = Field(description="Null unless /v1/waveforms can ask it.")
    profile: ProfileDescription | None = Field(description="Null unless /v1/profile can ask it.")


def describe(catalog: Catalog, task: Task, *, with_cards: bool) -> TaskDescription:
    """The default model comes first."""
    default = catalog.default_name(task)
    models = sorted(catalog.models(task).values(), key=lambda model: model.name != default)
    return TaskDescription(
        name=task.name,
        title=task.title,
        summary=task.summary,
        inputs=_inputs(task.inputs),
        outputs=_outputs(task.outputs),
        headline=task.headline,
        verdict=task.verdict,
        example=task.example,
        default_model=default,
        models=[_model(model, with_cards) for model in models],
        position=_inputs((LATITUDE, LONGITUDE)),
        trainable=bool(task.targets),
        waveforms=_waveforms(task.listener) if task.listener else None,
        profile=_profile(task.profile) if task.profile else None,
    )


def _waveforms(listener: Listener) -> WaveformsDescription:
    return WaveformsDescription(
        options=_inputs(options_of(listener).values()), extras=_outputs(listener.extras)
    )


def _profile(profile: Profile) -> ProfileDescription:
    return ProfileDescription(
        summary=profile.whole.summary,
        inputs=_inputs(profile.whole.inputs),
        outputs=_outputs(profile.whole.outputs),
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
