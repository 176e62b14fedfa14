"""Puts a local server under load with wrk."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

SCRIPT = Path(__file__).with_suffix(".lua")


class Rate(NamedTuple):
    per_second: float
    p99_ms: float


def load(url: str, bodies: Path, connections: int, seconds: int, key: str | None = None) -> Rate:
    """Post the bodies in a file for some seconds, and return the rate. Any failed request voids the run."""
    program = shutil.which("wrk")
    if not program:
        raise SystemExit("The benchmarks need wrk. On Debian: apt-get install wrk")
    command = [
        program,
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout=30s",
        "-s",
        SCRIPT,
        url,
        "--",
        bodies,
    ]
    output = subprocess.run(
        [*command, *([f"Bearer {key}"] if key else [])], check=True, capture_output=True, text=True
    )
    requests, microseconds, p99, failed = map(float, output.stdout.splitlines()[-1].split())
    if failed or not requests:
        raise RuntimeError(f"{failed:.0f} of {requests:.0f} requests to {url} failed.")
    return Rate(requests / microseconds * 1e6, p99 / 1e3)
