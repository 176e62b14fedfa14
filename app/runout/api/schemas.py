"""A task's declaration as pydantic models: the types of a request, and what the OpenAPI page shows."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from runout.api.query import SiteId
from runout.core.errors import Notice
from runout.core.fields import DIMENSIONLESS, SITE_ID, Category, Choice, Input, Output
from runout.core.model import Evidence, Model
from runout.core.task import Task
from runout.service.describe import Explanation
from runout.store.record import Record

# The annotation and the field that `create_model` takes.
Definition = tuple[Any, Any]


def type_name(task: Task, suffix: str) -> str:
    """As in WaveHeightInputs."""
    return task.name.title().replace("-", "") + suffix


def input_definition(field: Input, *, required: bool) -> Definition:
    """An input's type. Its limits are shown here and enforced in the core, for every interface alike."""
    annotation: Any
    extra: dict[str, Any]
    if isinstance(field, Choice):
        annotation, description, extra = Literal[field.labels], field.meaning, {}
    else:
        annotation = float
        description = f"{field.meaning} {_unit(field.unit)} Must be {field.limits}."
        lower = "minimum" if field.minimum_allowed else "exclusiveMinimum"
        extra = {"x-unit": field.unit, lower: field.minimum, "maximum": field.maximum}
    default: Any = ... if required else None
    info = Field(default, description=description, json_schema_extra=extra)
    return (annotation if required else annotation | None), info


@cache
def inputs_schema(task: Task) -> type[BaseModel]:
    """The body of a single request. It is strict, or pydantic would read `true` as 1 and "3_5" as 35."""
    fields: dict[str, Any] = {
        name: input_definition(field, required=field.required) for name, field in task.fields.items()
    }
    fields[SITE_ID] = (
        SiteId | None,
        Field(None, description="Your name for the site. Spaces around it are dropped."),
    )
    config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    return create_model(type_name(task, "Inputs"), __config__=config, **fields)


def output_definitions(task: Task) -> dict[str, Any]:
    """A field for each output column."""
    return dict(definition for output in task.outputs for definition in _output_definitions(output))


class Provenance(BaseModel):
    """What stands behind an answer."""

    id: str = Field(description="The record's id, for /v1/requests/{id}.")
    task: str
    model: str
    model_version: str
    evidence: Evidence
    site_id: str | None
    level: float = Field(description="The probability that the truth lies between `_low` and `_high`.")
    in_range: bool = Field(description="False if the model has no evidence for inputs like these.")
    warnings: list[Notice]


def provenance(record: Record, model: Model, site_id: str | None, level: float) -> dict[str, Any]:
    """The part of `Provenance` that is known before the model runs. Every JSON answer starts with it."""
    return {
        "id": record.id,
        "task": record.task,
        "model": model.name,
        "model_version": model.version,
        "evidence": model.evidence,
        "site_id": site_id,
        "level": level,
    }


def answer_schema(task: Task) -> type[BaseModel]:
    """The answer to a single request."""
    outputs = create_model(type_name(task, "Outputs"), **output_definitions(task))
    explanation: Definition = (Explanation | None, Field(None, description="Only with `?explain=true`."))
    return create_model(
        type_name(task, "Answer"), __base__=Provenance, outputs=(outputs, ...), explanation=explanation
    )


def _output_definitions(output: Output) -> Iterator[tuple[str, Definition]]:
    if isinstance(output, Category):
        labels: Any = Literal[output.labels]
        yield output.name, (labels | None if output.optional else labels, Field(description=output.meaning))
        return
    for name, meaning in output.meanings.items():
        annotation = float if name == output.name and not output.optional else float | None
        info = Field(description=f"{meaning} {_unit(output.unit)}", json_schema_extra={"x-unit": output.unit})
        yield name, (annotation, info)


def _unit(unit: str) -> str:
    return "No unit." if unit == DIMENSIONLESS else f"In {unit}."
