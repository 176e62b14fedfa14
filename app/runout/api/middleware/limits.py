"""Limits how many heavy requests and reads of the record a worker handles at once."""

import asyncio
import re
from collections import Counter, defaultdict
from contextlib import AsyncExitStack

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runout.api import KEY_NAME
from runout.api.errors import problem_of
from runout.core.errors import UnavailableError
from runout.tables.temporary import closing_spools

# The history and the maps have a queue each, since a map may have to wait for the index of sites.
_READ_PATHS = re.compile(
    r"/v1/(requests|sites|observations|console/scenarios|tasks(?=/[^/]+/skill))|/ogc/collections"
)
_READS_PER_QUEUE = 2
_READS_AT_ONCE = 6
_READ_WAIT_SECONDS = 60


class Admission:
    """Refuses an upload or a download when all places are taken. Each keeps its place until fully sent.

    Every POST that gets here counts, since `FastPath` has already taken single predictions. Downloads get at
    most half of the places, so that readers cannot shut out predictions.
    """

    def __init__(self, app: ASGIApp, places: int) -> None:
        self._app, self._places, self._download_places = app, places, max(places // 2, 1)
        self._taken: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (scope["method"] == "POST" or scope["path"].endswith("/result")):
            await self._app(scope, receive, send)
            return
        kind = "upload" if scope["method"] == "POST" else "download"
        if self._taken.total() >= self._places:
            await _busy(f"{self._places} large jobs are already running or waiting.")(scope, receive, send)
        elif kind == "download" and self._taken[kind] >= self._download_places:
            await _busy(f"{self._download_places} downloads are already under way.")(scope, receive, send)
        else:
            self._taken[kind] += 1
            try:
                with closing_spools():
                    await self._app(scope, receive, send)
            finally:
                self._taken[kind] -= 1


class ReadQueue:
    """Lets a few reads of the record run at once, so that threads and connections are left for predictions.

    Each key waits in queues of its own, so one key's slow reads do not hold up another's. A read gives up
    its turn as its reply begins, so a slow caller holds none.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._running = asyncio.Semaphore(_READS_AT_ONCE)
        self._queues: defaultdict[object, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_READS_PER_QUEUE)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = _READ_PATHS.match(scope.get("path", ""))
        # An upload has had its place from `Admission`.
        if path is None or scope.get("method") == "POST":
            await self._app(scope, receive, send)
            return
        turn = AsyncExitStack()

        async def send_after_turn(message: Message) -> None:
            await turn.aclose()
            await send(message)

        async with turn:
            reply = self._app
            try:
                async with asyncio.timeout(_READ_WAIT_SECONDS):
                    await turn.enter_async_context(self._queues[scope.get(KEY_NAME), path[0]])
                    await turn.enter_async_context(self._running)
            except TimeoutError:
                reply = _busy(f"This read waited {_READ_WAIT_SECONDS} s behind other reads of the record.")
            await reply(scope, receive, send_after_turn)


def _busy(reason: str) -> ASGIApp:
    return problem_of(UnavailableError(reason))
