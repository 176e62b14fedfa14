import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.gully import BATCH, CSV, GULLY, PREDICT, survey
from tests.support.server import eventually

BATCH_ROWS = 60_000
_LONGEST_SECONDS = 120


class Load:
    """Callers that ask without pause, one of them with batches, and note what they were told.

    `answered` holds each answer's id and its number of rows; `statuses` has None for a broken connection.
    """

    def __init__(self, url, headers=None, callers=6):
        self.answered, self.statuses = {}, []
        self._url, self._headers, self._callers = url, headers, callers
        self._stop, self._threads = threading.Event(), ThreadPoolExecutor(callers)

    def wait_for(self, status, count):
        """Until that many more requests have ended with that status."""
        start = len(self.statuses)
        eventually(lambda: self.statuses[start:].count(status) >= count)

    def wait_for_a_batch(self):
        before = list(self.answered.values()).count(BATCH_ROWS)
        eventually(lambda: list(self.answered.values()).count(BATCH_ROWS) > before)

    def _call(self, rows):
        request = (
            {"url": PREDICT, "json": GULLY}
            if rows == 1
            else {"url": BATCH, "content": survey(rows), "headers": CSV}
        )
        deadline = time.monotonic() + _LONGEST_SECONDS
        with httpx.Client(base_url=self._url, headers=self._headers, timeout=45) as http:
            while not self._stop.is_set() and time.monotonic() < deadline:
                try:
                    # An answer counts from its first byte, even if the rest is cut off.
                    with http.stream("POST", **request) as reply:
                        status = reply.status_code
                        if status == 200:
                            self.answered[reply.headers["x-request-id"]] = rows
                        reply.read()
                except (httpx.NetworkError, httpx.RemoteProtocolError):
                    status = None
                self.statuses.append(status)
                if status != 200:
                    time.sleep(0.02)

    def __enter__(self):
        sizes = [BATCH_ROWS] + [1] * (self._callers - 1)
        self._running = [self._threads.submit(self._call, rows) for rows in sizes]
        return self

    def __exit__(self, *_):
        """A caller that timed out fails the test here: the server hung."""
        self._stop.set()
        for caller in self._running:
            caller.result()
        self._threads.shutdown()
