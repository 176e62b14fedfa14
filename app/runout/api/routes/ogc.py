"""`GET /ogc/...`: the map layers, as OGC API Features (part 1, core, with filters from part 3)."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

import orjson
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute

from runout.api.errors import problem_responses
from runout.api.query import Options, page_link, parameters, query_of, read_options
from runout.api.routes import ogc_schemas
from runout.api.routes.ogc_schemas import (
    GEOJSON,
    JSON,
    JSON_SCHEMA,
    OPENAPI,
    ItemOptions,
    LayerOptions,
    Links,
    cursor_text,
)
from runout.core.errors import InvalidInputError, NotFoundError
from runout.core.task import Task
from runout.service.app import Service
from runout.sites import layers
from runout.sites.classes import filterable
from runout.sites.index import SHAPES
from runout.sites.layers import Filters, MapLayer
from runout.store.record import Period

Route = TypeVar("Route", bound=Callable[..., Awaitable[Response]])


def router(service: Service) -> APIRouter:
    """Return the routes under `/ogc`, with a collection for each task, and for each of its shapes."""
    routes = APIRouter(
        prefix="/ogc", tags=["Maps"], responses=problem_responses(400, 401, 403, 404, 422, 429, 503)
    )
    described = cache(parameters)

    def layers_of(task: Task, scenario: str | None) -> list[MapLayer]:
        return [MapLayer(task, scenario or "", shape) for shape in (None, *SHAPES)]

    def layer_named(name: str, scenario: str | None) -> MapLayer:
        for layer in layers_of(service.catalog.task(name.partition(".")[0]), scenario):
            if layer.name == name:
                return layer
        raise NotFoundError("No layer has that name. /ogc/collections lists them.")

    def every_layer(scenario: str | None) -> list[MapLayer]:
        return [layer for task in service.catalog.tasks.values() for layer in layers_of(task, scenario)]

    def get(
        path: str, media_type: str = JSON, options: type[LayerOptions] = LayerOptions
    ) -> Callable[[Route], Route]:
        return routes.get(
            path,
            response_class=Response,
            responses={200: {"content": {media_type: {"schema": {"type": "object"}}}}},
            openapi_extra={"parameters": described(options)},
        )

    @routes.get("/", include_in_schema=False)
    @get("")
    async def get_landing_page(links: _Links) -> Response:
        """The address to give QGIS or ArcGIS."""
        return _reply(ogc_schemas.landing_page(links))

    @routes.get("/api", include_in_schema=False)
    async def get_definition(links: _Links) -> Response:
        return _reply(ogc_schemas.definition(links, every_layer(links.scenario)), OPENAPI)

    @get("/conformance")
    async def get_conformance(links: _Links) -> Response:
        """The parts of the standard that are met."""
        return _reply(ogc_schemas.CONFORMANCE)

    @get("/collections")
    async def list_collections(links: _Links) -> Response:
        """A layer of points for each task, and one of its outlines or lines once it has any."""
        extents = await layers.list_extents(service.indexer, None, links.scenario or "")
        listed = (layer for layer in every_layer(links.scenario) if not layer.shape or layer.name in extents)
        each = [ogc_schemas.collection(links, layer, extents.get(layer.name)) for layer in listed]
        return _reply({"collections": each, "links": [links.to("/collections", "self")]})

    @get("/collections/{task}")
    async def get_collection(task: str, links: _Links) -> Response:
        """One layer, with the box round its sites. `TASK.outlines` and `TASK.lines` name those of shapes."""
        layer = layer_named(task, links.scenario)
        extents = await layers.list_extents(service.indexer, layer, layer.scenario)
        return _reply(ogc_schemas.collection(links, layer, extents.get(task)))

    @get("/collections/{task}/schema", JSON_SCHEMA)
    async def get_field_schema(task: str, links: _Links) -> Response:
        """The type and unit of each field."""
        return _reply(ogc_schemas.field_schema(links, layer_named(task, links.scenario)), JSON_SCHEMA)

    @get("/collections/{task}/feature-schema", JSON_SCHEMA)
    async def get_feature_schema(task: str, links: _Links) -> Response:
        """The same, as the schema of a whole GeoJSON feature."""
        return _reply(ogc_schemas.feature_schema(layer_named(task, links.scenario)), JSON_SCHEMA)

    @get("/collections/{task}/queryables", JSON_SCHEMA)
    async def get_queryables(task: str, links: _Links) -> Response:
        """The fields that filter the layer's items, each as a query parameter."""
        return _reply(ogc_schemas.queryables(links, layer_named(task, links.scenario)), JSON_SCHEMA)

    @get("/collections/{task}/items", GEOJSON, ItemOptions)
    async def list_features(task: str, request: Request) -> Response:
        """The latest result of each site that has a position.

        Each class output, `status`, `in_range` and `stale` is also a filter, as in `?warn=yes`. Separate
        several values with commas.
        """
        layer = layer_named(task, None)
        options = _options(ogc_schemas.item_options(layer.task), request)
        features, matched, following = await layers.list_features(
            service.indexer,
            layer._replace(scenario=options.scenario or ""),
            Filters(options.bbox, options.datetime or Period(), options.given(filterable(layer.task))),
            cursor=options.cursor,
            offset=options.offset or options.startindex,
            limit=options.limit,
        )
        path = f"/ogc/collections/{task}/items"
        pages = {"self": page_link(request, path)}
        if following:
            pages["next"] = page_link(request, path, cursor=cursor_text(following))
        links = [{"href": href, "rel": rel, "type": GEOJSON} for rel, href in pages.items()]
        counts = {"numberMatched": matched, "numberReturned": len(features)}
        return _reply({"type": "FeatureCollection", "links": links, **counts, "features": features}, GEOJSON)

    @get("/collections/{task}/items/{site_id:text}", GEOJSON)
    async def get_feature(task: str, site_id: str, links: _Links) -> Response:
        """One site's latest result."""
        feature = await layers.get_feature(service.indexer, layer_named(task, links.scenario), site_id)
        path = f"/collections/{task}"
        own = links.to(f"{path}/items/{quote(site_id, safe='')}", "self", GEOJSON)
        return _reply(feature | {"links": [own, links.to(path, "collection")]}, GEOJSON)

    async def allow_reading() -> Response:
        """QGIS asks this of each layer, to learn whether it can be edited."""
        return Response(headers={"Allow": "GET, HEAD, OPTIONS"})

    for path in [route.path for route in routes.routes if isinstance(route, APIRoute)]:
        routes.options(path.removeprefix(routes.prefix), include_in_schema=False)(allow_reading)

    return routes


def _options(schema: type[Options], request: Request) -> Options:
    try:
        # GDAL adds the parameters of the address that it was given to each link, even if they are there.
        return read_options(schema, urlencode([*dict.fromkeys(parse_qsl(query_of(request)))]))
    except InvalidInputError as error:
        # The standard asks for 400, where the rest of the API gives 422.
        raise HTTPException(400, str(error)) from None


async def _links(request: Request) -> Links:
    return Links(request, _options(LayerOptions, request).scenario)


_Links = Annotated[Links, Depends(_links)]


def _reply(document: object, media_type: str = JSON) -> Response:
    return Response(orjson.dumps(document), media_type=media_type)
