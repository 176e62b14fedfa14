"""`POST /v1/uncertainty/{task}`: a prediction's body, in which any input may be a range or a distribution."""

from functools import cache, partial
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator, create_model

from runout.api.bodies import read_json
from runout.api.query import AskOptions, read_options
from runout.api.recording import Handler
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import Provenance, inputs_schema, provenance, type_name
from runout.core.errors import rounded
from runout.core.fields import SITE_ID, Choice, Input, Number, Quantity
from runout.core.task import Task
from runout.core.uncertainty.distributions import Distribution
from runout.service.app import Service
from runout.service.uncertainty import Analysis, SamplingOptions, analyse
from runout.store.record import Record

_DESCRIPTION = (
    'Takes what `/v1/predict` takes, but any number may be a range, as `{"min": 20, "max": 40}`, or a '
    'distribution, and any choice may be weights, as `{"granular": 3, "block": 1}`. '
    "Gives quantiles that hold the inputs' spread and the model's error together, the odds of a threshold "
    "and of each class, and which inputs matter most."
)
_VARIED_IN_EXAMPLE = 3
_Weight = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]
_Amount = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class UncertaintyOptions(SamplingOptions, AskOptions):
    """The route's query parameters."""


class UncertaintyAnswer(Analysis, Provenance):
    """The spread of an answer, and what it comes from."""


def router(service: Service) -> TaskRouter:
    """Return an uncertainty route for each task."""
    routes = TaskRouter(service, "uncertainty", "Uncertainty")
    for task in service.catalog.tasks.values():
        title = f"{task.title}, from ranges"
        routes.add_task(task, _handler(service, task), title, _DESCRIPTION, partial(_signature, task))
    return routes


def _signature(task: Task) -> Signature:
    amounts: Any = Literal[tuple(output.name for output in task.outputs if isinstance(output, Quantity))]
    output = (amounts | None, UncertaintyOptions.model_fields["output"])
    shown = create_model("UncertaintyOptions", __base__=UncertaintyOptions, output=output)
    schema = _ranges_schema(task).model_json_schema(ref_template="#/components/schemas/{model}")
    bodies = {"application/json": {"schema": schema, "example": example_ranges(task)}}
    return Signature(shown, bodies, UncertaintyAnswer)


def example_ranges(task: Task) -> dict[str, Any]:
    """Return the task's example, with its first few numbers turned into ranges of 10% either way."""
    example: dict[str, Any] = dict(task.example)
    numbers = [field for field in task.inputs if isinstance(field, Number) and field.example]
    for field in numbers[:_VARIED_IN_EXAMPLE]:
        low, high = sorted(rounded(example[field.name] * factor, 3) for factor in (0.9, 1.1))
        example[field.name] = {"min": max(low, field.minimum), "max": min(high, field.maximum)}
    return example


def _handler(service: Service, task: Task) -> Handler:
    async def uncertainty(request: Request, record: Record) -> Response:
        inputs = vars(await read_json(request, record, _ranges_schema(task)))
        record.site_id = inputs[SITE_ID] or None
        options = read_options(UncertaintyOptions, record.query)
        model = options.choose_model(service.catalog, task, record)
        analysis = await service.jobs.run(lambda: analyse(task, model, inputs, options, options.level))
        known = provenance(record, model, inputs[SITE_ID], options.level)
        record.answer = UncertaintyAnswer(**known, **vars(analysis)).model_dump_json()
        return Response(record.answer, media_type="application/json")

    return uncertainty


@cache
def _ranges_schema(task: Task) -> type[BaseModel]:
    """Return the model of a prediction's body in which each of the task's own inputs may be uncertain."""
    single = inputs_schema(task)
    fields: dict[str, Any] = {
        field.name: (_uncertain(field), single.model_fields[field.name]) for field in task.inputs
    }
    return create_model(type_name(task, "Ranges"), __base__=single, **fields)


def _uncertain(field: Input) -> Any:
    """Return the type of an input that is either one value or a distribution.

    The JSON's shape picks which is checked, because a plain union would report the faults of both.
    """
    one: Any = Literal[field.labels] if isinstance(field, Choice) else _Amount
    many: Any = dict[one, _Weight] if isinstance(field, Choice) else Distribution
    one = one if field.required else one | None

    @cache
    def adapter(is_many: bool) -> TypeAdapter[Any]:
        return TypeAdapter(many if is_many else one)

    def by_shape(value: Any, _: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(field, Number) and isinstance(value, list):
            raise ValueError('Write a range as {"min": 20, "max": 40}')
        return adapter(isinstance(value, dict)).validate_python(value)

    return Annotated[one | many, WrapValidator(by_shape)]
