"""Finishes the OpenAPI document that FastAPI derives from the routes."""

from functools import cache
from typing import Any

from fastapi import FastAPI

from runout.api import idempotency
from runout.api.credentials import SECURITY_SCHEMES
from runout.api.problems import Problem

DESCRIPTION = """
Landslide hazard predictions: impulse waves, front velocity, debris-flow volume and risk, and rockfall.

Open a route under **Predict** and press **Execute**; each is filled with an example that works.
Every answer has bounds (`_low`, `_high`), says whether the model has seen such inputs (`in_range`) and
what stands behind it (`evidence`), and is recorded before it is sent.
"""

PAGE_OPTIONS = {
    "tryItOutEnabled": True,
    "defaultModelExpandDepth": 2,
    "defaultModelsExpandDepth": 0,
    "displayRequestDuration": True,
    # The default sends the document's address to a validator on the internet.
    "validatorUrl": None,
}


def finish_document(app: FastAPI) -> None:
    """Add what the routes refer to but FastAPI cannot see."""
    derive = app.openapi

    @cache
    def document() -> dict[str, Any]:
        whole = derive()
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        whole["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        whole["components"]["securitySchemes"] = SECURITY_SCHEMES
        # The empty alternative is a server on loopback with no keys.
        whole["security"] = [{name: []} for name in SECURITY_SCHEMES] + [{}]
        for path in whole["paths"].values():
            if "post" in path:
                path["post"].setdefault("parameters", []).append(idempotency.PARAMETER)
                # A body that a route declares by hand brings along the types that it refers to.
                for body in path["post"].get("requestBody", {}).get("content", {}).values():
                    whole["components"]["schemas"] |= body.get("schema", {}).pop("$defs", {})
        return whole

    app.openapi = document  # type: ignore[method-assign]
