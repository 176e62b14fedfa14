import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.server import free_port


class ThrowawayPostgres:
    """A Postgres of its own in a temporary folder, from the installed binaries."""

    def __init__(self, parent=None):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="runout-postgres-", dir=parent))
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._numbers = itertools.count()

    @staticmethod
    def binaries():
        """Debian keeps them off the PATH."""
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        return found and Path(found).resolve().parent

    def new_database(self):
        name = f"runout_{next(self._numbers)}"
        self._run("createdb", "--host", "127.0.0.1", "--port", str(self.port), "--username", "runout", name)
        return f"postgresql://runout@127.0.0.1:{self.port}/{name}"

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--pgdata", "data", "--log", "log", "--wait", "--options", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "--pgdata", "data", "--mode", mode, "--wait")

    @contextmanager
    def frozen(self):
        """Its connections stay open and nothing answers, as when a network drops packets."""
        leader = int((self.folder / "data" / "postmaster.pid").read_text().split()[0])
        os.kill(leader, signal.SIGSTOP)
        children = list(map(int, Path(f"/proc/{leader}/task/{leader}/children").read_text().split()))
        try:
            for child in children:
                os.kill(child, signal.SIGSTOP)
            yield
        finally:
            for process in (*children, leader):
                os.kill(process, signal.SIGCONT)

    def _run(self, program, *arguments):
        command = [self.binaries() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb",
            "--username=runout",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
            "data",
        )
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)
