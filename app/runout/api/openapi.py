"""Builds the OpenAPI document: what FastAPI derives from the routes, plus errors and security schemes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import orjson
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from starlette.routing import Route

from runout.api.errors import Problem
from runout.api.middleware.auth import SECURITY_SCHEMES
from runout.api.routes import TaskRouter
from runout.core.catalog import Catalog
from runout.service.app import Service

DESCRIPTION = """
Landslide hazard predictions: impulse waves, front velocity, debris-flow volume and risk, and rockfall.

Open a route under **Predict** and press **Execute**; each is filled with an example. A task with no model
says how to train one. An answer has bounds (`_low`, `_high`) where data can calibrate
them, says whether the model has seen such inputs (`in_range`) and what stands behind it (`evidence`), and is
recorded before it is sent.
"""

PAGE_OPTIONS = {
    "tryItOutEnabled": True,
    "defaultModelExpandDepth": 2,
    "defaultModelsExpandDepth": 0,
    "displayRequestDuration": True,
    # The default sends the document's address to a validator on the internet.
    "validatorUrl": None,
}


def _path_fields(catalog: Catalog) -> dict[str, dict[str, Any]]:
    """Return an example and a description for each field of a path, by its name.

    The document needs no key, so its ids are made up rather than taken from the record.
    """
    model = catalog.trained[0]
    return {
        "task": {"example": model.task.name, "description": f"One of: {', '.join(catalog.tasks)}."},
        "model": {"example": model.name, "description": "One of the task's models."},
        "site_id": {"example": "example", "description": "The `site_id` that the site was sent with."},
        "id": {
            "example": "01a00000-0000-7000-8000-000000000000",
            "description": "Replace this with an id from an answer or a list.",
        },
    }


def describe(app: FastAPI, routers: Sequence[APIRouter], service: Service) -> None:
    """Serve `/openapi.json`. The document is built when first asked for, and when models come or go."""

    @lru_cache(maxsize=1)
    def document(model_names: object) -> dict[str, Any]:
        shown = APIRouter(generate_unique_id_function=lambda route: route.name)
        for router in routers:
            shown.include_router(router.described() if isinstance(router, TaskRouter) else router)
        whole = get_openapi(
            title=app.title, version=app.version, description=DESCRIPTION, routes=shown.routes
        )
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        whole["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        whole["components"]["securitySchemes"] = SECURITY_SCHEMES
        # The empty alternative is a server on loopback with no keys.
        whole["security"] = [{name: []} for name in SECURITY_SCHEMES] + [{}]
        path_fields = _path_fields(service.catalog)
        for path in whole["paths"].values():
            for parameter in (each for route in path.values() for each in route.get("parameters", ())):
                if parameter["in"] == "path":
                    parameter |= path_fields.get(parameter["name"], {}) | parameter
            if "post" in path:
                # A body that a route declares by hand brings along the types that it refers to.
                for body in path["post"].get("requestBody", {}).get("content", {}).values():
                    whole["components"]["schemas"] |= body.get("schema", {}).pop("$defs", {})
        return whole

    def serve_document(request: Request) -> Response:
        prefix = request.scope.get("root_path")
        servers = {"servers": [{"url": prefix}]} if prefix else {}
        catalog = service.catalog
        names = tuple(tuple(catalog.models(task)) for task in catalog.tasks.values())
        return Response(orjson.dumps(document(names) | servers), media_type="application/json")

    # Ahead of FastAPI's own route, which would work the document out on the event loop.
    app.router.routes.insert(0, Route("/openapi.json", serve_document))
