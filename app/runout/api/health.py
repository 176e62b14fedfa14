"""Probes for an orchestrator or a load balancer."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from runout.api.problems import problem_responses
from runout.service.service import Service


class Health(BaseModel):
    status: Literal["ok"]


def router(service: Service) -> APIRouter:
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
