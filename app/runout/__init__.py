"""Landslide hazard predictions with honest intervals."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runout.client import Client, ServerError

__all__ = ["Client", "ServerError"]


def __getattr__(name: str) -> Any:
    """The server and the command line are in this package too, and have no use for httpx."""
    if name not in __all__:
        raise AttributeError(f"module 'runout' has no attribute {name!r}")
    from runout import client

    return getattr(client, name)
