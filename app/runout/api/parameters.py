"""Query parameters as the OpenAPI page shows them."""

from typing import Any

from runout.api.options import QueryOptions


def parameters(schema: type[QueryOptions], models: list[str] | None = None) -> list[dict[str, Any]]:
    """The OpenAPI description of a route's options, with `models` as the choices of `model`."""
    described = []
    whole = schema.model_json_schema()
    for name, field in whole["properties"].items():
        # An optional parameter is left out, never null.
        field |= field.pop("anyOf", [{}])[0]
        field = {key: value for key, value in field.items() if value is not None}
        if name == "model" and models:
            field["enum"] = models
        required = name in whole.get("required", ())
        description = field.pop("description", "")
        # A list is one parameter, with commas.
        style = {"style": "form", "explode": False} if field.get("type") == "array" else {}
        described.append(
            {
                "name": name,
                "in": "query",
                "required": required,
                "description": description,
                "schema": field,
                **style,
            }
        )
    return described
