"""Tells a request made on this machine from one that only arrived through it."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

_PROXY_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")
)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Whether an address or a name can only mean this machine. No name is looked up."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def why_foreign(headers: Mapping[bytes, bytes], allowed_origins: Collection[str]) -> str | None:
    """Why a server with no keys must refuse this request, if it must.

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
