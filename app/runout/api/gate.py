"""Decides who may ask, how often and how much, before any route runs."""

import math
from collections.abc import Mapping

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runout.api.credentials import take_secret
from runout.api.loopback import is_loopback, why_foreign
from runout.api.problems import problem, problem_of
from runout.api.scope import HEADERS, KEY_NAME
from runout.core.errors import TooLargeError, UnavailableError
from runout.service.rates import RateLimit
from runout.service.service import Service
from runout.store.keys import Access

# These hold no data. Whatever is not listed here needs a key, so a new route is closed by default.
_PROBES = ("/health/live", "/health/ready")
_PAGES = ("/", "/docs", "/openapi.json", "/favicon.ico")
_PAGE_FILES = ("/console/", "/static-offline-docs/")
_READING = ("GET", "HEAD", "OPTIONS")


class Gate:
    """A request that is stopped here is logged but not recorded: a stranger must not fill the database."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._settings, self._keyring = app, service.settings, service.keyring
        self._always_keyed = service.settings.needs_key
        self._rates = RateLimit(service.settings.max_requests_per_second)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            await self._app(scope, receive, send)
            return
        scope[HEADERS] = headers = dict(scope["headers"])
        try:
            refusal = await self._refusal(scope, headers)
        except UnavailableError as error:
            refusal = problem_of(error)
        await (refusal or self._app)(scope, _limited(receive, headers, self._settings.max_upload_bytes), send)

    async def _refusal(self, scope: Scope, headers: Mapping[bytes, bytes]) -> Response | None:
        secret = take_secret(scope, headers)
        is_page = scope["path"] in _PAGES or scope["path"].startswith(_PAGE_FILES)
        # The address is checked here too, for a server that was not started by `runout serve`.
        keyed = self._always_keyed or not is_loopback((scope.get("server") or ("",))[0])
        foreign = None if keyed else why_foreign(headers, self._settings.cors_origins)
        if is_page and not foreign:
            return None
        # The metrics are needed most while the database is down, and hold nothing of the record.
        await (
            self._keyring.refresh_if_possible() if scope["path"] == "/metrics" else self._keyring.refresh()
        )
        if keyed or self._keyring.any_exist:
            return None if is_page else self._check_key(scope, secret)
        if foreign:
            remedy = "To serve others, make a key with: runout keys create NAME"
            return problem(
                403, f"With no API keys, this server answers only its own machine. {foreign} {remedy}"
            )
        return None

    def _check_key(self, scope: Scope, secret: bytes | None) -> Response | None:
        if (key := self._keyring.find(secret) if secret else None) is None:
            fault = "The API key is unknown or revoked." if secret else "This server needs an API key."
            detail = f"{fault} Send one in the header Authorization: Bearer KEY"
            return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})
        scope[KEY_NAME] = key.name
        if key.access != Access.READ_WRITE and scope["method"] not in _READING:
            return problem(403, f'The key "{key.name}" is read-only, and a prediction writes to the record.')
        if wait := self._rates.wait_for(key.name):
            detail = f'The key "{key.name}" may make {self._rates.per_second:g} requests a second.'
            return problem(429, detail, headers={"Retry-After": str(math.ceil(wait))})
        return None


def _limited(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> Receive:
    """A body past the limit fails as it is read: at once if it states its length, or else as it passes it."""
    stated = int(headers.get(b"content-length", 0))
    if 0 < stated <= limit and b"transfer-encoding" not in headers:
        return receive
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        if stated <= limit:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        raise TooLargeError(f"An upload may have at most {limit:,} bytes (RUNOUT_MAX_UPLOAD_BYTES).")

    return receive_within_limit
