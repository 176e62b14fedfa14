"""`POST /v1/predict/{task}`: one set of inputs as JSON, and one answer."""

from functools import partial

import orjson
from fastapi import Request, Response
from pydantic import Field

from runout.api.bodies import read_json
from runout.api.query import AskOptions, read_options
from runout.api.recording import Handler
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import answer_schema, inputs_schema, provenance
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.service.app import Service
from runout.service.describe import Explanation, explain
from runout.service.predict import Question
from runout.store.record import Record


class PredictOptions(AskOptions):
    """The query parameters of a single prediction."""

    explain: bool = Field(
        False, description="Adds where each input and derived number lies in the model's ranges."
    )


def router(service: Service) -> TaskRouter:
    """Return a prediction route for each task."""
    routes = TaskRouter(service, "predict", "Predict")
    for task in service.catalog.tasks.values():
        routes.add_task(task, _handler(service, task), task.title, task.summary, partial(_signature, task))
    return routes


def _signature(task: Task) -> Signature:
    body = {"schema": inputs_schema(task).model_json_schema(), "example": task.example}
    explanation = (Explanation | None, Field(None, description="Only with `?explain=true`."))
    return Signature(PredictOptions, {"application/json": body}, answer_schema(task, explanation=explanation))


def _handler(service: Service, task: Task) -> Handler:
    async def predict(request: Request, record: Record) -> Response:
        inputs = vars(await read_json(request, record, inputs_schema(task)))
        record.site_id = inputs[SITE_ID] or None
        options = read_options(PredictOptions, record.query)
        model = options.choose_model(service.catalog, task, record)
        outputs, in_range, warnings = await service.singles.submit(
            Question(task, model, inputs, options.level)
        )
        document = provenance(record, model, inputs[SITE_ID], options.level)
        document["in_range"], document["outputs"], document["warnings"] = in_range, outputs, warnings
        if options.explain:
            document["explanation"] = explain(task, model, inputs).model_dump()
        # orjson writes NaN as null.
        answer = orjson.dumps(document)
        record.answer = answer.decode()
        return Response(answer, media_type="application/json")

    return predict
