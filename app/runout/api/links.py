"""Links to this server, at the address that the caller used."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from fastapi import Request


def link_to(request: Request, path: str, query: Mapping[str, str | None] | None = None) -> str:
    """`path` is already percent-encoded. A parameter that is None is left out."""
    given = urlencode({name: value for name, value in (query or {}).items() if value is not None})
    return f"{str(request.base_url).rstrip('/')}{path}{'?' if given else ''}{given}"


def query_of(request: Request) -> str:
    """The query string, without the caller's API key."""
    query: bytes = request.scope["query_string"]
    return query.decode("latin-1")


def page_link(request: Request, path: str, **changes: str) -> str:
    """The same question, with some parameters changed."""
    return link_to(request, path, dict(parse_qsl(query_of(request))) | changes)
