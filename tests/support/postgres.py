import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.requirements import missing
from tests.support.server import eventually, free_port, is_listening

PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server} user=runout
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""


class ThrowawayPostgres:
    """A Postgres of its own in a temporary folder, from the installed binaries."""

    def __init__(self, parent=None, *, fsync=True):
        self._fsync = "on" if fsync else "off"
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

    def new_database(self, encoding="UTF8", **defaults):
        """The URL of an empty database, whose sessions start with these settings."""
        name = f"runout_{next(self._numbers)}"
        self.execute(
            f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0",
            *(f"ALTER DATABASE {name} SET {setting} = '{value}'" for setting, value in defaults.items()),
        )
        return f"postgresql://runout@127.0.0.1:{self.port}/{name}"

    def execute(self, *statements):
        url = f"postgresql://runout@127.0.0.1:{self.port}/postgres"
        self._run(
            "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", *(f"--command={s}" for s in statements), url
        )

    @contextmanager
    def behind_pgbouncer(self, url):
        """The URL of the same database through PgBouncer in transaction mode, with four sessions."""
        program = (
            shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin") or missing("pgbouncer")
        )
        port = free_port()
        (self.folder / "pgbouncer.ini").write_text(PGBOUNCER.format(server=self.port, port=port))
        with subprocess.Popen(
            [program, "--quiet", "pgbouncer.ini"], cwd=self.folder, user=self._user
        ) as process:
            try:
                eventually(lambda: is_listening(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.terminate()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += f" -c fsync={self._fsync}"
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
