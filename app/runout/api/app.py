"""Puts the HTTP application together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from runout.api import health, predict, requests, results, tasks
from runout.api.openapi import DESCRIPTION, PAGE_OPTIONS, finish_document
from runout.api.problems import explain_errors
from runout.api.shortcut import Shortcut
from runout.service.service import Service
from runout.settings import Settings, load_settings

# In the order of the OpenAPI page, after the predictions.
ROUTERS = (
    tasks.router,
    requests.router,
    results.router,
    health.router,
)


def create_app(settings: Settings | None = None) -> ASGIApp:
    """The application, with every model loaded."""
    service = Service(settings or load_settings())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with service.running():
            # What start-up made lives for ever, so the collector need not walk it again and again.
            gc.freeze()
            yield

    app = FastAPIOffline(
        title="Runout",
        version=version("runout"),
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters=PAGE_OPTIONS,
        generate_unique_id_function=lambda route: route.name,
    )
    predictions = predict.router(service)
    for router in (predictions, *(make(service) for make in ROUTERS)):
        app.include_router(router)
    explain_errors(app)
    finish_document(app)
    return Shortcut(app, predictions.routes)
