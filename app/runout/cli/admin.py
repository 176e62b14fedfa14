"""The commands that manage a server's database: `runout keys` and `runout prune`."""

import re
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from runout.cli.common import explained

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from runout.service.history import Tally


Result = TypeVar("Result")

keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)

_DAY = timedelta(days=1)
# A year has 366 days here, so that nothing goes before a rule of "keep for N years" allows.
_AGE_UNITS = {"h": _DAY / 24, "d": _DAY, "w": 7 * _DAY, "y": 366 * _DAY}


@keys.command()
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


@keys.command("list")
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


@keys.command()
@explained
def revoke(name: Annotated[str, typer.Argument(help="The key's name.")]) -> None:
    """Stop a key from working, on every server that shares this database."""
    from runout.store.keys import revoke_key

    _in_database(lambda connection: revoke_key(connection, name))
    _wait_until_in_force()
    typer.echo(f'The key "{name}" is revoked.')


def _in_database(work: Callable[["AsyncConnection"], Awaitable[Result]]) -> Result:
    import asyncio

    from runout.service.app import open_store
    from runout.settings import load_settings

    async def run() -> Result:
        async with open_store(load_settings()) as store, store.connect() as connection:
            return await work(connection)

    return asyncio.run(run())


def _wait_until_in_force() -> None:
    """Wait until every running server's cached list of keys has expired."""
    from runout.service.keyring import FRESH_SECONDS

    time.sleep(FRESH_SECONDS)


def _parse_age(text: str) -> timedelta:
    if (
        not (age := re.fullmatch(r"([0-9]{1,5}) ?([hdwy])", text))
        or int(age[1]) * _AGE_UNITS[age[2]] > 365_000 * _DAY
    ):
        raise typer.BadParameter("Give hours, days, weeks or years, as in 12h, 90d, 26w or 5y.")
    return int(age[1]) * _AGE_UNITS[age[2]]


def prune(
    older_than: Annotated[
        timedelta, typer.Option(parser=_parse_age, metavar="AGE", help="As in 12h, 90d, 26w or 5y.")
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without it, nothing is deleted.")] = False,
    maps_too: Annotated[
        bool,
        typer.Option("--maps-too", help="Also take the sites whose latest result is that old off the maps."),
    ] = False,
) -> None:
    """Say which old requests would be deleted and, with --yes, delete them. Servers may keep running."""
    import asyncio

    from runout.service import history
    from runout.service.app import open_store
    from runout.settings import load_settings

    before = datetime.now(UTC) - older_than

    async def run() -> "Tally":
        async with open_store(load_settings()) as store:
            typer.echo(f"Requests before {before:%Y-%m-%d %H:%M} UTC in {store.database.location}")
            return await history.prune(store, before, keep_maps=not maps_too, delete=yes)

    _report_pruning(asyncio.run(run()), deleted=yes)


def _report_pruning(tally: "Tally", *, deleted: bool) -> None:
    from rich import print
    from rich.table import Column, Table

    if not (tasks := sorted(tally.requests | tally.kept)):
        typer.echo("There are none.")
        return
    headers = ("Deleted" if deleted else "To delete", "Their rows", "Kept")
    table = Table("Task", *(Column(header, justify="right") for header in headers), box=None)
    for task in tasks:
        table.add_row(task, *(f"{counts[task]:,}" for counts in (tally.requests, tally.rows, tally.kept)))
    print(table)
    if tally.kept:
        typer.echo("Observations and their answers are always kept.")
        typer.echo("A request is kept while a site on a map needs it. --maps-too takes the old sites off.")
    if tally.requests and not deleted:
        typer.echo("Nothing was deleted. To delete these for good, add --yes.")
