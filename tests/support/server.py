import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

RUNOUT = Path(sys.executable).with_name("runout")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=60):
    """The first true result of `condition`, which may fail to connect meanwhile."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"still not so after {seconds} s")


class Server:
    """A real `runout serve` on a free port of loopback. `http` is a client for it."""

    def __init__(self, arguments, settings, log, command=(RUNOUT,), port=None, stderr=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # The server closes an idle connection after 5 s, and a request must not race with that.
        self.http = httpx.Client(base_url=self.url, timeout=120, limits=httpx.Limits(keepalive_expiry=2))
        self._log = log
        environment = os.environ | {f"RUNOUT_{name.upper()}": str(value) for name, value in settings.items()}
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*command, "serve", "--port", str(self.port), *arguments],
                env=environment,
                cwd=log.parent,
                stdout=output,
                stderr=stderr or output,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            return self.http.get("/health/ready").is_success

        eventually(ready)
        return self

    def kill(self):
        """SIGKILL for the server and its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.kill()
