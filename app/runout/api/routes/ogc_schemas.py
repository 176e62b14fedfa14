"""The query parameters of OGC API Features, and the documents that tell a GIS tool of layers and fields."""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import cache, partial
from importlib.metadata import version
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Request
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    field_validator,
)

from runout.api.query import Interval, Label, QueryOptions, link_to, parameters
from runout.api.schemas import describe_outputs
from runout.core.fields import SITE_ID
from runout.core.task import Task
from runout.sites.classes import Class, filterable
from runout.sites.index import NOWHERE, SHAPES
from runout.sites.layers import COMMON_PROPERTIES, Box, Cursor, Document, MapLayer

MAX_LIMIT = 5000
_MAX_OFFSET = 2**31 - 1
# The count of matches and a longitude. The site's id follows them.
_CURSOR = struct.Struct(">Id")

_BOX = {"type": "array", "items": {"type": "number"}, "minItems": 4, "maxItems": 6}

JSON = "application/json"
GEOJSON = "application/geo+json"
JSON_SCHEMA = "application/schema+json"
OPENAPI = "application/vnd.oai.openapi+json;version=3.0"

CONFORMANCE = {
    "conformsTo": [
        f"http://www.opengis.net/spec/ogcapi-features-{part}/1.0/conf/{name}"
        for part, name in (
            (1, "core"),
            (1, "oas30"),
            (1, "geojson"),
            (3, "queryables"),
            (3, "queryables-query-parameters"),
            (5, "schemas"),
        )
    ]
}
_CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_TITLE = "Runout hazard maps"


def cursor_text(cursor: Cursor) -> str:
    """Encode a cursor with nothing to escape, since some GIS tools decode a link before following it."""
    longitude, site_id = cursor.after
    return urlsafe_b64encode(_CURSOR.pack(cursor.matched, longitude) + site_id.encode()).decode().rstrip("=")


def _read_cursor(text: str) -> Cursor:
    try:
        packed = urlsafe_b64decode(text + "==")
        (matched, longitude), site_id = _CURSOR.unpack_from(packed), packed[_CURSOR.size :].decode()
        if abs(longitude) <= NOWHERE[0] and site_id and "\0" not in site_id:
            return Cursor((longitude, site_id), matched)
    except (ValueError, struct.error):
        pass
    raise ValueError("Take it from the link to the next page")


def _read_box(text: str) -> Box:
    try:
        numbers = [float(number) for number in text.split(",")]
        # A box may come with heights, which no site has.
        west, south, east, north = numbers[:2] + numbers[3:5] if len(numbers) == 6 else numbers
    except ValueError:
        raise ValueError("Write west,south,east,north in degrees") from None
    # A web map that is zoomed far out asks for more than the globe has.
    if not all(abs(number) <= 3600 for number in (west, south, east, north)) or south > 90 or north < -90:
        raise ValueError("Write west,south,east,north in degrees of WGS84, longitude first")
    if south > north:
        raise ValueError("Its south lies north of its north")
    if east - west >= 360:
        west, east = -180, 180
    west, east = (side if abs(side) <= 180 else (side + 180) % 360 - 180 for side in (west, east))
    return Box(west, south, east, north)


class LayerOptions(QueryOptions):
    """The query parameters of every route under `/ogc`."""

    scenario: Label | None = Field(None, description="Maps the what-ifs of this name, and nothing else.")
    f: Literal["json", "geojson"] | None = Field(None, description="GIS tools send it. It changes nothing.")


class ItemOptions(LayerOptions):
    """The query parameters that filter and page a layer's features."""

    bbox: Annotated[Box, BeforeValidator(_read_box), WithJsonSchema(_BOX)] | None = Field(
        None, description="West, south, east and north. A west above east crosses the antimeridian."
    )
    datetime: Interval | None = Field(
        None, description="Of the latest result or refusal: a day, a time, or start/end with .. if open."
    )
    # The standard has a larger limit lowered, not refused.
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_LIMIT))] = Field(
        1000, description=f"The most features on a page. More than {MAX_LIMIT} counts as {MAX_LIMIT}."
    )
    cursor: Annotated[Cursor, BeforeValidator(_read_cursor), WithJsonSchema({"type": "string"})] | None = (
        Field(None, description="From the link to the next page.")
    )
    offset: int = Field(0, ge=0, le=_MAX_OFFSET, description="How many features to skip.")
    startindex: int = Field(0, ge=0, le=_MAX_OFFSET, description="Another name for `offset`.")

    @field_validator("startindex")
    @classmethod
    def _check_one_offset(cls, startindex: int, info: ValidationInfo) -> int:
        if startindex and info.data.get("offset") not in (None, 0, startindex):
            raise ValueError("It is another name for offset. Give one of them")
        return startindex


@cache
def item_options(task: Task) -> type[ItemOptions]:
    """Return the query parameters of a task's features, with one for each property that filters them."""
    fields: dict[str, Any] = {}
    for name, values in filterable(task).items():
        schema = _property_schemas(task)[name]
        one = {key: schema[key] for key in ("type", "enum") if key in schema}
        reader = BeforeValidator(partial(_read_classes, values))
        accepted = Annotated[tuple[Class, ...], reader, WithJsonSchema({"type": "array", "items": one})]
        description = f"Only sites with one of these values. {schema['description']}"
        fields[name] = accepted | None, Field(None, description=description)
    return create_model(ItemOptions.__name__, __base__=ItemOptions, **fields)


def _read_classes(values: tuple[Class, ...], text: str) -> tuple[Class, ...]:
    known = {str(value).lower(): value for value in values}
    # GDAL sends a boolean as a number.
    spellings = known | {str(int(value)): value for value in values if isinstance(value, bool)}
    try:
        return tuple(spellings[word.strip().lower()] for word in text.split(","))
    except KeyError:
        raise ValueError(f"Give one or more of {', '.join(known)}, separated by commas") from None


class Links(NamedTuple):
    """Makes links under `/ogc` that keep the caller's scenario."""

    request: Request
    scenario: str | None

    def to(self, path: str, rel: str, media_type: str = JSON) -> Document:
        """Return a link object for a path below `/ogc`."""
        href = link_to(self.request, f"/ogc{path}", {"scenario": self.scenario})
        return {"href": href, "rel": rel, "type": media_type}


def landing_page(links: Links) -> Document:
    """Return the document from which a client finds everything else."""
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


def collection(links: Links, layer: MapLayer, extent: Box | None) -> Document:
    """Describe a layer. `extent` is None if the layer has never had a site."""
    task, path = layer.task, f"/collections/{layer.name}"
    return {
        "id": layer.name,
        "title": f"{_title(layer)} (what-if: {links.scenario})" if links.scenario else _title(layer),
        "description": task.summary,
        "itemType": "feature",
        "crs": [_CRS84],
        **({"extent": {"spatial": {"bbox": [list(extent)], "crs": _CRS84}}} if extent else {}),
        "links": [
            links.to(path, "self"),
            links.to(f"{path}/items", "items", GEOJSON),
            links.to(f"{path}/schema", "http://www.opengis.net/def/rel/ogc/1.0/schema", JSON_SCHEMA),
            links.to(f"{path}/feature-schema", "describedby", JSON_SCHEMA),
            links.to(f"{path}/queryables", "http://www.opengis.net/def/rel/ogc/1.0/queryables", JSON_SCHEMA),
        ],
    }


def _title(layer: MapLayer) -> str:
    return f"{layer.task.title}: {layer.shape}s" if layer.shape else layer.task.title


def _geometry_type(layer: MapLayer) -> str:
    return SHAPES[layer.shape] if layer.shape else "Point"


def _property_schemas(task: Task) -> dict[str, Document]:
    site = {"type": "string", "description": "The site's id or, if it was given none, its position."}
    outputs = {column.name: column.json_schema() for column in describe_outputs(task)}
    return {SITE_ID: site, **outputs, **COMMON_PROPERTIES}


def field_schema(links: Links, layer: MapLayer) -> Document:
    """Return the JSON Schema of a layer's fields, in the form of the standard's part 5."""
    geometry = {"format": f"geometry-{_geometry_type(layer).lower()}", "x-ogc-role": "primary-geometry"}
    return _schema(links, layer, "schema", {"geometry": geometry, **_property_schemas(layer.task)})


def queryables(links: Links, layer: MapLayer) -> Document:
    """Return the JSON Schema of the fields that filter a layer, in the form of the standard's part 3."""
    schemas = _property_schemas(layer.task)
    properties = {name: schemas[name] for name in filterable(layer.task)}
    return _schema(links, layer, "queryables", properties) | {"additionalProperties": False}


def _schema(links: Links, layer: MapLayer, path: str, properties: Document) -> Document:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": link_to(links.request, f"/ogc/collections/{layer.name}/{path}"),
        "title": _title(layer),
        "type": "object",
        "properties": properties,
    }


def feature_schema(layer: MapLayer) -> Document:
    """Return the JSON Schema of a whole feature. Without it, GDAL guesses field types from the first page."""
    task = layer.task
    # GDAL reads a field whose type is ["number", "null"] as text, so this takes OpenAPI 3.0's way to say it.
    fields = {name: schema | {"nullable": True} for name, schema in _property_schemas(task).items()}
    position = {"items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    geometry = {
        "type": {"type": "string", "enum": [_geometry_type(layer)]},
        "coordinates": {"type": "array", **({"items": {"type": "array"}} if layer.shape else position)},
    }
    return {
        "title": _title(layer),
        "type": "object",
        "required": ["type", "id", "geometry", "properties"],
        "properties": {
            "type": {"type": "string", "enum": ["Feature"]},
            "id": _property_schemas(task)[SITE_ID],
            "geometry": {"type": "object", "properties": geometry},
            "properties": {"type": "object", "properties": fields},
        },
    }


def definition(links: Links, layers: list[MapLayer]) -> Document:
    """Describe the `/ogc` routes in OpenAPI 3.0, as the standard asks. GIS tools read the page size here."""
    collection_id, feature_id = (
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", **choices}}
        for name, choices in (("collectionId", {"enum": [layer.name for layer in layers]}), ("featureId", {}))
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
        "/collections/{collectionId}/queryables": ("Its filters.", JSON_SCHEMA, [collection_id, *common]),
        "/collections/{collectionId}/items": ("A page of sites.", GEOJSON, [collection_id, *items]),
        "/collections/{collectionId}/items/{featureId}": (
            "One site.",
            GEOJSON,
            [collection_id, feature_id, *common],
        ),
    }
    for layer in layers:
        filters = [each for each in parameters(item_options(layer.task)) if each["name"] not in of_items]
        routes[f"/collections/{layer.name}/items"] = ("A page of sites.", GEOJSON, [*items, *filters])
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
