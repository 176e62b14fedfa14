"""The ways in which a caller can send an API key."""

import base64
import binascii
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from starlette.types import Scope

_PARAMETER = b"api_key"

SECURITY_SCHEMES = {
    "ApiKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "Needed unless the server listens on loopback and has no keys. See `runout keys`.",
    }
}


def take_secret(scope: Scope, headers: Mapping[bytes, bytes]) -> bytes | None:
    """The key that was sent. One in the URL is taken out of it, so that no record, link or log holds it."""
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
        if unquote_to_bytes(name).lower() == _PARAMETER:
            secret = unquote_to_bytes(value)
        else:
            kept.append(pair)
    scope["query_string"] = b"&".join(kept)
    return secret
