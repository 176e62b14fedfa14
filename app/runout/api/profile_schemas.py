"""A task's profile as pydantic models, and as the OpenAPI page shows it."""

from typing import Any

from pydantic import BaseModel, Field, create_model

from runout.api.options import SiteId
from runout.api.schemas import Provenance, input_definition, inputs_schema, output_definitions, type_name
from runout.api.table_options import ReadingOptions
from runout.api.uploads import FILE
from runout.core.profile import DISTANCE, ELEVATION, Profile
from runout.service.profiles import MAX_POINTS
from runout.tables.options import HELP


class SurveyOptions(ReadingOptions):
    """What a table cannot say for itself."""

    site_id: SiteId | None = Field(None, description="Your name for the site of a table.")
    crs: str | None = Field(None, description=HELP["crs"])


def options_schema(profile: Profile, *, typed: bool) -> type[SurveyOptions]:
    """The inputs as query parameters. They are shown typed, but taken as text and read as a cell would be."""
    inputs: dict[str, Any] = {
        field.name: input_definition(field, required=False) if typed else (str | None, None)
        for field in profile.whole.fields.values()
    }
    return create_model(type_name(profile.whole, "Options"), __base__=SurveyOptions, **inputs)


def body_schema(profile: Profile) -> type[BaseModel]:
    """The JSON body: that of a single request, with `points`."""
    inputs = inputs_schema(profile.whole)
    point: Any = create_model(
        type_name(profile.points, "Inputs"), __config__=inputs.model_config, **_place(profile)
    )
    points = Field(
        description="The ground, from the top down.",
        json_schema_extra={"minItems": 2, "maxItems": MAX_POINTS},
        fail_fast=True,
    )
    return create_model(inputs.__name__, __base__=inputs, points=(list[point], points))


def answer_schema(profile: Profile) -> type[BaseModel]:
    """That of a single request, with `points`."""
    outputs = create_model(type_name(profile.whole, "Outputs"), **output_definitions(profile.whole))
    point: Any = create_model(
        type_name(profile.points, "Answer"), **_place(profile), **output_definitions(profile.points)
    )
    return create_model(
        type_name(profile.whole, "Answer"),
        __base__=Provenance,
        outputs=(outputs, ...),
        points=(list[point], Field(description=profile.points.summary)),
    )


def bodies(profile: Profile) -> dict[str, Any]:
    """Each kind of body, by media type. The first is the one that the OpenAPI page offers."""
    described = body_schema(profile).model_json_schema()
    # A reference would be looked up from the root of the whole document.
    [described["properties"]["points"]["items"]] = described.pop("$defs").values()
    points = [{DISTANCE.name: x, ELEVATION.name: z} for x, z in profile.example]
    once = profile.whole.example
    rows = [point | once for point in points]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    file = {"type": "string", "format": "binary", "description": "A CSV, TSV or xlsx file."}
    return {
        "application/json": {"schema": described, "example": once | {"points": points}},
        "multipart/form-data": {"schema": {"type": "object", "properties": {FILE: file}, "required": [FILE]}},
        "text/csv": {
            "schema": {"type": "string"},
            "example": "\n".join(lines) + "\n",
        },
    }


def _place(profile: Profile) -> dict[str, Any]:
    return {field.name: input_definition(field, required=True) for field in profile.points.inputs}
