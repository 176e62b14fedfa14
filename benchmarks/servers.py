"""Starts Runout and its peers on loopback, each with one worker, and says how each is asked."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from tests.support.server import RUNOUT, free_port

PEERS = Path(__file__).parent / "peers"
UV = Path(sys.executable).with_name("uv")
NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "BENTOML_DO_NOT_TRACK": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}


@dataclass
class Contestant:
    """A server to be timed, which runs while its context is open.

    `encode` makes a peer's request from a matrix of features. Runout has none: it takes the user's own rows.
    """

    name: str
    command: list
    port: int
    ready_path: str
    predict_path: str
    folder: Path
    encode: Callable[[np.ndarray], dict] | None = None
    environment: dict = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def megabytes(self, measure: str = "VmRSS") -> float:
        """Return the resident memory now, or its peak if `measure` is VmHWM."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition(f"{measure}:")[2].split()[0]) * 1024 / 1e6

    def __enter__(self) -> "Contestant":
        self.folder.mkdir(parents=True, exist_ok=True)
        # Every program may keep its bytecode, as it would after an ordinary install.
        environment = os.environ | NO_TELEMETRY | {"PYTHONDONTWRITEBYTECODE": ""} | self.environment
        with httpx.Client(base_url=self.url) as http, (self.folder / "log").open("wb") as log:
            started = time.perf_counter()
            self._process = subprocess.Popen(
                self.command, cwd=self.folder, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            while self._process.poll() is None and time.perf_counter() < started + 120:
                with suppress(httpx.TransportError):
                    if http.get(self.ready_path).is_success:
                        self.seconds_to_ready = time.perf_counter() - started
                        return self
                time.sleep(0.01)
        self.__exit__()
        raise RuntimeError(f"{self.name} did not start:\n{(self.folder / 'log').read_text()[-3000:]}")

    def __exit__(self, *_: object) -> None:
        # BentoML's worker is in a process group of its own, and only an orderly stop ends it.
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def runout(
    name: str, task: str, folder: Path, database_url: str | None = None, workers: int = 1
) -> Contestant:
    """Return Runout with its default settings."""
    port = free_port()
    settings = {
        "RUNOUT_DATABASE_URL": database_url or f"sqlite:///{folder}/runout.db",
        "XDG_DATA_HOME": str(folder),
    }
    command = [RUNOUT, "serve", "--port", str(port), "--workers", str(workers)]
    return Contestant(
        name, command, port, "/health/ready", f"/v1/predict/{task}", folder, environment=settings
    )


def empty_route(folder: Path) -> Contestant:
    """Return a FastAPI route that does nothing, which shows the framework's own limit."""
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "empty_route:app", "--app-dir", PEERS, "--port", str(port)]
    return Contestant("An empty FastAPI route", [*command, "--no-access-log"], port, "/", "/", folder)


def install(package: str, venvs: Path) -> tuple[Path, str]:
    """Install a package in its own virtual environment, and return its programs' folder and its version."""
    python = venvs / package / "bin" / "python"
    if not python.exists():
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, venvs / package], check=True)
    needs = [package, "onnxruntime", "onnx", "pandas", "uvicorn[standard]"]
    subprocess.run([UV, "pip", "install", "--quiet", "--python", python, *needs], check=True, cwd=venvs)
    asking = f"from importlib.metadata import version; print(version('{package}'))"
    return python.parent, subprocess.check_output([python, "-c", asking], text=True).strip()


def mlserver(graph: Path, venvs: Path, folder: Path, *, batching: bool) -> Contestant:
    """Return MLServer in one process, with its metrics, compression and debug log off."""
    (programs, version), port = install("mlserver", venvs), free_port()
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "parallel_workers": 0}
    server |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    model = {
        "name": "graph",
        "implementation": "mlserver_runtime.OnnxRuntime",
        "parameters": {"uri": str(graph)},
    }
    if batching:
        model |= {"max_batch_size": 32, "max_batch_time": 0.002}
    folder.mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model))

    def encode(matrix: np.ndarray) -> dict:
        tensor = {
            "name": "features",
            "shape": matrix.shape,
            "datatype": "FP64",
            "data": matrix.ravel().tolist(),
        }
        return {"inputs": [tensor]}

    name = f"MLServer {version}" + (", adaptive batching" if batching else "")
    paths = ("/v2/models/graph/ready", "/v2/models/graph/infer")
    return Contestant(
        name, [programs / "mlserver", "start", "."], port, *paths, folder, encode, {"PYTHONPATH": str(PEERS)}
    )


def bentoml(graph: Path, venvs: Path, folder: Path) -> Contestant:
    (programs, version), port = install("bentoml", venvs), free_port()
    command = [programs / "bentoml", "serve", "bentoml_service:Graph", "--working-dir", PEERS]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = {"GRAPH": str(graph), "BENTOML_HOME": str(folder)}
    return Contestant(
        f"BentoML {version}",
        command,
        port,
        "/readyz",
        "/predict",
        folder,
        lambda m: {"features": m.tolist()},
        environment,
    )


def mlflow(graph: Path, venvs: Path, folder: Path) -> Contestant:
    (programs, version), port = install("mlflow", venvs), free_port()
    folder.mkdir(parents=True)
    saving = [programs / "python", PEERS / "mlflow_model.py", graph, "model"]
    subprocess.run(saving, check=True, cwd=folder, env=os.environ | NO_TELEMETRY, capture_output=True)
    command = [
        programs / "mlflow",
        "models",
        "serve",
        "--model-uri",
        folder / "model",
        "--env-manager",
        "local",
    ]
    command += ["--workers", "1", "--host", "127.0.0.1", "--port", str(port)]
    environment = {"PATH": f"{programs}:{os.environ['PATH']}", "UVICORN_ACCESS_LOG": "false"}
    return Contestant(
        f"MLflow {version}",
        command,
        port,
        "/ping",
        "/invocations",
        folder,
        lambda m: {"inputs": m.tolist()},
        environment,
    )


def single_bodies(server: Contestant, rows: pl.DataFrame, features: np.ndarray) -> Path:
    """Write a file with one request's body on each line, and return its path."""
    bodies = [server.encode(row[None]) for row in features] if server.encode else rows.to_dicts()
    path = server.folder / "bodies.jsonl"
    path.write_text("".join(f"{json.dumps(body)}\n" for body in bodies))
    return path
