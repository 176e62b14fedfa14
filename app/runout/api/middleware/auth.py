"""Decides who may ask, how often and how much, before any route runs.

A server needs API keys unless it listens on loopback and has none. It then answers only its own machine.
"""

import base64
import binascii
import math
from collections.abc import Collection, Mapping
from functools import lru_cache
from ipaddress import ip_address
from time import monotonic
from urllib.parse import unquote_to_bytes, urlsplit

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runout.api import HEADERS, KEY_NAME
from runout.api.errors import problem, problem_of
from runout.core.errors import TooLargeError, UnavailableError
from runout.service.app import Service
from runout.store.keys import Access

_KEY_PARAMETER = b"api_key"

SECURITY_SCHEMES = {
    "ApiKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "Needed unless the server listens on loopback and has no keys. See `runout keys`.",
    }
}

_PROXY_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")
)

# These hold no data. Whatever is not listed here needs a key, so a new route is closed by default.
_PROBES = ("/health/live", "/health/ready")
_PAGES = ("/", "/docs", "/openapi.json", "/favicon.ico")
_PAGE_FILES = ("/console/", "/static-offline-docs/")
_READ_METHODS = ("GET", "HEAD", "OPTIONS")


class AccessControl:
    """Checks a request's API key, its rate and the size of its body.

    A request that is stopped here is logged but not recorded, so that a stranger cannot fill the database.
    """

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
        await (refusal or self._app)(
            scope, _limit_body(receive, headers, self._settings.max_upload_bytes), send
        )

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
        if key.access != Access.READ_WRITE and scope["method"] not in _READ_METHODS:
            return problem(403, f'The key "{key.name}" is read-only, and this request writes to the record.')
        if wait := self._rates.wait_for(key.name):
            detail = f'The key "{key.name}" may make {self._rates.per_second:g} requests a second.'
            return problem(429, detail, headers={"Retry-After": str(math.ceil(wait))})
        return None


def _limit_body(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> Receive:
    """Make reading a body fail past `limit` bytes, or at once if its stated length is too great."""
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


class RateLimit:
    """A token bucket for each key, holding one second's worth of requests. Each worker keeps its own."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._capacity = max(per_second, 1.0)
        self._buckets: dict[str, tuple[float, float]] = {}

    def wait_for(self, name: str) -> float:
        """Take a token and return 0, or return the seconds until the key has one."""
        now = monotonic()
        tokens, counted_at = self._buckets.get(name, (self._capacity, now))
        tokens = min(self._capacity, tokens + (now - counted_at) * self.per_second)
        if tokens < 1:
            return (1 - tokens) / self.per_second
        self._buckets[name] = (tokens - 1, now)
        return 0.0


def take_secret(scope: Scope, headers: Mapping[bytes, bytes]) -> bytes | None:
    """Return the API key sent. One in the URL is removed, so that no record, link or log holds it."""
    from_url = _take_from_query(scope) if scope["query_string"] else None
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() == b"basic":
        # GIS tools offer a user name and password. The key is the password.
        try:
            return base64.b64decode(value).partition(b":")[2]
        except binascii.Error:
            return None
    return headers.get(b"x-api-key") or from_url


def _take_from_query(scope: Scope) -> bytes | None:
    secret, kept = None, []
    for pair in scope["query_string"].split(b"&"):
        name, _, value = pair.partition(b"=")
        if unquote_to_bytes(name).lower() == _KEY_PARAMETER:
            secret = unquote_to_bytes(value)
        else:
            kept.append(pair)
    scope["query_string"] = b"&".join(kept)
    return secret


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Return whether an address or a name can only mean this machine. No name is looked up."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def why_foreign(headers: Mapping[bytes, bytes], allowed_origins: Collection[str]) -> str | None:
    """Return why a server with no keys must refuse this request, or None if it is truly local.

    Any web page can make its visitor's browser call loopback, directly or by pointing its own name there.
    """
    host = headers.get(b"host", b"localhost")
    if not _names_loopback(host):
        return "Its Host header does not name this machine."
    if not _PROXY_HEADERS.isdisjoint(headers):
        return "It came through a proxy."
    origin = headers.get(b"origin")
    if origin is None or origin == b"http://" + host or origin.decode("latin-1") in allowed_origins:
        return None
    return "It comes from a page of another origin, which RUNOUT_CORS_ORIGINS does not list."


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    try:
        return b"@" not in host and is_loopback(urlsplit(f"//{host.decode('latin-1')}").hostname or "")
    except ValueError:
        return False
