"""Makes a request look as its caller sent it, so that links are right behind a proxy."""

import re

from pydantic import HttpUrl
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

_SCHEME = re.compile(r"https?")
_HOST = re.compile(r"[\w.:\[\]-]+", re.ASCII)
_PREFIX = re.compile(r"(/[\w.~-]+)+/?", re.ASCII)


class PublicAddress:
    """Takes the address from `public_url`, or else from the X-Forwarded-Proto, -Host and -Prefix headers.

    Those headers need no trusted sender: they shape only the links in the sender's own answer.
    """

    def __init__(self, app: ASGIApp, public_url: HttpUrl | None) -> None:
        self._app = app
        self._fixed = public_url and (public_url.scheme, str(public_url).split("/")[2], public_url.path)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            scheme, host, prefix = self._fixed or (
                _first(headers.get("x-forwarded-proto"), _SCHEME),
                _first(headers.get("x-forwarded-host"), _HOST),
                _first(headers.get("x-forwarded-prefix"), _PREFIX),
            )
            scope["scheme"] = scheme or scope["scheme"]
            if host:
                headers["host"] = host
            if prefix := (prefix or "").rstrip("/"):
                scope["root_path"], scope["path"] = prefix, prefix + scope["path"]
                scope["raw_path"] = prefix.encode() + scope["raw_path"]
        await self._app(scope, receive, send)


def _first(header: str | None, form: re.Pattern[str]) -> str | None:
    """Each proxy on the way appends its own value; the first is the caller's."""
    value = (header or "").partition(",")[0].strip()
    return value if form.fullmatch(value) else None
