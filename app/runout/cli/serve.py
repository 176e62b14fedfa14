"""`runout serve`: starts the server, in one process or several."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from starlette.types import ASGIApp

# Time for the largest batch to be answered and committed after SIGTERM.
DRAIN_SECONDS = 60
# Inside the folder that the workers share.
_MODEL_COPIES = "models"


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs API keys.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; one for each core is a good start.")] = 1,
) -> None:
    """Migrate the database and serve the API."""
    # Start-up makes no garbage to speak of. The application turns the collector back on.
    gc.disable()
    import asyncio
    import logging.config
    from contextlib import ExitStack
    from functools import partial
    from tempfile import TemporaryDirectory

    import uvicorn

    from runout.api.app import create_app
    from runout.api.middleware.auth import is_loopback
    from runout.api.middleware.protocol import Connection
    from runout.api.middleware.telemetry import LOGGING, SHARED_FOLDER_VARIABLE
    from runout.service.app import open_store, watch_models
    from runout.settings import load_settings

    async def prepare_database() -> str:
        async with open_store(settings, make_first_key=True) as store:
            return store.database.location

    # Workers are new processes, and take what they are told from the environment.
    if not is_loopback(host):
        os.environ["RUNOUT_REQUIRE_KEY"] = "true"
    logging.config.dictConfig(LOGGING)
    logging.captureWarnings(True)
    settings = load_settings()
    with ExitStack() as cleanup:
        # A broken model or an absent database stops here with one message, not with each worker's traceback.
        if workers == 1:
            app: ASGIApp | str = create_app(settings)
        else:
            app = f"{__name__}:create_worker_app"
            shared = cleanup.enter_context(TemporaryDirectory(prefix="runout-workers-"))
            os.environ[SHARED_FOLDER_VARIABLE] = shared
            watch_models(settings, Path(shared, _MODEL_COPIES))
            gc.enable()
            gc.collect()
        location = asyncio.run(prepare_database())
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        logging.getLogger(__name__).info(
            "Console at %s/ and API at %s/docs, recording to %s", address, address, location
        )
        uvicorn.run(
            app,
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            http=partial(Connection, max_stall_seconds=settings.max_stall_seconds),  # type: ignore[arg-type]
            log_config=LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=DRAIN_SECONDS,
        )


def create_worker_app() -> "ASGIApp":
    """Return a worker's application. If the parent is killed, the worker finishes its requests and exits."""
    import logging
    import multiprocessing
    import signal
    import threading

    from runout.api.app import create_app
    from runout.api.middleware.telemetry import SHARED_FOLDER_VARIABLE

    def stop_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_after_parent, name="parent-watch", daemon=True).start()
    logging.captureWarnings(True)
    return create_app(model_copies=Path(os.environ[SHARED_FOLDER_VARIABLE], _MODEL_COPIES))
