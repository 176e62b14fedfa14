"""The documents by which a GIS tool finds the layers and learns their fields."""

from importlib.metadata import version
from typing import NamedTuple

from fastapi import Request

from runout.api.links import link_to
from runout.api.ogc_options import MAX_LIMIT, ItemOptions, LayerOptions
from runout.api.parameters import parameters
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.service.layers import Document, property_schemas
from runout.store.layers import Box

JSON = "application/json"
GEOJSON = "application/geo+json"
JSON_SCHEMA = "application/schema+json"
OPENAPI = "application/vnd.oai.openapi+json;version=3.0"

CONFORMANCE = {
    "conformsTo": [
        f"http://www.opengis.net/spec/ogcapi-features-{part}/1.0/conf/{name}"
        for part, name in ((1, "core"), (1, "oas30"), (1, "geojson"), (5, "schemas"))
    ]
}
_CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_TITLE = "Runout hazard maps"


class Links(NamedTuple):
    """Makes links under /ogc that keep to the caller's scenario."""

    request: Request
    scenario: str | None

    def to(self, path: str, rel: str, media_type: str = JSON) -> Document:
        href = link_to(self.request, f"/ogc{path}", {"scenario": self.scenario})
        return {"href": href, "rel": rel, "type": media_type}


def landing_page(links: Links) -> Document:
    return {
        "title": _TITLE,
        "description": "The latest result of every site that has a position: a collection for each task.",
        "links": [
            links.to("", "self"),
            links.to("/api", "service-desc", OPENAPI),
            {"href": link_to(links.request, "/docs"), "rel": "service-doc", "type": "text/html"},
            links.to("/conformance", "conformance"),
            links.to("/collections", "data"),
        ],
    }


def collection(links: Links, task: Task, extent: Box | None) -> Document:
    path = f"/collections/{task.name}"
    return {
        "id": task.name,
        "title": f"{task.title} (what-if: {links.scenario})" if links.scenario else task.title,
        "description": task.summary,
        "itemType": "feature",
        "crs": [_CRS84],
        **({"extent": {"spatial": {"bbox": [list(extent)], "crs": _CRS84}}} if extent else {}),
        "links": [
            links.to(path, "self"),
            links.to(f"{path}/items", "items", GEOJSON),
            links.to(f"{path}/schema", "http://www.opengis.net/def/rel/ogc/1.0/schema", JSON_SCHEMA),
            links.to(f"{path}/feature-schema", "describedby", JSON_SCHEMA),
        ],
    }


def field_schema(links: Links, task: Task) -> Document:
    """The fields alone, in the form of the standard's part 5."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": link_to(links.request, f"/ogc/collections/{task.name}/schema"),
        "title": task.title,
        "type": "object",
        "properties": {
            "geometry": {"format": "geometry-point", "x-ogc-role": "primary-geometry"},
            **property_schemas(task),
        },
    }


def feature_schema(task: Task) -> Document:
    """Of a whole feature. Without it, GDAL guesses each field's type from the first page."""
    # GDAL reads a field whose type is ["number", "null"] as text, so this takes OpenAPI 3.0's way to say it.
    fields = {name: schema | {"nullable": True} for name, schema in property_schemas(task).items()}
    point = {
        "type": {"type": "string", "enum": ["Point"]},
        "coordinates": {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2},
    }
    return {
        "title": task.title,
        "type": "object",
        "required": ["type", "id", "geometry", "properties"],
        "properties": {
            "type": {"type": "string", "enum": ["Feature"]},
            "id": property_schemas(task)[SITE_ID],
            "geometry": {"type": "object", "properties": point},
            "properties": {"type": "object", "properties": fields},
        },
    }


def definition(links: Links, tasks: list[str]) -> Document:
    """These routes alone, in OpenAPI 3.0, which the standard asks for. GIS tools read the page size here."""
    collection_id, feature_id = (
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", **choices}}
        for name, choices in (("collectionId", {"enum": tasks}), ("featureId", {}))
    )
    common = parameters(LayerOptions)
    of_items = {parameter["name"]: parameter for parameter in parameters(ItemOptions)}
    of_items["limit"]["schema"]["maximum"] = MAX_LIMIT
    items = [{"$ref": f"#/components/parameters/{name}"} for name in of_items]
    routes = {
        "/": ("The landing page.", JSON, common),
        "/api": ("This document.", OPENAPI, common),
        "/conformance": ("The parts of the standard that are met.", JSON, common),
        "/collections": ("A collection for each task.", JSON, common),
        "/collections/{collectionId}": ("One collection.", JSON, [collection_id, *common]),
        "/collections/{collectionId}/schema": ("Its fields.", JSON_SCHEMA, [collection_id, *common]),
        "/collections/{collectionId}/feature-schema": ("A feature.", JSON_SCHEMA, [collection_id, *common]),
        "/collections/{collectionId}/items": ("A page of sites.", GEOJSON, [collection_id, *items]),
        "/collections/{collectionId}/items/{featureId}": (
            "One site.",
            GEOJSON,
            [collection_id, feature_id, *common],
        ),
    }
    paths = {
        path: {
            "get": {
                "parameters": taken,
                "responses": {
                    "200": {"description": description, "content": {media_type: {}}},
                    "default": {"description": "A problem document."},
                },
            }
        }
        for path, (description, media_type, taken) in routes.items()
    }
    return {
        "openapi": "3.0.3",
        "info": {"title": _TITLE, "version": version("runout")},
        "servers": [{"url": link_to(links.request, "/ogc")}],
        "paths": paths,
        "components": {"parameters": of_items},
    }
