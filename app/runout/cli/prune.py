"""`runout prune`."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from runout.service.pruning import Tally

_DAY = timedelta(days=1)
# A year has 366 days here, so that nothing goes before a rule of "keep for N years" allows.
_UNITS = {"h": _DAY / 24, "d": _DAY, "w": 7 * _DAY, "y": 366 * _DAY}


def _age(text: str) -> timedelta:
    if (
        not (age := re.fullmatch(r"([0-9]{1,5}) ?([hdwy])", text))
        or int(age[1]) * _UNITS[age[2]] > 365_000 * _DAY
    ):
        raise typer.BadParameter("Give hours, days, weeks or years, as in 12h, 90d, 26w or 5y.")
    return int(age[1]) * _UNITS[age[2]]


def prune(
    older_than: Annotated[
        timedelta, typer.Option(parser=_age, metavar="AGE", help="As in 12h, 90d, 26w or 5y.")
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without it, nothing is deleted.")] = False,
    maps_too: Annotated[
        bool,
        typer.Option("--maps-too", help="Also take the sites whose latest result is that old off the maps."),
    ] = False,
) -> None:
    """Say which old requests would be deleted and, with --yes, delete them. Servers may keep running."""
    import asyncio

    from runout.service import pruning
    from runout.service.service import open_store
    from runout.settings import load_settings

    before = datetime.now(UTC) - older_than

    async def run() -> "Tally":
        async with open_store(load_settings()) as store:
            typer.echo(f"Requests before {before:%Y-%m-%d %H:%M} UTC in {store.database.location}")
            return await pruning.prune(store, before, keep_maps=not maps_too, delete=yes)

    _report(asyncio.run(run()), deleted=yes)


def _report(tally: "Tally", *, deleted: bool) -> None:
    from rich import print
    from rich.table import Column, Table

    if not (tasks := sorted(tally.requests | tally.kept)):
        typer.echo("There are none.")
        return
    headers = ("Deleted" if deleted else "To delete", "Their rows", "Kept for maps")
    table = Table("Task", *(Column(header, justify="right") for header in headers), box=None)
    for task in tasks:
        table.add_row(task, *(f"{counts[task]:,}" for counts in (tally.requests, tally.rows, tally.kept)))
    print(table)
    if tally.kept:
        typer.echo("A request is kept while a map shows a result of it. To delete those too, add --maps-too.")
    if tally.requests and not deleted:
        typer.echo("Nothing was deleted. To delete these for good, add --yes.")
