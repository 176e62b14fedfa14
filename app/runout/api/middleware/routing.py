"""Steers a request before FastAPI does: the fast path for predictions, and the address behind a proxy."""

import re
from collections.abc import Iterable

from fastapi import Request
from fastapi.routing import APIRoute
from pydantic import HttpUrl
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

_SCHEME = re.compile(r"https?")
_HOST = re.compile(r"[\w.:\[\]-]+", re.ASCII)
_PREFIX = re.compile(r"(/[\w.~-]+)+/?", re.ASCII)


class FastPath:
    """Calls the endpoints of single predictions directly.

    FastAPI's routing and dependency solving cost more than a prediction, and these endpoints need neither.
    They remain FastAPI's routes too, for any request that does not match exactly.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes = {route.path: route for route in routes if isinstance(route, APIRoute)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and (route := self._routes.get(scope["path"])):
            scope["route"] = route
            response = await route.endpoint(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)


class PublicAddress:
    """Restores the address that the caller used, so that links are right behind a proxy.

    It comes from `public_url`, or else from the X-Forwarded-Proto, -Host and -Prefix headers. Those need no
    trusted sender, because they shape only the links in the sender's own answer.
    """

    def __init__(self, app: ASGIApp, public_url: HttpUrl | None) -> None:
        self._app = app
        self._fixed = public_url and (public_url.scheme, str(public_url).split("/")[2], public_url.path)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            scheme, host, prefix = self._fixed or (
                _first_value(headers.get("x-forwarded-proto"), _SCHEME),
                _first_value(headers.get("x-forwarded-host"), _HOST),
                _first_value(headers.get("x-forwarded-prefix"), _PREFIX),
            )
            scope["scheme"] = scheme or scope["scheme"]
            if host:
                headers["host"] = host
            if prefix := (prefix or "").rstrip("/"):
                scope["root_path"], scope["path"] = prefix, prefix + scope["path"]
                scope["raw_path"] = prefix.encode() + scope["raw_path"]
        await self._app(scope, receive, send)


def _first_value(header: str | None, form: re.Pattern[str]) -> str | None:
    """Return a header's first value, if well formed. It is the caller's: each proxy appends its own."""
    value = (header or "").partition(",")[0].strip()
    return value if form.fullmatch(value) else None
