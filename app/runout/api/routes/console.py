"""Serves the console: its page at `/`, its files under `/console/`, and the data that only it needs."""

from importlib.resources import files

import orjson
from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from runout.api.bodies import Upload, received
from runout.api.query import Label, ReadingOptions, query_of, read_options
from runout.core.task import Task
from runout.service.app import Service
from runout.service.describe import Element, card_tree
from runout.store.history import scenario_names
from runout.tables.options import SITE, ReadOptions


def content_security_policy(basemap_url: str | None) -> str:
    """Return a policy that allows nothing inline, and nothing from another host but a base map's tiles."""
    # Plots come as blobs, since they are fetched with the key. Leaflet cancels a tile with a data: image.
    tiles = f" data: {'/'.join(basemap_url.split('/')[:3]).replace('{s}', '*')}" if basemap_url else ""
    return (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        f"img-src 'self' blob:{tiles}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


def router(service: Service) -> APIRouter:
    """Return the console's routes, which the OpenAPI document leaves out."""
    routes = APIRouter(include_in_schema=False)
    settings = service.settings
    own, leaflets = (
        StaticFiles(directory=str(files("runout") / "web")),
        StaticFiles(directory=leaflet.BASE_DIR),
    )
    # The modules import each other by plain names, so a browser must check each after an upgrade.
    headers = {
        "Content-Security-Policy": content_security_policy(settings.basemap_url),
        "Cache-Control": "no-cache",
    }

    async def send(folder: StaticFiles, path: str, request: Request) -> Response:
        response = await folder.get_response(path, request.scope)
        response.headers.update(headers)
        return response

    @routes.get("/")
    async def page(request: Request) -> Response:
        return await send(own, "index.html", request)

    @routes.get("/console/leaflet/{path:path}")
    async def leaflet_file(path: str, request: Request) -> Response:
        return await send(leaflets, path, request)

    @routes.get("/console/{path:path}")
    async def own_file(path: str, request: Request) -> Response:
        return await send(own, path, request)

    # The rest need a key where the server does: a tile address may hold a token, and cards are the user's.
    @routes.get("/v1/console/basemap")
    async def basemap() -> dict[str, str | None]:
        return {"url": settings.basemap_url, "credit": settings.basemap_credit}

    @routes.get("/v1/console/cards/{task}/{model}")
    def card(task: str, model: str) -> list[Element | str]:
        return card_tree(service.catalog.model(service.catalog.task(task), model))

    @routes.get("/v1/console/scenarios")
    async def scenarios(task: Label | None = None) -> list[str]:
        async with service.store.connect() as connection:
            return await scenario_names(connection, task)

    @routes.post("/v1/console/columns/{task}")
    async def columns(task: str, request: Request) -> Response:
        """How a table's headers would be read. Nothing is scored or recorded."""
        declared, options = service.catalog.task(task), read_options(ReadingOptions, query_of(request))
        async with received(request) as [upload]:
            reading = options.reading(upload, (), settings.max_rows)
            found = await service.jobs.run(lambda: _preview(declared, upload, reading))
        return Response(found, media_type="application/json")

    return routes


def _preview(task: Task, upload: Upload, options: ReadOptions) -> bytes:
    """Call this in a job, because reading a table loads polars."""
    from runout.tables.headers import preview
    from runout.tables.sources import grids

    return orjson.dumps(preview(grids(upload.file, options), [SITE, *task.fields.values()], options))
