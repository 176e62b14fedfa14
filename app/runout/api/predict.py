"""`POST /v1/predict/{task}`: one typed route a task."""

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from runout.api.bodies import read_json
from runout.api.options import AskOptions, parameters, read_options
from runout.api.problems import problem_responses
from runout.api.recording import REFUSALS, Handler, recorded
from runout.api.schemas import answer_schema, inputs_schema
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.service.explanations import explain
from runout.service.service import Service
from runout.service.singles import Question
from runout.store.record import Record


class PredictOptions(AskOptions):
    explain: bool = Field(
        False, description="Adds where each input and derived number lies in the model's ranges."
    )


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Predict"])
    for task in service.catalog.tasks.values():
        inputs = inputs_schema(task)
        body = {"schema": inputs.model_json_schema(), "example": task.example}
        routes.add_api_route(
            f"/v1/predict/{task.name}",
            recorded(service, "predict", task, _handler(service, task, inputs)),
            methods=["POST"],
            operation_id=f"predict_{task.name.replace('-', '_')}",
            summary=task.title,
            description=task.summary,
            response_model=answer_schema(task),
            responses=problem_responses(*REFUSALS),
            openapi_extra={
                "parameters": parameters(PredictOptions, list(service.catalog.models(task))),
                "requestBody": {"required": True, "content": {"application/json": body}},
            },
        )
    return routes


def _handler(service: Service, task: Task, schema: type[BaseModel]) -> Handler:
    async def predict(request: Request, record: Record) -> Response:
        inputs = vars(await read_json(request, record, schema))
        record.site_id = inputs[SITE_ID] or None
        options = read_options(PredictOptions, record.query)
        model = options.choose_model(service.catalog, task, record)
        outputs, in_range, warnings = await service.singles.submit(
            Question(task, model, inputs, options.level)
        )
        document = {
            "id": record.id,
            "task": task.name,
            "model": model.name,
            "model_version": model.version,
            "evidence": model.evidence,
            "site_id": inputs[SITE_ID],
            "level": options.level,
            "in_range": in_range,
            "outputs": outputs,
            "warnings": warnings,
        }
        if options.explain:
            document["explanation"] = explain(task, model, inputs).model_dump()
        # orjson writes NaN as null.
        answer = orjson.dumps(document)
        record.answer = answer.decode()
        return Response(answer, media_type="application/json")

    return predict
