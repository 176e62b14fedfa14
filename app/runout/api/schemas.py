"""Derives the schemas of bodies, query parameters and answers from a task's declaration."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, create_model

from runout.api.query import Options, SiteId
from runout.core.errors import Notice
from runout.core.fields import DIMENSIONLESS, SITE_ID, Category, Choice, Input
from runout.core.model import Evidence, Model
from runout.core.task import Task
from runout.store.record import Record

# The annotation and the field that `create_model` takes.
Definition = tuple[Any, Any]


def type_name(task: Task, suffix: str) -> str:
    """Return the name of one of a task's schemas, such as WaveHeightInputs."""
    return task.name.title().replace("-", "") + suffix


def input_definition(field: Input, *, required: bool) -> Definition:
    """Return an input's pydantic field. Its limits are only shown here: the core enforces them."""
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
    """Return the model of a prediction's body. It is strict, or `true` would read as 1 and "3_5" as 35."""
    fields: dict[str, Any] = {
        name: input_definition(field, required=field.required) for name, field in task.fields.items()
    }
    fields[SITE_ID] = (
        SiteId | None,
        Field(None, description="Your name for the site. Spaces around it are dropped."),
    )
    config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    return create_model(type_name(task, "Inputs"), __config__=config, **fields)


def with_inputs(base: type[Options], inputs: Mapping[str, Input], *, as_text: bool = False) -> type[Options]:
    """Extend a route's query parameters with an optional one for each input.

    A route that reads a table shows them typed, but takes them `as_text` and reads them as it would a cell.
    """
    fields: dict[str, Any] = {
        name: (str | None, None) if as_text else input_definition(field, required=False)
        for name, field in inputs.items()
    }
    return create_model(base.__name__, __base__=base, **fields)


class OutputColumn(NamedTuple):
    """One column of a task's outputs. A class has `labels`, and a number has a `unit`."""

    name: str
    meaning: str
    nullable: bool
    unit: str = DIMENSIONLESS
    labels: tuple[str, ...] = ()

    def definition(self) -> Definition:
        """Return its pydantic field, for the OpenAPI document."""
        annotation: Any
        if self.labels:
            annotation, info = Literal[self.labels], Field(description=self.meaning)
        else:
            description = f"{self.meaning} {_unit(self.unit)}"
            annotation, info = float, Field(description=description, json_schema_extra={"x-unit": self.unit})
        return (annotation | None if self.nullable else annotation), info

    def json_schema(self) -> dict[str, Any]:
        """Return its JSON Schema with one plain type, as GIS tools need it."""
        if self.labels:
            return {"type": "string", "enum": self.labels, "description": self.meaning}
        unit = {} if self.unit == DIMENSIONLESS else {"x-unit": self.unit}
        return {"type": "number", "description": self.meaning, **unit}


def describe_outputs(task: Task) -> Iterator[OutputColumn]:
    """Yield a task's output columns in order, bounds included. A bound may always be null."""
    for output in task.outputs:
        if isinstance(output, Category):
            yield OutputColumn(output.name, output.meaning, output.optional, labels=output.labels)
        else:
            for name, meaning in output.meanings.items():
                yield OutputColumn(name, meaning, output.optional or name != output.name, output.unit)


def output_definitions(task: Task) -> dict[str, Any]:
    """Return a pydantic field for each output column."""
    return {column.name: column.definition() for column in describe_outputs(task)}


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
    """Return the fields of `Provenance` that are known before the model runs. They start each JSON answer."""
    return {
        "id": record.id,
        "task": record.task,
        "model": model.name,
        "model_version": model.version,
        "evidence": model.evidence,
        "site_id": site_id,
        "level": level,
    }


def answer_schema(task: Task, **extra: Any) -> type[BaseModel]:
    """Return the model of a JSON answer: its provenance, the task's outputs, and a route's `extra` fields."""
    outputs = create_model(type_name(task, "Outputs"), **output_definitions(task))
    return create_model(type_name(task, "Answer"), __base__=Provenance, outputs=(outputs, ...), **extra)


def _unit(unit: str) -> str:
    return "No unit." if unit == DIMENSIONLESS else f"In {unit}."
