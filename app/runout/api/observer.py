"""Times, counts and logs every request."""

from collections.abc import Awaitable
from datetime import UTC, datetime
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runout.api import metrics
from runout.api.logs import AccessLog
from runout.api.scope import KEY_NAME, RECORD


class Observer:
    """The outermost layer. It notes a request's route, never its URL, where a key could be."""

    def __init__(self, app: ASGIApp, log: AccessLog | None) -> None:
        self._app, self._log = app, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), 500

        def send_noting_status(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-content-type-options", b"nosniff")]
            return send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            seconds, record = perf_counter() - started, scope.get(RECORD)
            route = scope["route"].path if "route" in scope else "none"
            metrics.count(route, status, seconds, record)
            if self._log:
                self._log.add(
                    {
                        "time": datetime.now(UTC),
                        "level": "info" if status < 500 else "error",
                        "message": "request",
                        "request_id": record and record.id,
                        "method": scope["method"],
                        "route": route,
                        "status": status,
                        "duration_ms": round(seconds * 1e6) / 1e3,
                        "key": scope.get(KEY_NAME),
                        "client": (scope.get("client") or (None,))[0],
                    }
                )
