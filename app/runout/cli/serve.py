"""`runout serve`."""

from typing import Annotated

import typer


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; one for each core is a good start.")] = 1,
) -> None:
    """Migrate the database and serve the API."""
    import asyncio

    import uvicorn

    from runout.service.service import Service
    from runout.settings import load_settings

    async def rehearse() -> None:
        async with Service(load_settings()).running():
            pass

    # A broken model or an absent database stops here with one message, not in each worker with a traceback.
    asyncio.run(rehearse())
    uvicorn.run(
        "runout.api.app:create_app", factory=True, host=host, port=port, workers=workers, access_log=False
    )
