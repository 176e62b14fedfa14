import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.requirements import missing
from tests.support.server import eventually, free_port

PROXY_CONF = Path(__file__).parents[2] / "docker" / "proxy.conf"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    upstream runout {{ {servers} keepalive 64; keepalive_timeout 4s; }}
    include {proxy};
    access_log access.log runout;
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://runout; }} }}
}}
"""


@contextmanager
def nginx_before(ports, folder):
    """The URL of an nginx that spreads requests over these ports, with the project's proxy settings."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin") or missing("nginx")
    port = free_port()
    servers = " ".join(f"server 127.0.0.1:{replica} fail_timeout=2s;" for replica in ports)
    (folder / "nginx.conf").write_text(CONFIGURATION.format(servers=servers, proxy=PROXY_CONF, port=port))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/health/ready").is_success)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
