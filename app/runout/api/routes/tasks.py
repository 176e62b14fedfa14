"""What the server says about itself: its tasks and models at `/v1/tasks`, and its health at `/health`."""

import csv
import io
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from runout.api.errors import problem_responses
from runout.core.fields import SITE_ID
from runout.service.app import Service
from runout.service.describe import TaskDescription, card_plot, describe

# A user's plot is an SVG file, which could hold a script if it were opened as a page.
_PICTURE_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


class Health(BaseModel):
    status: Literal["ok"]


def router(service: Service) -> APIRouter:
    """Return the routes that describe tasks and their models."""
    routes = APIRouter(
        prefix="/v1/tasks", tags=["Tasks"], responses=problem_responses(401, 403, 404, 422, 429, 503)
    )

    @routes.get("")
    async def list_tasks() -> list[TaskDescription]:
        """Every task with its inputs, outputs and models. The models' cards are left out."""
        catalog = service.catalog
        return [describe(catalog, task, with_cards=False) for task in catalog.tasks.values()]

    @routes.get("/{task}")
    async def get_task(task: str) -> TaskDescription:
        """One task, with the card of each of its models."""
        return describe(service.catalog, service.catalog.task(task), with_cards=True)

    @routes.get(
        "/{task}/template.csv",
        response_class=Response,
        responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    )
    async def get_template(task: str) -> Response:
        """A table for /v1/batch, with every column and one row filled in."""
        declared = service.catalog.task(task)
        text = io.StringIO()
        writer = csv.DictWriter(text, [SITE_ID, *declared.fields])
        writer.writeheader()
        writer.writerow({SITE_ID: "example", **declared.example})
        disposition = {"Content-Disposition": f'attachment; filename="{declared.name}.csv"'}
        return Response(text.getvalue(), headers=disposition, media_type="text/csv")

    @routes.get(
        "/{task}/models/{model}/plot.svg",
        response_class=Response,
        responses={200: {"content": {"image/svg+xml": {"schema": {"type": "string"}}}}},
    )
    async def get_plot(task: str, model: str) -> Response:
        """The plot in a trained model's card: observed against predicted, on held-out groups."""
        plot = card_plot(service.catalog.model(service.catalog.task(task), model))
        return Response(plot, headers=_PICTURE_HEADERS, media_type="image/svg+xml")

    return routes


def health_router(service: Service) -> APIRouter:
    """Return the liveness and readiness probes, for an orchestrator or a load balancer."""
    routes = APIRouter(prefix="/health", tags=["Operations"])

    @routes.get("/live")
    async def live() -> Health:
        """The process answers."""
        return Health(status="ok")

    @routes.get("/ready", responses=problem_responses(503))
    async def ready() -> Health:
        """The models are loaded and the database answers."""
        await service.store.check()
        return Health(status="ok")

    return routes
