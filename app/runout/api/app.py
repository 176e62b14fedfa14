"""Puts the HTTP application together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from runout.api import results
from runout.api.errors import explain_errors
from runout.api.middleware import telemetry as metrics
from runout.api.middleware.auth import Gate
from runout.api.middleware.limits import Admission, PublicAddress, ReadQueue, Shortcut
from runout.api.middleware.telemetry import AccessLog, Observer
from runout.api.openapi import PAGE_OPTIONS, describe
from runout.api.routes import batch, console, ogc, predict, tasks, uncertainty, waveforms
from runout.api.routes import history as requests
from runout.api.routes import profile as profiles
from runout.service.app import Service
from runout.settings import Settings, load_settings

# In the order of the OpenAPI page, after the predictions.
ROUTERS = (
    batch.router,
    waveforms.router,
    profiles.router,
    uncertainty.router,
    tasks.router,
    requests.router,
    results.router,
    ogc.router,
    tasks.health_router,
    metrics.metrics_router,
    console.router,
)
# More than the requests in flight hold, which Python's default of 700 would scan over and over.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def create_app(settings: Settings | None = None) -> ASGIApp:
    """The application, with every model loaded."""
    settings = settings or load_settings()
    service, access_log = Service(settings), AccessLog()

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
    describe(app, routers)

    # From the inside out. CORS is outside the gate, so that a dashboard can read why it was refused.
    layers: ASGIApp = PublicAddress(app, settings.public_url)
    layers = Admission(ReadQueue(layers), settings.max_heavy_jobs + settings.max_waiting_jobs)
    layers = Gate(Shortcut(layers, predictions.routes), service)
    if settings.cors_origins:
        layers = CORSMiddleware(
            layers,
            allow_origins=settings.cors_origins,
            allow_methods=("GET", "POST"),
            allow_headers=("Authorization", "Content-Type", "Idempotency-Key", "X-API-Key"),
            expose_headers=("*",),
        )
    return Observer(layers, access_log if settings.access_log else None)
