"""Builds the HTTP application from its routes and middleware."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from runout.api import results
from runout.api.errors import explain_errors
from runout.api.middleware.auth import AccessControl
from runout.api.middleware.compression import Compression
from runout.api.middleware.limits import Admission, ReadQueue
from runout.api.middleware.routing import FastPath, PublicAddress
from runout.api.middleware.telemetry import AccessLog, Telemetry, metrics_router
from runout.api.openapi import PAGE_OPTIONS, describe
from runout.api.routes import (
    batch,
    console,
    forecast,
    history,
    observations,
    ogc,
    predict,
    profile,
    tasks,
    terrain,
    uncertainty,
    waveforms,
)
from runout.service.app import Service
from runout.settings import Settings, load_settings

# In the order of the OpenAPI page, after the predictions.
ROUTERS = (
    batch.router,
    waveforms.router,
    terrain.router,
    terrain.progress_router,
    profile.router,
    uncertainty.router,
    forecast.router,
    observations.upload_router,
    observations.router,
    tasks.router,
    history.router,
    results.router,
    ogc.router,
    tasks.health_router,
    metrics_router,
    console.router,
)
# More than the requests in flight hold, which Python's default of 700 would scan over and over.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def create_app(settings: Settings | None = None, model_copies: Path | None = None) -> ASGIApp:
    """Load every model and return the application. Settings come from the environment unless given.

    `model_copies` is the folder in which the workers of one server keep their last good models.
    """
    settings = settings or load_settings()
    service, access_log = Service(settings, model_copies), AccessLog()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with service.running():
            # What start-up made lives for ever, so the collector need not walk it again and again.
            gc.freeze()
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            gc.enable()
            yield
        access_log.close()

    app = FastAPIOffline(
        title="Runout",
        version=version("runout"),
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters=PAGE_OPTIONS,
    )
    predictions = predict.router(service)
    routers = [predictions, *(make(service) for make in ROUTERS)]
    for router in routers:
        app.include_router(router)
    explain_errors(app)
    describe(app, routers, service)

    # From the inside out. CORS is outside access control, so that a dashboard can read why it was refused.
    stack: ASGIApp = PublicAddress(app, settings.public_url)
    stack = Admission(ReadQueue(stack), settings.max_heavy_jobs + settings.max_waiting_jobs)
    # Single predictions take the fast path, and so are never compressed.
    stack = AccessControl(FastPath(Compression(stack), predictions.routes), service)
    if settings.cors_origins:
        stack = CORSMiddleware(
            stack,
            allow_origins=settings.cors_origins,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("Authorization", "Content-Type", "Idempotency-Key", "X-API-Key"),
            expose_headers=("*",),
        )
    return Telemetry(stack, access_log if settings.access_log else None)
