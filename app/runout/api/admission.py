"""Bounds how many heavy requests a worker has in hand."""

from starlette.types import ASGIApp, Receive, Scope, Send

from runout.api.problems import problem_of
from runout.core.errors import UnavailableError


class Admission:
    """A heavy request holds memory from its first byte in to its last byte out, so it counts for that long.

    Single predictions have been taken off before this layer, which leaves every other POST, and downloads.
    """

    def __init__(self, app: ASGIApp, places: int) -> None:
        self._app, self._places, self._taken = app, places, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (scope["method"] == "POST" or scope["path"].endswith("/result")):
            await self._app(scope, receive, send)
        elif self._taken >= self._places:
            busy = UnavailableError(f"{self._places} large jobs are already running or waiting.")
            await problem_of(busy)(scope, receive, send)
        else:
            self._taken += 1
            try:
                await self._app(scope, receive, send)
            finally:
                self._taken -= 1
