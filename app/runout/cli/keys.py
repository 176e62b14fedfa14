"""`runout keys`."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from runout.cli.failures import explained

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

Result = TypeVar("Result")

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command()
@explained
def create(
    name: Annotated[
        str, typer.Argument(help="Who or what holds it. Each of its requests is recorded under this.")
    ],
    read_only: Annotated[
        bool, typer.Option("--read-only", help="It may read history and maps, not predict.")
    ] = False,
) -> None:
    """Print a new key, once. From now on every data route needs a key."""
    from runout.store.keys import Access, create_key

    access = Access.READ_ONLY if read_only else Access.READ_WRITE
    secret = _in_database(lambda connection: create_key(connection, name, access))
    _wait_until_in_force()
    typer.echo(secret)
    typer.echo(f'The {access} key "{name}" is in force. Keep it now: only its hash is stored.', err=True)


@app.command("list")
@explained
def list_() -> None:
    """Show every key's name, access and dates (UTC)."""
    from rich import print
    from rich.table import Table

    from runout.store.keys import list_keys

    table = Table("Name", "Access", "Created", "Revoked", box=None)
    for key in _in_database(list_keys):
        dates = (f"{date:%Y-%m-%d %H:%M}" if date else "" for date in (key.created_at, key.revoked_at))
        table.add_row(key.name, key.access, *dates)
    print(table)


@app.command()
@explained
def revoke(name: Annotated[str, typer.Argument(help="The key's name.")]) -> None:
    """Stop a key from working, on every server that shares this database."""
    from runout.store.keys import revoke_key

    _in_database(lambda connection: revoke_key(connection, name))
    _wait_until_in_force()
    typer.echo(f'The key "{name}" is revoked.')


def _in_database(work: Callable[["AsyncConnection"], Awaitable[Result]]) -> Result:
    import asyncio

    from runout.service.service import open_store
    from runout.settings import load_settings

    async def run() -> Result:
        async with open_store(load_settings()) as store, store.connect() as connection:
            return await work(connection)

    return asyncio.run(run())


def _wait_until_in_force() -> None:
    from runout.service.keyring import FRESH_SECONDS

    time.sleep(FRESH_SECONDS)
